//! The set of values that a pod may hold, and how far the record of the Secret's value can be relied on.
//!
//! "The record" is the stored [`Publication`].

use itertools::{Itertools, chain};

use crate::model::time::{MINUTE, Time};
use crate::model::{
    Candidates, MOST_REPLACED, Publication, StalePods, Target, TokenValue, keep_last,
};

/// How far the publication of the target Secret's value has got.
#[derive(Clone, Copy, Debug)]
pub enum PublicationState<'a> {
    /// No record describes this value: another writer put it there, or the record is lost or from a backup.
    Unrecorded,
    /// The value is written, and the stale pods are not listed yet. Any pod may hold an earlier one.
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
    /// It holds one of these, unless `unidentified`. For a pod that has yet to start, they include the published one.
    pub values: Vec<TokenValue>,
    /// It may also hold a value that joinkeeper does not know.
    pub unidentified: bool,
}

impl Holding {
    pub fn exactly(value: Option<&TokenValue>) -> Self {
        Self::default().or(value.cloned())
    }

    pub fn or(mut self, others: impl IntoIterator<Item = TokenValue>) -> Self {
        self.values = chain(self.values, others).unique().collect();
        self
    }

    pub fn or_unknown(self) -> Self {
        Self {
            unidentified: true,
            ..self
        }
    }

    /// Whether this is true of whichever value it is.
    pub fn is_surely(&self, is_so: impl Fn(&TokenValue) -> bool) -> bool {
        !self.unidentified && !self.values.is_empty() && self.values.iter().all(is_so)
    }

    pub fn names(&self, id: &str) -> bool {
        self.values.iter().any(|value| value.id() == Some(id))
    }

    /// The stored form. The oldest of too many tokens are no longer named.
    pub fn stored(&self) -> Candidates {
        let tokens = self.values.iter().filter_map(TokenValue::fingerprint);
        let mut tokens = tokens.cloned().collect_vec();
        let forgotten = keep_last(&mut tokens, MOST_REPLACED);
        Candidates {
            tokens,
            malformed: self.values.contains(&TokenValue::Malformed),
            unidentified: self.unidentified || forgotten > 0,
        }
    }
}

impl From<&Candidates> for Holding {
    fn from(stored: &Candidates) -> Self {
        let tokens = stored.tokens.iter().cloned().map(TokenValue::Token);
        Self {
            values: chain(tokens, stored.malformed.then_some(TokenValue::Malformed)).collect(),
            unidentified: stored.unidentified,
        }
    }
}
