//! A pool is blocked by its conditions; else failing at a step, if its latest attempts failed there; else working, or untried.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::attempts::{Attempt, Outcome};
use super::fit::{RuledOut, ruled_out};
use super::input::{Input, MEMORY, Presence};
use crate::model::time::{Time, after, within};
use crate::model::{Event, Node, NodeClass, PendingPod, Pool, Remark, Spec, Step};

#[derive(Debug)]
pub struct JudgedPool<'a> {
    pub name: &'a str,
    /// `None` if only its claims could be read.
    pub pool: Option<&'a Pool>,
    pub class: Option<&'a NodeClass>,
    /// Newest first.
    pub attempts: Vec<&'a Attempt>,
    /// Those of them whose claims are still there.
    pub live: Vec<&'a Attempt>,
    /// The failures that are still there, and those that no later success has made history.
    pub failures: Vec<&'a Attempt>,
    pub under_way: Option<&'a Attempt>,
    /// When the newest claim began whose node has had time to take its pods.
    pub last_served: Option<Time>,
    pub nodes: Vec<&'a Node>,
    pub state: State<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State<'a> {
    /// Its owner has switched it off.
    Parked,
    Blocked(Block<'a>),
    Failing(Step),
    Working,
    Untried,
}

/// Why a pool makes no claim.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Block<'a> {
    ClassMissing,
    ClassNotReady(&'a Remark),
    NotReady(&'a Remark),
    /// Karpenter found no VM size that is both allowed and available.
    NoSize(&'a Event),
    /// It is static, has fewer claims than replicas, and nothing says why.
    BelowItsSize,
}

impl State<'_> {
    /// The step at which such a pool fails, and why in a few words.
    pub fn fault(self) -> Option<(Step, &'static str)> {
        let blocked = |why| Some((Step::NodePool, why));
        match self {
            Self::Working | Self::Untried => None,
            Self::Parked => blocked("parked at zero"),
            Self::Blocked(Block::ClassMissing) => blocked("its AKSNodeClass is missing"),
            Self::Blocked(Block::ClassNotReady(_)) => blocked("its AKSNodeClass is not ready"),
            Self::Blocked(Block::NotReady(_)) => blocked("it is not ready"),
            Self::Blocked(Block::NoSize(_)) => blocked("no VM size is left"),
            Self::Blocked(Block::BelowItsSize) => blocked("it is static, and makes no NodeClaim"),
            Self::Failing(Step::Join) => Some((Step::Join, "VMs fail to join")),
            Self::Failing(Step::Node) => Some((Step::Node, "Nodes take no pods")),
            Self::Failing(step) => Some((step, "launches fail")),
        }
    }
}

impl<'a> JudgedPool<'a> {
    pub fn rules_out<'p>(&'p self, pod: &'p PendingPod) -> Option<RuledOut<'p>> {
        ruled_out(self.pool?, self.class, pod)
    }

    pub fn is_broken(&self) -> bool {
        matches!(self.state, State::Blocked(_) | State::Failing(_))
    }

    pub fn is_failing(&self) -> bool {
        matches!(self.state, State::Failing(_))
    }

    pub fn is_full(&self) -> bool {
        self.state == State::Parked || self.pool.is_some_and(|pool| pool.lacks_room_for(0.0))
    }

    /// It has no room for another node like those that it has.
    pub fn is_nearly_full(&self) -> bool {
        let nodes = f64::from(u32::try_from(self.live.len().max(1)).unwrap_or(u32::MAX));
        self.is_full() || self.pool.is_some_and(|it| it.lacks_room_for(1.0 / nodes))
    }

    pub fn last_success(&self) -> Option<&'a Attempt> {
        self.attempts.iter().copied().find(|it| it.has_succeeded())
    }

    /// How many usable nodes a static pool has, and how many it is to have.
    pub fn static_size(&self) -> Option<(usize, usize)> {
        let usable = self.live.iter().filter(|it| it.has_succeeded());
        Some((usable.count(), self.pool?.replicas?))
    }

    /// The fault is there now, and not only the last that is known of the pool.
    pub fn is_broken_now(&self, input: &Input) -> bool {
        let is_recent = |time| within(input.settings.join_timeout, time, input.now);
        // A claim that can no longer be read has not cleared.
        let is_current = |it: &&Attempt| it.exists || is_recent(it.last_seen);
        match self.state {
            State::Blocked(Block::NoSize(event)) => is_recent(event.last),
            State::Blocked(_) => true,
            State::Failing(_) => self.failures.iter().any(is_current),
            _ => false,
        }
    }

    /// Something asks it for a node, whether or not a pod is seen to wait.
    pub fn is_asked_for_a_node(&self) -> bool {
        self.live.iter().any(|it| it.registered.is_none())
            || self.static_size().is_some_and(|(has, wants)| has < wants)
    }

    /// Its class's, and its own.
    pub fn specs(&self) -> impl Iterator<Item = (&'static str, &'a str, &'a Spec)> + use<'a> {
        let class = self.class.map(|it| ("AKSNodeClass", &*it.name, &it.spec));
        chain(class, self.pool.map(|it| ("NodePool", &*it.name, &it.spec)))
    }

    pub fn last_edit(&self) -> Option<Time> {
        let edits = self.specs().flat_map(|(.., spec)| &spec.edits);
        edits.map(|edit| edit.at).max()
    }

    fn judge(&self, input: &Input<'a>) -> State<'a> {
        let has_worked = self.last_success().is_some()
            || !self.nodes.is_empty()
            || self.pool.is_some_and(|it| it.has_made_nodes);
        let is_short = self.pool.and_then(|it| it.replicas) > Some(self.live.len());
        if self.pool.is_some_and(Pool::is_parked) {
            State::Parked
        } else if let Some(block) = self.block(input) {
            State::Blocked(block)
        } else if let Some(step) = self.failing_step(input) {
            State::Failing(step)
        } else if is_short
            && self.failures.is_empty()
            && input.claims.is_whole()
            && input.karpenter() != Presence::Down
        {
            State::Blocked(Block::BelowItsSize)
        } else if has_worked {
            State::Working
        } else {
            State::Untried
        }
    }

    fn block(&self, input: &Input<'a>) -> Option<Block<'a>> {
        let pool = self.pool?;
        // A check that Karpenter has yet to finish is no fault at first, nor while Karpenter is down.
        let is_fault = |unready: &Remark| {
            let has_lasted = input.now - unready.since >= input.moment();
            unready.is_false || (has_lasted && input.karpenter() != Presence::Down)
        };
        let is_ready = pool.has_status && pool.unready.is_none();
        if self.class.is_none() && !is_ready && input.classes.is_whole() {
            return Some(Block::ClassMissing);
        }
        match (self.class.and_then(|it| it.unready.as_ref()), &pool.unready) {
            (Some(unready), _) => is_fault(unready).then_some(Block::ClassNotReady(unready)),
            (None, Some(unready)) if is_fault(unready) => Some(Block::NotReady(unready)),
            _ => self.lack_of_sizes(input).map(Block::NoSize),
        }
    }

    /// Karpenter's Event, unless a claim or an edit has come since.
    fn lack_of_sizes(&self, input: &Input<'a>) -> Option<&'a Event> {
        let events = input.objects.cluster_events.all();
        let own = events.filter(|it| it.about == self.name && it.launch_error.is_none());
        let event = own.max_by_key(|it| it.last)?;
        let mut news = chain(self.last_edit(), self.attempts.iter().map(|it| it.began));
        let is_outdated = news.any(|at| at > event.last);
        (within(MEMORY, event.last, input.now) && !is_outdated).then_some(event)
    }

    /// Failures count once they outnumber the nodes that came with the last of them, or later.
    fn failing_step(&self, input: &Input) -> Option<Step> {
        let last_success = self.last_success();
        let is_since_then = |it: &Attempt| last_success.is_none_or(|good| good.began <= it.began);
        let mut failures = self.failures.clone();
        failures.retain(|it| it.holds_up_all() || is_since_then(it));
        let (newest, oldest) = (failures.first()?, failures.last()?);
        // Karpenter answers a shortage by trying another size or zone, which is given its time.
        let fallback = self.under_way.filter(|it| it.launched.is_some());
        let patience = fallback.map_or(input.moment(), |it| it.patience(input.settings));
        if failures.iter().all(|it| it.is_shortage()) && input.now - oldest.began < patience {
            return None;
        }
        // One claim that stays unlaunched is enough, whatever else has joined.
        if failures.iter().any(|it| it.holds_up_all()) {
            return Some(Step::Launch);
        }
        let batch = after(newest.began, -input.settings.join_timeout);
        let successes = self.attempts.iter().filter(|it| it.has_succeeded());
        let came = successes.filter(|it| it.registered >= Some(batch));
        (failures.len() > came.count()).then_some(newest.step)
    }
}

/// By name. The failures of a pool that has been deleted are left behind.
pub fn judge_pools<'a>(input: &Input<'a>, attempts: &'a [Attempt]) -> Vec<JudgedPool<'a>> {
    let objects = input.objects;
    let counts = |it: &&Attempt| it.exists || !objects.pools.is_whole();
    let by_claims = attempts.iter().filter(counts).map(|it| (&*it.pool, None));
    let listed = objects.pools.all().map(|pool| (&*pool.name, Some(pool)));
    let pools: BTreeMap<_, _> = chain(by_claims, listed).collect();
    let mut attempts = attempts.iter().into_group_map_by(|it| it.pool.as_str());
    let nodes = objects.nodes.all();
    let mut nodes = nodes.into_group_map_by(|it| it.pool.as_deref());
    let judge = |(name, pool): (_, Option<&'a Pool>)| {
        let attempts = attempts.remove(name).unwrap_or_default();
        let all = || attempts.iter().copied();
        let mut judged = JudgedPool {
            name,
            pool,
            class: pool.and_then(|it| input.class(&it.class)),
            live: all().filter(|it| it.exists).collect(),
            failures: open_failures(&attempts),
            under_way: all().find(|it| it.outcome == Outcome::UnderWay),
            last_served: all().find(|it| it.has_served(input)).map(|it| it.began),
            attempts,
            nodes: nodes.remove(&Some(name)).unwrap_or_default(),
            state: State::Untried,
        };
        judged.state = judged.judge(input);
        judged
    };
    pools.into_iter().map(judge).collect()
}

fn open_failures<'a>(attempts: &[&'a Attempt]) -> Vec<&'a Attempt> {
    let all = || attempts.iter().copied();
    let last_success = all().find(|it| it.has_succeeded());
    let last_accepted = all().find(|it| it.exists && it.launched.is_some());
    let is_open = |it: &&Attempt| {
        let is_later = |other: &Attempt| other.began > it.began;
        // That Azure accepts a VM again ends a refusal. It says nothing against VMs that fail after that.
        let was_refused = it.step == Step::Launch && it.launched.is_none();
        let is_history = last_success.is_some_and(is_later)
            || (was_refused && last_accepted.is_some_and(is_later));
        it.has_failed() && (it.exists || !is_history)
    };
    all().filter(is_open).collect()
}
