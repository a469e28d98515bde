//! Each pool and each waiting workload in a line, for tables, metrics and Events. The field names are a public interface.

use serde::Serialize;

use super::input::Presence;
use super::pools::{Block, JudgedPool, State};
use super::steps::never_seen;
use super::workloads::{Cause, Diagnosis, Waiting};
use crate::model::time::Time;
use crate::model::{Holds, Limit, Step};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolRow {
    pub name: String,
    pub usable: bool,
    /// `usable`, or why not.
    pub state: String,
    pub nodes: usize,
    pub ready_nodes: usize,
    pub limits: Vec<Limit>,
    pub last_join: Option<Time>,
}

#[derive(Debug, Serialize)]
pub struct WaitingRow {
    pub namespace: String,
    pub workload: String,
    pub pods: usize,
    pub since: Time,
    /// `None` if it is not known yet.
    pub step: Option<Step>,
    pub why: String,
    #[serde(skip)]
    pub is_held_up: bool,
    /// The name and UID of its oldest pod, if the cause is one that Karpenter's own Event does not give.
    #[serde(skip)]
    pub pod_to_tell: Option<(String, String)>,
}

impl Diagnosis<'_> {
    pub fn pool_rows(&self) -> Vec<PoolRow> {
        self.judged
            .iter()
            .map(|it| PoolRow::new(self, it))
            .collect()
    }

    pub fn waiting_rows(&self) -> Vec<WaitingRow> {
        self.waiting
            .iter()
            .map(|it| WaitingRow::new(self, it))
            .collect()
    }
}

impl PoolRow {
    pub fn new(diagnosis: &Diagnosis, pool: &JudgedPool) -> Self {
        let obstacle = obstacle(diagnosis, pool);
        let has_bad_nodes =
            pool.live.iter().any(|it| it.has_failed()) || !pool.dead_nodes(diagnosis).is_empty();
        let registered = pool.live.iter().filter(|it| it.is_registered()).count();
        let nodes = registered.max(pool.nodes.len());
        Self {
            name: pool.name.to_owned(),
            usable: obstacle.is_none(),
            state: match obstacle {
                Some(why) => format!("not usable: {why}"),
                None if has_bad_nodes => "usable, but some nodes are bad".to_owned(),
                None => "usable".to_owned(),
            },
            nodes,
            ready_nodes: nodes
                - pool
                    .nodes
                    .iter()
                    .filter(|node| node.not_ready.is_some())
                    .count(),
            limits: pool.pool.map(|it| it.limits.clone()).unwrap_or_default(),
            last_join: pool.last_join(),
        }
    }
}

/// Why the pool would add no node now, by the first step that fails.
fn obstacle(diagnosis: &Diagnosis, pool: &JudgedPool) -> Option<&'static str> {
    if diagnosis.karpenter() == Presence::Down {
        Some("Karpenter is not running")
    } else if never_seen(diagnosis).is_some() {
        Some("there is no sign of Karpenter")
    } else if let Some((_, fault)) = fault(pool) {
        Some(fault)
    } else if pool.is_full() || !diagnosis.waiting_for(Cause::Full(pool.name)).is_empty() {
        Some("at its limit")
    } else if diagnosis
        .waiting
        .iter()
        .any(|it| matches!(it.cause, Cause::HeldUp(_)))
    {
        Some("held up by another NodePool's NodeClaim")
    } else {
        (*diagnosis.holds() == Holds::Dead).then_some("the token is dead")
    }
}

fn fault(pool: &JudgedPool) -> Option<(Step, &'static str)> {
    let blocked = |why| Some((Step::NodePool, why));
    match pool.state {
        State::Working | State::Untried => None,
        State::Parked => blocked("parked at zero"),
        State::Blocked(Block::ClassMissing) => blocked("its AKSNodeClass is missing"),
        State::Blocked(Block::ClassDeleting) => blocked("its AKSNodeClass is being deleted"),
        State::Blocked(Block::ClassNotReady(_)) => blocked("its AKSNodeClass is not ready"),
        State::Blocked(Block::NotReady(_)) => blocked("it is not ready"),
        State::Blocked(Block::NoSize(_)) => blocked("no VM size is left"),
        State::Blocked(Block::BelowItsSize) => blocked("it is static, and makes no NodeClaim"),
        State::Failing(Step::Join) => Some((Step::Join, "VMs fail to join")),
        State::Failing(Step::Node) => Some((Step::Node, "Nodes take no pods")),
        State::Failing(step) => Some((step, "launches fail")),
    }
}

impl WaitingRow {
    pub fn new(diagnosis: &Diagnosis, waiting: &Waiting) -> Self {
        let at = |step, why: &str| (Some(step), why.to_owned());
        let (step, why) = match waiting.cause {
            Cause::KarpenterDown => at(Step::Karpenter, "Karpenter is not running"),
            Cause::Ignored => at(Step::Karpenter, "Karpenter does not answer it"),
            Cause::Skipped => at(Step::Karpenter, "Karpenter skips it for a preference"),
            Cause::NoPool => at(Step::NodePool, "there is no NodePool"),
            Cause::Refused => at(Step::NodePool, "Karpenter can make no node for it"),
            Cause::Full(pool) => at(Step::NodePool, &format!("{pool} is at its limit")),
            Cause::HeldUp(pool) => at(Step::Launch, &format!("behind a NodeClaim of {pool}")),
            Cause::DeadToken => at(Step::Join, "the token is dead"),
            Cause::NotPlaced => at(Step::Node, "not placed on the node meant for it"),
            Cause::Replaced => at(Step::Join, "its NodeClaims keep being replaced"),
            Cause::Coming(step) => at(step, "a node is on its way"),
            Cause::Autoscaled => at(
                Step::Launch,
                "a node is on its way, from the cluster autoscaler",
            ),
            Cause::BadClaim(name) if let Some(claim) = diagnosis.claim(name) => {
                let fault = if claim.has_failed() {
                    "is stuck"
                } else {
                    "may have a dead token"
                };
                at(claim.step, &format!("its NodeClaim {name} {fault}"))
            }
            Cause::Broken(name) if let Some((step, why)) = diagnosis.pool(name).and_then(fault) => {
                at(step, &format!("{name}: {why}"))
            }
            Cause::BadClaim(_) | Cause::Broken(_) | Cause::Unknown => {
                (None, "not known yet".to_owned())
            }
        };
        let is_news = waiting.cause.holds_up()
            && !matches!(waiting.cause, Cause::Refused | Cause::Full(_))
            && diagnosis.now - waiting.since >= diagnosis.moment();
        let pod_to_tell = waiting.pods.first().filter(|_| is_news);
        Self {
            is_held_up: waiting.cause.holds_up(),
            pod_to_tell: pod_to_tell.map(|pod| (pod.name.clone(), pod.uid.clone())),
            namespace: waiting.workload.namespace.clone(),
            workload: waiting.workload.name.clone(),
            pods: waiting.pods.len(),
            since: waiting.since,
            step,
            why,
        }
    }
}
