use crate::keep::postmortem::history;
use crate::model::time::{DAY, HOUR, MINUTE, Time};
use crate::model::{Source, TokenValue};
use crate::scene::{START, Scene, pod, token};

/// Carries out the plan, with `minted` as the next own token, and counts the writes.
fn settle(scene: &mut Scene, minted: &str) -> usize {
    let mut writes = 0;
    while let Some(write) = scene.planned().first() {
        write.apply(
            &mut scene.snapshot,
            &token(minted),
            &scene.settings,
            scene.now,
        );
        writes += 1;
        assert!(writes < 40, "it does not come to rest");
    }
    writes
}

fn replace_pod(scene: &mut Scene) {
    scene.now += MINUTE;
    *scene.pods() = vec![pod(&scene.now.to_string(), scene.now)];
}

/// The cause of the last change, when the old token died, and when Karpenter held the new one.
fn last(scene: &Scene) -> (String, Option<Time>, Option<Time>) {
    let change = history(&scene.diagnosed()).remove(0);
    (change.cause, change.replaced_died, change.held)
}

#[test]
fn a_record_from_an_earlier_release_is_shown_and_causes_no_write() {
    let mut scene = Scene::holding("zzaaaa");
    assert_eq!(
        (settle(&mut scene, "zzbbbb"), last(&scene)),
        (0, ("initial".into(), None, Some(START)))
    );
}

#[test]
fn an_outage_is_dated_from_the_death_to_the_ready_replacement_with_no_write_of_its_own() {
    let mut scene = Scene::holding("zzaaaa");
    scene.now += HOUR;
    scene.delete("zzaaaa");
    // Mint, publish, list the stale pods, count the round, evict.
    assert_eq!(
        (settle(&mut scene, "zzbbbb"), last(&scene)),
        (5, ("dead".into(), Some(START + HOUR), None))
    );
    replace_pod(&mut scene);
    assert_eq!(settle(&mut scene, "zzcccc"), 1);
    replace_pod(&mut scene);
    assert_eq!(
        (settle(&mut scene, "zzcccc"), last(&scene)),
        (
            0,
            (
                "dead".into(),
                Some(START + HOUR),
                Some(START + HOUR + MINUTE)
            )
        )
    );
}

#[test]
fn a_death_keeps_its_date_while_there_is_no_token_to_go_to() {
    let mut scene = Scene::holding("aaaaaa").with_source(Source::Aks);
    scene.delete("aaaaaa");
    settle(&mut scene, "zzbbbb");
    scene.now += HOUR;
    scene.add("bbbbbb");
    settle(&mut scene, "zzbbbb");
    assert_eq!(last(&scene), ("dead".into(), Some(START), None));
}

#[test]
fn a_token_that_expired_unwatched_died_at_its_expiry() {
    let mut scene = Scene::holding("zzaaaa");
    scene.now += DAY * 40;
    scene.delete("zzaaaa");
    settle(&mut scene, "zzbbbb");
    assert_eq!(last(&scene).1, Some(START + DAY * 30));
}

#[test]
fn planned_rotations_have_no_death_and_the_last_twenty_are_kept() {
    let mut scene = Scene::holding("zzaaaa");
    for number in 0..25 {
        scene.now += DAY * 16;
        settle(&mut scene, &format!("zz{number:04}"));
        replace_pod(&mut scene);
        scene.pods()[0].ready = false;
        settle(&mut scene, "zzbbbb");
        assert_eq!(last(&scene), ("scheduled".into(), None, None));
        scene.pods()[0].ready = true;
        assert_eq!(
            (settle(&mut scene, "zzbbbb"), last(&scene).2),
            (0, Some(scene.now))
        );
    }
    let history = history(&scene.diagnosed());
    assert_eq!(
        (
            history.len(),
            history[0].token.as_str(),
            history[0].replaced.as_deref()
        ),
        (20, "zz0024", Some("zz0023"))
    );
    assert!(history.iter().all(|change| change.replaced_died.is_none()));
}

#[test]
fn a_fight_over_the_secret_is_one_entry() {
    let mut scene = Scene::holding("zzaaaa");
    for _ in 0..2 {
        scene.now += MINUTE;
        scene.target().value = Some(TokenValue::Malformed);
        settle(&mut scene, "zzbbbb");
    }
    let causes: Vec<_> = history(&scene.diagnosed())
        .into_iter()
        .map(|change| change.cause)
        .collect();
    assert_eq!(causes, ["repair", "initial"]);
}
