use super::*;
use crate::keep::memory::PATIENCE;
use crate::model::time::{DAY, HOUR, SECOND};
use crate::model::{FailureKind, Mode, ProofAnswer, Source, Wiring, WriteKey};
use crate::scene::{START, Scene, UNAPPROVED, failure};

#[test]
#[rustfmt::skip]
fn of_an_own_token() {
    check(healthy, &[
        ("held token deleted",
            |s| s.delete("zzaaaa"),
            No, &["TokenRejected", "NoUsableToken"], "holds token zzaaaa, and it no longer exists"),
        ("published token deleted, with no pod",
            |s| { s.delete("zzaaaa"); s.publication().stale_pods = None; s.publication().unidentified = true; s.pods().clear() },
            No, &["TokenRejected", "NoUsableToken"], "Secret kube-system/target has"),
        ("published token deleted, with no record",
            |s| { s.delete("zzaaaa"); s.target().state.publication = None; s.add("aaaaaa"); },
            No, &["TokenRejected", "KarpenterStale"], "Karpenter may hold"),
        ("typed-in token does not exist",
            |s| type_in(s, "absent", false),
            No, &["TokenRejected", "NotWired"], "Make Karpenter read it"),
        ("CSR forbidden once, in the operator",
            |s| s.answer("zzaaaa", ProofAnswer::CsrForbidden),
            Unknown, &[], NOTHING),
        ("CSR forbidden once, in status",
            |s| { s.answer("zzaaaa", ProofAnswer::CsrForbidden); s.settings.mode = Mode::Status },
            No, &["CsrForbidden"], "token zzaaaa"),
        ("CSR forbidden for long",
            |s| { s.answer_for("zzaaaa", &ProofAnswer::CsrForbidden, PATIENCE); s.add("aaaaaa"); },
            No, &["CsrForbidden"], "create clusterrolebinding"),
        ("CSR forbidden to an unused token",
            |s| { s.add("aaaaaa"); s.answer_for("aaaaaa", &ProofAnswer::CsrForbidden, PATIENCE) },
            Yes, &[], NOTHING),
        ("CSR forbidden, with no Secret",
            |s| { s.snapshot.target = Ok(None); s.answer("zzaaaa", ProofAnswer::CsrForbidden) },
            No, &["CsrForbidden", "NoUsableToken"], "token zzaaaa"),
        ("CSR not approved",
            |s| s.answer("zzaaaa", UNAPPROVED),
            Unknown, &["CsrNotApproved"], "auto-approve"),
        ("no Secret",
            |s| s.snapshot.target = Ok(None),
            No, &["NoUsableToken"], "so it cannot start"),
        ("no Secret, and no token of AKS's to follow",
            |s| { s.snapshot.target = Ok(None); s.settings.shared.source = Source::Aks },
            No, &["NoUsableToken"], "sync --source own"),
        ("no Secret and no token",
            |s| { s.snapshot.target = Ok(None); s.delete("zzaaaa") },
            No, &["NoUsableToken"], "check it, and write it"),
        ("no Secret, and Karpenter needs no token",
            |s| { s.snapshot.target = Ok(None); s.delete("zzaaaa"); set_specs(s, |it| it.wiring = Wiring::Unused) },
            Yes, &[], NOTHING),
        ("a dead token in the Secret, and Karpenter needs none",
            |s| { s.delete("zzaaaa"); set_specs(s, |it| it.wiring = Wiring::Unused) },
            Yes, &[], NOTHING),
        ("no Secret, no token and no Karpenter",
            |s| { s.snapshot.target = Ok(None); s.delete("zzaaaa"); remove_karpenter(s) },
            No, &["NoUsableToken", "KarpenterNotFound"], "has no bootstrap token that works"),
    ]);
}

#[test]
#[rustfmt::skip]
fn of_the_token_of_aks() {
    check(|| Scene::holding("aaaaaa"), &[
        ("minting forbidden",
            |s| s.memory.failed(WriteKey::Mint, failure(FailureKind::Forbidden), START),
            Yes, &["OwnTokenUnavailable"], "not allowed to do this. It follows"),
    ]);
}

#[test]
fn a_token_is_expiring_in_the_last_quarter_of_its_life_or_its_last_week() {
    for (life, warning) in [(DAY * 8, DAY * 2), (DAY * 365, DAY * 7), (HOUR * 3, HOUR)] {
        let mut scene = Scene::holding("zzaaaa");
        scene.add("zzaaaa").expires = Some(START + life);
        scene.now = START + life - warning - SECOND;
        assert_eq!(scene.reasons(), [""; 0]);
        scene.now += SECOND;
        assert_eq!(scene.reasons(), ["TokenExpiring"]);
    }
}

#[test]
fn the_template_decides_whether_karpenter_is_wired_and_the_pod_whether_it_has_drift() {
    let literal = Wiring::Literal {
        value: value("aaaaaa"),
        in_flag: false,
    };
    let mut scene = Scene::holding("zzaaaa");
    scene.add("aaaaaa");
    assert!(!scene.facts().has_drift());
    scene.pods()[0].spec.wiring = literal.clone();
    assert_eq!((scene.reasons(), scene.facts().has_drift()), (vec![], true));
    scene.snapshot.deployments.as_mut().unwrap()[0].spec.wiring = literal;
    assert_eq!(scene.reasons(), ["NotWired"]);
    scene.pods()[0].spec.wiring = Wiring::Elsewhere(String::new());
    assert!(scene.facts().has_drift(), "it may hold anything");
}
