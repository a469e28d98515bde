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
    pub has_calico: bool,
}

impl Objects {
    /// For a command, whose keeper's pass has read Karpenter's pods and Deployment already.
    pub fn with_karpenter(self, snapshot: &Snapshot) -> Self {
        fn listed<T: Clone>(read: &ApiResult<Vec<T>>, name: fn(&T) -> &String) -> Listed<T> {
            let entry = |it: T| (name(&it).clone(), Arc::new(it));
            let by_name = |all: Vec<T>| Arc::new(all.into_iter().map(entry).collect());
            read.clone().map(by_name).into()
        }
        Self {
            karpenter_pods: listed(&snapshot.pods, |pod| &pod.name),
            deployments: listed(&snapshot.deployments, |deployment| &deployment.name),
            ..self
        }
    }

    /// Each kind's failure, and why some of it is left out.
    fn reads(&self) -> [(Option<&Failure>, Option<&Failure>); 10] {
        fn read<T>(listed: &Listed<T>) -> (Option<&Failure>, Option<&Failure>) {
            (listed.failure.as_ref(), listed.left_out.values().next())
        }
        [
            read(&self.karpenter_pods),
            read(&self.deployments),
            read(&self.pools),
            read(&self.classes),
            read(&self.claims),
            read(&self.requests),
            read(&self.nodes),
            read(&self.cluster_events),
            read(&self.pods),
            read(&self.pod_events),
        ]
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.reads().into_iter().filter_map(|(failure, _)| failure)
    }

    pub fn left_out(&self) -> impl Iterator<Item = &Failure> {
        self.reads().into_iter().filter_map(|(_, why)| why)
    }

    /// All that a yes takes has been read. Without CSRs or Nodes, findings only have less detail.
    pub fn suffice(&self) -> bool {
        let others = [
            &self.karpenter_pods.failure,
            &self.deployments.failure,
            &self.classes.failure,
            &self.cluster_events.failure,
            &self.pods.failure,
            &self.pod_events.failure,
        ];
        self.pools.is_whole() && self.claims.is_whole() && others.into_iter().all(Option::is_none)
    }
}
