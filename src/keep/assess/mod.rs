//! Works out what a snapshot means: which tokens work, what each pod holds, and whose restart is due.

pub mod changes;
pub mod due;
pub mod facts;
pub mod holders;
pub mod holding;
pub mod ownership;
pub mod pod;
pub mod reading;
pub mod verdict;

use itertools::Itertools;

use super::memory::Memory;
use crate::model::time::Time;
use crate::model::{Background, Pod, Settings, Snapshot, TokenSecret, TokenValue};
use due::{last_chance, restart_due};
use facts::Assessment;
use holding::PublicationState;
use ownership::Ownership;
use pod::AssessedPod;

impl<'a> Assessment<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        background: &'a Background,
        memory: &'a Memory,
        settings: &'a Settings,
        now: Time,
    ) -> Self {
        let mut facts = Self {
            now,
            settings,
            snapshot,
            background,
            stored: &memory.stored,
            memory,
            target: snapshot.target(),
            managed_cluster: background.managed_cluster.as_deref(),
            published: snapshot.target().and_then(|target| target.value.as_ref()),
            publication: PublicationState::of(snapshot.target(), now),
            ownership: Ownership::of(snapshot, memory, settings, now),
            pods: Vec::new(),
            overdue_pods: Vec::new(),
            held: Vec::new(),
            unrecorded_tokens: Vec::new(),
        };
        // Each of the rest builds on those before it.
        facts.unrecorded_tokens = facts.find_unrecorded_tokens();
        let is_coming = |secret: &&TokenSecret| facts.may_yet_be_published(secret);
        if !facts.unrecorded_tokens.iter().all(is_coming) {
            facts.publication = PublicationState::Unrecorded;
        }
        let pods = snapshot.pods.iter().flatten().map(|pod| facts.assess(pod));
        (facts.pods, facts.overdue_pods) =
            pods.partition(|pod| pod.stops_at.is_none_or(|time| time > now));
        let values = facts.pods.iter().flat_map(|pod| &pod.holding.values);
        facts.held = values.unique().cloned().collect();
        facts
    }

    fn find_unrecorded_tokens(&self) -> Vec<&'a TokenSecret> {
        let PublicationState::Complete(record, _) = self.publication else {
            return Vec::new();
        };
        self.tokens()
            .filter(|secret| secret.is_live_own(self.now))
            .filter(|secret| secret.id != record.token.id && !record.has_replaced(&secret.id))
            .filter(|secret| secret.created > record.completed_at())
            .collect()
    }

    fn assess(&self, pod: &'a Pod) -> AssessedPod<'a> {
        let holding = reading::holding(self, pod);
        let restart = restart_due(self, pod, &holding);
        let stale = restart.is_some_and(|due| due.from <= self.now);
        let is_dead = |value: &TokenValue| self.verdict(value).is_dead();
        let is_ending = |value: &TokenValue| {
            let is_last_chance = last_chance(self, [value]).is_some_and(|at| at <= self.now);
            is_dead(value) || (stale && is_last_chance && Some(value) != self.published)
        };
        AssessedPod {
            pod,
            next: reading::next_start(self, pod),
            restart,
            stale,
            may_hold_dead: holding.values.iter().any(is_dead),
            holds_only_dead: holding.is_surely(is_dead),
            may_hold_ending: holding.values.iter().any(is_ending),
            holds_only_ending: holding.is_surely(is_ending),
            holding,
        }
    }
}
