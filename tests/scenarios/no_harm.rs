//! joinkeeper stops no Karpenter that works unless another can take its place, and says so beforehand if it could not repair.

mod real_kubelet;

use chrono::{TimeDelta, Utc};
use harness::aks::{next_second, stamp, token_path};
use harness::api::text;
use harness::http::Request;
use harness::karpenter::Karpenter;
use harness::kubelet::STAND_IN;
use harness::proxy::Fault;
use harness::until;
use harness::world::World;
use serde_json::{Value, json};

use crate::azure::with_azure;
use crate::world;

#[test]
fn a_working_pod_on_a_cordoned_node_keeps_running_until_the_node_can_take_its_replacement() {
    let world = world();
    let (operator, old) = world.protected(&["--max-restart-delay", "1s"]);
    world.cordon(STAND_IN, true);
    drop(world.begin_rotation());
    until("it is blocked or evicted", || {
        operator.reported("RestartBlocked").is_some() || world.restarts() > 0
    });
    assert_eq!((world.restarts(), world.held()), (0, old.clone()));
    operator.await_metric("token_drift", 1);
    assert!(
        operator
            .await_report("RestartBlocked")
            .contains("stand-in, which is cordoned")
            && world.joins(&old)
    );
    assert_eq!(
        world.status().json["next"],
        "kubectl describe node 'stand-in'"
    );

    world.cordon(STAND_IN, false);
    assert!(world.joins(&world.settled_after(&old)));
    operator.await_findings(&[]);
}

#[test]
fn no_advice_deletes_the_one_pod_that_works() {
    let world = world();
    world.cli(&["sync"]).exits(0);
    world.start_karpenter(Karpenter::wired().replicas(2));
    world.cordon(STAND_IN, true);
    let screen = world.cli(&["rotate", "--timeout", "3s"]).exits(1).stdout;
    assert!(
        world.restarts() == 0
            && screen.contains("describe node 'stand-in'")
            && !screen.contains("delete pod"),
        "{screen}"
    );

    // The node takes the first replacement, which then does not start.
    world
        .kubelet()
        .set(|kubelet| kubelet.failure = Some("ImagePullBackOff"));
    world.cordon(STAND_IN, false);
    let operator = world.run(&["--max-restart-delay", "1s"]);
    until("the canary is in the way", || {
        operator.reported("RestartBlocked").is_some()
    });
    world.await_passes();
    let (status, running) = (world.status(), world.kubelet().running());
    let next = text(&status.json["next"]);
    assert!(
        next.contains("describe pod") && !next.contains(&running[0].pod),
        "{next}"
    );
    assert!(!status.json.to_string().contains("delete pod") && running.len() == 1);
}

#[test]
fn a_planned_restart_waits_while_azure_is_down_but_not_while_it_refuses_joinkeeper() {
    let (world, azure) = with_azure();
    let (operator, old) = world.protected(&["--max-token-age=30d", "--recheck-interval=1s"]);
    let answer = |code: u16| {
        azure.state().arm_fault = Some(harness::azure::Misbehaviour::Reply(
            code,
            String::new(),
            String::new(),
        ));
    };
    answer(503);
    operator.await_findings(&["AzureUnavailable"]);
    // It is halfway through its last life.
    let expiry = stamp(Utc::now() + TimeDelta::days(15));
    let renewed = json!({"annotations": {"joinkeeper/renewed": "by hand"}});
    world.api.patch(
        &token_path(&old),
        &json!({"metadata": renewed, "stringData": {"expiration": expiry}}),
    );
    until("the restart is due", || {
        operator
            .reported("KarpenterStale")
            .is_some_and(|text| text.contains("Azure"))
    });
    world.await_passes();
    assert_eq!(world.restarts(), 0);
    answer(403);
    world.settled_after(&old);
}

/// Waits for the operator to foresee a refusal, and gives what `status` says of it.
fn foreseen(world: &World) -> String {
    let operator = world.run(&[]);
    operator.await_findings(&["RestartBlocked"]);
    until("it is stored", || {
        world.note("history")["dryRunBlocked"].is_object()
    });
    assert_eq!(world.restarts(), 0);
    world
        .status()
        .is(0, &["RestartBlocked"])
        .says("RestartBlocked", "next repair would be refused")
        .text("RestartBlocked")
}

#[test]
fn a_pending_replica_that_would_block_the_next_repair_is_named_beforehand() {
    let world = world();
    world.cli(&["sync"]).exits(0);
    world.kubelet().set(|kubelet| kubelet.one_pod_a_node = true);
    world.deploy(Karpenter::wired().replicas(2));
    // A budget that only the pending replica exhausts would not block the repair.
    world.budget(0);
    let advice = foreseen(&world);
    assert!(
        advice.contains("disruption budget") && advice.contains("in the way"),
        "{advice}"
    );

    let operator = world.run(&[]);
    world
        .kubelet()
        .set(|kubelet| kubelet.one_pod_a_node = false);
    world.budget(1);
    until("the refusal is forgotten", || {
        world.note("history")["dryRunBlocked"].is_null()
    });
    operator.await_findings(&[]);
}

#[test]
fn a_policy_that_does_not_know_karpenter_s_name_is_named_beforehand() {
    let world = world();
    if world
        .api
        .get("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies")
        .is_none()
    {
        return harness::say(
            "Kubernetes 1.29 has no admission policies, so there is none to refuse",
        );
    }
    world.cli(&["sync"]).exits(0);
    let mut karpenter = Karpenter::wired();
    karpenter.0["metadata"]["name"] = "platform-karpenter".into();
    world.deploy(karpenter);
    assert!(foreseen(&world).contains("karpenter.name"));
}

#[test]
fn a_restore_of_the_secrets_costs_one_restart_and_no_join() {
    let world = world();
    let (operator, first) = world.protected(&[]);
    let backup =
        [world.secret_path(), token_path(&first)].map(|path| (world.api.get(&path).unwrap(), path));
    next_second();
    for _ in 0..2 {
        world.cli(&["rotate"]).exits(0);
    }
    let held = world.settled();
    world.await_passes();
    drop(operator);
    for (mut secret, path) in backup {
        secret["metadata"]["resourceVersion"] = Value::Null;
        world.api.must("PUT", &path, &secret);
    }

    world.kubelet().set(|kubelet| kubelet.slow_to_stop = true);
    let operator = world.run(&[]);
    until("it has acted", || {
        world.restarts() == 3 || world.is_retired(&held)
    });
    world.await_passes();
    assert!(
        !world.is_retired(&held) && world.joins(&held),
        "a pod still holds it"
    );
    world.kubelet().set(|kubelet| kubelet.slow_to_stop = false);
    assert_eq!(world.settled_after(&held), first);
    until("it is retired after the restart", || {
        world.is_retired(&held)
    });
    operator.await_findings(&[]);
    assert!(world.restarts() == 3 && world.joins(&first));
}

#[test]
fn a_write_that_succeeds_without_effect_neither_loops_nor_starves_the_restart() {
    let world = world();
    let (operator, old) = world.protected(&["--source", "own"]);
    drop(operator);
    let is_delete =
        |request: &Request| request.method == "DELETE" && request.path.contains("/secrets/");
    world.proxy.inject(move |request| {
        let success = json!({"kind": "Status", "status": "Success"}).to_string();
        if is_delete(request) {
            Fault::Reply(200, success)
        } else {
            Fault::None
        }
    });
    world
        .cli(&["rotate", "--revoke", "--timeout", "20s"])
        .says("nothing changed")
        .says("not all deleted");
    assert!(
        world.held() != old && world.proxy.count(is_delete) < 15,
        "{} deletes",
        world.proxy.count(is_delete)
    );
}

#[test]
fn run_mints_nothing_for_a_namespace_that_does_not_exist() {
    let world = world();
    let admin = json!({"token": world.admin_token});
    let operator = world.start(&mut world.command_as(&admin, &["run", "-n", "karpneter"]));
    until("it has reported", || !operator.findings().is_empty());
    assert_eq!(
        (operator.findings(), world.writes()),
        (vec!["KarpenterNotFound".to_owned()], 0)
    );
    assert!(
        operator
            .await_report("KarpenterNotFound")
            .contains("Namespace karpneter does not exist")
    );
}
