//! Who holds which token: each Karpenter pod by name, and VMs by the time in which they were made.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::time::{CLOCK_MARGIN, Span, Time, after};
use crate::model::{Claim, Fingerprint, Pod, is_id};

/// The annotation `joinkeeper/holders`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holders {
    /// The pods that have read the target Secret, by UID.
    pub pods: BTreeMap<String, PodToken>,
    /// For each pod that reads it, by UID: what a start of its container that `pods` does not have yet may have read.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub next: BTreeMap<String, Candidates>,
    /// The own tokens that have been in the target Secret, by id.
    pub tokens: BTreeMap<String, Period>,
}

/// What one start of Karpenter's container read from the target Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodToken {
    pub started: Time,
    /// Tells apart two starts in one second.
    pub restarts: i32,
    #[serde(flatten)]
    pub read: Candidates,
    /// A person has asked for a restart, and no later rotation takes that back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restart_asked: bool,
}

/// The values of which a container has read one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Candidates {
    pub tokens: Vec<Fingerprint>,
    /// Or it is a value that is no token.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub malformed: bool,
    /// Or it is any token at all.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unidentified: bool,
}

/// When Karpenter may have given a token to new VMs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Period {
    /// `None` if no pod has taken the token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Time>,
    /// `None` while a pod holds it, or may yet take it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

impl Period {
    /// Whether the claim's VM may carry the token. Karpenter makes the VM between the claim and its launch, and dates
    /// the launch by its node's clock, which may be behind by `lag`.
    pub fn covers(self, claim: &Claim, lag: Span) -> bool {
        let launched = claim.launched.map(|at| after(at, lag).max(claim.created));
        let is_late_enough = |from| launched.is_none_or(|at| from <= at);
        let is_early_enough = |until| claim.created <= after(until, CLOCK_MARGIN);
        self.from.is_some_and(is_late_enough) && self.until.is_none_or(is_early_enough)
    }
}

impl Holders {
    /// `None` if the pod is new, or its container has started again since.
    pub fn of(&self, pod: &Pod) -> Option<&PodToken> {
        let is_this_start = |stored: &&PodToken| {
            Some(stored.started) == pod.started && stored.restarts == pod.restarts
        };
        self.pods.get(&pod.uid).filter(is_this_start)
    }

    /// The same containers run as when this was stored, so none can have taken the published token in between.
    pub fn describe(&self, pods: &[Pod]) -> bool {
        let readers: Vec<_> = pods
            .iter()
            .filter(|pod| pod.may_have_read_secret())
            .collect();
        !readers.is_empty()
            && readers.len() == self.pods.len()
            && readers.iter().all(|pod| self.of(pod).is_some())
    }

    /// Ids end up in URLs and on terminals.
    pub(super) fn is_sound(&self) -> bool {
        let all = self
            .pods
            .values()
            .map(|pod| &pod.read)
            .chain(self.next.values());
        all.flat_map(|read| &read.tokens)
            .all(|token| is_id(&token.id))
    }
}
