//! The cluster as AKS shows it: by its own pools' Nodes, and through Azure Resource Manager (ARM).

use serde::{Deserialize, Serialize};

use crate::model::time::Time;

/// AKS allows 100 pools.
pub const MOST_POOLS: usize = 100;

/// A Node of an AKS agent pool, as opposed to one of Karpenter's.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolNode {
    pub pool: String,
    pub image: String,
    pub created: Time,
}

/// One answer from ARM.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManagedCluster {
    /// When the request was sent.
    pub asked_at: Time,
    pub power: Power,
    pub pools: Vec<AgentPool>,
    pub rbac_disabled: bool,
    pub facts: ClusterFacts,
}

/// The part of that answer that bears on Karpenter's VMs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterFacts {
    pub name: Option<ClusterName>,
    /// The API server's names.
    pub hosts: Vec<String>,
    pub network: Network,
    pub unsupported_network: Vec<String>,
    pub ip_based_backend_pool: bool,
    /// Whether AKS runs Karpenter itself. Older API versions do not say.
    pub auto_provisioning: Option<bool>,
}

/// How `az aks` addresses the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterName {
    pub resource_group: String,
    pub name: String,
}

/// The settings on which Karpenter and the cluster must agree, in lower case. `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Network {
    pub plugin: Option<String>,
    /// `overlay`, or empty.
    pub plugin_mode: Option<String>,
    pub dataplane: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Power {
    Running,
    Stopped,
    Starting,
    /// Busy with something else, or in a state that this release does not know.
    #[default]
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AgentPool {
    pub name: String,
    pub image: Option<String>,
    pub activity: Activity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Idle,
    UpgradingImage,
    Busy,
}

/// Why a poll of ARM failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AzureFailure {
    pub why: String,
    pub remedy: String,
    /// Azure gave no answer, or a server error. A refusal is about joinkeeper, and says nothing of Karpenter.
    pub outage: bool,
}
