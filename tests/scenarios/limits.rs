//! Past a limit comes a clear finding or refusal, and a flood causes no flood.

use std::io::{Read, Write};
use std::net::TcpStream;

use harness::aks::{random_token, token_secret};
use harness::karpenter::Claim;
use harness::proxy::Fault;
use harness::until;
use serde_json::json;

use crate::world;

#[test]
fn too_many_objects_or_too_large_a_reply_is_a_finding_and_no_write() {
    let world = world();
    let page = |item, count| {
        json!({"metadata": {"continue": "more"}, "items": vec![item; count]}).to_string()
    };
    let mut token = token_secret(&random_token(), &json!({}));
    token["stringData"].take();
    let claim = json!({"metadata": {"name": "odd", "uid": "1", "creationTimestamp": "never"}});
    let undecodable = json!({"metadata": {"resourceVersion": "1"}, "items": [claim]});
    for (resource, page, words) in [
        ("secrets", Some(page(token, 250)), "limit of 1000"),
        ("pods", Some(page(json!({}), 101)), "limit of 100"),
        ("secrets", Some(page(json!({}), 0)), "limit of 1000"),
        (
            "nodeclaims",
            Some(undecodable.to_string()),
            "1 did not decode",
        ),
        ("secrets", None, "limit of 16 MiB"),
    ] {
        world.proxy.inject(move |request| {
            if request.is_list_of(resource) {
                page.clone()
                    .map_or(Fault::Endless, |page| Fault::Reply(200, page))
            } else {
                Fault::None
            }
        });
        world.status().says("ApiUnavailable", words);
    }
    world
        .cli(&["sync", "--timeout", "1s"])
        .exits(3)
        .says("limit of 16 MiB");
    assert_eq!(world.writes(), 0);
}

#[test]
fn an_endless_list_or_watch_event_of_claims_is_cut_off() {
    let world = world();
    world.proxy.inject(|request| {
        if request.is_list_of("nodeclaims") {
            Fault::Endless
        } else {
            Fault::None
        }
    });
    let (operator, old) = world.protected(&[]);
    operator.await_findings(&["ApiUnavailable"]);
    assert!(
        operator
            .await_report("ApiUnavailable")
            .contains("limit of 16 MiB")
    );
    world.delete_token(&old);
    world.settled_after(&old);
}

#[test]
fn idle_slow_and_huge_requests_do_not_block_the_probes() {
    let world = world();
    let (operator, _) = world.protected(&[]);
    let connect = |_| {
        let mut connection = TcpStream::connect(operator.address()).unwrap();
        let _ = connection.write_all(b"GET /metrics HTTP/1.1\r\nhost");
        connection
    };
    let idle: Vec<_> = (0..200).map(connect).collect();
    assert_eq!(
        harness::api::fetch(&format!("http://{}/healthz", operator.address()))
            .unwrap()
            .0,
        200
    );
    assert!(
        std::fs::read_dir(format!("/proc/{}/fd", operator.id()))
            .unwrap()
            .count()
            < 120
    );
    drop(idle);

    let (mut huge, mut answer) = (connect(0), [0; 12]);
    huge.write_all(format!(": {}", "x".repeat(16 * 1024)).as_bytes())
        .unwrap();
    huge.read_exact(&mut answer).unwrap();
    assert_eq!(String::from_utf8_lossy(&answer), "HTTP/1.1 431");
    assert_eq!(
        (operator.get("/readyz").0, operator.get("/other").0),
        (200, 404)
    );
}

#[test]
fn a_flood_of_changes_causes_no_flood_of_passes_or_log_lines() {
    let world = world();
    let (operator, old) = world.protected(&[]);
    operator.await_findings(&[]);
    let passes = || {
        world
            .proxy
            .count(|request| request.path == world.secret_path())
    };
    let (began, before, lines) = (std::time::Instant::now(), passes(), operator.lines().len());
    for number in 0..400 {
        world.annotate("flood", Some(&number.to_string()));
        world.claim(Claim::new("flood").registered().image(&number.to_string()));
    }
    // Bursts of 30 and of 5, and then two and a half passes a second.
    let (made, allowed) = (
        passes() - before,
        40 + 3 * usize::try_from(began.elapsed().as_secs() + 1).unwrap(),
    );
    assert!(made <= allowed, "{made} passes");
    assert_eq!(operator.lines().len(), lines);
    world.delete_token(&old);
    until("a repair still gets through", || {
        world.at_rest().is_some_and(|token| token != old)
    });
}
