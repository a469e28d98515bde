//! What a snapshot means, worked out once.
//!
//! The planner, the diagnosis and the metrics all read an [`Assessment`], by the name `facts`,
//! so that they cannot disagree about whether a token works or a pod is stale.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::holding::PublicationState;
use super::ownership::Ownership;
use super::pod::AssessedPod;
use super::verdict::{Cause, Verdict};
use crate::keep::memory::Memory;
use crate::model::time::{MINUTE, Time, earliest, within};
use crate::model::{
    Background, Claim, Deployment, Flaw, KarpenterSpec, ManagedCluster, Origin, Settings, Snapshot,
    Source, StoredState, Target, TokenSecret, TokenValue, Wiring,
};

pub struct Assessment<'a> {
    pub now: Time,
    pub settings: &'a Settings,
    pub snapshot: &'a Snapshot,
    pub background: &'a Background,
    /// What is stored on the target Secret, which every copy of joinkeeper sees and which outlives this process.
    /// If another writer has dropped an annotation, this has what it last said.
    pub stored: &'a StoredState,
    /// What only this process knows: its proofs, and the writes that have failed.
    pub memory: &'a Memory,

    /// The target Secret, if it exists and could be read.
    pub target: Option<&'a Target>,
    /// Azure's last answer, if it is polled.
    pub managed_cluster: Option<&'a ManagedCluster>,

    /// The value in the target Secret.
    pub published: Option<&'a TokenValue>,
    pub publication: PublicationState<'a>,
    pub ownership: Ownership,
    /// Karpenter's pods, but for those that are past their grace period.
    pub pods: Vec<AssessedPod<'a>>,
    /// Those have been killed, or their kubelet is dead. Nothing waits for them, but their tokens are kept.
    pub overdue_pods: Vec<AssessedPod<'a>>,
    /// Each value that some pod may hold, once.
    pub held: Vec<TokenValue>,
    /// Own tokens that are newer than the record. Either they are about to be published,
    /// or the record is from a backup, and `publication` then says that there is none.
    pub unrecorded_tokens: Vec<&'a TokenSecret>,
}

/// Tokens.
impl<'a> Assessment<'a> {
    pub fn tokens(&self) -> impl Iterator<Item = &'a TokenSecret> + use<'a> {
        self.snapshot.tokens.iter().flat_map(BTreeMap::values)
    }

    pub fn own_tokens(&self) -> impl Iterator<Item = (&'a TokenSecret, &'a Origin)> + use<'a> {
        self.tokens()
            .filter_map(|secret| Some((secret, secret.origin()?)))
    }

    pub fn secret_of(&self, value: &TokenValue) -> Option<&'a TokenSecret> {
        self.snapshot.token(value.id()?)
    }

    /// When the first of these tokens expires, if any does.
    pub fn first_expiry<'v>(&self, of: impl IntoIterator<Item = &'v TokenValue>) -> Option<Time> {
        earliest(of.into_iter().map(|value| self.secret_of(value)?.expires))
    }

    pub fn verdict_of_secret(&self, secret: &'a TokenSecret) -> Verdict<'a> {
        Verdict::of(secret, self.memory, self.now)
    }

    pub fn verdict(&self, value: &TokenValue) -> Verdict<'a> {
        let dead = |flaw| Verdict::Dead(Cause::Flaw(flaw));
        let TokenValue::Token(wanted) = value else {
            return dead(Flaw::Malformed);
        };
        match self.snapshot.token(&wanted.id) {
            None if self.snapshot.tokens.is_err() => Verdict::Unknown(None),
            None => dead(Flaw::Deleted),
            Some(secret) if secret.fingerprint().is_some_and(|found| found != wanted) => {
                dead(Flaw::Changed)
            }
            Some(secret) => self.verdict_of_secret(secret),
        }
    }

    /// Such as `token abcdef (works)`.
    pub fn judged(&self, value: &TokenValue) -> String {
        let verdict = match self.verdict(value) {
            Verdict::Works(_) => "works",
            Verdict::Dead(_) => "dead",
            Verdict::Untried(_) | Verdict::Unknown(_) => "not checked",
        };
        format!("{value} ({verdict})")
    }

    pub fn published_id(&self) -> Option<&'a str> {
        self.published?.id()
    }

    pub fn is_published(&self, secret: &TokenSecret) -> bool {
        secret.fingerprint().is_some()
            && self.published.and_then(TokenValue::fingerprint) == secret.fingerprint()
    }

    pub fn published_secret(&self) -> Option<&'a TokenSecret> {
        self.secret_of(self.published?)
    }

    /// The published token's Secret, if joinkeeper minted it.
    pub fn published_own(&self) -> Option<&'a TokenSecret> {
        self.published_secret().filter(|secret| secret.is_own())
    }

    pub fn published_verdict(&self) -> Option<Verdict<'a>> {
        self.published.map(|value| self.verdict(value))
    }

    pub fn published_works(&self) -> bool {
        self.published_verdict().is_some_and(Verdict::works)
    }

    /// Each value that a new VM could be given: published, held, or in a spec that is not wired.
    pub fn in_use(&self) -> impl Iterator<Item = &TokenValue> {
        let outside = self.specs().filter_map(|spec| spec.wiring.outside_value());
        let published = if self.uses_no_token() {
            None
        } else {
            self.published
        };
        chain!(&self.held, outside, published).unique()
    }

    /// The Secret has no value, or a dead one.
    pub fn lacks_token(&self) -> bool {
        self.published_verdict().is_none_or(Verdict::is_dead)
    }

    /// A token in use that the API server refuses, though not for long enough to be believed.
    pub fn doubted(&self) -> Option<&TokenValue> {
        self.in_use()
            .find(|value| self.verdict(value) == Verdict::Unknown(Some(Cause::Unauthenticated)))
    }

    /// Whether an unpublished own token is still wanted. Retiring it would only lead to minting another.
    pub fn may_yet_be_published(&self, secret: &TokenSecret) -> bool {
        if secret.due() <= self.now {
            return false;
        }
        if self.published_own().is_some() {
            return secret
                .origin()
                .and_then(|origin| origin.replaces.as_deref())
                == self.published_id();
        }
        // Under `aks` too, another copy may be minting: one that has overruled this one, or is about to.
        let minting = self.settings.shared.source != Source::Aks
            || self.ownership.overruled
            || within(MINUTE, secret.created, self.now);
        minting && !self.was_replaced(secret)
    }

    /// It has been in the target Secret, and another has followed it. It may live on for its holders, but is not used again.
    pub fn was_replaced(&self, secret: &TokenSecret) -> bool {
        self.stored.publication.as_ref().is_some_and(|record| {
            let was_published = self.stored.holders.tokens.contains_key(&secret.id);
            record.has_replaced(&secret.id) || (was_published && record.token.id != secret.id)
        })
    }
}

/// Karpenter.
impl<'a> Assessment<'a> {
    pub fn deployments(&self) -> &'a [Deployment] {
        self.snapshot.deployments.as_deref().unwrap_or_default()
    }

    /// The specs of the pods that Karpenter's Deployments would make, and then of those that exist.
    pub fn specs(&self) -> impl Iterator<Item = &KarpenterSpec> {
        let templates = self.deployments().iter().map(|deployment| &deployment.spec);
        templates.chain(self.pods.iter().map(|pod| &pod.spec))
    }

    /// `None` when that could not be read.
    pub fn karpenter_found(&self) -> Option<bool> {
        (self.snapshot.pods.is_ok() && self.snapshot.deployments.is_ok())
            .then(|| self.specs().next().is_some())
    }

    /// Karpenter's provision mode has AKS bootstrap each VM, with a token that is none of joinkeeper's business.
    pub fn uses_no_token(&self) -> bool {
        self.karpenter_found() == Some(true)
            && self.specs().all(|spec| spec.wiring == Wiring::Unused)
    }

    pub fn karpenter_ready(&self) -> bool {
        self.pods.iter().any(|pod| pod.is_serving())
    }

    /// Some pod may hold a token that is dead.
    pub fn may_hold_dead(&self) -> bool {
        self.pods.iter().any(|pod| pod.may_hold_dead)
    }

    pub fn pod(&self, uid: &str) -> Option<&AssessedPod<'a>> {
        self.pods.iter().find(|pod| pod.uid == uid)
    }

    /// The pods that are not terminating.
    pub fn staying_pods(&self) -> impl Iterator<Item = &AssessedPod<'a>> {
        self.pods.iter().filter(|pod| !pod.is_terminating())
    }

    pub fn stale_pods(&self) -> impl Iterator<Item = &AssessedPod<'a>> {
        self.pods.iter().filter(|pod| pod.stale)
    }

    /// No pod can hold anything but what `held` lists.
    pub fn all_identified(&self) -> bool {
        !self.pods.iter().any(|pod| pod.holding.unidentified)
    }

    /// Every pod is known to hold a token that works.
    pub fn holds_working(&self) -> bool {
        !self.held.is_empty()
            && self.all_identified()
            && self.held.iter().all(|value| self.verdict(value).works())
    }

    /// Karpenter holds a token that it should not: a dead or unknown one, or one that is due for its restart.
    pub fn has_drift(&self) -> bool {
        self.pods.iter().any(|pod| {
            let is_left_behind = pod.spec.wiring != Wiring::Wired
                && pod
                    .holding
                    .values
                    .iter()
                    .any(|value| Some(value) != self.published);
            pod.stale || pod.may_hold_dead || pod.holding.unidentified || is_left_behind
        })
    }

    /// No pod holds anything but the published token.
    pub fn holds_published(&self) -> bool {
        self.all_identified() && self.held.iter().all(|value| Some(value) == self.published)
    }
}

/// Claims. There are none while they cannot be read.
impl<'a> Assessment<'a> {
    /// Those that are not being deleted.
    pub fn claims(&self) -> impl Iterator<Item = &'a Claim> + use<'a> {
        self.all_claims().filter(|claim| !claim.deleting)
    }

    pub fn all_claims(&self) -> impl Iterator<Item = &'a Claim> + use<'a> {
        let all = self.background.claims.iter().flat_map(|all| all.values());
        all.map(AsRef::as_ref)
    }
}
