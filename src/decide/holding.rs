//! Which token each Karpenter pod holds.
//!
//! Nobody can ask a pod. It read the target Secret once, when it started, so the answer is inferred from the
//! record of the publication. Where the record leaves a doubt, the pod counts as stale.
//!
//! "The record" is the stored [`Publication`].

use itertools::{Itertools, chain};

use crate::model::time::{MINUTE, SECOND, Time};
use crate::model::{Pod, Publication, StalePods, StoredState, Target, TokenValue, Wiring};

/// How far the publication of the target Secret's value has got.
#[derive(Clone, Copy, Debug)]
pub enum PublicationState<'a> {
    /// No record describes this value: another writer put it there, or the record is lost or from a backup.
    Unrecorded,
    /// The value is written, and the stale pods are not listed yet. Every pod counts as stale.
    Incomplete(&'a Publication),
    /// Only now may a pod be restarted, or a token retired.
    Complete(&'a Publication, &'a StalePods),
}

impl<'a> PublicationState<'a> {
    pub fn of(target: Option<&'a Target>, now: Time) -> Self {
        let record = target.and_then(|target| target.state.publication.as_ref());
        let Some((target, record)) = target.zip(record) else {
            return Self::Unrecorded;
        };
        let published = target.value.as_ref().and_then(TokenValue::fingerprint);
        let times = [
            record.published_at,
            record.stale_since,
            record.completed_at(),
        ];
        let from_the_future = times.iter().any(|&time| time - now >= MINUTE);
        match &record.stale_pods {
            _ if published != Some(&record.token) || from_the_future => Self::Unrecorded,
            None => Self::Incomplete(record),
            Some(stale) if stale.secret_uid == target.uid => Self::Complete(record, stale),
            Some(_) => Self::Unrecorded,
        }
    }

    pub fn record(self) -> Option<&'a Publication> {
        match self {
            Self::Unrecorded => None,
            Self::Incomplete(record) | Self::Complete(record, _) => Some(record),
        }
    }

    pub fn is_complete(self) -> bool {
        matches!(self, Self::Complete(..))
    }
}

/// What a pod may hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holding {
    /// It holds one of these, unless `unidentified`.
    pub values: Vec<TokenValue>,
    /// It may also hold a value that joinkeeper does not know.
    pub unidentified: bool,
    /// It reads the target Secret, but may have started before the value was written. A restart cures this.
    pub stale: bool,
}

impl Holding {
    pub fn of(
        pod: &Pod,
        published: Option<&TokenValue>,
        state: PublicationState,
        stored: &StoredState,
    ) -> Self {
        let exactly = |value: Option<&TokenValue>| Self {
            values: Vec::from_iter(value.cloned()),
            ..Self::default()
        };
        match (&pod.spec.wiring, state) {
            (Wiring::Literal { value, .. }, _) => exactly(Some(value)),
            (Wiring::Unset | Wiring::Unused, _) => exactly(None),
            (Wiring::Referenced { value, written, .. }, _) if *written <= pod.last_start() => {
                exactly(Some(value))
            }
            (Wiring::Referenced { .. } | Wiring::Elsewhere(_), _) => Self {
                unidentified: true,
                ..Self::default()
            },
            (Wiring::Wired, PublicationState::Unrecorded) => {
                let last_record = stored.publication.as_ref();
                let recorded = last_record.map(|record| TokenValue::Token(record.token.clone()));
                Self {
                    values: chain(recorded, published.cloned()).dedup().collect(),
                    unidentified: true,
                    stale: true,
                }
            }
            (Wiring::Wired, PublicationState::Incomplete(record)) => Self::replaced_by(record),
            (Wiring::Wired, PublicationState::Complete(record, listed)) => {
                // A container reads the Secret a moment before it starts, hence the second.
                let is_later = |start| start - record.completed_at() > SECOND;
                if pod.restarted && pod.started.is_some_and(is_later) {
                    exactly(published)
                } else if listed.pods.contains(&pod.uid) {
                    Self::replaced_by(record)
                } else if record.published_at - pod.created > SECOND * 5 {
                    // It is older than the list and not on it, so the list was made with a wrong selector.
                    Self {
                        unidentified: true,
                        ..Self::replaced_by(record)
                    }
                } else {
                    exactly(published)
                }
            }
        }
    }

    fn replaced_by(record: &Publication) -> Self {
        let malformed = record.replaced_malformed.then_some(TokenValue::Malformed);
        let tokens = record.replaced.iter().cloned().map(TokenValue::Token);
        Self {
            values: tokens.chain(malformed).collect(),
            unidentified: record.unidentified,
            stale: true,
        }
    }
}
