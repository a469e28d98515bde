//! Karpenter's `NodeClaim`s.

use serde::Deserialize;

use super::status::{Condition, Status};
use super::{Slim, created, label};
use crate::model::text::{clean, clean_name};
use crate::model::time::Time;
use crate::model::{Claim, NODE_POOL, Step};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimSpec {
    node_class_ref: ClassReference,
}

#[derive(Default, Deserialize)]
#[serde(default)]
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
pub fn claim(claim: Slim<ClaimSpec, Status>) -> Option<Claim> {
    claim.spec.azure_class()?;
    let metadata = claim.metadata;
    let status = claim.status;
    let created = created(&metadata);
    let since = |condition: &Condition| condition.since_or(created);
    let began = status.conditions().map(since).fold(created, Time::min);
    let launched = status.if_true("Launched").map(since);
    let registered = status.if_true("Registered").map(since);
    let (step, awaited, step_began) = match (launched, registered) {
        (_, Some(at)) => (Step::Node, "Initialized", at),
        (Some(at), None) => (Step::Join, "Registered", at),
        (None, None) => (Step::Launch, "Launched", began),
    };
    // Such as Launched=False, with Azure's error. A Node that is not initialized takes no pods, whatever the reason.
    let is_amiss = |it: &&Condition| {
        let is_routine = ["", "AwaitingReconciliation", "NodeNotFound"].contains(&&*it.reason);
        !it.is_true() && (step == Step::Node || !is_routine)
    };
    let amiss = status.get(awaited).filter(is_amiss);
    let remark = |condition: &Condition| Box::new(condition.remark(created));
    let text = |key| label(&metadata, key).unwrap_or_default().to_owned();
    // A gallery image's id is long; its last parts name the image and the version.
    let id = status.image_id.as_str();
    let image = id.rsplit_once("/images/").map_or(id, |(_, name)| name);
    let has_id = step == Step::Join && !status.provider_id.is_empty();
    Some(Claim {
        name: metadata.name.clone()?,
        pool: text(NODE_POOL),
        created,
        began,
        step,
        step_began: match amiss {
            // The condition is older than the Node, unless a reboot has reset it.
            Some(unusable) if step == Step::Node => since(unusable).max(step_began),
            _ => step_began,
        },
        remark: amiss.map(remark),
        launched,
        registered,
        deleting: metadata.deletion_timestamp.is_some(),
        disrupted: status.if_true("DisruptionReason").is_some(),
        drift: status.if_true("Drifted").map(remark),
        image: clean(image),
        size: text("node.kubernetes.io/instance-type"),
        zone: text("topology.kubernetes.io/zone"),
        has_gpu: !["", "0"].contains(&&*text("karpenter.azure.com/sku-gpu-count")),
        provider_id: has_id.then(|| provider_key(&status.provider_id)),
        node: status.node_name.as_deref().map(clean_name),
    })
}

/// Azure's ids differ in letter case from one writer to the next.
fn provider_key(id: &str) -> String {
    let start: String = id.chars().take(512).collect();
    start.to_ascii_lowercase()
}
