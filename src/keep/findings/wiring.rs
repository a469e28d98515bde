//! A Karpenter that does not read the target Secret, and the way to make it.

use serde_json::{Value, json};

use super::facts::Facts;
use super::token::INSTALL;
use crate::model::text::quoted;
use crate::model::time::stamp;
use crate::model::{Deployment, Problem, ReferenceKind, TOKEN_VARIABLE, TokenValue, Wiring};

pub fn not_wired(facts: &Facts) -> Option<Problem> {
    let is_unwired = |wiring: &Wiring| !matches!(wiring, Wiring::Wired | Wiring::Unused);
    // The Deployment's template decides: pods of an older one are on their way out.
    let deployment = facts
        .deployments()
        .iter()
        .find(|it| is_unwired(&it.spec.wiring));
    let wiring = match facts.deployments() {
        [] => facts
            .specs()
            .map(|spec| &spec.wiring)
            .find(|wiring| is_unwired(wiring))?,
        _ => &deployment?.spec.wiring,
    };
    let has = match wiring.outside_value() {
        Some(value) => format!(
            "has {} {wiring}.{}",
            facts.judged(value),
            outlook(facts, value)
        ),
        None if *wiring == Wiring::Unset => format!("has no token, {wiring}."),
        None => format!("reads its token {wiring}."),
    };
    let message = format!(
        "Karpenter does not read Secret {}, so joinkeeper cannot give it a new token. It {has}",
        facts.settings.target()
    );
    let owner = deployment
        .and_then(|it| it.owner.as_deref())
        .unwrap_or("Karpenter's Helm release");
    let values = format!(
        "change {TOKEN_VARIABLE} in the values of {owner}, as \"Wire Karpenter\" in docs/install.md shows."
    );

    // With no operator, a token that works is better left alone than swapped for one that expires.
    let is_broken =
        facts.in_use().any(|value| facts.verdict(value).is_dead()) || *wiring == Wiring::Unset;
    let mut problem = match (wiring, deployment) {
        _ if facts.lacks_operator() && !is_broken => Problem::new(
            format!("Karpenter {has}"),
            format!("Unless that token is permanent, {INSTALL}."),
        )
        .with_instruction(INSTALL),
        (Wiring::Literal { in_flag: true, .. }, _) => Problem::new(
            message,
            format!(
                "Remove the flag --kubelet-bootstrap-token, since it overrules the variable, and {values}"
            ),
        ),
        _ if !facts.published_works() => {
            Problem::new(message, "First put a working token in the Secret:")
                .with_command(facts.settings.sync())
                .and_then(format!("Then {values}"))
        }
        (_, Some(deployment)) => Problem::new(
            message,
            "This makes Karpenter read it now, and restarts it:",
        )
        .with_command(patch(facts, deployment))
        .and_then(format!(
            "The next upgrade undoes that, unless you also {values}"
        )),
        (_, None) => Problem::new(message, format!("To make Karpenter read it, {values}")),
    };
    if let Wiring::Referenced { source, .. } = wiring
        && source.kind == ReferenceKind::Secret
    {
        problem.message = format!(
            "{} To adopt that Secret instead, stop whatever writes it, set secret.name and secret.key in joinkeeper's chart, and run:\n  {} --secret-name {} --secret-key {}",
            problem.message,
            facts.settings.sync(),
            quoted(&source.name),
            quoted(&source.key)
        );
    }
    Some(problem)
}

/// The nulls remove what may not stand beside a `secretKeyRef`, whoever set it.
fn patch(facts: &Facts, deployment: &Deployment) -> String {
    let settings = facts.settings;
    let mut source =
        json!({"secretKeyRef": {"name": settings.secret_name, "key": settings.secret_key}});
    if deployment
        .spec
        .references
        .iter()
        .any(|it| it.kind == ReferenceKind::ConfigMap)
    {
        source["configMapKeyRef"] = Value::Null;
    }
    let variable = json!({"name": TOKEN_VARIABLE, "value": null, "valueFrom": source});
    let patch = json!({"spec": {"template": {"spec": {"containers": [{"name": deployment.spec.container, "env": [variable]}]}}}});
    settings.kubectl_here(&format!(
        "patch deployment {} -p {}",
        quoted(&deployment.name),
        quoted(&patch.to_string())
    ))
}

fn outlook(facts: &Facts, value: &TokenValue) -> String {
    match facts.secret_of(value).and_then(|secret| secret.expires) {
        _ if !facts.verdict(value).works() => String::new(),
        Some(expires) => format!(" It works until {}.", stamp(expires)),
        None => " If it is AKS's, it works until AKS replaces it.".to_owned(),
    }
}
