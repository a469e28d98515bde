//! The question, the answer, and the parts of it that are the same for any object.

use itertools::Itertools;
use serde::Serialize;

use super::evidence::{PoolLine, Said};
use crate::diagnose::attempts::Attempt;
use crate::diagnose::compare::{Comparison, changes, differences};
use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::pools::JudgedPool;
use crate::diagnose::steps::{at_a_step, dead_nodes, faults, logged};
use crate::model::{
    Details, Effect, Finding, Health, Part, Problem, Reason, Standing, Step, Subject, lead,
};

/// The answer. The field names are a public interface.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Why {
    pub held_up: bool,
    pub summary: String,
    pub step: Option<Step>,
    /// The pod that the rest is about.
    pub pod: Option<String>,
    /// The likeliest first.
    pub node_pools: Vec<PoolLine>,
    pub said: Vec<Said>,
    pub demands: Vec<String>,
    pub differs: Option<Comparison>,
    pub changed: Option<Comparison>,
    /// Faults of the whole cluster that bear on it.
    pub findings: Vec<String>,
    pub fix: Option<String>,
    pub next: Option<String>,
}

impl Why {
    pub fn health(&self) -> Health {
        if self.held_up {
            Health::Unhealthy
        } else {
            Health::Healthy
        }
    }
}

/// What `why` is asked, and has read for that alone.
pub struct Question<'a> {
    pub diagnosis: &'a Diagnosis<'a>,
    /// The keeper's too.
    pub findings: &'a [Finding],
    pub subject: &'a Subject,
    pub standing: &'a Standing,
    pub details: &'a Details,
}

impl Question<'_> {
    /// The evidence of its gravest fault, and the advice.
    pub(super) fn add_pool(&self, why: &mut Why, pool: &JudgedPool) {
        let gravest = faults(self.diagnosis, pool).into_iter().next();
        if gravest
            .as_ref()
            .is_some_and(|it| it.reason != Reason::NodePoolAtLimit)
        {
            self.add_evidence(why, pool);
        }
        advise(why, gravest.map(|it| it.problem));
    }

    /// The same for one of its claims, on which its limits have no bearing.
    pub(super) fn add_bad_claim(&self, why: &mut Why, claim: &Attempt) {
        if let Some(pool) = self.diagnosis.pool(&claim.pool) {
            self.add_evidence(why, pool);
            let failure = at_a_step(self.diagnosis, pool).map(|it| it.problem);
            advise(why, failure.or_else(|| dead_nodes(self.diagnosis, pool)));
        }
    }

    fn add_evidence(&self, why: &mut Why, pool: &JudgedPool) {
        let diagnosis = self.diagnosis;
        why.said.extend(logged(diagnosis, pool).map(Said::logged));
        why.differs = differences(diagnosis, pool);
        why.changed = changes(diagnosis, pool);
    }

    /// A fault of the token, of Karpenter or of the cluster comes before any pool's. So may that of another pool.
    pub(super) fn add_findings(&self, why: &mut Why, of_other_pools: bool) {
        let of_pools = [
            Reason::NodePoolBlocked,
            Reason::LaunchFailed,
            Reason::JoinsStuck,
            Reason::NodesNotReady,
            Reason::NodePoolAtLimit,
            Reason::PodsUnschedulable,
        ];
        let is_general = |it: &&Finding| {
            it.effect != Effect::None && (of_other_pools || !of_pools.contains(&it.reason))
        };
        let general = self.findings.iter().filter(is_general).collect_vec();
        let line = |it: &&Finding| Some(format!("{}: {}", it.reason, it.message.lines().next()?));
        why.findings = general.iter().filter_map(line).collect();
        let first = match general.first() {
            Some(first) if first.reason.comes_from(Part::Keeper) => lead(self.findings),
            first => first.copied(),
        };
        advise(why, first.map(|it| it.problem.clone()));
    }
}

/// Later advice takes the place of earlier.
pub(super) fn advise(why: &mut Why, problem: Option<Problem>) {
    if let Some(problem) = problem {
        why.fix = Some(problem.remedy);
        why.next = problem.command;
    }
}
