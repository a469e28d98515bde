//! Whether each use of an own token was one of Karpenter's VMs.
//!
//! Most requests are explained by what the watches have seen. The rest are [`doubts`]: a task beside the loop reads
//! their Nodes and claims anew, and [`judge`] decides. What cannot be told is not reported.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::keep::Assessment;
use crate::keep::assess::changes;
use crate::keep::memory::JoinReport;
use crate::model::time::{HOUR, MINUTE, Time, after, keep_latest, next_after};
use crate::model::{
    Claim, Departures, Doubt, Inquiry, JoinRequest, JoinStage, Step, TokenValue, UnexpectedJoin,
    Why,
};

/// What a process remembers of the requests that it has seen.
#[derive(Clone, Debug, Default)]
pub struct Audit {
    /// The UIDs of the requests that need no further look, for as long as they exist.
    settled: BTreeSet<String>,
    /// The time of the last inquiry that was taken in.
    inquired_at: Time,
    /// When a node last joined, by the token's id.
    last_joins: BTreeMap<String, Time>,
}

impl Audit {
    /// Takes in the end of a pass and the latest inquiry, and returns what the keeper is to remember.
    pub fn account(&mut self, facts: &Assessment, inquiry: &Inquiry) -> JoinReport {
        let unexpected = self.take_in(inquiry, &facts.background.departures);
        self.update(facts);
        JoinReport {
            unapproved: unapproved(facts),
            unexpected,
        }
    }

    /// Adds what the watches show now.
    fn update(&mut self, facts: &Assessment) {
        let Ok(requests) = &facts.background.requests else {
            return;
        };
        let (claims, own) = (claims_by_node(facts), own_ids(facts));
        self.settled.retain(|uid| requests.contains_key(uid));
        for (uid, request) in facts.background.joins() {
            let registered = claims.get(&request.node).and_then(|claim| claim.registered);
            // Its node registered afterwards, and so was not running yet.
            let is_first = registered.is_some_and(|at| at >= request.created);
            if own.contains(&request.token_id)
                && (is_first || facts.background.departures.explain(request))
            {
                self.settled.insert(uid.clone());
            }
            // Karpenter's clock may differ from the API server's.
            if request.is_issued()
                && registered.is_some_and(|at| after(at, MINUTE) >= request.created)
            {
                keep_latest(
                    &mut self.last_joins,
                    request.token_id.clone(),
                    request.created,
                );
            }
        }
        if facts.snapshot.is_complete() {
            let is_known = |id: &str| {
                facts.snapshot.token(id).is_some() || held_ids(facts).any(|held| held == id)
            };
            self.last_joins.retain(|id, _| is_known(id));
        }
    }

    /// The unexpected joins that the latest inquiry shows, oldest first. Each inquiry is taken in once.
    fn take_in(&mut self, inquiry: &Inquiry, departures: &Departures) -> Vec<UnexpectedJoin> {
        if std::mem::replace(&mut self.inquired_at, inquiry.at) == inquiry.at {
            return Vec::new();
        }
        self.settled
            .extend(inquiry.doubts.iter().map(|doubt| doubt.uid.clone()));
        let unexpected = |doubt: &Doubt| {
            Some(UnexpectedJoin::new(
                &doubt.request,
                judge(doubt, inquiry, departures)?,
            ))
        };
        let mut found: Vec<_> = inquiry.doubts.iter().filter_map(unexpected).collect();
        found.sort_by_key(|join| join.at);
        found
    }

    /// The requests made with an own token that are still to be looked into. There are none while claims cannot be read.
    pub fn doubts(&self, facts: &Assessment) -> Vec<Doubt> {
        if facts.background.claims.is_err() {
            return Vec::new();
        }
        let (claims, own) = (claims_by_node(facts), own_ids(facts));
        let requests = facts.background.joins();
        requests
            .filter(|(uid, request)| {
                own.contains(&request.token_id) && !self.settled.contains(*uid)
            })
            .map(|(uid, request)| Doubt {
                uid: uid.clone(),
                request: request.clone(),
                claimed: claims.contains_key(&request.node),
            })
            .collect()
    }

    /// When a node last joined with a token that Karpenter holds.
    pub fn last_join(&self, facts: &Assessment) -> Option<Time> {
        let last_joins = &self.last_joins;
        let seen = held_ids(facts).filter_map(|id| last_joins.get(id).copied());
        seen.chain(last_join_by_claims(facts)).max()
    }
}

/// By claim, the requests at which overdue VMs are held up for good.
fn unapproved(facts: &Assessment) -> BTreeMap<String, JoinRequest> {
    let is_overdue = |claim: &&Claim| claim.deadline(facts.settings) <= facts.now;
    let by_node = facts.background.joins().map(|(_, it)| (&it.node, it));
    let furthest = by_node
        .into_grouping_map()
        .max_by_key(|_, it| (it.stage, Reverse(it.created)));
    let held_up = |claim: &Claim| {
        let furthest: &JoinRequest = claim.vm_names().find_map(|name| furthest.get(&name))?;
        let has_waited = facts.now - furthest.created >= facts.settings.join_timeout;
        (furthest.stage == JoinStage::CsrDenied
            || (furthest.stage == JoinStage::CsrPending && has_waited))
            .then(|| (claim.name.clone(), furthest.clone()))
    };
    let overdue = booting(facts).filter(is_overdue);
    overdue.filter_map(held_up).collect()
}

/// When the passing of time alone may make another request count as not approved.
pub fn next_deadline(facts: &Assessment) -> Option<Time> {
    let pending = facts.background.joins().filter(|(_, it)| !it.is_issued());
    let of_requests: Vec<_> = pending
        .map(|(_, it)| after(it.created, facts.settings.join_timeout))
        .collect();
    of_requests.first()?;
    let of_claims = booting(facts).map(|claim| claim.deadline(facts.settings));
    next_after(facts.now, of_claims.chain(of_requests))
}

fn judge(doubt: &Doubt, inquiry: &Inquiry, departures: &Departures) -> Option<Why> {
    let request = &doubt.request;
    let ready_since = inquiry.ready_since.get(&request.node);
    // A kubelet that retries has no Node yet, and that of a reimaged VM was down.
    if ready_since.is_some_and(|&since| since < request.created) {
        return Some(Why::RunningNode);
    }
    if doubt.claimed || departures.explain(request) {
        return None;
    }
    // A claim may have gone while nobody watched. Its VM went with it, and so has no ready Node.
    (departures.cover(request) || ready_since.is_some()).then_some(Why::NoClaim)
}

/// The unexpected joins that are still reported, oldest first.
pub fn open_joins<'a>(facts: &Assessment<'a>) -> Vec<&'a UnexpectedJoin> {
    let joins = facts.stored.unexpected.joins.iter();
    joins
        .filter(|join| join.is_open(facts.memory.reviewed, facts.now))
        .collect()
}

/// A CSR is gone after an hour. From then on, a claim that was made while Karpenter held the token speaks for it.
fn last_join_by_claims(facts: &Assessment) -> Option<Time> {
    let [TokenValue::Token(held)] = &facts.held[..] else {
        return None;
    };
    let mut changes = changes::updated(facts).tokens.into_iter();
    let held_at = changes.rfind(|change| change.token == *held)?.held_at?;
    let since_then = facts.claims().filter(|claim| claim.created > held_at);
    since_then
        .filter_map(|claim| claim.registered)
        .filter(|&at| facts.now - at >= HOUR)
        .max()
}

fn booting<'a>(facts: &Assessment<'a>) -> impl Iterator<Item = &'a Claim> + use<'a> {
    facts.claims().filter(|claim| claim.step == Step::Join)
}

fn held_ids<'f>(facts: &'f Assessment) -> impl Iterator<Item = &'f str> {
    facts.held.iter().filter_map(TokenValue::id)
}

/// The ids of this install's tokens, with those that are known to have been deleted.
fn own_ids(facts: &Assessment) -> BTreeSet<String> {
    let present = facts
        .own_tokens()
        .flat_map(|(secret, origin)| origin.revokes.iter().chain([&secret.id]));
    let published = changes::updated(facts)
        .tokens
        .into_iter()
        .filter(|change| change.own);
    present
        .cloned()
        .chain(published.map(|change| change.token.id))
        .collect()
}

/// The claims, by the name in which their VMs ask. At rest there is no request to look one up for.
pub fn claims_by_node<'a>(facts: &Assessment<'a>) -> BTreeMap<String, &'a Claim> {
    if facts.background.joins().next().is_none() {
        return BTreeMap::new();
    }
    facts
        .claims()
        .map(|claim| (claim.node_name(), claim))
        .collect()
}
