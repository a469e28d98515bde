//! What the chart renders for the keeper and for the diagnosis.

use harness::api::text;
use serde_json::{Value, json};

use super::{helm, objects};

fn template(values: &str) -> String {
    let all = "monitoring.prometheusOperator=true";
    let command = format!("template joinkeeper deploy/chart -n kube-system --set {all},{values}");
    helm(&command).exits(0).stdout
}

fn names(kind: &str, manifests: &str) -> Vec<String> {
    let name = |object: &Value| text(&object["metadata"]["name"]);
    objects(kind, manifests).iter().map(name).collect()
}

#[test]
fn each_process_has_objects_of_its_own_and_only_the_keeper_reaches_azure() {
    let azure = "azure.clientId=id,azure.clusterId=id,azure.credential=managed-identity";
    let manifests = template(&format!("networkPolicy.enabled=true,{azure}"));
    for kind in [
        "ServiceAccount",
        "Deployment",
        "NetworkPolicy",
        "PodMonitor",
    ] {
        assert_eq!(
            names(kind, &manifests),
            ["joinkeeper", "joinkeeper-diagnosis"]
        );
    }
    for (kind, words) in [
        ("ServiceAccount", "azure.workload.identity"),
        ("Deployment", "azure.workload.identity"),
        ("Deployment", "--azure-cluster-id"),
        ("Deployment", "--only=keeper"),
        ("NetworkPolicy", "ipBlock"),
    ] {
        let has_words = |object: &Value| object.to_string().contains(words);
        let found: Vec<_> = objects(kind, &manifests).iter().map(has_words).collect();
        assert_eq!(found, [true, false], "{words} in {kind}");
    }
    // A Deployment's selector cannot change, so the keeper's is that of the first release.
    let deployments = objects("Deployment", &manifests);
    for (deployment, name) in deployments
        .iter()
        .zip(["joinkeeper", "joinkeeper-diagnosis"])
    {
        let labels =
            json!({"app.kubernetes.io/name": name, "app.kubernetes.io/instance": "joinkeeper"});
        assert_eq!(
            deployment["spec"]["selector"],
            json!({"matchLabels": labels})
        );
    }
    assert!(!manifests.contains("targetLabel: only"));
}

#[test]
fn either_installs_alone_and_says_so_to_prometheus() {
    for (process, other, name) in [
        ("keeper", "diagnosis", "joinkeeper"),
        ("diagnosis", "keeper", "joinkeeper-diagnosis"),
    ] {
        let manifests = template(&format!("{other}.enabled=false"));
        for kind in ["ServiceAccount", "Deployment", "PodMonitor"] {
            assert_eq!(names(kind, &manifests), [name]);
        }
        let monitor = &objects("PodMonitor", &manifests)[0];
        assert_eq!(
            monitor["spec"]["podMetricsEndpoints"][0]["relabelings"][1],
            json!({"action": "replace", "targetLabel": "only", "replacement": process})
        );
        for words in [
            "resources: [secrets",
            "pods/eviction",
            "ValidatingAdmissionPolicy",
        ] {
            assert_eq!(manifests.contains(words), process == "keeper", "{words}");
        }
    }
}

#[test]
fn beside_a_sidecar_the_diagnosis_has_its_own_pod_and_is_scraped_once() {
    let manifests = template("mode=sidecar");
    assert_eq!(names("Deployment", &manifests), ["joinkeeper-diagnosis"]);
    assert_eq!(
        objects("PodMonitor", &manifests)[0]["spec"]["selector"]["matchExpressions"],
        json!([{"key": "app.kubernetes.io/name", "operator": "NotIn", "values": ["joinkeeper-diagnosis"]}])
    );
}
