use crate::keep::memory::Recheck;
use crate::keep::plan::restart::{BadMoment, Wait};
use crate::model::time::{DAY, HOUR, MINUTE, SECOND, Span};
use crate::model::{
    AzureFailure, Blocked, Claim, Failure, FailureKind, History, Host, Pod, ProofAnswer,
    RestartMode, StoredState, Taint, Toleration, Write, WriteKey,
};
use crate::scene::{Change, START, Scene, claim, failure, pod, token};

#[test]
fn a_planned_restart_waits_for_each_kind_of_unrest_and_an_urgent_one_for_none() {
    let unrest: [(&str, Change); 6] = [
        ("a launch", |scene| scene.set_claims([claim("new", START)])),
        ("claims not listed yet", |scene| {
            scene.background.claims = Err(Failure::pending())
        }),
        ("a rollout", |scene| {
            scene.snapshot.deployments.as_mut().unwrap()[0].rolling_out = true
        }),
        ("a node that Karpenter drains", |scene| {
            scene.set_claims([Claim {
                deleting: true,
                ..claim("old", START - DAY).registered_at(START)
            }])
        }),
        ("Azure down", |scene| {
            scene.background.azure_failure = Some(AzureFailure {
                outage: true,
                ..AzureFailure::default()
            })
        }),
        ("a terminating pod", |scene| {
            scene.pods().push(Pod {
                stops_at: Some(START + DAY),
                ..pod("b", START)
            })
        }),
    ];
    for (name, disturb) in unrest {
        let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
        assert_eq!(scene.writes(), "evict a", "{name}");
        disturb(&mut scene);
        assert_eq!(
            (scene.writes(), scene.plan().wake),
            (String::new(), Some(START + HOUR)),
            "{name}"
        );
        scene.now += HOUR;
        assert_eq!(scene.writes(), "evict a", "{name}");
        scene.now = START;
        scene.delete("zzaaaa");
        assert_eq!(scene.writes(), "evict a", "{name}");
    }
}

fn host(scene: &mut Scene) -> &mut Host {
    scene.pods()[0].node = Some("system".into());
    let host = scene
        .snapshot
        .hosts
        .entry("system".into())
        .or_insert(Ok(Some(Host {
            ready: true,
            ..Host::default()
        })));
    host.as_mut().unwrap().as_mut().unwrap()
}

fn taint() -> Taint {
    Taint {
        key: "key".into(),
        value: "value".into(),
        effect: "NoSchedule".into(),
    }
}

#[test]
fn no_delay_overrides_an_obstacle_but_a_dead_token_does() {
    let obstacles: [(&str, &str, Change); 9] = [
        ("node cordoned", "is cordoned", |scene| {
            host(scene).cordoned = true
        }),
        ("node not Ready", "is not Ready", |scene| {
            host(scene).ready = false
        }),
        ("node being deleted", "is being deleted", |scene| {
            host(scene).deleting = true
        }),
        ("node tainted", "has the taint key:NoSchedule", |scene| {
            host(scene).taints.push(taint())
        }),
        ("node unread", "could not be read", |scene| {
            scene.pods()[0].node = Some("unread".into())
        }),
        ("node gone", "is gone", |scene| {
            host(scene);
            scene.snapshot.hosts.insert("system".into(), Ok(None));
        }),
        ("peer missing", "to be there", |scene| {
            scene.snapshot.deployments.as_mut().unwrap()[0].replicas = 2
        }),
        ("Deployments unreadable", "to be there", |scene| {
            scene.snapshot.deployments = Err(failure(FailureKind::Unavailable))
        }),
        ("peer unready", "b is not", |scene| {
            scene.pods().push(Pod {
                ready: false,
                ..pod("b", START)
            })
        }),
    ];
    for (name, words, obstruct) in obstacles {
        let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
        obstruct(&mut scene);
        scene.now += DAY;
        assert_eq!(scene.writes(), "", "{name}");
        assert!(
            scene.plan().wait.unwrap().to_string().contains(words),
            "{name}"
        );
        let findings = scene.findings();
        let mut expected = vec!["RestartBlocked", "KarpenterStale"];
        if scene.snapshot.deployments.is_err() {
            expected.insert(0, "ApiUnavailable");
        }
        assert_eq!(scene.reasons(), expected, "{name}");
        // No advice, in prose or as a command, may get round the obstacle.
        assert!(!format!("{findings:?}").contains("delete pod"), "{name}");
        scene.delete("zzaaaa");
        assert_eq!(scene.writes(), "evict a", "{name}");
        scene.holder("a").unidentified = true;
        assert_eq!(
            scene.writes(),
            "",
            "{name}, and the pod may hold a token that works"
        );
    }
}

#[test]
fn a_taint_that_the_pod_tolerates_is_no_obstacle() {
    for (name, key, value, effect, expected) in [
        ("every taint", "", None, "", "evict a"),
        ("its key and effect", "key", None, "NoSchedule", "evict a"),
        ("its key and value", "key", Some("value"), "", "evict a"),
        ("another value", "key", Some(""), "", ""),
        ("another effect", "key", None, "NoExecute", ""),
        ("another key", "other", None, "", ""),
    ] {
        let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
        host(&mut scene).taints.push(taint());
        scene.pods()[0].placement.tolerations = vec![Toleration {
            key: key.into(),
            value: value.map(Into::into),
            effect: effect.into(),
        }];
        assert_eq!(scene.writes(), expected, "tolerates {name}");
    }
}

#[test]
fn only_urgent_rounds_hold_up_an_urgent_one() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    scene.delete("zzaaaa");
    let six: Vec<_> = (1..=6).map(|minutes| START - MINUTE * minutes).collect();
    scene.target().state.history = History {
        rounds: six.clone(),
        ..Default::default()
    };
    assert_eq!(
        (scene.plan().wait, scene.plan().history.urgent_rounds),
        (None, vec![START])
    );
    scene.target().state.history.urgent_rounds = six;
    assert_eq!(
        scene.plan().wait,
        Some(Wait::RoundLimit(START + MINUTE * 54))
    );
}

#[test]
fn a_planned_restart_comes_more_than_an_overlap_before_the_held_token_expires() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    scene.set_claims([claim("new", START)]);
    scene.add("zzaaaa").expires = Some(START + MINUTE * 90);
    assert_eq!(
        scene.plan().wait,
        Some(Wait::BadMoment(BadMoment::Launches(1), START + MINUTE * 25))
    );
    (scene.settings.shared.overlap, scene.add("zzaaaa").expires) =
        (MINUTE * 2, Some(START + MINUTE * 10));
    assert_eq!(
        scene.plan().wait,
        Some(Wait::BadMoment(BadMoment::Launches(1), START + MINUTE * 7))
    );
}

#[test]
fn within_its_token_s_last_overlap_a_pod_waits_for_its_node_but_not_for_its_peers() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    scene.settings.shared.max_token_age = Some(DAY * 30);
    scene.target().state.settings = Some(scene.settings.shared.clone());
    scene.snapshot.deployments.as_mut().unwrap()[0].replicas = 2;
    scene.add("zzaaaa").expires = Some(START + MINUTE * 66);
    assert_eq!(
        (scene.writes(), scene.plan().wake),
        (String::new(), Some(START + MINUTE))
    );
    scene.now += MINUTE;
    assert_eq!(scene.writes(), "evict a");
    host(&mut scene).cordoned = true;
    assert_eq!(scene.writes(), "");
}

#[test]
fn doubt_about_a_dead_token_waits_for_a_peer_that_starts_but_not_for_one_that_has_no_node() {
    let mut scene = Scene::sat_out("zzaaaa", "zzbbbb");
    let published = token("zzbbbb").fingerprint().clone();
    scene.holder("a").tokens.push(published);
    scene.delete("zzaaaa");
    host(&mut scene);
    scene.snapshot.deployments.as_mut().unwrap()[0].replicas = 2;
    scene.pods().push(Pod {
        ready: false,
        started: None,
        ..pod("peer", START)
    });
    scene.now += MINUTE;
    assert_eq!(scene.writes(), "");
    scene.pods()[1].trouble = crate::scene::trouble("Unschedulable", "");
    assert_eq!(scene.writes(), "evict a");

    let budget = "The disruption budget karpenter needs 1 healthy pods and has 1 currently";
    let refusal = Failure::new(FailureKind::Refused, "evict", budget);
    scene
        .memory
        .failed(WriteKey::Evict("a".into()), refusal, scene.now);
    assert_eq!(scene.writes(), "force a");
    host(&mut scene).cordoned = true;
    assert_eq!(scene.writes(), "");
}

#[test]
fn a_launch_that_is_overdue_holds_up_no_restart() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    scene.set_claims([claim("vm", START).launched_at(START)]);
    scene.now += MINUTE * 5 - SECOND;
    assert_eq!(scene.writes(), "");
    scene.now += SECOND;
    assert_eq!(scene.writes(), "evict a");
}

#[test]
fn a_pod_whose_start_is_not_reported_yet_may_be_the_last_ready_one() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    let unready = Pod {
        ready: false,
        ..pod("b", START - SECOND * 2)
    };
    scene.pods().push(unready);
    scene.store_holder("b", "zzaaaa");
    host(&mut scene);
    (scene.pods()[0].ready, scene.pods()[0].started) = (false, None);
    scene.target().state.history.round_pods.push("b".into());
    assert_eq!(scene.writes(), "evict b");
}

#[test]
fn an_unready_pod_goes_before_the_standby_and_the_leader() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    scene.pods().push(pod("b", START - SECOND * 2));
    scene
        .publication()
        .stale_pods
        .as_mut()
        .unwrap()
        .pods
        .push("b".into());
    scene.target().state.history.round_pods.push("b".into());
    (scene.snapshot.leader, scene.settings.own_pod) = (Some("a".into()), Some("b".into()));
    assert_eq!(scene.writes(), "evict b");
    scene.pods()[0].ready = false;
    assert_eq!(scene.writes(), "evict a");
}

#[test]
fn a_round_is_stored_before_it_starts_and_the_oldest_makes_room_after_an_hour() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    scene.target().state.history.round_pods.clear();
    scene.target().state.history.rounds = (1..=6).map(|minutes| START - MINUTE * minutes).collect();
    assert_eq!(
        scene.plan().wait,
        Some(Wait::RoundLimit(START + MINUTE * 54))
    );
    scene.now += MINUTE * 54;
    assert!(
        matches!(&scene.planned()[..], [Write::UpdateState(state)] if state.history.rounds.len() == 6 && state.history.round_pods == ["a"])
    );
}

#[test]
fn only_a_refusal_of_this_pod_with_a_dead_token_is_forced() {
    for (name, restart, kind, pod, dead, expected) in [
        (
            "refused, with a dead token",
            RestartMode::Force,
            FailureKind::Refused,
            "a",
            true,
            "force a",
        ),
        (
            "the token works",
            RestartMode::Force,
            FailureKind::Refused,
            "a",
            false,
            "",
        ),
        (
            "another pod was refused",
            RestartMode::Force,
            FailureKind::Refused,
            "b",
            true,
            "evict a",
        ),
        (
            "failed, and not refused",
            RestartMode::Force,
            FailureKind::Unavailable,
            "a",
            true,
            "",
        ),
        (
            "under --restart evict",
            RestartMode::Evict,
            FailureKind::Refused,
            "a",
            true,
            "",
        ),
    ] {
        let mut scene = Scene::rotated("aaaaaa", "zzbbbb");
        scene.settings.shared.restart = restart;
        scene
            .memory
            .failed(WriteKey::Evict(pod.into()), failure(kind), START);
        dead.then(|| scene.delete("aaaaaa"));
        assert_eq!(scene.writes(), expected, "{name}");
    }
}

#[test]
fn a_pod_that_had_no_node_at_a_publication_holds_the_new_token_however_soon_it_starts() {
    let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
    scene.forget_holders();
    assert_eq!(scene.writes(), "evict a");
    let listed = scene.publication().stale_pods.as_mut().unwrap();
    listed.unscheduled = vec!["a".into()];
    assert!(!scene.writes().contains("evict"));
}

#[test]
fn without_a_record_only_a_pod_that_was_made_after_the_last_write_holds_the_secret_s_token() {
    for (written_before, is_known) in [
        (Some(SECOND), true),
        (Some(Span::zero()), false),
        (None, false),
    ] {
        let mut scene = Scene::holding("zzaaaa");
        let created = scene.pods()[0].created;
        scene.pods()[0].started = Some(created + MINUTE);
        scene.target().state = StoredState::default();
        scene.target().last_write = written_before.map(|span| created - span);
        let planned = scene.planned();
        let [Write::RecordStalePods(state)] = &planned[..] else {
            panic!("{planned:?}");
        };
        assert_eq!(
            state.holders.pods["a"].read.unidentified, !is_known,
            "{written_before:?}"
        );
    }
}

#[test]
fn a_pod_that_started_with_an_empty_secret_is_not_taken_for_one_that_needs_no_token() {
    let mut scene = Scene::holding("zzaaaa");
    let written = scene.pods()[0].created - MINUTE;
    let target = scene.target();
    (target.state, target.value, target.last_write) = (StoredState::default(), None, Some(written));
    let planned = scene.planned();
    let Some(Write::Publish { state, .. }) = planned.first() else {
        panic!("{planned:?}");
    };
    assert!(state.holders.pods["a"].read.unidentified);
}

#[test]
fn a_pod_that_a_wrong_selector_hid_from_the_record_is_stale() {
    let mut scene = Scene::holding("zzaaaa");
    scene.target().state.history.round_pods = vec!["a".into()];
    scene.pods()[0].created -= SECOND * 5;
    assert_eq!(scene.writes(), "");
    scene.pods()[0].created -= SECOND;
    scene.add("zzbbbb");
    assert_eq!(scene.writes(), "evict a");
}

#[test]
fn nothing_is_evicted_without_a_complete_publication_of_a_working_token_or_under_restart_never() {
    let cases: [(&str, Change, Wait, &str); 4] = [
        (
            "--restart never",
            |scene| scene.settings.shared.restart = RestartMode::Never,
            Wait::Disabled,
            "",
        ),
        (
            "stale pods not recorded yet",
            |scene| scene.publication().stale_pods = None,
            Wait::Token,
            "seal",
        ),
        (
            "the new token is in doubt",
            |scene| scene.answer("zzbbbb", ProofAnswer::Unauthenticated),
            Wait::Token,
            "",
        ),
        (
            "the pod is terminating",
            |scene| scene.pods()[0].stops_at = Some(START + DAY),
            Wait::Terminating,
            "",
        ),
    ];
    for (name, change, wait, writes) in cases {
        let mut scene = Scene::rotated("aaaaaa", "zzbbbb");
        scene.delete("aaaaaa");
        change(&mut scene);
        assert_eq!(scene.writes(), writes, "{name}");
        assert_eq!(scene.plan().wait, Some(wait), "{name}");
    }
}

#[test]
fn a_fight_over_the_secret_is_one_restart_but_a_single_overwrite_delays_no_urgent_one() {
    for (name, overwrites, dead, waits) in [
        ("one overwrite, planned", 1, false, true),
        ("one overwrite, urgent", 1, true, false),
        ("a fight, urgent", 2, true, true),
    ] {
        let mut scene = Scene::rotated("aaaaaa", "zzbbbb");
        scene.target().state.history.overwrites =
            (0..overwrites).map(|ago| START - SECOND * ago).collect();
        dead.then(|| scene.delete("aaaaaa"));
        assert_eq!(
            scene.plan().wait,
            waits.then_some(Wait::Settling(START + SECOND * 3)),
            "{name}"
        );
        scene.now += SECOND * 3;
        assert_eq!(scene.writes(), "evict a", "{name}");
    }
}

#[test]
fn a_refusal_is_stored_until_its_pod_is_on_its_way_out() {
    let mut scene = Scene::rotated("aaaaaa", "zzbbbb");

    scene.memory.failed(
        WriteKey::Evict("a".into()),
        failure(FailureKind::Refused),
        START,
    );
    let blocked = Some(Blocked {
        pod: "a".into(),
        why: "no".into(),
    });
    assert_eq!(
        (scene.plan().wait, &scene.plan().history.blocked),
        (Some(Wait::Refused), &blocked)
    );
    scene.target().state.history.blocked.clone_from(&blocked);
    scene
        .memory
        .begin_pass(Recheck::Troubled, MINUTE, START + SECOND);
    assert_eq!(
        (scene.writes(), scene.plan().history.blocked),
        ("evict a".to_owned(), blocked)
    );
    scene.pods()[0].stops_at = Some(START + DAY);
    assert_eq!(scene.plan().history.blocked, None);
}
