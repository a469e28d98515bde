//! A waiting pod points to the claim that it was nominated for, else to the pools that are not ruled out for it,
//! else to what Karpenter said.
//!
//! A tenant can forge any Event of a pod. So one only chooses among causes that pools and claims bear out.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::attempts::{Attempt, Outcome};
use super::fit::{is_meant_for, ruled_out};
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
    /// The longest wait first.
    pub pods: Vec<&'a PendingPod>,
    pub since: Time,
    pub cause: Cause<'a>,
    /// The latest that Karpenter has said of the first of them.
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
    /// Karpenter makes no node for it, or would not: its own Event says why, or every pool is ruled out.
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

    /// The pools that are not ruled out for the pod.
    pub fn candidates(&self, pod: &PendingPod) -> Vec<&JudgedPool<'a>> {
        let might_serve = |it: &&JudgedPool| {
            it.pool
                .is_none_or(|pool| ruled_out(self, pool, pod).is_none())
        };
        self.judged.iter().filter(might_serve).collect()
    }

    pub fn waiting_for(&self, cause: Cause<'_>) -> Vec<&Waiting<'a>> {
        self.waiting.iter().filter(|it| it.cause == cause).collect()
    }

    fn follow_pods(&self) -> Vec<Waiting<'a>> {
        let objects = self.input.objects;
        let events = objects
            .pod_events
            .all()
            .into_group_map_by(|it| (&it.namespace, &it.about));
        let events_of = |pod: &'a PendingPod| {
            let named = events
                .get(&(&pod.workload.namespace, &pod.name))
                .into_iter()
                .flatten()
                .copied();
            // A StatefulSet's pod has the name of the one before it.
            let own = named.filter(|it| it.about_uid.as_ref().is_none_or(|uid| *uid == pod.uid));
            own.sorted_by_key(|it| it.last).collect_vec()
        };
        let claims = self
            .attempts
            .iter()
            .map(|it| (it.name.as_str(), it))
            .collect();
        let unplaced = objects
            .pods
            .all()
            .filter(|pod| pod.state == PodState::Unschedulable);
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
    is_autoscaled: bool,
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
        let patience = diagnosis.settings.join_timeout * 3;
        let is_scale_up = |it: &&Event| {
            it.reason == "TriggeredScaleUp" && within(patience, it.first, diagnosis.now)
        };
        Self {
            is_autoscaled: events.iter().any(is_scale_up),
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
        if self.is_autoscaled {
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

    fn nominated(&self, event: &Event) -> Option<&'a Attempt> {
        let named = |kind| event.message.word_after(kind);
        let name = named("nodeclaim/").or_else(|| named("node/aks-"));
        let name = name.filter(|_| event.reason == "Nominated")?;
        self.claims.get(name).copied()
    }

    fn by_its_claim(&self) -> Option<Cause<'a>> {
        let said = self.said.filter(|it| it.reason == "Nominated")?;
        let is_long_ago = |time| self.diagnosis.now - time >= self.diagnosis.settings.join_timeout;
        let was_in_vain = |event: &&Event| match self.nominated(event) {
            Some(claim) => {
                claim.has_succeeded()
                    && claim.registered_at().is_some_and(is_long_ago)
                    && is_long_ago(event.first)
            }
            None => {
                event.message.word_after("nodeclaim/").is_none()
                    && event.reason == "Nominated"
                    && is_long_ago(event.first)
            }
        };
        let claim = self.nominated(said).filter(|it| it.exists);
        let pool = claim.and_then(|claim| self.diagnosis.pool(&claim.pool));
        match claim.zip(pool) {
            Some((claim, _)) if claim.outcome == Outcome::Doomed => {
                Some(Cause::BadClaim(&claim.claim.name))
            }
            Some((claim, pool)) if pool.is_failing() && !claim.has_succeeded() => {
                Some(Cause::Broken(pool.name))
            }
            Some((claim, _)) if claim.has_failed() && !claim.is_shortage() => {
                Some(Cause::BadClaim(&claim.claim.name))
            }
            _ if self.events.iter().any(was_in_vain) => Some(Cause::NotPlaced),
            Some((claim, _)) => Some(Cause::Coming(claim.step)),
            None => None,
        }
    }

    /// How many of its claims came to nothing. A shortage or a dead token is no sign that the next will too.
    fn lost_claims(&self) -> usize {
        let diagnosis = self.diagnosis;
        let is_lost = |event: &&&Event| match self.nominated(event) {
            Some(claim) => claim.has_failed() && !claim.is_shortage(),
            None => {
                event.message.word_after("nodeclaim/").is_some()
                    && diagnosis.now - event.first >= diagnosis.settings.join_timeout
                    && !diagnosis.had_dead_token(event.first)
            }
        };
        self.events.iter().filter(is_lost).count()
    }

    fn by_its_pools(&self) -> Cause<'a> {
        let diagnosis = self.diagnosis;
        let refusal = self.said.filter(|it| it.reason == "FailedScheduling");
        let candidates = diagnosis.candidates(self.pod);
        let never_got_to_them = refusal.is_some_and(|it| !is_about_pools(&it.message));
        let is_new = diagnosis.now - self.since < diagnosis.moment();
        // Karpenter also refuses a pod whose volume is still being made.
        if never_got_to_them && is_new {
            return Cause::Unknown;
        }
        if never_got_to_them || (candidates.is_empty() && diagnosis.pools.is_whole()) {
            return Cause::Refused;
        }
        let mut sound = candidates.iter().filter(|pool| !pool.is_broken());
        if let Some(claim) = sound.find_map(|pool| self.next_claim(pool, refusal)) {
            return Cause::Coming(claim.step);
        }
        if self.said.is_none() && diagnosis.shows_no_karpenter() {
            return Cause::Ignored;
        }
        if refusal.is_none() && is_new {
            return Cause::Unknown;
        }
        // The pools that work have refused it, which leaves those whose taints it was written for.
        let is_meant = |pool: &&JudgedPool| pool.pool.is_some_and(|it| is_meant_for(it, self.pod));
        let has_own_pools = refusal.is_some() && candidates.iter().any(is_meant);
        let faults: Option<Vec<_>> = candidates
            .iter()
            .filter(|pool| !has_own_pools || is_meant(pool))
            .map(|pool| self.fault_of(pool, refusal))
            .collect();
        let mut holding_up = diagnosis
            .judged
            .iter()
            .filter(|pool| pool.is_broken() && pool.failures.iter().any(|it| it.holds_up_all()));
        let namespace = &self.pod.workload.namespace;
        let has_heard_all = diagnosis.pod_events.is_whole_in(namespace)
            && diagnosis.pods.is_whole_in(namespace)
            && diagnosis.claims.is_whole();
        let silence = diagnosis.now - self.said.map_or(self.since, |it| it.last);
        // Karpenter makes no other node for a pod while it counts on one, and need not say so.
        let may_count_on =
            |pool: &&&JudgedPool| pool.is_failing() && pool.failures.iter().any(|it| it.exists);
        match faults.into_iter().flatten().min() {
            Some(fault) if self.pod.demands.is_some() => fault,
            _ if refusal.is_some() => Cause::Refused,
            _ if let Some(pool) = holding_up.next() => Cause::HeldUp(pool.name),
            _ if *diagnosis.holds() == Holds::Dead => Cause::DeadToken,
            _ if !has_heard_all || silence < diagnosis.settings.join_timeout * 2 => Cause::Unknown,
            _ if let Some(pool) = candidates.iter().find(may_count_on) => Cause::Broken(pool.name),
            _ => Cause::Ignored,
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
        let may_be_its_own = match refusal {
            Some(refusal) => pool
                .last_edit(diagnosis)
                .is_some_and(|edit| refusal.last < edit && edit <= claim.began),
            None => self.said.is_some() || !was_passed_over,
        };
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
