//! The answer for a `NodePool`, a `NodeClaim` or a Node.

use super::answer::{Question, Why, advise};
use super::evidence::{self, PoolLine, Said};
use crate::diagnose::attempts::Outcome;
use crate::diagnose::diagnosis::Cause;
use crate::diagnose::pools::JudgedPool;
use crate::diagnose::steps::dead_nodes;
use crate::model::Reason;
use crate::model::text::a_few;

impl Question<'_> {
    pub(super) fn of_pool(&self, pool: &JudgedPool) -> Why {
        let diagnosis = self.diagnosis;
        let name = pool.name;
        let row = diagnosis.pool_row(pool);
        let mut why = Why {
            held_up: !row.usable,
            summary: format!("NodePool {name} is {}.", row.state),
            node_pools: vec![PoolLine::new(diagnosis, pool, None)],
            ..Why::default()
        };
        let waiting = [Cause::Broken(name), Cause::Full(name)].map(|it| diagnosis.waiting_for(it));
        let workloads = a_few(waiting.iter().flatten().map(|it| it.workload));
        if !workloads.is_empty() {
            why.summary = format!("{} Waiting for it: {workloads}.", why.summary);
        }
        self.add_pool(&mut why, pool);
        if why.held_up || why.fix.is_some() {
            self.add_findings(&mut why, false);
        }
        why
    }

    pub(super) fn of_claim(&self, name: &str) -> Option<Why> {
        let diagnosis = self.diagnosis;
        let mut why = Why::default();
        let Some(claim) = diagnosis.claim(name) else {
            // One that is deleted before it has made a node counts as no attempt.
            diagnosis.claims.all().find(|it| it.name == name)?;
            why.summary = format!("NodeClaim {name} is being deleted.");
            return Some(why);
        };
        let node = claim.node_name();
        let step = claim.step;
        why.said
            .extend(diagnosis.node(&node).and_then(Said::if_not_ready));
        let is_dead = claim.has_succeeded() && !why.said.is_empty();
        let state = match claim.outcome {
            Outcome::Succeeded if claim.deleting => {
                format!("is being deleted, once Node {node} is drained")
            }
            Outcome::Succeeded if is_dead => format!("made Node {node}, which is no longer ready"),
            Outcome::Succeeded => format!("made Node {node}, and nothing holds it up"),
            Outcome::UnderWay => format!("is on its way, at the step {step}"),
            Outcome::Failed => format!("has failed at the step {step}"),
            Outcome::Doomed => "may have a dead token, with which its VM cannot join".to_owned(),
        };
        let began = diagnosis.when(claim.began);
        why.summary = format!("NodeClaim {name}, begun {began}, {state}.");
        why.held_up = is_dead || matches!(claim.outcome, Outcome::Failed | Outcome::Doomed);
        if why.held_up {
            why.step = Some(step);
            why.node_pools = vec![PoolLine::new(diagnosis, diagnosis.pool(&claim.pool)?, None)];
            self.add_bad_claim(&mut why, claim);
            if claim.outcome == Outcome::Doomed {
                let doomed = self
                    .findings
                    .iter()
                    .find(|it| it.reason == Reason::ClaimsDoomed);
                advise(&mut why, doomed.map(|it| it.problem.clone()));
            }
            self.add_findings(&mut why, false);
        }
        Some(why)
    }

    pub(super) fn of_node(&self, name: &str) -> Option<Why> {
        let diagnosis = self.diagnosis;
        let mut present = diagnosis
            .attempts
            .iter()
            .filter(|it| it.exists || it.deleting);
        if let Some(claim) = present.find(|it| it.node_name() == name) {
            return self.of_claim(&claim.name);
        }
        let node = diagnosis.node(name)?;
        let mut why = Why::default();
        why.said.extend(Said::if_not_ready(node));
        why.held_up = node.not_ready.is_some();
        why.summary = format!(
            "Node {} has no NodeClaim, and has {}been ready {}.",
            evidence::node(diagnosis, name),
            if why.held_up { "not " } else { "" },
            diagnosis.since(node.changed)
        );
        if why.held_up
            && let Some(pool) = &node.pool
        {
            let dead = diagnosis
                .pool(pool)
                .and_then(|it| dead_nodes(diagnosis, it));
            advise(&mut why, dead);
        }
        Some(why)
    }
}
