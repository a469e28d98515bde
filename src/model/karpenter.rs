//! Karpenter's pods and Deployment, cut down to what joinkeeper needs.

use crate::model::time::Time;
use crate::model::{ClusterName, Edit, Hearsay, Network, Placement, TokenValue, Version};

/// The variable that Karpenter reads its token from.
pub const TOKEN_VARIABLE: &str = "KUBELET_BOOTSTRAP_TOKEN";

/// A pod of Karpenter's that has not ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub replica_set: Option<String>,
    pub created: Time,
    pub ready: bool,
    /// When `ready` last changed.
    pub ready_changed: Time,
    /// Set once the pod is terminating: when its grace period ends.
    pub stops_at: Option<Time>,
    /// When Karpenter's container last started, by its node's clock. `None` if no start is reported.
    pub started: Option<Time>,
    /// How often it has started again. Each start reads the Secret anew.
    pub restarts: i32,
    pub trouble: Trouble,
    pub node: Option<String>,
    pub placement: Placement,
    pub spec: KarpenterSpec,
}

impl Pod {
    pub fn is_terminating(&self) -> bool {
        self.stops_at.is_some()
    }

    /// Its status can lag behind a container that already runs.
    pub fn is_starting(&self) -> bool {
        self.started.is_none() && self.node.is_some() && self.trouble.is_routine()
    }

    pub fn is_unschedulable(&self) -> bool {
        self.trouble.reason == "Unschedulable"
    }

    pub fn may_have_read_secret(&self) -> bool {
        self.spec.wiring == Wiring::Wired && (self.started.is_some() || self.node.is_some())
    }

    pub fn is_serving(&self) -> bool {
        self.ready && !self.is_terminating()
    }
}

/// Why a pod does not run, in the scheduler's or the kubelet's words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trouble {
    /// Such as `Unschedulable` or `CrashLoopBackOff`. Empty if none is given.
    pub reason: String,
    pub message: Hearsay,
    /// Empty unless it is about one container.
    pub container: String,
}

impl Trouble {
    /// Every pod passes through these.
    pub fn is_routine(&self) -> bool {
        ["", "ContainerCreating", "PodInitializing"].contains(&self.reason.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployment {
    pub name: String,
    pub replicas: usize,
    pub rolling_out: bool,
    /// Why its pods cannot be created, as when a webhook or a quota refuses them.
    pub create_failure: Option<String>,
    /// The latest change of its conditions, or its creation.
    pub changed: Time,
    /// The tool that would undo a change by hand, such as `Flux's HelmRelease a/b`.
    pub owner: Option<String>,
    pub edits: Vec<Edit>,
    pub spec: KarpenterSpec,
}

/// Karpenter's settings, from a pod's spec or a Deployment's template.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KarpenterSpec {
    /// The name of Karpenter's own container.
    pub container: String,
    pub wiring: Wiring,
    /// Places that would give the token instead, if they have it; the first wins. Only reading them tells.
    pub references: Vec<Reference>,
    /// Likewise for `PROVISION_MODE`.
    pub mode_references: Vec<Reference>,
    /// The Azure provider's.
    pub version: Option<Version>,
    /// AKS writes the VM's start-up script, so the provider's age does not bear on the kubelet.
    pub aks_bootstraps: bool,
    pub endpoint_host: Option<String>,
    pub cluster_name: Option<ClusterName>,
    pub region: Option<String>,
    pub network: Network,
    pub network_policy: Option<String>,
    pub kubelet_client_id: Option<String>,
    /// Every replica is then active.
    pub leader_election_off: bool,
}

/// A key of a Secret or `ConfigMap` in Karpenter's namespace, other than the target Secret's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("key {key} of {kind} {name}")]
pub struct Reference {
    pub kind: ReferenceKind,
    pub name: String,
    pub key: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum ReferenceKind {
    Secret,
    ConfigMap,
}

/// Where Karpenter gets its token from. It is shown after the token.
#[derive(Clone, Debug, Default, PartialEq, derive_more::Display)]
pub enum Wiring {
    /// From the target Secret. Only such a pod is ever restarted.
    #[display("from the Secret")]
    Wired,
    /// It is typed into the spec, as the stock install does it.
    #[display("typed into its settings")]
    Literal { value: TokenValue, in_flag: bool },
    /// From another Secret or a `ConfigMap`, which has had this value since `written` at the latest.
    #[display("from {source}")]
    Referenced {
        source: Reference,
        value: TokenValue,
        written: Time,
    },
    /// From a place that could not be read, described here, so it may be any token.
    #[display("from {_0}")]
    Elsewhere(String),
    #[default]
    #[display("since {TOKEN_VARIABLE} is not set")]
    Unset,
    #[display("since its PROVISION_MODE needs none")]
    Unused,
}

impl Wiring {
    /// What a new pod would get, if that is known and does not come from the target Secret.
    pub fn outside_value(&self) -> Option<&TokenValue> {
        match self {
            Self::Literal { value, .. } | Self::Referenced { value, .. } => Some(value),
            _ => None,
        }
    }
}
