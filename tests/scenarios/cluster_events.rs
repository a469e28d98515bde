//! Upgrades and starts, as Nodes show them.

mod real_kubelet;

use harness::aks::NODES;
use harness::joinkeeper::Operator;
use harness::karpenter::Claim;
use harness::until;
use harness::world::World;
use serde_json::json;

use crate::{NEW_IMAGE, OLD_IMAGE, world};

fn pool(world: &World, size: usize) -> Vec<String> {
    (0..size)
        .map(|_| world.add_pool_node("system", OLD_IMAGE))
        .collect()
}

/// Waits until the stored baseline knows this Node, which must be among the newest.
pub fn await_known(world: &World, node: &str) {
    let uid = world.api.get(&format!("{NODES}/{node}")).unwrap()["metadata"]["uid"].take();
    until("the Node is in the baseline", || {
        world.note("baseline")["witnesses"]
            .as_array()
            .is_some_and(|known| known.contains(&uid))
    });
}

/// Upgrades and starts that were counted.
pub fn counted(world: &World, operator: &Operator) -> (u32, u32) {
    world.await_passes();
    (
        operator.cluster_events("node_image_upgrade"),
        operator.cluster_events("cluster_start"),
    )
}

#[test]
fn a_rolling_upgrade_of_three_nodes_is_one_event_and_one_rotation() {
    let world = world();
    let nodes = pool(&world, 3);
    // With no delay, a restart that was wrongly due would be made.
    let (operator, old) = world.protected(&["--max-restart-delay", "0s"]);
    await_known(&world, &nodes[2]);
    for node in &nodes {
        await_known(&world, &world.add_pool_node("system", NEW_IMAGE));
        world.delete_node(node);
        world.rotated_from(&old);
    }
    assert_eq!(counted(&world, &operator), (1, 0));
    assert_eq!(
        (
            operator.rotations("node_image_upgrade"),
            world.mints(),
            world.restarts()
        ),
        (1, 2, 0)
    );
    assert!(
        operator
            .metric("last_cluster_event_timestamp_seconds{kind=\"node_image_upgrade\"}")
            .unwrap()
            > 0.0
    );
    let message = format!("pool system moved from {OLD_IMAGE} to {NEW_IMAGE}");
    until("there is one Event", || {
        world.events("NodeImageUpgrade") == [message.clone()]
    });
    world.cli(&["status", "-o", "wide"]).exits(0).says(&message);
    assert!(world.held() == old && world.joins(&old));

    drop(operator);
    let operator = world.run(&[]);
    await_known(&world, &world.add_pool_node("system", NEW_IMAGE));
    assert_eq!((counted(&world, &operator), world.mints()), ((0, 0), 2));
}

#[test]
fn an_upgrade_or_a_start_while_joinkeeper_was_down_is_one_event_and_one_rotation() {
    for (image, expected, trigger) in [
        (NEW_IMAGE, (1, 0), "node_image_upgrade"),
        (OLD_IMAGE, (0, 1), "cluster_start"),
    ] {
        let world = world();
        let nodes = pool(&world, 3);
        let (operator, old) = world.protected(&[]);
        await_known(&world, &nodes[2]);
        drop(operator);
        for node in nodes {
            world.delete_node(&node);
            world.add_pool_node("system", image);
        }
        let operator = world.run(&[]);
        assert!(world.joins(&world.rotated_from(&old)));
        assert_eq!(
            (
                counted(&world, &operator),
                operator.rotations(trigger),
                world.mints(),
                world.restarts()
            ),
            (expected, 1, 2, 0)
        );
    }
}

#[test]
fn a_start_is_seen_even_if_the_old_nodes_linger() {
    let world = world();
    let nodes = pool(&world, 1);
    let (operator, old) = world.protected(&[]);
    await_known(&world, &nodes[0]);
    drop(operator);
    pool(&world, 1);
    let operator = world.run(&[]);
    until("it has come up", || {
        world.note("baseline")["lingeringSince"].is_string()
    });
    assert_eq!(counted(&world, &operator), (0, 0));
    world.delete_node(&nodes[0]);
    world.rotated_from(&old);
    assert_eq!(counted(&world, &operator), (0, 1));
}

#[test]
fn scaling_a_new_pool_karpenter_s_nodes_and_a_restart_are_no_events() {
    let (world, keeper) = (world(), ["--only", "keeper"]);
    let nodes = pool(&world, 2);
    let (operator, token) = world.protected(&keeper);
    await_known(&world, &nodes[1]);
    let labels = json!({"karpenter.sh/nodepool": "default", "kubernetes.azure.com/agentpool": "system", "kubernetes.azure.com/node-image-version": NEW_IMAGE});
    world.api.create(
        NODES,
        &json!({"metadata": {"name": "aks-default-1", "labels": labels}}),
    );
    await_known(&world, &world.add_pool_node("gpu", NEW_IMAGE));
    // In the end every Node is replaced, but joinkeeper is there to see it.
    world.api.delete(NODES);
    await_known(&world, &world.add_pool_node("system", OLD_IMAGE));
    assert_eq!(counted(&world, &operator), (0, 0));

    drop(operator);
    let operator = world.run(&keeper);
    operator.await_findings(&[]);
    await_known(&world, &world.add_pool_node("gpu", NEW_IMAGE));
    assert_eq!(
        (counted(&world, &operator), world.settled(), world.mints()),
        ((0, 0), token, 1)
    );
    // The keeper reads the Nodes of AKS's pools, and never the thousands that Karpenter may make.
    let reads = |part: &str| {
        world
            .proxy
            .count(|request| request.path.contains(part) && request.path.contains("/nodes?"))
    };
    assert!(reads("") > 0);
    assert_eq!(reads("agentpool"), reads(""));
}

#[test]
fn rotate_on_none_counts_the_event_and_keeps_the_token() {
    let world = world();
    let nodes = pool(&world, 1);
    let (operator, token) = world.protected(&["--rotate-on", "none"]);
    await_known(&world, &nodes[0]);
    await_known(&world, &world.add_pool_node("system", NEW_IMAGE));
    assert_eq!(
        (counted(&world, &operator), world.settled(), world.mints()),
        ((1, 0), token, 1)
    );
}

#[test]
fn after_a_stop_longer_than_the_token_s_life_nothing_is_waited_for() {
    let world = world();
    let nodes = pool(&world, 1);
    let (operator, old) = world.protected(&[]);
    await_known(&world, &nodes[0]);
    drop(operator);
    world.api.patch(
        &harness::aks::token_path(&old),
        &json!({"stringData": {"expiration": "2020-01-01T00:00:00Z"}}),
    );
    world.delete_node(&nodes[0]);
    pool(&world, 1);
    world.claim(Claim::new("launching"));
    let slow = |request: &harness::http::Request| request.path.contains("/node");
    world.proxy.inject(move |request| {
        if slow(request) {
            harness::proxy::Fault::Hang
        } else {
            harness::proxy::Fault::None
        }
    });

    let operator = world.run(&[]);
    assert!(world.joins(&world.settled_after(&old)));
    world.proxy.heal();
    world.proxy.drop_connections();
    operator.await_metric("cluster_events_total{kind=\"cluster_start\"}", 1);
    assert_eq!(
        (counted(&world, &operator), world.mints(), world.restarts()),
        ((0, 1), 2, 1)
    );
}
