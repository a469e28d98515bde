//! Findings about the way from the target Secret to the running Karpenter.

use super::{Finding, Reason, cluster};
use crate::plan::{Plan, STRIKES, Wait};
use crate::text::{a_few, clean, quoted};
use crate::time::stamp;
use crate::view::{Verdict, View};
use crate::wiring::{VARIABLE, Wiring};

pub fn not_found(view: View) -> Option<Finding> {
    let settings = view.settings;
    let finding = Finding::new(
        Reason::KarpenterNotFound,
        format!("No Deployment or pod in namespace {} matches {}.", settings.namespace, settings.selector),
        "Install Karpenter, or point --namespace and --selector at it. To look for it:",
    );
    let missing = view.karpenter_found() == Some(false) && cluster::managed_nap(view).is_none();
    missing
        .then(|| finding.run(settings.kubectl("get deployments --all-namespaces -l app.kubernetes.io/name=karpenter")))
}

pub fn not_wired(view: View) -> Option<Finding> {
    // The Deployment's template decides: pods of an older one are on their way out.
    let deployments = view.snapshot.deployments.as_deref().unwrap_or_default();
    let considered = if deployments.is_empty() { usize::MAX } else { deployments.len() };
    let wiring = view
        .templates()
        .take(considered)
        .map(|template| &template.wiring)
        .find(|wiring| !matches!(wiring, Wiring::Wired | Wiring::Unused))?;
    let has = match wiring {
        Wiring::Literal { value, .. } => {
            let state = match (view.verdict(value), view.secret_of(value).and_then(|secret| secret.expires)) {
                (Verdict::Works { .. }, Some(expires)) => format!("It works until {}", stamp(expires)),
                (Verdict::Works { .. }, None) => {
                    "It works until AKS replaces it, as a node image upgrade may".to_owned()
                }
                (Verdict::Dead(_), _) => "It does not work".to_owned(),
                (Verdict::Untried(_) | Verdict::Unknown(_), _) => "Whether it works is not known".to_owned(),
            };
            format!("has {value} typed into its settings. {state}")
        }
        Wiring::Elsewhere(place) => format!("reads its token from {place}"),
        _ => format!("has no {VARIABLE}"),
    };
    let (name, key) = (&view.settings.secret_name, &view.settings.secret_key);
    let first = match wiring {
        _ if view.published().is_none() => "Once the Secret exists, change",
        Wiring::Literal { in_flag: true, .. } => "Remove the flag --kubelet-bootstrap-token, change",
        _ => "Change",
    };
    let remedy = format!(
        "{first} this one entry of controller.env in Karpenter's Helm values, and run helm upgrade:\n  \
         - name: {VARIABLE}\n    valueFrom:\n      secretKeyRef: {{name: \"{name}\", key: \"{key}\"}}\n\
         With yq, on your values file:"
    );
    let source = format!(r#"{{"secretKeyRef": {{"name": "{name}", "key": "{key}"}}}}"#);
    let entry = format!(r#".controller.env[] | select(.name == "{VARIABLE}")"#);
    let edit = match wiring {
        Wiring::Literal { in_flag: false, .. } => format!("({entry}) |= (del(.value) | .valueFrom = {source})"),
        _ => format!(r#"del({entry}) | .controller.env += [{{"name": "{VARIABLE}", "valueFrom": {source}}}]"#),
    };
    let message = format!(
        "Karpenter does not read Secret {}, so joinkeeper cannot give it a new token. It {has}.",
        view.settings.target()
    );
    Some(Finding::new(Reason::NotWired, message, remedy).run(format!("yq -i {} karpenter-values.yaml", quoted(&edit))))
}

pub fn stale(view: View, plan: &Plan) -> Option<Finding> {
    let published = view.published()?;
    let pods = a_few(view.stale_pods().map(|pod| pod.name.as_str()));
    if pods.is_empty() {
        return None;
    }
    let message = format!(
        "Karpenter ({pods}) may have started before {published} was put in the Secret, and it reads its token only at start."
    );
    let restart = view.settings.kubectl_here(&format!(
        "delete pod {}",
        view.stale_pods().map(|pod| quoted(&pod.name)).collect::<Vec<_>>().join(" ")
    ));
    Some(match &plan.wait {
        _ if !view.may_write() => Finding::new(
            Reason::KarpenterStale,
            message,
            "joinkeeper cannot restart it while it may not write the Secret; see Paused or SecretContested.",
        ),
        Some(Wait::Token) | None => {
            Finding::new(Reason::KarpenterStale, message, "A running joinkeeper restarts it. Without one:")
                .run(view.settings.sync())
        }
        Some(Wait::Terminating) => {
            Finding::new(Reason::KarpenterStale, message, "None is needed: the old pod is stopping.")
        }
        Some(wait) => {
            Finding::new(Reason::KarpenterStale, message, format!("joinkeeper waits for {wait}. To restart it now:"))
                .run(restart)
        }
    })
}

pub fn restart_blocked(view: View, plan: &Plan) -> Option<Finding> {
    if let Some(wait @ Wait::RoundLimit { .. }) = &plan.wait {
        let limit = view.settings.max_restarts_per_hour;
        let message = format!("Karpenter has had its {limit} restarts for this hour, so joinkeeper waits for {wait}.");
        let finding =
            Finding::new(Reason::RestartBlocked, message, "Find what keeps changing the token or the Secret:");
        return Some(finding.run(view.settings.kubectl_here("get events --field-selector source=joinkeeper")));
    }
    let blocked = plan.history.blocked.as_ref()?;
    let pod = view.pods().iter().find(|pod| pod.uid == blocked.pod)?;
    let unready = a_few(view.pods().iter().filter(|pod| !pod.ready).map(|pod| pod.name.as_str()));
    let in_the_way =
        if unready.is_empty() { String::new() } else { format!(" Not ready, and so in the way: {unready}.") };
    let remedy = if blocked.why.to_lowercase().contains("admission") {
        "Change the policy or webhook that it names. joinkeeper's own allows the pods of the Deployment in its chart's karpenter.name. To restart it now:"
    } else {
        "Make the other pods ready or loosen the budget; --restart force overrides it when the token is dead. To restart it now:"
    };
    let finding = Finding::new(
        Reason::RestartBlocked,
        format!("The eviction of {} is refused: {}.{in_the_way}", pod.name, clean(&blocked.why).trim_end_matches('.')),
        remedy,
    );
    Some(finding.run(view.settings.kubectl_here(&format!("delete pod {}", quoted(&pod.name)))))
}

pub fn contested(view: View) -> Option<Finding> {
    let (name, history) = (view.settings.target(), &view.memory.notes.history);
    let finding = |message, remedy| Finding::new(Reason::SecretContested, message, remedy);
    if let Some(controller) = view.target().and_then(|target| target.controller.as_ref()) {
        let message = format!("Secret {name} is owned by {controller}, so joinkeeper does not write it.");
        return Some(finding(
            message,
            "Stop that controller from managing it, or use another Secret with --secret-name.",
        ));
    }
    if view.target().is_some_and(|target| target.immutable) {
        let finding = finding(
            format!("Secret {name} is immutable, so its token cannot be replaced."),
            "Save any other keys that it has, and delete it; joinkeeper makes it again:",
        );
        return Some(finding.run(view.settings.kubectl_here(&format!("delete secret {}", view.settings.secret_name))));
    }
    let times = history.overwrites.len() + usize::from(view.overwritten());
    let writer = view.target().and_then(|target| target.writer.as_ref()).or(history.last_writer.as_ref());
    let message = format!(
        "Secret {name} was overwritten {times} times within an hour, last by {}.",
        writer.map_or("an unknown writer".to_owned(), |writer| clean(writer))
    );
    (times >= STRIKES).then(|| finding(message, "Stop that writer; it is often an old copy script. Meanwhile a value that works is left alone, and a dead one is repaired."))
}

pub fn paused(view: View) -> Option<Finding> {
    view.target().filter(|target| target.paused)?;
    let message =
        format!("Secret {} is annotated joinkeeper/paused, so joinkeeper changes nothing.", view.settings.target());
    let resume = format!("annotate secret {} joinkeeper/paused-", view.settings.secret_name);
    Some(Finding::new(Reason::Paused, message, "To resume:").run(view.settings.kubectl_here(&resume)))
}
