//! A waiting pod points to the claim that it was nominated for, else to the pools that are not ruled out for it,
//! else to what Karpenter said.
//!
//! A tenant can forge any Event of a pod. So one only chooses among causes that pools and claims bear out.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::attempts::{Attempt, Outcome};
use super::fit::is_meant_for;
use super::hints::{is_about_a_limit, is_about_pools};
use super::input::{Input, Presence};
use super::pools::{JudgedPool, State, judge_pools};
use crate::model::time::{Time, within};
use crate::model::{Event, Holds, NodeRequirement, PendingPod, PodState, Step, Workload};

/// The input, with its pools and its waiting pods judged.
#[derive(derive_more::Deref)]
pub struct Diagnosis<'a> {
    #[deref]
    pub input: Input<'a>,
    pub attempts: &'a [Attempt],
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
    pub fn new(input: Input<'a>, attempts: &'a [Attempt]) -> Self {
        let judged = judge_pools(&input, attempts);
        let mut diagnosis = Self {
            input,
            attempts,
            judged,
            waiting: Vec::new(),
        };
        diagnosis.waiting = diagnosis.follow_pods();
        diagnosis
    }

    pub fn pool(&self, name: &str) -> Option<&JudgedPool<'a>> {
        self.judged.iter().find(|pool| pool.name == name)
    }

    pub fn claim(&self, name: &str) -> Option<&'a Attempt> {
        self.attempts.iter().find(|it| it.name == name)
    }

    pub fn has_trouble(&self) -> bool {
        let has_fault = |pool: &JudgedPool| pool.is_broken() || !pool.failures.is_empty();
        !self.waiting.is_empty() || self.judged.iter().any(has_fault)
    }

    pub fn some_pool_is(&self, state: State) -> bool {
        self.judged.iter().any(|pool| pool.state == state)
    }

    /// It is full, or too full for a pod that waits.
    pub fn is_at_its_limit(&self, pool: &JudgedPool) -> bool {
        pool.is_full() || !self.waiting_for(Cause::Full(pool.name)).is_empty()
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

    pub fn waiting_for(&self, cause: Cause<'_>) -> Vec<&Waiting<'a>> {
        self.waiting.iter().filter(|it| it.cause == cause).collect()
    }

    fn follow_pods(&self) -> Vec<Waiting<'a>> {
        let objects = self.input.objects;
        let events = objects.pod_events.all();
        let events = events.into_group_map_by(|it| (&it.namespace, &it.about));
        let events_of = |pod: &'a PendingPod| {
            let named = events.get(&(&pod.workload.namespace, &pod.name));
            let own = named
                .into_iter()
                .flatten()
                .filter(|it| it.may_be_about(&pod.uid));
            own.copied().sorted_by_key(|it| it.last).collect_vec()
        };
        let claims = self.attempts.iter().map(|it| (&*it.name, it)).collect();
        let pending = objects.pods.all();
        let unplaced = pending.filter(|pod| pod.state == PodState::Unschedulable);
        let mut all = Vec::new();
        for (workload, pods) in unplaced.into_group_map_by(|pod| &pod.workload) {
            let words = pods
                .iter()
                .filter_map(|pod| Some((last_word(&events_of(pod))?, *pod)));
            let of_siblings = words.max_by_key(|(event, _)| event.last);
            let mut groups = BTreeMap::new();
            for pod in pods.into_iter().sorted_by_key(|pod| (pod.since, &pod.name)) {
                let trail = Trail::new(self, &claims, pod, events_of(pod), of_siblings);
                let (cause, since, said) = (trail.cause(), trail.since, trail.said);
                let group = groups.entry(cause).or_insert(Waiting {
                    workload,
                    pod,
                    pods: Vec::new(),
                    since,
                    cause,
                    said,
                });
                group.pods.push(pod);
            }
            all.extend(groups.into_values());
        }
        all.sort_by_key(|it| (!it.cause.holds_up(), it.since, it.workload, it.cause));
        all
    }
}

/// Of Events that are in order.
fn last_word<'a>(events: &[&'a Event]) -> Option<&'a Event> {
    let is_karpenter_s =
        |it: &&Event| ["Nominated", "FailedScheduling"].contains(&it.reason.as_str());
    events.iter().copied().rfind(is_karpenter_s)
}

/// What leads from one pod to its cause.
struct Trail<'d, 'a> {
    diagnosis: &'d Diagnosis<'a>,
    claims: &'d BTreeMap<&'a str, &'a Attempt>,
    pod: &'a PendingPod,
    /// Its own Events, oldest first.
    events: Vec<&'a Event>,
    said: Option<&'a Event>,

    since: Time,
}

impl<'d, 'a> Trail<'d, 'a> {
    fn new(
        diagnosis: &'d Diagnosis<'a>,
        claims: &'d BTreeMap<&'a str, &'a Attempt>,
        pod: &'a PendingPod,
        events: Vec<&'a Event>,
        of_siblings: Option<(&'a Event, &'a PendingPod)>,
    ) -> Self {
        // Karpenter tells only about ten pods of a batch, so a refusal may be out of date for pods that are alike.
        let is_outdated = |own: &Event, news: &Event, sibling: &PendingPod| {
            own.reason != "Nominated"
                && sibling.demands == pod.demands
                && news.last - own.last >= diagnosis.moment()
        };
        let said = match (last_word(&events), of_siblings) {
            (Some(own), Some((news, sibling))) if !is_outdated(own, news, sibling) => Some(own),
            _ => of_siblings.map(|(news, _)| news),
        };
        Self {
            // The scheduler may have set the pod's own time anew.
            since: events.iter().map(|it| it.first).fold(pod.since, Time::min),
            diagnosis,
            claims,
            pod,
            events,
            said,
        }
    }

    fn cause(&self) -> Cause<'a> {
        let diagnosis = self.diagnosis;
        let patience = diagnosis.settings.join_timeout * 3;
        let is_scale_up = |it: &&Event| {
            it.reason == "TriggeredScaleUp" && within(patience, it.first, diagnosis.now)
        };
        if self.events.iter().any(is_scale_up) {
            Cause::Autoscaled
        } else if self.events.is_empty() && self.is_skipped() {
            Cause::Skipped
        } else if diagnosis.karpenter() == Presence::Down {
            Cause::KarpenterDown
        } else if diagnosis.pools.is_whole() && diagnosis.pools.items.is_empty() {
            Cause::NoPool
        } else {
            match self.by_its_claim().unwrap_or_else(|| self.by_its_pools()) {
                Cause::Coming(_) | Cause::Unknown if self.lost_claims() > 1 => Cause::Replaced,
                cause => cause,
            }
        }
    }

    /// Karpenter looks only at a pod's first term, and at its heaviest preference.
    fn is_skipped(&self) -> bool {
        self.pod.demands.as_ref().is_some_and(|demands| {
            let mut first_term = demands.placement.affinity.iter().take(1).flatten();
            demands.placement.prefers_no_pool || first_term.any(NodeRequirement::shuns_karpenter)
        })
    }

    /// Its nominations, each with the claim that it names, if that is known.
    fn nominations(&self) -> impl Iterator<Item = (&'a Event, Option<&'a Attempt>)> {
        let nominations = self.events.iter().filter(|it| it.reason == "Nominated");
        nominations.map(|event| (*event, self.claim_in(event)))
    }

    fn claim_in(&self, nomination: &Event) -> Option<&'a Attempt> {
        let named = |kind| nomination.message.word_after(kind);
        let name = named("nodeclaim/").or_else(|| named("node/aks-"))?;
        self.claims.get(name).copied()
    }

    fn by_its_claim(&self) -> Option<Cause<'a>> {
        let diagnosis = self.diagnosis;
        let said = self.said.filter(|it| it.reason == "Nominated")?;
        let claim = self.claim_in(said).filter(|it| it.exists);
        if let Some(claim) = claim.filter(|it| !it.has_succeeded()) {
            let pool = diagnosis.pool(&claim.pool)?;
            if pool.is_failing() && claim.outcome != Outcome::Doomed {
                return Some(Cause::Broken(pool.name));
            }
            if claim.outcome != Outcome::UnderWay && !claim.is_shortage() {
                return Some(Cause::BadClaim(&claim.claim.name));
            }
        }
        let was_in_vain = |(event, claim): (&Event, Option<&Attempt>)| {
            let is_for_a_node = event.message.word_after("nodeclaim/").is_none();
            let has_its_node = claim.map_or(is_for_a_node, |it| it.has_served(diagnosis));
            has_its_node && diagnosis.is_long_ago(event.first)
        };
        if self.nominations().any(was_in_vain) {
            return Some(Cause::NotPlaced);
        }
        claim.map(|claim| Cause::Coming(claim.step))
    }

    /// How many of its claims came to nothing. A shortage or a dead token is no sign that the next will too.
    fn lost_claims(&self) -> usize {
        let is_lost = |&(event, claim): &(&Event, Option<&Attempt>)| match claim {
            Some(claim) => claim.has_failed() && !claim.is_shortage(),
            None => {
                event.message.word_after("nodeclaim/").is_some()
                    && self.diagnosis.is_long_ago(event.first)
                    && !self.diagnosis.had_dead_token(event.first)
            }
        };
        self.nominations().filter(is_lost).count()
    }

    fn by_its_pools(&self) -> Cause<'a> {
        let diagnosis = self.diagnosis;
        let refusal = self.said.filter(|it| it.reason == "FailedScheduling");
        let candidates = diagnosis.candidates(self.pod);
        let never_got_to_them = refusal.is_some_and(|it| !is_about_pools(&it.message));
        let is_new = diagnosis.now - self.since < diagnosis.moment();
        let mut sound = candidates.iter().filter(|pool| !pool.is_broken());
        // Karpenter also refuses a pod whose volume is still being made.
        if never_got_to_them && is_new {
            Cause::Unknown
        } else if candidates.is_empty() && diagnosis.pools.is_whole() {
            Cause::RuledOut
        } else if never_got_to_them {
            Cause::Refused
        } else if let Some(claim) = sound.find_map(|pool| self.next_claim(pool, refusal)) {
            Cause::Coming(claim.step)
        } else if self.said.is_none() && diagnosis.shows_no_karpenter() {
            Cause::Ignored
        } else if refusal.is_none() && is_new {
            Cause::Unknown
        } else if let Some(fault) = self.fault_of_all(&candidates, refusal) {
            fault
        } else {
            refusal.map_or_else(|| self.by_silence(&candidates), |_| Cause::Refused)
        }
    }

    /// The gravest fault, if each of the pools has one.
    fn fault_of_all(
        &self,
        pools: &[&JudgedPool<'a>],
        refusal: Option<&Event>,
    ) -> Option<Cause<'a>> {
        self.pod.demands.as_ref()?;
        // The pools that work have refused it, which leaves those whose taints it was written for.
        let is_meant = |pool: &&JudgedPool| pool.pool.is_some_and(|it| is_meant_for(it, self.pod));
        let has_own_pools = refusal.is_some() && pools.iter().any(is_meant);
        let left = pools.iter().filter(|pool| !has_own_pools || is_meant(pool));
        let faults: Option<Vec<_>> = left.map(|pool| self.fault_of(pool, refusal)).collect();
        faults?.into_iter().min()
    }

    /// Karpenter has not refused it, and some pool of its has no fault.
    fn by_silence(&self, pools: &[&JudgedPool<'a>]) -> Cause<'a> {
        let diagnosis = self.diagnosis;
        let namespace = &self.pod.workload.namespace;
        let holds_up_all = |pool: &&JudgedPool| {
            pool.is_broken() && pool.failures.iter().any(|it| it.holds_up_all())
        };
        let has_heard_all = diagnosis.pod_events.is_whole_in(namespace)
            && diagnosis.pods.is_whole_in(namespace)
            && diagnosis.claims.is_whole();
        let silence = diagnosis.now - self.said.map_or(self.since, |it| it.last);
        // Karpenter makes no other node for a pod while it counts on one, and need not say so.
        let may_count_on =
            |pool: &&&JudgedPool| pool.is_failing() && pool.failures.iter().any(|it| it.exists);
        if let Some(pool) = diagnosis.judged.iter().find(holds_up_all) {
            Cause::HeldUp(pool.name)
        } else if *diagnosis.holds() == Holds::Dead {
            Cause::DeadToken
        } else if !has_heard_all || silence < diagnosis.settings.join_timeout * 2 {
            Cause::Unknown
        } else {
            let awaited = pools.iter().find(may_count_on);
            awaited.map_or(Cause::Ignored, |pool| Cause::Broken(pool.name))
        }
    }

    /// The pool's claim under way, if that may be for it although Karpenter has not said so.
    fn next_claim(&self, pool: &JudgedPool<'a>, refusal: Option<&Event>) -> Option<&'a Attempt> {
        let (diagnosis, claim) = (self.diagnosis, pool.under_way?);
        // Karpenter takes all pods that wait at once, so one that an earlier batch has passed over is not in this one.
        let was_passed_over = pool.last_served.is_some_and(|began| {
            began - self.since >= diagnosis.settings.join_timeout
                && claim.began - began >= diagnosis.moment()
        });
        let is_for_an_edit = |refusal: &Event| {
            pool.last_edit()
                .is_some_and(|edit| refusal.last < edit && edit <= claim.began)
        };
        let may_be_its_own =
            refusal.map_or(self.said.is_some() || !was_passed_over, is_for_an_edit);
        may_be_its_own.then_some(claim)
    }

    /// What keeps the pool from serving it. If Karpenter has refused it, only what can have led to that.
    fn fault_of(&self, pool: &JudgedPool<'a>, refusal: Option<&Event>) -> Option<Cause<'a>> {
        let is_its_shortage =
            |it: &&Attempt| it.is_shortage() && self.since - it.began < self.diagnosis.moment();
        let lacks_sizes = pool.failures.first().is_some_and(is_its_shortage);
        let is_full = match refusal {
            Some(refusal) => is_about_a_limit(&refusal.message) && pool.is_nearly_full(),
            None => pool.is_full(),
        };
        match pool.state {
            State::Blocked(_) => Some(Cause::Broken(pool.name)),
            State::Failing(_) if refusal.is_none() || is_full || lacks_sizes => {
                Some(Cause::Broken(pool.name))
            }
            _ => is_full.then_some(Cause::Full(pool.name)),
        }
    }
}
