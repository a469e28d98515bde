//! The plain manifests, renamed and moved by the kustomize that is in kubectl.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::aks::SECRETS;
use harness::api::text;
use harness::karpenter::Karpenter;
use harness::process::{output, scratch};
use harness::world::World;
use harness::{project, until};
use serde_json::json;

use super::{has_policies, refused};
use crate::world;

/// Kustomize takes a base only by a relative path, so this puts a copy in a new folder.
fn folder_with_base() -> PathBuf {
    let folder = scratch();
    output(
        Command::new("cp")
            .arg("-R")
            .arg(project("deploy/manifests"))
            .arg(folder.join("base")),
    );
    // The harness's kubelet would take joinkeeper's pods for Karpenter's.
    append(
        &folder.join("base"),
        "replicas: [{name: joinkeeper, count: 0}, {name: joinkeeper-diagnosis, count: 0}]",
    );
    folder
}

fn append(folder: &Path, lines: &str) {
    fs::create_dir_all(folder).unwrap();
    let mut options = fs::File::options();
    let file = options
        .create(true)
        .append(true)
        .open(folder.join("kustomization.yaml"));
    writeln!(file.unwrap(), "{lines}").unwrap();
}

/// Applies `folder`, and checks that the keeper of this name, and its diagnosis, can do their work and no more.
fn assert_works_confined(world: &World, folder: &Path, namespace: &str, name: &str) {
    let namespaces = "/api/v1/namespaces";
    world.api.call(
        "POST",
        namespaces,
        &json!({"metadata": {"name": namespace}}),
    );
    output(world.tool("kubectl").args(["apply", "-k"]).arg(folder));
    let token_of = |name: &str| {
        let deployment = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}");
        assert_eq!(
            world.api.get(&deployment).unwrap()["spec"]["template"]["spec"]["serviceAccountName"],
            name
        );
        let request = format!("{namespaces}/{namespace}/serviceaccounts/{name}/token");
        text(&world.api.create(&request, &json!({}))["status"]["token"])
    };
    let token = token_of(name);
    let account = world.api.with_token(&token);
    let diagnosis = token_of(&name.replace("joinkeeper", "joinkeeper-diagnosis"));
    let diagnosis = world.api.with_token(&diagnosis);

    let stray = json!({"metadata": {"name": "stray"}});
    until("the rights are granted and the policy is enforced", || {
        let dry_run = format!("{SECRETS}?dryRun=All");
        account.call("POST", &dry_run, &stray).0 == 422
    });
    refused(&account, "POST", SECRETS, &stray, "may write only");
    let elsewhere = format!("{namespaces}/ops/secrets");
    refused(&account, "GET", &elsewhere, &json!(null), "cannot list");
    let cluster_info = format!("{namespaces}/kube-public/configmaps/cluster-info");
    assert_ne!(diagnosis.call("GET", &cluster_info, &json!(null)).0, 403);
    let events = format!("{namespaces}/default/events");
    refused(&account, "GET", &events, &json!(null), "cannot list");
    diagnosis.list(&events);
    diagnosis.list("/apis/apps/v1/namespaces/kube-system/deployments");
    refused(&diagnosis, "GET", SECRETS, &json!(null), "cannot list");

    let user = json!({"token": token});
    let run = |arguments| world.finish(&mut world.command_as(&user, arguments));
    run(&["sync", "--source", "own"]).exits(0);
    world.start_karpenter(Karpenter::wired());
    let first = world.held();
    world.delete_token(&first);
    run(&["sync", "--source", "own"]).exits(0);
    assert!(world.joins(&world.settled_after(&first)));
}

#[test]
fn overlays_can_rename_and_move_the_manifests() {
    let world = world();
    if !has_policies(&world) {
        return;
    }
    let folder = folder_with_base();
    let (team, prod) = (folder.join("team"), folder.join("prod"));
    append(&team, "resources: [../base]\nnamePrefix: team-");
    append(&prod, "resources: [../team]\nnameSuffix: -prod");
    append(&prod, "namespace: ops");
    assert_works_confined(&world, &prod, "ops", "team-joinkeeper-prod");
}

#[test]
fn so_can_their_own_kustomization() {
    let world = world();
    if !has_policies(&world) {
        return;
    }
    let base = folder_with_base().join("base");
    append(&base, "namePrefix: my-\nnamespace: kube-system");
    assert_works_confined(&world, &base, "kube-system", "my-joinkeeper");
}
