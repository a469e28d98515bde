//! One test for each of the first nine promises in `docs/how-it-works.md`. The last two have files of their own.

use std::collections::BTreeMap;

use chrono::{TimeDelta, Utc};
use harness::aks::{SECRETS, token_path};
use harness::cluster::{BINDINGS, MAY_REQUEST};
use harness::http::Request;
use harness::karpenter::{CLAIMS, Claim, Karpenter};
use harness::proxy::{Fault, status};
use harness::{api, until};
use serde_json::json;

use crate::world;

#[test]
fn p1_the_running_karpenter_holds_a_token_that_joins() {
    let world = world();
    let aks = world.add_token();
    let (operator, first) = world.protected(&["--source", "aks"]);
    assert_eq!(first, aks);
    assert_eq!(operator.metric("token_drift"), Some(0.0));

    world.kubelet().set(|kubelet| kubelet.slow_to_stop = true);
    let new = world.replace_token(&aks);
    until("the Secret is patched", || {
        world.published().as_ref() == Some(&new)
    });
    operator.await_metric("token_drift", 1);
    operator.await_metric("token_valid{holder=\"karpenter\"}", 0);
    operator.await_metric("token_valid{holder=\"secret\"}", 1);

    world.kubelet().set(|kubelet| kubelet.slow_to_stop = false);
    assert_eq!(world.settled(), new);
    assert!(world.joins(&world.held()));
    operator.await_metric("token_drift", 0);
    operator.await_metric("token_valid{holder=\"karpenter\"}", 1);
    assert_eq!(
        (world.mints(), operator.metric("evictions_total")),
        (0, Some(1.0))
    );
}

#[test]
fn p2_rotation_loses_no_vm() {
    let world = world();
    world.budget(1);
    // With no time left to renew a token in, each rotation comes with a restart.
    let operator = world.run(&[
        "--token-ttl",
        "36s",
        "--max-token-age",
        "36s",
        "--overlap",
        "3s",
    ]);
    until("a token is published", || {
        world.note("record")["seal"].is_object()
    });
    world.start_karpenter(Karpenter::wired().replicas(2));

    // An expired token is deleted, so its last expiry is noted while it can be seen.
    let mut expiries = BTreeMap::new();
    until("three rotations are over", || {
        for token in world.own_tokens() {
            // In this order, or a token that is deleted between the two reads would be noted as not retired.
            let retired = world.is_retired(&token);
            if let Some(expiry) = world.expiry(&token) {
                expiries.insert(token, (expiry, retired));
            }
        }
        expiries.values().filter(|(_, retired)| *retired).count() >= 3 && world.at_rest().is_some()
    });
    let scheduled = operator.rotations("scheduled");
    drop(operator);

    let lives = world.kubelet().lives();
    for life in lives.iter().filter(|life| life.ended.is_some()) {
        let (expiry, retired) = expiries[&life.token];
        assert!(
            retired && expiry >= life.ended.unwrap() + TimeDelta::seconds(3),
            "{life:?} lost its token at {expiry}"
        );
    }
    for token in expiries.keys().filter(|token| expiries[*token].1) {
        assert_eq!(
            lives.iter().filter(|life| life.token == *token).count(),
            2,
            "each pod restarts once for each token"
        );
    }
    assert!(
        scheduled >= 3 && world.token(&lives[0].token).is_none(),
        "the first token expired and was deleted"
    );
}

#[test]
fn p2_a_token_is_not_retired_while_a_pod_that_holds_it_is_still_stopping() {
    let world = world();
    let (_operator, old) = world.protected(&[]);
    world.kubelet().set(|kubelet| kubelet.slow_to_stop = true);
    world
        .cli(&["rotate", "--timeout", "1s"])
        .exits(1)
        .says("Not done")
        .says("--timeout ended the wait");
    until("the pod is evicted", || world.restarts() == 1);
    world.await_passes();
    assert!(!world.is_retired(&old));

    let stopped = Utc::now();
    world.kubelet().set(|kubelet| kubelet.slow_to_stop = false);
    until("the token is retired", || world.is_retired(&old));
    let left = world.expiry(&old).unwrap() - stopped;
    assert!(
        left >= TimeDelta::hours(1) && left < TimeDelta::minutes(63),
        "{left}"
    );
    assert!(world.joins(&old));
}

#[test]
fn p3_only_a_proven_token_is_published() {
    let world = world();
    let aks = world.add_token();
    world.api.delete(&format!("{BINDINGS}/{MAY_REQUEST}"));
    world
        .api
        .delete(&format!("{BINDINGS}/{}", harness::cluster::AUTO_APPROVE));
    until("CSRs are forbidden", || {
        world.request_certificate(&aks, "probe").is_none()
    });
    let operator = world.run(&[]);
    until("the cause is named", || {
        operator.findings().contains(&"CsrForbidden".to_owned())
    });
    world.await_passes();
    assert!(world.api.get(&world.secret_path()).is_none());
    assert_eq!(
        (operator.get("/readyz").0, operator.get("/healthz").0),
        (503, 200)
    );

    world.bind_bootstrappers();
    until("the token that was kept is published", || {
        world.own_tokens().first() == world.published().as_ref()
    });
    until("joinkeeper is ready", || operator.get("/readyz").0 == 200);
    assert_eq!(world.mints(), 1);
}

#[test]
fn p4_unknown_is_not_broken() {
    type Broken = (fn(&Request) -> bool, fn() -> Fault);
    let world = world();
    world.add_token();
    let (operator, token) = world.protected(&["--recheck-interval", "200ms"]);
    let writes = world.writes();
    let faults: [Broken; 9] = [
        (
            |request| request.is_list_of("secrets"),
            || Fault::Reply(200, r#"{"metadata":{}}"#.into()),
        ),
        (|request| request.is_list_of("secrets"), || Fault::Fail(500)),
        (
            |request| request.path.contains("/secrets/"),
            || Fault::Reply(404, "<html>no such page</html>".into()),
        ),
        (|request| request.is_list_of("pods"), || Fault::Fail(403)),
        (
            |request| request.is_list_of("secrets"),
            || Fault::Reply(200, "{}".into()),
        ),
        (|request| request.is_list_of("secrets"), || Fault::Hang),
        (Request::is_proof, || Fault::Fail(503)),
        (Request::is_proof, || Fault::Reply(201, "{}".into())),
        (
            |request| request.body.contains("nodeclient"),
            || Fault::Reply(201, "{}".into()),
        ),
    ];
    for (affected, fault) in faults {
        let before = world.proxy.count(affected);
        world.proxy.inject(move |request| {
            if affected(request) {
                fault()
            } else {
                Fault::None
            }
        });
        operator.await_findings(&["ApiUnavailable"]);
        until("it has failed again", || {
            world.proxy.count(affected) > before + 1
        });
        world.proxy.heal();
        operator.await_findings(&[]);
    }
    assert_eq!((world.writes(), world.settled()), (writes, token));
}

#[test]
fn p5_two_copies_reach_the_end_that_one_would() {
    let world = world();
    let dead = harness::aks::random_token();
    world.overwrite(&dead);
    world.start_karpenter(Karpenter::wired());
    world.account(&[]);
    let _copies = [world.run(&[]), world.run(&[])];
    let first = world.settled_after(&dead);
    world.delete_token(&first);
    let second = world.settled_after(&first);
    world.await_passes();

    assert_eq!((world.settled(), world.restarts()), (second.clone(), 2));
    assert!(world.mints() <= 4);
    assert!(
        world
            .own_tokens()
            .iter()
            .all(|token| *token == second || world.is_retired(token))
    );
    world.assert_still();
}

#[test]
fn p6_it_touches_only_its_own() {
    let world = world();
    let expired = world.add_token_with(&json!({"expiration": "2020-01-01T00:00:00Z"}));
    let aks = world.add_token();
    world.api.create(SECRETS, &json!({
        "metadata": {"name": "karpenter-bootstrap-token", "labels": {"team": "platform"}, "annotations": {"note": "keep"}},
        "stringData": {"token": aks, "other": "keep"},
    }));
    world.start_karpenter(Karpenter::wired());
    world.claim(Claim::new("joined").registered());
    world
        .as_admin(&["sync", "--source=own", "--secret-name=karpenter-second"])
        .exits(0);
    let second_install = world.own_tokens().remove(0);
    let foreign = [
        token_path(&expired),
        token_path(&aks),
        token_path(&second_install),
        format!("{CLAIMS}/joined"),
    ];
    let before = foreign.clone().map(|path| world.api.get(&path).unwrap());

    // As an admin, so that it is the code that holds back, and not the policy.
    world.as_admin(&["sync", "--source", "own"]).exits(0);
    world.as_admin(&["rotate", "--revoke"]).exits(0);
    assert_ne!(world.settled(), second_install);
    assert_eq!(foreign.map(|path| world.api.get(&path).unwrap()), before);
    let deployment = world
        .api
        .get("/apis/apps/v1/namespaces/kube-system/deployments/karpenter")
        .unwrap();
    assert_eq!(deployment["metadata"]["generation"], 1);
    let secret = world.api.get(&world.secret_path()).unwrap();
    assert_eq!(api::decode(&secret["data"]["other"]).unwrap(), "keep");
    assert_eq!(
        (
            &secret["metadata"]["labels"]["team"],
            &secret["metadata"]["annotations"]["note"]
        ),
        (&json!("platform"), &json!("keep"))
    );
}

#[test]
fn p7_the_secret_half_appears_nowhere() {
    let mut world = world();
    world
        .variables
        .push(("JOINKEEPER_LOG_LEVEL", "trace".into()));
    let aks = world.add_token();
    world.start_karpenter(Karpenter::literal(&aks));
    world.overwrite(&format!("{aks}\n"));
    world.annotate(
        "kubectl.kubernetes.io/last-applied-configuration",
        Some(&aks),
    );
    world.claim(Claim::new("leaky").launch_failed(&format!("custom data was {aks}")));
    world.cli(&["status"]).says("[redacted]");
    world.delete_claim("leaky");

    // A webhook that quotes the request back, and a reply that cannot be decoded.
    let undecodable =
        json!({"metadata": {}, "items": [{"data": aks, "metadata": {"labels": aks}}]}).to_string();
    let (mut refusals, mut garbles) = (0..2, 0..4);
    world.proxy.inject(move |request| match request {
        _ if request.body.contains("token-secret") && refusals.next().is_some() => {
            let data =
                serde_json::from_str::<serde_json::Value>(&request.body).unwrap()["stringData"]["token-secret"].take();
            Fault::Reply(400, status(400, &format!("denied: {data} {}", api::encode(data.as_str().unwrap()))))
        }
        _ if request.is_list_of("secrets") && garbles.next().is_some() => Fault::Reply(200, undecodable.clone()),
        _ => Fault::None,
    });
    let operator = world.run(&["--source", "own", "--recheck-interval", "1s"]);
    until("a token is published", || {
        world
            .published()
            .is_some_and(|token| token.starts_with("zz"))
    });
    world.start_karpenter(Karpenter::wired());
    world
        .cli(&["rotate", "--revoke", "--log-format", "text"])
        .exits(0);
    world.cli(&["status"]).exits(0);
    world.status();

    assert!(
        operator.log().contains("TRACE") && operator.log().contains("denied: \\\"[redacted]"),
        "{}",
        operator.log()
    );
    let annotations = world
        .api
        .list(SECRETS)
        .iter()
        .map(|secret| secret["metadata"].to_string().replace(&aks, ""))
        .collect::<String>();
    world.assert_no_secret_in(
        &[
            world.output(),
            operator.get("/metrics").1,
            world.events("").concat(),
            annotations,
        ]
        .concat(),
    );
}

#[test]
fn p8_a_deleted_token_never_returns() {
    let world = world();
    let (operator, first) = world.protected(&["--source", "own"]);
    // Just used, so the API server still accepts it.
    assert!(world.joins(&first));
    world.delete_token(&first);
    let second = world.settled_after(&first);
    assert!(second[..6] != first[..6] && second[7..] != first[7..]);

    world.overwrite(&first);
    until("the deleted token is taken out again", || {
        world.published() == Some(second.clone())
    });
    world.settled();
    assert!(world.token(&first).is_none());
    assert_eq!((operator.rotations("dead"), world.mints()), (1, 2));
}

#[test]
fn p9_at_rest_it_writes_nothing_and_karpenter_does_not_need_it() {
    let world = world();
    world.add_token();
    world.add_pool_node("system", crate::OLD_IMAGE);
    let (operator, token) = world.protected(&["--recheck-interval", "100ms"]);
    operator.await_findings(&[]);
    until("the baseline is stored", || {
        world.note("baseline").is_object()
    });
    let activity = || (world.proxy.count(Request::is_write), operator.lines().len());
    let proofs = || world.proxy.count(Request::is_proof);
    let rechecks = |count: usize| {
        let before = proofs();
        until("the token is proven again and again", || {
            proofs() >= before + count * 3
        });
    };
    rechecks(10);
    let stored = world.writes();
    // A machine that stalls can make a request late, which rightly gives an Event and a log line.
    until("twenty rechecks pass with no write and no log line", || {
        let before = activity();
        rechecks(20);
        activity() == before
    });
    assert_eq!(
        world.writes(),
        stored,
        "nothing but such an Event is ever written"
    );

    assert!(operator.terminate().success());
    let writes = world.proxy.count(Request::is_write);
    world.cli(&["sync"]).exits(0);
    let again = world.run(&[]);
    again.await_findings(&[]);
    world.await_passes();
    assert_eq!(
        world.proxy.count(Request::is_write),
        writes,
        "a restart writes nothing either"
    );
    drop(again);
    assert!(world.held() == token && world.joins(&token));
}
