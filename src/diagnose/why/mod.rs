//! The diagnosis, seen from one pod, workload, `NodePool`, `NodeClaim` or Node.

mod answer;
mod evidence;
mod pod;
mod resources;

use itertools::Itertools;

use super::diagnosis::Diagnosis;
use crate::model::text::prefixed;
use crate::model::{Event, Kind, PendingPod, Subject, Trouble};
pub use answer::{Question, Why};
pub use evidence::{PoolLine, Said};

/// The pod that stands for the subject: the one in the worst case, that has waited longest.
pub fn example<'a>(diagnosis: &Diagnosis<'a>, subject: &Subject) -> Option<&'a PendingPod> {
    if !subject.kind.is_namespaced() {
        return None;
    }
    let waiting = diagnosis.waiting.iter().flat_map(|it| &it.pods).copied();
    let others = diagnosis.input.objects.pods.all();
    let others = others.sorted_by_key(|pod| (pod.since, &pod.name));
    waiting.chain(others).find(|pod| subject.has(pod))
}

impl Question<'_> {
    /// `None` if there is no such pool, claim or Node.
    pub fn answer(&self) -> Option<Why> {
        let diagnosis = self.diagnosis;
        let name = &self.subject.name;
        match self.subject.kind {
            Kind::NodePool => Some(self.of_pool(diagnosis.pool(name)?)),
            Kind::NodeClaim => self.of_claim(name),
            Kind::Node => self.of_node(name),
            _ if let Some(pod) = example(diagnosis, self.subject) => Some(self.of_pod(pod)),
            _ => Some(self.with_no_pending_pod()),
        }
    }

    fn with_no_pending_pod(&self) -> Why {
        let subject = self.subject;
        let standing = self.standing;
        let summary = match (&standing.phase, &standing.trouble) {
            (Some(phase), _) => {
                let node = prefixed(" on node ", standing.node.as_ref());
                format!("{subject} is {phase}{node}, and waits for no node.")
            }
            (None, None) => format!("No pod of {subject} is Pending."),
            (None, Some(_)) => format!("No pod of {subject} is Pending, but it lacks pods."),
        };
        let status =
            |it: &Trouble| Said::new(&format!("Its status ({})", it.reason), None, &it.message);
        let warning = |it: &Event| Said::new(&it.source, Some(it.last), &it.message);
        let said = standing.trouble.iter().map(status);
        Why {
            held_up: standing.trouble.is_some(),
            summary,
            said: said.chain(standing.warning.iter().map(warning)).collect(),
            ..Why::default()
        }
    }
}
