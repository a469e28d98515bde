//! The first step: Karpenter runs. A token that works is of no use in a pod that does not.

use super::words::who_waits;
use crate::diagnose::input::{Input, Presence};
use crate::diagnose::verdict::recent_join;
use crate::diagnose::workloads::{Cause, Diagnosis};
use crate::model::text::{prefixed, quoted};
use crate::model::time::{Span, earliest};
use crate::model::{Mode, Pod, Problem, Trouble};

/// How long Karpenter may take to become ready, where nothing shows that it will not.
const STARTUP: Span = Span::minutes(2);

pub fn down(input: &Input) -> Option<Problem> {
    if input.karpenter() != Presence::Down {
        return None;
    }
    let mut problem = plain_cause(input).or_else(|| slow_start(input))?;
    let cause = problem.message.trim_end_matches('.');
    problem.message = format!("No Karpenter pod is ready, so no node is launched. {cause}.");
    problem.command = problem.command.map(|it| input.settings.kubectl_here(&it));
    Some(problem.stops("New nodes cannot join: Karpenter is not running."))
}

fn staying_pods<'a>(input: &Input<'a>) -> impl Iterator<Item = &'a Pod> {
    input
        .objects
        .karpenter_pods
        .all()
        .filter(|pod| !pod.is_terminating())
}

/// The command is only kubectl's arguments, here and below.
fn plain_cause(input: &Input) -> Option<Problem> {
    if let Some(first) = input.deployments.all().next()
        && input
            .deployments
            .all()
            .all(|deployment| deployment.replicas == 0)
    {
        let problem = Problem::new(
            format!("Deployment {} is scaled to 0", first.name),
            "Unless that is meant:",
        );
        return Some(problem.with_command(format!(
            "scale deployment {} --replicas=1",
            quoted(&first.name)
        )));
    }
    if let Some(why) = input
        .deployments
        .all()
        .find_map(|it| it.create_failure.as_ref())
    {
        let remedy = "Change the webhook, policy or quota that this names. The whole message:";
        let problem = Problem::new(format!("Its pods cannot be created: {why}"), remedy);
        return Some(problem.with_command(input.settings.selecting("describe replicasets")));
    }
    staying_pods(input).find_map(|pod| trouble_of(input, pod))
}

fn trouble_of(input: &Input, pod: &Pod) -> Option<Problem> {
    let name = &pod.name;
    let describe = format!("describe pod {}", quoted(name));
    // Karpenter's pods keep apart, so one may wait for the place of another that is starting or stopping. The scheduler's
    // reason stays until its next try, which can be seconds after that peer has gone.
    let has_placed_peer = input.karpenter_pods.all().any(|pod| pod.node.is_some());
    let (message, remedy, command) = match pod.trouble.as_ref()? {
        Trouble::Waiting(_) => return None,
        Trouble::Unschedulable(why) if has_placed_peer || why.contains("anti-affinity") => {
            return None;
        }
        Trouble::Unschedulable(why) => (
            format!("Pod {name} cannot be scheduled: {why}"),
            "Uncordon a node that Karpenter may run on, or add one to the system pool. What the scheduler tried:",
            describe,
        ),
        Trouble::ImagePull(why) => (
            format!("Pod {name} cannot pull its image: {why}"),
            "Correct the image in Karpenter's values, or the nodes' access to its registry:",
            describe,
        ),
        Trouble::CrashLoop { container } => (
            format!("Container {container} of pod {name} keeps crashing (CrashLoopBackOff)"),
            "Karpenter stops at start if a setting is wrong or it cannot log in to Azure. The end of its log says which:",
            format!(
                "logs {} -c {} --previous --tail=50",
                quoted(name),
                quoted(container)
            ),
        ),
    };
    Some(Problem::new(message, remedy).with_command(command))
}

fn slow_start(input: &Input) -> Option<Problem> {
    let by_pods = input
        .karpenter_pods
        .all()
        .map(|pod| pod.stops_at.unwrap_or(pod.ready_changed))
        .max();
    // With no pod to go by, the operator has seen when the last one went, and `status` has only the Deployment.
    let by_deployments = input.deployments.all().map(|it| it.changed).max();
    let since = match input.settings.mode {
        Mode::Status => by_pods.or(by_deployments),
        _ => earliest([by_pods, input.none_ready_since]),
    }?;
    if input.now - since < STARTUP {
        return None;
    }
    // A pod with a node comes first: the others may only be waiting for its place.
    let Some(pod) = staying_pods(input).min_by_key(|pod| pod.node.is_none()) else {
        let describe = input.settings.selecting("describe deployments");
        return Some(Problem::new("Its Deployment has no pod", "See why:").with_command(describe));
    };
    let why = match &pod.trouble {
        Some(Trouble::Waiting(why) | Trouble::Unschedulable(why)) => Some(why),
        _ => None,
    };
    let message = format!(
        "Pod {} has not been ready {}{}",
        pod.name,
        input.since(pod.ready_changed),
        prefixed(": ", why)
    );
    Some(
        Problem::new(message, "Its Events say why:")
            .with_command(format!("describe pod {}", quoted(&pod.name))),
    )
}

pub fn never_seen(diagnosis: &Diagnosis) -> Option<Problem> {
    if !diagnosis.shows_no_karpenter() {
        return None;
    }
    let message = format!(
        "There is no sign of Karpenter: no pod of it is in sight, and no NodePool has a status.\nWaiting for it: {}",
        who_waits(diagnosis, &diagnosis.waiting_for(Cause::Ignored))?
    );
    let remedy = "If AKS runs it, check the cluster identity's rights on the VNet and the subnet, without which it does not start, and then open a support request.";
    Some(
        Problem::new(message, remedy)
            .stops("New nodes cannot join: there is no sign of Karpenter."),
    )
}

/// A recent join says all that the token could.
pub fn managed(diagnosis: &Diagnosis) -> Option<Problem> {
    if !diagnosis.is_managed() || recent_join(diagnosis).is_some() {
        return None;
    }
    let (message, remedy) = match diagnosis.azure().and_then(|it| it.auto_provisioning) {
        Some(_) => ("AKS runs this Karpenter, as Azure reports", ""),
        None => (
            "AKS seems to run this Karpenter, since there are NodePools or NodeClaims and no pod of it",
            " If you ran Karpenter yourself, it is gone or in another namespace.",
        ),
    };
    Some(Problem::new(
        format!(
            "{message} (managed node auto-provisioning). Its token cannot be seen, and no node has joined lately."
        ),
        format!(
            "If new VMs do not join, open a support request with the output of `joinkeeper status -o json`.{remedy}"
        ),
    ))
}
