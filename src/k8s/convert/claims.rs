//! Karpenter's `NodeClaim`s.

use kube::api::ObjectMeta;
use serde::Deserialize;

use super::launch_error::launch_error;
use super::status::{Condition, Status};
use super::{Slim, created, label};
use crate::model::text::{clean, clean_name};
use crate::model::time::Time;
use crate::model::{Claim, ClaimPhase, NODE_POOL, Remark, VmKind};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimSpec {
    node_class_ref: ClassReference,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ClassReference {
    kind: String,
    name: String,
}

impl ClaimSpec {
    /// The name of its `AKSNodeClass`. `v1beta1` allows a reference by name alone.
    pub fn azure_class(&self) -> Option<&str> {
        let ClassReference { kind, name } = &self.node_class_ref;
        matches!(kind.as_str(), "AKSNodeClass" | "").then_some(name)
    }
}

/// `None` for another provider's claim.
pub fn claim(
    Slim {
        metadata,
        spec,
        status,
    }: Slim<ClaimSpec, Status>,
) -> Option<Claim> {
    spec.azure_class()?;
    let metadata = &metadata;
    let created = created(metadata);
    let since = |condition: &Condition| condition.since_or(created);
    let remark = |condition: &Condition, since| {
        Box::new(Remark {
            since,
            reason: clean(&condition.reason),
            message: clean(&condition.message),
        })
    };
    let phase = match (status.get("Registered"), status.get("Launched")) {
        (Some(registered), _) if registered.is_true() => ClaimPhase::Registered {
            at: since(registered),
        },
        (_, Some(launched)) if launched.is_true() => ClaimPhase::Launched {
            at: since(launched),
            provider_id: provider_key(&status.provider_id),
        },
        (_, Some(launched))
            if !matches!(launched.reason.as_str(), "" | "AwaitingReconciliation") =>
        {
            ClaimPhase::LaunchFailed(launch_error(&launched.reason, &launched.message))
        }
        _ => ClaimPhase::Launching,
    };
    let unusable = match (&phase, status.get("Initialized")) {
        (ClaimPhase::Registered { at }, Some(initialized)) if !initialized.is_true() => {
            // The condition is older than the Node, unless a reboot has reset it.
            Some(remark(initialized, since(initialized).max(*at)))
        }
        _ => None,
    };
    // A gallery image's id is long; its last parts name the image and the version.
    let id = status.image_id.as_str();
    let image = id.rsplit_once("/images/").map_or(id, |(_, name)| name);
    Some(Claim {
        name: metadata.name.clone()?,
        pool: label(metadata, NODE_POOL).unwrap_or_default().to_owned(),
        created,
        launched: status.get("Launched").filter(|it| it.is_true()).map(since),
        deleting: metadata.deletion_timestamp.is_some(),
        disrupted: status
            .get("DisruptionReason")
            .is_some_and(Condition::is_true),
        image: clean(image),
        began: status.conditions().map(since).fold(created, Time::min),
        vm: vm_kind(metadata),
        not_registered: status
            .get("Registered")
            .filter(|it| {
                !it.is_true()
                    && !matches!(
                        it.reason.as_str(),
                        "NodeNotFound" | "AwaitingReconciliation"
                    )
            })
            .map(|it| clean(&format!("{}: {}", it.reason, it.message))),
        drift: status
            .get("Drifted")
            .filter(|it| it.is_true())
            .map(|it| remark(it, since(it))),
        phase,
        node: status.node_name.as_deref().map(clean_name),
        unusable,
    })
}

fn vm_kind(metadata: &ObjectMeta) -> VmKind {
    let text = |key| label(metadata, key).unwrap_or_default().to_owned();
    VmKind {
        has_gpu: label(metadata, "karpenter.azure.com/sku-gpu-count")
            .is_some_and(|count| count != "0"),
        size: text("node.kubernetes.io/instance-type"),
        zone: text("topology.kubernetes.io/zone"),
    }
}

/// Azure's ids differ in letter case from one writer to the next.
fn provider_key(id: &str) -> String {
    let start: String = id.chars().take(512).collect();
    start.to_ascii_lowercase()
}
