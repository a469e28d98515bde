//! Pods that get no node although no `NodePool` is to blame.

use itertools::Itertools;

use super::words::{LONGEST_QUOTE, delete, log_or, who_waits, why_pod};
use crate::diagnose::attempts::Attempt;
use crate::diagnose::hints::or_ask_support;
use crate::diagnose::workloads::{Cause, Diagnosis, Waiting};
use crate::model::text::{count, prefixed};
use crate::model::{PendingPod, Problem};

const MOST_SHOWN: usize = 3;

/// Each reason once, with the workloads that it is true of.
pub fn unschedulable(diagnosis: &Diagnosis) -> Option<Problem> {
    let alike = diagnosis
        .waiting
        .iter()
        .filter(|it| has_no_other_finding(diagnosis, it.cause))
        .into_group_map_by(|it| {
            let words = it
                .said
                .filter(|_| it.cause == Cause::Refused)
                .map(|event| event.message.clone());
            (it.cause, words, has_no_pool(diagnosis, it))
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

fn has_no_other_finding(diagnosis: &Diagnosis, cause: Cause) -> bool {
    match cause {
        Cause::Refused | Cause::Skipped | Cause::NotPlaced | Cause::Replaced => true,
        Cause::BadClaim(name) => diagnosis.claim(name).is_some_and(Attempt::has_failed),
        Cause::Ignored => !diagnosis.shows_no_karpenter(),
        _ => false,
    }
}

fn has_no_pool(diagnosis: &Diagnosis, waiting: &Waiting) -> bool {
    let is_ruled_out = |pod: &&PendingPod| diagnosis.candidates(pod).is_empty();
    diagnosis.pools.is_whole() && waiting.pods.first().is_some_and(is_ruled_out)
}

/// `None` where the cause is a pool's, or Karpenter's.
pub fn of_waiting(diagnosis: &Diagnosis, waiting: &Waiting) -> Option<Problem> {
    let why = why_pod(diagnosis, waiting.pods.first()?);
    let quote = waiting.said.map(|event| event.message.quote(LONGEST_QUOTE));
    let its_event = prefixed("\n> Its Event: ", quote);
    let (message, remedy, command) = match waiting.cause {
        // Karpenter checks limits first, so its Event may name one that has nothing to do with this pod.
        Cause::Refused if has_no_pool(diagnosis, waiting) => (
            format!("Every NodePool is ruled out for it.{its_event}"),
            "Change the pod or a NodePool, or make room on AKS's own nodes. \
             This shows what rules out each NodePool:"
                .to_owned(),
            why,
        ),
        Cause::Refused => (
            format!("Karpenter can make no node for it.{its_event}"),
            "Change what is named there. This shows what the pod asks for, beside each NodePool:"
                .to_owned(),
            why,
        ),
        Cause::BadClaim(name) => (
            format!(
                "It is nominated for NodeClaim {name}, which will give it no node, \
                 and Karpenter makes no other for it."
            ),
            "Delete that claim. That deletes its VM, and Karpenter makes another:".to_owned(),
            delete(diagnosis, "nodeclaim", [name.to_owned()].iter()),
        ),
        Cause::Skipped => (
            "Karpenter skips it, because it prefers a node with no label karpenter.sh/nodepool."
                .to_owned(),
            "Take that out of its first node affinity term and its heaviest preference, \
             or make room on AKS's own nodes."
                .to_owned(),
            why,
        ),
        Cause::NotPlaced => (
            format!(
                "A node that Karpenter meant for it is ready, \
                 and the scheduler does not place it there.{its_event}"
            ),
            "Karpenter and the scheduler disagree about what fits, \
             as over what system pods take, or a pod feature that Karpenter does not know."
                .to_owned(),
            why,
        ),
        Cause::Replaced => (
            "It was nominated for several NodeClaims in turn, and got no node.".to_owned(),
            "The VMs did not come, or the scheduler did not use their nodes. \
             Watch how far the next one gets:"
                .to_owned(),
            diagnosis.settings.kubectl("get nodeclaims --watch"),
        ),
        Cause::Ignored => {
            let logged = diagnosis.logged(&[]);
            let quote = logged.map(|line| line.text.quote(LONGEST_QUOTE));
            let log = prefixed("\n> Karpenter's log: ", quote);
            let support = or_ask_support(diagnosis);
            (
                format!("Karpenter has said nothing of it.{log}"),
                format!(
                    "Check that Karpenter is at work, \
                     and that the pod uses no scheduling feature that it lacks.{support}"
                ),
                log_or(diagnosis, "describe nodepools"),
            )
        }
        _ => return None,
    };
    Some(Problem::new(message, remedy).with_command(command))
}
