//! Karpenters that are not where, or not wired as, the defaults expect.

mod real_kubelet;

use harness::aks::{SECRETS, next_second};
use harness::joinkeeper::Status;
use harness::karpenter::{Claim, Karpenter, VARIABLE};
use harness::world::World;
use serde_json::{Value, json};

use crate::world;

const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";

/// As from a laptop. The chart's account may neither look through all Deployments nor read `ConfigMap`s.
fn admin_status(world: &World) -> Status {
    world.as_admin(&["status", "-o", "json"]).into()
}

fn relabelled(mut karpenter: Karpenter, labels: &Value) -> Karpenter {
    karpenter.0["metadata"]["labels"] = labels.clone();
    karpenter.0["spec"]["selector"]["matchLabels"] = labels.clone();
    karpenter.0["spec"]["template"]["metadata"]["labels"] = labels.clone();
    karpenter
}

#[test]
fn the_commands_find_a_karpenter_in_another_namespace_and_with_other_labels() {
    let mut world = world();
    world.add_token();
    world.namespace = "karpenter";
    world.claim(Claim::new("joined").registered());
    world.deploy(relabelled(
        Karpenter::wired().namespace("karpenter"),
        &json!({"app": "autoscaler"}),
    ));
    let found = "runs in namespace karpenter as Deployment karpenter, so this is as with --namespace karpenter --selector 'app=autoscaler'";

    world.as_admin(&["sync"]).exits(0).says(found);
    // Its pod may start only after `sync` has ended, and then nothing records what it holds.
    harness::until("Karpenter runs", || !world.kubelet().running().is_empty());
    let first = world.held();
    world.as_admin(&["rotate"]).exits(0).says(found);
    world.settled_after(&first);
    world
        .as_admin(&["status"])
        .exits(0)
        .says("New nodes can join")
        .says("runs in namespace karpenter");
    assert!(
        world
            .api
            .get(&format!("{SECRETS}/karpenter-bootstrap-token"))
            .is_none()
    );

    // Told where to look, nothing guesses, and NodeClaims alone are no sign of managed auto-provisioning.
    let told = Status::from(world.as_admin(&["status", "-o", "json", "-n", "kube-system"]));
    told.is(0, &["KarpenterNotFound"]).says(
        "KarpenterNotFound",
        "--namespace karpenter --selector 'app=autoscaler' (Deployment karpenter)",
    );
    let operator = world.run(&[]);
    operator.await_findings(&["KarpenterNotFound"]);
    assert!(
        operator
            .await_report("KarpenterNotFound")
            .contains("karpenter.namespace and karpenter.selector in the chart")
    );
}

#[test]
fn of_several_karpenters_none_is_chosen() {
    let world = world();
    let aks = world.add_token();
    world.deploy(Karpenter::literal(&aks).namespace("karpenter"));
    world.deploy(relabelled(
        Karpenter::literal(&aks),
        &json!({"app": "second"}),
    ));
    let (one, other) = (
        "--namespace karpenter (Deployment karpenter)",
        "--namespace kube-system --selector 'app=second'",
    );
    admin_status(&world)
        .is(0, &["KarpenterNotFound"])
        .says("KarpenterNotFound", one)
        .says("KarpenterNotFound", other);
    world.as_admin(&["sync"]).exits(2).says(one).says(other);
    assert_eq!(world.writes(), 0);
}

#[test]
fn a_token_is_followed_to_the_last_source_that_has_it_and_that_secret_can_be_adopted() {
    let world = world();
    let (live, dead) = (world.add_token(), harness::aks::random_token());
    world.api.create(
        CONFIG_MAPS,
        &json!({"metadata": {"name": "settings"}, "data": {VARIABLE: dead}}),
    );
    world.api.create(
        SECRETS,
        &json!({"metadata": {"name": "karpenter-own"}, "stringData": {VARIABLE: live}}),
    );
    world.api.create(
        SECRETS,
        &json!({"metadata": {"name": "unrelated"}, "stringData": {"OTHER": "x"}}),
    );
    let (settings, own) = (
        json!({"configMapRef": {"name": "settings"}}),
        json!({"secretRef": {"name": "karpenter-own"}}),
    );
    let reading = |sources: [&Value; 2]| {
        let mut karpenter = Karpenter::wired();
        let container = &mut karpenter.pod()["containers"][0];
        container["env"] = json!([]);
        container["envFrom"] =
            json!([sources[0], sources[1], {"secretRef": {"name": "unrelated"}}]);
        world.start_karpenter(karpenter);
    };

    reading([&own, &settings]);
    admin_status(&world)
        .is(1, &["NotWired", "TokenRejected"])
        .says("NotWired", "of ConfigMap settings");
    let confined = world
        .status()
        .is(0, &["NotWired"])
        .says("NotWired", "which could not be read");
    assert_eq!(confined.json["verdict"], "unknown");
    assert_eq!(
        confined.json["unchecked"],
        json!(["not allowed to get configmaps in kube-system"])
    );

    reading([&settings, &own]);
    let status = admin_status(&world).is(0, &["NotWired"]);
    assert_eq!(status.json["verdict"], "yes");
    status.says(
        "NotWired",
        &format!("joinkeeper sync --secret-name 'karpenter-own' --secret-key '{VARIABLE}'"),
    );

    // A pod that is older than the value may hold another.
    next_second();
    world.api.patch(
        &format!("{SECRETS}/karpenter-own"),
        &json!({"stringData": {VARIABLE: world.replace_token(&live)}}),
    );
    assert_eq!(
        admin_status(&world).is(0, &["NotWired"]).json["verdict"],
        "unknown"
    );

    let adopt = [
        "sync",
        "--source",
        "aks",
        "--secret-name",
        "karpenter-own",
        "--secret-key",
        VARIABLE,
    ];
    world.as_admin(&adopt).exits(0).says("Karpenter has it");
    assert!(world.joins(&world.held()));
    world.api.delete(&format!("{CONFIG_MAPS}/settings"));
}

#[test]
fn run_reports_a_dead_token_in_another_secret_and_leaves_that_karpenter_alone() {
    let world = world();
    let aks = world.add_token();
    world.api.create(
        SECRETS,
        &json!({"metadata": {"name": "theirs"}, "stringData": {"key": aks}}),
    );
    let mut karpenter = Karpenter::wired();
    karpenter.pod()["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"] =
        json!({"name": "theirs", "key": "key"});
    world.start_karpenter(karpenter);
    let operator = world.run(&[]);
    operator.await_findings(&["NotWired"]);
    world.replace_token(&aks);
    operator.await_findings(&["NotWired", "TokenRejected"]);
    world.await_passes();
    assert_eq!((world.mints(), world.restarts()), (1, 0));
}

#[test]
fn the_way_to_wire_karpenter_names_the_release_or_what_owns_it() {
    let world = world();
    let mut karpenter = Karpenter::literal(&world.add_token());
    let metadata = &mut karpenter.0["metadata"];
    metadata["labels"]["helm.sh/chart"] = "karpenter-1.14.0".into();
    metadata["annotations"] = json!({"meta.helm.sh/release-name": "platform", "meta.helm.sh/release-namespace": "kube-system"});
    world.start_karpenter(karpenter);
    let operator = world.run(&["--source", "aks"]);
    operator.await_findings(&["NotWired"]);
    world
        .status()
        .is(0, &["NotWired"])
        .says("NotWired", "patch deployment 'karpenter'")
        .says("NotWired", "the values of the Helm release platform");

    let flux = json!({"helm.toolkit.fluxcd.io/name": "karpenter", "helm.toolkit.fluxcd.io/namespace": "flux-system"});
    world.api.patch(
        "/apis/apps/v1/namespaces/kube-system/deployments/karpenter",
        &json!({"metadata": {"labels": flux}}),
    );
    world.status().is(0, &["NotWired"]).says(
        "NotWired",
        "the values of Flux's HelmRelease flux-system/karpenter",
    );
}
