//! The keeper and the diagnosis, each in its own process, and the reports that they keep.

use harness::api::text;
use harness::cluster::BINDINGS;
use harness::http::Request;
use harness::joinkeeper::Status;
use harness::karpenter::{Claim, Karpenter, POOLS, condition};
use harness::pools::{WORKLOADS, waiting_pod};
use harness::proxy::{Fault, status};
use harness::split::{Half, operator_pod};
use harness::until;
use harness::world::World;
use serde_json::{Value, json};

use crate::world;

/// Each watch then lasts five seconds.
const QUICK: [&str; 2] = ["--recheck-interval", "1s"];

#[track_caller]
fn paths(world: &World, half: &Half, wanted: impl Fn(&Request) -> bool) -> Vec<String> {
    let requests = world.proxy.log().into_iter().map(|it| it.request);
    let sent: Vec<_> = requests.filter(|it| half.sent(it)).collect();
    assert!(!sent.is_empty(), "it has made no request at all");
    sent.into_iter().filter(wanted).map(|it| it.path).collect()
}

#[track_caller]
pub fn assert_keeps_to_karpenter_s_namespace(world: &World, keeper: &Half) {
    let strays = paths(world, keeper, |request| {
        (request.path.contains("/pods") || request.path.contains("/events"))
            && !request.path.starts_with("/api/v1/namespaces/kube-system/")
    });
    assert_eq!(strays, [""; 0]);
}

fn wait_for_good(world: &World, pod: &Value) {
    let why = "Failed to schedule pod, did not tolerate taint";
    world.karpenter_event(&world.add_pod(pod), "FailedScheduling", why, 0);
}

#[test]
fn each_report_has_its_process_s_present_findings_and_comes_back_if_it_is_deleted() {
    let world = world();
    let (keeper, diagnosis) = world.split(&QUICK);
    world.annotate("joinkeeper/paused", Some("true"));
    world.claim(Claim::new("stuck").launched(9));
    keeper.await_findings(&["Paused"]);
    diagnosis.await_findings(&["JoinsStuck"]);
    for (part, own, other) in [
        ("keeper", "warning: Paused", "JoinsStuck"),
        ("diagnosis", "error: JoinsStuck", "warning: Paused"),
    ] {
        world.await_report(part, own);
        world.api.delete(&world.report_path(part));
        world.await_report(part, own);
        let report = world.report(part);
        assert!(
            report.contains("Fix: ") && !report.contains(other),
            "{report}"
        );
    }

    world.annotate("joinkeeper/paused", None);
    world.claim(Claim::new("stuck").registered());
    for part in ["keeper", "diagnosis"] {
        world.await_report(part, "There are no findings.");
    }

    // A repair takes the keeper through all its reads, and its successor finds a report that names another pod.
    let old = world.settled();
    world.delete_token(&old);
    world.settled_after(&old);
    world.await_report("keeper", "There are no findings.");
    keeper.kill();
    world.api.delete(&format!("{WORKLOADS}/{}", keeper.pod));
    let successor = world.run_only("keeper", &QUICK);
    world.await_report("keeper", &successor.pod);
    for keeper in [&keeper, &successor] {
        assert_keeps_to_karpenter_s_namespace(&world, keeper);
    }
    let is_forbidden = |it: &Request| it.path.contains("secrets") || it.is_eviction();
    assert_eq!(paths(&world, &diagnosis, is_forbidden), [""; 0]);
}

#[test]
fn while_a_pod_waits_for_good_nothing_is_written_and_no_event_is_listed_even_after_a_compaction() {
    let world = world();
    let (keeper, diagnosis) = world.split(&QUICK);
    let is_of_pods = |it: &Request| it.path.contains("involvedObject.kind%3DPod");
    let await_new_watches = |more: usize| {
        let watches = || world.proxy.count(|it| it.is_watch() && is_of_pods(it));
        let before = watches();
        until("the watch of Events is renewed", || {
            watches() >= before + more
        });
    };
    // Asking for one Event by name scans nothing.
    let is_a_scan = |it: &Request| it.is_list_of("events") && !it.path.contains("metadata.name");
    let costs = || {
        (
            world.proxy.count(Request::is_write),
            world.proxy.count(is_a_scan),
        )
    };
    wait_for_good(&world, &waiting_pod("web", 0, 3));
    world.await_report("diagnosis", "warning: PodsUnschedulable");
    until("its Event is stored", || {
        !world.events("PodsUnschedulable").is_empty()
    });
    let before = costs();

    // Unrelated writes take etcd past the last Event.
    let mut version = String::new();
    for value in ["a", "b", "c"] {
        let patch = json!({"metadata": {"annotations": {"unrelated": value}}});
        let namespace = world.api.patch("/api/v1/namespaces/karpenter", &patch);
        version = text(&namespace["metadata"]["resourceVersion"]);
    }
    await_new_watches(3);
    world.compact(&version);
    await_new_watches(2);
    assert_eq!(costs(), before);
    assert_eq!(keeper.findings(), [""; 0]);

    wait_for_good(&world, &waiting_pod("later", 0, 3));
    world.await_report("diagnosis", "karpenter/later");
    assert_eq!(diagnosis.findings(), ["PodsUnschedulable"]);
}

/// Someone who has only the chart's `joinkeeper-viewer`.
fn viewer(world: &World) -> Value {
    let role = format!("{}-viewer", world.account(&["--only", "keeper"]));
    let account = json!({"metadata": {"name": "viewer"}});
    let accounts = "/api/v1/namespaces/kube-system/serviceaccounts";
    world.api.create(accounts, &account);
    let binding = json!({
        "metadata": {"name": "viewer"}, "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": "viewer"}],
    });
    world.api.create(BINDINGS, &binding);
    let token = world.account_token("viewer", &Value::Null);
    let api = world.api.with_token(&token);
    until("the binding is in force", || api.get(POOLS).is_some());
    json!({"token": token})
}

#[test]
fn a_viewer_gets_a_whole_answer_and_no_yes_once_the_keeper_s_pod_is_gone() {
    let world = world();
    let (keeper, _diagnosis) = world.split(&QUICK);
    let viewer = viewer(&world);
    let ask = |arguments: &[&str]| world.finish(&mut world.command_as(&viewer, arguments));
    let status = || Status::from(ask(&["status", "-o", "json"]));
    until("the viewer gets a yes", || {
        status().json["verdict"] == "yes"
    });
    assert_eq!(status().is(0, &[]).json["unchecked"], json!([]));
    ask(&["status"])
        .says("New nodes can join")
        .says("Operator: keeper 1.2.3 ready (1 pod), diagnosis 1.2.3 ready (1 pod).")
        .says("Nothing to do.");

    let mut pod = waiting_pod("web", 0, 3);
    pod["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "missing"}}]);
    wait_for_good(&world, &pod);
    ask(&["why", "deploy/web", "-n", "karpenter"])
        .exits(1)
        .says("missing")
        .says("does not exist");
    world.api.delete(&format!("{WORKLOADS}/web-5d4f-0"));
    let authorization = format!("Bearer {}", text(&viewer["token"]));
    let mut refused = world.proxy.log();
    refused.retain(|it| {
        it.code == Some(403)
            && it.request.headers.get("authorization") == Some(&authorization)
            && !it.request.path.contains("/secrets")
            && !it.request.path.contains("/log?")
    });
    assert!(refused.is_empty(), "{refused:#?}");

    // Its report stays behind, and still says that all is well.
    keeper.kill();
    world.api.delete(&format!("{WORKLOADS}/{}", keeper.pod));
    assert!(world.report("keeper").contains("There are no findings."));
    assert_eq!(status().json["verdict"], "unknown");
    ask(&["status"]).says("is gone or not ready");
    world.await_report("diagnosis", "is gone or not ready");

    // A pod like the keeper's counts only in the namespace that the report names.
    let mut lookalike = operator_pod("keeper");
    lookalike["metadata"]["name"] = "lookalike".into();
    let in_default = "/api/v1/namespaces/default/pods";
    world.api.create(in_default, &lookalike);
    let listed = status().json["operator"].to_string();
    assert!(
        listed.contains("diagnosis") && !listed.contains("lookalike"),
        "{listed}"
    );
    world.api.delete(in_default);

    let mut stuck = operator_pod("keeper");
    stuck["status"]["phase"] = "Pending".into();
    stuck["status"]["conditions"][0]["status"] = "False".into();
    let container = &mut stuck["status"]["containerStatuses"][0];
    container["ready"] = false.into();
    container["state"] = json!({"waiting": {"reason": "ImagePullBackOff"}});
    let name = text(&world.add_pod(&stuck)["name"]);
    assert_ne!(status().json["verdict"], "yes");
    for screen in [ask(&["status"]), world.as_admin(&["status"])] {
        let screen = screen
            .says("keeper 1.2.3 ImagePullBackOff")
            .says(&format!("-n karpenter describe pod {name}"))
            .stdout;
        assert!(!screen.to_lowercase().contains("install"), "{screen}");
    }
}

#[test]
fn each_read_fails_alone_and_holds_only_the_findings_that_need_it() {
    let world = world();
    world.start_karpenter(Karpenter::literal(&world.add_token()));
    world.claim(Claim::new("stuck").launched(9));
    // With no pool left, any pool's fault would be an error.
    world.pool("sound", &json!({}));
    let diagnosis = world.run_only("diagnosis", &QUICK);
    diagnosis.await_findings(&["JoinsStuck"]);
    let refuse = |path: &'static str, right: &str| {
        world.proxy.inject(move |request| {
            if request.method == "GET" && request.path.contains(path) {
                Fault::Reply(403, status(403, r#"User "a" cannot list this"#))
            } else {
                Fault::None
            }
        });
        world.proxy.drop_connections();
        world.await_report("diagnosis", &format!("may not: {right}"));
        diagnosis.await_findings(&["Forbidden", "JoinsStuck"]);
    };
    let a_pool_breaks_and_goes = || {
        let unready = condition("Ready", "False", "ValidationFailed", "it is wrong", 5);
        world.pool("spare", &json!({"status": {"conditions": [unready]}}));
        diagnosis.await_findings(&["Forbidden", "JoinsStuck", "NodePoolDegraded"]);
        world.api.delete(&format!("{POOLS}/spare"));
        diagnosis.await_findings(&["Forbidden", "JoinsStuck"]);
    };
    for (path, right) in [
        ("/events?", "list events"),
        ("/api/v1/pods?", "list pods"),
        ("/deployments?", "list deployments.apps"),
        ("/nodes?", "list nodes"),
        (
            "/certificatesigningrequests?",
            "list certificatesigningrequests",
        ),
        ("/aksnodeclasses?", "list aksnodeclasses"),
        ("/configmaps/joinkeeper-keeper", "get configmaps"),
    ] {
        refuse(path, right);
        a_pool_breaks_and_goes();
    }

    // What cannot be seen has not cleared.
    refuse("/nodeclaims?", "list nodeclaims");
    world.claim(Claim::new("stuck").registered());
    a_pool_breaks_and_goes();

    // With the claims in sight again, their finding clears although the pools are not.
    world.proxy.inject(|request| {
        if request.path.contains("/nodepools?") {
            Fault::Fail(500)
        } else {
            Fault::None
        }
    });
    world.proxy.drop_connections();
    diagnosis.await_findings(&["ApiUnavailable"]);
    world.proxy.heal();
    diagnosis.await_findings(&[]);
}
