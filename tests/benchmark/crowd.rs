//! Nodes, claims, CSRs, pods, Events and unrelated Secrets, of the sizes that real ones have.

use std::ops::Range;

use harness::aks::{CSRS, NODES, SECRETS};
use harness::api::{encode, text};
use harness::karpenter::{Claim, condition, provider_id};
use harness::pki::node_request;
use harness::pools::waiting_pod;
use harness::world::World;
use serde_json::{Value, json};

fn labels(count: usize) -> Value {
    (0..count)
        .map(|number| {
            (
                format!("kubernetes.azure.com/some-label-{number}"),
                json!("a-value-of-ordinary-length"),
            )
        })
        .collect()
}

/// About 13 KB, most of it the list of images. All are pool nodes, which is the worst case.
fn node(number: usize) -> Value {
    let mut labels = labels(30);
    labels["kubernetes.azure.com/agentpool"] = format!("pool{}", number % 20).into();
    labels["kubernetes.azure.com/node-image-version"] =
        "AKSUbuntu-2204gen2containerd-202607.08.0".into();
    let image = |number| json!({"names": [format!("registry.example/team/image-{number}@sha256:{:064}", 0), format!("registry.example/team/image-{number}:v1.2.3")], "sizeBytes": 123_456_789});
    let name = format!("node-{number}");
    let status = json!({"images": (0..50).map(image).collect::<Value>(), "conditions": [condition("Ready", "True", "KubeletReady", "", 0)]});
    json!({"metadata": {"name": name, "labels": labels}, "spec": {"providerID": provider_id(&name)}, "status": status})
}

/// About 6 KB, with its managed fields.
fn claim(number: usize) -> Claim {
    let mut claim = Claim::new(&format!("default-{number}"))
        .registered()
        .condition("Initialized", "True", "Initialized", "", 0);
    claim.0["metadata"]["labels"] = labels(25);
    claim.0["metadata"]["labels"]["karpenter.sh/nodepool"] = "default".into();
    let sizes: Value = (0..60)
        .map(|size| format!("Standard_D{size}ads_v5"))
        .collect();
    claim.0["spec"]["requirements"] =
        json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": sizes}]);
    claim
}

/// A claim's request, made with the token. Its certificate is put there by hand, and its usages are none that the
/// controller manager approves, since that would still be signing while the clock runs.
fn issue_certificate(world: &World, token: &str, number: usize) {
    let request = encode(&node_request(&format!("aks-default-{number}")).0);
    let spec = json!({"request": request, "signerName": "kubernetes.io/kube-apiserver-client-kubelet", "usages": ["client auth"]});
    let csr = world.api.with_token(token).create(
        CSRS,
        &json!({"metadata": {"generateName": "csr-"}, "spec": spec}),
    );
    let issued = json!({"status": {"certificate": encode(&world.api.authority)}});
    world.api.patch(
        &format!("{CSRS}/{}/status", text(&csr["metadata"]["name"])),
        &issued,
    );
}

/// About 5 KB, most of it settings.
fn pod(number: usize) -> Value {
    let mut pod = waiting_pod(&format!("app{}", number % 1000), number, 3);
    let variable = |number| json!({"name": format!("SOME_SETTING_{number}"), "value": "a-value-of-ordinary-length"});
    pod["spec"]["containers"][0]["env"] = (0..40).map(variable).collect();
    pod
}

/// One pod that runs, and one that fits no pool.
fn add_pods(world: &World, number: usize) {
    let mut running = pod(number);
    running["metadata"]["name"] = format!("running-{number}").into();
    running["spec"]["nodeName"] = format!("node-{number}").into();
    running["spec"]["terminationGracePeriodSeconds"] = 0.into();
    running["status"] = json!({"phase": "Running"});
    world.add_pod(&running);
    let why = format!(
        "Failed to schedule pod, {}",
        "did not tolerate taint ".repeat(12)
    );
    world.karpenter_event(&world.add_pod(&pod(number)), "FailedScheduling", &why, 0);
}

fn in_parallel(numbers: Range<usize>, add: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for lane in 0..4 {
            let numbers = numbers.clone().skip(lane).step_by(4);
            scope.spawn(|| numbers.for_each(&add));
        }
    });
}

/// The Secrets go in `kube-system`, among the tokens.
pub fn grow(world: &World, token: &str, numbers: Range<usize>) {
    in_parallel(numbers, |number| {
        world.api.create(NODES, &node(number));
        world.claim(claim(number));
        issue_certificate(world, token, number);
        add_pods(world, number);
        let secret = json!({"metadata": {"name": format!("other-{number}")}, "stringData": {"data": "x".repeat(2000)}});
        world.api.create(SECRETS, &secret);
    });
}

/// The kubelets' Events about other pods, in the workloads' namespace.
pub fn add_events(world: &World, count: usize) {
    in_parallel(0..count, |number| {
        let pod =
            json!({"kind": "Pod", "namespace": "karpenter", "name": format!("other-{number}")});
        let event = json!({
            "metadata": {"name": format!("other-{number}")}, "involvedObject": pod, "source": {"component": "kubelet"},
            "type": "Normal", "reason": "Pulled", "message": "Container image \"app\" already present on machine",
        });
        world
            .api
            .create("/api/v1/namespaces/karpenter/events", &event);
    });
}
