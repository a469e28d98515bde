//! Faults of watches, of the API server, of rights and of the clock.

use chrono::{TimeDelta, Utc};
use harness::aks::SECRETS;
use harness::api::text;
use harness::http::Request;
use harness::karpenter::{Claim, Karpenter};
use harness::proxy::{Fault, Watches};
use harness::{tools, until};
use serde_json::json;

use crate::{NEW_IMAGE, OLD_IMAGE, world};

#[test]
fn a_token_is_repaired_whatever_becomes_of_the_watches() {
    for watches in [Watches::DropEvents, Watches::Gone, Watches::HalfOpen] {
        let world = world();
        let (_operator, old) = world.protected(&["--recheck-interval", "1s"]);
        world.proxy.set_watches(watches);
        world.delete_token(&old);
        world.settled_after(&old);
        world.await_passes();
        assert_eq!((world.mints(), world.restarts()), (2, 1));
    }
}

#[test]
fn a_delete_during_a_gap_in_the_watches_is_not_missed() {
    let world = world();
    let (_operator, old) = world.protected(&["--recheck-interval", "1h"]);
    world.claim(Claim::new("launching"));
    world.begin_rotation();
    world.proxy.set_watches(Watches::DropEvents);
    world.delete_claim("launching");
    world.api.delete(&world.secret_path());
    world.proxy.set_watches(Watches::Flow);
    world.proxy.drop_connections();
    world.settled_after(&old);
    assert_eq!((world.mints(), world.restarts()), (2, 1));
}

#[test]
fn a_dropped_watch_of_nodes_resumes_without_a_new_list() {
    let world = world();
    world.add_pool_node("system", OLD_IMAGE);
    let (operator, _) = world.protected(&["--recheck-interval", "1h"]);
    let lists = || world.proxy.count(|request| request.is_list_of("nodes"));
    let watches = || {
        world
            .proxy
            .applied(|request| request.is_watch() && request.path.contains("/nodes"))
            .len()
    };
    until("the Nodes are watched, and the baseline is stored", || {
        watches() >= 2 && world.note("baseline").is_object()
    });
    let (listed, opened) = (lists(), watches());
    assert!(listed > 0, "the first list is counted");

    world.proxy.drop_connections();
    until("each half has opened another watch", || {
        watches() >= opened + 2
    });
    world.add_pool_node("system", NEW_IMAGE);
    operator.await_metric("cluster_events_total{kind=\"node_image_upgrade\"}", 1);
    assert_eq!(lists(), listed);
}

#[test]
fn a_watch_of_nodes_that_meets_a_dead_connection_is_opened_again_without_a_new_list() {
    let world = world();
    let is_watch = |request: &Request| request.is_watch() && request.path.contains("/nodes");
    let mut is_first = true;
    world.proxy.inject(move |request| {
        if is_watch(request) && std::mem::take(&mut is_first) {
            Fault::LoseReply
        } else {
            Fault::None
        }
    });
    let _operator = world.run(&["--recheck-interval", "1h"]);
    until("another watch is opened", || {
        world.proxy.count(is_watch) > 2
    });
    // The keeper and the diagnosis each have a list and a watch of their own.
    assert_eq!(world.proxy.count(|request| request.is_list_of("nodes")), 2);
}

#[test]
fn a_half_open_watch_of_nodes_is_replaced() {
    let world = world();
    world.add_pool_node("system", OLD_IMAGE);
    let (operator, _) = world.protected(&["--recheck-interval", "1s"]);
    until("the baseline is stored", || {
        world.note("baseline").is_object()
    });
    world.proxy.set_watches(Watches::HalfOpen);
    world.add_pool_node("system", NEW_IMAGE);
    let watches = || {
        world
            .proxy
            .count(|request| request.is_watch() && request.path.contains("/nodes"))
    };
    let before = watches();
    until("each half has opened another watch", || {
        watches() >= before + 2
    });
    world.proxy.heal();
    operator.await_metric("cluster_events_total{kind=\"node_image_upgrade\"}", 1);
}

#[test]
fn an_outage_of_the_api_server_changes_nothing_and_floods_nothing() {
    let world = world();
    world.add_token();
    let (operator, token) = world.protected(&["--recheck-interval", "20s"]);
    operator.await_findings(&[]);
    let (writes, lines, mut status) = (
        world.writes(),
        operator.lines().len(),
        world.command(&["status"]),
    );
    world.kill_api();
    operator.await_findings(&["ApiUnavailable"]);
    world.finish(&mut status).exits(3).says("Could not check");
    // The finding may be the diagnosis's, which comes before the keeper's pass.
    until("the token is no longer called valid", || {
        operator.metric("token_valid{holder=\"secret\"}").is_none()
    });
    assert_eq!(operator.get("/healthz").0, 200);

    // The pause doubles. Each half tries by itself, and is allowed 80 requests and 8 log lines.
    let tries = |wanted: &str| world.proxy.count(|request| request.path.contains(wanted));
    let (began, before) = (std::time::Instant::now(), (tries("/nodes?"), tries("")));
    until("each watch of Nodes has been tried four more times", || {
        tries("/nodes?") >= before.0 + 2 * 4
    });
    assert!(
        began.elapsed().as_secs() >= 2 && tries("") - before.1 < 2 * 80,
        "{} requests",
        tries("") - before.1
    );
    world.start_api();
    operator.await_findings(&[]);
    assert_eq!(
        (world.writes(), world.published()),
        (writes, Some(token.clone()))
    );
    assert!(
        operator.lines().len() <= lines + 2 * 8,
        "{}",
        operator.log()
    );

    world.delete_token(&token);
    assert!(world.joins(&world.settled_after(&token)));
}

#[test]
fn a_refusal_of_a_valid_token_is_believed_only_once_it_has_lasted() {
    let world = world();
    let (operator, token) = world.protected(&["--source", "own", "--recheck-interval", "1s"]);
    let bearer = format!("Bearer {token}");
    let refuse = || {
        let bearer = bearer.clone();
        world.proxy.inject(move |request| {
            if request.headers.get("authorization") == Some(&bearer) {
                Fault::Fail(401)
            } else {
                Fault::None
            }
        });
    };
    refuse();
    let proofs = world.proxy.count(Request::is_proof);
    until("it is refused again and again", || {
        world.proxy.count(Request::is_proof) > proofs + 15
    });
    assert_eq!(
        (
            operator.metric("token_valid{holder=\"secret\"}"),
            operator.findings()
        ),
        (None, vec![])
    );
    world.status().is(3, &["ApiUnavailable"]);
    world.proxy.heal();
    operator.await_metric("token_valid{holder=\"secret\"}", 1);
    assert_eq!(world.mints(), 1);

    let began = Utc::now();
    refuse();
    world.settled_after(&token);
    assert!(Utc::now() - began >= TimeDelta::seconds(30));
    assert_eq!((operator.rotations("dead"), world.restarts()), (1, 1));
}

#[test]
fn a_right_that_is_removed_is_named_and_work_resumes_when_it_is_back() {
    let world = world();
    let (operator, old) = world.protected(&["--source", "own", "--recheck-interval", "1s"]);
    let (rbac, account) = ("/apis/rbac.authorization.k8s.io/v1", world.account(&[]));
    let granted = [
        format!("{rbac}/namespaces/kube-system/roles/{account}-karpenter"),
        format!("{rbac}/clusterroles/{account}-diagnosis-workloads"),
    ]
    .map(|path| (world.api.get(&path).unwrap()["rules"].take(), path));
    for (rules, path) in &granted {
        let without = rules.to_string().replace(r#""pods""#, r#""nothing""#);
        let without: serde_json::Value = serde_json::from_str(&without).unwrap();
        world.api.patch(path, &json!({"rules": without}));
    }
    operator.await_findings(&["Forbidden"]);
    assert!(
        operator
            .await_report("Forbidden")
            .contains("list pods in kube-system")
    );
    world.delete_token(&old);
    until("publishing goes on", || {
        world.published().is_some_and(|token| token != old)
    });
    world.await_passes();
    assert_eq!(world.restarts(), 0);

    for (rules, path) in &granted {
        world.api.patch(path, &json!({"rules": rules}));
    }
    world.settled_after(&old);
    operator.await_findings(&[]);
    assert_eq!((world.mints(), world.restarts()), (2, 1));
}

#[test]
fn a_rotated_service_account_token_is_picked_up() {
    let world = world();
    let bound_token = |name: &str| {
        let anchor = world
            .api
            .create(SECRETS, &json!({"metadata": {"name": name}}));
        world.account_token(
            &world.account(&[]),
            &json!({"apiVersion": "v1", "kind": "Secret", "name": name, "uid": text(&anchor["metadata"]["uid"])}),
        )
    };
    let first = bound_token("first");
    let file = world.file(&first);
    let operator = world.start(&mut world.command_as(
        &json!({"tokenFile": file}),
        &["run", "--recheck-interval", "2s"],
    ));
    until("a token is published", || {
        world.note("record")["seal"].is_object()
    });
    world.start_karpenter(Karpenter::wired());
    let old = world.settled();

    std::fs::write(&file, bound_token("second")).unwrap();
    world.api.delete(&format!("{SECRETS}/first"));
    world.wait_until_refused(&first);
    world.delete_token(&old);
    world.settled_after(&old);
    operator.await_findings(&[]);
    assert_eq!((world.mints(), world.restarts()), (2, 1));
}

#[test]
fn a_clock_that_is_minutes_off_changes_nothing() {
    let library = tools::folder().join("../lib/faketime/libfaketimeMT.so.1");
    for skew in ["+20m", "-20m"] {
        let mut world = world();
        world.variables = vec![
            ("LD_PRELOAD", library.display().to_string()),
            ("FAKETIME", skew.into()),
            ("DONT_FAKE_MONOTONIC", "1".into()),
        ];
        let (operator, old) = world.protected(&["--token-ttl", "12m", "--overlap", "2m"]);
        let logged: chrono::DateTime<Utc> =
            text(&operator.lines()[0]["timestamp"]).parse().unwrap();
        assert!(
            (logged - Utc::now()).abs() > TimeDelta::minutes(15),
            "the clock really is off"
        );
        let minutes_left = |token: &str| {
            (world.expiry(token).unwrap() - Utc::now() + TimeDelta::seconds(50)).num_minutes()
        };
        assert_eq!(minutes_left(&old), 12);
        world.cli(&["rotate"]).exits(0);
        until("the old token is retired", || world.is_retired(&old));
        assert_eq!(minutes_left(&old), 2);
        world.await_passes();
        assert_eq!((world.mints(), world.restarts()), (2, 1));
    }
}

#[test]
fn a_list_that_hangs_or_events_and_reports_that_fail_hold_nothing_up() {
    let world = world();
    // The keeper's, and the diagnosis's.
    let mut first_lists = 0..2;
    world.proxy.inject(move |request| match request {
        _ if request.is_write() && !request.is_step() => Fault::Fail(500),
        _ if request.is_list_of("nodeclaims") && first_lists.next().is_some() => Fault::Hang,
        _ => Fault::None,
    });
    world.overwrite(&world.add_token());
    world.start_karpenter(Karpenter::wired());
    let operator = world.run(&["--recheck-interval", "1s"]);
    // The restart is a planned one, so it needs the claims.
    assert!(world.settled().starts_with("zz"));
    let said = |warning| operator.log().matches(warning).count();
    // Both are written beside the loop, and so may fail after the restart.
    harness::until("both failures are logged", || {
        said("the keeper's report is not being stored") > 0
            && said("Events are not being stored") > 0
    });
    assert_eq!(said("the keeper's report is not being stored"), 1);
    // Each half says so once, and the diagnosis has an Event only if its list was late for long enough.
    assert!((1..=2).contains(&said("Events are not being stored")));
}

#[test]
fn a_write_that_is_throttled_is_not_repeated_blindly() {
    let world = world();
    let mut throttled = 0..2;
    world.proxy.inject(move |request| {
        if request.is_mint() && throttled.next().is_some() {
            Fault::Fail(429)
        } else {
            Fault::None
        }
    });
    world
        .cli(&["sync"])
        .exits(0)
        .says("waiting for the API server");
    let log = world.proxy.log();
    let mints: Vec<_> = log
        .iter()
        .enumerate()
        .filter(|(_, exchange)| exchange.request.is_mint())
        .map(|(index, _)| index)
        .collect();
    assert!(
        mints.len() == 3
            && mints.windows(2).all(|pair| log[pair[0]..pair[1]]
                .iter()
                .any(|exchange| exchange.request.is_list_of("secrets")))
    );
}
