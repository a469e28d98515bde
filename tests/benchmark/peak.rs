//! The most memory that each process takes.

use std::collections::BTreeSet;
use std::time::Instant;

use harness::http::Request;
use harness::proxy::Fault;
use harness::split::Half;
use harness::tenant::{MISCHIEF, Tenant};
use harness::until;
use harness::world::World;

use crate::{Table, crowd, direct};

/// Words in the requests for the long lists. The keeper has only the first three.
const LONG_LISTS: [&str; 5] = [
    "/nodes?",
    "/nodeclaims?",
    "/certificatesigningrequests?",
    "phase%3DPending",
    "kind%3DPod",
];

fn long_list(request: &Request) -> Option<&'static str> {
    LONG_LISTS.into_iter().find(|it| request.path.contains(it))
}

/// Waits until each long list has ended, as its watch shows, since the proxy's log had this length.
fn await_lists(world: &World, halves: &[Half; 2], since: usize) {
    for (half, lists) in halves.iter().zip([&LONG_LISTS[..3], &LONG_LISTS]) {
        for &list in lists {
            until(&format!("the last page of {list} is in"), || {
                world.proxy.log()[since..].iter().any(|it| {
                    let is_watched = it.request.is_watch() && it.code == Some(200);
                    is_watched && half.sent(&it.request) && long_list(&it.request) == Some(list)
                })
            });
        }
    }
}

/// Answers the watch of each long list with 410 Gone until that list comes.
fn force_lists(world: &World, halves: &[Half; 2]) {
    let mut listed = BTreeSet::new();
    world.proxy.inject(move |request| {
        let Some(list) = long_list(request) else {
            return Fault::None;
        };
        let key = (list, request.headers.get("authorization").cloned());
        if !request.is_watch() {
            listed.insert(key);
        } else if !listed.contains(&key) {
            return Fault::Fail(410);
        }
        Fault::None
    });
    let since = world.proxy.log().len();
    world.proxy.drop_connections();
    await_lists(world, halves, since);
}

/// The keeper's and the diagnosis's, over a start and three forced lists. `sign` is in the report once the pods are judged.
fn peaks(world: &World, sign: &str) -> [f64; 2] {
    let since = world.proxy.log().len();
    let halves = ["keeper", "diagnosis"].map(|part| world.run_only(part, &[]));
    await_lists(world, &halves, since);
    for _ in 0..3 {
        force_lists(world, &halves);
    }
    world.proxy.heal();
    world.await_report("diagnosis", &halves[1].pod);
    halves[0].await_findings(&[]);
    world.await_report("diagnosis", sign);
    until("no read fails", || {
        let findings = halves[1].findings();
        findings.iter().all(|it| it == "PodsUnschedulable")
    });
    let peaks = halves.each_ref().map(|half| half.memory("VmHWM"));
    remove_pods(world, &halves);
    peaks
}

/// So that the next processes take over their reports.
fn remove_pods(world: &World, halves: &[Half; 2]) {
    for half in halves {
        world
            .api
            .delete(&format!("{}/{}", harness::pools::WORKLOADS, half.pod));
    }
}

pub fn among_a_crowd(world: &World, table: &mut Table) {
    remove_pods(world, &world.split(&[]).into());
    let token = world.held();
    let [some, many] = [0..500, 500..5000].map(|numbers| {
        crowd::grow(world, &token, numbers);
        peaks(world, "PodsUnschedulable")
    });
    for (index, part) in ["keeper", "diagnosis"].into_iter().enumerate() {
        let (some, many) = (some[index], many[index]);
        table.row(
            &format!("the {part}'s peak at 500, 5,000 (48 MiB, linear)"),
            &format!("{some:.1}, {many:.1} MiB"),
            many <= 48.0 && many <= some * 10.0,
        );
    }
    let mut status = direct(world, &["status"]);
    let began = Instant::now();
    let status = world.finish(&mut status).exits(0).says("5000 pods");
    Table::note(
        "status at 5,000",
        &format!("{:.1} s", began.elapsed().as_secs_f64()),
    );
    table.lines(
        "status, with 5,000 waiting pods in 1,000 workloads",
        &status.stdout,
        40,
    );
    let why = world.as_admin(&["why", "deploy/app0", "-n", "karpenter"]);
    table.lines("why, among them", &why.exits(1).stdout, 25);
}

/// One pair of processes watches all that the tenant writes, and the next lists it.
pub fn beside_a_tenant(world: &World, table: &mut Table) {
    let halves: [Half; 2] = world.split(&[]).into();
    let tenant = Tenant::new(world);
    for (_, write) in MISCHIEF {
        write(&tenant);
    }
    tenant.flood();
    halves[1].await_findings(&["PodsUnschedulable"]);
    let watching = halves.each_ref().map(|half| half.memory("VmHWM"));
    remove_pods(world, &halves);
    drop(halves);
    // Its own flood may crowd out its pods that Karpenter has refused.
    let listing = peaks(world, "are left out");
    // None of it reaches the keeper, so that has the budget of a process at rest.
    for (index, (part, most)) in [("keeper", 16.0), ("diagnosis", 48.0)]
        .into_iter()
        .enumerate()
    {
        let (watching, listing) = (watching[index], listing[index]);
        table.row(
            &format!("the {part}'s peak beside a hostile tenant ({most} MiB)"),
            &format!("{watching:.1} MiB watching, {listing:.1} MiB listing"),
            watching.max(listing) <= most,
        );
    }
}
