//! Where the token comes from.

use chrono::{TimeDelta, Utc};
use harness::aks::{SECRETS, next_second, stamp};
use harness::api::decode;
use harness::cluster::{AUTO_APPROVE, BINDINGS, MAY_REQUEST};
use harness::joinkeeper::Status;
use harness::karpenter::Karpenter;
use harness::until;
use serde_json::json;

use crate::world;

#[test]
fn an_own_token_only_authenticates_always_expires_and_outlives_aks_s() {
    let world = world();
    let aks = world.add_token();
    let (operator, own) = world.protected(&["--token-group", "system:bootstrappers:karpenter"]);
    let secret = world.token(&own).unwrap();
    let keys: Vec<_> = secret["data"].as_object().unwrap().keys().collect();
    assert_eq!(
        keys,
        [
            "auth-extra-groups",
            "expiration",
            "token-id",
            "token-secret",
            "usage-bootstrap-authentication"
        ]
    );
    assert_eq!(
        decode(&secret["data"]["auth-extra-groups"]).unwrap(),
        "system:bootstrappers:karpenter"
    );
    let expiry = world.expiry(&own).unwrap();
    assert!(
        own.starts_with("zz")
            && (expiry - Utc::now() - TimeDelta::days(30)).abs() < TimeDelta::minutes(5)
    );
    assert_eq!(
        operator
            .metric("token_expiration_timestamp_seconds")
            .map(|time| time.to_string()),
        Some(expiry.timestamp().to_string())
    );

    world.replace_token(&aks);
    world.assert_still();
    assert!(world.joins(&world.held()));
    assert_eq!((operator.rotations("initial"), world.restarts()), (1, 0));
    until("the Events are stored", || {
        world.events("TokenMinted").len() == 1 && world.events("TokenPublished").len() == 1
    });
}

#[test]
fn the_best_of_the_cluster_s_tokens_is_followed_among_bad_ones() {
    let world = world();
    let expiring_in =
        |minutes| json!({"expiration": stamp(Utc::now() + TimeDelta::minutes(minutes))});
    let plain = world.add_token();
    next_second();
    let lasting = world.add_token_with(&expiring_in(600));
    next_second();
    let brief = world.add_token_with(&expiring_in(30));
    let bad = [
        json!({"expiration": "2020-01-01T00:00:00Z"}),
        json!({"expiration": "2099-01-01"}),
        json!({"usage-bootstrap-authentication": null, "usage-bootstrap-signing": "true"}),
        json!({"token-secret": "short"}),
        json!({"token-id": null}),
        json!({"auth-extra-groups": "system:masters"}),
    ]
    .map(|fields| world.add_token_with(&fields));
    assert!(
        bad.iter()
            .all(|token| world.request_certificate(token, "probe").is_none()),
        "the API server agrees that they are bad"
    );

    let (operator, first) = world.protected(&["--source", "aks"]);
    assert_eq!(
        (
            &first,
            operator.metric("token_expiration_timestamp_seconds")
        ),
        (&plain, None)
    );
    let listed = world
        .cli(&["status", "-o", "wide"])
        .exits(0)
        .says("not usable: it has expired")
        .says("its usage-bootstrap-authentication is not");
    assert_eq!(listed.stdout.matches("not usable").count(), bad.len());

    world.delete_token(&plain);
    assert_eq!(world.settled_after(&plain), lasting);
    world.delete_token(&lasting);
    assert_eq!(world.settled_after(&lasting), brief);
    operator.await_findings(&["TokenExpiring"]);
    world.delete_token(&brief);
    operator.await_findings(&["NoUsableToken", "TokenRejected"]);
    assert_eq!(
        (world.published(), world.restarts()),
        (Some(brief), 2),
        "with nothing better, nothing is changed"
    );
}

#[test]
fn a_token_replaced_while_joinkeeper_was_down_is_repaired_at_its_start() {
    let world = world();
    let aks = world.add_token();
    drop(world.protected(&["--source", "aks"]));
    let new = world.replace_token(&aks);
    world.status().is(1, &["TokenRejected"]);
    let operator = world.run(&["--source", "aks"]);
    assert_eq!(world.settled_after(&aks), new);
    assert_eq!((operator.rotations("dead"), world.restarts()), (1, 1));
}

#[test]
fn auto_follows_aks_while_it_may_not_mint() {
    // Outside kube-system, the rights of `source: aks` forbid minting even where there is no policy.
    let mut world = world();
    world.namespace = "karpenter";
    let aks = world.add_token();
    world.start_karpenter(Karpenter::literal(&aks).namespace("karpenter"));
    let account = world.account(&["--source", "aks", "-n", "karpenter"]);
    let user = json!({"token": world.account_token(&account, &json!(null))});
    let operator = world.start(&mut world.command_as(&user, &["run", "-n", "karpenter"]));
    operator.await_findings(&["NotWired", "OwnTokenUnavailable"]);
    world.start_karpenter(Karpenter::wired().namespace("karpenter"));
    assert_eq!(world.settled(), aks);
    let status = Status::from(world.cli(&["status", "-o", "json", "-n", "karpenter"]));
    status
        .is(0, &["OwnTokenUnavailable"])
        .says("OwnTokenUnavailable", "follows the cluster's token");
    drop(operator);

    let operator = world.run(&["-n", "karpenter"]);
    assert!(world.settled_after(&aks).starts_with("zz"));
    operator.await_findings(&[]);
    assert_eq!(operator.rotations("source_changed"), 1);
}

#[test]
fn auto_follows_aks_where_only_its_group_may_join_and_keeps_the_token_that_failed() {
    let world = world();
    let group = "system:bootstrappers:aks";
    let (aks, plain) = (
        world.add_token_with(&json!({"auth-extra-groups": group})),
        world.add_token(),
    );
    world.bind(MAY_REQUEST, group);
    world.bind(AUTO_APPROVE, group);
    until("the bindings apply", || {
        world.request_certificate(&plain, "probe").is_none()
    });
    let (operator, token) = world.protected(&[]);
    assert_eq!((token, world.mints()), (aks.clone(), 1));
    operator.await_findings(&["OwnTokenUnavailable"]);
    assert!(!world.is_retired(&world.own_tokens()[0]));
    drop(operator);

    let _operator = world.run(&["--token-group", group]);
    assert!(world.joins(&world.settled_after(&aks)));
}

#[test]
fn where_nothing_is_approved_aks_s_token_is_published_with_a_warning() {
    let world = world();
    let aks = world.add_token();
    world.api.delete(&format!("{BINDINGS}/{AUTO_APPROVE}"));
    until("the binding is gone", || {
        world.status().json["tokens"][0]["state"] != "usable"
    });
    let (operator, token) = world.protected(&[]);
    assert_eq!(token, aks);
    operator.await_findings(&["CsrNotApproved", "OwnTokenUnavailable"]);
    world.assert_still();
}

#[test]
fn a_literal_token_is_reported_and_its_pod_is_never_restarted() {
    let world = world();
    let aks = world.add_token();
    world.start_karpenter(Karpenter::literal(&aks));
    let status = world
        .status()
        .is(0, &["NotWired"])
        .says("NotWired", "If it is AKS's");
    assert!(status.json["next"].is_null());

    let operator = world.run(&[]);
    operator.await_findings(&["NotWired"]);
    world.replace_token(&aks);
    operator.await_findings(&["NotWired", "TokenRejected"]);
    assert_eq!(
        (
            operator.metric("token_drift"),
            operator.metric("token_valid{holder=\"karpenter\"}")
        ),
        (Some(1.0), Some(0.0))
    );
    assert!(
        world.status().json["next"]
            .as_str()
            .unwrap()
            .contains(" patch deployment ")
    );

    world.start_karpenter(Karpenter::wired());
    operator.await_findings(&[]);
    assert!(world.joins(&world.settled()));
    assert_eq!(world.restarts(), 0);
}

#[test]
fn an_own_token_that_was_typed_in_is_not_retired() {
    let world = world();
    world.cli(&["sync"]).exits(0).says("KarpenterNotFound");
    let typed = world.published().unwrap();
    world.cli(&["rotate"]).exits(0);
    assert!(
        !world.is_retired(&typed),
        "where no Karpenter is found, nothing is retired"
    );

    // Only the template has it now.
    world.deploy(Karpenter::literal(&typed).replicas(0));
    let _operator = world.run(&[]);
    world.await_passes();
    world.start_karpenter(Karpenter::literal(&typed));
    world.await_passes();
    assert!(!world.is_retired(&typed));
    world.status().is(0, &["NotWired"]).says(
        "NotWired",
        &format!("It works until {}", stamp(world.expiry(&typed).unwrap())),
    );

    world.start_karpenter(Karpenter::wired());
    until("it is retired", || world.is_retired(&typed));
    assert_eq!(
        world
            .api
            .list(SECRETS)
            .iter()
            .filter(|secret| secret["metadata"]["annotations"]["joinkeeper/retired"].is_string())
            .count(),
        1
    );
}
