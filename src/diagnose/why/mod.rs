//! The diagnosis, seen from one pod, workload, `NodePool`, `NodeClaim` or Node.

mod answer;
mod evidence;
mod pod;
mod resources;

use itertools::Itertools;

use super::workloads::Diagnosis;
use crate::model::text::prefixed;
use crate::model::{Kind, PendingPod, Standing, Subject};
pub use answer::{Question, Why};
pub use evidence::{PoolLine, Said};

/// The pod that stands for the subject: the one in the worst case, that has waited longest.
pub fn example<'a>(diagnosis: &Diagnosis<'a>, subject: &Subject) -> Option<&'a PendingPod> {
    if !subject.kind.is_namespaced() {
        return None;
    }
    let waiting = diagnosis
        .waiting
        .iter()
        .flat_map(|it| it.pods.iter().copied());
    let others = diagnosis
        .input
        .objects
        .pods
        .all()
        .sorted_by_key(|pod| (pod.since, &pod.name));
    waiting.chain(others).find(|pod| subject.has(pod))
}

impl Question<'_> {
    /// `None` if there is no such pool, claim or Node.
    pub fn answer(&self) -> Option<Why> {
        let (diagnosis, name) = (self.diagnosis, &self.subject.name);
        match self.subject.kind {
            Kind::NodePool => Some(self.of_pool(diagnosis.pool(name)?)),
            Kind::NodeClaim => match diagnosis.claim(name) {
                Some(claim) => self.of_claim(claim),
                None => self.of_a_claim_that_goes(name),
            },
            Kind::Node => self.of_node(name),
            _ => Some(
                example(diagnosis, self.subject)
                    .map_or_else(|| self.with_no_pending_pod(), |pod| self.of_pod(pod)),
            ),
        }
    }

    fn with_no_pending_pod(&self) -> Why {
        let Standing {
            phase,
            node,
            trouble,
            warning,
        } = self.standing;
        let subject = self.subject;
        let summary = match (phase, trouble) {
            (Some(phase), _) => format!(
                "{subject} is {phase}{}, and waits for no node.",
                prefixed(" on node ", node.as_ref())
            ),
            (None, None) => format!("No pod of {subject} is Pending."),
            (None, Some(_)) => format!("No pod of {subject} is Pending, but it lacks pods."),
        };
        let said = trouble
            .iter()
            .map(|(reason, words)| Said::new(format!("Its status ({reason})"), None, words));
        Why {
            held_up: trouble.is_some(),
            summary,
            said: said.chain(warning.iter().map(Said::of)).collect(),
            ..Why::default()
        }
    }
}
