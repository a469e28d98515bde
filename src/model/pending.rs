//! Pods that are Pending. A tenant has written all of this.

use crate::model::time::Time;
use crate::model::{Placement, Trouble};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PendingPod {
    pub name: String,
    pub uid: String,
    pub workload: Workload,
    pub since: Time,
    pub state: PodState,
    pub trouble: Trouble,
    /// `None` if they are too large to keep. No pool is then ruled out, or blamed.
    pub demands: Option<Box<Demands>>,
}

/// A Deployment or other owner of pods, or else a pod by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{namespace}/{name}")]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    /// In lower case. Empty if the pod only has a generated name.
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum PodState {
    /// The scheduler has found no node for it, so it is Karpenter's to make one.
    #[default]
    Unschedulable,
    /// Karpenter makes no node for it, for this reason.
    NotKarpenters(&'static str),
    /// It has this node, and the kubelet has not started it.
    OnNode(String),
}

/// What a pod asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demands {
    pub placement: Placement,
    /// Its containers' requests, such as `cpu 4`.
    pub requests: Vec<String>,
    /// Its rules for keeping apart from other pods, or with them, in words.
    pub spreads: Vec<String>,
    pub volume_claims: Vec<String>,
}

impl Demands {
    /// About the bytes that it takes.
    pub fn size(&self) -> usize {
        let Placement {
            tolerations,
            node_selector,
            affinity,
            ..
        } = &self.placement;
        let tolerated = tolerations
            .iter()
            .flat_map(|it| it.value.iter().chain([&it.key]));
        let required = itertools::chain(node_selector, affinity.iter().flatten())
            .flat_map(|it| it.values.iter().chain([&it.key]));
        let others = [&self.requests, &self.spreads, &self.volume_claims]
            .into_iter()
            .flatten();
        let texts = itertools::chain!(tolerated, required, others);
        texts.map(|text| text.len() + 64).sum::<usize>() + affinity.len() * 64
    }
}
