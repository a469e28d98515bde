//! The object that `why` is asked about, and what is read for it alone.

use crate::model::{Event, PendingPod, Trouble, Workload};

/// With the short names that kubectl has.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display, strum::VariantNames,
)]
#[strum(ascii_case_insensitive, serialize_all = "lowercase")]
pub enum Kind {
    #[strum(to_string = "pod", serialize = "po")]
    Pod,
    #[strum(to_string = "deployment", serialize = "deploy")]
    Deployment,
    #[strum(to_string = "replicaset", serialize = "rs")]
    ReplicaSet,
    #[strum(to_string = "statefulset", serialize = "sts")]
    StatefulSet,
    #[strum(to_string = "daemonset", serialize = "ds")]
    DaemonSet,
    Job,
    #[strum(to_string = "cronjob", serialize = "cj")]
    CronJob,
    NodePool,
    NodeClaim,
    #[strum(to_string = "node", serialize = "no")]
    Node,
}

impl Kind {
    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::NodePool | Self::NodeClaim | Self::Node)
    }
}

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("{kind}/{name}")]
pub struct Subject {
    pub kind: Kind,
    pub name: String,
    /// `None` for a kind that has none.
    pub namespace: Option<String>,
}

impl Subject {
    pub fn has(&self, pod: &PendingPod) -> bool {
        let Workload { name, kind, .. } = &pod.workload;
        match self.kind {
            Kind::Pod => pod.name == self.name,
            Kind::ReplicaSet => pod
                .name
                .rsplit_once('-')
                .is_some_and(|(set, _)| set == self.name),
            // Its Jobs are named after it, and after the minute.
            Kind::CronJob => name.rsplit_once('-').is_some_and(|(start, minute)| {
                kind == "job" && start == self.name && minute.parse::<u64>().is_ok()
            }),
            own => *name == self.name && (kind.is_empty() || *kind == own.to_string()),
        }
    }
}

/// What a pod or a workload says of itself.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// For a pod.
    pub phase: Option<String>,
    pub node: Option<String>,
    /// A container's reason to wait, such as `CrashLoopBackOff`, or a condition that says why there is no pod.
    pub trouble: Option<Trouble>,
    /// A workload's newest Warning Event. A `StatefulSet` or a Job says only there that it cannot create a pod.
    pub warning: Option<Event>,
}

/// What is read for the one pod that stands for a workload.
#[derive(Clone, Debug, Default)]
pub struct Details {
    /// From every source, and those of its volume claims too.
    pub events: Vec<Event>,
    /// A sentence for each: where it may be attached, or why it is not bound.
    pub volumes: Vec<String>,
    /// The nodes on which pods with its labels run. They are read only for a pod that has a node.
    pub sibling_nodes: Vec<String>,
}
