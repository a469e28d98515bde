//! Findings about a restart that is due, blocked, or would be.

use super::{Finding, Reason};
use crate::decide::plan::restart::{Obstacle, Wait, next_pod, obstacle};
use crate::decide::{AssessedPod, Assessment, Plan};
use crate::model::text::{a_few, clean, quoted};
use crate::model::time::brief;

pub fn stale(facts: &Assessment, plan: &Plan) -> Option<Finding> {
    let published = facts.published?;
    let pods = a_few(facts.stale_pods().map(|pod| pod.name.as_str()));
    if pods.is_empty() {
        return None;
    }
    let message = format!(
        "Karpenter ({pods}) may have started before {published} was put in the Secret, and it reads its token only at start."
    );
    let finding = |remedy: &str| Finding::new(Reason::KarpenterStale, &message, remedy);
    Some(match (&plan.wait, next_pod(facts)) {
        _ if !facts.ownership.may_write => finding(
            "joinkeeper cannot restart it while it may not write the Secret; see Paused or SecretContested.",
        ),
        (Some(Wait::Token) | None, _) => {
            finding("A running joinkeeper restarts it. Without one:").run(facts.settings.sync())
        }
        (Some(_), None) => finding("None is needed: the old pod is stopping."),
        (Some(wait @ (Wait::Drain { .. } | Wait::AzureDown { .. })), _) => finding(&format!(
            "None is needed: its token still works, and joinkeeper waits for {wait}."
        )),
        (Some(wait), Some(pod)) => with_restart(
            facts,
            pod,
            finding(&format!("joinkeeper waits for {wait}.")),
        ),
    })
}

/// Ends the advice with the restart of `pod`, or, where that could take Karpenter down, with what is in the way.
fn with_restart(facts: &Assessment, pod: &AssessedPod, finding: Finding) -> Finding {
    let settings = facts.settings;
    let (advice, command) = match obstacle(facts, pod) {
        None => (
            "To restart it now:".to_owned(),
            settings.kubectl_here(&format!("delete pod {}", quoted(&pod.name))),
        ),
        Some(Obstacle::Node { name, .. }) => (
            format!(
                "Leave the pod running: its token is not known to be dead, and its replacement might have nowhere to go. Unless a drain is about to move it, uncordon or repair {name}:"
            ),
            settings.kubectl(&format!("describe node {}", quoted(&name))),
        ),
        Some(Obstacle::UnreadyPeer { name }) => (
            format!(
                "Leave {} running: its token is not known to be dead. See why {name} is not ready:",
                pod.name
            ),
            settings.kubectl_here(&format!("describe pod {}", quoted(&name))),
        ),
        Some(Obstacle::MissingPeer) => (
            format!(
                "Leave {} running: its token is not known to be dead. See why a replica is missing:",
                pod.name
            ),
            settings.kubectl_here(&format!(
                "describe replicasets -l {}",
                quoted(&settings.selector)
            )),
        ),
    };
    Finding {
        remedy: format!("{} {advice}", finding.remedy).trim().to_owned(),
        ..finding
    }
    .run(command)
}

pub fn blocked(facts: &Assessment, plan: &Plan) -> Option<Finding> {
    let settings = facts.settings;
    let stale_for = facts
        .publication
        .record()
        .map(|record| facts.now - record.stale_since);
    match &plan.wait {
        Some(wait @ Wait::RoundLimit { .. }) => {
            let limit = settings.max_restarts_per_hour;
            let message = format!(
                "Karpenter has had its {limit} restarts for this hour, so joinkeeper waits for {wait}."
            );
            let finding = Finding::new(
                Reason::RestartBlocked,
                message,
                "Find what keeps changing the token or the Secret:",
            );
            Some(
                finding.run(settings.kubectl_here("get events --field-selector source=joinkeeper")),
            )
        }
        Some(wait @ Wait::Unsafe(_)) if stale_for >= Some(settings.max_restart_delay) => {
            let message = format!(
                "Karpenter's restart has been due for {}. joinkeeper waits for {wait}.",
                brief(stale_for?)
            );
            Some(with_restart(
                facts,
                next_pod(facts)?,
                Finding::new(Reason::RestartBlocked, message, ""),
            ))
        }
        _ => refused(facts, plan).or_else(|| would_be_refused(facts, plan)),
    }
}

fn refused(facts: &Assessment, plan: &Plan) -> Option<Finding> {
    let blocked = plan.history.blocked.as_ref()?;
    let pod = facts.pods.iter().find(|pod| pod.uid == blocked.pod)?;
    let message = format!(
        "The eviction of {} is refused: {}",
        pod.name,
        refusal(facts, &blocked.why)
    );
    Some(with_restart(
        facts,
        pod,
        Finding::new(Reason::RestartBlocked, message, way_past(&blocked.why)),
    ))
}

fn would_be_refused(facts: &Assessment, plan: &Plan) -> Option<Finding> {
    let blocked = plan.history.dry_run_blocked.as_ref()?;
    let pod = facts.pods.iter().find(|pod| pod.uid == blocked.pod)?;
    let message = format!(
        "The next repair would be refused. A dry run of the eviction of {} got: {}",
        pod.name,
        refusal(facts, &blocked.why)
    );
    let look = match facts.pods.iter().find(|pod| !pod.ready) {
        Some(unready) => format!("describe pod {}", quoted(&unready.name)),
        None => format!(
            "get deployments,poddisruptionbudgets -l {}",
            quoted(&facts.settings.selector)
        ),
    };
    let remedy = format!("{} To look:", way_past(&blocked.why));
    Some(
        Finding::new(Reason::RestartBlocked, message, remedy)
            .run(facts.settings.kubectl_here(&look)),
    )
}

fn refusal(facts: &Assessment, why: &str) -> String {
    let unready = a_few(
        facts
            .pods
            .iter()
            .filter(|pod| !pod.ready)
            .map(|pod| pod.name.as_str()),
    );
    let in_the_way = if unready.is_empty() {
        String::new()
    } else {
        format!(" Not ready, and so in the way: {unready}.")
    };
    format!("{}.{in_the_way}", clean(why).trim_end_matches('.'))
}

fn way_past(why: &str) -> &'static str {
    if why.to_lowercase().contains("admission") {
        "Change the policy or webhook that it names. joinkeeper's own allows the pods of the Deployment in its chart's karpenter.name."
    } else if why.starts_with("not allowed to") {
        "Grant that right; joinkeeper's chart does."
    } else {
        "Make the other pods ready or loosen the budget; --restart force overrides it when the token is dead."
    }
}
