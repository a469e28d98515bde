//! A rotation restarts nothing: a token lives while a pod or a VM holds it.

use harness::aks::{next_second, random_token};
use harness::karpenter::{Claim, Karpenter};
use harness::world::World;
use harness::{eventually, until};
use serde_json::{Value, json};

use crate::cluster_events::await_known;
use crate::{NEW_IMAGE, OLD_IMAGE, world};

/// A token may be renewed to twice its TTL.
const TWO_TTLS: [&str; 6] = [
    "--token-ttl",
    "12s",
    "--overlap",
    "5s",
    "--max-token-age",
    "24s",
];

fn pod(world: &World) -> Value {
    world.status().json["pods"][0].take()
}

#[test]
fn two_rotations_that_a_pod_sits_out_are_no_drift_and_leave_only_the_tokens_that_are_needed() {
    let world = world();
    let node = world.add_pool_node("system", OLD_IMAGE);
    let (operator, held) = world.protected(&[]);
    await_known(&world, &node);
    let upgraded = world.add_pool_node("system", NEW_IMAGE);
    let untaken = world.rotated_from(&held);
    await_known(&world, &upgraded);

    // The upgrades of one day share a rotation, so the second comes from a stop and a start.
    drop(operator);
    world.delete_node(&node);
    world.delete_node(&upgraded);
    next_second();
    world.add_pool_node("system", NEW_IMAGE);
    let operator = world.run(&[]);
    let published = world.rotated_from(&untaken);
    until("the token that nothing took is retired", || {
        world.is_retired(&untaken)
    });
    world.await_passes();
    assert!(world.restarts() == 0 && !world.is_retired(&held) && world.joins(&held));
    assert_eq!(
        (operator.metric("token_drift"), operator.findings()),
        (Some(0.0), vec![])
    );

    let status = world.status().is(0, &[]).json;
    let created: chrono::DateTime<chrono::Utc> =
        serde_json::from_value(world.token(&held).unwrap()["metadata"]["creationTimestamp"].take())
            .unwrap();
    let due = created + chrono::TimeDelta::days(75);
    let pod = &status["pods"][0];
    assert_eq!(
        (&status["verdict"], &pod["holds"], &pod["stale"]),
        (&json!("yes"), &json!([held[..6]]), &json!(false))
    );
    assert_eq!(pod["restartDue"], harness::aks::stamp(due));
    world
        .cli(&["status", "-o", "wide"])
        .says(&due.date_naive().to_string());

    // It is known to hold that token and no other, so not even a cordon protects it once that is dead.
    world.cordon(harness::kubelet::STAND_IN, true);
    world.delete_token(&held);
    until("it is evicted", || world.restarts() == 1);
    world.cordon(harness::kubelet::STAND_IN, false);
    assert_eq!(world.settled(), published);
}

#[test]
fn a_token_is_retired_only_when_the_last_vm_that_carries_it_is_gone() {
    let world = world();
    let (_operator, old) = world.protected(&[]);
    world.claim(Claim::new("old").registered());
    world.cli(&["rotate"]).exits(0);
    world.await_passes();
    // A claim within two seconds of the old pod's end may still be that pod's.
    (0..3).for_each(|_| next_second());
    world.claim(Claim::new("new").registered());
    world.await_passes();
    assert!(!world.is_retired(&old) && world.joins_for("old", &old));
    world.delete_claim("old");
    until("it is retired", || world.is_retired(&old));
}

#[test]
fn a_pod_s_token_is_renewed_quietly_until_half_a_ttl_before_its_limit() {
    let world = world();
    let (operator, held) = world.protected(&TWO_TTLS);
    until("it is renewed", || !world.events("TokenRenewed").is_empty());
    assert_eq!((world.restarts(), world.held()), (0, held.clone()));
    until("it is restarted", || world.restarts() == 1);
    let expires = world.expiry(&held).unwrap();
    assert!(expires > chrono::Utc::now(), "the restart came too late");
    for reason in ["TokenExpiring", "KarpenterStale", "TokenRejected"] {
        assert_eq!(operator.reported(reason), None);
    }
}

#[test]
fn a_restarted_container_takes_the_new_token_and_a_vm_s_is_renewed_up_to_the_limit() {
    let world = world();
    let (_operator, old) = world.protected(&TWO_TTLS);
    let created = world.token(&old).unwrap()["metadata"]["creationTimestamp"].take();
    let created: chrono::DateTime<chrono::Utc> = serde_json::from_value(created).unwrap();
    world.claim(Claim::new("old").registered());
    world.rotated_from(&old);
    let running = world.kubelet().running().remove(0);
    world.kubelet().restart_container(&world.api, &running.pod);
    until("the pod is known to hold a newer token", || {
        let holds = pod(&world)["holds"].take();
        let holds = holds.as_array().unwrap();
        holds.contains(&json!(world.held()[..6])) && !holds.contains(&json!(old[..6]))
    });

    let mut last_expiry = None;
    until("the VM's token has ended", || {
        let expiry = world.expiry(&old);
        last_expiry = expiry.or(last_expiry);
        expiry.is_none()
    });
    assert_eq!(last_expiry, Some(created + chrono::TimeDelta::seconds(24)));
}

#[test]
fn a_pod_that_had_a_node_while_the_secret_had_a_dead_token_is_replaced_once() {
    let world = world();
    world.cli(&["sync"]).exits(0);
    world
        .kubelet()
        .set(|kubelet| kubelet.failure = Some("ImagePullBackOff"));
    world.deploy(Karpenter::wired());
    until("its pod waits", || {
        world
            .status()
            .reasons()
            .contains(&"KarpenterDown".to_owned())
    });
    let old = world.published().unwrap();
    world.delete_token(&old);
    let operator = world.run(&[]);
    let new = world.rotated_from(&old);
    until("the pod is replaced", || world.restarts() > 0);
    world.kubelet().set(|kubelet| kubelet.failure = None);
    assert_eq!(world.settled(), new);
    operator.await_findings(&[]);
    assert_eq!(
        (world.restarts(), &pod(&world)["holds"]),
        (1, &json!([new[..6]]))
    );
}

#[test]
fn a_pod_that_started_while_another_writer_s_value_was_in_the_secret_holds_an_unknown_token() {
    let world = world();
    let (operator, token) = world.protected(&[]);
    drop(operator);
    next_second();
    let dead = random_token();
    world.overwrite(&dead);
    world.api.delete("/api/v1/namespaces/kube-system/pods");
    eventually("the new pod runs", || {
        world
            .kubelet()
            .running()
            .into_iter()
            .find(|life| life.token == dead)
    });
    world.overwrite(&token);

    let status = world
        .status()
        .says("KarpenterStale", "not known which token")
        .json;
    assert_eq!(
        (&status["verdict"], &status["pods"][0]["identified"]),
        (&json!("unknown"), &json!(false))
    );
    next_second();
    next_second();
    let operator = world.run(&[]);
    assert_eq!(world.settled_after(&dead), token);
    operator.await_findings(&[]);
    assert_eq!(world.restarts(), 1);
}

#[test]
fn a_healthy_install_and_rotation_leave_no_warning() {
    let world = world();
    world.deploy(Karpenter::wired());
    let operator = world.run(&[]);
    let old = world.settled();
    world.kubelet().set(|kubelet| kubelet.slow_to_stop = true);
    let _rotate = world.begin_rotation();
    until("the old pod is stopping", || {
        world.restarts() > 0 && operator.findings() == ["KarpenterStale"]
    });
    next_second();
    next_second();
    world.kubelet().set(|kubelet| kubelet.slow_to_stop = false);
    world.settled_after(&old);
    operator.await_findings(&[]);
    let loud = |line: &Value| line["level"] != "INFO";
    assert_eq!(operator.lines().into_iter().find(loud), None);
    assert_eq!(
        world
            .api
            .list("/api/v1/events?fieldSelector=source%3Djoinkeeper,type%3DWarning"),
        Vec::<Value>::new()
    );
}
