//! Pods, Deployments and Nodes.

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;

use kube::api::{ListParams, PartialObjectMeta};

use super::slim::NODE_POOL;
use super::{installs, label, time, wiring};
use crate::model::text::clean;
use crate::model::time::Time;
use crate::model::{Deployment, Host, Pod, PoolNode, Settings, Taint, Toleration, Trouble};

const AGENT_POOL: &str = "kubernetes.azure.com/agentpool";
const IMAGE_VERSION: &str = "kubernetes.azure.com/node-image-version";

/// Selects the Nodes of AKS's own pools.
pub fn of_agent_pools() -> ListParams {
    ListParams::default().labels(&format!("{AGENT_POOL},{IMAGE_VERSION},!{NODE_POOL}"))
}

pub fn pool_node(node: &PartialObjectMeta<core::Node>) -> Option<PoolNode> {
    let metadata = &node.metadata;
    Some(PoolNode {
        pool: label(metadata, AGENT_POOL)?.to_owned(),
        image: label(metadata, IMAGE_VERSION)
            .filter(|image| !image.is_empty())?
            .to_owned(),
        created: time(metadata.creation_timestamp.as_ref()),
    })
}

/// `None` for a pod that has ended, and so holds nothing.
pub fn pod(pod: core::Pod, settings: &Settings) -> Option<Pod> {
    let status = pod.status.unwrap_or_default();
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return None;
    }
    let (spec, created) = (pod.spec?, time(pod.metadata.creation_timestamp.as_ref()));
    let ready = status
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.type_ == "Ready");
    let controller = wiring::controller(&spec, &settings.secret_name, &settings.secret_key)
        .map(|container| &container.name);
    let container = status
        .container_statuses
        .iter()
        .flatten()
        .find(|container| Some(&container.name) == controller);
    Some(Pod {
        name: pod.metadata.name?,
        uid: pod.metadata.uid?,
        created,
        ready: ready.is_some_and(|ready| ready.status == "True"),
        ready_changed: time(ready.and_then(|ready| ready.last_transition_time.as_ref()))
            .max(created),
        stops_at: pod.metadata.deletion_timestamp.map(|end| time(Some(&end))),
        restarted: container.is_some_and(|container| container.restart_count > 0),
        started: container.and_then(|container| {
            Some(time(
                container
                    .state
                    .as_ref()?
                    .running
                    .as_ref()?
                    .started_at
                    .as_ref(),
            ))
        }),
        trouble: trouble(&status),
        spec: wiring::karpenter_spec(&spec, None, &settings.secret_name, &settings.secret_key),
        node: spec.node_name,
        tolerations: spec
            .tolerations
            .into_iter()
            .flatten()
            .map(toleration)
            .collect(),
    })
}

fn trouble(status: &core::PodStatus) -> Option<Trouble> {
    let mut conditions = status.conditions.iter().flatten();
    if let Some(unscheduled) =
        conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable"))
    {
        return Some(Trouble::Unschedulable(clean(
            unscheduled.message.as_deref().unwrap_or_default(),
        )));
    }
    let containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten();
    containers
        .filter(|container| !container.ready)
        .find_map(|container| {
            let waiting = container.state.as_ref()?.waiting.as_ref();
            let reason = waiting
                .and_then(|waiting| waiting.reason.as_deref())
                .unwrap_or_default();
            let words = || Some(clean(&format!("{reason}: {}", waiting?.message.as_ref()?)));
            // Between two back-offs, a container that keeps crashing shows as terminated.
            let crashed_again = container.restart_count > 0
                && container
                    .state
                    .as_ref()?
                    .terminated
                    .as_ref()
                    .is_some_and(|end| end.exit_code != 0);
            match reason {
                "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
                    Some(Trouble::ImagePull(words().unwrap_or(reason.to_owned())))
                }
                _ if reason == "CrashLoopBackOff" || crashed_again => Some(Trouble::CrashLoop {
                    container: container.name.clone(),
                }),
                _ => words().map(Trouble::Waiting),
            }
        })
}

fn toleration(toleration: core::Toleration) -> Toleration {
    let any_value = toleration.operator.as_deref() == Some("Exists");
    Toleration {
        key: toleration.key.unwrap_or_default(),
        value: if any_value {
            None
        } else {
            Some(toleration.value.unwrap_or_default())
        },
        effect: toleration.effect.unwrap_or_default(),
    }
}

pub fn host(node: core::Node) -> Host {
    let spec = node.spec.unwrap_or_default();
    let conditions = node
        .status
        .and_then(|status| status.conditions)
        .unwrap_or_default();
    let taints = spec
        .taints
        .into_iter()
        .flatten()
        .filter(|taint| taint.effect != "PreferNoSchedule");
    Host {
        ready: conditions
            .iter()
            .any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        cordoned: spec.unschedulable == Some(true),
        deleting: node.metadata.deletion_timestamp.is_some(),
        taints: taints
            .map(|taint| Taint {
                key: taint.key,
                value: taint.value.unwrap_or_default(),
                effect: taint.effect,
            })
            .collect(),
    }
}

pub fn deployment(deployment: apps::Deployment, settings: &Settings) -> Option<Deployment> {
    let (spec, status) = (deployment.spec?, deployment.status.unwrap_or_default());
    let (wanted, updated) = (
        spec.replicas.unwrap_or(1),
        status.updated_replicas.unwrap_or(0),
    );
    let conditions = status.conditions.unwrap_or_default();
    let refused = conditions
        .iter()
        .find(|condition| condition.type_ == "ReplicaFailure" && condition.status == "True");
    let changes = conditions
        .iter()
        .map(|condition| time(condition.last_update_time.as_ref()));
    let labelled = label(&deployment.metadata, "app.kubernetes.io/version");
    Some(Deployment {
        spec: wiring::karpenter_spec(
            &spec.template.spec?,
            labelled,
            &settings.secret_name,
            &settings.secret_key,
        ),
        installer: installs::installer(&deployment.metadata),
        name: deployment.metadata.name?,
        create_failure: refused
            .map(|condition| clean(condition.message.as_deref().unwrap_or_default())),
        changed: changes.fold(
            time(deployment.metadata.creation_timestamp.as_ref()),
            Time::max,
        ),
        replicas: usize::try_from(wanted).unwrap_or(0),
        rolling_out: status.observed_generation < deployment.metadata.generation
            || updated < wanted
            || status.replicas.unwrap_or(0) > updated,
    })
}
