//! Own tokens that are minted and not published.

use crate::keep::memory::PATIENCE;
use crate::model::time::{DAY, SECOND};
use crate::model::{Mode, ProofAnswer, Source, Trigger};
use crate::scene::{Change, START, Scene, token};

#[test]
fn the_best_one_has_no_successor_then_is_the_recorded_one_then_revokes_then_is_newest() {
    let merits: [(&str, Change); 3] = [
        ("it revokes", |scene| {
            scene.origin("zzold0").revokes = vec!["zzgone".into()]
        }),
        ("it is recorded", |scene| {
            scene.publication().token = token("zzold0").fingerprint().clone()
        }),
        ("it succeeds the newer one", |scene| {
            scene.origin("zzold0").replaces = Some("zznew0".into())
        }),
    ];
    for (name, merit) in merits {
        let mut scene = Scene::holding("zzaaaa");
        scene.delete("zzaaaa");
        scene.add("zzold0");
        scene.add("zznew0").created += SECOND;
        assert_eq!(scene.writes(), "publish zznew0", "{name}");
        merit(&mut scene);
        assert_eq!(scene.writes(), "publish zzold0", "{name}");
    }
}

#[test]
fn rotate_publishes_the_token_that_it_minted_and_mints_no_other() {
    let mut scene = Scene::holding("zzaaaa");
    scene.settings.mode = Mode::Rotate {
        revoke: false,
        earlier: ["zzaaaa".to_owned()].into(),
    };
    (
        scene.origin("zzbbbb").replaces,
        scene.origin("zzbbbb").trigger,
    ) = (Some("zzaaaa".into()), Trigger::Manual);
    assert_eq!(scene.writes(), "publish zzbbbb");
}

#[test]
fn one_that_fails_proof_is_reported_once_that_has_lasted_and_until_one_passes() {
    let mut scene = Scene::holding("zzaaaa").with_source(Source::Own);
    scene.now = START + DAY * 15;
    scene.renew("zzaaaa");
    scene.origin("zzbbbb").replaces = Some("zzaaaa".into());
    scene.answer_for("zzbbbb", &ProofAnswer::Unauthenticated, PATIENCE);
    let why = scene.plan().history.own_unavailable;
    assert_eq!(
        why.as_deref(),
        Some("joinkeeper's token zzbbbb failed its check: the API server does not accept it")
    );

    scene
        .target()
        .state
        .history
        .own_unavailable
        .clone_from(&why);
    scene.delete("zzbbbb");
    assert_eq!(
        (
            scene.writes().as_str(),
            scene.plan().history.own_unavailable
        ),
        ("mint scheduled", why)
    );
    scene.origin("zzcccc").replaces = Some("zzaaaa".into());
    assert_eq!(
        (
            scene.writes().as_str(),
            scene.plan().history.own_unavailable
        ),
        ("publish zzcccc", None)
    );
}
