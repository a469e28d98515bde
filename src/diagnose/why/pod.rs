//! The answer for a Pending pod.

use super::answer::{Question, Why, advise};
use super::evidence::{self, Said};
use crate::diagnose::compare::edits;
use crate::diagnose::diagnosis::{Cause, Waiting};
use crate::diagnose::steps::advice;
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
            (PodState::OnNode(node), _) => {
                why.held_up = self.does_not_start(pod);
                self.add_node(&mut why, node);
                let node = evidence::node(diagnosis, node);
                why.summary = match pod.trouble.reason.as_str() {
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
                let (step, words) = diagnosis.explain(waiting.cause);
                let is_overdue = waited >= diagnosis.settings.join_timeout;
                let mut events = self.details.events.iter();
                let was_told = events.any(|it| it.reason == "WaitingForNode");
                why.held_up = waiting.cause.holds_up()
                    || (waiting.cause == Cause::Unknown && (is_overdue || was_told));
                why.step = step;
                if why.held_up || is_overdue {
                    why.said.extend(evidence::said_by_azure(diagnosis, pod));
                }
                self.add_cause(&mut why, pod, waiting);
                match (step, why.held_up) {
                    (None, true) => " for a node".to_owned(),
                    (None, false) => " for a node, which is not long yet".to_owned(),
                    (Some(step), true) => format!(", held up at the step {step} ({words})"),
                    (Some(_), false) => format!(", and {words}"),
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

    /// A large image may take as long as a GPU's driver, and a warning in the first seconds is usual.
    fn does_not_start(&self, pod: &PendingPod) -> bool {
        let diagnosis = self.diagnosis;
        let timeout = diagnosis.settings.join_timeout;
        let is_current = |it: &&Event| it.last - pod.since >= diagnosis.moment();
        let mut events = self.details.events.iter().filter(is_current);
        !pod.trouble.is_routine()
            || events.any(|it| it.is_warning && within(timeout, it.last, diagnosis.now))
            || diagnosis.now - pod.since >= timeout * 3
    }

    /// For a pod that has its node.
    fn add_node(&self, why: &mut Why, name: &str) {
        let diagnosis = self.diagnosis;
        why.differs = Some(evidence::siblings(diagnosis, self.details));
        if let Some(said) = diagnosis.node(name).and_then(Said::if_not_ready) {
            why.said.push(said);
            why.next = Some(diagnosis.settings.why(&format!("node/{name}")));
        }
    }

    fn add_cause(&self, why: &mut Why, pod: &PendingPod, waiting: &Waiting) {
        let diagnosis = self.diagnosis;
        let cause = waiting.cause;
        let tried = evidence::tried(diagnosis, waiting, pod);
        match cause {
            Cause::Broken(name) | Cause::Full(name) | Cause::HeldUp(name)
                if let Some(pool) = diagnosis.pool(name) =>
            {
                self.add_pool(why, pool)
            }
            Cause::BadClaim(name) if let Some(claim) = diagnosis.claim(name) => {
                self.add_bad_claim(why, claim)
            }
            // Karpenter's refusal leaves out a pool that is not ready.
            Cause::Refused if let Some(pool) = tried.iter().find(|pool| pool.is_broken()) => {
                self.add_pool(why, pool);
                let lead = format!("If the pod is meant for NodePool {}: ", pool.name);
                why.fix = why.fix.take().map(|fix| lead + &fix);
            }
            // No edit of a pool explains a refusal that came before Karpenter looked at any.
            Cause::Refused if tried.is_empty() => {}
            Cause::Refused | Cause::RuledOut => {
                let mut edits = diagnosis.judged.iter().map(|it| edits(diagnosis, it));
                why.changed = edits.find(|it| !it.lines.is_empty());
            }
            Cause::Ignored | Cause::Replaced => {
                why.said.extend(diagnosis.logged(&[]).map(Said::logged))
            }
            _ => {}
        }
        // The advice for a refusal is to run this command.
        if !cause.is_refusal() {
            advise(why, advice(diagnosis, cause));
        }
        let is_the_pod_s_own =
            cause.is_refusal() || matches!(cause, Cause::Full(_) | Cause::Skipped);
        // With no pool to hold them against, they are for whoever is asked next.
        let is_unjudged = cause == Cause::Unknown && !diagnosis.pools.is_whole();
        if is_the_pod_s_own || is_unjudged || cause == Cause::NotPlaced {
            why.demands = evidence::demands(diagnosis, waiting, pod, self.details);
        }
        if cause.holds_up() && !is_the_pod_s_own {
            self.add_findings(why, matches!(cause, Cause::NoPool | Cause::HeldUp(_)));
        }
    }
}
