//! What it takes to account for every join: the certificate requests, the claims that are gone, and a closer look.

use std::collections::BTreeMap;

use crate::model::JoinStage;
use crate::model::time::{HOUR, Span, Time, after};

/// Stands for the node in a request whose subject is not that of a kubelet.
pub const NO_NODE: &str = "(no node name)";

/// How long after its claim has gone a VM may still ask for a certificate.
const LINGER: Span = Span::minutes(5);
/// As many as AKS allows nodes in a cluster.
const MOST_DEPARTURES: usize = 5000;

/// A request for a kubelet's first certificate (a CSR).
#[derive(Clone, Debug, PartialEq)]
pub struct JoinRequest {
    pub node: String,
    /// Empty if it was made with no bootstrap token, as under secure TLS bootstrapping.
    pub token_id: String,
    pub created: Time,
    /// Pending, denied or issued.
    pub stage: JoinStage,
}

impl JoinRequest {
    pub fn is_issued(&self) -> bool {
        self.stage == JoinStage::Issued
    }
}

/// The VMs whose claims were seen to go in the last hour.
#[derive(Clone, Debug, Default)]
pub struct Departures {
    vms: BTreeMap<String, Time>,
    /// No claim that could explain a later request has gone unseen. `None` while claims are not watched.
    complete_after: Option<Time>,
}

impl Departures {
    pub fn watch_began(&mut self, now: Time) {
        self.complete_after = Some(now);
    }

    pub fn watch_ended(&mut self) {
        self.complete_after = None;
    }

    pub fn add(&mut self, vms: impl IntoIterator<Item = String>, now: Time) {
        self.vms.extend(vms.into_iter().map(|vm| (vm, now)));
        let forget_until = if self.vms.len() > MOST_DEPARTURES {
            now
        } else {
            after(now, -HOUR)
        };
        self.vms.retain(|_, gone| *gone > forget_until);
        self.complete_after = self
            .complete_after
            .map(|time| time.max(after(forget_until, LINGER)));
    }

    pub fn explain(&self, request: &JoinRequest) -> bool {
        self.vms
            .get(&request.node)
            .is_some_and(|&gone| request.created <= after(gone, LINGER))
    }

    /// Whether a claim for this request, if there was one and it is gone, would be among these.
    pub fn cover(&self, request: &JoinRequest) -> bool {
        self.complete_after
            .is_some_and(|time| request.created > time)
    }
}

/// A request made with an own token that the watches alone do not explain.
#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    pub uid: String,
    pub request: JoinRequest,
    /// A claim is known to exist for its node.
    pub claimed: bool,
}

/// What fresh reads showed about some doubts. A watch can lag, so nothing is reported on its word alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inquiry {
    pub at: Time,
    pub doubts: Vec<Doubt>,
    /// Since when each of their Nodes has existed and been ready, for those that are ready.
    pub ready_since: BTreeMap<String, Time>,
}
