//! Karpenter's pods and Deployment, and what any pod asks of its node.

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;

use super::trouble::{condition, has_ended, trouble};
use super::{created, each, installs, label, time, wiring};
use crate::model::text::{clean, clean_name};
use crate::model::time::Time;
use crate::model::{Deployment, NodeRequirement, Placement, Pod, Settings, Taint, Toleration};

/// The scheduler gives a reason for each kind of node, and any of them may matter.
const LONGEST_TROUBLE: usize = 2000;

/// `None` for a pod that has ended, and so holds nothing.
pub fn pod(pod: core::Pod, settings: &Settings) -> Option<Pod> {
    let status = pod.status.unwrap_or_default();
    if has_ended(&status) {
        return None;
    }
    let spec = pod.spec?;
    let created = created(&pod.metadata);
    let ready = condition(&status, "Ready");
    let ready_changed = ready.and_then(|ready| time(&ready.last_transition_time));
    let karpenter = wiring::karpenter_spec(&spec, None, settings);
    let container = each(&status.container_statuses).find(|it| it.name == karpenter.container);
    let is_running = status.phase.as_deref() == Some("Running");
    let owner = each(&pod.metadata.owner_references).find(|owner| owner.kind == "ReplicaSet");
    Some(Pod {
        replica_set: owner.map(|owner| clean_name(&owner.name)),
        name: pod.metadata.name?,
        uid: pod.metadata.uid?,
        created,
        ready: ready.is_some_and(|ready| ready.status == "True"),
        ready_changed: ready_changed.unwrap_or_default().max(created),
        stops_at: time(&pod.metadata.deletion_timestamp),
        restarts: container.map_or(0, |container| container.restart_count),
        started: match container {
            Some(container) => last_start(container),
            None => is_running.then_some(created),
        },
        trouble: trouble(&status, LONGEST_TROUBLE),
        spec: karpenter,
        node: spec.node_name.clone(),
        placement: placement(spec),
    })
}

fn last_start(container: &core::ContainerStatus) -> Option<Time> {
    let mut states = container.state.iter().chain(&container.last_state);
    states.find_map(|state| match &state.running {
        Some(running) => time(&running.started_at),
        None => time(&state.terminated.as_ref()?.started_at),
    })
}

pub fn requirement(it: &core::NodeSelectorRequirement) -> NodeRequirement {
    NodeRequirement {
        key: it.key.clone(),
        operator: it.operator.clone(),
        values: it.values.clone().unwrap_or_default(),
    }
}

/// Those that keep a new pod away.
pub fn taints(all: Option<Vec<core::Taint>>) -> Vec<Taint> {
    let taints = all.into_iter().flatten().map(|taint| Taint {
        key: taint.key,
        value: taint.value.unwrap_or_default(),
        effect: taint.effect,
    });
    taints
        .filter(|it| it.effect != "PreferNoSchedule")
        .collect()
}

pub fn placement(spec: core::PodSpec) -> Placement {
    let term = |term: &core::NodeSelectorTerm| {
        let all = each(&term.match_expressions).chain(each(&term.match_fields));
        all.map(requirement).collect()
    };
    let of_nodes = spec
        .affinity
        .and_then(|it| it.node_affinity)
        .unwrap_or_default();
    let required = of_nodes
        .required_during_scheduling_ignored_during_execution
        .unwrap_or_default();
    let preferred = each(&of_nodes.preferred_during_scheduling_ignored_during_execution);
    let heaviest = preferred.rev().max_by_key(|it| it.weight);
    let preferences: Vec<_> = heaviest.map(|it| term(&it.preference)).unwrap_or_default();
    let selected = spec.node_selector.iter().flatten();
    Placement {
        prefers_no_pool: preferences.iter().any(NodeRequirement::shuns_karpenter),
        tolerations: each(&spec.tolerations).map(toleration).collect(),
        node_selector: selected
            .map(|(key, value)| NodeRequirement::equals(key, value))
            .collect(),
        affinity: required.node_selector_terms.iter().map(term).collect(),
    }
}

fn toleration(toleration: &core::Toleration) -> Toleration {
    let any_value = toleration.operator.as_deref() == Some("Exists");
    Toleration {
        key: toleration.key.clone().unwrap_or_default(),
        value: (!any_value).then(|| toleration.value.clone().unwrap_or_default()),
        effect: toleration.effect.clone().unwrap_or_default(),
    }
}

pub fn deployment(deployment: apps::Deployment, settings: &Settings) -> Option<Deployment> {
    let (spec, status) = (deployment.spec?, deployment.status.unwrap_or_default());
    let wanted = spec.replicas.unwrap_or(1);
    let updated = status.updated_replicas.unwrap_or(0);
    let refused = each(&status.conditions)
        .find(|condition| condition.type_ == "ReplicaFailure" && condition.status == "True");
    let changes =
        each(&status.conditions).filter_map(|condition| time(&condition.last_update_time));
    let labelled = label(&deployment.metadata, "app.kubernetes.io/version");
    Some(Deployment {
        spec: wiring::karpenter_spec(&spec.template.spec?, labelled, settings),
        owner: installs::owner(&deployment.metadata),
        edits: installs::edits(&deployment.metadata),
        create_failure: refused
            .map(|condition| clean(condition.message.as_deref().unwrap_or_default())),
        changed: changes.fold(created(&deployment.metadata), Time::max),
        name: deployment.metadata.name?,
        replicas: usize::try_from(wanted).unwrap_or(0),
        rolling_out: status.observed_generation < deployment.metadata.generation
            || updated < wanted
            || status.replicas.unwrap_or(0) > updated,
    })
}
