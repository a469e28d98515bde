//! What the chart grants, refuses and renders.

mod kustomize;
mod policy;
mod processes;
mod real_kubelet;
mod rights;
mod token_shape;
mod uninstall;
mod values;
mod wiring;

use std::collections::BTreeSet;
use std::process::Command;

use chrono::{TimeDelta, Utc};
use harness::aks::{SECRETS, random_name, stamp, token_secret};
use harness::api::Api;
use harness::process::{Outcome, output, scratch};
use harness::world::World;
use harness::{project, tools, until};
use serde_json::{Value, json};

use crate::world;

pub fn helm(arguments: &str) -> Outcome {
    Outcome::of(
        tools::command("helm")
            .env("HOME", scratch())
            .args(arguments.split(' '))
            .current_dir(project("")),
        "",
    )
}

/// The first object of this `kind` that the chart renders with `--set values`, or null. The keeper's come first.
#[track_caller]
pub fn rendered(kind: &str, values: &str) -> Value {
    object(
        kind,
        &helm(&format!("template joinkeeper deploy/chart --set {values}"))
            .exits(0)
            .stdout,
    )
}

fn object(kind: &str, manifests: &str) -> Value {
    objects(kind, manifests)
        .into_iter()
        .next()
        .unwrap_or_default()
}

fn objects(kind: &str, manifests: &str) -> Vec<Value> {
    let select = format!("select(.kind == {kind:?})");
    let mut yq = tools::command("yq");
    let found = Outcome::of(
        yq.args(["--output-format=json", "--indent=0", &select]),
        manifests,
    );
    let lines = found.exits(0).stdout;
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn account(world: &World, flags: &[&str]) -> Api {
    world
        .api
        .with_token(&world.account_token(&world.account(flags), &Value::Null))
}

/// Installs a release of its own with these `values`, and gives its account's token once that is confined.
fn install(world: &World, values: &str) -> String {
    let release = format!("joinkeeper-{}", random_name(8));
    let flags = ["-n", "kube-system", "--set", "replicas=0", "--set", values];
    output(
        world
            .tool("helm")
            .args(["install", &release, "deploy/chart"])
            .args(flags),
    );
    confined(world, &release)
}

fn confined(world: &World, account: &str) -> String {
    let token = world.account_token(account, &Value::Null);
    let (account, has_policies) = (world.api.with_token(&token), has_policies(world));
    until("the rights are granted and the policy is enforced", || {
        let stray = account.call(
            "POST",
            &format!("{SECRETS}?dryRun=All"),
            &json!({"metadata": {"name": "stray"}}),
        );
        account.get(harness::aks::NODES).is_some()
            && stray.0 == if has_policies { 422 } else { 201 }
    });
    token
}

/// Policies came with Kubernetes 1.30; on an older cluster the chart has none to test.
fn has_policies(world: &World) -> bool {
    let served = world
        .api
        .get("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies")
        .is_some();
    assert_eq!(served, !tools::kubernetes_version().starts_with("1.29."));
    if !served {
        harness::say("Kubernetes 1.29 has no admission policies, so the chart's is not tested");
    }
    served
}

fn in_days(days: i64) -> String {
    stamp(Utc::now() + TimeDelta::days(days))
}

fn own_token(fields: &Value) -> Value {
    let mut secret = token_secret("zzmine.0123456789abcdef", fields);
    secret["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "joinkeeper"});
    secret["metadata"]["annotations"] =
        json!({"joinkeeper/target": "kube-system/karpenter-bootstrap-token"});
    secret
}

#[track_caller]
fn refused(account: &Api, method: &str, path: &str, body: &Value, words: &str) {
    let (code, reply) = account.call(method, path, body);
    assert!(
        matches!(code, 403 | 422) && reply["message"].as_str().unwrap().contains(words),
        "{method} {path}: {code} {reply}"
    );
}

fn eviction(world: &World, pod: &str) -> (String, Value) {
    let pods = "/api/v1/namespaces/kube-system/pods";
    world.api.create(
        pods,
        &json!({"metadata": {"name": pod}, "spec": {"containers": [{"name": "c", "image": "c"}]}}),
    );
    (
        format!("{pods}/{pod}/eviction"),
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}),
    )
}

#[test]
fn the_binary_passes_the_workflows_smoke_test_and_so_works_as_a_kubectl_plugin() {
    let path = format!(
        "{}:{}",
        tools::folder().display(),
        std::env::var("PATH").unwrap()
    );
    let mut command = Command::new(project(".github/smoke-test"));
    output(
        command
            .arg(crate::BINARY)
            .env_clear()
            .env("PATH", path)
            .env("HOME", scratch()),
    );
}

#[test]
fn the_chart_the_manifests_and_the_manual_name_the_crate_s_version() {
    let named =
        regex_lite::Regex::new(r"(?:joinkeeper:|[vV]ersion: |newTag: )(\d+\.[\w.-]+)").unwrap();
    for file in [
        "deploy/chart/Chart.yaml",
        "deploy/manifests/joinkeeper.yaml",
        "deploy/manifests/kustomization.yaml",
        "deploy/sidecar/values.yaml",
        "docs/install.md",
        "README.md",
    ] {
        let text = std::fs::read_to_string(project(file)).unwrap();
        let versions: BTreeSet<_> = named
            .captures_iter(&text)
            .map(|found| found[1].to_owned())
            .collect();
        assert_eq!(
            Vec::from_iter(versions),
            [env!("CARGO_PKG_VERSION")],
            "{file}"
        );
    }
}

#[test]
fn the_rendered_files_are_those_that_the_chart_gives() {
    let folder = scratch();
    let path = format!(
        "{}:{}",
        tools::folder().display(),
        std::env::var("PATH").unwrap()
    );
    output(
        Command::new(project("deploy/render"))
            .arg(&folder)
            .env("PATH", path)
            .env("HOME", scratch()),
    );
    for file in [
        "chart/Chart.yaml",
        "sidecar/values.yaml",
        "manifests/kustomization.yaml",
        "manifests/joinkeeper.yaml",
        "manifests/roles.yaml",
        "prometheus/rules.yaml",
        "prometheus/azure-rule-group.json",
        "grafana/joinkeeper.json",
    ] {
        let read = |root: &std::path::Path| std::fs::read_to_string(root.join(file)).unwrap();
        assert!(
            read(&folder) == read(&project("deploy")),
            "deploy/{file} is out of date; run deploy/render"
        );
    }
    let world = world();
    if has_policies(&world) {
        Outcome::of(
            world
                .tool("kubectl")
                .args(["apply", "-k", "deploy/manifests", "--dry-run=server"]),
            "",
        )
        .exits(0)
        .says("deployment.apps/joinkeeper");
    }
}
