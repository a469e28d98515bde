//! What forbids stopping a Karpenter pod whose token may work. No delay overrides this.
//!
//! The findings ask the same question before they advise anyone to delete a pod.

use std::collections::BTreeSet;

use crate::keep::assess::facts::Assessment;
use crate::keep::assess::pod::AssessedPod;
use crate::model::Pod;
use crate::model::text::clean;
use crate::model::time::MINUTE;

/// Why stopping the pod could leave the cluster with no Karpenter.
///
/// Shown as the end of "joinkeeper waits for ...". Of pods that must all wait, the one with the first is reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Obstacle {
    /// The pod's own node, the one place where it is known to fit, could not take its replacement.
    #[display("node {name}, which {state}, to be able to take the replacement")]
    Node { name: String, state: String },
    #[display("Karpenter's other pods to be ready ({_0} is not)")]
    UnreadyPeer(String),
    #[display("Karpenter's other pods to be there")]
    MissingPeer,
}

/// `None` also for a pod that no VM can join through, since stopping it loses nothing.
pub fn obstacle(facts: &Assessment, pod: &AssessedPod) -> Option<Obstacle> {
    if pod.holds_only_dead {
        return None;
    }
    // Expiry would force the replacement whatever the peers do, and by then it would cost the VMs that are booting.
    if pod.holds_only_ending {
        return by_node(facts, pod);
    }
    by_node(facts, pod).or_else(|| by_peers(facts, pod))
}

/// The Nodes that `obstacle` will ask about. A sure repair needs none, and must not wait for one.
pub fn nodes_to_check(facts: &Assessment) -> BTreeSet<String> {
    let protected = facts
        .staying_pods()
        .filter(|pod| pod.stale && !pod.holds_only_dead);
    protected.filter_map(|pod| pod.node.clone()).collect()
}

fn by_node(facts: &Assessment, pod: &Pod) -> Option<Obstacle> {
    let name = pod.node.clone()?;
    let state = match facts.snapshot.hosts.get(&name) {
        Some(Err(_)) | None => "could not be read".to_owned(),
        Some(Ok(None)) => "is gone".to_owned(),
        Some(Ok(Some(host))) => clean(&pod.placement.refusal_by(host)?),
    };
    Some(Obstacle::Node { name, state })
}

fn by_peers(facts: &Assessment, pod: &AssessedPod) -> Option<Obstacle> {
    let Ok(deployments) = &facts.snapshot.deployments else {
        return Some(Obstacle::MissingPeer);
    };
    let peers = || facts.staying_pods().filter(|other| other.uid != pod.uid);
    // The first replacement is the canary. Two stale pods that are both unready do not wait for each other.
    // One whose start is not reported yet may be ready.
    let may_be_ready = pod.ready || pod.is_starting();
    // One that has long had no node never will be. Waiting for it would leave a doubt about a dead token for good.
    let is_hopeless = |peer: &Pod| {
        pod.may_hold_ending && peer.is_unschedulable() && facts.now - peer.created >= MINUTE
    };
    let mut unready = peers().filter(|peer| !peer.ready && !is_hopeless(peer));
    if let Some(peer) = unready.find(|peer| may_be_ready || !peer.stale) {
        return Some(Obstacle::UnreadyPeer(peer.name.clone()));
    }
    let wanted: usize = deployments
        .iter()
        .map(|deployment| deployment.replicas)
        .sum();
    (peers().count() + 1 < wanted).then_some(Obstacle::MissingPeer)
}
