//! Pods that get no node although no `NodePool` is to blame.

use itertools::Itertools;

use super::karpenter::has_left_no_trace;
use super::words::{LONGEST_QUOTE, delete, log_or, who_waits, why_pod};
use crate::diagnose::attempts::Outcome;
use crate::diagnose::hints::or_ask_support;
use crate::diagnose::workloads::{Cause, Diagnosis, Waiting};
use crate::model::Problem;
use crate::model::text::{count, prefixed};

const MOST_SHOWN: usize = 3;

/// Each reason once, with the workloads that it is true of.
pub fn unschedulable(diagnosis: &Diagnosis) -> Option<Problem> {
    let is_doomed = |it: &Waiting| matches!(it.cause, Cause::BadClaim(name) if diagnosis.claim(name).is_some_and(|it| it.outcome == Outcome::Doomed));
    let is_reported = |it: &Waiting| {
        is_doomed(it) || (it.cause == Cause::Ignored && has_left_no_trace(diagnosis))
    };
    let is_its_own = |it: &&Waiting| {
        matches!(
            it.cause,
            Cause::BadClaim(_)
                | Cause::Refused
                | Cause::Skipped
                | Cause::NotPlaced
                | Cause::Ignored
        ) && !is_reported(it)
    };
    let alike = diagnosis
        .waiting
        .iter()
        .filter(is_its_own)
        .into_group_map_by(|it| {
            let words = it
                .said
                .filter(|_| it.cause == Cause::Refused)
                .map(|event| event.message.clone());
            (it.cause, words)
        });
    // What may be no fault of the pod's comes first.
    let groups = alike
        .into_values()
        .sorted_by_key(|it| {
            it.first()
                .map(|it| (it.cause == Cause::Refused, it.since, it.workload))
        })
        .collect_vec();
    let line = |alike: &Vec<&Waiting>| {
        Some(format!(
            "{} {}",
            who_waits(diagnosis, alike)?,
            of_waiting(diagnosis, alike.first()?)?.message
        ))
    };
    let mut lines = groups
        .iter()
        .take(MOST_SHOWN)
        .filter_map(line)
        .collect_vec();
    if let Some(rest @ [_, ..]) = groups.get(MOST_SHOWN..) {
        lines.push(format!(
            "And {}, for other reasons.",
            count(rest.iter().map(Vec::len).sum(), "workload")
        ));
    }
    let mut problem = of_waiting(diagnosis, groups.first()?.first()?)?;
    problem.message = lines.join("\n");
    if !diagnosis.waiting_for(Cause::Ignored).is_empty() {
        problem = problem.doubts("Pods wait, and Karpenter does not answer them.");
    }
    Some(problem)
}

/// `None` where the cause is a pool's, or Karpenter's.
pub fn of_waiting(diagnosis: &Diagnosis, waiting: &Waiting) -> Option<Problem> {
    let why = why_pod(diagnosis, waiting.pods.first()?);
    let quote = waiting.said.map(|event| event.message.quote(LONGEST_QUOTE));
    let (message, remedy, command) = match waiting.cause {
        Cause::Refused => (
            quote.map_or("Every NodePool is ruled out for it.".to_owned(), |quote| format!("Karpenter can make no node for it.\n> Its Event: {quote}")),
            "Change what is named there, in the pod or in a NodePool. This shows what rules out each NodePool:".to_owned(),
            why,
        ),
        Cause::BadClaim(name) => (
            format!("It is nominated for NodeClaim {name}, which will give it no node, and Karpenter makes no other for it."),
            "Delete that claim. That deletes its VM, and Karpenter makes another:".to_owned(),
            delete(diagnosis, "nodeclaim", [name.to_owned()].iter()),
        ),
        Cause::Skipped => (
            "Karpenter skips it, because it prefers a node with no label karpenter.sh/nodepool.".to_owned(),
            "Take that out of its first node affinity term and its heaviest preference, or make room on AKS's own nodes.".to_owned(),
            why,
        ),
        Cause::NotPlaced => (
            format!("The node that Karpenter meant for it is ready, and the scheduler does not place it there.{}", prefixed("\n> Its Event: ", quote)),
            "Karpenter and the scheduler disagree about what fits, as over a pod feature that Karpenter does not know.".to_owned(),
            why,
        ),
        Cause::Ignored => (
            format!("Karpenter has said nothing of it.{}", prefixed("\n> Karpenter's log: ", diagnosis.logged(&[]).map(|line| line.text.quote(LONGEST_QUOTE)))),
            format!("Check that Karpenter is at work, and that the pod uses no scheduling feature that it lacks.{}", or_ask_support(diagnosis)),
            log_or(diagnosis, "describe nodepools"),
        ),
        _ => return None,
    };
    Some(Problem::new(message, remedy).with_command(command))
}
