//! What an object's metadata tells: where Karpenter and the operator are, which tool owns an object, and who wrote it.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::Value;

use super::trouble::{has_ended, trouble};
use super::wiring::{image_tag, is_karpenter, is_keeper, is_operator};
use super::{annotation, created, each, label, time};
use crate::model::text::{LONGEST, clean};
use crate::model::time::SECOND;
use crate::model::{Edit, Location, OperatorPod, Settings, USUAL_SELECTOR, Version};

/// `None` unless this is a Karpenter.
pub fn location(deployment: Deployment) -> Option<Location> {
    let (metadata, spec) = (deployment.metadata, deployment.spec?);
    // Fewer labels might find the Deployment too, but also pods that are not Karpenter.
    let terms: Vec<_> = spec
        .selector
        .match_labels?
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let is_usual = terms.iter().any(|term| term == USUAL_SELECTOR);
    if !is_usual && !spec.template.spec?.containers.iter().any(is_karpenter) {
        return None;
    }
    Some(Location {
        namespace: metadata.namespace?,
        deployment: metadata.name?,
        selector: if is_usual {
            USUAL_SELECTOR.to_owned()
        } else {
            terms.join(",")
        },
    })
}

pub fn operator_pod(pod: Pod, settings: &Settings) -> Option<OperatorPod> {
    let (metadata, spec, status) = (pod.metadata, pod.spec?, pod.status.unwrap_or_default());
    let operator = spec
        .containers
        .iter()
        .find(|it| is_operator(it, settings))?;
    if has_ended(&status) || metadata.deletion_timestamp.is_some() {
        return None;
    }
    let container = each(&status.container_statuses).find(|it| it.name == operator.name);
    let is_running = container.is_some_and(|it| it.state.iter().any(|it| it.running.is_some()));
    let reason = Some(trouble(&status, LONGEST).reason).filter(|it| !it.is_empty());
    let labelled = label(&metadata, "app.kubernetes.io/version");
    let version = [image_tag(operator), labelled]
        .into_iter()
        .flatten()
        .find_map(|it| it.parse::<Version>().ok());
    Some(OperatorPod {
        version: version.map(|version| version.to_string()),
        ready: container.is_some_and(|it| it.ready),
        trouble: (!is_running).then(|| reason.unwrap_or("Pending".to_owned())),
        keeps: is_keeper(operator),
        is_trusted: false,
        name: format!("{}/{}", metadata.namespace?, metadata.name?),
    })
}

/// The tool that would undo a change by hand, with the object of its that has the source.
pub fn owner(metadata: &ObjectMeta) -> Option<String> {
    let flux = |group: &str, kind: &str| {
        let part = |part: &str| label(metadata, &format!("{group}.toolkit.fluxcd.io/{part}"));
        Some(format!(
            "Flux's {kind} {}/{}",
            part("namespace")?,
            part("name")?
        ))
    };
    let argo = || {
        let tracked = annotation(metadata, "argocd.argoproj.io/tracking-id")
            .and_then(|id| id.split(':').next());
        let name = tracked.or(label(metadata, "argocd.argoproj.io/instance"))?;
        Some(format!("Argo CD's Application {}", clean(name)))
    };
    let helm = || {
        let name = annotation(metadata, "meta.helm.sh/release-name")?;
        Some(format!("the Helm release {}", clean(name)))
    };
    // Flux's releases are Helm's too, so it comes first.
    flux("helm", "HelmRelease")
        .or_else(|| flux("kustomize", "Kustomization"))
        .or_else(argo)
        .or_else(helm)
}

/// The writes to the spec since the object was created.
pub fn edits(metadata: &ObjectMeta) -> Vec<Edit> {
    let edit = |entry: &ManagedFieldsEntry| {
        let spec = entry.fields_v1.as_ref()?.0.get("f:spec")?;
        let at = time(&entry.time).unwrap_or_default();
        // The API server dates the creation twice, and the second may turn in between.
        ((at - created(metadata)).abs() > SECOND).then(|| Edit {
            by: clean(entry.manager.as_deref().unwrap_or_default()),
            at,
            fields: owned_fields(spec.get("f:template").unwrap_or(spec)),
        })
    };
    each(&metadata.managed_fields).filter_map(edit).collect()
}

/// The paths of the innermost fields, as `managedFields` marks them.
fn owned_fields(fields: &Value) -> Vec<String> {
    let named = fields.as_object().into_iter().flatten();
    let named =
        named.filter_map(|(key, inner)| Some((key.strip_prefix("f:")?, owned_fields(inner))));
    named
        .flat_map(|(name, inner)| {
            let below = |path: &String| clean(&format!("{name}.{path}"));
            match name {
                _ if inner.is_empty() => vec![clean(name)],
                // These lead to most fields, and so say nothing.
                "template" | "spec" => inner,
                _ => inner.iter().map(below).collect(),
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_owner_is_told_by_labels_and_annotations() {
        let helm = json!({"meta.helm.sh/release-name": "platform"});
        let flux =
            json!({"helm.toolkit.fluxcd.io/name": "k", "helm.toolkit.fluxcd.io/namespace": "flux"});
        let argo = json!({"argocd.argoproj.io/tracking-id": "k:apps/Deployment:a/b"});
        for (labels, annotations, expected) in [
            (json!({}), &helm, Some("the Helm release platform")),
            (flux, &helm, Some("Flux's HelmRelease flux/k")),
            (json!({}), &argo, Some("Argo CD's Application k")),
            (
                json!({"helm.sh/chart": "karpenter-1.6.5"}),
                &json!({}),
                None,
            ),
        ] {
            let metadata =
                from_value(json!({"labels": labels, "annotations": annotations})).unwrap();
            assert_eq!(owner(&metadata).as_deref(), expected);
        }
    }
}
