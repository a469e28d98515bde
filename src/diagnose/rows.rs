//! Each pool and each waiting workload in a line, for tables, metrics and Events. The field names are a public interface.

use serde::Serialize;

use super::diagnosis::{Cause, Diagnosis, Waiting};
use super::input::Presence;
use super::pools::JudgedPool;
use super::steps::{dead_nodes, never_seen};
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
        self.judged.iter().map(|it| self.pool_row(it)).collect()
    }

    pub fn waiting_rows(&self) -> Vec<WaitingRow> {
        self.waiting.iter().map(|it| self.waiting_row(it)).collect()
    }

    pub fn pool_row(&self, pool: &JudgedPool) -> PoolRow {
        let obstacle = self.obstacle(pool);
        let has_bad_nodes =
            pool.live.iter().any(|it| it.has_failed()) || dead_nodes(self, pool).is_some();
        let registered = pool.live.iter().filter(|it| it.registered.is_some());
        let nodes = registered.count().max(pool.nodes.len());
        let not_ready = pool.nodes.iter().filter(|node| node.not_ready.is_some());
        PoolRow {
            name: pool.name.to_owned(),
            usable: obstacle.is_none(),
            state: match obstacle {
                Some(why) => format!("not usable: {why}"),
                None if has_bad_nodes => "usable, but some nodes are bad".to_owned(),
                None => "usable".to_owned(),
            },
            nodes,
            ready_nodes: nodes - not_ready.count(),
            limits: pool.pool.map(|it| it.limits.clone()).unwrap_or_default(),
            last_join: pool.attempts.iter().filter_map(|it| it.registered).max(),
        }
    }

    /// Why the pool would add no node now, by the first step that fails.
    fn obstacle(&self, pool: &JudgedPool) -> Option<&'static str> {
        let is_held_up = |it: &Waiting| matches!(it.cause, Cause::HeldUp(_));
        if self.karpenter() == Presence::Down {
            Some("Karpenter is not running")
        } else if never_seen(self).is_some() {
            Some("there is no sign of Karpenter")
        } else if let Some((_, fault)) = pool.state.fault() {
            Some(fault)
        } else if pool.is_full() || self.is_waited_for(Cause::Full(pool.name)) {
            Some("at its limit")
        } else if self.waiting.iter().any(is_held_up) {
            Some("held up by another NodePool's NodeClaim")
        } else {
            (*self.holds() == Holds::Dead).then_some("the token is dead")
        }
    }

    fn waiting_row(&self, waiting: &Waiting) -> WaitingRow {
        let Waiting { pod, cause, .. } = waiting;
        let (step, why) = self.explain(*cause);
        let is_known = cause.is_refusal() || matches!(cause, Cause::Full(_));
        let is_news = cause.holds_up() && !is_known && self.now - waiting.since >= self.moment();
        WaitingRow {
            is_held_up: cause.holds_up(),
            pod_to_tell: is_news.then(|| (pod.name.clone(), pod.uid.clone())),
            namespace: waiting.workload.namespace.clone(),
            workload: waiting.workload.name.clone(),
            pods: waiting.pods.len(),
            since: waiting.since,
            step,
            why,
        }
    }
}
