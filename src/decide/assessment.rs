//! What a snapshot means, worked out once.
//!
//! The planner, the findings, the summaries and the metrics all take an [`Assessment`], by the name `facts`,
//! so that they cannot disagree about whether a token works or a pod is stale.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use crate::decide::holding::Holding;
use crate::decide::ownership::Ownership;
use crate::decide::{Cause, Memory, PublicationState, Verdict};
use crate::model::time::{MINUTE, Time, within};
use crate::model::{
    Background, Deployment, Flaw, KarpenterSpec, Origin, Pod, Settings, Snapshot, Source,
    StoredState, TokenSecret, TokenValue,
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

    /// The value in the target Secret.
    pub published: Option<&'a TokenValue>,
    pub publication: PublicationState<'a>,
    pub ownership: Ownership,
    /// Karpenter's pods. One that is past its grace period is left out: it has been killed, or its node is dead.
    pub pods: Vec<AssessedPod<'a>>,
    /// Each value that some pod may hold, once.
    pub held: Vec<TokenValue>,
    /// Own tokens that are newer than the record, and that a pod may hold. Either they are about to be published,
    /// or the record is from a backup, and `publication` then says that there is none.
    pub unrecorded_tokens: Vec<&'a TokenSecret>,
    verdicts: BTreeMap<&'a str, Verdict<'a>>,
}

/// A pod, with what it holds.
#[derive(Debug)]
pub struct AssessedPod<'a> {
    pub pod: &'a Pod,
    pub holding: Holding,
    /// A token that it may hold is dead, so its restart is urgent.
    pub may_hold_dead: bool,
    /// Whatever it holds is dead, so there is nothing to lose by stopping it.
    pub holds_only_dead: bool,
}

impl Deref for AssessedPod<'_> {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        self.pod
    }
}

impl<'a> Assessment<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        background: &'a Background,
        memory: &'a Memory,
        settings: &'a Settings,
        now: Time,
    ) -> Self {
        let tokens = snapshot.tokens.iter().flatten();
        let mut facts = Self {
            now,
            settings,
            snapshot,
            background,
            stored: &memory.stored,
            memory,
            published: snapshot.target().and_then(|target| target.value.as_ref()),
            publication: PublicationState::of(snapshot.target(), now),
            ownership: Ownership::of(snapshot, memory, settings, now),
            verdicts: tokens
                .map(|(id, secret)| (id.as_str(), Verdict::of(secret, memory, now)))
                .collect(),
            pods: Vec::new(),
            held: Vec::new(),
            unrecorded_tokens: Vec::new(),
        };
        // Each of the rest builds on those before it.
        let pods: Vec<_> = snapshot
            .pods
            .iter()
            .flatten()
            .filter(|pod| pod.stops_at.is_none_or(|time| time > now))
            .collect();
        facts.unrecorded_tokens = facts.find_unrecorded_tokens(&pods);
        if !facts
            .unrecorded_tokens
            .iter()
            .all(|secret| facts.may_yet_be_published(secret))
        {
            facts.publication = PublicationState::Unrecorded;
        }
        facts.pods = pods.into_iter().map(|pod| facts.assess(pod)).collect();
        facts.held = distinct(
            facts
                .pods
                .iter()
                .flat_map(|pod| pod.holding.values.iter().cloned()),
        );
        facts
    }

    fn find_unrecorded_tokens(&self, pods: &[&Pod]) -> Vec<&'a TokenSecret> {
        let PublicationState::Complete(record, _) = self.publication else {
            return Vec::new();
        };
        let last_start = pods
            .iter()
            .map(|pod| pod.started.unwrap_or(pod.created))
            .max();
        self.tokens()
            .filter(|secret| {
                secret.is_live_own(self.now)
                    && secret.id != record.token.id
                    && !record.has_replaced(&secret.id)
            })
            .filter(|secret| {
                secret.created > record.completed_at() && last_start >= Some(secret.created)
            })
            .collect()
    }

    fn assess(&self, pod: &'a Pod) -> AssessedPod<'a> {
        let holding = Holding::of(pod, self.published, self.publication, self.stored);
        let dead = holding
            .values
            .iter()
            .filter(|value| self.verdict(value).is_dead())
            .count();
        let holds_only_dead = dead > 0 && dead == holding.values.len() && !holding.unidentified;
        AssessedPod {
            pod,
            holding,
            may_hold_dead: dead > 0,
            holds_only_dead,
        }
    }
}

/// Tokens.
impl<'a> Assessment<'a> {
    pub fn tokens(&self) -> impl Iterator<Item = &'a TokenSecret> + use<'a> {
        self.snapshot
            .tokens
            .iter()
            .flat_map(|tokens| tokens.values())
    }

    pub fn own_tokens(&self) -> impl Iterator<Item = (&'a TokenSecret, &'a Origin)> + use<'a> {
        self.tokens()
            .filter_map(|secret| Some((secret, secret.origin()?)))
    }

    pub fn secret_of(&self, value: &TokenValue) -> Option<&'a TokenSecret> {
        self.snapshot.token(&value.fingerprint()?.id)
    }

    pub fn verdict_of_secret(&self, secret: &TokenSecret) -> Verdict<'a> {
        self.verdicts
            .get(secret.id.as_str())
            .copied()
            .unwrap_or(Verdict::Unknown(None))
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

    pub fn published_id(&self) -> Option<&'a str> {
        Some(&self.published?.fingerprint()?.id)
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
    pub fn in_use(&self) -> Vec<&TokenValue> {
        let outside = self.specs().filter_map(|spec| spec.wiring.outside_value());
        distinct(self.held.iter().chain(outside).chain(self.published))
    }

    pub fn is_in_use(&self, secret: &TokenSecret) -> bool {
        self.in_use()
            .iter()
            .filter_map(|value| value.fingerprint())
            .any(|used| used.id == secret.id)
    }

    /// The ids of the tokens in use that only a cached list has spoken for.
    pub fn unconfirmed_ids(&self) -> BTreeSet<String> {
        let ids = self
            .in_use()
            .into_iter()
            .filter_map(|value| Some(value.fingerprint()?.id.clone()));
        ids.filter(|id| !self.snapshot.confirmed_ids.contains(id))
            .collect()
    }

    /// A token in use that the API server refuses, though not for long enough to be believed.
    pub fn doubted(&self) -> Option<&TokenValue> {
        self.in_use()
            .into_iter()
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
        minting
            && !self
                .publication
                .record()
                .is_some_and(|record| record.has_replaced(&secret.id))
    }
}

/// Karpenter.
impl<'a> Assessment<'a> {
    pub fn deployments(&self) -> &'a [Deployment] {
        self.snapshot.deployments.as_deref().unwrap_or_default()
    }

    /// The specs of the pods that Karpenter's Deployments would make, and then of those that exist.
    pub fn specs(&self) -> impl Iterator<Item = &KarpenterSpec> {
        self.deployments()
            .iter()
            .map(|deployment| &deployment.spec)
            .chain(self.pods.iter().map(|pod| &pod.spec))
    }

    /// `None` when that could not be read.
    pub fn karpenter_found(&self) -> Option<bool> {
        (self.snapshot.pods.is_ok() && self.snapshot.deployments.is_ok())
            .then(|| self.specs().next().is_some())
    }

    pub fn karpenter_ready(&self) -> bool {
        self.pods.iter().any(|pod| pod.is_serving())
    }

    pub fn stale_pods(&self) -> impl Iterator<Item = &AssessedPod<'a>> {
        self.pods.iter().filter(|pod| pod.holding.stale)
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

    /// A running Karpenter may hold something other than the published token.
    pub fn has_drift(&self) -> bool {
        self.stale_pods().next().is_some()
            || !self.all_identified()
            || self.held.iter().any(|value| Some(value) != self.published)
    }
}

/// Each item once, in the order of its first appearance.
pub fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut found = Vec::new();
    for item in items {
        if !found.contains(&item) {
            found.push(item);
        }
    }
    found
}
