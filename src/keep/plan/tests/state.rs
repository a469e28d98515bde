use std::sync::Arc;

use crate::model::time::{DAY, HOUR, MINUTE, SECOND};
use crate::model::{
    AzureFailure, Fingerprint, MOST_REPLACED, ManagedCluster, Mode, PoolNode, Power, Publication,
    Source, StoredState, TokenValue, Write, WriteKey,
};
use crate::scene::{Change, START, Scene, pod, token, value};

#[test]
fn a_record_that_does_not_fit_is_made_again_with_the_held_tokens_unidentified() {
    let changes: [(&str, Change); 3] = [
        ("no record", |scene| scene.target().state.publication = None),
        ("of another Secret", |scene| {
            scene.target().uid = "new".into()
        }),
        ("from the future", |scene| {
            scene.publication().stale_since += DAY
        }),
    ];
    for (name, change) in changes {
        let mut scene = Scene::holding("zzaaaa");
        change(&mut scene);
        let planned = scene.planned();
        assert!(
            matches!(&planned[..], [Write::RecordStalePods(state)] if state.publication.as_ref().is_some_and(|publication| publication.unidentified && publication.stale_since == START)),
            "{name}: {planned:?}"
        );
    }
}

#[test]
fn a_second_publication_keeps_what_pods_that_are_still_stale_may_hold() {
    let mut scene = Scene::rotated("aaaaaa", "bbbbbb").with_source(Source::Aks);
    scene.holder("a").malformed = true;
    scene.now += MINUTE;
    scene.add("cccccc");
    let published = |scene: &mut Scene| match scene.planned().remove(0) {
        Write::Publish { state, .. } => state
            .publication
            .map(|it| {
                (
                    it.replaced,
                    it.replaced_malformed,
                    it.unidentified,
                    it.stale_since,
                    it.stale_pods,
                )
            })
            .unwrap(),
        other => panic!("{other:?}"),
    };
    let [a, b] = ["aaaaaa", "bbbbbb"].map(|id| token(id).fingerprint().clone());
    assert_eq!(
        published(&mut scene),
        (vec![a, b.clone()], true, false, START, None)
    );
    *scene.pods() = vec![pod("fresh", START)];
    assert_eq!(
        published(&mut scene),
        (vec![b], false, false, START + MINUTE, None)
    );
}

#[test]
fn a_copy_records_its_settings_once_even_if_it_never_sees_them_stored() {
    let mut scene = Scene::holding("zzaaaa");
    scene.settings.shared.overlap = HOUR * 2;
    assert!(matches!(&scene.planned()[..], [Write::UpdateState(_)]));
    scene
        .memory
        .accepted(&WriteKey::UpdateState, &Mode::Operator);
    assert!(scene.planned().is_empty());
}

/// The stored state in the first planned write.
fn written(scene: &mut Scene) -> StoredState {
    match scene.planned().remove(0) {
        Write::Publish { state, .. }
        | Write::RecordStalePods(state)
        | Write::UpdateState(state) => state,
        other => panic!("{other:?}"),
    }
}

/// Adds a pool Node, and stores the state that is then planned. Returns whether the baseline is current after that.
fn add_node(scene: &mut Scene, image: &str) -> bool {
    let node = PoolNode {
        pool: "system".into(),
        image: image.into(),
        created: scene.now,
    };
    Arc::make_mut(scene.background.nodes.as_mut().unwrap()).insert(image.into(), node.into());
    assert!(!scene.plan().baseline_current);
    scene.target().state = written(scene);
    scene.plan().baseline_current
}

#[test]
fn an_upgrade_rotates_an_own_token_unless_a_rotation_serves_it_already() {
    let cases: [(&str, Change, &str); 6] = [
        ("at rest", |_| (), "mint node_image_upgrade"),
        (
            "--rotate-on is empty",
            |scene| scene.settings.rotate_on.clear(),
            "",
        ),
        (
            "a rotation is under way",
            |scene| {
                let state = scene.target().state.clone();
                scene.snapshot = Scene::rotated("zzolde", "zzaaaa").snapshot;
                scene.target().state.baseline = state.baseline;
            },
            "evict a",
        ),
        (
            "rotated while coming up",
            |scene| scene.memory.first_node_check = true,
            "",
        ),
        (
            "rotated before coming up",
            |scene| (scene.memory.first_node_check, scene.memory.started) = (true, START + SECOND),
            "mint node_image_upgrade",
        ),
        (
            "under aks",
            |scene| *scene = Scene::holding("aaaaaa").with_source(Source::Aks),
            "",
        ),
    ];
    for (name, change, expected) in cases {
        let mut scene = Scene::holding("zzaaaa");
        assert!(
            !scene.plan().baseline_current && add_node(&mut scene, "v1"),
            "{name}"
        );
        scene.memory.end_pass(true);
        change(&mut scene);
        assert!(add_node(&mut scene, "v2"), "{name}");
        assert_eq!(scene.writes(), expected, "{name}");
    }
}

#[test]
fn an_answer_from_azure_that_is_out_of_date_shows_no_event() {
    let mut scene = Scene::holding("zzaaaa");
    let stopped = ManagedCluster {
        power: Power::Stopped,
        ..ManagedCluster::default()
    };
    scene.background.polled(Ok(stopped.clone()));
    scene.background.polled(Err(AzureFailure::default()));
    assert!(scene.planned().is_empty());
    scene.background.polled(Ok(stopped));
    assert!(written(&mut scene).baseline.is_some());
}

#[test]
fn a_history_that_has_merely_aged_is_not_written_again() {
    let mut scene = Scene::holding("zzaaaa");
    scene.target().state.history.rounds = vec![START - HOUR];
    assert!(scene.planned().is_empty());
}

#[test]
fn only_the_operator_records_settings_and_it_does_so_again_when_they_are_gone() {
    let mut scene = Scene::holding("zzaaaa");
    scene.plan();
    scene.target().state.settings = None;
    assert_eq!(
        written(&mut scene).settings.as_ref(),
        Some(&scene.settings.shared)
    );
    scene.settings.mode = Mode::Sync;
    assert!(scene.planned().is_empty());
}

#[test]
fn a_repair_counts_the_overwrite_and_leaves_what_pods_hold_unidentified() {
    let mut scene = Scene::holding("zzaaaa");
    (scene.target().value, scene.target().writer) =
        (Some(TokenValue::Malformed), Some("script".into()));
    let StoredState {
        publication,
        history,
        ..
    } = written(&mut scene);
    let Publication {
        own_until,
        replaced,
        replaced_malformed,
        unidentified,
        ..
    } = publication.unwrap();
    assert_eq!(
        (own_until, replaced, replaced_malformed, unidentified),
        (Some(START + DAY * 30), vec![], true, true)
    );
    assert_eq!(
        (history.overwrites, history.last_writer.as_deref()),
        (vec![START], Some("script"))
    );
}

#[test]
fn a_writer_that_puts_there_what_joinkeeper_would_have_is_no_rival() {
    let mut scene = Scene::holding("aaaaaa").with_source(Source::Aks);
    scene.delete("aaaaaa");
    scene.add("bbbbbb");
    scene.target().value = Some(value("bbbbbb"));
    assert_eq!(
        (scene.writes(), written(&mut scene).history.overwrites),
        ("seal".to_owned(), vec![])
    );
    scene.target().state.history.overwrites = vec![START - MINUTE, START - SECOND];
    assert_eq!(written(&mut scene).history.overwrites.len(), 3);
}

#[test]
fn stale_pods_are_unidentified_once_anything_about_them_is_forgotten() {
    let changes: [(&str, Change, bool); 4] = [
        (
            "the replaced tokens just fit",
            |scene| scene.publication().replaced = fingerprints(MOST_REPLACED - 1),
            false,
        ),
        (
            "one replaced token too many",
            |scene| scene.publication().replaced = fingerprints(MOST_REPLACED),
            true,
        ),
        (
            "unidentified before",
            |scene| scene.publication().unidentified = true,
            true,
        ),
        (
            "a pod that the record missed",
            |scene| *scene.pods() = vec![pod("unlisted", START - MINUTE)],
            true,
        ),
    ];
    for (name, change, unidentified) in changes {
        let mut scene = Scene::rotated("aaaaaa", "bbbbbb").with_source(Source::Aks);
        scene.forget_holders();
        scene.add("cccccc").created += SECOND;
        change(&mut scene);
        let publication = written(&mut scene).publication.unwrap();
        assert!(
            publication.unidentified == unidentified && publication.replaced.len() <= MOST_REPLACED,
            "{name}: {publication:?}"
        );
    }
}

fn fingerprints(count: usize) -> Vec<Fingerprint> {
    (0..count)
        .map(|number| token(&format!("{number:0>6}")).fingerprint().clone())
        .collect()
}
