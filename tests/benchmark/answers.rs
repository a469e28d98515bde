//! How soon an answer comes, and how long it is.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::karpenter::Claim;
use harness::pools::{WORKLOADS, waiting_pod};
use harness::split::Half;
use harness::world::World;
use serde_json::json;

use crate::{Table, pod_to_refuse, slow_link};

pub fn measure(world: &World, table: &mut Table) {
    let (_keeper, diagnosis) = world.split(&[]);
    let healthy = world.cli(&["status"]).exits(0).says("Nothing to do");
    table.lines("a healthy status", &healthy.stdout, 12);
    let delay = time_to_metric(world, &diagnosis);
    table.row(
        "from a fault's first sign to its metric (10 s)",
        &format!("{delay:.1} s"),
        delay <= 10.0,
    );
    over_a_slow_link(world, table);
}

/// In seconds. The sign is only an Event, and it comes just after the pass that its pod has caused.
fn time_to_metric(world: &World, diagnosis: &Half) -> f64 {
    sleep(Duration::from_secs(2));
    let refuse = pod_to_refuse(world);
    sleep(Duration::from_millis(100));
    refuse();
    let began = Instant::now();
    while diagnosis.findings() != ["PodsUnschedulable"] && began.elapsed() < Duration::from_mins(3)
    {
        sleep(Duration::from_millis(100));
    }
    let took = began.elapsed().as_secs_f64();
    world.api.delete(&format!("{WORKLOADS}/picky-5d4f-0"));
    took
}

/// With a stuck claim, and a pod that waits for it.
fn over_a_slow_link(world: &World, table: &mut Table) {
    world.claim(Claim::new("stuck").launched(9));
    let pod = world.add_pod(&waiting_pod("web", 0, 9));
    let nomination = "Pod should schedule on: nodeclaim/stuck";
    world.karpenter_event(&pod, "Nominated", nomination, 9);
    let mut kubeconfig = world.api.kubeconfig(&json!({"token": world.admin_token}));
    kubeconfig["clusters"][0]["cluster"]["server"] = slow_link::to(&world.api.server).into();
    let kubeconfig = world.file(&kubeconfig.to_string());
    // kubectl's first run also fills its cache of the API's resources, which the median leaves out.
    let median = |command: &mut Command, code| {
        let mut times = [(); 7].map(|()| {
            let began = Instant::now();
            world
                .finish(command.env("KUBECONFIG", &kubeconfig))
                .exits(code);
            began.elapsed().as_secs_f64()
        });
        times.sort_by(f64::total_cmp);
        times[3]
    };
    let why = ["why", "web-5d4f-0", "-n", "karpenter"];
    let describe = ["describe", "pod", "web-5d4f-0", "-n", "karpenter"];
    for (own, peer) in [
        (&["status"][..], &["get", "nodeclaims"][..]),
        (&why, &describe),
    ] {
        let time = median(&mut world.command_as(&json!({}), own), 1);
        let peer_s = median(world.tool("kubectl").args(peer), 0);
        table.row(
            &format!(
                "{} over a slow link (2.5 times kubectl {})",
                own[0],
                peer[..2].join(" ")
            ),
            &format!("{time:.2} s against {peer_s:.2} s"),
            time <= peer_s * 2.5,
        );
    }
    table.lines("why", &world.as_admin(&why).exits(1).stdout, 25);
}
