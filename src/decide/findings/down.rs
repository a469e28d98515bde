//! Whether Karpenter runs at all. A token that works is of no use in a pod that does not.

use super::{Finding, Reason};
use crate::decide::Assessment;
use crate::model::text::quoted;
use crate::model::time::{Span, Time, after, brief};
use crate::model::{Mode, Pod, Trouble};

/// How long Karpenter may take to become ready, where nothing shows that it will not.
const STARTUP: Span = Span::minutes(2);

/// When having no ready pod counts as down, even with no plain cause.
pub fn down_at(facts: &Assessment) -> Option<Time> {
    if facts.karpenter_found() != Some(true) || facts.karpenter_ready() {
        return None;
    }
    let by_pods = facts
        .pods
        .iter()
        .map(|pod| {
            if pod.is_terminating() {
                facts.now
            } else {
                pod.ready_changed
            }
        })
        .max();
    // With no pod to go by, the operator has seen when the last one went, and a command has only the Deployment.
    let by_deployments = facts
        .deployments()
        .iter()
        .map(|deployment| deployment.changed)
        .max();
    let by_objects = if facts.settings.mode == Mode::Status {
        by_pods.or(by_deployments)
    } else {
        by_pods
    };
    by_objects
        .into_iter()
        .chain(facts.memory.down_since)
        .min()
        .map(|since| after(since, STARTUP))
}

pub fn karpenter_down(facts: &Assessment) -> Option<Finding> {
    let overdue = down_at(facts)? <= facts.now;
    let (cause, remedy, command) =
        plain_cause(facts).or_else(|| overdue.then(|| other_cause(facts)))?;
    let message = format!(
        "No Karpenter pod is ready, so no node is launched. {}.",
        cause.trim_end_matches('.')
    );
    Some(
        Finding::new(Reason::KarpenterDown, message, remedy)
            .run(facts.settings.kubectl_here(&command)),
    )
}

/// The cause, the remedy, and the arguments of a kubectl command.
type Cause = (String, &'static str, String);

fn plain_cause(facts: &Assessment) -> Option<Cause> {
    let deployments = facts.deployments();
    if let Some(first) = deployments.first()
        && deployments
            .iter()
            .all(|deployment| deployment.replicas == 0)
    {
        let scale = format!("scale deployment {} --replicas=1", quoted(&first.name));
        return Some((
            format!("Deployment {} is scaled to 0", first.name),
            "Unless that is meant:",
            scale,
        ));
    }
    let refused = deployments.iter().find_map(|deployment| {
        Some((
            format!(
                "Its pods cannot be created: {}",
                deployment.create_failure.as_ref()?
            ),
            "Change the webhook, policy or quota that this names. The whole message:",
            format!(
                "describe replicasets -l {}",
                quoted(&facts.settings.selector)
            ),
        ))
    });
    refused.or_else(|| {
        facts
            .pods
            .iter()
            .filter(|pod| !pod.is_terminating())
            .find_map(|pod| trouble_of(facts, pod))
    })
}

fn trouble_of(facts: &Assessment, pod: &Pod) -> Option<Cause> {
    let name = &pod.name;
    let describe = format!("describe pod {}", quoted(name));
    match pod.trouble.as_ref()? {
        // Karpenter's pods keep apart, so a replacement may have to wait for the old one's place.
        Trouble::Unschedulable(_) if facts.pods.iter().any(|pod| pod.is_terminating()) => None,
        Trouble::Unschedulable(why) => Some((
            format!("Pod {name} cannot be scheduled: {why}"),
            "Uncordon a node that Karpenter may run on, or add one to the system pool. What the scheduler tried:",
            describe,
        )),
        Trouble::ImagePull(why) => Some((
            format!("Pod {name} cannot pull its image: {why}"),
            "Correct the image in Karpenter's values, or the nodes' access to its registry:",
            describe,
        )),
        Trouble::CrashLoop { container } => Some((
            format!("Container {container} of pod {name} keeps crashing (CrashLoopBackOff)"),
            "Karpenter stops at start if a setting is wrong or it cannot log in to Azure. Its last words say which:",
            format!(
                "logs {} -c {} --previous --tail=50",
                quoted(name),
                quoted(container)
            ),
        )),
        Trouble::Waiting(_) => None,
    }
}

fn other_cause(facts: &Assessment) -> Cause {
    let Some(pod) = facts.pods.iter().find(|pod| !pod.is_terminating()) else {
        let describe = format!(
            "describe deployments -l {}",
            quoted(&facts.settings.selector)
        );
        return ("Its Deployment has no pod".to_owned(), "See why:", describe);
    };
    let why = match &pod.trouble {
        Some(Trouble::Waiting(why) | Trouble::Unschedulable(why)) => format!(": {why}"),
        _ => String::new(),
    };
    let cause = format!(
        "Pod {} has not been ready for {}{why}",
        pod.name,
        brief(facts.now - pod.ready_changed)
    );
    (
        cause,
        "Its Events say why:",
        format!("describe pod {}", quoted(&pod.name)),
    )
}
