use super::*;
use crate::model::{Failure, FailureKind, Mode, ProofAnswer, Source, WriteKey};
use crate::scene::{START, failure};

#[test]
#[rustfmt::skip]
fn of_access() {
    check(healthy, &[
        ("pods forbidden",
            |s| s.snapshot.pods = Err(failure(FailureKind::Forbidden)),
            Unknown, &["Forbidden"], "may not: do this."),
        ("tokens unavailable",
            |s| s.snapshot.tokens = Err(failure(FailureKind::Unavailable)),
            Unknown, &["ApiUnavailable"], "could not do this: no"),
        ("login expired",
            |s| s.snapshot.target = Err(failure(FailureKind::Unauthenticated)),
            Unknown, &["ApiUnavailable"], "Log in again"),
        ("Nodes not listed yet",
            |s| s.background.nodes = Err(Failure::pending()),
            Yes, &[], NOTHING),
        ("proof unavailable",
            |s| s.answer("zzaaaa", ProofAnswer::Failed(failure(FailureKind::Unavailable))),
            Unknown, &["ApiUnavailable"], "kubectl get --raw /readyz"),
        ("an unreadable Secret hides other faults",
            |s| { s.snapshot.target = Err(failure(FailureKind::Unavailable)); s.delete("zzaaaa"); s.pods().clear() },
            No, &["ApiUnavailable"], "could not do this"),
        ("unreadable tokens hide a missing Secret",
            |s| (s.snapshot.target, s.snapshot.tokens) = (Ok(None), Err(failure(FailureKind::Unavailable))),
            Unknown, &["ApiUnavailable"], "could not do this"),
        ("token refused once, in the operator",
            |s| s.answer("zzaaaa", ProofAnswer::Unauthenticated),
            Unknown, &[], NOTHING),
        ("token refused once, in status",
            |s| { s.answer("zzaaaa", ProofAnswer::Unauthenticated); s.settings.mode = Mode::Status },
            Unknown, &["ApiUnavailable"], "waits 30s"),
        ("publication refused",
            |s| s.memory.failed(WriteKey::Publish, failure(FailureKind::Refused), START),
            Unknown, &["ApiUnavailable"], "webhook refuses"),
        ("publication conflicts twice",
            |s| (0..2).for_each(|_| s.memory.failed(WriteKey::Publish, failure(FailureKind::Conflict), START)),
            Yes, &[], NOTHING),
        ("eviction refused",
            |s| s.memory.failed(WriteKey::Evict("a".into()), failure(FailureKind::Refused), START),
            Yes, &[], NOTHING),
        ("retirement unavailable",
            |s| s.memory.failed(WriteKey::Retire("a".into()), failure(FailureKind::Unavailable), START),
            Unknown, &["ApiUnavailable"], "could not do this"),
        ("retirement forbidden, under auto",
            |s| s.memory.failed(WriteKey::Retire("a".into()), failure(FailureKind::Forbidden), START),
            Yes, &[], NOTHING),
        ("retirement forbidden, under own",
            |s| { s.memory.failed(WriteKey::Retire("a".into()), failure(FailureKind::Forbidden), START); s.settings.shared.source = Source::Own },
            Unknown, &["Forbidden"], "may not: do this"),
    ]);
}

#[test]
#[rustfmt::skip]
fn of_the_watch_of_certificate_requests() {
    check(healthy, &[
        ("forbidden", |s| s.background.requests = Err(failure(FailureKind::Forbidden)), Unknown, &["Forbidden"], "may not: do this"),
        ("too many to follow",
            |s| s.background.requests = Err(failure(FailureKind::Unavailable)),
            Unknown, &["ApiUnavailable"], "could not do this"),
    ]);
}
