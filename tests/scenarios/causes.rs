//! The causes that take more than Karpenter's objects to show, and an operator that follows a cluster as it changes.

use harness::aks::{CSRS, NODES};
use harness::api::encode;
use harness::karpenter::{CLASSES, Claim, Karpenter, POOLS, condition};
use harness::pki::node_request;
use harness::pools::waiting_pod;
use serde_json::{Value, json};

use crate::azure::with_azure;
use crate::watched::Watched;
use crate::world;

#[test]
fn the_operator_follows_a_class_and_a_pool_as_they_come_and_go() {
    let it = Watched::new(world());
    let usable = r#"nodepool_usable{nodepool="default"}"#;
    it.operator.await_metric(usable, 1);
    let class = format!("{CLASSES}/default");
    let set_finalizers = |to: Value| {
        it.world
            .api
            .patch(&class, &json!({"metadata": {"finalizers": to}}))
    };
    set_finalizers(json!(["karpenter.azure.com/termination"]));
    it.world.api.delete(&class);
    it.shows(&["NodePoolBlocked"])
        .says("NodePoolBlocked", "is being deleted");
    it.operator.await_metric(usable, 0);

    set_finalizers(Value::Null);
    it.world.api.delete(POOLS);
    it.shows(&["NodePoolDegraded"]);
    assert_eq!(it.operator.metric(usable), None);

    for number in 0..60 {
        it.world
            .add_pod(&waiting_pod(&format!("job{number}"), 0, 3));
    }
    it.shows(&["NodePoolBlocked"]);
    let screen = it.world.cli(&["status"]).says("and 52 more pods").stdout;
    assert!(screen.lines().count() <= 40, "{screen}");
}

#[test]
fn a_provider_that_is_too_old_is_named_before_any_vm_fails_and_before_an_upgrade() {
    let it = Watched::new(world());
    let on_kubernetes = |version: &str| {
        it.world
            .pool_and_class(&json!({}), &json!({"kubernetesVersion": version}))
    };
    on_kubernetes("1.33.6");
    it.world
        .start_karpenter(Karpenter::wired().version("1.6.5"));
    assert_eq!(it.shows(&[]).json["verdict"], "yes");
    it.world.cli(&["status", "--strict"]).exits(0);
    it.world
        .cli(&["status", "--kubernetes-version", "1.35"])
        .exits(1)
        .says("cannot join with Kubernetes 1.35")
        .says("to 1.10.0 or later");

    on_kubernetes("1.34.1");
    let status = it.shows(&["KarpenterTooOld"]).says(
        "KarpenterTooOld",
        "Karpenter 1.6.5 cannot start a kubelet of Kubernetes 1.34.1",
    );
    status.says("KarpenterTooOld", "to 1.6.6 or later");

    it.world.claim_s_node(
        "backport",
        &condition("Ready", "True", "KubeletReady", "", 0),
    );
    it.world.api.patch(
        &format!("{NODES}/aks-backport/status"),
        &json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.1"}}}),
    );
    it.shows(&[]);

    it.world
        .start_karpenter(Karpenter::wired().version("1.13.0"));
    it.shows(&[]);
    let beyond = ["status", "--kubernetes-version", "1.99"];
    it.world
        .cli(&beyond)
        .exits(0)
        .says("newer than any that this joinkeeper knows of")
        .says("Next: read Karpenter's release notes");
    it.world
        .cli(&[&beyond[..], &["--strict"]].concat())
        .exits(1);
    it.world.claim(Claim::new("stuck").launched(9));
    it.shows(&["JoinsStuck"])
        .says("JoinsStuck", "Upgrade Karpenter to 1.13.1 or later");
}

#[test]
fn a_setting_that_breaks_nodes_is_named() {
    let (world, azure) = with_azure();
    let it = Watched::new(world);
    it.world.start_karpenter(
        Karpenter::wired().env("KUBELET_IDENTITY_CLIENT_ID", "/subscriptions/0/identity"),
    );
    let status = it
        .shows(&["KarpenterMisconfigured"])
        .says("KarpenterMisconfigured", "KUBELET_IDENTITY_CLIENT_ID");
    assert_eq!(status.json["verdict"], "unknown");
    it.world.cli(&["status", "--strict"]).exits(1);

    it.world.start_karpenter(Karpenter::wired());
    azure.show(|cluster| cluster["networkProfile"] = json!({"networkPlugin": "azure", "networkPluginMode": "Overlay", "networkDataplane": "azure"}));
    it.shows(&["KarpenterMisconfigured"]).says(
        "KarpenterMisconfigured",
        "set NETWORK_DATAPLANE to \"azure\".",
    );
    it.world
        .start_karpenter(Karpenter::wired().env("NETWORK_DATAPLANE", "azure"));
    it.shows(&[]);
}

#[test]
fn what_only_looks_like_a_fault_raises_nothing() {
    let (world, azure) = with_azure();
    let it = Watched::new(world);
    let unhealthy = condition(
        "NodeRegistrationHealthy",
        "False",
        "RegistrationFailed",
        "",
        40,
    );
    it.world
        .pool_and_class(&json!({"conditions": [unhealthy]}), &json!({}));
    it.shows(&["NodePoolDegraded"]);
    it.world.claim(Claim::new("later").registered());
    azure.show(|cluster| {
        cluster["networkProfile"]["loadBalancerProfile"]["backendPoolType"] = "nodeIP".into()
    });
    it.shows(&[]);
}

#[test]
fn a_request_from_aks_s_own_bootstrap_service_has_reached_the_api_server() {
    let it = Watched::new(world());
    let request = encode(&node_request("aks-secure").0);
    let spec = json!({"request": request, "signerName": "kubernetes.io/kube-apiserver-client-kubelet", "usages": ["digital signature", "client auth"]});
    let (file, csr) = (
        it.world.folder.join("csr.json"),
        json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": "secure"}, "spec": spec}),
    );
    std::fs::write(&file, csr.to_string()).unwrap();
    harness::process::output(
        it.world
            .tool("kubectl")
            .args([
                "create",
                "--as=aksService",
                "--as-group=system:masters",
                "--validate=false",
                "-f",
            ])
            .arg(file),
    );
    it.world.certificate("secure");
    assert_eq!(
        it.world
            .api
            .get(&format!("{CSRS}/secure"))
            .unwrap_or(Value::Null)["spec"]["username"],
        "aksService"
    );
    it.world.claim(Claim::new("secure").launched(9));
    it.shows(&["JoinsStuck"])
        .says("JoinsStuck", "(secure), the VM got its certificate");
}
