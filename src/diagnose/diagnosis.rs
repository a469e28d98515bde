//! What a pass has concluded: the state of each pool, and the cause for which each pod waits. `workloads` makes it.

use std::collections::BTreeMap;

use super::attempts::{Attempt, Outcome};
use super::input::Input;
use super::pools::{JudgedPool, State};
use crate::model::time::Time;
use crate::model::{Event, PendingPod, Step, Workload};

/// The input, with its pools and its waiting pods judged.
#[derive(derive_more::Deref)]
pub struct Diagnosis<'a> {
    #[deref]
    pub input: Input<'a>,
    pub attempts: &'a [Attempt],
    pub(super) attempts_by_name: BTreeMap<&'a str, &'a Attempt>,
    pub judged: Vec<JudgedPool<'a>>,
    /// Those that are held up come first, and then the longest wait.
    pub waiting: Vec<Waiting<'a>>,
}

/// The pods of one workload that wait for one reason.
#[derive(Debug)]
pub struct Waiting<'a> {
    pub workload: &'a Workload,
    /// The one that has waited longest, which stands for them.
    pub pod: &'a PendingPod,
    pub pods: Vec<&'a PendingPod>,
    pub since: Time,
    pub cause: Cause<'a>,
    /// The latest that Karpenter has said of that one.
    pub said: Option<&'a Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause<'a> {
    KarpenterDown,
    NoPool,
    /// It has only pools that are blocked, failing or full. This one is blocked or failing.
    Broken(&'a str),
    /// Likewise, and they are all full.
    Full(&'a str),
    /// A claim of this pool is not launched, so Karpenter makes none for any pool.
    HeldUp(&'a str),
    DeadToken,
    /// It is nominated for this claim, which will give it no node although its pool is not failing.
    BadClaim(&'a str),
    /// A taint or a label rules out every pool.
    RuledOut,
    /// Karpenter makes no node for it, and its own Event says why.
    Refused,
    /// It prefers a node that is not Karpenter's, and Karpenter takes that for a rule.
    Skipped,
    /// The node that Karpenter meant for it has long been ready.
    NotPlaced,
    /// It has been nominated for claim after claim, and none has given it a node.
    Replaced,
    /// Karpenter has said nothing of it for long.
    Ignored,
    /// A node is on its way, and has got as far as this step.
    Coming(Step),
    /// The cluster autoscaler is adding its node, to one of AKS's own pools.
    Autoscaled,
    /// It is too early to tell, or too little could be read.
    Unknown,
}

impl Cause<'_> {
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::RuledOut | Self::Refused)
    }

    pub fn holds_up(self) -> bool {
        !matches!(self, Self::Coming(_) | Self::Autoscaled | Self::Unknown)
    }
}

impl<'a> Diagnosis<'a> {
    pub fn pool(&self, name: &str) -> Option<&JudgedPool<'a>> {
        self.judged.iter().find(|pool| pool.name == name)
    }

    pub fn claim(&self, name: &str) -> Option<&'a Attempt> {
        self.attempts_by_name.get(name).copied()
    }

    pub fn has_trouble(&self) -> bool {
        let has_fault = |pool: &JudgedPool| pool.is_broken() || !pool.failures.is_empty();
        !self.waiting.is_empty() || self.judged.iter().any(has_fault)
    }

    pub fn some_pool_is(&self, state: State) -> bool {
        self.judged.iter().any(|pool| pool.state == state)
    }

    pub fn is_waited_for(&self, cause: Cause) -> bool {
        self.waiting.iter().any(|it| it.cause == cause)
    }

    /// The pools that are not ruled out for the pod.
    pub fn candidates(&self, pod: &PendingPod) -> Vec<&JudgedPool<'a>> {
        let might_serve = |pool: &&JudgedPool| pool.rules_out(pod).is_none();
        self.judged.iter().filter(might_serve).collect()
    }

    /// The step at which such a pod waits, if that is known, and why in a few words.
    pub fn explain(&self, cause: Cause) -> (Option<Step>, String) {
        let at = |step, why: &str| (Some(step), why.to_owned());
        match cause {
            Cause::KarpenterDown => at(Step::Karpenter, "Karpenter is not running"),
            Cause::Ignored => at(Step::Karpenter, "Karpenter does not answer it"),
            Cause::Skipped => at(Step::Karpenter, "Karpenter skips it for a preference"),
            Cause::NoPool => at(Step::NodePool, "there is no NodePool"),
            Cause::RuledOut => at(Step::NodePool, "every NodePool is ruled out for it"),
            Cause::Refused => at(Step::NodePool, "Karpenter can make no node for it"),
            Cause::Full(pool) => at(Step::NodePool, &format!("{pool} is at its limit")),
            Cause::HeldUp(pool) => at(Step::Launch, &format!("behind a NodeClaim of {pool}")),
            Cause::DeadToken => at(Step::Join, "the token is dead"),
            Cause::NotPlaced => at(
                Step::Node,
                "it is not placed on the node that it is nominated for",
            ),
            Cause::Replaced => at(
                Step::Join,
                "it is nominated for one NodeClaim after another",
            ),
            Cause::Coming(step) => at(step, "a node is on its way"),
            Cause::Autoscaled => at(
                Step::Launch,
                "a node is on its way, from the cluster autoscaler",
            ),
            Cause::BadClaim(name) if let Some(claim) = self.claim(name) => {
                let fault = match claim.outcome {
                    Outcome::Doomed => "may have a dead token",
                    _ => "is stuck",
                };
                at(claim.step, &format!("its NodeClaim {name} {fault}"))
            }
            Cause::Broken(name)
                if let Some((step, why)) = self.pool(name).and_then(|it| it.state.fault()) =>
            {
                at(step, &format!("{name}: {why}"))
            }
            _ => (None, "not known yet".to_owned()),
        }
    }

    pub fn waiting_for(&self, cause: Cause) -> Vec<&Waiting<'a>> {
        self.waiting.iter().filter(|it| it.cause == cause).collect()
    }
}
