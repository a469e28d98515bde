//! The first step: Karpenter runs. A token that works is of no use in a pod that does not.

use itertools::Itertools;

use super::words::{quotation, who_waits};
use crate::diagnose::diagnosis::{Cause, Diagnosis};
use crate::diagnose::input::{Input, Presence};
use crate::diagnose::verdict::recent_join;
use crate::model::text::quoted;
use crate::model::time::{Span, earliest};
use crate::model::{Mode, Pod, Problem};

/// How long Karpenter may take to become ready, where nothing shows that it will not.
const STARTUP: Span = Span::minutes(2);

pub fn down(input: &Input) -> Option<Problem> {
    if input.karpenter() != Presence::Down {
        return None;
    }
    let is_overdue = has_had_its_time(input);
    // A pod with a node comes first: the others may only be waiting for its place.
    let pods = input.karpenter_pods.all().filter(|it| !it.is_terminating());
    let mut pods = pods.sorted_by_key(|pod| (pod.node.is_none(), pod.trouble.is_routine()));
    let no_pod = || {
        let describe = input.settings.selecting("describe deployments");
        (
            "Its Deployment has no pod.".to_owned(),
            "See why:",
            describe,
        )
    };
    let (cause, remedy, arguments) = of_deployments(input)
        .or_else(|| pods.find_map(|pod| of_pod(input, pod, is_overdue)))
        .or_else(|| is_overdue.then(no_pod))?;
    let message = format!("No Karpenter pod is ready, so no node is launched. {cause}");
    let command = input.settings.kubectl_here(&arguments);
    let problem = Problem::new(message, remedy).with_command(command);
    Some(problem.stops("New nodes cannot join: Karpenter is not running."))
}

/// A sentence, its remedy, and the arguments for kubectl.
type Explanation = (String, &'static str, String);

fn of_deployments(input: &Input) -> Option<Explanation> {
    let all = || input.deployments.all();
    let name = &all().next()?.name;
    if all().all(|deployment| deployment.replicas == 0) {
        let scale = format!("scale deployment {} --replicas=1", quoted(name));
        let cause = format!("Deployment {name} is scaled to 0.");
        return Some((cause, "Unless that is meant:", scale));
    }
    let why = all().find_map(|it| it.create_failure.as_ref())?;
    Some((
        format!("Its pods cannot be created: {why}"),
        "Change the webhook, policy or quota that this names. The whole message:",
        input.settings.selecting("describe replicasets"),
    ))
}

/// `None` while the pod may yet become ready by itself.
fn of_pod(input: &Input, pod: &Pod, is_overdue: bool) -> Option<Explanation> {
    let name = quoted(&pod.name);
    let trouble = &pod.trouble;
    // Karpenter's pods keep apart, so one may wait for the place of another that is starting or stopping. The scheduler's
    // reason stays until its next try, which can be seconds after that peer has gone.
    let waits_for_a_peer = trouble.message.mentions("anti-affinity")
        || input.karpenter_pods.all().any(|pod| pod.node.is_some());
    let late = format!("has not been ready {}", input.since(pod.ready_changed));
    let mut arguments = format!("describe pod {name}");
    let (state, remedy) = match trouble.reason.as_str() {
        "Unschedulable" if !waits_for_a_peer => (
            "cannot be scheduled",
            "Uncordon a node that Karpenter may run on, or add one to the system pool. What the scheduler tried:",
        ),
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => (
            "cannot pull its image",
            "Correct the image in Karpenter's values, or the nodes' access to its registry:",
        ),
        "CrashLoopBackOff" => {
            let container = quoted(&trouble.container);
            arguments = format!("logs {name} -c {container} --previous --tail=50");
            (
                "keeps crashing",
                "Karpenter stops at start if a setting is wrong or it cannot log in to Azure. The end of its log says which:",
            )
        }
        _ if is_overdue => (late.as_str(), "Its Events say why:"),
        _ => return None,
    };
    let said = quotation(&trouble.reason, Some(&trouble.message));
    let cause = format!("Pod {} {state}.{said}", pod.name);
    Some((cause, remedy, arguments))
}

fn has_had_its_time(input: &Input) -> bool {
    let pods = input.karpenter_pods.all();
    let by_pods = pods.map(|it| it.stops_at.unwrap_or(it.ready_changed)).max();
    // With no pod to go by, the operator has seen when the last one went, and `status` has only the Deployment.
    let since = match input.settings.mode {
        Mode::Status => by_pods.or(input.deployments.all().map(|it| it.changed).max()),
        _ => earliest([by_pods, input.none_ready_since]),
    };
    since.is_some_and(|since| input.now - since >= STARTUP)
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
    let headline = "New nodes cannot join: there is no sign of Karpenter.";
    Some(Problem::new(message, remedy).stops(headline))
}

/// A recent join says all that the token could.
pub fn managed(diagnosis: &Diagnosis) -> Option<Problem> {
    if !diagnosis.is_managed() || recent_join(diagnosis).is_some() {
        return None;
    }
    let (witness, doubt) = match diagnosis.azure().and_then(|it| it.auto_provisioning) {
        Some(_) => ("AKS runs this Karpenter, as Azure reports", ""),
        None => (
            "AKS seems to run this Karpenter, since there are NodePools or NodeClaims and no pod of it",
            " If you ran Karpenter yourself, it is gone or in another namespace.",
        ),
    };
    let message = format!(
        "{witness} (managed node auto-provisioning). Its token cannot be seen, and no node has joined lately."
    );
    let remedy = format!(
        "If new VMs do not join, open a support request with the output of `joinkeeper status -o json`.{doubt}"
    );
    Some(Problem::new(message, remedy))
}
