//! Every use of an own token is accounted for, and an outage leaves a history.

mod real_kubelet;

use harness::aks::{CSRS, next_second};
use harness::api::{Api, encode, text};
use harness::http::Request;
use harness::joinkeeper::Operator;
use harness::karpenter::{CLAIMS, Claim, Karpenter};
use harness::pki::{Identity, node_request};
use harness::proxy::Fault;
use harness::world::World;
use harness::{eventually, until};
use serde_json::{Value, json};

use crate::world;

/// A request is looked into after a third of this.
const QUICK: [&str; 2] = ["--recheck-interval", "2s"];

/// An operator that can vouch for the claims of all requests from now on.
fn watching(world: &World) -> (Operator, String) {
    let protected = world.protected(&QUICK);
    let is_watch =
        |request: &Request| request.path.starts_with(CLAIMS) && request.path.contains("watch=true");
    until("claims are watched", || world.proxy.count(is_watch) > 0);
    next_second();
    protected
}

fn stored_nodes(world: &World) -> Vec<String> {
    let joins = world.note("unexpected")["joins"].take();
    joins
        .as_array()
        .into_iter()
        .flatten()
        .map(|join| text(&join["node"]))
        .collect()
}

/// Requests are judged in order, so once this thief is known, all before it have been passed or reported.
#[track_caller]
fn assert_only_a_thief_is_reported(world: &World, token: &str) {
    next_second();
    world.request_certificate(token, "thief").unwrap();
    until("the thief is stored", || {
        stored_nodes(world).contains(&"thief".to_owned())
    });
    assert_eq!(stored_nodes(world), ["thief"]);
    world.status().says("UnexpectedJoin", "for 1 join that");
}

#[test]
fn a_stolen_token_is_reported_remembered_revoked_and_reviewed() {
    let world = world();
    let (operator, token) = watching(&world);
    assert!(world.joins_for("good", &token) && world.join_as(&token, "thief"));
    operator.await_findings(&["UnexpectedJoin"]);
    let theft = format!(
        "token {} got a certificate for thief, which no NodeClaim explains",
        &token[..6]
    );
    assert!(operator.await_report("UnexpectedJoin").contains(&theft));

    world.set_ready("aks-good", true);
    next_second();
    world.certificate(&world.request_certificate(&token, "aks-good").unwrap().0);
    until("each has its Event, and is stored", || {
        let events = world.events("UnexpectedJoin");
        events.len() == 2
            && events
                .concat()
                .contains("aks-good, a node that was already running")
            && stored_nodes(&world).len() == 2
    });
    world.await_passes();
    assert_eq!(
        (world.settled(), world.mints(), world.restarts()),
        (token.clone(), 1, 0)
    );

    drop(operator);
    world.api.delete(CSRS);
    let operator = world.run(&QUICK);
    operator.await_findings(&["UnexpectedJoin"]);
    let status = world
        .status()
        .is(0, &["UnexpectedJoin"])
        .says("UnexpectedJoin", &theft);
    assert!(text(&status.json["next"]).starts_with("joinkeeper rotate --revoke"));

    assert!(world.joins_for("later", &token));
    let revoked = world
        .cli(&["rotate", "--revoke"])
        .exits(0)
        .says("outlives its token")
        .says("az aks rotate-certs");
    let listed = revoked
        .stdout
        .lines()
        .filter(|line| line.starts_with("  20"));
    let nodes: Vec<_> = listed
        .filter_map(|line| line.split_whitespace().nth(2))
        .collect();
    assert_eq!(nodes, ["aks-good", "thief", "aks-later"]);

    let review = world.status().command("UnexpectedJoin");
    harness::process::output(world.tool("kubectl").args(review.split(' ').skip(1)));
    operator.await_findings(&[]);
    world.status().is(0, &[]);
}

#[test]
fn what_karpenter_its_nodes_and_aks_do_raises_no_alarm_and_causes_no_write() {
    let world = world();
    let aks = world.add_token();
    let (_operator, token) = watching(&world);
    let writes = world.writes();

    // A claim that is deleted just after its VM asked, and one that Karpenter is still deleting.
    assert!(world.joins(&token));
    let mut going = Claim::new("going").launched(0);
    going.0["metadata"]["finalizers"] = json!(["harness.test/keep"]);
    world.claim(going);
    world.delete_claim("going");
    world.request_certificate(&token, "aks-going").unwrap();

    // A kubelet that retries, and later renews its certificate.
    world.claim(Claim::new("vm").launched(0));
    let (csr, key) = world.request_certificate(&token, "aks-vm").unwrap();
    assert!(world.join_as(&token, "aks-vm"));
    world.set_ready("aks-vm", true);
    world.claim(Claim::new("vm").registered());
    next_second();
    let identity = Identity {
        certificate: world.certificate(&csr),
        key,
    };
    let spec = json!({"request": encode(&node_request("aks-vm").0), "signerName": "kubernetes.io/kube-apiserver-client-kubelet", "usages": ["digital signature", "client auth"]});
    Api::new(&world.api.server, &world.api.authority, Some(&identity)).create(
        CSRS,
        &json!({"metadata": {"name": "renewal"}, "spec": spec}),
    );

    // A reimaged VM whose Node is down.
    assert!(world.joins_for("wiped", &token));
    world.set_ready("aks-wiped", false);
    next_second();
    world.request_certificate(&token, "aks-wiped").unwrap();

    assert!(world.join_as(&aks, "aks-system-0"));
    world.set_ready("aks-system-0", true);

    assert_only_a_thief_is_reported(&world, &token);
    assert_eq!(world.writes(), writes + 1);
    world.api.patch(
        &format!("{CLAIMS}/going"),
        &json!({"metadata": {"finalizers": null}}),
    );
}

#[test]
fn a_join_that_nobody_watched_is_unexpected_only_if_its_node_runs_with_no_claim() {
    let world = world();
    let (operator, token) = watching(&world);
    drop(operator);
    assert!(world.joins(&token) && world.join_as(&token, "thief"));
    assert!(
        !world
            .status()
            .reasons()
            .contains(&"UnexpectedJoin".to_owned())
    );
    world.set_ready("thief", true);
    world.status().says("UnexpectedJoin", "for 1 join that");
    next_second();
    let _operator = world.run(&QUICK);
    until("it is stored", || !stored_nodes(&world).is_empty());
    assert_eq!(stored_nodes(&world), ["thief"]);
}

#[test]
fn a_join_while_claims_cannot_be_read_raises_no_alarm() {
    let world = world();
    let (operator, token) = watching(&world);
    world.proxy.inject(|request| {
        if request.path.contains("/nodeclaims") {
            Fault::Fail(503)
        } else {
            Fault::None
        }
    });
    world.proxy.drop_connections();
    operator.await_findings(&["ApiUnavailable"]);
    assert!(world.joins(&token) && world.joins_for("stays", &token));
    world.set_ready("aks-stays", true);
    world.status().is(3, &["ApiUnavailable"]);
    world.await_passes();
    world.proxy.heal();
    operator.await_findings(&[]);
    assert_only_a_thief_is_reported(&world, &token);
}

#[test]
fn a_flood_of_requests_causes_few_writes_and_holds_up_no_repair() {
    let world = world();
    let (_operator, token) = watching(&world);
    let writes = world.writes();
    for number in 0..150 {
        world
            .request_certificate(&token, &format!("thief-{number}"))
            .unwrap();
    }
    until("the evidence is full", || {
        let joins = world.note("unexpected")["joins"].take();
        joins.as_array().is_some_and(|joins| {
            joins.len() == 20 && joins.iter().all(|join| join["issued"] == true)
        })
    });
    world.await_passes();
    assert!(world.writes() - writes <= 20 && world.events("UnexpectedJoin").len() <= 20);
    world.delete_token(&token);
    world.settled_after(&token);
    world.status().says("UnexpectedJoin", "at least 20 joins");
}

#[test]
fn after_an_outage_the_report_has_what_a_postmortem_needs_and_no_secret() {
    let world = world();
    let (operator, old) = watching(&world);
    world.start_karpenter(Karpenter::wired().version("1.14.0"));
    assert_eq!(operator.metric("last_join_timestamp_seconds"), None);
    operator.await_metric(
        concat!("build_info{version=\"", env!("CARGO_PKG_VERSION"), "\"}"),
        1,
    );
    // A thief, or a mistake, can put the token anywhere that it can write.
    world.request_certificate(&old, &old).unwrap();
    world.delete_token(&old);
    let new = world.settled_after(&old);
    assert!(world.joins_for("first", &new));
    let joined = eventually("the join is counted", || {
        operator.metric("last_join_timestamp_seconds")
    });
    until("all is stored", || {
        world.note("changes")["tokens"][1]["heldAt"].is_string() && !stored_nodes(&world).is_empty()
    });

    let report = world.status().json;
    let time = |value: &Value| {
        text(value)
            .parse::<chrono::DateTime<chrono::Utc>>()
            .unwrap()
            .timestamp()
    };
    let (change, join) = (&report["history"][0], &report["joins"][1]);
    assert_eq!(
        json!([
            change["token"],
            change["replaced"],
            change["cause"],
            report["history"][1]["cause"]
        ]),
        json!([new[..6], old[..6], "dead", "initial"])
    );
    assert!(
        [
            &change["replacedDied"],
            &change["time"],
            &change["held"],
            &join["time"]
        ]
        .map(time)
        .is_sorted()
    );
    assert_eq!(
        *join,
        json!({"time": join["time"], "node": "aks-first", "token": new[..6], "issued": true, "unexpected": null})
    );
    assert_eq!(joined.to_string(), time(&join["time"]).to_string());
    assert_eq!(
        json!([report["joins"][0]["node"], report["joins"][0]["unexpected"]]),
        json!(["[redacted]", "no_claim"])
    );
    world.assert_no_secret_in(&report.to_string());
    assert!(time(&report["time"]) >= time(&join["time"]));
    let version = text(&world.api.get("/version").unwrap()["gitVersion"]);
    let version = version.split(['v', '-', '+']).nth(1).unwrap();
    assert_eq!(
        json!([report["version"], report["cluster"], report["karpenter"]]),
        json!([
            env!("CARGO_PKG_VERSION"),
            {"server": world.proxy.api.server.trim_start_matches("https://"), "kubernetesVersion": version},
            {"namespace": "kube-system", "version": "1.14.0"},
        ])
    );

    world
        .cli(&["status", "-o", "wide"])
        .says("Last changes of the token")
        .says(&format!("{} dead", &new[..6]))
        .says("A node last joined with it");
}
