//! With a real kubelet and containerd, which needs root.

use crate::real_node::{helm, holds_other_than, joinkeeper};
use harness::aks::{SECRETS, next_second};
use harness::api::text;
use harness::cluster::Cluster;
use harness::karpenter::{CLAIMS, Karpenter, SECRET};
use harness::node::{RealNode, with_real_node_and_image};
use harness::process::{Outcome, output};
use harness::{eventually, project, tools, until};
use serde_json::{Value, json};

/// A plain uninstall, which must succeed and leave none of the chart's objects.
fn uninstall(node: &RealNode) -> Outcome {
    let outcome = helm(node, "uninstall joinkeeper");
    let kinds =
        "pods,jobs,serviceaccounts,configmaps,roles,rolebindings,clusterroles,clusterrolebindings";
    let policies = ",validatingadmissionpolicies,validatingadmissionpolicybindings";
    let has_policies = !tools::kubernetes_version().starts_with("1.29.");
    let kinds = format!("{kinds}{}", if has_policies { policies } else { "" });
    until("nothing is left", || {
        let get = ["get", &kinds, "--all-namespaces", "--output=name"];
        !output(node.cluster.tool("kubectl").args(get)).contains("joinkeeper")
    });
    outcome
}

#[test]
fn installed_by_helm_it_repairs_a_revoked_token_and_hands_back_aks_s_when_it_goes() {
    with_real_node_and_image(|node| {
        let cluster = &node.cluster;
        let aks = cluster.add_token();
        cluster.api.patch(
            "/api/v1/namespaces/karpenter",
            &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
        );
        let template = output(cluster.tool("helm").args([
            "template",
            "deploy/chart",
            "--show-only",
            "templates/deployment.yaml",
        ]));
        let pod = Outcome::of(
            tools::command("yq").args([
                "-ojson",
                "select(.spec) | .spec.template | del(.spec.serviceAccountName)",
            ]),
            &template,
        )
        .stdout;
        let mut pod: Value = serde_json::from_str(&pod).unwrap();
        pod["metadata"]["name"] = "restricted".into();
        cluster
            .api
            .create("/api/v1/namespaces/karpenter/pods?dryRun=All", &pod);

        helm(node, "install joinkeeper deploy/chart --wait");
        uninstall(node).says("KarpenterNotFound");

        helm(node, "install joinkeeper deploy/chart --wait")
            .says("exec deploy/joinkeeper -- joinkeeper status");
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
        let status = "-n kube-system exec deploy/joinkeeper -- joinkeeper status".split(' ');
        Outcome::of(cluster.tool("kubectl").args(status), "")
            .exits(0)
            .says("New nodes can join");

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
            cluster
                .api
                .list("/api/v1/namespaces/kube-system/events?fieldSelector=reason%3DScheduled")
                .len()
        };
        // Metrics with no drift come from a sidecar that has looked at its own pod and found it fresh.
        let at_rest = || {
            let [pod] = &node.karpenter_pods()[..] else {
                return None;
            };
            let metrics = harness::api::fetch(&format!(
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
