use super::*;
use crate::model::time::DAY;
use crate::model::{Blocked, RestartMode};
use crate::scene::{START, Scene, claim, token};

#[test]
#[rustfmt::skip]
fn of_a_stale_pod() {
    check(|| Scene::rotated("aaaaaa", "zzbbbb"), &[
        ("stale pod",
            |_| (),
            Yes, &["KarpenterStale"], "Without one:\n  joinkeeper sync"),
        ("stale pod may hold a dead token",
            |s| { s.delete("aaaaaa"); s.holder("a").tokens.push(token("cccccc").fingerprint().clone()) },
            No, &["TokenRejected", "KarpenterStale"], "Karpenter may hold"),
        ("stale pod terminating",
            |s| s.pods()[0].stops_at = Some(START + DAY),
            No, &["KarpenterStale"], "None is needed"),
        ("restart waits for a launch",
            |s| s.set_claims([claim("vm", START)]),
            Yes, &["KarpenterStale"], "for 1 NodeClaim to register"),
        ("stale pod holds a dead token",
            |s| s.delete("aaaaaa"),
            No, &["TokenRejected", "KarpenterStale"], "A running joinkeeper restarts"),
        ("stale pod holds a dead token, under --restart never",
            |s| { s.delete("aaaaaa"); s.settings.shared.restart = RestartMode::Never },
            No, &["TokenRejected", "KarpenterStale"], "as KarpenterStale shows"),
        ("hourly limit used up",
            |s| { s.target().state.history.round_pods.clear(); s.target().state.history.rounds = vec![START]; s.settings.max_restarts_per_hour = 1 },
            Yes, &["RestartBlocked", "KarpenterStale"], "restarts for this hour"),
    ]);
}

#[test]
fn the_remedy_for_a_refused_eviction_fits_who_refused() {
    let mut scene = Scene::rotated("aaaaaa", "zzbbbb");
    for (why, words) in [
        ("the budget needs 1", "loosen the PodDisruptionBudget"),
        ("ValidatingAdmissionPolicy denied it", "karpenter.name"),
    ] {
        scene.target().state.history.blocked = Some(Blocked {
            pod: "a".into(),
            why: why.into(),
        });
        let findings = scene.findings();
        assert!(
            matches!(&findings[..], [first, _] if first.reason == crate::model::Reason::RestartBlocked && first.remedy.contains(words)),
            "{why}: {findings:#?}"
        );
    }
}
