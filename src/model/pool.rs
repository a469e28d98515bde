//! Karpenter's `NodePool`s, and the `AKSNodeClass`es that they refer to.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::model::time::Time;
use crate::model::{Edit, NODE_POOL, NodeRequirement, Remark, Taint, Version};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pool {
    pub name: String,
    pub class: String,
    /// Karpenter has seen it, and is new enough to give it the condition `Ready`.
    pub has_status: bool,
    pub unready: Option<Remark>,
    /// Those of its template, and one for each of its labels.
    pub requirements: Vec<NodeRequirement>,
    pub taints: Vec<Taint>,
    pub limits: Vec<Limit>,
    /// Set for a static pool, which keeps this many nodes and makes none for pods.
    pub replicas: Option<usize>,
    /// This and the next are the condition `NodeRegistrationHealthy`: what it remembers of claims that are gone.
    pub has_made_nodes: bool,
    pub first_failure: Option<Remark>,
    pub spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeClass {
    pub name: String,
    pub unready: Option<Remark>,
    /// The version that new VMs get.
    pub kubernetes_version: Option<Version>,
    pub spec: Spec,
}

/// A spec with no field singled out, so that a comparison finds one that nobody thought of.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    /// Each value, by a path such as `kubelet.cpuManagerPolicy`.
    pub fields: BTreeMap<String, String>,
    pub created: Time,
    pub edits: Vec<Edit>,
    /// The tool that would undo a change by hand.
    pub owner: Option<String>,
}

/// One entry of a pool's `limits`, with the quantities as Karpenter writes them.
#[derive(Clone, Debug, PartialEq, Serialize, derive_more::Display)]
#[display("{used} of {allowed} {resource}")]
pub struct Limit {
    pub resource: String,
    pub used: String,
    pub allowed: String,
    /// The same two as numbers, if they can be read.
    #[serde(skip)]
    pub amounts: Option<(f64, f64)>,
}

impl Pool {
    /// Its requirements in words, but for the label that every pool gives.
    pub fn allows(&self) -> String {
        let mut own = self.requirements.iter().filter(|it| it.key != NODE_POOL);
        match own.join(", ").as_str() {
            "" => "any size".to_owned(),
            words => words.to_owned(),
        }
    }

    /// Its owner has switched it off. A limit of no GPUs, say, still allows nodes.
    pub fn is_parked(&self) -> bool {
        let forbids_all = |limit: &Limit| {
            limit.amounts.is_some_and(|(_, allowed)| allowed == 0.0)
                && ["cpu", "memory", "nodes"].contains(&limit.resource.as_str())
        };
        self.replicas == Some(0) || self.limits.iter().any(forbids_all)
    }

    /// Whether some limit has no room left for this share of what is used. A static pool needs none.
    pub fn lacks_room_for(&self, share: f64) -> bool {
        let mut amounts = self.limits.iter().filter_map(|limit| limit.amounts);
        self.replicas.is_none()
            && amounts.any(|(used, allowed)| {
                allowed > 0.0 && (used >= allowed || used * (1.0 + share) > allowed)
            })
    }
}
