//! Pods that are Pending. Of a container only the requests are decoded, and so no setting or secret.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use k8s_openapi::api::core::v1 as core;
use kube::api::ObjectMeta;
use serde::Deserialize;

use super::trouble::{condition, trouble};
use super::workloads::placement;
use super::{Slim, as_name, created, each, label, time, word};
use crate::model::text::{clean_name, plain};
use crate::model::{Demands, NodeRequirement, PendingPod, PodState, Workload};

pub type PodObject = Slim<Wishes, core::PodStatus>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Wishes {
    pub node_name: Option<String>,
    affinity: Option<core::Affinity>,
    node_selector: Option<BTreeMap<String, String>>,
    tolerations: Option<Vec<core::Toleration>>,
    topology_spread_constraints: Vec<core::TopologySpreadConstraint>,
    containers: Vec<Container>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    resources: core::ResourceRequirements,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Volume {
    persistent_volume_claim: Option<core::PersistentVolumeClaimVolumeSource>,
}

/// `None` for a pod that is being deleted. `longest` bounds its text, and four times that its demands.
pub fn pod(pod: &PodObject, longest: usize) -> Option<PendingPod> {
    let (metadata, status) = (&pod.metadata, &pod.status);
    if metadata.deletion_timestamp.is_some() {
        return None;
    }
    let scheduled = condition(status, "PodScheduled").and_then(|it| time(&it.last_transition_time));
    let trouble = trouble(status, longest);
    let demands = demands(&pod.spec);
    Some(PendingPod {
        name: metadata.name.clone()?,
        uid: metadata.uid.clone()?,
        workload: workload(metadata)?,
        since: scheduled.unwrap_or(created(metadata)),
        state: state(pod, &trouble.reason, &demands),
        trouble,
        demands: (demands.size() <= longest * 4).then(|| Box::new(demands)),
    })
}

fn state(pod: &PodObject, reason: &str, demands: &Demands) -> PodState {
    if let Some(node) = &pod.spec.node_name {
        return PodState::OnNode(clean_name(node));
    }
    let mut owners = each(&pod.metadata.owner_references);
    let terms = &demands.placement.affinity;
    let shuns = |term: &Vec<NodeRequirement>| term.iter().any(NodeRequirement::shuns_karpenter);
    PodState::NotKarpenters(match reason {
        "SchedulingGated" => "it has a scheduling gate",
        reason if reason != "Unschedulable" => "no scheduler has found it unschedulable",
        _ if owners.any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node")) => {
            "a DaemonSet's pod, like a static one, needs room on its own node"
        }
        _ if pod.status.nominated_node_name.is_some() => {
            "the scheduler is making room for it on a node"
        }
        _ if !terms.is_empty() && terms.iter().all(shuns) => {
            "its affinity rules out Karpenter's nodes"
        }
        _ => return PodState::Unschedulable,
    })
}

fn demands(wishes: &Wishes) -> Demands {
    let requests = wishes
        .containers
        .iter()
        .flat_map(|it| it.resources.requests.iter().flatten());
    let affinity = wishes.affinity.clone().unwrap_or_default();
    let together = affinity
        .pod_affinity
        .and_then(|it| it.required_during_scheduling_ignored_during_execution);
    let apart = affinity
        .pod_anti_affinity
        .and_then(|it| it.required_during_scheduling_ignored_during_execution);
    let strict = wishes
        .topology_spread_constraints
        .iter()
        .filter(|it| it.when_unsatisfiable == "DoNotSchedule");
    let spreads = chain!(
        strict.map(|it| format!(
            "a skew of at most {} over {}",
            it.max_skew,
            plain(&it.topology_key)
        )),
        each(&together).map(|it| format!("the same {} as certain pods", plain(&it.topology_key))),
        each(&apart).map(|it| format!("another {} than certain pods", plain(&it.topology_key)))
    );
    let claims = wishes
        .volumes
        .iter()
        .filter_map(|it| it.persistent_volume_claim.as_ref());
    Demands {
        placement: placement(core::PodSpec {
            affinity: wishes.affinity.clone(),
            node_selector: wishes.node_selector.clone(),
            tolerations: wishes.tolerations.clone(),
            ..core::PodSpec::default()
        }),
        requests: requests
            .map(|(resource, amount)| format!("{resource} {}", amount.0))
            .collect_vec(),
        spreads: spreads.collect(),
        volume_claims: claims.map(|it| it.claim_name.clone()).collect(),
    }
}

/// A `ReplicaSet` goes by the name of its Deployment.
pub fn workload(metadata: &ObjectMeta) -> Option<Workload> {
    let (kind, name) = match (
        each(&metadata.owner_references).next(),
        &metadata.generate_name,
    ) {
        (Some(owner), _) => (owner.kind.as_str(), owner.name.as_str()),
        (None, Some(prefix)) => ("", prefix.trim_end_matches('-')),
        (None, None) => ("pod", metadata.name.as_deref()?),
    };
    let deployment = label(metadata, "pod-template-hash")
        .and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
    let (kind, name) = deployment.map_or((kind, name), |name| ("deployment", name));
    // An owner's name may be any text, and this one is shown outside quotation marks.
    Some(Workload {
        namespace: metadata.namespace.clone()?,
        name: as_name(name),
        kind: word(Some(kind.to_lowercase())),
    })
}
