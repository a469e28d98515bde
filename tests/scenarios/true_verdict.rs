//! "New nodes can join" is said only when it is so, and no error is raised while it is.

use harness::api::text;
use harness::joinkeeper::Status;
use harness::karpenter::Karpenter;
use harness::kubelet::STAND_IN;
use harness::until;
use harness::world::World;
use serde_json::json;

use crate::world;

const PODS: &str = "/api/v1/namespaces/kube-system/pods";

#[test]
fn a_karpenter_that_does_not_run_is_an_error_with_its_cause() {
    type Break = fn(&World);
    let cases: [(Break, &str, &str); 5] = [
        (
            |world| world.cordon(STAND_IN, true),
            "Unschedulable: \"0/1 nodes",
            "describe pod",
        ),
        (
            |world| {
                world
                    .kubelet()
                    .set(|it| it.failure = Some("ImagePullBackOff"))
            },
            "cannot pull its image",
            "describe pod",
        ),
        (
            |world| {
                world
                    .kubelet()
                    .set(|it| it.failure = Some("CrashLoopBackOff"))
            },
            "keeps crashing",
            "--previous",
        ),
        (
            |world| {
                let mut karpenter = Karpenter::wired();
                karpenter.pod()["serviceAccountName"] = "missing".into();
                karpenter.0["spec"]["strategy"] = json!({"type": "Recreate"});
                world.deploy(karpenter);
            },
            "cannot be created: pods",
            "describe replicasets",
        ),
        (
            |world| world.deploy(Karpenter::wired().replicas(0)),
            "scaled to 0",
            "--replicas=1",
        ),
    ];
    for (break_it, cause, next) in cases {
        let world = world();
        let (operator, _) = world.protected(&[]);
        break_it(&world);
        world.api.delete(PODS);
        until("it is down", || {
            operator
                .reported("KarpenterDown")
                .is_some_and(|message| message.contains(cause))
        });
        until("the keeper vouches for no pod's token", || {
            operator
                .metric("token_valid{holder=\"karpenter\"}")
                .is_none()
        });
        let status = world
            .status()
            .is(1, &["KarpenterDown"])
            .says("KarpenterDown", cause);
        assert!(
            text(&status.json["next"]).contains(next),
            "{}",
            status.json["next"]
        );
        world
            .cli(&["status"])
            .says("New nodes cannot join: Karpenter is not running");
        assert!(
            !world
                .cli(&["sync"])
                .says("KarpenterDown")
                .stdout
                .contains("Karpenter has it")
        );
    }
}

#[test]
fn a_karpenter_that_is_starting_is_neither_an_error_nor_a_yes() {
    let world = world();
    let (operator, _) = world.protected(&[]);
    world.kubelet().set(|kubelet| kubelet.unready = true);
    world.api.delete(PODS);
    until("the next pod runs", || world.kubelet().lives().len() == 2);
    world.await_passes();
    let screen = world
        .cli(&["status"])
        .exits(0)
        .says("no Karpenter pod is ready")
        .stdout;
    assert!(
        operator.findings().is_empty() && !screen.contains("Nothing to do"),
        "{screen}"
    );
}

#[test]
fn a_pod_that_is_stuck_terminating_beside_a_fresh_one_is_no_error() {
    let world = world();
    let (operator, old) = world.protected(&[]);
    world.kubelet().set(|kubelet| kubelet.slow_to_stop = true);
    let pod = world.kubelet().running()[0].pod.clone();
    world.delete_token(&old);
    until("the pod is evicted and another runs", || {
        world.restarts() == 1 && world.kubelet().running().len() == 2
    });
    // Until its grace period ends, the old pod may still launch VMs.
    operator.await_findings(&["KarpenterStale", "TokenRejected"]);
    world.api.must(
        "DELETE",
        &format!("{PODS}/{pod}"),
        &json!({"gracePeriodSeconds": 1}),
    );
    operator.await_findings(&[]);
    world.status().is(0, &[]);
    assert!(world.api.get(&format!("{PODS}/{pod}")).is_some());
}

#[test]
fn a_container_that_restarted_has_read_the_new_token() {
    let world = world();
    let (operator, old) =
        world.protected(&["--restart=never", "--overlap=8s", "--recheck-interval=1s"]);
    let pod = world.kubelet().running()[0].pod.clone();
    world.kubelet().restart_container(&world.api, &pod);
    world.delete_token(&old);
    operator.await_findings(&["KarpenterStale", "TokenRejected"]);
    world.await_passes();
    assert_eq!(
        operator.findings(),
        ["KarpenterStale", "TokenRejected"],
        "a restart before the change does not count"
    );
    // A start may have read either value, until the container before it is known to have run on after the change.
    until("the next start can only read the new token", || {
        !world.note("holders")["next"]
            .to_string()
            .contains(&old[..6])
    });
    world.kubelet().restart_container(&world.api, &pod);
    operator.await_findings(&[]);
    world.status().is(0, &[]);
    assert!(world.joins(&world.held()));
}

#[test]
fn an_own_token_with_no_operator_is_named_with_its_date_and_the_ways_out() {
    let world = world();
    let aks = world.add_token();
    world
        .as_admin(&["sync", "--source", "own"])
        .exits(0)
        .says("NoOperator");
    world.start_karpenter(Karpenter::wired());
    let status = || Status::from(world.as_admin(&["status", "-o", "json"]));
    let date = harness::aks::stamp(world.expiry(&world.held()).unwrap());
    let alone = status()
        .is(0, &["NoOperator"])
        .says("NoOperator", &date)
        .says("NoOperator", "Install the operator");
    assert!(alone.json["next"].is_null());

    // An operator in the cluster has recorded its settings, and is known by its pod.
    let settings = json!({"v": 1, "source": "auto", "tokenTtlSeconds": 2_592_000, "tokenGroups": [], "overlapSeconds": 3600, "restart": "evict"});
    world.annotate("joinkeeper/settings", Some(&settings.to_string()));
    let pods = "/api/v1/namespaces/karpenter/pods";
    for (argument, reasons) in [
        ("--dry-run", &["NoOperator"][..]),
        ("--secret-name=other", &["NoOperator"]),
        ("--namespace=kube-system", &[]),
    ] {
        let container =
            json!({"name": "joinkeeper", "image": "joinkeeper", "args": ["run", argument]});
        let name = harness::aks::random_name(8);
        let labels = json!({"app.kubernetes.io/name": "joinkeeper"});
        world
            .api
            .create(pods, &json!({"metadata": {"name": name, "labels": labels}, "spec": {"containers": [container]}}));
        until("it runs", || {
            world.api.get(&format!("{pods}/{name}")).unwrap()["status"]["phase"] == "Running"
        });
        let running = json!({"name": "joinkeeper", "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
        world.api.patch(
            &format!("{pods}/{name}/status"),
            &json!({"status": {"containerStatuses": [running]}}),
        );
        status().is(0, reasons);
    }
    world.api.delete(pods);
    status().is(0, &["NoOperator"]);

    let operator = world.run(&[]);
    until("it has recorded that it runs outside", || {
        world.note("settings")["runsOutside"] == true
    });
    drop(operator);
    status().is(0, &[]);
    world.annotate("joinkeeper/settings", None);
    world.as_admin(&["sync", "--source", "aks"]).exits(0);
    assert_eq!(world.settled(), aks);
    status().is(0, &[]);
}

#[test]
fn the_api_server_s_name_is_shown_whole() {
    let host = "abcdef.privatelinkswitzerlandnorth.localhost";
    let mut kubeconfig = world().api.kubeconfig(&json!({"token": "none"}));
    // The proxy is a closed port, so the name is never looked up.
    kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://{host}:443").into();
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] =
        format!("http://127.0.0.1:{}", harness::process::free_port()).into();
    let file = harness::process::scratch().join("config");
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    crate::bad_input::alone(&format!("status --kubeconfig {}", file.display()), &[])
        .exits(3)
        .says(host);
}
