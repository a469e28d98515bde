use super::*;
use crate::model::time::{DAY, HOUR, MINUTE, SECOND, Span};
use crate::model::{FailureKind, Mode, Owner, ProofAnswer, WriteKey};
use crate::scene::{Change, START, Scene, UNAPPROVED, WORKS, failure, token};

#[test]
fn a_proof_is_repeated_quickly_at_first_and_ever_more_slowly() {
    let failed = ProofAnswer::Failed(failure(FailureKind::Unavailable));
    for (name, answer, age, wait) in [
        ("it works", WORKS, Span::zero(), None),
        (
            "just refused",
            ProofAnswer::Unauthenticated,
            Span::zero(),
            Some(SECOND / 50),
        ),
        (
            "refused for almost long enough",
            ProofAnswer::Unauthenticated,
            PATIENCE - SECOND,
            Some(SECOND),
        ),
        (
            "refused for long enough",
            ProofAnswer::Unauthenticated,
            PATIENCE,
            Some(PATIENCE / 2),
        ),
        ("not approved", UNAPPROVED, Span::zero(), Some(PATIENCE)),
        (
            "just failed",
            failed.clone(),
            Span::zero(),
            Some(SECOND / 4),
        ),
        ("failing for an hour", failed, HOUR, Some(MINUTE)),
    ] {
        let proof = Proof {
            answer,
            since: START - age,
            at: START,
            due: false,
        };
        assert_eq!(
            proof.retry_at(MINUTE).map(|retry| retry - START),
            wait,
            "{name}"
        );
    }
}

#[test]
fn a_sound_proof_is_repeated_only_on_a_recheck_and_forgotten_if_no_pass_wants_it() {
    let mut memory = Memory::new(START);
    memory.proved(
        token("refuse").fingerprint(),
        ProofAnswer::Unauthenticated,
        START,
    );
    memory.proved(token("works0").fingerprint(), WORKS, START);
    let mut due = |recheck, now| {
        memory.begin_pass(recheck, MINUTE, now);
        memory
            .proofs
            .values()
            .map(|proof| proof.due)
            .collect::<Vec<_>>()
    };
    assert_eq!(due(Recheck::Troubled, START), [false, false]);
    assert_eq!(due(Recheck::Troubled, START + SECOND), [true, false]);
    assert_eq!(due(Recheck::All, START + SECOND), [true]);
}

#[test]
fn one_lost_race_is_tried_again_at_once_and_any_other_failure_after_a_pause() {
    let mut memory = Memory::new(START);
    memory.failed(WriteKey::Publish, failure(FailureKind::Conflict), START);
    assert!(memory.failed_writes[&WriteKey::Publish].due);
    memory.failed(WriteKey::Publish, failure(FailureKind::Conflict), START);
    memory.failed(
        WriteKey::Evict("a".into()),
        failure(FailureKind::Unavailable),
        START,
    );
    for (name, pause, left) in [
        ("within the pause", SECOND / 5, 2),
        ("after the pause", SECOND / 4, 0),
    ] {
        memory.begin_pass(Recheck::All, MINUTE, START + pause);
        memory.end_pass(false);
        assert_eq!(
            (memory.failed_writes.len(), memory.first_node_check),
            (left, true),
            "{name}"
        );
    }
}

#[test]
fn a_command_states_its_source_by_publishing_and_the_operator_also_by_annotating() {
    let states = |mode: &Mode, key| {
        let mut memory = Memory::new(START);
        memory.accepted(&key, mode);
        memory.source_recorded
    };
    let keys = [WriteKey::Publish, WriteKey::UpdateState, WriteKey::Mint];
    assert_eq!(
        keys.clone().map(|key| states(&Mode::Operator, key)),
        [true, true, false]
    );
    assert_eq!(
        keys.map(|key| states(&Mode::Sync, key)),
        [true, false, false]
    );
}

#[test]
fn a_minted_token_is_remembered_until_it_is_the_published_one() {
    for (name, published, remembered) in [
        ("another is published", "zzaaaa", true),
        ("it is published", "zzbbbb", false),
    ] {
        let mut scene = Scene::holding(published);
        scene.memory.minted = Some(Minted {
            id: "zzbbbb".into(),
            created: false,
            expires: START + DAY,
        });
        scene.plan();
        assert_eq!(scene.memory.minted.is_some(), remembered, "{name}");
    }
}

#[test]
fn a_minted_token_is_lost_only_if_it_was_known_to_exist_and_was_not_retired() {
    let cases: [(&str, Change, usize, bool); 4] = [
        ("never known to exist", |_| (), 0, true),
        (
            "its creation was accepted",
            |scene| scene.memory.accepted(&WriteKey::Mint, &Mode::Operator),
            1,
            false,
        ),
        (
            "seen",
            |scene| scene.origin("zzbbbb").retired = false,
            1,
            false,
        ),
        (
            "seen retired",
            |scene| scene.origin("zzbbbb").retired = true,
            0,
            false,
        ),
    ];
    for (name, before, losses, remembered) in cases {
        let mut scene = Scene::holding("aaaaaa");
        scene.memory.minted = Some(Minted {
            id: "zzbbbb".into(),
            created: false,
            expires: START + DAY,
        });
        before(&mut scene);
        scene.memory.saw(&scene.look(), &scene.settings);
        scene.delete("zzbbbb");
        assert_eq!(
            (
                scene.plan().history.losses.len(),
                scene.memory.minted.is_some()
            ),
            (losses, remembered),
            "{name}"
        );
    }
}

#[test]
fn the_clean_up_after_an_expiry_or_a_revocation_is_no_loss() {
    let cases: [(&str, Change, usize); 4] = [
        ("deleted", |_| (), 1),
        (
            "no longer own",
            |scene| scene.add("zzaaaa").owner = Owner::Aks,
            1,
        ),
        ("expired", |scene| scene.now += DAY * 30, 0),
        (
            "revoked",
            |scene| scene.origin("zzbbbb").revokes = vec!["zzaaaa".into()],
            0,
        ),
    ];
    for (name, change, losses) in cases {
        let mut scene = Scene::holding("zzaaaa");
        scene.delete("zzaaaa");
        change(&mut scene);
        assert_eq!(scene.plan().history.losses.len(), losses, "{name}");
    }
}
