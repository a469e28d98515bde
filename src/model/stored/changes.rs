//! The last changes of the published token, from which to write a postmortem.

use serde::{Deserialize, Serialize};

use crate::model::text::clean;
use crate::model::time::Time;
use crate::model::{Fingerprint, is_id, keep_last};

pub const MOST_CHANGES: usize = 20;

/// The annotation `joinkeeper/changes`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// Oldest first. Each replaced the one before it.
    pub tokens: Vec<TokenChange>,
}

/// One token, from its publication on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenChange {
    pub token: Fingerprint,
    #[serde(default)]
    pub own: bool,
    /// Text, so that a cause from a later release does not make the whole list unreadable.
    pub cause: String,
    pub at: Time,
    /// When Karpenter was ready with this token and no other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_at: Option<Time>,
    /// Set only if it died while it was in use: its expiry, or when joinkeeper first saw it dead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub died_at: Option<Time>,
}

impl Changes {
    pub fn push(&mut self, change: TokenChange) {
        self.tokens.push(change);
        keep_last(&mut self.tokens, MOST_CHANGES);
    }

    /// Each change, newest first, with the one that it replaced.
    pub fn with_replaced(&self) -> impl Iterator<Item = (&TokenChange, Option<&TokenChange>)> {
        let mut earlier = self.tokens.iter().rev().skip(1);
        let newest_first = self.tokens.iter().rev();
        newest_first.map(move |change| (change, earlier.next()))
    }

    /// Anyone who may write the Secret may have written this, and it ends up on terminals.
    pub(super) fn cleaned(mut self) -> Self {
        self.tokens.retain(|change| is_id(&change.token.id));
        keep_last(&mut self.tokens, MOST_CHANGES);
        for change in &mut self.tokens {
            change.cause = clean(&change.cause);
        }
        self
    }
}
