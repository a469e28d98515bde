//! The answer for a `NodePool`, a `NodeClaim` or a Node.

use itertools::Itertools;

use super::answer::{Question, Why, advise};
use super::evidence::{self, PoolLine, Said};
use crate::diagnose::attempts::{Attempt, Outcome};
use crate::diagnose::pools::JudgedPool;
use crate::diagnose::rows::PoolRow;
use crate::diagnose::steps::dead_nodes;
use crate::diagnose::workloads::Cause;
use crate::model::Reason;
use crate::model::text::{a_few, prefixed};

impl Question<'_> {
    pub(super) fn of_pool(&self, pool: &JudgedPool) -> Why {
        let diagnosis = self.diagnosis;
        let row = PoolRow::new(diagnosis, pool);
        let waiting = [Cause::Broken(pool.name), Cause::Full(pool.name)]
            .map(|cause| diagnosis.waiting_for(cause))
            .concat();
        let workloads = waiting
            .iter()
            .map(|it| it.workload.to_string())
            .collect_vec();
        let waiting =
            (!workloads.is_empty()).then(|| a_few(workloads.iter().map(String::as_str)) + ".");
        let mut why = Why {
            held_up: !row.usable,
            summary: format!(
                "NodePool {} is {}.{}",
                pool.name,
                row.state,
                prefixed(" Waiting for it: ", waiting)
            ),
            node_pools: vec![PoolLine::new(diagnosis, pool, None)],
            ..Why::default()
        };
        if row.state != "usable" {
            self.add_pool(
                &mut why,
                pool,
                !pool.is_broken() && !row.usable && pool.is_nearly_full(),
            );
            self.add_findings(&mut why, false);
        }
        why
    }

    pub(super) fn of_claim(&self, claim: &Attempt) -> Option<Why> {
        let (diagnosis, name) = (self.diagnosis, &claim.name);
        let pool = diagnosis.pool(&claim.pool)?;
        let node = pool.nodes.iter().find(|it| it.name == claim.node_name());
        let not_ready = node.and_then(|node| Said::if_not_ready(node));
        let is_dead = claim.has_succeeded() && not_ready.is_some();
        let state = match claim.outcome {
            Outcome::Succeeded if claim.deleting => {
                format!(
                    "is being deleted, once Node {} is drained",
                    claim.node_name()
                )
            }
            Outcome::Succeeded if is_dead => {
                format!("made Node {}, which is no longer ready", claim.node_name())
            }
            Outcome::Succeeded => {
                format!("made Node {}, and nothing holds it up", claim.node_name())
            }
            Outcome::UnderWay => format!("is on its way, at the step {}", claim.step),
            Outcome::Failed => format!("has failed at the step {}", claim.step),
            Outcome::Doomed => {
                "may have a token that is dead, with which its VM cannot join".to_owned()
            }
        };
        let mut why = Why {
            held_up: is_dead || matches!(claim.outcome, Outcome::Failed | Outcome::Doomed),
            summary: format!(
                "NodeClaim {name}, begun {}, {state}.",
                diagnosis.when(claim.began)
            ),
            said: Vec::from_iter(not_ready),
            ..Why::default()
        };
        if why.held_up {
            why.step = Some(claim.step);
            why.node_pools = vec![PoolLine::new(diagnosis, pool, None)];
            self.add_pool(&mut why, pool, false);
            let doomed = self
                .findings
                .iter()
                .find(|it| it.reason == Reason::ClaimsDoomed && claim.outcome == Outcome::Doomed);
            advise(&mut why, doomed.map(|it| it.problem.clone()));
            self.add_findings(&mut why, false);
        }
        Some(why)
    }

    /// One that is deleted before it has made a node counts as no attempt.
    pub(super) fn of_a_claim_that_goes(&self, name: &str) -> Option<Why> {
        self.diagnosis.claims.all().find(|it| it.name == name)?;
        Some(Why {
            summary: format!("NodeClaim {name} is being deleted."),
            ..Why::default()
        })
    }

    pub(super) fn of_node(&self, name: &str) -> Option<Why> {
        let diagnosis = self.diagnosis;
        if let Some(claim) = diagnosis
            .attempts
            .iter()
            .find(|it| (it.exists || it.deleting) && it.node_name() == name)
        {
            return self.of_claim(claim);
        }
        let node = diagnosis.nodes.all().find(|node| node.name == name)?;
        let state = if node.not_ready.is_some() {
            "has not been ready"
        } else {
            "has been ready"
        };
        let mut why = Why {
            held_up: node.not_ready.is_some(),
            summary: format!(
                "Node {} has no NodeClaim, and {state} {}.",
                evidence::node(diagnosis, name),
                diagnosis.since(node.changed)
            ),
            said: Vec::from_iter(Said::if_not_ready(node)),
            ..Why::default()
        };
        let pool = node
            .pool
            .as_ref()
            .and_then(|name| diagnosis.pool(name))
            .filter(|_| why.held_up);
        advise(&mut why, pool.and_then(|pool| dead_nodes(diagnosis, pool)));
        Some(why)
    }
}
