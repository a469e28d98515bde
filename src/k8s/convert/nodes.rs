//! Nodes.

use k8s_openapi::api::core::v1 as core;
use serde::de::IgnoredAny;

use super::status::Status;
use super::workloads::taints;
use super::{Slim, created, each, label};
use crate::model::text::LONGEST;
use crate::model::{Hearsay, Host, NODE_NAME, NODE_POOL, Node, PoolNode};

const AGENT_POOL: &str = "kubernetes.azure.com/agentpool";
const IMAGE_VERSION: &str = "kubernetes.azure.com/node-image-version";

/// Selects the Nodes of AKS's own pools.
pub fn of_agent_pools() -> String {
    format!("{AGENT_POOL},{IMAGE_VERSION},!{NODE_POOL}")
}

pub fn pool_node(Slim { metadata, .. }: Slim<IgnoredAny, IgnoredAny>) -> Option<PoolNode> {
    let image = label(&metadata, IMAGE_VERSION).filter(|image| !image.is_empty())?;
    Some(PoolNode {
        pool: label(&metadata, AGENT_POOL)?.to_owned(),
        image: image.to_owned(),
        created: created(&metadata),
    })
}

pub fn node(node: Slim<IgnoredAny, Status>) -> Option<Node> {
    let metadata = node.metadata;
    let status = node.status;
    let text = |key| label(&metadata, key).map(str::to_owned);
    let ready = status.get("Ready").cloned().unwrap_or_default();
    Some(Node {
        created: created(&metadata),
        deleting: metadata.deletion_timestamp.is_some(),
        pool: text(NODE_POOL),
        agent_pool: text(AGENT_POOL),
        region: text("topology.kubernetes.io/region"),
        kubelet: status.node_info.kubelet_version.parse().ok(),
        not_ready: (!ready.is_true()).then(|| Hearsay::new(&ready.message, LONGEST)),
        changed: ready.since_or(created(&metadata)),
        name: metadata.name?,
    })
}

pub fn host(node: core::Node) -> Host {
    let spec = node.spec.unwrap_or_default();
    let status = node.status.unwrap_or_default();
    let mut labels = node.metadata.labels.unwrap_or_default();
    labels.insert(NODE_NAME.to_owned(), node.metadata.name.unwrap_or_default());
    Host {
        labels,
        ready: each(&status.conditions)
            .any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        cordoned: spec.unschedulable == Some(true),
        deleting: node.metadata.deletion_timestamp.is_some(),
        taints: taints(spec.taints),
    }
}
