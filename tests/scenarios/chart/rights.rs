//! The accounts, and what RBAC lets them do.

use harness::aks::{SECRETS, token_path};
use harness::api::Api;
use harness::karpenter::Karpenter;
use harness::process::{Outcome, output};
use harness::until;
use harness::world::World;
use serde_json::{Value, json};

use super::{account, confined, has_policies, in_days, own_token, refused, rendered};
use crate::world;

/// Who may make each request: the keeper, the diagnosis or the viewer. Karpenter is in the namespace `karpenter`.
/// A request is its verbs, a resource with its group and subresource, and a namespace and name, where `*` is all.
const RIGHTS: &str = "
    K.. get,list,watch,create,patch,delete secrets kube-system *
    K.. get,list,watch,patch secrets karpenter karpenter-bootstrap-token
    K.. create secrets karpenter *
    ... get,list,watch,patch,delete secrets karpenter other
    ... get,list,watch,create secrets tenant *
    ... create subjectaccessreviews.authorization.k8s.io * *
    ... create serviceaccounts/token kube-system *
    K.. create pods/eviction karpenter *
    K.. delete pods karpenter *
    ... create pods/eviction tenant *
    ... create,patch,delete pods tenant *
    ... get pods/log karpenter *
    ... create pods/exec karpenter *
    KDV list pods karpenter *
    .DV list pods tenant *
    .DV list pods kube-system *
    .DV list pods * *
    .D. watch pods * *
    ..V get pods tenant *
    .DV list events tenant *
    .DV list events * *
    .D. watch,create events * *
    KD. create events karpenter *
    .D. create events tenant *
    ... patch,delete events tenant *
    KDV list nodes * *
    KDV list nodeclaims.karpenter.sh * *
    KDV list certificatesigningrequests.certificates.k8s.io * *
    KD. watch nodes * *
    KD. watch nodeclaims.karpenter.sh * *
    KD. watch certificatesigningrequests.certificates.k8s.io * *
    .DV list nodepools.karpenter.sh * *
    .DV list aksnodeclasses.karpenter.azure.com * *
    .D. watch nodepools.karpenter.sh * *
    .D. watch aksnodeclasses.karpenter.azure.com * *
    ... list nodeoverlays.karpenter.sh * *
    ... patch,delete nodes * *
    ... patch,delete nodeclaims.karpenter.sh * *
    ... patch,delete nodepools.karpenter.sh * *
    ... update certificatesigningrequests.certificates.k8s.io/approval * *
    KDV list deployments.apps karpenter *
    KD. watch deployments.apps karpenter *
    ... patch deployments.apps karpenter *
    ..V get,list deployments.apps tenant *
    ..V get,list replicasets.apps tenant *
    ..V get,list statefulsets.apps tenant *
    ..V get,list daemonsets.apps tenant *
    .DV list daemonsets.apps * calico-node
    ..V get persistentvolumeclaims tenant *
    ..V get persistentvolumes * *
    ..V get,list jobs.batch tenant *
    ..V get,list cronjobs.batch tenant *
    K.. get leases.coordination.k8s.io karpenter karpenter-leader-election
    KDV get configmaps karpenter joinkeeper-keeper
    .D. list,watch configmaps karpenter joinkeeper-keeper
    K.. create,patch configmaps karpenter joinkeeper-keeper
    .DV get configmaps karpenter joinkeeper-diagnosis
    .D. create,patch configmaps karpenter joinkeeper-diagnosis
    ... get,list,create,patch configmaps karpenter *
    ... create,patch configmaps tenant joinkeeper-keeper
    .DV get configmaps kube-public cluster-info";

fn may(account: &Api, verb: &str, resource: &str, namespace: &str, name: &str) -> bool {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let attributes = json!({
        "verb": verb, "group": group, "resource": resource, "subresource": subresource,
        "namespace": namespace.trim_matches('*'), "name": name.trim_matches('*'),
    });
    let review = json!({"spec": {"resourceAttributes": attributes}});
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    account.create(path, &review)["status"]["allowed"] == true
}

fn apply_report(world: &World, account: &str, process: &str) -> Outcome {
    let report = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": format!("joinkeeper-{process}"), "namespace": "karpenter"},
    });
    let user = format!("--as=system:serviceaccount:kube-system:{account}");
    let apply = [
        "apply",
        "--server-side",
        "--dry-run=server",
        "-f",
        "-",
        &user,
    ];
    Outcome::of(world.tool("kubectl").args(apply), &report.to_string())
}

#[test]
fn the_keeper_the_diagnosis_and_the_viewer_each_have_only_their_own_rights() {
    let world = world();
    let run = |tool, arguments: &str| output(world.tool(tool).args(arguments.split(' ')));
    run(
        "helm",
        "install joinkeeper-roles deploy/chart -n kube-system --set replicas=0,karpenter.namespace=karpenter",
    );
    assert!(!run("kubectl", "get clusterrolebindings,rolebindings -A").contains("roles-viewer"));
    run("kubectl", "create serviceaccount -n kube-system person");
    run(
        "kubectl",
        "create clusterrolebinding person --clusterrole=joinkeeper-roles-viewer --serviceaccount=kube-system:person",
    );
    let names = ["joinkeeper-roles", "joinkeeper-roles-diagnosis", "person"];
    let accounts = names.map(|name| {
        world
            .api
            .with_token(&world.account_token(name, &Value::Null))
    });
    until("the last binding is in force", || {
        may(&accounts[2], "list", "nodes", "*", "*")
    });

    for line in RIGHTS.trim().lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let [who, verbs, resource, namespace, name] = words[..] else {
            panic!("{line}");
        };
        for verb in verbs.split(',') {
            let allowed = accounts
                .each_ref()
                .map(|account| may(account, verb, resource, namespace, name));
            let expected: Vec<_> = who.chars().map(|letter| letter != '.').collect();
            assert_eq!(allowed[..], expected, "{verb} in {line}");
        }
    }
    apply_report(&world, names[0], "keeper").exits(0);
    apply_report(&world, names[1], "diagnosis").exits(0);
    apply_report(&world, names[1], "keeper")
        .exits(1)
        .says("forbidden");
}

#[test]
fn rights_follow_the_settings() {
    let world = world();
    world.start_karpenter(Karpenter::literal("x"));
    let pod = format!(
        "/api/v1/namespaces/kube-system/pods/{}",
        world.kubelet().running()[0].pod
    );
    account(&world, &[]).must("DELETE", &pod, &json!({"dryRun": ["All"]}));
    for flags in [&["--restart", "never"][..], &["--dry-run"]] {
        let account = account(&world, flags);
        refused(&account, "DELETE", &pod, &Value::Null, "cannot delete");
    }
    refused(
        &account(&world, &["--restart", "never"]),
        "POST",
        &format!("{pod}/eviction"),
        &json!({}),
        "cannot create",
    );
    refused(
        &account(&world, &["--dry-run"]),
        "POST",
        SECRETS,
        &json!({}),
        "cannot create",
    );

    let trial = account(&world, &["--dry-run"]);
    assert!(!may(&trial, "create", "events", "kube-system", "*"));
    for report in ["joinkeeper-keeper", "joinkeeper-diagnosis"] {
        assert!(!may(&trial, "patch", "configmaps", "kube-system", report));
    }

    let (follower, token) = (
        account(&world, &["--source", "aks"]),
        own_token(&json!({"expiration": in_days(30)})),
    );
    if has_policies(&world) {
        refused(&follower, "POST", SECRETS, &token, "may write only");
    }
    world.api.create(SECRETS, &token);
    refused(
        &follower,
        "DELETE",
        &token_path("zzmine"),
        &Value::Null,
        "cannot delete",
    );
    // With Karpenter elsewhere, RBAC alone keeps it from minting.
    refused(
        &account(&world, &["--source", "aks", "-n", "karpenter"]),
        "POST",
        SECRETS,
        &token,
        "cannot create",
    );
}

#[test]
fn the_account_can_be_named_and_annotated() {
    let values =
        "serviceAccount.name=mine,serviceAccount.annotations.team=platform,azure.clientId=id";
    let account = &rendered("ServiceAccount", values)["metadata"];
    assert_eq!(account["name"], "mine");
    assert_eq!(
        account["annotations"],
        json!({"team": "platform", "azure.workload.identity/client-id": "id"})
    );
    assert_eq!(
        rendered("Deployment", values)["spec"]["template"]["spec"]["serviceAccountName"],
        "mine"
    );
}

#[test]
fn an_account_that_is_brought_along_gets_the_rights_and_the_policy() {
    let world = world();
    world.api.create(
        "/api/v1/namespaces/kube-system/serviceaccounts",
        &json!({"metadata": {"name": "brought"}}),
    );
    // Helm would refuse to make an account that exists.
    let values = "replicas=0,serviceAccount.create=false,serviceAccount.name=brought";
    output(world.tool("helm").args([
        "install",
        "brought",
        "deploy/chart",
        "-n",
        "kube-system",
        "--set",
        values,
    ]));
    let user = json!({"token": confined(&world, "brought")});
    world
        .finish(&mut world.command_as(&user, &["sync", "--source", "own"]))
        .exits(0);
    assert!(world.joins(&world.published().unwrap()));
}
