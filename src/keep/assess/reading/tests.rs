use itertools::Itertools;

use crate::keep::assess::holders;
use crate::model::time::{HOUR, MINUTE, SECOND};
use crate::model::{Pod, TokenChange, TokenValue, Write};
use crate::scene::{START, Scene, pod, token};

/// The ids of what the first pod may hold, and `?` for any other.
fn holds(scene: &mut Scene) -> String {
    scene.plan();
    let facts = scene.facts();
    let holding = &facts.pods[0].holding;
    let ids = holding.values.iter().filter_map(TokenValue::id).sorted();
    ids.chain(holding.unidentified.then_some("?")).join(" ")
}

fn store_holders(scene: &mut Scene) {
    scene.plan();
    scene.target().state.holders = holders::updated(&scene.facts());
}

/// The pod had a node when `zzbbbb` replaced `zzaaaa`, and no start of it is reported.
fn starting() -> Scene {
    let mut scene = Scene::sat_out("zzaaaa", "zzbbbb");
    scene.forget_holders();
    scene.pods()[0] = Pod {
        node: Some("system".into()),
        started: None,
        ready: false,
        ..pod("a", START - SECOND * 2)
    };
    scene
}

#[test]
fn a_first_start_may_have_read_either_token_whatever_time_its_node_gives() {
    for started in [START - HOUR, START, START + HOUR] {
        let mut scene = starting();
        store_holders(&mut scene);
        scene.now += HOUR;
        (scene.pods()[0].started, scene.pods()[0].ready) = (Some(started), true);
        assert_eq!(holds(&mut scene), "zzaaaa zzbbbb", "{started}");
        assert_eq!(scene.writes(), "", "{started}");
        assert!(scene.reasons().is_empty(), "{started}");
    }
}

#[test]
fn doubt_that_includes_a_dead_token_is_settled_by_a_restart() {
    let mut scene = starting();
    scene.pods()[0] = pod("a", START - SECOND * 2);
    scene.delete("zzaaaa");
    assert_eq!(scene.writes(), "evict a");
}

#[test]
fn a_pod_that_was_made_after_the_publication_has_the_new_token_though_its_node_s_clock_is_behind() {
    let mut scene = Scene::sat_out("zzaaaa", "zzbbbb");
    scene.pods()[0] = Pod {
        started: Some(START - MINUTE * 5),
        ..pod("fresh", START)
    };
    assert_eq!(holds(&mut scene), "zzbbbb");
}

#[test]
fn a_restart_in_place_may_have_read_the_old_token_until_its_predecessor_is_known_to_have_run_on() {
    for (ready_after, was_ready, expected) in [
        (MINUTE * 15 - SECOND, true, "zzaaaa zzbbbb"),
        (MINUTE * 15, true, "zzbbbb"),
        (HOUR, false, "zzaaaa zzbbbb"),
    ] {
        let mut scene = Scene::sat_out("zzaaaa", "zzbbbb");
        (scene.now, scene.pods()[0].ready) = (START + ready_after, was_ready);
        store_holders(&mut scene);
        assert_eq!(holds(&mut scene), "zzaaaa");
        scene.pods()[0].restarts += 1;
        assert_eq!(holds(&mut scene), expected, "{ready_after}");
    }
}

/// Version 0.1 took the pod for a holder of the new token, and retired the old one.
fn misjudged() -> Scene {
    let mut scene = Scene::sat_out("zzaaaa", "zzbbbb");
    scene.store_holder("a", "zzbbbb");
    scene.target().state.holders.next.clear();
    for (id, at) in [
        ("zzlong", START - HOUR * 2),
        ("zzaaaa", START - HOUR),
        ("zzbbbb", START),
    ] {
        scene.target().state.changes.push(TokenChange {
            token: token(id).fingerprint().clone(),
            own: true,
            cause: "scheduled".into(),
            at,
            held_at: None,
            died_at: None,
        });
    }
    for id in ["zzlong", "zzaaaa"] {
        (scene.origin(id).retired, scene.add(id).expires) = (true, Some(START + HOUR));
    }
    scene
}

#[test]
fn a_holder_from_0_1_is_doubted_for_the_tokens_of_its_pod_s_lifetime_that_still_work() {
    let mut scene = misjudged();
    assert_eq!(holds(&mut scene), "zzaaaa zzbbbb");
    assert!(
        matches!(&scene.planned()[..], [Write::Renew(secret, _), ..] if secret.id == "zzaaaa"),
        "{}",
        scene.writes()
    );
    store_holders(&mut scene);
    assert_eq!(holds(&mut scene), "zzaaaa zzbbbb");

    let mut scene = misjudged();
    scene.delete("zzaaaa");
    assert_eq!(holds(&mut scene), "zzbbbb");
    assert_eq!(scene.writes(), "");
}
