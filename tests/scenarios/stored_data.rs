//! What earlier releases stored, and what no release did.

use chrono::{DateTime, TimeDelta, Utc};
use harness::aks::{NODES, SECRETS, next_second, stamp, token_path};
use harness::api::text;
use harness::karpenter::Karpenter;
use harness::world::World;
use harness::{api, project, until};
use regex_lite::{Captures, Regex};
use serde_json::{Value, json};

use crate::world;

#[test]
fn secrets_of_format_1_are_taken_over_with_no_new_token_and_no_restart() {
    let world = world();
    let mut fixture: Value = serde_json::from_str(
        &std::fs::read_to_string(project("tests/fixtures/format-1.json")).unwrap(),
    )
    .unwrap();
    for token in fixture["tokens"].as_array().unwrap() {
        world.api.create(SECRETS, token);
    }
    let published = api::decode(&fixture["target"]["data"]["token"]).unwrap();
    let uid = world
        .api
        .create(&as_joinkeeper(SECRETS), &fixture["target"])["metadata"]["uid"]
        .take();
    // A UID cannot be chosen, so the record is given the one that the Secret now has.
    let mut record: Value = serde_json::from_str(
        fixture["target"]["metadata"]["annotations"]["joinkeeper/record"]
            .take()
            .as_str()
            .unwrap(),
    )
    .unwrap();
    record["seal"]["secretUid"] = uid;
    world.annotate("joinkeeper/record", Some(&record.to_string()));
    world.start_karpenter(Karpenter::wired());

    let status = world.status().is(0, &["NoOperator"]).json;
    assert_eq!(
        (
            &status["token"]["source"],
            status["clusterEvents"].as_array().unwrap().len()
        ),
        (&"own".into(), 2)
    );
    assert!(status["tokens"].to_string().contains("(retired)"));
    world.cli(&["sync"]).exits(0).says("and Karpenter has it");
    assert_eq!(
        (
            world.settled(),
            world.mints(),
            world.restarts(),
            world.note("record")
        ),
        (published, 0, 0, record)
    );
}

/// A write under any other name would count as another writer's change of the token.
fn as_joinkeeper(path: &str) -> String {
    format!("{path}?fieldManager=joinkeeper")
}

/// Rebuilds the cluster of a fixture: Karpenter starts with the old token, and then the Secret is as it was stored.
/// UIDs and the pod's start cannot be chosen, so the annotations are given those of this cluster.
fn restore(world: &World, state: &Value) {
    for token in state["tokens"].as_array().unwrap() {
        world.api.create(&as_joinkeeper(SECRETS), token);
    }
    let first = json!({"metadata": {"name": state["target"]["metadata"]["name"]}, "stringData": {"token": state["held"]}});
    let secret = world.api.create(&as_joinkeeper(SECRETS), &first);
    world.start_karpenter(Karpenter::wired());
    let pod = world.api.list("/api/v1/pods").remove(0);

    let mut target = state["target"].to_string();
    let mut rename = |uid: &Value, object: &Value| {
        target = target.replace(&text(uid), &text(&object["metadata"]["uid"]));
    };
    rename(&state["secretUid"], &secret);
    rename(&state["pod"]["uid"], &pod);
    for node in state["nodes"].as_array().unwrap() {
        let name = world.add_pool_node("system", &text(&node["image"]));
        rename(
            &node["uid"],
            &world.api.get(&format!("{NODES}/{name}")).unwrap(),
        );
    }

    // What came after the pod's start must do so clearly, since a start within a second of a publication is unsure.
    (0..2).for_each(|_| next_second());
    let time = |text: &str| text.parse::<DateTime<Utc>>().unwrap();
    let (started_then, now) = (time(&text(&state["pod"]["started"])), Utc::now());
    let started = text(&pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]);
    let times = Regex::new(r"202\d-[\d-]+T[\d:.]+Z").unwrap();
    let target = times.replace_all(&target, |found: &Captures| {
        if time(&found[0]).timestamp() <= started_then.timestamp() + 1 {
            started.clone()
        } else {
            stamp(now)
        }
    });
    let target = serde_json::from_str(&target).unwrap();
    world
        .api
        .must("PUT", &as_joinkeeper(&world.secret_path()), &target);
}

/// Only `rotate` left a restart owed. After an upgrade, the pod keeps its token until something else restarts it.
fn takes_over_a_rotation(fixture: &str) {
    let file = std::fs::read_to_string(project(&format!("tests/fixtures/{fixture}"))).unwrap();
    let states: Value = serde_json::from_str(&file).unwrap();
    for (name, restarts) in [
        ("afterUpgrade", 0),
        ("betweenTheTwoWrites", 0),
        ("afterRotate", 1),
    ] {
        let (world, state) = (world(), &states[name]);
        restore(&world, state);
        let (old, new) = (text(&state["held"]), world.published().unwrap());
        let operator = world.run(&[]);
        assert_eq!(world.rotated_from(&old), new);
        if restarts == 0 {
            operator.await_findings(&[]);
            world.await_passes();
            let report = world.status().is(0, &[]).json;
            let either = json!([old[..6], new[..6]]);
            assert_eq!(report["pods"][0]["holds"], either, "{name}");
            assert!(!world.is_retired(&old), "{name}");
            world.drain_karpenter();
        }
        assert_eq!(world.settled(), new);
        until("the old token is retired", || world.is_retired(&old));
        assert_eq!((world.mints(), world.restarts()), (0, restarts), "{name}");
    }
}

#[test]
fn a_rotation_that_148e03c_began_costs_no_restart_that_was_not_owed() {
    takes_over_a_rotation("mid-rotation-148e03c.json");
}

#[test]
fn a_rotation_that_63740fd_began_costs_no_restart_that_was_not_owed() {
    takes_over_a_rotation("mid-rotation-63740fd.json");
}

#[test]
fn a_rotation_with_stored_holders_costs_no_restart_that_was_not_owed() {
    takes_over_a_rotation("mid-rotation-holders.json");
}

/// The operator has the chart's rights, so this also shows that the policy lets it take a retirement back.
#[test]
fn a_token_that_86952c4_retired_while_karpenter_held_it_is_renewed() {
    let file = std::fs::read_to_string(project("tests/fixtures/slow-start.json")).unwrap();
    let states: Value = serde_json::from_str(&file).unwrap();
    let (world, state) = (world(), &states["misjudged"]);
    restore(&world, state);
    let (old, new) = (text(&state["held"]), world.published().unwrap());
    let expiry = json!({"stringData": {"expiration": stamp(Utc::now() + TimeDelta::minutes(30))}});
    world.api.patch(&token_path(&old), &expiry);
    assert!(world.is_retired(&old));

    let operator = world.run(&[]);
    until("it is no longer retired", || !world.is_retired(&old));
    operator.await_findings(&[]);
    world.await_passes();
    let report = world.status().is(0, &[]).json;
    assert_eq!(report["pods"][0]["holds"], json!([new[..6], old[..6]]));
    assert!(world.expiry(&old).unwrap() - Utc::now() > TimeDelta::days(29));
    assert_eq!((world.mints(), world.restarts()), (0, 0));
}

#[test]
fn a_garbled_or_newer_annotation_costs_at_most_one_restart() {
    for garbled in ["{\"v\":1,\"token\":", "{\"v\":2,\"all\":\"different\"}"] {
        let world = world();
        world.add_pool_node("system", crate::OLD_IMAGE);
        let (operator, token) = world.protected(&[]);
        drop(operator);
        for name in ["record", "history", "baseline", "settings", "holders"] {
            world.annotate(&format!("joinkeeper/{name}"), Some(garbled));
        }
        world.status().is(0, &["KarpenterStale", "NoOperator"]);
        let operator = world.run(&[]);
        until("each is made again", || {
            ["record", "history", "baseline", "settings", "holders"]
                .iter()
                .all(|name| world.note(name)["v"] == 1)
        });
        assert_eq!(world.settled(), token);
        world.await_passes();
        assert_eq!(
            (
                world.mints(),
                world.restarts(),
                operator.cluster_events("cluster_start")
            ),
            (1, 1, 0)
        );
    }
}
