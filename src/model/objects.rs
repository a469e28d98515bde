//! All that the diagnosis reads from a cluster. None of it is a Secret.

use std::sync::Arc;

use crate::model::time::Time;
use crate::model::{
    ApiResult, Claim, Deployment, Event, Failure, JoinRequest, Listed, LogLine, Node, NodeClass,
    PendingPod, Pod, Pool, Snapshot, Version,
};

/// Cheap to clone. A kind that has not been read is pending.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub karpenter_pods: Listed<Pod>,
    pub deployments: Listed<Deployment>,
    /// Since when the operator has seen none of those pods ready. One may follow another, and each be new.
    pub none_ready_since: Option<Time>,
    pub pools: Listed<Pool>,
    pub classes: Listed<NodeClass>,
    pub claims: Listed<Claim>,
    pub requests: Listed<JoinRequest>,
    pub nodes: Listed<Node>,
    /// Karpenter's Events about its claims and pools. They are in the namespace `default`, which no tenant should have.
    pub cluster_events: Listed<Event>,
    /// Tenants write these, and can forge the next.
    pub pods: Listed<PendingPod>,
    pub pod_events: Listed<Event>,
    pub setup: Setup,
    /// The errors at the end of Karpenter's log, oldest first. Only a command reads them, with its caller's right.
    pub log: Vec<LogLine>,
}

/// What seldom changes. Each part only adds detail, so one that cannot be read is left empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    pub server_version: Option<Version>,
    /// The API server's hosts, by `kube-public/cluster-info`.
    pub hosts: Vec<String>,
    /// The host at which joinkeeper itself reaches it.
    pub own_host: Option<String>,
    pub has_calico: bool,
}

/// How one kind's read went.
pub struct Read<'a> {
    pub failure: Option<&'a Failure>,
    pub left_out: Option<&'a Failure>,
    /// Without it there is no yes. Otherwise findings only have less detail.
    pub is_needed: bool,
}

impl Objects {
    /// For a command, whose keeper's pass has read Karpenter's pods and Deployment already.
    pub fn with_karpenter(self, snapshot: &Snapshot) -> Self {
        fn listed<T: Clone>(read: &ApiResult<Vec<T>>, name: fn(&T) -> &String) -> Listed<T> {
            let by_name =
                |all: Vec<T>| Arc::new(all.into_iter().map(|it| (name(&it).clone(), it)).collect());
            read.clone().map(by_name).into()
        }
        Self {
            karpenter_pods: listed(&snapshot.pods, |pod| &pod.name),
            deployments: listed(&snapshot.deployments, |deployment| &deployment.name),
            ..self
        }
    }

    pub fn reads(&self) -> [Read<'_>; 10] {
        fn read<T>(listed: &Listed<T>, is_needed: bool) -> Read<'_> {
            Read {
                failure: listed.failure.as_ref(),
                left_out: listed.left_out.as_ref(),
                is_needed,
            }
        }
        [
            read(&self.karpenter_pods, true),
            read(&self.deployments, true),
            read(&self.pools, true),
            read(&self.classes, true),
            read(&self.claims, true),
            read(&self.requests, false),
            read(&self.nodes, false),
            read(&self.cluster_events, true),
            read(&self.pods, true),
            read(&self.pod_events, true),
        ]
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.reads().into_iter().filter_map(|read| read.failure)
    }
}
