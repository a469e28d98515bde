//! The answer for a Pending pod.

use itertools::Itertools;

use super::answer::{Question, Why, advise};
use super::evidence::{self, Said};
use crate::diagnose::compare::edits;
use crate::diagnose::rows::WaitingRow;
use crate::diagnose::steps::of_waiting;
use crate::diagnose::workloads::{Cause, Waiting};
use crate::model::time::{Span, brief, within};
use crate::model::{Event, PendingPod, PodState};

impl Question<'_> {
    pub(super) fn of_pod(&self, pod: &PendingPod) -> Why {
        let diagnosis = self.diagnosis;
        let has_it = |it: &&Waiting| it.pods.iter().any(|other| other.uid == pod.uid);
        let waiting = diagnosis.waiting.iter().find(has_it);
        let (who, waited) = self.who_waits(pod, waiting);
        let mut why = Why {
            pod: Some(pod.name.clone()),
            said: evidence::said_of_pod(pod, waiting, self.details),
            ..Why::default()
        };
        let rest = match (&pod.state, waiting) {
            (PodState::OnNode { node, reason }, _) => {
                why.held_up = self.does_not_start(pod, reason);
                self.add_node(&mut why, node);
                let node = evidence::node(diagnosis, node);
                why.summary = match reason.as_str() {
                    "" => format!("{who} to start, on node {node}."),
                    reason => format!("{who} to start ({reason}), on node {node}."),
                };
                return why;
            }
            (PodState::NotKarpenters(reason), _) => {
                why.held_up = waited >= diagnosis.moment();
                format!(". Karpenter makes no node for it, because {reason}")
            }
            (PodState::Unschedulable, None) => String::new(),
            (PodState::Unschedulable, Some(waiting)) => {
                let row = WaitingRow::new(diagnosis, waiting);
                let is_overdue = waited >= diagnosis.settings.join_timeout;
                let mut events = self.details.events.iter();
                let was_told = events.any(|it| it.reason == "WaitingForNode");
                why.held_up = waiting.cause.holds_up()
                    || (waiting.cause == Cause::Unknown && (is_overdue || was_told));
                why.step = row.step;
                if why.held_up || is_overdue {
                    why.said.extend(evidence::said_by_azure(diagnosis, pod));
                }
                self.add_cause(&mut why, pod, waiting);
                match (row.step, why.held_up) {
                    (None, true) => " for a node".to_owned(),
                    (None, false) => " for a node, which is not long yet".to_owned(),
                    (Some(step), true) => format!(
                        ", held up at the step {step} ({}){}",
                        row.why,
                        self.nominations(waiting.cause)
                    ),
                    (Some(_), false) => format!(", and {}", row.why),
                }
            }
        };
        Why {
            summary: format!("{who}{rest}."),
            node_pools: evidence::pools_for(diagnosis, pod, waiting.map(|it| it.cause)),
            ..why
        }
    }

    /// The start of the first sentence, which counts the subject's pods that wait alike, and how long they have.
    fn who_waits(&self, pod: &PendingPod, waiting: Option<&Waiting>) -> (String, Span) {
        let is_its_own = |other: &&PendingPod| self.subject.has(other);
        let pending = self.diagnosis.pods.all().filter(is_its_own).count();
        let alike = waiting.map_or(1, |it| it.pods.iter().copied().filter(is_its_own).count());
        let (who, since) = match waiting {
            Some(waiting) if alike > 1 => {
                let who = format!("{alike} of {pending} Pending pods have");
                (who, waiting.since)
            }
            _ if pending > 1 => {
                let who = format!("Of {pending} Pending pods, {} has", pod.name);
                (who, pod.since)
            }
            _ => (format!("Pod {} has", pod.name), pod.since),
        };
        let waited = self.diagnosis.now - since;
        (format!("{who} waited {}", brief(waited)), waited)
    }

    /// Only the newest is quoted. A pod of a batch may be nominated for several claims with no harm.
    fn nominations(&self, cause: Cause) -> String {
        let events = self.details.events.iter();
        let nominations = events.filter(|it| it.reason == "Nominated");
        let named = nominations.filter_map(|it| it.message.word_after("nodeclaim/"));
        match (cause, named.unique().count()) {
            (Cause::NotPlaced | Cause::Replaced, number @ 2..) => {
                format!(". It has been nominated for {number} NodeClaims")
            }
            _ => String::new(),
        }
    }

    /// A large image may take as long as a GPU's driver, and a warning in the first seconds is usual.
    fn does_not_start(&self, pod: &PendingPod, reason: &str) -> bool {
        let diagnosis = self.diagnosis;
        let (waited, timeout) = (diagnosis.now - pod.since, diagnosis.settings.join_timeout);
        let is_current = |it: &&Event| it.last - pod.since >= diagnosis.moment();
        let mut events = self.details.events.iter().filter(is_current);
        !["", "ContainerCreating", "PodInitializing"].contains(&reason)
            || events.any(|it| it.is_warning && within(timeout, it.last, diagnosis.now))
            || waited >= timeout * 3
    }

    /// For a pod that has its node.
    fn add_node(&self, why: &mut Why, name: &str) {
        let diagnosis = self.diagnosis;
        why.differs = Some(evidence::siblings(diagnosis, self.details));
        let node = diagnosis.nodes.all().find(|node| node.name == name);
        if let Some(said) = node.and_then(Said::if_not_ready) {
            why.said.push(said);
            why.next = Some(diagnosis.settings.why(&format!("node/{name}")));
        }
    }

    fn add_cause(&self, why: &mut Why, pod: &PendingPod, waiting: &Waiting) {
        let diagnosis = self.diagnosis;
        let bad_claim = match waiting.cause {
            Cause::BadClaim(name) => diagnosis.claim(name),
            _ => None,
        };
        let pool = match waiting.cause {
            Cause::Broken(name) | Cause::Full(name) | Cause::HeldUp(name) => diagnosis.pool(name),
            Cause::BadClaim(_) => bad_claim.and_then(|claim| diagnosis.pool(&claim.pool)),
            // Karpenter's refusal leaves out a pool that is not ready.
            Cause::Refused => diagnosis
                .candidates(pod)
                .into_iter()
                .find(|pool| pool.is_broken())
                .filter(|_| evidence::reached_the_pools(waiting)),
            _ => None,
        };
        if let Some(pool) = pool {
            self.add_pool(why, pool, matches!(waiting.cause, Cause::Full(_)));
            if waiting.cause == Cause::Refused {
                let lead = format!("If the pod is meant for NodePool {}:", pool.name);
                why.fix = why.fix.take().map(|fix| format!("{lead} {fix}"));
            }
        }
        match waiting.cause {
            Cause::Refused | Cause::Full(_) => {
                why.demands = evidence::demands(diagnosis, pod, waiting, self.details);
                if pool.is_none() && evidence::reached_the_pools(waiting) {
                    why.changed = diagnosis.judged.iter().find_map(|it| edits(diagnosis, it));
                }
            }
            Cause::Skipped | Cause::NotPlaced => {
                why.demands = evidence::demands(diagnosis, pod, waiting, self.details);
                why.fix = of_waiting(diagnosis, waiting).map(|it| it.remedy);
            }
            Cause::Ignored | Cause::Replaced | Cause::BadClaim(_) => {
                why.said.extend(
                    diagnosis
                        .logged(&[])
                        .filter(|_| pool.is_none())
                        .map(Said::logged),
                );
                advise(why, of_waiting(diagnosis, waiting));
            }
            // With no pool to hold them against, they are for whoever is asked next.
            Cause::Unknown if !diagnosis.pools.is_whole() => {
                why.demands = evidence::demands(diagnosis, pod, waiting, self.details);
            }
            _ => {}
        }
        if waiting.cause.holds_up()
            && !matches!(
                waiting.cause,
                Cause::Refused | Cause::Skipped | Cause::Full(_)
            )
        {
            self.add_findings(
                why,
                matches!(waiting.cause, Cause::NoPool | Cause::HeldUp(_)),
            );
        }
    }
}
