//! What each process costs while nothing happens, and a pod waits for good among 100,000 Events.

use std::thread::sleep;
use std::time::Duration;

use harness::http::Request;
use harness::world::World;

use crate::{Table, crowd, pod_to_refuse};

/// Long enough for each watch to be opened again.
const MINUTES: u32 = 5;

pub fn measure(world: &World, table: &mut Table) {
    crowd::add_events(world, 100_000);
    let (keeper, diagnosis) = world.split(&[]);
    pod_to_refuse(world)();
    world.await_report("diagnosis", "warning: PodsUnschedulable");
    sleep(Duration::from_secs(10));
    let before = world.proxy.log().len();
    sleep(Duration::from_mins(MINUTES.into()));
    let log = world.proxy.log();
    assert_eq!(diagnosis.findings(), ["PodsUnschedulable"]);
    for (part, half) in [("keeper", &keeper), ("diagnosis", &diagnosis)] {
        let count = |wanted: fn(&Request) -> bool| {
            let sent = log[before..].iter().filter(|it| half.sent(&it.request));
            u32::try_from(sent.filter(|it| wanted(&it.request)).count()).unwrap()
        };
        let rate = f64::from(count(|_| true)) / f64::from(MINUTES);
        let writes = count(Request::is_write);
        table.row(
            &format!("the {part} at rest (15 requests a minute, no write)"),
            &format!("{rate:.1} requests a minute, {writes} writes"),
            rate <= 15.0 && writes == 0,
        );
        // A watch of Events asks for one by name, to learn their version. That scans nothing.
        let by_name = count(|it| it.is_list_of("events") && it.path.contains("metadata.name"));
        let scans = count(|it| it.is_list_of("events")) - by_name;
        table.row(
            &format!("the {part}'s lists of Events in {MINUTES} minutes (none that scans)"),
            &format!("{scans} that scan, {by_name} by name"),
            scans == 0,
        );
        let resident = half.memory("VmRSS");
        table.row(
            &format!("the {part}'s memory at rest (16 MiB)"),
            &format!("{resident:.1} MiB"),
            resident <= 16.0,
        );
    }
}
