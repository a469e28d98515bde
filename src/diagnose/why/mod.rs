//! The diagnosis, seen from one pod, workload, `NodePool`, `NodeClaim` or Node.

mod evidence;

use itertools::Itertools;
use serde::Serialize;

use super::attempts::{Attempt, Outcome};
use super::compare::{Comparison, changes, differences, edits};
use super::pools::JudgedPool;
use super::rows::{PoolRow, WaitingRow};
use super::steps::{at_its_limit, dead_nodes, fault_of, logged, of_waiting};
use super::workloads::{Cause, Diagnosis, Waiting};
use crate::model::text::{a_few, prefixed};
use crate::model::time::{brief, within};
use crate::model::{
    Details, Effect, Event, Finding, Kind, Part, PendingPod, PodState, Problem, Reason, Standing,
    Step, Subject, lead,
};
pub use evidence::{PoolLine, Said};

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

/// What `why` is asked, and has read for that alone.
pub struct Question<'a> {
    pub diagnosis: &'a Diagnosis<'a>,
    /// The keeper's too.
    pub findings: &'a [Finding],
    pub subject: &'a Subject,
    pub standing: &'a Standing,
    pub details: &'a Details,
}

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
            Kind::NodeClaim => self.of_claim(diagnosis.claim(name)?),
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

    fn of_pod(&self, pod: &PendingPod) -> Why {
        let diagnosis = self.diagnosis;
        let waiting = diagnosis
            .waiting
            .iter()
            .find(|it| it.pods.iter().any(|other| other.uid == pod.uid));
        let alike = waiting.map_or(1, |it| {
            it.pods
                .iter()
                .filter(|other| self.subject.has(other))
                .count()
        });
        let waited = diagnosis.now
            - waiting
                .filter(|_| alike > 1)
                .map_or(pod.since, |it| it.since);
        let who = match (
            alike,
            diagnosis
                .pods
                .all()
                .filter(|other| self.subject.has(other))
                .count(),
        ) {
            (1, 1) => format!("Pod {} has waited {}", pod.name, brief(waited)),
            (1, pending) => format!(
                "Of {pending} Pending pods, {} has waited {}",
                pod.name,
                brief(waited)
            ),
            (alike, pending) => format!(
                "{alike} of {pending} Pending pods have waited {}",
                brief(waited)
            ),
        };
        let is_overdue = waited >= diagnosis.settings.join_timeout;
        let mut why = Why {
            pod: Some(pod.name.clone()),
            said: evidence::said_of_pod(pod, waiting, self.details),
            ..Why::default()
        };
        let rest = match (&pod.state, waiting) {
            (PodState::OnNode { node, reason }, _) => {
                why.held_up = self.does_not_start(pod, reason);
                self.add_node(&mut why, node);
                let reason = if reason.is_empty() {
                    String::new()
                } else {
                    format!(" ({reason})")
                };
                why.summary = format!(
                    "{who} to start{reason}, on node {}.",
                    evidence::node(diagnosis, node)
                );
                return why;
            }
            (PodState::NotKarpenters(reason), _) => {
                why.held_up = waited >= diagnosis.moment();
                format!(". Karpenter makes no node for it, because {reason}")
            }
            (PodState::Unschedulable, None) => String::new(),
            (PodState::Unschedulable, Some(waiting)) => {
                let row = WaitingRow::new(diagnosis, waiting);
                let was_told = self
                    .details
                    .events
                    .iter()
                    .any(|it| it.reason == "WaitingForNode");
                why.held_up = waiting.cause.holds_up()
                    || (waiting.cause == Cause::Unknown && (is_overdue || was_told));
                why.step = row.step;
                self.add_cause(&mut why, pod, waiting);
                match (row.step, why.held_up) {
                    (None, true) => " for a node".to_owned(),
                    (None, false) => " for a node, which is not long yet".to_owned(),
                    (Some(step), true) => format!(", held up at the step {step} ({})", row.why),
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
        }
        if waiting.cause.holds_up() {
            why.said.extend(evidence::said_by_azure(diagnosis, pod));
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

    fn add_pool(&self, why: &mut Why, pool: &JudgedPool, is_full: bool) {
        let diagnosis = self.diagnosis;
        if is_full {
            return advise(why, Some(at_its_limit(diagnosis, pool)));
        }
        why.said.extend(logged(diagnosis, pool).map(Said::logged));
        why.differs = differences(diagnosis, pool);
        why.changed = changes(diagnosis, pool).or_else(|| edits(diagnosis, pool));
        advise(
            why,
            fault_of(diagnosis, pool)
                .map(|it| it.problem)
                .or_else(|| dead_nodes(diagnosis, pool)),
        );
    }

    /// A fault of the token, of Karpenter or of the cluster comes before any pool's. So may that of another pool.
    fn add_findings(&self, why: &mut Why, of_other_pools: bool) {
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
        why.findings = general
            .iter()
            .map(|it| {
                format!(
                    "{}: {}",
                    it.reason,
                    it.message.lines().next().unwrap_or_default()
                )
            })
            .collect();
        let first = general.first().map(|first| {
            if first.reason.comes_from(Part::Keeper) {
                lead(self.findings).unwrap_or(first)
            } else {
                first
            }
        });
        advise(why, first.map(|it| it.problem.clone()));
    }

    fn of_pool(&self, pool: &JudgedPool) -> Why {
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

    fn of_claim(&self, claim: &Attempt) -> Option<Why> {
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

    fn of_node(&self, name: &str) -> Option<Why> {
        let diagnosis = self.diagnosis;
        if let Some(claim) = diagnosis
            .attempts
            .iter()
            .find(|it| it.exists && it.node_name() == name)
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

/// Later advice takes the place of earlier.
fn advise(why: &mut Why, problem: Option<Problem>) {
    if let Some(problem) = problem {
        (why.fix, why.next) = (Some(problem.remedy), problem.command);
    }
}
