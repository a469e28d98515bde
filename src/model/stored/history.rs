//! What has happened lately, for the limits and the pauses that must outlive a process.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::keep_last;
use crate::model::time::{DAY, HOUR, Time, happened_within, within};

/// The most entries in any list of the history, and so the highest `--max-restarts-per-hour`.
pub const MOST_ENTRIES: usize = 240;

/// The annotation `joinkeeper/history`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    /// When rounds of eviction began. A round is the restart of all the pods that are stale at one time.
    pub rounds: Vec<Time>,
    /// Those of them that were urgent. Planned rounds must not use up what a repair needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub urgent_rounds: Vec<Time>,
    /// The pods of the latest round. Evicting these needs no new one.
    pub round_pods: Vec<String>,
    /// When another writer was found to have changed the value.
    pub overwrites: Vec<Time>,
    /// Own tokens that something deleted or spoiled, by id.
    pub losses: BTreeMap<String, Time>,
    /// When `auto` gave up on own tokens for a day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_off_at: Option<Time>,
    /// When the first of the requests with an own token was made that were found not to be approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unapproved_at: Option<Time>,
    /// When joinkeeper gave way to another writer for a day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contested_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_unavailable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_writer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<Blocked>,
    /// A dry run of an eviction that has been refused for a while.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run_blocked: Option<Blocked>,
    /// A running Karpenter holds a dead token.
    pub holds_dead: bool,
    /// When it last stopped holding one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_dead_until: Option<Time>,
}

/// A refused eviction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocked {
    /// The pod's UID.
    pub pod: String,
    pub why: String,
}

impl History {
    /// The `own_unavailable` of a `sync` that took AKS's token for want of an operator.
    pub const UNATTENDED: &str = "no operator runs to renew it";

    /// Nobody has chosen AKS's token, and nothing will replace it when AKS does.
    pub fn fell_back_unattended(&self) -> bool {
        self.own_unavailable.as_deref() == Some(Self::UNATTENDED)
    }

    /// Drops what is more than an hour old, and what is past the limit.
    pub fn pruned(mut self, now: Time) -> Self {
        let (all, urgent) = (&mut self.rounds, &mut self.urgent_rounds);
        for times in [all, urgent, &mut self.overwrites] {
            times.retain(|&time| within(HOUR, time, now));
            times.sort_unstable();
            times.dedup();
            keep_last(times, MOST_ENTRIES);
        }
        self.losses.retain(|_, &mut time| within(HOUR, time, now));
        self.losses = self.losses.into_iter().take(MOST_ENTRIES).collect();
        self
    }

    /// Adds what `remembered` has counted, in case another writer dropped the annotation.
    pub fn merged(mut self, remembered: &Self, now: Time) -> Self {
        self.rounds.extend(&remembered.rounds);
        self.urgent_rounds.extend(&remembered.urgent_rounds);
        self.overwrites.extend(&remembered.overwrites);
        for (id, &time) in &remembered.losses {
            self.losses.entry(id.clone()).or_insert(time);
        }
        self.held_off_at = self.held_off_at.or(remembered.held_off_at);
        self.unapproved_at = self.unapproved_at.or(remembered.unapproved_at);
        self.contested_at = self.contested_at.or(remembered.contested_at);
        self.pruned(now)
    }

    /// When the day began for which own tokens count as unapproved, if it is not over.
    pub fn unapproved_since(&self, now: Time) -> Option<Time> {
        self.unapproved_at.filter(|&at| within(DAY, at, now))
    }

    pub fn is_held_off(&self, now: Time) -> bool {
        happened_within(DAY, self.held_off_at, now)
    }

    pub fn in_truce(&self, now: Time) -> bool {
        happened_within(DAY, self.contested_at, now)
    }
}
