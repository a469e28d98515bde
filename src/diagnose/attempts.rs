//! Each claim, live or remembered, is an attempt to make a node.
//!
//! Karpenter deletes a failed claim and makes another, so the evidence vanishes in every cycle. What is left is an
//! Event, a condition of the pool, and what the last pass saw.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::{Itertools, chain};

use super::fit::ruled_out;
use super::hints::is_shortage;
use super::input::{Input, MEMORY, Presence};
use crate::model::time::{Span, Time, after, within};
use crate::model::{
    Claim, ClaimPhase, Event, JoinStage, LaunchError, Node, PendingPod, PodState, Pool,
    Registration, Step, pool_of,
};

const MOST_REMEMBERED: usize = 1000;
/// Karpenter gives up on a VM after 15 minutes, and makes the next claim within another.
const KARPENTER_S_CYCLE: Span = Span::minutes(16);

#[derive(Clone, Debug, derive_more::Deref)]
pub struct Attempt {
    /// It has no name if only its pool's condition remembers it.
    #[deref(forward)]
    pub claim: Arc<Claim>,
    /// The step that it is at, or ended at.
    pub step: Step,
    pub outcome: Outcome,
    /// How far its VM got, within the step `Join`.
    pub stage: JoinStage,
    /// Its claim is still there.
    pub exists: bool,
    pub last_seen: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    UnderWay,
    Succeeded,
    /// It has an error, or is overdue.
    Failed,
    /// Its VM may have a token that is dead, so it says nothing of its pool.
    Doomed,
}

impl Attempt {
    pub fn has_failed(&self) -> bool {
        self.outcome == Outcome::Failed
    }

    pub fn has_succeeded(&self) -> bool {
        self.outcome == Outcome::Succeeded
    }

    pub fn is_shortage(&self) -> bool {
        self.launch_error().is_some_and(is_shortage)
    }

    /// While one claim is not launched, Karpenter makes none for any pool.
    pub fn holds_up_all(&self) -> bool {
        self.exists && self.has_failed() && self.step == Step::Launch
    }
}

/// Newest first. `earlier` is what the last pass returned, if there was one.
pub fn attempts(input: &Input, earlier: &[Attempt]) -> Vec<Attempt> {
    let mut all = match input.claims.failure {
        Some(_) => earlier.iter().filter(|it| it.exists).cloned().collect(),
        None => of_claims(input),
    };
    // Of two accounts of one claim, its Event counts before the claim, and that before the memory.
    let events = input.cluster_events.all();
    let by_events: BTreeMap<_, _> = events
        .filter_map(|event| Some((&event.about, of_event(input, event)?)))
        .collect();
    all.retain(|it| !by_events.contains_key(&it.name));
    all.extend(by_events.into_values());
    let known: BTreeSet<_> = all.iter().map(|it| &it.name).collect();
    let gone = remembered(input, earlier).filter(|it| !known.contains(&it.name));
    let gone = gone.cloned().collect_vec();
    all.extend(gone.into_iter().map(|it| Attempt {
        exists: false,
        ..it
    }));
    let by_pools = input
        .pools
        .all()
        .filter_map(|pool| of_condition(input, pool, &all))
        .collect_vec();
    all.extend(by_pools);
    all.sort_unstable_by(|a, b| (b.began, &a.name, &a.pool).cmp(&(a.began, &b.name, &b.pool)));
    all
}

/// The settled ones of the last half hour, and each pool's last success, which goes on outranking older failures.
fn remembered<'a>(input: &Input, earlier: &'a [Attempt]) -> impl Iterator<Item = &'a Attempt> {
    let is_recent = |it: &&Attempt| {
        it.has_failed() && !it.name.is_empty() && within(MEMORY, it.last_seen, input.now)
    };
    let has_pool = |it: &&Attempt| input.pools.all().any(|pool| pool.name == it.pool);
    let successes = earlier
        .iter()
        .filter(|it| it.has_succeeded())
        .unique_by(|it| &it.pool);
    chain(
        earlier.iter().filter(is_recent).take(MOST_REMEMBERED),
        successes.filter(has_pool),
    )
}

fn of_claims(input: &Input) -> Vec<Attempt> {
    let nodes: BTreeMap<_, _> = input
        .nodes
        .all()
        .map(|node| (node.name.as_str(), node))
        .collect();
    let requests = input
        .requests
        .all()
        .map(|request| (request.node.as_str(), request.stage));
    let requests = requests.into_grouping_map().max();
    let attempt = |claim: &Arc<Claim>| {
        let node = claim
            .vm_names()
            .find_map(|name| nodes.get(name.as_str()).copied());
        let asked = claim
            .vm_names()
            .filter_map(|name| requests.get(name.as_str()).copied())
            .max();
        let stage = match node {
            Some(_) => JoinStage::Joined,
            None if input.nodes.is_whole() && input.requests.is_whole() => {
                asked.unwrap_or(JoinStage::NoCsr)
            }
            None => JoinStage::Unknown,
        };
        let (step, outcome) = judge(input, claim, stage, node);
        // Karpenter deletes a claim that is not launched within minutes. One that stays holds up all others.
        let will_not_go = step == Step::Launch && !within(MEMORY, claim.began, input.now);
        Attempt {
            claim: claim.clone(),
            step,
            outcome,
            stage,
            exists: !claim.deleting || will_not_go,
            last_seen: input.now,
        }
    };
    let all = input.claims.items.values().map(attempt);
    all.filter(|it| it.exists || it.has_succeeded()).collect()
}

fn judge(input: &Input, claim: &Claim, stage: JoinStage, node: Option<&Node>) -> (Step, Outcome) {
    let waiting_since = |time: Time| {
        if input.now - time < claim.patience(input.settings) {
            Outcome::UnderWay
        } else {
            Outcome::Failed
        }
    };
    // While Karpenter is down it neither launches nor registers, and that is the one thing to report.
    let is_down = input.karpenter() == Presence::Down;
    let is_new = |node: &Node| input.now - node.created < input.moment();
    match (&claim.phase, &claim.unusable) {
        (ClaimPhase::Launching, _) if is_down => (Step::Launch, Outcome::UnderWay),
        (ClaimPhase::Launching, _) => (Step::Launch, waiting_since(claim.began)),
        (ClaimPhase::LaunchFailed(_), _) => (Step::Launch, Outcome::Failed),
        // A VM that has its certificate needs the token no more.
        (ClaimPhase::Launched { .. }, _)
            if stage < JoinStage::Issued && input.had_dead_token(claim.created) =>
        {
            (Step::Join, Outcome::Doomed)
        }
        (ClaimPhase::Launched { .. }, _) if node.is_some_and(|node| is_down || is_new(node)) => {
            (Step::Join, Outcome::UnderWay)
        }
        (ClaimPhase::Launched { at, .. }, _) => (Step::Join, waiting_since(*at)),
        (ClaimPhase::Registered { .. }, Some(_)) if is_down => (Step::Node, Outcome::UnderWay),
        (ClaimPhase::Registered { .. }, Some(unusable)) => {
            (Step::Node, waiting_since(unusable.since))
        }
        (ClaimPhase::Registered { .. }, None) => (Step::Node, Outcome::Succeeded),
    }
}

/// Karpenter deletes such a claim as soon as its launch fails.
fn of_event(input: &Input, event: &Event) -> Option<Attempt> {
    let error = event.launch_error.as_deref()?;
    let claim = Claim {
        name: event.about.clone(),
        launched: (event.reason == "AsyncProvisioningError").then_some(event.last),
        ..lost_claim(pool_of(&event.about)?, event.last, Some(error))
    };
    within(MEMORY, event.last, input.now).then(|| gone(claim))
}

/// The condition keeps the time of the first failure, however many follow.
fn of_condition(input: &Input, pool: &Pool, others: &[Attempt]) -> Option<Attempt> {
    let Registration::Failed {
        since,
        launch_error,
    } = &pool.registration
    else {
        return None;
    };
    let own = || others.iter().filter(|it| it.pool == pool.name);
    if own().any(|it| it.registered_at() >= Some(*since)) {
        return None;
    }
    // A claim for a pod that has waited through a whole cycle replaces one that has failed.
    let has_waited_before = |claim: &&Attempt| {
        let waits = |pod: &&PendingPod| {
            pod.state == PodState::Unschedulable && claim.began - pod.since >= KARPENTER_S_CYCLE
        };
        input
            .pods
            .all()
            .filter(waits)
            .any(|pod| ruled_out(input, pool, pod).is_none())
    };
    let newest = own()
        .filter(|it| it.exists && !it.is_registered())
        .max_by_key(|it| it.began);
    let failed_at = newest
        .filter(has_waited_before)
        .map_or(*since, |it| it.began.max(*since));
    let is_doomed =
        launch_error.is_none() && input.had_dead_token(after(failed_at, -KARPENTER_S_CYCLE));
    (!is_doomed).then(|| gone(lost_claim(&pool.name, *since, launch_error.as_ref())))
}

fn lost_claim(pool: &str, at: Time, error: Option<&LaunchError>) -> Claim {
    Claim {
        pool: pool.to_owned(),
        created: at,
        began: at,
        phase: error
            .cloned()
            .map(ClaimPhase::LaunchFailed)
            .unwrap_or_default(),
        ..Claim::default()
    }
}

fn gone(claim: Claim) -> Attempt {
    Attempt {
        step: claim.launch_error().map_or(Step::Join, |_| Step::Launch),
        outcome: Outcome::Failed,
        stage: JoinStage::Unknown,
        exists: false,
        last_seen: claim.began,
        claim: Arc::new(claim),
    }
}
