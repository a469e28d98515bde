use std::collections::BTreeSet;

use crate::keep::memory::{PATIENCE, Recheck};
use crate::keep::plan::{Step, TokenOutlook, plan};
use crate::model::time::{DAY, HOUR, MINUTE, SECOND};
use crate::model::{
    FailureKind, JoinRequest, JoinStage, Mode, Owner, ProofAnswer, Source, Token, TokenValue,
    Trigger, Write, WriteKey,
};
use crate::scene::{Change, START, Scene, UNAPPROVED, WORKS, failure, value};

#[test]
fn at_rest_nothing_is_planned_until_midway() {
    let mut scene = Scene::holding("zzaaaa");
    let plan = scene.plan();
    assert!(
        scene.planned().is_empty() && plan.token == TokenOutlook::Settled && plan.wait.is_none()
    );
    assert_eq!(plan.wake, Some(START + DAY * 15));
    scene.now += DAY * 15 - SECOND;
    assert_eq!(scene.writes(), "");
    scene.now += SECOND;
    assert_eq!(scene.writes(), "mint scheduled, renew zzaaaa");
    assert!(
        matches!(scene.planned()[0], Write::Mint { expires, .. } if expires == START + DAY * 45)
    );
}

#[test]
fn a_sound_own_token_is_kept_beside_the_cluster_s_and_a_retired_one_is_not() {
    let mut scene = Scene::holding("zzaaaa");
    scene.add("aaaaaa");
    scene.answer_for("zzaaaa", &WORKS, HOUR);
    assert_eq!(scene.writes(), "");
    scene.origin("zzaaaa").retired = true;
    assert_eq!(scene.writes(), "mint scheduled, renew zzaaaa");
}

#[test]
fn a_token_is_dead_from_the_second_of_its_expiry() {
    let mut scene = Scene::holding("aaaaaa");
    scene.add("aaaaaa").expires = Some(START + SECOND);
    assert_eq!(scene.writes(), "mint source_changed");
    scene.now += SECOND;
    assert_eq!(scene.writes(), "mint dead");
    (scene.snapshot.target, scene.memory.stored.publication) = (Ok(None), None);
    assert_eq!(scene.writes(), "mint initial");
}

#[test]
fn a_refusal_is_unknown_until_it_has_lasted_without_a_break() {
    let mut scene = Scene::holding("zzaaaa");
    scene.answer_for("zzaaaa", &ProofAnswer::Unauthenticated, PATIENCE - SECOND);
    assert_eq!(
        (scene.writes(), scene.plan().wake),
        (String::new(), Some(START + PATIENCE))
    );
    scene.answer(
        "zzaaaa",
        ProofAnswer::Failed(failure(FailureKind::Unavailable)),
    );
    scene.answer_for("zzaaaa", &ProofAnswer::Unauthenticated, PATIENCE - SECOND);
    assert_eq!(scene.writes(), "");
    scene.answer_for("zzaaaa", &ProofAnswer::Unauthenticated, SECOND);
    assert_eq!(scene.writes(), "mint dead");
}

#[test]
fn a_new_token_that_fails_proof_is_kept_and_auto_falls_back_once_that_has_lasted() {
    let mut scene = Scene::holding("zzaaaa");
    scene.add("aaaaaa");
    scene.now += DAY * 15;
    scene.renew("zzaaaa");
    scene.origin("zzbbbb").replaces = Some("zzaaaa".into());
    scene.answer_for("zzbbbb", &ProofAnswer::Unauthenticated, SECOND);
    assert_eq!(
        (scene.writes(), scene.plan().token == TokenOutlook::Awaited),
        (String::new(), true)
    );
    scene.answer_for("zzbbbb", &ProofAnswer::Unauthenticated, PATIENCE);
    assert_eq!(scene.writes(), "publish aaaaaa");
    let mut scene = scene.with_source(Source::Own);
    assert_eq!((scene.writes(), scene.is_stuck()), (String::new(), true));
    scene.settings.shared.token_groups = vec!["system:bootstrappers:other".into()];
    assert_eq!(scene.writes(), "mint scheduled");
}

#[test]
fn a_dead_token_is_answered_with_a_new_one_and_not_with_the_one_before() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    scene.delete("zzbbbb");
    assert_eq!(scene.writes(), "mint dead");
}

#[test]
fn a_mint_that_fails_is_retried_for_a_while_and_one_that_is_denied_is_not() {
    for (name, kind, lasted, expected) in [
        (
            "unavailable for a moment",
            FailureKind::Unavailable,
            SECOND * 29,
            "",
        ),
        (
            "unavailable for long",
            FailureKind::Unavailable,
            SECOND * 30,
            "publish aaaaaa",
        ),
        ("denied", FailureKind::Forbidden, SECOND, "publish aaaaaa"),
    ] {
        let mut scene = Scene::holding("zzaaaa");
        scene.delete("zzaaaa");
        scene.add("aaaaaa");
        scene
            .memory
            .failed(WriteKey::Mint, failure(kind), START - lasted);
        scene.memory.failed(WriteKey::Mint, failure(kind), START);
        assert_eq!(scene.writes(), expected, "{name}");
        scene
            .memory
            .begin_pass(Recheck::Troubled, MINUTE, START + MINUTE);
        assert_eq!(scene.writes(), "mint dead", "{name}");
    }
}

#[test]
fn lost_tokens_slow_minting_under_own_and_end_it_for_a_day_under_auto() {
    let mut scene = Scene::holding("zzaaaa").with_source(Source::Own);
    scene.delete("zzaaaa");
    scene.target().state.history.losses = ["zz0001", "zz0002", "zz0003"]
        .map(|id| (id.to_owned(), START))
        .into();
    assert_eq!(
        (scene.writes(), scene.plan().wake),
        (String::new(), Some(START + SECOND * 2))
    );
    scene.now += SECOND * 2;
    assert_eq!(scene.writes(), "mint dead");
    assert_eq!(scene.plan().history.held_off_at, None);

    let mut scene = Scene::holding("aaaaaa");
    scene.target().state.history.held_off_at = Some(START);
    scene.now += DAY - SECOND;
    assert_eq!(scene.writes(), "");
    scene.now += SECOND;
    assert_eq!(scene.writes(), "mint source_changed");
}

#[test]
fn approval_ranks_a_token_higher_once_its_absence_has_lasted() {
    for (published, source) in [("zzaaaa", Source::Auto), ("bbbbbb", Source::Aks)] {
        let mut scene = Scene::holding(published).with_source(source);
        scene.add("aaaaaa").created -= DAY;
        scene.answer_for(published, &UNAPPROVED, SECOND);
        assert_eq!(scene.writes(), "", "{source:?}");
        scene.answer_for(published, &UNAPPROVED, PATIENCE);
        assert_eq!(scene.writes(), "publish aaaaaa", "{source:?}");
        scene.add("aaaaaa").expires = Some(scene.now + MINUTE);
        assert_eq!(
            scene.writes().is_empty(),
            source == Source::Aks,
            "{source:?}: but not above lasting an overlap"
        );
    }
}

#[test]
fn a_worse_token_waits_a_moment_for_a_better_one_that_is_refused() {
    let mut scene = Scene::holding("aaaaaa").with_source(Source::Aks);
    scene.delete("aaaaaa");
    scene.add("better");
    scene.add("worse0").groups = vec!["system:bootstrappers:x".into()];
    scene.answer_for("better", &ProofAnswer::Unauthenticated, SECOND);
    assert_eq!(scene.writes(), "");
    scene.answer_for("better", &ProofAnswer::Unauthenticated, SECOND);
    assert_eq!(scene.writes(), "publish worse0");
}

#[test]
fn a_published_token_in_doubt_or_of_the_same_second_is_kept() {
    let mut scene = Scene::holding("bbbbbb").with_source(Source::Aks);
    scene.add("aaaaaa");
    scene.add("cccccc");
    assert_eq!(scene.writes(), "");
    scene.answer_for(
        "bbbbbb",
        &ProofAnswer::Failed(failure(FailureKind::Unavailable)),
        HOUR,
    );
    assert_eq!(scene.writes(), "");
}

#[test]
fn a_copy_that_another_has_overruled_only_repairs() {
    let mut scene = Scene::holding("aaaaaa");
    assert_eq!(scene.writes(), "mint source_changed");
    scene.target().state.settings.as_mut().unwrap().source = Source::Aks;
    assert!(scene.planned().is_empty());
    scene.target().value = Some(TokenValue::Malformed);
    assert_eq!(scene.writes(), "mint dead");
}

#[test]
fn an_overruled_copy_rotates_an_own_token_unless_its_source_is_aks() {
    for (source, expected) in [(Source::Own, "mint scheduled"), (Source::Aks, "")] {
        let mut scene = Scene::holding("zzaaaa");
        scene.add("aaaaaa");
        (
            scene.settings.shared.source,
            scene.memory.source_recorded,
            scene.now,
        ) = (source, true, START + DAY * 15);
        scene.renew("zzaaaa");
        assert_eq!(scene.writes(), expected, "{source:?}");
    }
}

#[test]
fn an_overruled_copy_falls_back_only_from_an_own_token_that_is_at_its_end() {
    let mut scene = Scene::holding("zzaaaa");
    scene.add("aaaaaa");
    scene.target().state.history.held_off_at = Some(START);
    assert_eq!(scene.writes(), "publish aaaaaa");
    scene.target().state.settings.as_mut().unwrap().source = Source::Own;
    assert_eq!(scene.writes(), "");
    scene.add("zzaaaa").expires = Some(START + HOUR);
    assert_eq!(scene.writes(), "publish aaaaaa, renew zzaaaa");
    scene.add("zzaaaa").expires = Some(START + DAY);
    scene.answer_for("zzaaaa", &ProofAnswer::Unauthenticated, PATIENCE);
    assert_eq!(scene.writes(), "publish aaaaaa");
}

#[test]
fn nothing_is_written_after_a_failed_read_or_to_a_secret_that_is_not_joinkeeper_s_to_write() {
    let obstacles: [(&str, Change); 5] = [
        ("Secret unreadable", |scene| {
            scene.snapshot.target = Err(failure(FailureKind::Unavailable))
        }),
        ("tokens unreadable", |scene| {
            scene.snapshot.tokens = Err(failure(FailureKind::Unavailable))
        }),
        ("paused", |scene| scene.target().paused = true),
        ("owned by a controller", |scene| {
            scene.target().controller = Some("ExternalSecret vault".into())
        }),
        ("immutable", |scene| scene.target().immutable = true),
    ];
    for (name, obstruct) in obstacles {
        let mut scene = Scene::holding("zzaaaa");
        scene.delete("zzaaaa");
        obstruct(&mut scene);
        assert_eq!(scene.writes(), "", "{name}");
    }
}

#[test]
fn the_operator_proves_the_tokens_in_play_and_status_proves_all() {
    for (name, mode, expected) in [
        ("run", Mode::Operator, &["aaaaaa", "zzbbbb"][..]),
        ("status", Mode::Status, &["aaaaaa", "zzbbbb", "cccccc"]),
    ] {
        let mut scene = Scene::rotated("aaaaaa", "zzbbbb");
        scene.add("cccccc");
        (scene.settings.mode, scene.target().paused) = (mode, true);
        let steps = plan(&scene.facts()).steps;
        let [Step::Prove(tokens)] = &steps[..] else {
            panic!("{name}: {steps:?}")
        };
        assert_eq!(
            tokens.iter().map(Token::id).collect::<Vec<_>>(),
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_token_whose_id_has_a_new_secret_is_dead() {
    let mut scene = Scene::holding("aaaaaa").with_source(Source::Aks);
    scene.add("aaaaaa").token = Ok(Token::parse(b"aaaaaa.fedcba9876543210").unwrap());
    assert!(scene.facts().published_verdict().unwrap().is_dead());
    assert_eq!(scene.writes(), "publish aaaaaa");
}

#[test]
fn among_the_cluster_s_tokens_a_lasting_plain_one_beats_a_newer_one() {
    let flaws: [(&str, Change); 3] = [
        ("it expires", |scene| {
            scene.add("newest").expires = Some(START + DAY)
        }),
        ("it has an extra group", |scene| {
            scene.add("newest").groups = vec!["system:bootstrappers:x".into()]
        }),
        ("it is another install's", |scene| {
            scene.add("newest").owner = Owner::OtherInstall("a/b".into())
        }),
    ];
    for (name, flaw) in flaws {
        let mut scene = Scene::holding("aaaaaa").with_source(Source::Aks);
        scene.add("newest").created += SECOND;
        assert_eq!(scene.writes(), "publish newest", "{name}");
        flaw(&mut scene);
        assert_eq!(scene.writes(), "", "{name}");
    }
}

#[test]
fn only_the_ten_best_of_the_cluster_s_tokens_and_the_published_one_are_tried() {
    for (name, refused, published, expected) in [
        ("tenth best", 9, false, "publish oldest"),
        ("eleventh best", 10, false, ""),
        ("eleventh best, and published", 10, true, ""),
    ] {
        let mut scene =
            Scene::holding(if published { "oldest" } else { "absent" }).with_source(Source::Aks);
        scene.delete("absent");
        scene.add("oldest").created -= DAY;
        for id in (0..refused).map(|number| format!("{number:0>6}")) {
            scene.add(&id);
            scene.answer_for(&id, &ProofAnswer::Unauthenticated, PATIENCE);
        }
        assert_eq!(
            (scene.writes(), scene.is_stuck()),
            (expected.to_owned(), refused == 10 && !published),
            "{name}"
        );
    }
}

#[test]
fn a_new_token_that_may_not_request_certificates_delays_no_repair() {
    for (name, dead, expected) in [
        ("the published token works", false, ""),
        ("the published token is dead", true, "publish aaaaaa"),
    ] {
        let mut scene = Scene::holding("zzaaaa");
        scene.add("aaaaaa");
        scene.origin("zzbbbb").replaces = Some("zzaaaa".into());
        scene.answer("zzbbbb", ProofAnswer::CsrForbidden);
        dead.then(|| scene.delete("zzaaaa"));
        assert_eq!(scene.writes(), expected, "{name}");
    }
}

#[test]
fn a_new_token_without_approval_is_published_only_where_the_cluster_has_none() {
    for (name, has_one, expected) in [
        ("AKS has a token", true, "publish aaaaaa"),
        ("AKS has none", false, "publish zzbbbb"),
    ] {
        let mut scene = Scene::holding("zzaaaa");
        scene.delete("zzaaaa");
        scene.add("zzbbbb");
        scene.answer("zzbbbb", UNAPPROVED);
        has_one.then(|| scene.add("aaaaaa"));
        assert_eq!(scene.writes(), expected, "{name}");
        assert_eq!(
            scene.plan().history.own_unavailable.is_some(),
            has_one,
            "{name}"
        );
    }
}

#[test]
fn three_lost_tokens_end_minting_under_auto_unless_a_person_rotates() {
    let mut scene = Scene::holding("aaaaaa");
    scene.target().state.history.losses = ["zz0001", "zz0002"]
        .map(|id| (id.to_owned(), START - MINUTE))
        .into();
    assert_eq!(
        (scene.writes(), scene.plan().history.held_off_at),
        ("mint source_changed".to_owned(), None)
    );
    scene
        .target()
        .state
        .history
        .losses
        .insert("zz0003".into(), START);
    assert_eq!(
        (scene.writes(), scene.plan().history.held_off_at),
        (String::new(), Some(START))
    );
    scene.settings.mode = Mode::Rotate {
        revoke: false,
        earlier: BTreeSet::new(),
    };
    assert_eq!(scene.writes(), "mint manual");
    scene.settings.mode = Mode::Operator;
    scene.origin("zzbbbb").trigger = Trigger::Manual;
    assert_eq!(scene.writes(), "publish zzbbbb");
    scene.origin("zzbbbb").retired = true;
    assert_eq!(scene.writes(), "");
}

#[test]
fn a_working_value_is_left_from_the_third_overwrite_and_a_dead_one_is_repaired_ever_later() {
    let overwritten = |times: i32, with: &str| {
        let mut scene = Scene::holding("zzaaaa");
        scene.add("aaaaaa");
        scene.publication().trigger = None;
        scene.target().state.history.overwrites =
            (0..times - 1).map(|ago| START - MINUTE * ago).collect();
        scene.target().value = Some(value(with));
        scene
    };
    assert_eq!(overwritten(2, "aaaaaa").writes(), "publish zzaaaa");
    assert_eq!(overwritten(3, "aaaaaa").writes(), "seal");
    let mut rotate = overwritten(3, "aaaaaa");
    rotate.settings.mode = Mode::Rotate {
        revoke: false,
        earlier: ["zzaaaa".to_owned()].into(),
    };
    assert_eq!(rotate.writes(), "mint manual");
    let mut expiring = overwritten(3, "aaaaaa");
    expiring.add("aaaaaa").expires = Some(START + HOUR);
    assert_eq!(expiring.writes(), "publish zzaaaa");

    assert_eq!(overwritten(3, "absent").writes(), "publish zzaaaa");
    for (times, seconds) in [(4, 1), (6, 4), (20, 256)] {
        let mut scene = overwritten(times, "absent");
        assert_eq!(
            (scene.writes(), scene.plan().wake),
            (String::new(), Some(START + SECOND * seconds)),
            "overwritten {times} times"
        );
        scene.now += SECOND * seconds;
        assert_eq!(
            scene.writes(),
            "publish zzaaaa",
            "overwritten {times} times"
        );
    }
}

#[test]
fn rotate_mints_no_second_token_once_the_operator_has_undone_the_first() {
    let mut scene = Scene::holding("aaaaaa").with_source(Source::Aks);
    (scene.settings.shared.source, scene.settings.mode) = (
        Source::Own,
        Mode::Rotate {
            revoke: false,
            earlier: BTreeSet::new(),
        },
    );
    assert_eq!(scene.writes(), "mint manual");
    scene.memory.accepted(&WriteKey::Publish, &Mode::Operator);
    assert_eq!(scene.writes(), "");
}

#[test]
fn a_mint_names_what_it_replaces_and_revokes_nothing_unless_asked() {
    for (name, mode) in [
        ("run", Mode::Operator),
        (
            "rotate",
            Mode::Rotate {
                revoke: false,
                earlier: BTreeSet::new(),
            },
        ),
    ] {
        let mut scene = Scene::holding("zzaaaa");
        (scene.settings.mode, scene.now) = (mode, START + DAY * 15);
        let Write::Mint { origin, .. } = &scene.planned()[0] else {
            panic!("{name}: no mint")
        };
        assert_eq!(
            (origin.replaces.as_deref(), origin.revokes.len()),
            (Some("zzaaaa"), 0),
            "{name}"
        );
    }
}

#[test]
fn a_writer_that_has_won_is_left_alone_for_a_day() {
    let mut scene = Scene::holding("aaaaaa");
    scene.publication().trigger = None;
    scene.target().state.history.overwrites = vec![START - SECOND * 2, START - SECOND, START];
    scene.target().state.history = scene.plan().history;
    scene.now += DAY - SECOND;
    assert_eq!(
        (scene.writes(), scene.reasons()),
        (String::new(), vec!["SecretContested"])
    );
    scene.now += SECOND;
    assert_eq!(scene.writes(), "mint source_changed");
}

#[test]
fn two_unapproved_requests_with_the_own_token_and_no_later_certificate_make_auto_follow_aks() {
    let cases = [
        ("one claim", vec!["zzaaaa"], None, Source::Auto, ""),
        (
            "two claims",
            vec!["zzaaaa", "zzaaaa"],
            None,
            Source::Auto,
            "publish aaaaaa",
        ),
        (
            "one is another token's",
            vec!["zzaaaa", "aaaaaa"],
            None,
            Source::Auto,
            "",
        ),
        (
            "issued before",
            vec!["zzaaaa", "zzaaaa"],
            Some(START - SECOND),
            Source::Auto,
            "publish aaaaaa",
        ),
        (
            "issued since",
            vec!["zzaaaa", "zzaaaa"],
            Some(START),
            Source::Auto,
            "",
        ),
        ("under own", vec!["zzaaaa", "zzaaaa"], None, Source::Own, ""),
    ];
    for (name, tokens, issued, source, expected) in cases {
        let mut scene = Scene::holding("zzaaaa").with_source(source);
        scene.add("aaaaaa");

        for (number, id) in tokens.into_iter().enumerate() {
            scene.memory.unapproved.insert(
                number.to_string(),
                JoinRequest {
                    node: number.to_string(),
                    token_id: id.into(),
                    created: START,
                    stage: JoinStage::CsrPending,
                },
            );
        }
        let certificate = |created| JoinRequest {
            node: "node".into(),
            token_id: "zzaaaa".into(),
            created,
            stage: JoinStage::Issued,
        };
        let requests = issued.map(|time| (String::new(), certificate(time).into()));
        scene.background.requests = Ok(std::sync::Arc::new(requests.into_iter().collect()));
        assert_eq!(scene.writes(), expected, "{name}");
    }
}
