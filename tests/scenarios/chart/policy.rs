//! What the admission policy allows and refuses.

use chrono::{DateTime, TimeDelta, Utc};
use harness::aks::{SECRETS, stamp, token_path, token_secret};
use harness::api::{encode, text};
use harness::karpenter::Karpenter;
use harness::process::output;
use harness::{eventually, until};
use serde_json::{Value, json};

use super::{account, confined, eviction, has_policies, in_days, install, own_token, refused};
use crate::world;

fn expiring(at: &str) -> Value {
    json!({"data": {"expiration": encode(at)}})
}

#[test]
fn the_account_can_write_nothing_but_what_joinkeeper_needs() {
    let world = world();
    let (account, aks) = (account(&world, &[]), world.add_token());
    refused(
        &account,
        "POST",
        "/api/v1/namespaces/karpenter/secrets",
        &json!({"metadata": {"name": "other"}}),
        "cannot create",
    );
    refused(
        &account,
        "POST",
        "/api/v1/namespaces/kube-system/serviceaccounts/default/token",
        &json!({}),
        "cannot create",
    );
    if !has_policies(&world) {
        return;
    }
    world
        .api
        .create(SECRETS, &json!({"metadata": {"name": "other"}}));
    let only = "may write only";
    refused(
        &account,
        "POST",
        SECRETS,
        &json!({"metadata": {"name": "new"}}),
        only,
    );
    refused(
        &account,
        "PATCH",
        &format!("{SECRETS}/other"),
        &json!({"stringData": {"a": "b"}}),
        only,
    );
    refused(&account, "DELETE", &token_path(&aks), &Value::Null, only);
    let borrowed = json!({"name": "karpenter-bootstrap-token", "annotations": {"kubernetes.io/service-account.name": "default"}});
    refused(
        &account,
        "POST",
        SECRETS,
        &json!({"metadata": borrowed, "type": "kubernetes.io/service-account-token"}),
        only,
    );

    let owner = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "0"}]);
    refused(
        &account,
        "POST",
        SECRETS,
        &json!({"metadata": {"name": "karpenter-bootstrap-token", "ownerReferences": owner}}),
        "who owns",
    );

    let (path, body) = eviction(&world, "coredns-5d78c9869d-x7k2p");
    refused(&account, "POST", &path, &body, "may restart only");
}

#[test]
fn the_account_s_tokens_expire_only_authenticate_and_are_its_own() {
    let world = world();
    if !has_policies(&world) {
        return;
    }
    let account = account(&world, &[]);
    let expiry = in_days(30);
    refused(
        &account,
        "POST",
        SECRETS,
        &own_token(&json!({})),
        "must expire",
    );
    refused(
        &account,
        "POST",
        SECRETS,
        &own_token(&json!({"expiration": ""})),
        "must expire",
    );
    refused(
        &account,
        "POST",
        SECRETS,
        &own_token(&json!({"expiration": expiry, "auth-extra-groups": "system:bootstrappers:x"})),
        "only the groups",
    );
    refused(
        &account,
        "POST",
        SECRETS,
        &own_token(&json!({"expiration": expiry, "usage-bootstrap-signing": "true"})),
        "authentication only",
    );
    account.create(SECRETS, &own_token(&json!({"expiration": expiry})));
    refused(
        &account,
        "PATCH",
        &token_path("zzmine"),
        &json!({"data": {"expiration": null}}),
        "must expire",
    );
    // A token that only looks like joinkeeper's cannot be labelled into its reach.
    world.api.create(
        SECRETS,
        &token_secret("zzelse.0123456789abcdef", &json!({"expiration": expiry})),
    );
    let mut relabel = own_token(&json!({}))["metadata"].take();
    relabel["name"] = "bootstrap-token-zzelse".into();
    refused(
        &account,
        "PATCH",
        &token_path("zzelse"),
        &json!({"metadata": relabel}),
        "may write only",
    );
}

#[test]
fn a_token_can_be_renewed_up_to_the_longest_age_and_no_further() {
    let world = world();
    if !has_policies(&world) {
        return;
    }
    let (path, too_long) = (token_path("zzmine"), "the chart's maxTokenAge");
    let explicit = world
        .api
        .with_token(&install(&world, "maxTokenAge=6w3d12h"));
    for (account, age) in [
        (account(&world, &[]), TimeDelta::days(90)),
        (explicit, TimeDelta::hours(45 * 24 + 12)),
    ] {
        let mut for_a_year = own_token(&json!({"expiration": in_days(365)}));
        refused(&account, "POST", SECRETS, &for_a_year, too_long);
        for_a_year["metadata"]["creationTimestamp"] = in_days(364).into();
        refused(&account, "POST", SECRETS, &for_a_year, too_long);

        let token = account.create(SECRETS, &own_token(&json!({"expiration": in_days(30)})));
        let limit = text(&token["metadata"]["creationTimestamp"])
            .parse::<DateTime<Utc>>()
            .unwrap()
            + age;
        let mut renewal = expiring(&stamp(limit));
        renewal["metadata"] = json!({"annotations": {"joinkeeper/renewed": in_days(0)}});
        account.patch(&path, &renewal);
        refused(
            &account,
            "PATCH",
            &path,
            &expiring(&stamp(limit + TimeDelta::seconds(61))),
            too_long,
        );
        refused(
            &account,
            "PATCH",
            &path,
            &expiring(&stamp(limit).replace('Z', "-12:00")),
            too_long,
        );
        refused(
            &account,
            "PATCH",
            &path,
            &expiring("in a year, or in two"),
            "denied",
        );
        account.delete(&path);
    }
}

#[test]
fn a_token_from_a_longer_setting_can_be_retired_and_deleted_but_not_renewed() {
    let world = world();
    if !has_policies(&world) {
        return;
    }
    let (account, path) = (account(&world, &[]), token_path("zzmine"));
    world.api.create(
        SECRETS,
        &own_token(&json!({"expiration": "2987-06-15T04:30:29Z"})),
    );
    account.patch(&path, &expiring("2987-06-15T04:30:29Z"));
    refused(
        &account,
        "PATCH",
        &path,
        &expiring("2987-06-15T04:30:30Z"),
        "maxTokenAge",
    );
    account.patch(&path, &expiring(&in_days(200)));
    account.delete(&path);

    world.api.create(SECRETS, &own_token(&json!({})));
    account.patch(&path, &expiring(&in_days(200)));
}

#[test]
fn a_long_token_life_still_installs_and_repairs() {
    let world = world();
    let user = json!({"token": install(&world, "tokenTtl=365d")});
    let _operator = world
        .start(&mut world.command_as(&user, &["run", "--source", "own", "--token-ttl", "365d"]));
    until("a token is published", || {
        world.note("record")["seal"].is_object()
    });
    world.start_karpenter(Karpenter::wired());
    let first = world.settled();
    world.delete_token(&first);
    let second = world.settled_after(&first);
    assert!(
        world.expiry(&second).unwrap() > Utc::now() + TimeDelta::days(364) && world.joins(&second)
    );
}

#[test]
fn no_secret_can_be_made_immutable() {
    let world = world();
    if !has_policies(&world) {
        return;
    }
    let (account, immutable) = (account(&world, &[]), json!({"immutable": true}));
    let target = json!({"metadata": {"name": "karpenter-bootstrap-token"}, "immutable": true});
    refused(&account, "POST", SECRETS, &target, "immutable");
    world.overwrite("x");
    refused(
        &account,
        "PATCH",
        &world.secret_path(),
        &immutable,
        "immutable",
    );
    account.create(SECRETS, &own_token(&json!({"expiration": in_days(30)})));
    refused(
        &account,
        "PATCH",
        &token_path("zzmine"),
        &immutable,
        "immutable",
    );
    // One that its owner has made immutable can still take joinkeeper's notes.
    world.api.patch(&world.secret_path(), &immutable);
    account.patch(
        &world.secret_path(),
        &json!({"metadata": {"annotations": {"a": "b"}}}),
    );
}

#[test]
fn a_pod_whose_name_was_cut_short_can_be_evicted() {
    let world = world();
    if !has_policies(&world) {
        return;
    }
    // The cut falls after the hash, in it, and in the name itself.
    for length in [47, 50, 63] {
        let name = format!("{:x<length$}", "karpenter-");
        let account = world
            .api
            .with_token(&install(&world, &format!("karpenter.name={name}")));
        let mut karpenter = Karpenter::literal("x");
        karpenter.0["metadata"]["name"] = name.as_str().into();
        karpenter.0["spec"]["template"]["metadata"]["labels"]["length"] = length.to_string().into();
        world.deploy(karpenter);
        let pods = "/api/v1/namespaces/kube-system/pods";
        let pod = eventually("it has a pod", || {
            world
                .api
                .list(&format!("{pods}?labelSelector=length%3D{length}"))
                .pop()
        });
        let pod = text(&pod["metadata"]["name"]);
        let body =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        account.create(&format!("{pods}/{pod}/eviction"), &body);

        let (path, body) = eviction(&world, &pod.replacen('x', "y", 1));
        refused(&account, "POST", &path, &body, "may restart only");
    }
}

#[test]
fn only_a_pod_with_karpenter_s_name_and_labels_can_be_deleted() {
    let world = world();
    if !has_policies(&world) {
        return;
    }
    let pod = |name: &str, labels: Value| {
        let pods = "/api/v1/namespaces/kube-system/pods";
        let spec = json!({"containers": [{"name": "c", "image": "c"}]});
        let metadata = json!({"name": name, "labels": labels});
        world
            .api
            .create(pods, &json!({"metadata": metadata, "spec": spec}));
        format!("{pods}/{name}")
    };
    let (account, none) = (account(&world, &[]), Value::Null);
    let labels = json!({"app.kubernetes.io/name": "karpenter"});
    let other = pod("coredns-5d78c9869d-x7k2p", labels.clone());
    refused(&account, "DELETE", &other, &none, "may restart only");
    let namesake = pod("karpenter-exporter-x7k2p", Value::Null);
    refused(&account, "DELETE", &namesake, &none, "with the label");
    account.must("DELETE", &pod("karpenter-5d78c9869d-x7k2p", labels), &none);

    let selector = r"karpenter.selector=app == karpenter\,tier in (a\,b)\,old!=yes\,team=nodes";
    let account = world.api.with_token(&install(&world, selector));
    let labels = json!({"app": "karpenter", "tier": "b", "team": "web"});
    let path = pod("karpenter-5d78c9869d-b4n8q", labels);
    refused(&account, "DELETE", &path, &none, "team=nodes");
    world
        .api
        .patch(&path, &json!({"metadata": {"labels": {"team": "nodes"}}}));
    account.must("DELETE", &path, &none);
}

#[test]
fn the_sidecar_s_policy_lets_karpenter_do_its_own_work() {
    let world = world();
    if !has_policies(&world) {
        return;
    }
    world.api.create(
        "/api/v1/namespaces/kube-system/serviceaccounts",
        &json!({"metadata": {"name": "karpenter-sa"}}),
    );
    output(world.tool("helm").args([
        "install",
        "sidecar",
        "deploy/chart",
        "-n",
        "kube-system",
        "--set",
        "mode=sidecar",
    ]));
    let karpenter = world.api.with_token(&confined(&world, "karpenter-sa"));
    let lasting = |days| own_token(&json!({"expiration": in_days(days)}));
    refused(&karpenter, "POST", SECRETS, &lasting(91), "maxTokenAge");
    karpenter.create(SECRETS, &lasting(89));
    let target =
        |data| json!({"metadata": {"name": "karpenter-bootstrap-token"}, "stringData": data});
    let text = target(json!({"token": "text"}));
    refused(&karpenter, "POST", SECRETS, &text, "well-formed");
    let token = target(json!({"token": "zzmine.0123456789abcdef"}));
    karpenter.create(SECRETS, &token);

    world
        .api
        .create(SECRETS, &json!({"metadata": {"name": "karpenter-cert"}}));
    karpenter.patch(
        &format!("{SECRETS}/karpenter-cert"),
        &json!({"stringData": {"ca-cert.pem": "x"}}),
    );
    let (path, body) = eviction(&world, "any-workload");
    karpenter.create(&path, &body);
}
