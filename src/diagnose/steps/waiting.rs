//! Pods that get no node although no `NodePool` is to blame.

use itertools::Itertools;

use super::words::{log_or, quotation, who_waits, why_pod};
use crate::diagnose::attempts::Attempt;
use crate::diagnose::diagnosis::{Cause, Diagnosis, Waiting};
use crate::diagnose::hints::or_ask_support;
use crate::model::{Hearsay, Problem};

const MOST_SHOWN: usize = 3;

/// Each reason once, with the workloads that it is true of.
pub fn unschedulable<'a>(diagnosis: &Diagnosis<'a>) -> Option<Problem> {
    let all = diagnosis.waiting.iter();
    let own = all.filter(|it| has_no_other_finding(diagnosis, it.cause));
    // What may be no fault of the pod's comes first.
    let own = own.sorted_by_key(|it| it.cause.is_refusal()).collect_vec();
    let reason = |it: &&Waiting<'a>| (it.cause, quoted_event(it));
    let mut reasons = own.iter().map(reason).unique();
    // Quoting is slow and tenants decide how many reasons there are, so only those that are shown are put into words.
    let mut lines = Vec::new();
    for (cause, event) in reasons.by_ref().take(MOST_SHOWN) {
        let alike = own
            .iter()
            .copied()
            .filter(|it| reason(it) == (cause, event));
        let who = who_waits(diagnosis, &alike.collect_vec())?;
        let (_, why) = diagnosis.explain(cause);
        let said = match cause {
            Cause::Ignored => {
                quotation("Karpenter's log", diagnosis.logged(&[]).map(|it| &it.text))
            }
            _ => quotation("Its Event", event),
        };
        lines.push(format!("{who} Cause: {why}.{said}"));
    }
    if reasons.next().is_some() {
        lines.push("Others wait for other reasons.".to_owned());
    }
    let first = own.first()?;
    let mut problem = advice(diagnosis, first.cause)?;
    problem.message = lines.join("\n");
    problem.command = problem.command.or(Some(why_pod(diagnosis, first.pod)));
    if diagnosis.is_waited_for(Cause::Ignored) {
        problem = problem.doubts("Pods wait, and Karpenter does not answer them.");
    }
    Some(problem)
}

fn has_no_other_finding(diagnosis: &Diagnosis, cause: Cause) -> bool {
    match cause {
        Cause::BadClaim(name) => diagnosis.claim(name).is_some_and(Attempt::has_failed),
        Cause::Ignored => !diagnosis.shows_no_karpenter(),
        cause => advice(diagnosis, cause).is_some(),
    }
}

/// An Event that only names a claim says no more than the cause does.
fn quoted_event<'a>(waiting: &Waiting<'a>) -> Option<&'a Hearsay> {
    match waiting.cause {
        Cause::Ignored | Cause::BadClaim(_) | Cause::Replaced => None,
        _ => Some(&waiting.said?.message),
    }
}

/// It has no message. `None` where the cause is a pool's, or the whole cluster's.
pub fn advice(diagnosis: &Diagnosis, cause: Cause) -> Option<Problem> {
    let settings = diagnosis.settings;
    let fix = |remedy: &str| Problem::new("", remedy);
    Some(match cause {
        // Karpenter checks limits first, so its Event may name one that has nothing to do with this pod.
        Cause::RuledOut => fix(
            "Change the pod or a NodePool, or make room on AKS's own nodes. This shows what rules out each NodePool:",
        ),
        Cause::Refused => fix(
            "Change what is named there. This shows what the pod asks for, beside each NodePool:",
        ),
        Cause::BadClaim(name) => fix(
            "Karpenter makes no other claim for the pod while it counts on that one. Delete it, and its VM with it:",
        )
        .with_command(settings.kubectl_on("delete nodeclaim", name)),
        Cause::Skipped => fix(
            "It prefers a node with no label karpenter.sh/nodepool. Take that out of its first node affinity term and its heaviest preference, or make room on AKS's own nodes.",
        ),
        Cause::NotPlaced => fix(
            "That node is ready. Karpenter and the scheduler disagree about what fits, as over what system pods take, or a pod feature that Karpenter does not know.",
        ),
        Cause::Replaced => fix(
            "The VMs did not come, or the scheduler did not use their nodes. Watch how far the next one gets:",
        )
        .with_command(settings.kubectl("get nodeclaims --watch")),
        Cause::Ignored => fix(&format!(
            "Check that Karpenter is at work, and that the pod uses no scheduling feature that it lacks.{}",
            or_ask_support(diagnosis)
        ))
        .with_command(log_or(diagnosis, "describe nodepools")),
        _ => return None,
    })
}
