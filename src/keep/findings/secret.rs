//! Findings about the two ends of the way: a Karpenter that is not found, and a target Secret that cannot be written.

use itertools::Itertools;

use super::facts::Facts;
use crate::keep::assess::ownership::STRIKES;
use crate::model::text::{clean, count};
use crate::model::{Location, PAUSED, Problem, USUAL_SELECTOR};

const MOST_LISTED: usize = 10;

pub fn not_found(facts: &Facts) -> Option<Problem> {
    let by_azure = facts
        .managed_cluster
        .and_then(|it| it.facts.auto_provisioning);
    if facts.karpenter_found() != Some(false) || by_azure == Some(true) {
        return None;
    }
    let settings = facts.settings;
    let (namespace, selector) = (&settings.namespace, &settings.selector);
    let here = if facts.snapshot.namespace_missing {
        format!("Namespace {namespace} does not exist, so no token is made.")
    } else {
        format!("No Deployment or pod in namespace {namespace} matches {selector}.")
    };
    let problem = match facts.lookups.karpenters.as_deref() {
        Some([]) => Problem::new(
            format!("{here} Nor does Karpenter run anywhere else."),
            "If this cluster is meant to use node auto-provisioning, check that it is on and has \
             a NodePool. Otherwise install Karpenter.",
        ),
        Some(found) => Problem::new(
            format!("{here} {}", list_of(found)),
            "Choose one with those flags (karpenter.namespace and karpenter.selector in the chart).",
        ),
        None => Problem::new(
            here,
            "Install Karpenter, or point --namespace and --selector at it (karpenter.namespace \
             and karpenter.selector in the chart). `joinkeeper status` finds it, if its account \
             may list all Deployments. So does:",
        )
        .with_command(settings.kubectl(&format!(
            "get deployments --all-namespaces -l {USUAL_SELECTOR}"
        ))),
    };
    Some(problem.doubts("No Karpenter was found."))
}

/// Each with the flags that choose it.
pub fn list_of(karpenters: &[Location]) -> String {
    let line = |it: &Location| format!("\n  {} (Deployment {})", it.flags(), it.deployment);
    let lines = karpenters.iter().take(MOST_LISTED).map(line).join("");
    let number = count(karpenters.len(), "Karpenter");
    format!("The cluster has {number}:{lines}")
}

pub fn contested(facts: &Facts) -> Option<Problem> {
    let name = facts.settings.target();
    if let Some(controller) = facts.target.and_then(|target| target.controller.as_ref()) {
        let message =
            format!("Secret {name} is owned by {controller}, so joinkeeper does not write it.");
        let remedy =
            "Stop that controller from managing it, or use another Secret with --secret-name.";
        return Some(Problem::new(message, remedy));
    }
    if facts.target.is_some_and(|target| target.immutable) {
        let message = format!("Secret {name} is immutable, so its token cannot be replaced.");
        let remedy = "Save any other keys that it has, and delete it; joinkeeper makes it again:";
        let delete = format!("delete secret {}", facts.settings.secret_name);
        return Some(
            Problem::new(message, remedy).with_command(facts.settings.kubectl_here(&delete)),
        );
    }
    let writer = facts.target.and_then(|target| target.writer.as_ref());
    let writer = writer.or(facts.stored.history.last_writer.as_ref());
    let message = format!(
        "Secret {name} was overwritten at least {STRIKES} times within an hour, last by {}.",
        writer.map_or("an unknown writer".to_owned(), |writer| clean(writer))
    );
    facts.ownership.contested.then(|| {
        Problem::new(
            message,
            "Stop that writer; it is often an old copy script. For a day, or until `joinkeeper \
             rotate`, a value that works is left alone, and a dead one is repaired.",
        )
    })
}

pub fn paused(facts: &Facts) -> Option<Problem> {
    facts.target.filter(|target| target.paused)?;
    let target = facts.settings.target();
    let name = &facts.settings.secret_name;
    let message = format!("Secret {target} is annotated {PAUSED}, so joinkeeper changes nothing.");
    let resume = facts
        .settings
        .kubectl_here(&format!("annotate secret {name} {PAUSED}-"));
    Some(Problem::new(message, "To resume:").with_command(resume))
}
