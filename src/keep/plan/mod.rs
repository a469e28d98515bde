//! What to do next.
//!
//! [`plan`] runs a few stages. Each reads the assessment and returns a value, and none changes anything:
//!
//! | Stage | Answers |
//! |---|---|
//! | [`choose`] | Which token should the target Secret hold? |
//! | [`state`] | What should its annotations say?  |
//! | [`proofs`] | Which of the tokens in use have yet to be proven? |
//! | [`restart`] | Which pod is to be restarted, and may that be now? |
//! | [`expiry`] | Which own tokens are to be renewed, retired or deleted? |
//! | [`foresight`] | Is it time to try a restart as a dry run? |
//!
//! Only the first step of a plan is ever carried out; a read-only command takes the first proof. Then a new plan is
//! made, from a new look at the cluster if the step was a write.

pub mod choose;
mod expiry;
mod foresight;
pub mod restart;
mod state;
mod step;
#[cfg(test)]
mod tests;

use itertools::{Itertools, chain};

use super::assess::facts::Assessment;
use super::assess::verdict::Verdict;
use crate::keep::assess::due::last_chance;
use crate::model::Token;
use crate::model::time::{Span, Time, next_after};
use crate::model::{History, Mode, Origin, StoredState, Target, Trigger, Write};
use choose::Choice;
use restart::Wait;

pub use step::Step;

/// `status` proves every token, up to this many.
const MOST_PROOFS: usize = 50;

/// What is to be done, and what the findings and summaries need to know about what is not.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Most urgent first.
    pub steps: Vec<Step>,
    /// When to plan again, even if nothing changes.
    pub wake: Option<Time>,
    pub token: TokenOutlook,
    /// Why a stale pod is not being restarted.
    pub wait: Option<Wait>,
    /// The history as it will be once this plan is carried out. A read-only command reports from this.
    pub history: History,
    /// The baseline has been compared with the Nodes, and is stored.
    pub baseline_current: bool,
}

/// Whether the target Secret has the token that it should.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TokenOutlook {
    #[default]
    Settled,
    /// Another is on its way.
    Awaited,
    /// No token of the chosen source can be had.
    Stuck,
}

/// The steps that the facts call for. After a failed read, with no leave to write, or with no use for a token,
/// those are only proofs.
pub fn plan(facts: &Assessment) -> Plan {
    let revokes = matches!(facts.settings.mode, Mode::Rotate { revoke: true, .. });
    let has_work = revokes || !facts.uses_no_token();
    if !facts.snapshot.has_secrets() || !facts.ownership.may_write || !has_work {
        return Plan {
            steps: Vec::from_iter(proofs(facts, None)),
            wake: next_wake(facts, []),
            history: facts.stored.history.clone(),
            ..Plan::default()
        };
    }
    let decision = choose::choose(facts);
    let restart = restart::decide(facts);
    let wanted = state::wanted(facts, &decision);
    let updated = StoredState {
        history: restart.noted_in(wanted.history.clone(), facts),
        ..wanted.clone()
    };

    // The order is the priority.
    let steps = chain!(
        // Nothing delays a working token's way into the Secret.
        step_for(facts, decision.choice, &wanted),
        writes(state::record_stale_pods(facts, decision.choice, &wanted)),
        // A leaked token goes before anything else that can wait.
        writes(expiry::revocations(facts)),
        proofs(facts, None),
        // A token that is renewed in time needs no restart.
        writes(expiry::renewals(facts)),
        // A round of restarts is stored before it starts, so that no crash can lose count of it.
        writes(state::update(facts, &updated)),
        writes(restart.write()),
        writes(expiry::endings(facts)),
        writes(state::keep_evidence(facts, &updated)),
        foresight::step(facts),
    );
    // A write that has just failed makes way for the rest until its retry.
    let may_be_taken = |step: &Step| match step {
        Step::Write(write) => facts.memory.backing_off(&write.key()).is_none(),
        _ => true,
    };

    let deadlines = chain!(
        decision.choice.wake(facts),
        restart.wake(facts),
        foresight::wake(facts),
        expiry::deadlines(facts)
    );
    let is_stored = |target: &Target| target.state.baseline == updated.baseline;
    Plan {
        steps: steps.filter(may_be_taken).collect(),
        wake: next_wake(facts, deadlines),
        token: match decision.choice {
            Choice::Keep | Choice::Prove(_) => TokenOutlook::Settled,
            Choice::Mint(_) | Choice::Publish(..) | Choice::Wait(_) => TokenOutlook::Awaited,
            Choice::Stuck => TokenOutlook::Stuck,
        },
        wait: restart.wait(),
        baseline_current: facts.background.has_nodes() && facts.target.is_some_and(is_stored),
        history: updated.history,
    }
}

fn writes(writes: impl IntoIterator<Item = Write>) -> Vec<Step> {
    writes.into_iter().map(Step::Write).collect()
}

fn step_for(facts: &Assessment, choice: Choice, wanted: &StoredState) -> Option<Step> {
    match choice {
        Choice::Prove(token) => proofs(facts, Some(token)),
        Choice::Mint(trigger) => Some(Step::Write(mint(facts, trigger))),
        // Another writer keeps undoing it, so each repair comes later than the last.
        Choice::Publish(..) if choice.wake(facts).is_some_and(|time| time > facts.now) => None,
        Choice::Publish(token, trigger) => {
            let state = state::publishing(facts, wanted.clone(), token, Some(trigger));
            let token = token.clone();
            Some(Step::Write(Write::Publish { token, state }))
        }
        Choice::Keep | Choice::Wait(_) | Choice::Stuck => None,
    }
}

fn mint(facts: &Assessment, trigger: Trigger) -> Write {
    let mut origin = Origin {
        trigger,
        replaces: facts.published_id().map(str::to_owned),
        ..Origin::default()
    };
    if let (Mode::Rotate { revoke: true, .. }, Trigger::Manual) = (&facts.settings.mode, trigger) {
        origin.revokes = facts.own_tokens().map(|(own, _)| own.id.clone()).collect();
    }
    let expires = facts.now + facts.settings.shared.token_ttl;
    Write::Mint { origin, expires }
}

/// A candidate and the tokens in use are proven together. `status` shows every token, and so proves the others too.
fn proofs(facts: &Assessment, candidate: Option<&Token>) -> Option<Step> {
    let mut verdicts = facts
        .in_use()
        .map(|value| facts.verdict(value))
        .collect_vec();
    if facts.settings.mode == Mode::Status {
        let shown = facts.tokens().take(MOST_PROOFS);
        verdicts.extend(shown.map(|secret| facts.verdict_of_secret(secret)));
    }
    let untried = verdicts.into_iter().filter_map(|verdict| match verdict {
        Verdict::Untried(token) => Some(token.clone()),
        _ => None,
    });
    let untried = chain(candidate.cloned(), untried).unique().collect_vec();
    (!untried.is_empty()).then_some(Step::Prove(untried))
}

/// The earliest of the stages' deadlines, the retries, and the ends of tokens and of pods.
fn next_wake(facts: &Assessment, deadlines: impl IntoIterator<Item = Time>) -> Option<Time> {
    let retry = facts.memory.next_retry(facts.settings.recheck_interval);
    // A retry that fell due during this pass belongs to the next.
    let retry = retry.map(|time| time.max(facts.now + Span::milliseconds(1)));
    let expiries = facts.tokens().filter_map(|secret| secret.expires);
    let of_pods = facts.pods.iter().flat_map(|pod| {
        let restart = pod.restart.map(|due| due.from);
        chain!(
            pod.stops_at,
            restart,
            last_chance(facts, &pod.holding.values)
        )
    });
    next_after(facts.now, chain!(deadlines, retry, expiries, of_pods))
}
