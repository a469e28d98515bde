//! What the chart renders for its values.

use harness::api::text;
use harness::process::{Outcome, output};
use harness::tools;
use serde_json::{Value, json};

use super::{has_policies, helm, object, objects, rendered};
use crate::world;

#[test]
fn the_image_can_be_pinned_by_digest() {
    let digest = format!("sha256:{}", "0a".repeat(32));
    let deployment = rendered(
        "Deployment",
        &format!("image.tag=1.2.3,image.digest={digest}"),
    );
    assert_eq!(
        deployment["spec"]["template"]["spec"]["containers"][0]["image"],
        format!("joinkeeper:1.2.3@{digest}")
    );
    helm("template deploy/chart --set image.digest=0a0a")
        .exits(1)
        .says("digest");
}

/// Nothing in the harness enforces a policy, so this reads it.
#[test]
fn the_network_policy_selects_the_pod_and_leaves_open_what_it_needs() {
    assert_eq!(rendered("NetworkPolicy", "replicas=1"), Value::Null);
    let enabled = "networkPolicy.enabled=true";
    let (policy, deployment) = (
        rendered("NetworkPolicy", enabled),
        rendered("Deployment", enabled),
    );
    let policy = &world().api.create(
        "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies?dryRun=All",
        &policy,
    )["spec"];
    assert_eq!(policy["podSelector"], deployment["spec"]["selector"]);
    let metrics = &deployment["spec"]["template"]["spec"]["containers"][0]["ports"][0]["name"];
    assert_eq!(
        policy["ingress"],
        json!([{"ports": [{"port": metrics, "protocol": "TCP"}]}])
    );
    let ports = |policy: &Value| -> Vec<_> {
        policy["egress"]
            .as_array()
            .unwrap()
            .iter()
            .map(|rule| rule["ports"][0]["port"].clone())
            .collect()
    };
    assert_eq!(ports(policy), [53, 443]);
    let managed = format!("{enabled},azure.clusterId=id,azure.credential=managed-identity");
    assert_eq!(
        ports(&rendered("NetworkPolicy", &managed)["spec"]),
        [53, 443, 80]
    );
    helm(&format!(
        "template deploy/chart --set {enabled},mode=sidecar"
    ))
    .exits(1)
    .says("needs mode: deployment");
    helm(&format!(
        "template deploy/chart --set {enabled},networkPolicy.egress=null"
    ))
    .exits(1)
    .says("cut joinkeeper off");
}

#[test]
fn the_pod_takes_placement_arguments_and_volumes_and_still_avoids_karpenter_s_nodes() {
    let world = world();
    let pool = |name| json!({"key": "agentpool", "operator": "In", "values": [name]});
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let values = json!({
        "affinity": {
            "nodeAffinity": {required: {"nodeSelectorTerms": [{"matchExpressions": [pool("a")]}, {"matchExpressions": [pool("b")]}]}},
            "podAntiAffinity": {required: [{"topologyKey": "kubernetes.io/hostname"}]},
        },
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
        "extraArgs": ["--log-format=text"],
        "extraVolumes": [{"name": "ca", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    });
    let manifests = helm(&format!(
        "template deploy/chart -f {}",
        world.file(&values.to_string()).display()
    ))
    .exits(0)
    .stdout;
    let path = "/apis/apps/v1/namespaces/default/deployments?dryRun=All&fieldValidation=Strict";
    let pod =
        &world.api.create(path, &object("Deployment", &manifests))["spec"]["template"]["spec"];

    let not_karpenter_s = json!({"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"});
    let term = |pod: &Value, index: usize| {
        pod["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"][index]["matchExpressions"]
            .clone()
    };
    for (index, name) in ["a", "b"].into_iter().enumerate() {
        assert_eq!(
            term(pod, index).as_array().unwrap()[..2],
            [pool(name), not_karpenter_s.clone()]
        );
    }
    assert_eq!(
        term(
            &rendered("Deployment", "replicas=1")["spec"]["template"]["spec"],
            0
        )[0],
        not_karpenter_s
    );
    assert_eq!(
        pod["affinity"]["podAntiAffinity"],
        values["affinity"]["podAntiAffinity"]
    );
    assert_eq!(
        pod["topologySpreadConstraints"],
        values["topologySpreadConstraints"]
    );
    assert_eq!(pod["volumes"], values["extraVolumes"]);
    assert_eq!(
        pod["containers"][0]["volumeMounts"],
        values["extraVolumeMounts"]
    );
    assert_eq!(
        pod["containers"][0]["args"]
            .as_array()
            .unwrap()
            .last()
            .unwrap(),
        "--log-format=text"
    );
}

#[test]
fn common_labels_are_on_every_object_and_leave_the_selector_alone() {
    let all = "networkPolicy.enabled=true,monitoring.prometheusOperator=true,monitoring.dashboard.enabled=true";
    let values = format!(
        r"{all},commonLabels.team=platform,commonLabels.app\.kubernetes\.io/name=other,podLabels.team=pods"
    );
    let manifests = helm(&format!("template deploy/chart --set {values}"))
        .exits(0)
        .stdout;
    let teams = Outcome::of(
        tools::command("yq").args(["--no-doc", ".metadata.labels.team"]),
        &manifests,
    )
    .stdout;
    assert_eq!(
        teams,
        "platform\n".repeat(manifests.matches("\nkind: ").count())
    );
    let deployment = &rendered("Deployment", &values)["spec"];
    assert_eq!(
        deployment["selector"],
        rendered("Deployment", all)["spec"]["selector"]
    );
    assert_eq!(
        deployment["template"]["metadata"]["labels"]["app.kubernetes.io/name"],
        "joinkeeper"
    );
    assert_eq!(deployment["template"]["metadata"]["labels"]["team"], "pods");
}

/// `helm upgrade --reuse-values` brings none of the new chart's defaults.
#[test]
fn the_first_release_s_values_are_enough() {
    let newer = [
        "keeper",
        "diagnosis",
        "maxTokenAge",
        "image.digest",
        "serviceAccount",
        "networkPolicy",
        "monitoring.dashboard",
        "monitoring.clusterName",
        "affinity",
        "topologySpreadConstraints",
        "commonLabels",
        "extraArgs",
        "extraVolumes",
        "extraVolumeMounts",
    ];
    let without = newer.map(|value| format!("{value}=null")).join(",");
    let template = |values: &str| {
        helm(&format!("template deploy/chart --set {values}"))
            .exits(0)
            .stdout
    };
    assert_eq!(template(&without), template("replicas=1"));
}

#[test]
fn a_misspelt_or_impossible_value_is_refused() {
    for (setting, words) in [
        ("sorce=aks", "sorce"),
        ("image.tga=1", "tga"),
        ("source=mine", "source"),
        ("overlap=soon", "overlap"),
        ("keeper.enable=false", "enable"),
        (
            "keeper.enabled=false,diagnosis.enabled=false",
            "nothing to install",
        ),
        (
            "diagnosis.serviceAccount.name=x,serviceAccount.name=x",
            "the keeper's account",
        ),
    ] {
        helm(&format!("template deploy/chart --set {setting}"))
            .exits(1)
            .says(words);
    }
    helm("lint --strict deploy/chart").exits(0);
}

#[test]
fn an_old_cluster_gets_no_policy() {
    let has_policy = |version| {
        helm(&format!("template deploy/chart --kube-version {version}"))
            .exits(0)
            .stdout
            .contains("ValidatingAdmissionPolicy")
    };
    assert!(!has_policy("1.29.4") && has_policy("1.30.0"));
    let world = world();
    let notes =
        output(
            world
                .tool("helm")
                .args(["install", "notes", "deploy/chart", "--dry-run=server"]),
        );
    assert_eq!(
        notes.contains("NOTICE: the admission policy needs"),
        !has_policies(&world)
    );
}

#[test]
fn joinkeeper_accepts_the_arguments_that_the_chart_renders() {
    let values = format!(
        "--set rotateOn=null,dryRun=true,tokenGroups[0]=system:bootstrappers:a,azure.clusterId={}",
        harness::azure::CLUSTER_ID
    );
    let rendered = helm(&format!("template deploy/chart {values}"))
        .exits(0)
        .stdout;
    for deployment in objects("Deployment", &rendered) {
        let arguments = &deployment["spec"]["template"]["spec"]["containers"][0]["args"];
        let arguments: Vec<_> = arguments.as_array().unwrap().iter().map(text).collect();
        crate::bad_input::alone(&arguments.join(" "), &[])
            .exits(3)
            .says("no kubeconfig");
    }
}

#[test]
fn the_longest_token_age_is_passed_only_when_it_is_set() {
    assert!(
        !helm("template deploy/chart")
            .exits(0)
            .stdout
            .contains("--max-token-age")
    );
    helm("template deploy/chart --set maxTokenAge=45d")
        .exits(0)
        .says("- --max-token-age=45d");
    helm("template deploy/chart --set maxTokenAge=45")
        .exits(1)
        .says("maxTokenAge");
    helm("template deploy/chart --set maxTokenAge=29d")
        .exits(1)
        .says("at least tokenTtl");
}

#[test]
fn a_sidecar_s_tokens_have_the_same_longest_age() {
    let age = |values| {
        let policy = rendered("ValidatingAdmissionPolicy", values);
        let rules = policy["spec"]["validations"].as_array().unwrap();
        let is_age = |rule: &&Value| rule["message"].to_string().contains("maxTokenAge");
        rules.iter().find(is_age).unwrap()["expression"].to_string()
    };
    assert!(age("mode=sidecar").contains("duration('7776000s')"));
    assert_eq!(age("mode=sidecar"), age("mode=deployment"));
}

#[test]
fn the_pod_asks_for_the_api_server_s_name_unless_told_otherwise() {
    let name = "kubernetes.azure.com/set-kube-service-host-fqdn";
    let annotations = |values| {
        rendered("Deployment", values)["spec"]["template"]["metadata"]["annotations"].take()
    };
    assert_eq!(annotations("podAnnotations=null"), json!({name: "true"}));
    assert_eq!(
        annotations("podAnnotations.team=infra"),
        json!({name: "true", "team": "infra"})
    );
    assert_eq!(
        annotations(r"podAnnotations.kubernetes\.azure\.com/set-kube-service-host-fqdn=no"),
        json!({name: "no"})
    );
}
