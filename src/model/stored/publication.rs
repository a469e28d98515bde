//! The record of a publication: which token is in the target Secret, and which pods may hold an earlier one.
//!
//! Timestamps cannot tell which pods started before a value was written. So publishing is two writes: first the
//! value, then the list of the pods that exist just after it. A pod that is not on that list has the value.

use serde::{Deserialize, Serialize};

use crate::model::time::Time;
use crate::model::{Fingerprint, Trigger, is_id};

pub const MOST_REPLACED: usize = 16;

/// The annotation `joinkeeper/record`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Publication {
    pub token: Fingerprint,
    /// Set for an own token, to tell its deletion from the clean-up that follows expiry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_until: Option<Time>,
    /// `None` when another writer put the token there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
    pub published_at: Time,
    /// Earlier than `published_at` when a restart was already due.
    pub stale_since: Time,
    /// The earlier tokens that the listed pods may hold. `Holders` is more exact, for the pods that it knows.
    pub replaced: Vec<Fingerprint>,
    /// They may hold a value that is no token.
    #[serde(default)]
    pub replaced_malformed: bool,
    /// They may hold any token at all.
    #[serde(default)]
    pub unidentified: bool,
    /// `None` between the two writes of a publication.
    #[serde(rename = "seal", default, skip_serializing_if = "Option::is_none")]
    pub stale_pods: Option<StalePods>,
}

impl Publication {
    /// The record knows of nothing that happened later. Earlier releases did not store the time of the second write.
    pub fn completed_at(&self) -> Time {
        let listed_at = self.stale_pods.as_ref().and_then(|stale| stale.at);
        listed_at.unwrap_or(self.published_at)
    }

    pub fn has_replaced(&self, id: &str) -> bool {
        self.replaced.iter().any(|earlier| earlier.id == id)
    }

    /// Ids end up in URLs and on terminals.
    pub(super) fn is_sound(&self) -> bool {
        let mut named = self.replaced.iter().chain([&self.token]);
        self.replaced.len() <= MOST_REPLACED && named.all(|token| is_id(&token.id))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StalePods {
    /// A Secret that was made again, with the old annotations, has another.
    pub secret_uid: String,
    /// The UIDs of all Karpenter pods, listed after the value was written.
    pub pods: Vec<String>,
    /// Those of them that had no node yet. They will read the new value, however soon they start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unscheduled: Vec<String>,
    /// When they were listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
}
