//! A Karpenter that does not read the target Secret, and the whole way to make it.

use serde_json::{Value, json};

use super::advice::INSTALL_STEP;
use crate::diagnose::evidence::facts::Facts;
use crate::diagnose::evidence::install::{lacks_operator, patched_by_hand};
use crate::diagnose::finding::{Check, Effect, Problem, Severity};
use crate::keep::Verdict;
use crate::model::text::quoted;
use crate::model::time::stamp;
use crate::model::{
    Deployment, Installer, ReferenceKind, Release, TOKEN_VARIABLE, TokenValue, Wiring,
};

const CHART: &str = "oci://mcr.microsoft.com/aks/karpenter/karpenter";
const VALUES_FILE: &str = "karpenter-values.yaml";
/// Not the name of a file that the user may keep.
const BEFORE_FILE: &str = "karpenter-before-wiring.yaml";
const AFTER_FILE: &str = "karpenter-after-wiring.yaml";

pub const NOT_WIRED: Check = Check {
    reason: "NotWired",
    severity: Severity::Warning,
    find: |facts| not_wired(facts).or_else(|| only_patched(facts)),
    effect: |_| Effect::None,
    due: |_| None,
};

fn not_wired(facts: &Facts) -> Option<Problem> {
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
    let has = match wiring {
        Wiring::Literal { value, .. } => format!(
            "has {value} typed into its settings. {}",
            outlook(facts, value)
        ),
        Wiring::Referenced { source, value, .. } => {
            format!("reads {value} from {source}. {}", outlook(facts, value))
        }
        Wiring::Elsewhere(place) => {
            format!("reads its token from {place}")
        }
        _ => format!("has no {TOKEN_VARIABLE}"),
    };
    let message = format!(
        "Karpenter does not read Secret {}, so joinkeeper cannot give it a new token. It {has}.",
        facts.settings.target()
    );
    let installer = deployment.map_or(&Installer::Unknown, |it| &it.installer);
    let values = in_the_values(facts, wiring, installer);
    let adoption = adoption(facts, wiring);
    // With no operator, a token that works is better left alone than swapped for one that expires.
    let is_broken =
        facts.in_use().any(|value| facts.verdict(value).is_dead()) || *wiring == Wiring::Unset;
    Some(match (wiring, deployment) {
        _ if lacks_operator(facts) && !is_broken => Problem::new(
            format!("Karpenter {has}."),
            format!("{adoption}Unless that token is permanent, {INSTALL_STEP}."),
        )
        .with_step(INSTALL_STEP),
        (Wiring::Literal { in_flag: true, .. }, _) => Problem::new(
            message,
            format!(
                "Remove the flag --kubelet-bootstrap-token, since it overrules the variable, and {values}"
            ),
        ),
        _ if !facts.published_works() => Problem::new(
            message,
            format!("{adoption}First put a working token in the Secret:"),
        )
        .with_command(facts.settings.sync())
        .and_then(format!("Then {values}")),
        (_, Some(deployment)) => Problem::new(
            message,
            format!("{adoption}This makes Karpenter read it now, and restarts it:"),
        )
        .with_command(patch(facts, deployment))
        .and_then(format!("To make that last, {values}")),
        (_, None) => Problem::new(
            message,
            format!("{adoption}To make Karpenter read it, {values}"),
        ),
    })
}

fn only_patched(facts: &Facts) -> Option<Problem> {
    let deployment = patched_by_hand(facts)?;
    // Helm 3 takes over no field that it leaves as it is. But with the old values, its upgrade would have failed.
    if facts.evidence.released_at > deployment.patched_at {
        return None;
    }
    let message = format!(
        "Karpenter reads Secret {}, but only kubectl has made it so. Until its values say the same, the next helm upgrade, helm rollback or Terraform apply fails or brings the old token back, although Terraform shows no change.",
        facts.settings.target()
    );
    let values = in_the_values(facts, &deployment.spec.wiring, &deployment.installer);
    Some(
        Problem::new(message, format!("To make it last, {values}"))
            .with_step("change Karpenter's values, as the fix for NotWired shows"),
    )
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

/// The lasting change, as the end of a sentence.
fn in_the_values(facts: &Facts, wiring: &Wiring, installer: &Installer) -> String {
    let (name, key) = (&facts.settings.secret_name, &facts.settings.secret_key);
    let edit = yq_edit(facts, wiring);
    let (values, how) = match installer {
        Installer::GitOps(owner) => (
            format!("the values of {owner}"),
            "Change it at its source, since a change in the cluster would be undone.".to_owned(),
        ),
        Installer::Helm(release) => (
            "Karpenter's Helm values".to_owned(),
            format!(
                "Change it at its source, such as a values file or Terraform. If you keep none, these commands change the release:\n  {}",
                with_helm(facts, release, &edit)
            ),
        ),
        Installer::Unknown => (
            "Karpenter's Helm values, and apply them as you did before".to_owned(),
            format!("With yq, on your values file:\n  yq -i {edit} {VALUES_FILE}"),
        ),
    };
    format!(
        "change this one entry of controller.env in {values}:\n  \
         - name: {TOKEN_VARIABLE}\n    valueFrom:\n      secretKeyRef: {{name: \"{name}\", key: \"{key}\"}}\n{how}"
    )
}

fn outlook(facts: &Facts, value: &TokenValue) -> String {
    match (
        facts.verdict(value),
        facts.secret_of(value).and_then(|secret| secret.expires),
    ) {
        (Verdict::Works(_), Some(expires)) => format!("It works until {}", stamp(expires)),
        (Verdict::Works(_), None) => "If it is AKS's, an upgrade may end it".to_owned(),
        (Verdict::Dead(_), _) => "It does not work".to_owned(),
        (Verdict::Untried(_) | Verdict::Unknown(_), _) => {
            "Whether it works is not known".to_owned()
        }
    }
}

/// The other way on, where Karpenter already reads a Secret: make that one the target.
fn adoption(facts: &Facts, wiring: &Wiring) -> String {
    let source = match wiring {
        Wiring::Referenced { source, .. } => Some(source),
        _ => facts.specs().find_map(|spec| {
            if let [only] = &spec.references[..] {
                Some(only)
            } else {
                None
            }
        }),
    };
    match source {
        Some(source) if source.kind == ReferenceKind::Secret => format!(
            "There are two ways on. One is to adopt that Secret: stop whatever writes it now, set secret.name and secret.key in joinkeeper's chart, and run:\n  {}\nThe other is to make Karpenter read joinkeeper's Secret. ",
            facts.settings.sync_into(&source.name, &source.key)
        ),
        _ => String::new(),
    }
}

/// `controller.env` is a list, which `--set` would replace whole.
fn yq_edit(facts: &Facts, wiring: &Wiring) -> String {
    let (name, key) = (&facts.settings.secret_name, &facts.settings.secret_key);
    let source = format!(r#"{{"secretKeyRef": {{"name": "{name}", "key": "{key}"}}}}"#);
    let entry = format!(r#".controller.env[] | select(.name == "{TOKEN_VARIABLE}")"#);
    let edit = match wiring {
        Wiring::Literal { in_flag: false, .. } => {
            format!("({entry}) |= (del(.value) | .valueFrom = {source})")
        }
        _ => format!(
            r#"del({entry}) | .controller.env += [{{"name": "{TOKEN_VARIABLE}", "valueFrom": {source}}}]"#
        ),
    };
    quoted(&edit)
}

fn with_helm(facts: &Facts, release: &Release, edit: &str) -> String {
    let [name, namespace, version] =
        [&release.name, &release.namespace, &release.chart_version].map(|word| quoted(word));
    let helm = |arguments: String| facts.settings.helm(&arguments);
    [
        helm(format!(
            "get values {name} -n {namespace} -o yaml > {BEFORE_FILE}"
        )),
        // Two programs are named yq. Both take this form, and they differ on editing in place.
        format!("yq {edit} {BEFORE_FILE} > {AFTER_FILE}"),
        // It has the old token, which may still work.
        format!("rm {BEFORE_FILE}"),
        helm(format!(
            "upgrade {name} {CHART} --version {version} -n {namespace} -f {AFTER_FILE} --wait"
        )),
    ]
    .join(" &&\n  ")
}
