//! One whole pass of the operator's diagnosis: what it reports, and what it remembers for the next.

use super::attempts::{Attempt, attempts};
use super::diagnosis::Diagnosis;
use super::input::{Input, Presence};
use super::rows::{PoolRow, WaitingRow};
use super::steps::{findings, unchecked};
use crate::model::Finding;
use crate::model::time::Time;

#[derive(Default)]
pub struct Summary {
    pub findings: Vec<Finding>,
    pub unchecked: Vec<String>,
    pub pools: Vec<PoolRow>,
    pub waiting: Vec<WaitingRow>,
    /// The passing of time alone changes nothing.
    pub is_settled: bool,
    /// Much of their evidence vanishes from the cluster within minutes.
    pub attempts: Vec<Attempt>,
    /// For `Objects::none_ready_since`.
    pub none_ready_since: Option<Time>,
}

impl Summary {
    pub fn new(input: Input, earlier: &[Attempt]) -> Self {
        let attempts = attempts(&input, earlier);
        let diagnosis = Diagnosis::new(input, &attempts);
        let findings = findings(&diagnosis);
        let is_down = input.karpenter() == Presence::Down;
        Self {
            is_settled: findings.is_empty()
                && input.pods.items.is_empty()
                && !is_down
                && attempts.iter().all(Attempt::has_succeeded),
            findings,
            unchecked: unchecked(&input),
            pools: diagnosis.pool_rows(),
            waiting: diagnosis.waiting_rows(),
            none_ready_since: is_down.then_some(input.none_ready_since.unwrap_or(input.now)),
            attempts,
        }
    }
}
