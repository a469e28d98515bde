use crate::keep::progress::{SyncOutcome, SyncProgress};
use crate::model::time::MINUTE;
use crate::model::{FailureKind, Health, Mode, Pod, ProofAnswer, Reason, Trigger, lead};
use crate::scene::{Change, START, Scene, claim, failure, pod};

fn rotate(scene: &mut Scene) {
    scene.settings.mode = Mode::Rotate {
        revoke: false,
        earlier: ["zzaaaa".to_owned()].into(),
    };
    scene.origin("zzbbbb").trigger = Trigger::Manual;
}

#[test]
fn the_next_step_is_that_of_the_cause_and_not_of_its_symptom() {
    let mut scene = Scene::holding("zzaaaa");
    scene.target().paused = true;
    scene.set_claims([claim("vm", START - MINUTE * 6)]);
    assert_eq!(
        lead(&scene.findings()).unwrap().reason,
        Reason::LaunchFailed
    );
    scene.delete("zzaaaa");
    assert_eq!(lead(&scene.findings()).unwrap().reason, Reason::Paused);
}

#[test]
fn a_command_waits_only_for_what_will_come_by_itself() {
    let launching = |scene: &mut Scene| scene.set_claims([claim("vm", START)]);
    let stopping = |scene: &mut Scene| scene.pods()[0].stops_at = Some(START + MINUTE);
    // What `sync` waits for, what it does once it has begun a restart, and what `rotate` does.
    let cases: [(&str, Change, [&str; 3]); 6] = [
        ("a write is left", |_| (), ["the remaining writes"; 3]),
        ("a launch", launching, ["", "", "1 NodeClaim to register"]),
        (
            "the old pod",
            stopping,
            ["", "the old Karpenter pod", "the old Karpenter pod"],
        ),
        (
            "the new pod",
            |scene| *scene.pods() = Vec::new(),
            ["the remaining writes"; 3],
        ),
        (
            "an outage",
            |scene| scene.snapshot.pods = Err(failure(FailureKind::Unavailable)),
            ["the API server"; 3],
        ),
        (
            "a doubt",
            |scene| scene.answer("zzbbbb", ProofAnswer::Unauthenticated),
            ["a token to pass its check"; 3],
        ),
    ];
    for (name, change, expected) in cases {
        for (command, expected) in ["sync", "restarting", "rotate"].into_iter().zip(expected) {
            let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
            scene.settings.mode = Mode::Sync;
            if command == "rotate" {
                rotate(&mut scene);
            }
            change(&mut scene);
            let mut progress = SyncProgress::default();
            progress.restarting = command == "restarting";
            let findings = scene.findings();
            let waiting = progress
                .waiting_for(&scene.diagnosed(), &findings)
                .unwrap_or_default();
            assert!(
                waiting.starts_with(expected) && waiting.is_empty() == expected.is_empty(),
                "{name}, {command}: {waiting}"
            );
        }
    }
}

#[test]
fn sync_is_done_with_a_proven_token_and_rotate_only_once_karpenter_holds_it() {
    let cases: [(&str, Change, Health, &str); 5] = [
        ("sync, stale", |_| (), Health::Healthy, "which works."),
        (
            "rotate, stale",
            rotate,
            Health::Unhealthy,
            "does not hold it yet.",
        ),
        (
            "fresh",
            |scene| *scene.pods() = vec![pod("fresh", START)],
            Health::Healthy,
            "and Karpenter has it.",
        ),
        (
            "fresh, not ready",
            |scene| {
                *scene.pods() = vec![Pod {
                    ready: false,
                    ..pod("fresh", START)
                }]
            },
            Health::Healthy,
            "which works.",
        ),
        (
            "dead",
            |scene| scene.delete("zzbbbb"),
            Health::Unhealthy,
            "holds no token that is known to work.",
        ),
    ];
    for (name, change, health, ending) in cases {
        let mut scene = Scene::rotated("zzaaaa", "zzbbbb");
        scene.settings.mode = Mode::Sync;
        change(&mut scene);
        let findings = scene.findings();
        let outcome = SyncOutcome::new(&scene.diagnosed(), &findings, None);
        assert!(
            outcome.health == health && outcome.headline.ends_with(ending),
            "{name}: {outcome:?}"
        );
    }
}
