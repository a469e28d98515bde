//! What the uninstall hook does, with its own arguments and rights. `real_kubelet` has Helm run it in a pod.

use harness::api::text;
use harness::karpenter::Claim;
use harness::process::{Outcome, output};
use harness::world::World;
use serde_json::{Value, json};

use super::{confined, helm, object};
use crate::world;

/// The hooks that an install with these `values` would keep for its uninstall.
fn hooks(world: &World, values: &str) -> String {
    let install =
        format!("install gone deploy/chart -n kube-system --dry-run=server -o json --set {values}");
    let release: Value =
        serde_json::from_str(&output(world.tool("helm").args(install.split(' ')))).unwrap();
    let hooks = release["hooks"].as_array().into_iter().flatten();
    hooks
        .map(|hook| ["---\n", &text(&hook["manifest"]), "\n"].concat())
        .collect()
}

/// As Helm does, this replaces a Job that is there.
fn create(world: &World, hooks: &str) {
    let apply = ["apply", "--force", "-f", "-"];
    Outcome::of(world.tool("kubectl").args(apply), hooks).exits(0);
}

/// Runs the Job's command under the Job's account.
fn hand_back(world: &World, values: &str) -> Outcome {
    let hooks = hooks(world, values);
    create(world, &hooks);
    let pod = object("Job", &hooks)["spec"]["template"]["spec"].take();
    let user = json!({"token": confined(world, &text(&pod["serviceAccountName"]))});
    let arguments = pod["containers"][0]["args"].as_array().unwrap();
    let arguments: Vec<_> = arguments.iter().filter_map(Value::as_str).collect();
    world.finish(&mut world.command_as(&user, &arguments))
}

/// Karpenter holds the token that this gives, and the operator has stopped.
fn left_with_own_token(world: &World) -> String {
    let (operator, token) = world.protected(&["--source", "own"]);
    operator.terminate();
    token
}

#[test]
fn karpenter_keeps_its_token_while_aks_has_none_or_the_secret_is_paused() {
    let world = world();
    let own = left_with_own_token(&world);
    hand_back(&world, "replicas=1")
        .exits(0)
        .says("still joinkeeper's own token");

    let aks = world.add_token();
    world.annotate("joinkeeper/paused", Some("true"));
    hand_back(&world, "replicas=1").exits(0).says("Paused");
    assert!(world.published() == Some(own.clone()) && world.held() == own);
    assert!(world.restarts() == 0 && !world.is_retired(&own));

    // A launch would hold up the operator's restart, and its VM still needs the old token.
    world.annotate("joinkeeper/paused", None);
    world.claim(Claim::new("booting").launched(0));
    hand_back(&world, "mode=sidecar,image.repository=mine").exits(0);
    assert!(world.held() == aks && !world.is_retired(&own));
    assert!(world.expiry(&own).is_some());
}

#[test]
fn under_restart_never_karpenter_keeps_a_working_token_until_its_next_start() {
    let world = world();
    let own = left_with_own_token(&world);
    let aks = world.add_token();
    hand_back(&world, "restart=never")
        .exits(0)
        .says("KarpenterStale");
    assert!(world.published() == Some(aks) && world.held() == own);
    assert!(world.restarts() == 0 && !world.is_retired(&own));
}

#[test]
fn there_is_no_hook_where_it_has_nothing_to_do_or_would_run_at_once() {
    let world = world();
    for values in [
        "dryRun=true",
        "source=aks",
        "mode=sidecar",
        "keeper.enabled=false",
    ] {
        assert_eq!(hooks(&world, values), "", "{values}");
    }
    let template = helm("template deploy/chart").exits(0).stdout;
    assert!(!template.contains("helm.sh/hook"));
}

#[test]
fn the_hook_needs_no_namespace_of_karpenter_s_and_brings_its_network_policy() {
    let world = world();
    let hooks = hooks(
        &world,
        "karpenter.namespace=gone,networkPolicy.enabled=true",
    );
    create(&world, &hooks);
    let selector = object("NetworkPolicy", &hooks)["spec"]["podSelector"]["matchLabels"].take();
    let labels = object("Job", &hooks)["spec"]["template"]["metadata"]["labels"].take();
    for (key, value) in selector.as_object().unwrap() {
        assert_eq!(&labels[key], value);
    }
}
