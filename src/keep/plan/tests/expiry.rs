use crate::model::time::{DAY, HOUR, MINUTE, SECOND};
use crate::model::{
    FailureKind, Flaw, Mode, ProofAnswer, RestartMode, Source, Trigger, Wiring, Write,
};
use crate::scene::{Change, START, Scene, failure, pod, value};

#[test]
fn a_token_minted_for_one_that_recovered_is_neither_published_nor_retired() {
    let mut scene = Scene::holding("zzaaaa");
    (
        scene.origin("zzbbbb").replaces,
        scene.origin("zzbbbb").trigger,
    ) = (Some("zzaaaa".into()), Trigger::Dead);
    assert_eq!(scene.writes(), "");
    scene.origin("zzbbbb").trigger = Trigger::Manual;
    assert_eq!(scene.writes(), "publish zzbbbb");
    scene.origin("zzbbbb").replaces = Some("zzother".into());
    assert_eq!(scene.writes(), "retire zzbbbb");
}

#[test]
fn a_token_is_retired_only_when_nothing_can_hold_it() {
    let released = || {
        let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
        *scene.pods() = vec![pod("fresh", START)];
        scene
    };
    assert!(
        matches!(&released().planned()[..], [Write::Retire(_, expires)] if *expires == START + HOUR + SECOND * 3)
    );
    let doubts: [(&str, Change, &str); 8] = [
        (
            "typed into the template",
            |scene| {
                let typed = Wiring::Literal {
                    value: value("zzaaaa"),
                    in_flag: false,
                };
                scene.snapshot.deployments.as_mut().unwrap()[0].spec.wiring = typed;
            },
            "",
        ),
        (
            "typed into a pod",
            |scene| {
                scene.pods()[0].spec.wiring = Wiring::Literal {
                    value: value("zzaaaa"),
                    in_flag: false,
                }
            },
            "",
        ),
        (
            "the template reads from elsewhere",
            |scene| {
                scene.snapshot.deployments.as_mut().unwrap()[0].spec.wiring =
                    Wiring::Elsewhere(String::new())
            },
            "",
        ),
        (
            "Deployments unreadable",
            |scene| scene.snapshot.deployments = Err(failure(FailureKind::Forbidden)),
            "",
        ),
        (
            "no Karpenter",
            |scene| {
                (scene.snapshot.deployments, scene.snapshot.pods) = (Ok(Vec::new()), Ok(Vec::new()))
            },
            "",
        ),
        (
            "stale pods not recorded yet",
            |scene| scene.publication().stale_pods = None,
            "seal",
        ),
        (
            "the new token is in doubt",
            |scene| scene.answer("zzbbbb", ProofAnswer::Unauthenticated),
            "",
        ),
        (
            "a pod may hold anything",
            |scene| {
                (
                    scene.publication().replaced,
                    scene.publication().unidentified,
                ) = (Vec::new(), true);
                scene.pods().push(pod("a", START));
            },
            "evict a",
        ),
    ];
    for (name, doubt, expected) in doubts {
        let mut scene = released();
        doubt(&mut scene);
        assert_eq!(scene.writes(), expected, "{name}");
    }

    let mut scene = released();
    (scene.origin("zzaaaa").retired, scene.add("zzaaaa").expires) = (true, Some(START));
    assert_eq!(
        (scene.writes(), scene.plan().wake),
        (String::new(), Some(START + SECOND * 2))
    );
    scene.now += SECOND * 2;
    assert_eq!(scene.writes(), "delete zzaaaa");
}

#[test]
fn any_copy_finishes_a_revocation_and_rotate_takes_no_earlier_token_for_its_own() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    (
        scene.origin("zzbbbb").revokes,
        scene.origin("zzbbbb").trigger,
    ) = (vec!["zzaaaa".into()], Trigger::Manual);
    assert_eq!(scene.writes(), "delete zzaaaa, evict a");
    scene.settings.mode = Mode::Rotate {
        revoke: true,
        earlier: ["zzaaaa".to_owned()].into(),
    };
    assert_eq!(scene.writes(), "delete zzaaaa, evict a");
    scene.origin("zzbbbb").revokes.clear();
    assert!(
        matches!(&scene.planned()[0], Write::Mint { origin, .. } if origin.revokes == ["zzaaaa", "zzbbbb"])
    );
}

#[test]
fn a_copy_under_aks_leaves_a_token_alone_that_another_copy_may_publish() {
    let mut scene = Scene::holding("aaaaaa").with_source(Source::Aks);
    scene.add("zzbbbb");
    scene.now += MINUTE - SECOND;
    assert_eq!(scene.writes(), "");
    scene.now += SECOND;
    assert_eq!(scene.writes(), "retire zzbbbb");
    scene.target().state.settings.as_mut().unwrap().source = Source::Own;
    assert_eq!(scene.writes(), "");
}

#[test]
fn a_new_token_is_kept_while_it_is_tried_but_not_past_midway() {
    let mut scene = Scene::holding("aaaaaa");
    scene.add("zzbbbb");
    scene.answer_for("zzbbbb", &ProofAnswer::Unauthenticated, HOUR);
    assert_eq!(scene.writes(), "");
    scene.now = START + DAY * 15;
    assert_eq!(scene.writes(), "mint source_changed, retire zzbbbb");
}

#[test]
fn handing_back_to_aks_retires_the_own_token_at_once_and_never_lengthens_its_life() {
    let mut scene = Scene::rotated("zzaaaa", "bbbbbb").with_source(Source::Aks);
    *scene.pods() = vec![pod("fresh", START)];
    scene.add("zzaaaa").expires = Some(START + MINUTE);
    assert!(
        matches!(&scene.planned()[..], [Write::Retire(_, expires)] if *expires == START + MINUTE)
    );
}

#[test]
fn nothing_is_revoked_until_the_new_token_is_proven() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    scene.origin("zzbbbb").revokes = vec!["zzaaaa".into(), "zzbbbb".into()];
    assert_eq!(scene.writes(), "delete zzaaaa, evict a");
    scene.answer("zzbbbb", ProofAnswer::Unauthenticated);
    assert_eq!(scene.writes(), "");
}

#[test]
fn a_token_that_is_still_held_is_renewed_at_half_its_life_up_to_the_limit() {
    let mut scene = Scene::rotated("zzaaaa", "bbbbbb").with_source(Source::Aks);
    scene.settings.shared.restart = RestartMode::Never;
    for (day, until) in [(15, 45), (30, 60), (45, 75), (60, 90)] {
        scene.now = START + DAY * day - SECOND;
        assert_eq!(
            (scene.writes(), scene.plan().wake),
            (String::new(), Some(START + DAY * day)),
            "day {day}"
        );
        scene.now += SECOND;
        let writes = scene.planned();
        assert!(
            matches!(&writes[..], [Write::Renew(_, expires), ..] if *expires == START + DAY * until),
            "day {day}: {writes:?}"
        );
        (scene.origin("zzaaaa").renewed, scene.add("zzaaaa").expires) =
            (true, Some(START + DAY * until));
        assert!(!scene.reasons().contains(&"TokenExpiring"), "day {day}");
    }
    scene.now = START + DAY * 89;
    assert_eq!(scene.writes(), "");
    assert!(scene.reasons().contains(&"TokenExpiring"));
}

#[test]
fn a_token_that_is_done_with_is_never_renewed() {
    let cases: [(&str, Change); 4] = [
        ("retired, and held by no pod", |scene| {
            scene.origin("zzaaaa").retired = true;
            *scene.pods() = vec![pod("fresh", START)];
        }),
        ("expired", |scene| {
            scene.add("zzaaaa").expires = Some(scene.now)
        }),
        ("terminating", |scene| {
            scene.add("zzaaaa").token = Err(Flaw::Terminating)
        }),
        ("renewal is off", |scene| {
            scene.settings.shared.max_token_age = Some(DAY * 30)
        }),
    ];
    for (name, change) in cases {
        let mut scene = Scene::rotated("zzaaaa", "bbbbbb").with_source(Source::Aks);
        (scene.settings.shared.restart, scene.now) = (RestartMode::Never, START + DAY * 25);
        assert_eq!(scene.writes(), "renew zzaaaa");
        change(&mut scene);
        assert_eq!(scene.writes(), "", "{name}");
    }
}

#[test]
fn a_token_that_the_record_does_not_know_is_not_retired_on_the_word_of_a_node_s_clock() {
    for started in [START, START + MINUTE] {
        let mut scene = Scene::holding("zzaaaa");
        scene.now += MINUTE;
        scene.origin("zzlate").replaces = Some("zzgone".into());
        scene.pods()[0].started = Some(started);
        assert_eq!(scene.writes(), "seal", "{started}");
    }
}
