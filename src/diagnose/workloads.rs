//! A waiting pod points to the claim that it was nominated for, else to the pools that are not ruled out for it,
//! else to what Karpenter said.
//!
//! A tenant can forge any Event of a pod. So one only chooses among causes that pools and claims bear out.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::attempts::{Attempt, Outcome};
use super::diagnosis::{Cause, Diagnosis, Waiting};
use super::fit::is_meant_for;
use super::hints::{is_about_a_limit, is_about_pools};
use super::input::{Input, Presence};
use super::pools::{JudgedPool, State, judge_pools};
use crate::model::time::{Time, within};
use crate::model::{Event, Holds, NodeRequirement, PendingPod, PodState, Step};

impl<'a> Diagnosis<'a> {
    pub fn new(input: Input<'a>, attempts: &'a [Attempt]) -> Self {
        let mut diagnosis = Self {
            input,
            attempts,
            attempts_by_name: attempts.iter().map(|it| (&*it.name, it)).collect(),
            judged: judge_pools(&input, attempts),
            waiting: Vec::new(),
        };
        diagnosis.waiting = diagnosis.follow_pods();
        diagnosis
    }

    fn follow_pods(&self) -> Vec<Waiting<'a>> {
        let objects = self.input.objects;
        let events = objects.pod_events.all().sorted_by_key(|it| it.last);
        let events = events.into_group_map_by(|it| (&it.namespace, &it.about));
        let pending = objects.pods.all().sorted_by_key(|it| (it.since, &it.name));
        let unplaced = pending.filter(|pod| pod.state == PodState::Unschedulable);
        let trails = unplaced.map(|pod| {
            let named = events.get(&(&pod.workload.namespace, &pod.name));
            Trail::new(self, pod, named.cloned().unwrap_or_default())
        });
        let mut groups = BTreeMap::new();
        for (workload, siblings) in trails.into_group_map_by(|it| &it.pod.workload) {
            let words = siblings.iter().filter_map(|it| Some((it.said?, it.pod)));
            let newest = words.max_by_key(|(event, _)| event.last);
            for mut trail in siblings {
                if let Some((news, sibling)) = newest {
                    trail.overhear(news, sibling);
                }
                let cause = trail.cause();
                let group = groups.entry((workload, cause)).or_insert(Waiting {
                    workload,
                    pod: trail.pod,
                    pods: Vec::new(),
                    since: trail.since,
                    cause,
                    said: trail.said,
                });
                group.pods.push(trail.pod);
            }
        }
        let mut all = groups.into_values().collect_vec();
        all.sort_by_key(|it| (!it.cause.holds_up(), it.since));
        all
    }
}

/// What leads from one pod to its cause.
struct Trail<'d, 'a> {
    diagnosis: &'d Diagnosis<'a>,
    pod: &'a PendingPod,
    /// Its own Events, oldest first.
    events: Vec<&'a Event>,
    /// Karpenter's last word on it, or on a sibling.
    said: Option<&'a Event>,
    since: Time,
}

impl<'d, 'a> Trail<'d, 'a> {
    fn new(diagnosis: &'d Diagnosis<'a>, pod: &'a PendingPod, mut events: Vec<&'a Event>) -> Self {
        events.retain(|it| it.may_be_about(&pod.uid));
        let is_karpenter_s =
            |it: &&Event| it.reason == "Nominated" || it.reason == "FailedScheduling";
        Self {
            diagnosis,
            pod,
            said: events.iter().copied().rfind(is_karpenter_s),
            // The scheduler may have set the pod's own time anew.
            since: events.iter().map(|it| it.first).fold(pod.since, Time::min),
            events,
        }
    }

    /// Karpenter tells only about ten pods of a batch, so a pod may have no Event, or a refusal that is out of date.
    fn overhear(&mut self, news: &'a Event, sibling: &PendingPod) {
        let is_outdated = |own: &Event| {
            own.reason != "Nominated"
                && sibling.demands == self.pod.demands
                && news.last - own.last >= self.diagnosis.moment()
        };
        if self.said.is_none_or(is_outdated) {
            self.said = Some(news);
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
            let lost = self.nominations().filter(|it| self.was_lost(it)).count();
            match self.by_its_claim().unwrap_or_else(|| self.by_its_pools()) {
                Cause::Coming(_) | Cause::Unknown if lost > 1 => Cause::Replaced,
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

    fn nominations(&self) -> impl Iterator<Item = &&Event> {
        self.events.iter().filter(|it| it.reason == "Nominated")
    }

    fn claim_in(&self, nomination: &Event) -> Option<&'a Attempt> {
        let named = |kind| nomination.message.word_after(kind);
        let name = named("nodeclaim/").or_else(|| named("node/aks-"))?;
        self.diagnosis.claim(name)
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
        if self.nominations().any(|it| self.was_in_vain(it)) {
            return Some(Cause::NotPlaced);
        }
        claim.map(|claim| Cause::Coming(claim.step))
    }

    /// The node that it names has long been ready.
    fn was_in_vain(&self, nomination: &Event) -> bool {
        let has_its_node = match self.claim_in(nomination) {
            Some(claim) => claim.has_served(self.diagnosis),
            None => nomination.message.word_after("nodeclaim/").is_none(),
        };
        has_its_node && self.diagnosis.is_long_ago(nomination.first)
    }

    /// The claim that it names came to nothing. A shortage or a dead token is no sign that the next will too.
    fn was_lost(&self, nomination: &Event) -> bool {
        match self.claim_in(nomination) {
            Some(claim) => claim.has_failed() && !claim.is_shortage(),
            None => {
                nomination.message.word_after("nodeclaim/").is_some()
                    && self.diagnosis.is_long_ago(nomination.first)
                    && !self.diagnosis.had_dead_token(nomination.first)
            }
        }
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
        } else if let Some(step) = sound.find_map(|pool| self.step_of_next_claim(pool, refusal)) {
            Cause::Coming(step)
        } else if self.said.is_none() && diagnosis.shows_no_karpenter() {
            Cause::Ignored
        } else if refusal.is_none() && is_new {
            Cause::Unknown
        } else if let Some(fault) = self.fault_of_all(&candidates, refusal) {
            fault
        } else if refusal.is_some() {
            Cause::Refused
        } else {
            self.by_silence(&candidates)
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

    /// Of the pool's claim under way, if that may be for it although Karpenter has not said so.
    fn step_of_next_claim(&self, pool: &JudgedPool, refusal: Option<&Event>) -> Option<Step> {
        let diagnosis = self.diagnosis;
        let claim = pool.under_way?;
        // Karpenter takes all pods that wait at once, so one that an earlier batch has passed over is not in this one.
        let was_passed_over = pool.last_served.is_some_and(|began| {
            began - self.since >= diagnosis.settings.join_timeout
                && claim.began - began >= diagnosis.moment()
        });
        let may_be_its_own = match refusal {
            // Only an edit can have changed Karpenter's mind.
            Some(refusal) => pool
                .last_edit()
                .is_some_and(|edit| refusal.last < edit && edit <= claim.began),
            None => self.said.is_some() || !was_passed_over,
        };
        may_be_its_own.then_some(claim.step)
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
