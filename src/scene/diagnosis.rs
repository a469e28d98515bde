//! What a test changes and asks of a scene's findings.

use std::sync::Arc;

use itertools::chain;

use super::{Scene, pool};
use crate::diagnose::verdict::{Answer, verdict};
use crate::diagnose::{Diagnosis, Input, Summary};
use crate::keep::report::report;
use crate::keep::{Assessment, Facts};
use crate::model::time::HOUR;
use crate::model::{Finding, Listed, Node, PendingPod, Pool, Workload, in_order};

fn entry<'a, T: Clone>(listed: &'a mut Listed<T>, name: &str, new: T) -> &'a mut T {
    let entry = Arc::make_mut(&mut listed.items).entry(name.to_owned());
    Arc::make_mut(entry.or_insert(new.into()))
}

impl Scene {
    /// The pool, which is made now if there is none.
    pub fn pool(&mut self, name: &str) -> &mut Pool {
        entry(&mut self.objects.pools, name, pool(name))
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        let node = Node {
            name: name.into(),
            pool: Some("default".into()),
            ..Node::default()
        };
        entry(&mut self.objects.nodes, name, node)
    }

    /// A pod of its own workload, which has waited for an hour.
    pub fn wait(&mut self, name: &str) -> &mut PendingPod {
        let pod = PendingPod {
            name: name.into(),
            workload: Workload {
                namespace: "shop".into(),
                name: name.into(),
                kind: "pod".into(),
            },
            since: self.now - HOUR,
            demands: Some(Box::default()),
            ..PendingPod::default()
        };
        entry(&mut self.objects.pods, name, pod)
    }

    /// As of the last call of `findings`.
    pub fn diagnosed(&self) -> Facts<'_> {
        Facts {
            assessment: self.facts(),
            plan: &self.last_plan,
            lookups: &self.lookups,
            audit: &self.audit,
        }
    }

    /// One pass of both halves.
    pub fn judged(&mut self) -> (Answer, Vec<Finding>) {
        self.last_plan = self.plan();
        let facts = Assessment::new(
            &self.snapshot,
            &self.background,
            &self.memory,
            &self.settings,
            self.now,
        );
        let joins = self.audit.account(&facts, &self.lookups.inquiry);
        self.memory.told(joins, &self.look());
        let report = report(&self.diagnosed());
        let mut objects = self.objects.clone().with_karpenter(&self.snapshot);
        objects.claims = self.background.claims.clone().into();
        let input = Input {
            objects: &objects,
            keeper: Some(&report),
            settings: &self.settings,
            now: self.now,
        };
        let summary = Summary::new(input, &self.attempts);
        (self.attempts, self.objects.none_ready_since) =
            (summary.attempts, summary.none_ready_since);
        let diagnosis = Diagnosis::new(input, &self.attempts);
        let findings = in_order(chain(report.findings.clone(), summary.findings));
        (verdict(&diagnosis, &findings).0, findings)
    }

    pub fn findings(&mut self) -> Vec<Finding> {
        self.judged().1
    }

    pub fn reasons(&mut self) -> Vec<&'static str> {
        self.findings().iter().map(|it| it.reason.into()).collect()
    }
}
