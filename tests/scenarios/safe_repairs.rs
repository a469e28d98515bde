//! Neither a rotation nor a repair leaves the cluster worse off than a permanent token would.

use chrono::{TimeDelta, Utc};
use harness::aks::{stamp, token_path};
use harness::karpenter::{Claim, Karpenter};
use harness::split::operator_pod;
use harness::until;
use harness::world::World;
use serde_json::json;

use crate::cluster_events::await_known;
use crate::guards::unapproved_request;
use crate::{NEW_IMAGE, OLD_IMAGE, world};

fn expire_in(world: &World, token: &str, span: TimeDelta) {
    let expiry = json!({"stringData": {"expiration": stamp(Utc::now() + span)}});
    world.api.patch(&token_path(token), &expiry);
}

#[test]
fn a_token_that_was_read_before_a_rotation_lives_on_however_late_the_container_starts() {
    let world = world();
    let node = world.add_pool_node("system", OLD_IMAGE);
    let (operator, old) = world.protected(&[]);
    await_known(&world, &node);
    world.kubelet().set(|kubelet| kubelet.slow_to_start = true);
    world.drain_karpenter();
    until("the kubelet has read the token", || {
        world.kubelet().is_starting_a_pod()
    });
    world.add_pool_node("system", NEW_IMAGE);
    let new = world.rotated_from(&old);
    let rotated = Utc::now();
    until("the start is plainly after the rotation", || {
        Utc::now() - rotated > TimeDelta::seconds(3)
    });
    world.kubelet().set(|kubelet| kubelet.slow_to_start = false);

    assert_eq!(world.held(), old);
    operator.await_findings(&[]);
    world.await_passes();
    assert!(!world.is_retired(&old) && world.joins(&old));
    let status = world.status().is(0, &[]).json;
    assert_eq!(status["pods"][0]["holds"], json!([old[..6], new[..6]]));
    assert_eq!(world.restarts(), 0);

    world.drain_karpenter();
    until("it is retired once that pod is gone", || {
        world.is_retired(&old)
    });
}

#[test]
fn a_restart_that_a_pending_replica_has_held_up_comes_an_overlap_before_the_expiry() {
    let world = world();
    let node = world.add_pool_node("system", OLD_IMAGE);
    let operator = world.run(&["--max-token-age", "30d"]);
    let old = world.rotated_from("");
    await_known(&world, &node);
    world.kubelet().set(|kubelet| kubelet.one_pod_a_node = true);
    world.deploy(Karpenter::wired().replicas(2));
    until("one pod runs and one waits", || {
        let pods = world.api.list("/api/v1/pods");
        let has_status = |pod: &serde_json::Value| pod["status"]["conditions"].is_array();
        pods.len() == 2 && pods.iter().all(has_status)
    });
    world.budget(1);
    world.add_pool_node("system", NEW_IMAGE);
    let new = world.rotated_from(&old);

    expire_in(&world, &old, TimeDelta::hours(2));
    until("the restart waits for the other replica", || {
        let report = operator.reported("KarpenterStale");
        report.is_some_and(|text| text.contains("other pods to be ready"))
    });
    world.await_passes();
    assert_eq!(world.restarts(), 0);

    // The pod is given five minutes to stop, before the hour of --overlap.
    expire_in(&world, &old, TimeDelta::seconds(65 * 60 + 2));
    until("the pod is replaced", || world.held() == new);
    assert!(world.expiry(&old).unwrap() - Utc::now() > TimeDelta::hours(1));
    assert!(world.restarts() == 1 && world.joins(&old));
}

#[test]
fn launches_that_an_unapproved_token_strands_do_not_hold_up_the_restart() {
    let world = world();
    let aks = world.add_token();
    let (_operator, own) = world.protected(&["--recheck-interval", "1s", "--join-timeout", "1s"]);
    // Karpenter goes on launching, so there is always a launch that is not overdue.
    world.claim(Claim::new("newest"));
    for claim in ["first", "second"] {
        world.claim(Claim::new(claim).launched(9));
        unapproved_request(&world, &own, &format!("aks-{claim}"));
    }
    assert_eq!(world.settled_after(&own), aks);
    assert_eq!((world.held(), world.restarts()), (aks, 1));
}

#[test]
fn sync_puts_no_token_in_a_namespace_where_karpenter_does_not_run() {
    let world = world();
    world.start_karpenter(Karpenter::literal(&world.add_token()));
    for command in ["sync", "rotate"] {
        world
            .as_admin(&[command, "-n", "default"])
            .exits(2)
            .says("Karpenter does not run in namespace default")
            .says("kube-system");
    }
    assert_eq!(world.writes(), 0);
}

#[test]
fn a_revocation_names_the_tokens_that_joinkeeper_made_for_other_secrets() {
    let world = world();
    world
        .as_admin(&["sync", "--secret-name", "karpenter-stray"])
        .exits(0);
    let stray = world.own_tokens().remove(0);
    world.cli(&["sync"]).exits(0);
    world.start_karpenter(Karpenter::wired());
    let (old, id) = (world.held(), &stray[..6]);
    let revocation = world
        .cli(&["rotate", "--revoke"])
        .exits(0)
        .says(&format!(
            "Token {id}, which joinkeeper made for Secret kube-system/karpenter-stray, still works"
        ))
        .says(&format!("delete secret bootstrap-token-{id}"));
    assert_eq!(revocation.stdout.matches("still works").count(), 1);
    assert!(world.token(&old).is_none() && world.token(&stray).is_some());
}

#[test]
fn with_no_operator_sync_takes_the_token_that_needs_none() {
    let world = world();
    let aks = world.add_token();
    world.deploy(Karpenter::wired());
    // Any tenant can make a pod that looks like the operator's.
    world.add_pod(&operator_pod("keeper"));
    world.as_admin(&["sync"]).exits(0);
    // Its pod may start after `sync` has ended, and nothing then stores what it holds.
    assert_eq!((world.held(), world.mints()), (aks.clone(), 0));
    world.status().is(0, &["NoOperator"]);

    // An own token is still better than none.
    world.delete_token(&aks);
    world.cli(&["sync"]).exits(0);
    let own = world.settled_after(&aks);
    assert!(own.starts_with("zz"));

    let aks = world.add_token();
    world.cli(&["sync"]).exits(0);
    assert_eq!(world.settled_after(&own), aks);

    let operator = world.run(&[]);
    let own = world.settled_after(&aks);
    operator.await_findings(&[]);
    world.cli(&["sync"]).exits(0);
    assert_eq!(world.published(), Some(own));
}

#[test]
fn a_token_that_may_be_permanent_is_not_said_to_be_aks_s() {
    let world = world();
    world.start_karpenter(Karpenter::literal(&world.add_token()));
    let status = world
        .cli(&["status"])
        .exits(0)
        .says("If it is AKS's, it works until AKS replaces it");
    let from_finding = status
        .stdout
        .lines()
        .skip_while(|line| !line.contains("NotWired"));
    let finding = from_finding.take_while(|line| !line.is_empty());
    assert!((1..=3).contains(&finding.count()), "{}", status.stdout);
}
