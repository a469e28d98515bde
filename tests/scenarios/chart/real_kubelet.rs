//! With a real kubelet and containerd, which needs root.

use std::process::Command;

use crate::real_node::{helm, holds_other_than, joinkeeper};
use harness::aks::{SECRETS, next_second};
use harness::api::{fetch, text};
use harness::cluster::Cluster;
use harness::karpenter::{CLAIMS, Karpenter, SECRET};
use harness::node::{RealNode, with_real_node_and_image};
use harness::process::{Outcome, output, scratch};
use harness::{eventually, project, tools, until};
use serde_json::{Value, json};

/// A plain uninstall, which must succeed and leave nothing but the reports.
fn uninstall(node: &RealNode) -> Outcome {
    let outcome = helm(node, "uninstall joinkeeper");
    let kinds =
        "pods,jobs,serviceaccounts,configmaps,roles,rolebindings,clusterroles,clusterrolebindings";
    let policies = ",validatingadmissionpolicies,validatingadmissionpolicybindings";
    let has_policies = !tools::kubernetes_version().starts_with("1.29.");
    let kinds = format!("{kinds}{}", if has_policies { policies } else { "" });
    until("nothing is left", || {
        let get = ["get", &kinds, "--all-namespaces", "--output=name"];
        let names = output(node.cluster.tool("kubectl").args(get));
        let mut left = names.lines().filter(|name| name.contains("joinkeeper"));
        left.all(|name| {
            [
                "configmap/joinkeeper-keeper",
                "configmap/joinkeeper-diagnosis",
            ]
            .contains(&name)
        })
    });
    outcome
}

fn kubectl(node: &RealNode, arguments: &str) -> String {
    let mut command = node.cluster.tool("kubectl");
    output(
        command
            .args(["-n", "kube-system"])
            .args(arguments.split(' ')),
    )
}

/// The pods with this label `app.kubernetes.io/name`.
fn pods(node: &RealNode, name: &str) -> Vec<Value> {
    let path = format!("/api/v1/pods?labelSelector=app.kubernetes.io/name%3D{name}");
    node.cluster.api.list(&path)
}

/// Waits until the one pod of this name runs just that `process`, has written its report, and is refused nothing.
fn await_at_work(node: &RealNode, process: &str, name: &str) {
    let metrics = eventually(&format!("the {process} is at work"), || {
        let [pod] = &pods(node, name)[..] else {
            return None;
        };
        let path = format!("/api/v1/namespaces/kube-system/configmaps/joinkeeper-{process}");
        let report = node.cluster.api.get(&path)?["data"].take();
        let address = pod["status"]["podIP"].as_str()?;
        let metrics = fetch(&format!("http://{address}:9810/metrics"))?.1;
        let is_at_work = text(&report["report.json"]).contains(&text(&pod["metadata"]["name"]))
            && report["findings"].is_string()
            && !metrics.contains("joinkeeper_last_success_timestamp_seconds 0\n")
            && metrics.contains(r#"{reason="Forbidden",severity="error"} 0"#);
        is_at_work.then_some(metrics)
    });
    // The rules and the dashboard know each process by these.
    assert_eq!(
        metrics.contains(r#""OwnTokenUnavailable""#),
        process == "keeper"
    );
    assert_eq!(metrics.contains(r#""ManagedNap""#), process == "diagnosis");
}

fn await_both_at_work(node: &RealNode) {
    await_at_work(node, "keeper", "joinkeeper");
    await_at_work(node, "diagnosis", "joinkeeper-diagnosis");
}

/// `joinkeeper status`, for someone who has only `joinkeeper-viewer`.
fn viewer_s_status(node: &RealNode) -> Command {
    kubectl(node, "create serviceaccount person");
    kubectl(
        node,
        "create clusterrolebinding person --clusterrole=joinkeeper-viewer --serviceaccount=kube-system:person",
    );
    let user = json!({"token": node.cluster.account_token("person", &Value::Null)});
    let kubeconfig = scratch().join("kubeconfig");
    std::fs::write(&kubeconfig, node.cluster.api.kubeconfig(&user).to_string()).unwrap();
    let mut status = joinkeeper(node, &["status"]);
    status.env("KUBECONFIG", kubeconfig);
    status
}

fn says_yes(status: &mut Command) -> bool {
    let outcome = Outcome::of(status, "");
    outcome.code == 0 && outcome.stdout.contains("New nodes can join")
}

#[test]
fn installed_by_helm_in_each_shape_it_repairs_a_revoked_token_and_hands_back_aks_s_when_it_goes() {
    with_real_node_and_image(|node| {
        let cluster = &node.cluster;
        let aks = cluster.add_token();
        cluster.api.patch(
            "/api/v1/namespaces/karpenter",
            &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
        );
        let template = output(cluster.tool("helm").args(["template", "deploy/chart"]));
        for mut deployment in super::objects("Deployment", &template) {
            let mut pod = deployment["spec"]["template"].take();
            pod["metadata"]["name"] = "restricted".into();
            pod["spec"]["serviceAccountName"] = Value::Null;
            cluster
                .api
                .create("/api/v1/namespaces/karpenter/pods?dryRun=All", &pod);
        }

        // No Karpenter runs yet, as where AKS manages it.
        helm(
            node,
            "install joinkeeper deploy/chart --wait --set keeper.enabled=false",
        );
        await_at_work(node, "diagnosis", "joinkeeper-diagnosis");
        assert!(cluster.api.get(&format!("{SECRETS}/{SECRET}")).is_none());
        helm(
            node,
            "upgrade joinkeeper deploy/chart --wait --set diagnosis.enabled=false",
        );
        await_at_work(node, "keeper", "joinkeeper");
        uninstall(node).says("KarpenterNotFound");

        helm(node, "install joinkeeper deploy/chart --wait")
            .says("get configmap joinkeeper-keeper");
        assert!(
            cluster
                .api
                .get(&format!("{SECRETS}/karpenter-bootstrap-token"))
                .is_some(),
            "--wait means that a token is published"
        );
        cluster.deploy(Karpenter::wired());
        let first = holds_other_than(node, "");
        cluster.delete_token(&first);
        let second = holds_other_than(node, &first);
        assert!(node.kubelet_joins(&second));
        await_both_at_work(node);
        let mut status = viewer_s_status(node);
        until("a viewer gets a yes", || says_yes(&mut status));

        Outcome::of(&mut joinkeeper(node, &["status"]), "")
            .exits(0)
            .says("Nothing to do");

        helm(
            node,
            "upgrade joinkeeper deploy/chart --wait --set tokenTtl=7d",
        );
        assert!(node.held() == Some(second.clone()) && node.kubelet_joins(&second));
        uninstall(node).says("Karpenter has it");
        assert!(holds_other_than(node, &second) == aks && node.kubelet_joins(&aks));
        assert!(!cluster.is_retired(&second), "VMs still carry it");
        assert!(cluster.expiry(&second).is_some());
        cluster.api.delete(CLAIMS);
        output(&mut joinkeeper(node, &["sync", "--source", "aks"]));
        assert!(cluster.is_retired(&second));
    });
}

#[test]
fn as_a_sidecar_it_repairs_a_revoked_token_with_one_restart_and_no_loop() {
    with_real_node_and_image(|node| {
        let cluster = &node.cluster;
        cluster.api.create(
            "/api/v1/namespaces/kube-system/serviceaccounts",
            &json!({"metadata": {"name": "karpenter-sa"}}),
        );
        // The image's full name, since the chart takes its default for no image.
        let values = "mode=sidecar,image.repository=library/joinkeeper";
        helm(
            node,
            &format!("install joinkeeper deploy/chart --set {values}"),
        );
        let sidecar = output(
            tools::command("yq")
                .args(["-ojson", ".controller.sidecarContainer[0]"])
                .arg(project("deploy/sidecar/values.yaml")),
        );
        let mut karpenter = Karpenter::wired();
        karpenter.pod()["serviceAccountName"] = "karpenter-sa".into();
        karpenter.pod()["containers"]
            .as_array_mut()
            .unwrap()
            .push(serde_json::from_str(&sidecar).unwrap());
        deploy_with_late_controller(cluster, karpenter);
        cluster.budget(1);

        let pods_made = || {
            let path = "/api/v1/namespaces/kube-system/events?fieldSelector=reason%3DScheduled";
            let is_karpenter_s =
                |event: &&Value| text(&event["involvedObject"]["name"]).starts_with("karpenter-");
            cluster.api.list(path).iter().filter(is_karpenter_s).count()
        };
        // Metrics with no drift come from a sidecar that has looked at its own pod and found it fresh.
        let at_rest = || {
            let [pod] = &node.karpenter_pods()[..] else {
                return None;
            };
            let metrics = fetch(&format!(
                "http://{}:9810/metrics",
                text(&pod["status"]["podIP"])
            ))?
            .1;
            node.held().filter(|_| {
                metrics.contains("joinkeeper_token_drift 0")
                    && metrics.contains("joinkeeper_token_valid{holder=\"karpenter\"} 1")
            })
        };
        let first = eventually("the sidecar is at rest", at_rest);
        assert_eq!(pods_made(), 1, "the first pod waited for the token");
        await_at_work(node, "keeper", "karpenter");
        await_at_work(node, "diagnosis", "joinkeeper-diagnosis");

        cluster.delete_token(&first);
        let second = eventually("the sidecar is at rest again", || {
            at_rest().filter(|token| *token != first)
        });
        assert!(node.kubelet_joins(&second));
        assert_eq!((pods_made(), node.held()), (2, Some(second.clone())));
        Outcome::of(&mut joinkeeper(node, &["status"]), "")
            .exits(0)
            .says("Nothing to do");

        // The sidecar still runs, but has lost the right to undo this.
        let aks = cluster.add_token();
        uninstall(node);
        assert_eq!(holds_other_than(node, &second), aks);
    });
}

#[test]
#[ignore = "slow; cargo matrix runs it"]
fn whole_matrix_the_plain_manifests_repair_a_token_and_a_viewer_misses_the_keeper() {
    with_real_node_and_image(|node| {
        let apply = ["apply", "-k", "deploy/manifests"];
        output(node.cluster.tool("kubectl").args(apply));
        await_both_at_work(node);
        node.cluster.deploy(Karpenter::wired());
        let first = holds_other_than(node, "");
        node.cluster.delete_token(&first);
        assert!(node.kubelet_joins(&holds_other_than(node, &first)));

        let mut status = viewer_s_status(node);
        until("a viewer gets a yes", || says_yes(&mut status));
        kubectl(node, "scale deployment/joinkeeper --replicas=0");
        until("the keeper is gone", || pods(node, "joinkeeper").is_empty());
        assert!(!says_yes(&mut status));
    });
}

/// Both charts run today's image. `stored_data` has what older programs left behind.
#[test]
#[ignore = "needs the history in git; cargo matrix runs it"]
fn whole_matrix_an_upgrade_from_the_chart_with_one_process_does_not_restart_karpenter() {
    with_real_node_and_image(|node| {
        let old = scratch();
        let extract = r#"git archive 86952c4 deploy/chart | tar -x -C "$0""#;
        output(
            Command::new("sh")
                .args(["-ec", extract])
                .arg(&old)
                .current_dir(project("")),
        );
        let tag = env!("CARGO_PKG_VERSION");
        helm(
            node,
            &format!(
                "install joinkeeper {}/deploy/chart --wait --set image.tag={tag}",
                old.display()
            ),
        );
        // Within a second of the write, joinkeeper could not tell what a container read.
        next_second();
        next_second();
        node.cluster.deploy(Karpenter::wired());
        let token = holds_other_than(node, "");
        let lives = || -> Vec<_> {
            let life = |pod: &Value| {
                pod["status"]["containerStatuses"][0]["containerID"]
                    .as_str()
                    .map(str::to_owned)
            };
            node.karpenter_pods().iter().filter_map(life).collect()
        };
        let before = eventually("Karpenter is seen running", || lives().pop());

        helm(
            node,
            "upgrade joinkeeper deploy/chart --wait --reuse-values",
        );
        await_both_at_work(node);
        let mut status = viewer_s_status(node);
        until("a viewer gets a yes", || says_yes(&mut status));
        assert_eq!((lives(), node.held()), (vec![before], Some(token.clone())));

        node.cluster.delete_token(&token);
        assert!(node.kubelet_joins(&holds_other_than(node, &token)));
    });
}

/// Keeps Karpenter's container from starting until the sidecar's first token is more than a second old.
///
/// The kubelet would try it again at about that second, within which joinkeeper cannot tell what a container read, and
/// restarts it to be sure.
fn deploy_with_late_controller(cluster: &Cluster, mut karpenter: Karpenter) {
    karpenter.pod()["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "gate"}}]);
    cluster.deploy(karpenter);
    until("the sidecar has published a token", || {
        let secret = cluster.api.get(&format!("{SECRETS}/{SECRET}"));
        text(&secret.unwrap_or_default()["metadata"]["annotations"]["joinkeeper/record"])
            .contains("seal")
    });
    next_second();
    next_second();
    cluster.api.create(
        "/api/v1/namespaces/kube-system/configmaps",
        &json!({"metadata": {"name": "gate"}}),
    );
}
