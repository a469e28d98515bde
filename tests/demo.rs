//! `cargo demo`: the fault, its repair, and why a pod waits, on a real control plane, with the real binary.

use harness::aks::next_second;
use harness::karpenter::{CLASSES, Claim, Karpenter};
use harness::pools::{ready, waiting_pod};
use harness::until;
use harness::world::World;
use serde_json::json;

fn step(title: &str) {
    println!("\n== {title}");
}

fn show(text: &str) {
    text.lines().for_each(|line| println!("   | {line}"));
}

fn boot(world: &World, vm: &str, token: &str, should_join: bool) {
    let joined = world.join_as(token, vm);
    println!(
        "   {vm} boots with token {}: {}",
        &token[..6],
        if joined {
            "it joins"
        } else {
            "401 Unauthorized, it never joins"
        }
    );
    assert_eq!(joined, should_join, "the demo did not go as it should");
}

fn main() {
    println!(
        "Real: etcd, kube-apiserver, kube-controller-manager, joinkeeper, and each VM's TLS bootstrap."
    );
    println!(
        "Stand-ins: AKS, the VMs, the kubelet, and Karpenter, which like the real one reads its token once."
    );
    let world = World::new(env!("CARGO_BIN_EXE_joinkeeper"));

    step("Karpenter starts with a copy of AKS's token, and a node joins");
    let first = world.add_token();
    world.overwrite(&first);
    world.start_karpenter(Karpenter::wired());
    boot(&world, "vm-1", &world.held(), true);

    step(
        "A node image upgrade replaces AKS's token (the API server takes 10 s to forget the old one)",
    );
    next_second();
    world.replace_token(&first);
    world.wait_until_refused(&first);
    boot(&world, "vm-2", &world.held(), false);

    step("joinkeeper status");
    show(&world.cli(&["status"]).exits(1).says("TokenRejected").stdout);

    step("joinkeeper run");
    let operator = world.run(&[]);
    let own = world.settled_after(&first);
    until("the eviction is logged", || {
        operator.reported("PodEvicted").is_some()
    });
    for reason in ["TokenMinted", "TokenPublished", "PodEvicted"] {
        show(&operator.await_report(reason));
    }
    boot(&world, "vm-3", &world.held(), true);

    step("vm-4 is launched, and while it boots: joinkeeper rotate");
    show(&world.cli(&["rotate"]).exits(0).stdout);
    let new = world.settled_after(&own);
    until("the old token is retired", || world.is_retired(&own));
    boot(&world, "vm-4", &own, true);
    boot(&world, "vm-5", &new, true);

    step("joinkeeper status");
    show(
        &world
            .cli(&["status"])
            .exits(0)
            .says("New nodes can join")
            .stdout,
    );

    step(
        "Another day, the token works and a pod is Pending: joinkeeper why deploy/ledger -n karpenter",
    );
    cut_off_a_subnet(&world);
    let why = world.cli(&["why", "deploy/ledger", "--namespace", "karpenter"]);
    show(&why.exits(1).says("vnetSubnetID").stdout);
}

/// Leaves what Karpenter would, if the VMs of one pool could not reach the API server.
fn cut_off_a_subnet(world: &World) {
    world.claim(Claim::new("default-h4d2s").registered_ago(4));
    let subnet = "/subscriptions/0/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/main/subnets/locked-down";
    let class = json!({
        "apiVersion": "karpenter.azure.com/v1beta1", "kind": "AKSNodeClass",
        "metadata": {"name": "secure"}, "spec": {"vnetSubnetID": subnet}, "status": ready(),
    });
    world.api.create(CLASSES, &class);
    let template = json!({"metadata": {"labels": {"team": "payments"}}, "spec": {"nodeClassRef": {"name": "secure"}}});
    world.pool("payments", &json!({"spec": {"template": template}}));
    world.claim(Claim::new("payments-x7k2p").pool("payments").launched(9));
    let mut pod = waiting_pod("ledger", 0, 9);
    pod["spec"]["nodeSelector"] = json!({"team": "payments"});
    let nomination = "Pod should schedule on: nodeclaim/payments-x7k2p";
    world.karpenter_event(&world.add_pod(&pod), "Nominated", nomination, 9);
}
