//! How the running Karpenter comes to hold the token.

use harness::karpenter::{Claim, Karpenter, SECRET, VARIABLE};
use harness::until;
use harness::world::World;
use serde_json::json;

use crate::world;

fn evicted(world: &World) -> Vec<String> {
    world
        .proxy
        .applied(harness::http::Request::is_eviction)
        .iter()
        .map(|request| request.path.rsplit('/').nth(1).unwrap().to_owned())
        .collect()
}

#[test]
fn the_standby_goes_first_and_the_leader_once_its_replacement_is_ready() {
    let world = world();
    world.cli(&["sync"]).exits(0);
    world.start_karpenter(Karpenter::wired().replicas(2));
    // Pods are listed by name, so the first is the one that a wrong order would take.
    let mut pods: Vec<_> = world
        .kubelet()
        .running()
        .into_iter()
        .map(|life| life.pod)
        .collect();
    pods.sort();
    world.elect(&pods[0]);
    let (operator, old) = (world.run(&[]), world.settled());
    // A rotation that came before its first look would not be counted.
    operator.await_findings(&[]);
    world.kubelet().set(|kubelet| kubelet.unready = true);
    world.begin_rotation();
    until("the replacement runs", || {
        world.kubelet().lives().len() == 3
    });
    world.await_passes();
    assert_eq!(world.restarts(), 1);
    world
        .status()
        .is(0, &["KarpenterStale"])
        .says("KarpenterStale", "other pods to be ready");

    world.kubelet().set(|kubelet| kubelet.unready = false);
    world.settled_after(&old);
    let mut order = evicted(&world);
    order.dedup();
    assert_eq!(order, [pods[1].clone(), pods[0].clone()]);
    assert_eq!(operator.rotations("manual"), 1);
}

#[test]
fn joinkeeper_s_own_pod_goes_last() {
    let mut world = world();
    world.overwrite(&harness::aks::random_token());
    world.start_karpenter(Karpenter::wired().replicas(2));
    let own = world
        .kubelet()
        .running()
        .into_iter()
        .map(|life| life.pod)
        .min()
        .unwrap();
    world.variables.push(("HOSTNAME", own.clone()));
    world.cli(&["sync"]).exits(0).says("and Karpenter has it");
    assert_eq!(evicted(&world).last(), Some(&own));
}

#[test]
fn a_budget_that_blocks_is_named_and_obeyed() {
    let world = world();
    let (operator, old) = world.protected(&["--max-restarts-per-hour", "1"]);
    let pod = world.kubelet().running()[0].pod.clone();
    world.budget(0);
    world.delete_token(&old);
    operator.await_findings(&["KarpenterStale", "RestartBlocked", "TokenRejected"]);
    world
        .status()
        .says("RestartBlocked", "disruption budget karpenter")
        .says("RestartBlocked", &pod);
    world.cli(&["sync"]).exits(1).says("RestartBlocked");

    // Publishing does not wait for the pod, and the refusals have not used up the one round.
    let second = world.published().unwrap();
    world.delete_token(&second);
    until("a third token is published", || {
        world.published().is_some_and(|token| token != second)
    });
    assert_eq!(world.held(), old);
    world.budget(1);
    world.settled_after(&old);
    operator.await_findings(&[]);
}

#[test]
fn force_deletes_a_pod_only_when_its_token_is_dead() {
    let world = world();
    let flags = ["--restart", "force"];
    let (operator, old) = world.protected(&flags);
    world.budget(0);
    world.begin_rotation();
    operator.await_findings(&["KarpenterStale", "RestartBlocked"]);
    world.await_passes();
    assert_eq!(world.restarts(), 0);

    world.delete_token(&old);
    assert!(world.joins(&world.settled_after(&old)));
    assert!(evicted(&world).is_empty());
    until("the deletion is reported", || {
        world.events("PodDeleted").len() == 1
    });
}

#[test]
fn a_launch_in_progress_delays_a_planned_restart_but_not_an_urgent_one() {
    let world = world();
    let first = world.add_token();
    let (operator, _) = world.protected(&["--source", "aks"]);
    let follow_a_newer_token = |claim: &str| {
        world.claim(Claim::new(claim).launched(0));
        harness::aks::next_second();
        let new = world.add_token();
        until("it is published", || {
            world.published().as_ref() == Some(&new)
        });
        operator.await_findings(&["KarpenterStale"]);
        world.await_passes();
        world
            .status()
            .says("KarpenterStale", "1 NodeClaim to register");
        new
    };
    let second = follow_a_newer_token("first");
    assert_eq!(world.held(), first);
    world.claim(Claim::new("first").registered());
    assert_eq!(world.settled(), second);

    let third = follow_a_newer_token("second");
    assert_eq!(world.held(), second);
    world.delete_token(&second);
    assert_eq!((world.settled(), world.restarts()), (third, 2));
}

#[test]
fn restarts_stop_at_the_hourly_limit_also_for_a_new_process() {
    let world = world();
    let flags = ["--source", "own", "--max-restarts-per-hour", "1"];
    let (operator, first) = world.protected(&flags);
    world.delete_token(&first);
    let second = world.settled_after(&first);
    drop(operator);

    world.delete_token(&second);
    let operator = world.run(&flags);
    operator.await_findings(&["KarpenterStale", "RestartBlocked", "TokenRejected"]);
    // Nor does dropping the stored count reset it.
    world.annotate("joinkeeper/history", None);
    world.await_passes();
    assert_eq!((world.restarts(), world.held()), (1, second));
}

#[test]
fn restart_never_leaves_the_pod_to_another_tool() {
    let world = world();
    let (operator, old) = world.protected(&["--restart", "never"]);
    world.delete_token(&old);
    operator.await_findings(&["KarpenterStale", "TokenRejected"]);
    let restart = format!(
        "kubectl -n kube-system delete pod '{}'",
        world.kubelet().running()[0].pod
    );
    until("status gives the restart as the next step", || {
        world.status().json["next"] == restart
    });
    world.api.delete("/api/v1/namespaces/kube-system/pods");
    world.settled_after(&old);
    operator.await_findings(&[]);
    assert_eq!(world.proxy.count(harness::http::Request::is_eviction), 0);
}

#[test]
fn a_karpenter_installed_first_in_its_own_namespace_converges() {
    let mut world = world();
    world.namespace = "karpenter";
    world.deploy(Karpenter::wired().namespace("karpenter"));
    until("its pod waits for the Secret", || {
        !world.api.list("/api/v1/pods").is_empty()
    });
    let status: harness::joinkeeper::Status = world
        .cli(&["status", "-o", "json", "-n", "karpenter"])
        .into();
    assert_eq!(
        status.is(1, &["NoUsableToken"]).json["next"],
        "joinkeeper sync --namespace 'karpenter'"
    );
    let operator = world.run(&["-n", "karpenter"]);
    assert!(world.joins(&world.settled()));
    operator.await_findings(&[]);
}

#[test]
fn env_from_is_wired_too() {
    let world = world();
    let mut karpenter = Karpenter::wired();
    karpenter.pod()["containers"][0]["env"] = json!([]);
    karpenter.pod()["containers"][0]["envFrom"] = json!([{"secretRef": {"name": SECRET}}]);
    let operator = world.run(&["--secret-key", VARIABLE]);
    operator.await_findings(&["KarpenterNotFound"]);
    drop(operator);
    world.start_karpenter(karpenter);
    let old = world.held();
    // The key is among the recorded settings.
    world
        .as_admin(&["rotate"])
        .exits(0)
        .says("and Karpenter has it");
    assert!(world.held() != old && world.joins(&world.held()));
}
