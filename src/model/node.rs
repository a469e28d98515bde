//! Nodes, as far as they bear on Karpenter's.

use crate::model::time::Time;
use crate::model::{Hearsay, Version};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub created: Time,
    pub deleting: bool,
    /// Its `NodePool`. Karpenter labels a Node as it registers it.
    pub pool: Option<String>,
    /// Its pool, if it is one of AKS's own.
    pub agent_pool: Option<String>,
    pub region: Option<String>,
    pub kubelet: Option<Version>,
    /// What is said of it while it is not ready.
    pub not_ready: Option<Hearsay>,
    /// When it last became ready, or ceased to be.
    pub changed: Time,
}
