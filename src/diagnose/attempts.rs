//! Each claim, live or remembered, is an attempt to make a node.
//!
//! Karpenter deletes a failed claim and makes another, so the evidence vanishes in every cycle. What is left is an
//! Event, a condition of the pool, and what the last pass saw.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::{Itertools, chain};

use super::fit::ruled_out;
use super::hints::is_shortage;
use super::input::{Input, MEMORY, Presence};
use crate::model::time::{Span, Time, after, within};
use crate::model::{Claim, Event, JoinStage, Node, PendingPod, PodState, Pool, Step, pool_of};

const MOST_REMEMBERED: usize = 1000;
/// Karpenter gives up on a VM after 15 minutes, and makes the next claim within another.
const KARPENTER_S_CYCLE: Span = Span::minutes(16);

#[derive(Clone, Debug, derive_more::Deref)]
pub struct Attempt {
    /// It has no name if only its pool's condition remembers it.
    #[deref(forward)]
    pub claim: Arc<Claim>,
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

    /// It made a node, which has had time to take its pods.
    pub fn has_served(&self, input: &Input) -> bool {
        self.has_succeeded() && self.registered.is_some_and(|at| input.is_long_ago(at))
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
    let events = input.cluster_events.all();
    let by_events = events.filter_map(|event| of_event(input, event));
    let by_claims = match input.claims.failure {
        Some(_) => earlier.iter().filter(|it| it.exists).cloned().collect(),
        None => of_claims(input),
    };
    let by_memory = remembered(input, earlier)
        .cloned()
        .update(|it| it.exists = false);
    // Of two accounts of one claim, the first counts.
    let accounts = chain!(by_events, by_claims, by_memory);
    let mut all = accounts.unique_by(|it| it.name.clone()).collect_vec();
    let pools = input.pools.all();
    let by_pools = pools.filter_map(|pool| of_condition(input, pool, &all));
    all.extend(by_pools.collect_vec());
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
    let nodes: BTreeMap<_, _> = input.nodes.all().map(|it| (&it.name, it)).collect();
    let requests = input.requests.all().map(|it| (&it.node, it.stage));
    let requests = requests.into_grouping_map().max();
    let attempt = |claim: &Arc<Claim>| {
        let node = claim.vm_names().find_map(|name| nodes.get(&name).copied());
        let asked = claim.vm_names().filter_map(|name| requests.get(&name));
        let stage = match node {
            Some(_) => JoinStage::Joined,
            None if input.nodes.is_whole() && input.requests.is_whole() => {
                *asked.max().unwrap_or(&JoinStage::NoCsr)
            }
            None => JoinStage::Unknown,
        };
        // Karpenter deletes a claim that is not launched within minutes. One that stays holds up all others.
        let will_not_go = claim.step == Step::Launch && !within(MEMORY, claim.began, input.now);
        Attempt {
            claim: claim.clone(),
            outcome: outcome(input, claim, stage, node),
            stage,
            exists: !claim.deleting || will_not_go,
            last_seen: input.now,
        }
    };
    let all = input.claims.items.values().map(attempt);
    all.filter(|it| it.exists || it.has_succeeded()).collect()
}

fn outcome(input: &Input, claim: &Claim, stage: JoinStage, node: Option<&Node>) -> Outcome {
    // While Karpenter is down it neither launches nor registers, and that is the one thing to report.
    let is_down = input.karpenter() == Presence::Down;
    let is_new = |node: &Node| input.now - node.created < input.moment();
    match claim.step {
        Step::Launch if claim.remark.is_some() => Outcome::Failed,
        Step::Node if claim.remark.is_none() => Outcome::Succeeded,
        // A VM that has its certificate needs the token no more.
        Step::Join if stage < JoinStage::Issued && input.had_dead_token(claim.created) => {
            Outcome::Doomed
        }
        Step::Join if node.is_some_and(|node| is_down || is_new(node)) => Outcome::UnderWay,
        Step::Launch | Step::Node if is_down => Outcome::UnderWay,
        _ if input.now < claim.deadline(input.settings) => Outcome::UnderWay,
        _ => Outcome::Failed,
    }
}

/// Karpenter deletes such a claim as soon as its launch fails.
fn of_event(input: &Input, event: &Event) -> Option<Attempt> {
    let claim = Claim {
        name: event.about.clone(),
        pool: pool_of(&event.about)?.to_owned(),
        began: event.last,
        remark: Some(event.launch_error.clone()?),
        launched: (event.reason == "AsyncProvisioningError").then_some(event.last),
        ..Claim::default()
    };
    within(MEMORY, event.last, input.now).then(|| gone(claim))
}

/// The condition keeps the time of the first failure, however many follow.
fn of_condition(input: &Input, pool: &Pool, others: &[Attempt]) -> Option<Attempt> {
    let failure = pool.first_failure.as_ref()?;
    let own = || others.iter().filter(|it| it.pool == pool.name);
    if own().any(|it| it.registered >= Some(failure.since)) {
        return None;
    }
    // A claim for a pod that has waited through a whole cycle replaces one that has failed.
    let has_waited_before = |claim: &&Attempt| {
        let waits = |pod: &PendingPod| {
            pod.state == PodState::Unschedulable
                && claim.began - pod.since >= KARPENTER_S_CYCLE
                && ruled_out(pool, input.class(&pool.class), pod).is_none()
        };
        input.pods.all().any(waits)
    };
    let awaited = own().filter(|it| it.exists && it.registered.is_none());
    let retry = awaited.max_by_key(|it| it.began).filter(has_waited_before);
    let failed_at = retry.map_or(failure.since, |it| it.began.max(failure.since));
    // For a failed launch, Karpenter copies the claim's reason and message.
    let step = match failure.reason.as_str() {
        "RegistrationFailed" if input.had_dead_token(after(failed_at, -KARPENTER_S_CYCLE)) => {
            return None;
        }
        "RegistrationFailed" => Step::Join,
        _ => Step::Launch,
    };
    Some(gone(Claim {
        pool: pool.name.clone(),
        began: failure.since,
        step,
        remark: Some(failure.clone().into()),
        ..Claim::default()
    }))
}

fn gone(claim: Claim) -> Attempt {
    Attempt {
        outcome: Outcome::Failed,
        stage: JoinStage::Unknown,
        exists: false,
        last_seen: claim.began,
        claim: Arc::new(claim),
    }
}
