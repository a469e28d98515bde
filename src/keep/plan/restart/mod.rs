//! Which stale pod to restart, and whether that may be now. `due` says which pods are stale.
//!
//! A restart is **urgent** if the pod may hold a token that no VM can join with, or one that expires within
//! `--overlap`. It is **planned** otherwise.
//! [`hold_up`] asks each condition in turn, and the first that holds gives a [`Wait`]:
//!
//! | Condition | Holds up | Until |
//! |---|---|---|
//! | `--restart never`, or no working token in a complete publication | Any restart | That changes |
//! | [`secret_settling`] | A planned one, or any in a fight | [`SETTLE`] after the overwrite |
//! | [`obstacle()`] | Any whose pod may hold a token that works | It is gone |
//! | [`wait_for_good_moment`] | A planned one | `--max-restart-delay` at most |
//! | [`hourly_limit`] | A new round | The oldest round is an hour old |

mod budget;
mod obstacle;
mod wait;

use crate::keep::assess::due::last_chance;
use crate::keep::assess::facts::Assessment;
use crate::keep::assess::pod::{AssessedPod, RestartReason};
use crate::model::time::{HOUR, SECOND, Span, Time, after, backoff, earliest};
use crate::model::{Blocked, Claim, FailureKind, History, Pod, RestartMode, Step, Write, WriteKey};

pub use budget::may_delete_instead;
pub use obstacle::{Obstacle, nodes_to_check, obstacle};
pub use wait::{BadMoment, Wait};

/// A writer that fights back does so at once. Waiting this long makes the whole fight one restart.
const SETTLE: Span = Span::seconds(3);

/// Where the restart of the next stale pod stands.
#[derive(Debug)]
pub enum Restart<'a> {
    /// No pod is stale, or the pods could not be read.
    Idle,
    Wait(Wait),
    /// It may go ahead, once its round is counted in the stored history.
    BeginRound {
        urgent: bool,
    },
    Evict(&'a Pod),
    /// The eviction was refused, and is tried again after a pause.
    Refused(Blocked),
    /// The eviction was refused, and the pod is deleted instead.
    Delete(&'a Pod, Blocked),
}

/// A pod is evicted only once its round is stored, so a restart takes two plans: `BeginRound`, then `Evict`.
pub fn decide<'a>(facts: &Assessment<'a>) -> Restart<'a> {
    let Some(pod) = next_pod(facts) else {
        return match facts.stale_pods().next() {
            Some(_) => Restart::Wait(Wait::Terminating),
            None => Restart::Idle,
        };
    };
    if let Some(wait) = hold_up(facts, pod) {
        return Restart::Wait(wait);
    }
    let urgent = pod.may_hold_ending;
    if !facts.stored.history.round_pods.contains(&pod.uid) {
        return Restart::BeginRound { urgent };
    }
    let failed = facts.memory.backing_off(&WriteKey::Evict(pod.uid.clone()));
    let Some(refusal) = failed.filter(|failed| failed.answer.kind == FailureKind::Refused) else {
        return Restart::Evict(pod.pod);
    };
    let blocked = Blocked {
        pod: pod.uid.clone(),
        why: refusal.answer.why.clone(),
    };
    if urgent && may_delete_instead(facts, &refusal.answer) {
        Restart::Delete(pod.pod, blocked)
    } else {
        Restart::Refused(blocked)
    }
}

/// The least goes first, and an earlier field outweighs a later one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Order {
    /// Of pods that must all wait, the one with the node in the way comes first, as the cause to report.
    obstacle: Option<Obstacle>,
    /// An unready pod is what would make the budget refuse the others.
    ready: bool,
    leads: bool,
    /// As a sidecar, joinkeeper stops with its pod.
    runs_joinkeeper: bool,
}

/// The stale pod to restart next.
pub fn next_pod<'f, 'a>(facts: &'f Assessment<'a>) -> Option<&'f AssessedPod<'a>> {
    facts
        .stale_pods()
        .filter(|pod| !pod.is_terminating())
        .min_by_key(|pod| Order {
            obstacle: obstacle(facts, pod),
            ready: pod.ready,
            leads: facts.snapshot.leader.as_ref() == Some(&pod.name),
            runs_joinkeeper: facts.settings.own_pod.as_ref() == Some(&pod.name),
        })
}

/// The first condition that holds up this pod's restart, if any does.
fn hold_up(facts: &Assessment, pod: &AssessedPod) -> Option<Wait> {
    if facts.settings.shared.restart == RestartMode::Never {
        return Some(Wait::Disabled);
    }
    if !facts.publication.is_complete() || !facts.published_works() {
        return Some(Wait::Token);
    }
    secret_settling(facts, pod)
        .or_else(|| obstacle(facts, pod).map(Wait::Unsafe))
        .or_else(|| wait_for_good_moment(facts, pod))
        .or_else(|| hourly_limit(facts, pod))
}

fn secret_settling(facts: &Assessment, pod: &AssessedPod) -> Option<Wait> {
    let overwrites = &facts.stored.history.overwrites;
    let until = after(*overwrites.last()?, SETTLE);
    // One overwrite is no fight, and does not delay a repair.
    let waits = !pod.may_hold_dead || overwrites.len() > 1;
    (waits && until > facts.now).then_some(Wait::Settling(until))
}

/// A planned restart waits for a good moment, for `--max-restart-delay` at most.
fn wait_for_good_moment(facts: &Assessment, pod: &AssessedPod) -> Option<Wait> {
    let due = pod.restart?;
    let until = after(due.from, facts.settings.max_restart_delay);
    if pod.may_hold_ending || until <= facts.now {
        return None;
    }
    let until = earliest([Some(until), last_chance(facts, &pod.holding.values)])?;
    Some(Wait::BadMoment(bad_moment(facts, due.why)?, until))
}

fn bad_moment(facts: &Assessment, why: RestartReason) -> Option<BadMoment> {
    let rolling_out = facts
        .deployments()
        .iter()
        .any(|deployment| deployment.rolling_out);
    let azure_failure = facts.background.azure_failure.as_ref();
    // A launch that cannot finish has nothing to lose, and none can with a token whose requests are not approved.
    let may_finish = |claim: &&Claim| {
        let is_overdue = claim.step == Step::Join && claim.deadline(facts.settings) <= facts.now;
        why != RestartReason::Suspected && !is_overdue && claim.launch_error().is_none()
    };
    let unregistered = facts.claims().filter(|claim| claim.registered.is_none());
    let launches = unregistered.filter(may_finish).count();
    let is_leaving =
        |claim: &&Claim| claim.registered.is_some() && (claim.disrupted || claim.deleting);
    if rolling_out || facts.pods.iter().any(|pod| pod.is_terminating()) {
        Some(BadMoment::Rollout)
    } else if azure_failure.is_some_and(|failure| failure.outage) {
        Some(BadMoment::AzureDown)
    } else if facts.background.claims.is_err() {
        Some(BadMoment::ClaimsUnknown)
    } else if launches > 0 {
        Some(BadMoment::Launches(launches))
    } else {
        let leaving = facts.all_claims().filter(is_leaving).count();
        (leaving > 0).then_some(BadMoment::Disruptions(leaving))
    }
}

/// A new round is held by `--max-restarts-per-hour`; an urgent one only if urgent rounds alone have used it up.
fn hourly_limit(facts: &Assessment, pod: &AssessedPod) -> Option<Wait> {
    let history = &facts.stored.history;
    if history.round_pods.contains(&pod.uid) {
        return None;
    }
    let rounds = if pod.may_hold_ending {
        &history.urgent_rounds
    } else {
        &history.rounds
    };
    let limit = facts.settings.max_restarts_per_hour;
    let oldest = rounds.get(rounds.len().checked_sub(limit)?)?;
    Some(Wait::RoundLimit(after(*oldest, HOUR)))
}

impl Restart<'_> {
    pub fn write(&self) -> Option<Write> {
        match self {
            Self::Evict(pod) => Some(Write::Evict((*pod).clone())),
            Self::Delete(pod, _) => Some(Write::DeletePod((*pod).clone())),
            Self::Idle | Self::Wait(_) | Self::BeginRound { .. } | Self::Refused(_) => None,
        }
    }

    pub fn wait(&self) -> Option<Wait> {
        match self {
            Self::Wait(wait) => Some(wait.clone()),
            Self::Refused(_) => Some(Wait::Refused),
            Self::Idle | Self::BeginRound { .. } | Self::Evict(_) | Self::Delete(..) => None,
        }
    }

    pub fn wake(&self, facts: &Assessment) -> Option<Time> {
        match self {
            // No watch tells of an uncordon.
            Self::Wait(Wait::Unsafe(Obstacle::Node { .. })) => {
                let since = next_pod(facts)?.restart?.from;
                let longest = facts.settings.recheck_interval;
                Some(backoff(since, facts.now, SECOND * 2, longest))
            }
            Self::Wait(
                Wait::Settling(until) | Wait::BadMoment(_, until) | Wait::RoundLimit(until),
            ) => Some(*until),
            _ => None,
        }
    }

    /// `history` with this round or this refusal in it. A refusal is kept until its pod is on its way out.
    pub fn noted_in(&self, mut history: History, facts: &Assessment) -> History {
        if facts.snapshot.pods.is_ok() {
            let stays = |uid: &str| facts.staying_pods().any(|pod| pod.uid == uid && pod.stale);
            history.blocked.take_if(|blocked| !stays(&blocked.pod));
        }
        match self {
            Self::BeginRound { urgent } => {
                history.rounds.push(facts.now);
                history.urgent_rounds.extend(urgent.then_some(facts.now));
                history.round_pods = facts.stale_pods().map(|pod| pod.uid.clone()).collect();
            }
            Self::Refused(blocked) | Self::Delete(_, blocked) => {
                history.blocked.get_or_insert_with(|| blocked.clone());
            }
            Self::Idle | Self::Wait(_) | Self::Evict(_) => {}
        }
        history
    }
}
