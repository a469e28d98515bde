//! A pool is blocked by its conditions; else failing at a step, if its latest attempts failed there; else working, or untried.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::attempts::{Attempt, Outcome};
use super::input::{Input, MEMORY, Presence};
use crate::model::time::{Time, after, within};
use crate::model::{Event, Node, Pool, Readiness, Registration, Step, Unready};

#[derive(Debug)]
pub struct JudgedPool<'a> {
    pub name: &'a str,
    /// `None` if only its claims could be read.
    pub pool: Option<&'a Pool>,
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
    ClassDeleting,
    ClassNotReady(&'a Unready),
    NotReady(&'a Unready),
    /// Karpenter found no VM size that is both allowed and available.
    NoSize(&'a Event),
    /// It is static, has fewer claims than replicas, and nothing says why.
    BelowItsSize,
}

impl<'a> JudgedPool<'a> {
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
        self.is_full()
            || self
                .pool
                .is_some_and(|pool| pool.lacks_room_for(1.0 / nodes))
    }

    pub fn last_success(&self) -> Option<&'a Attempt> {
        self.attempts.iter().copied().find(|it| it.has_succeeded())
    }

    pub fn last_join(&self) -> Option<Time> {
        self.attempts
            .iter()
            .filter_map(|it| it.registered_at())
            .max()
    }

    /// Its Nodes that have been ready, or have no claim, and have not been ready for a while.
    pub fn dead_nodes(&self, input: &Input) -> Vec<(&'a Node, Option<&'a Attempt>)> {
        let is_dead = |node: &&Node| {
            node.not_ready.is_some()
                && !node.deleting
                && input.now - node.changed >= input.settings.join_timeout
        };
        let claims: BTreeMap<_, _> = self
            .attempts
            .iter()
            .filter(|it| it.exists || it.deleting)
            .map(|it| (it.node_name(), *it))
            .collect();
        let dead = self
            .nodes
            .iter()
            .copied()
            .filter(is_dead)
            .map(|node| (node, claims.get(&node.name).copied()));
        dead.filter(|(_, claim)| {
            claim.map_or(input.claims.is_whole(), |it| {
                it.has_succeeded() && it.exists
            })
        })
        .collect()
    }

    /// The fault is there now, and not only the last that is known of the pool.
    pub fn is_broken_now(&self, input: &Input) -> bool {
        let is_recent = |time| within(input.settings.join_timeout, time, input.now);
        match self.state {
            State::Blocked(Block::NoSize(event)) => is_recent(event.last),
            State::Blocked(_) => true,
            State::Failing(_) => self
                .failures
                .iter()
                .any(|it| it.exists || is_recent(it.last_seen)),
            _ => false,
        }
    }

    /// Something asks it for a node, whether or not a pod is seen to wait.
    pub fn is_asked_for_a_node(&self) -> bool {
        self.live.iter().any(|it| !it.is_registered())
            || self.pool.and_then(|it| it.replicas) > Some(self.usable_claims())
    }

    pub fn usable_claims(&self) -> usize {
        self.live.iter().filter(|it| it.has_succeeded()).count()
    }

    /// Of it, or of its class.
    pub fn last_edit(&self, input: &Input) -> Option<Time> {
        let class = self.pool.and_then(|it| input.class(&it.class));
        let specs = chain(self.pool.map(|it| &it.spec), class.map(|it| &it.spec));
        specs.flat_map(|it| &it.edits).map(|edit| edit.at).max()
    }

    fn judge(&self, input: &Input<'a>) -> State<'a> {
        let has_worked = self.last_success().is_some()
            || !self.nodes.is_empty()
            || self
                .pool
                .is_some_and(|it| it.registration == Registration::Healthy);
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
        let is_fault = |unready: &Unready| {
            unready.failed
                || (input.karpenter() != Presence::Down
                    && input.now - unready.since >= input.moment())
        };
        match (input.class(&pool.class), &pool.readiness) {
            (None, Readiness::NoStatus | Readiness::NotReady(_)) if input.classes.is_whole() => {
                Some(Block::ClassMissing)
            }
            (Some(class), _) if class.deleting => Some(Block::ClassDeleting),
            (Some(class), _) if let Readiness::NotReady(unready) = &class.readiness => {
                is_fault(unready).then_some(Block::ClassNotReady(unready))
            }
            (_, Readiness::NotReady(unready)) if is_fault(unready) => {
                Some(Block::NotReady(unready))
            }
            _ => self.lack_of_sizes(input, pool).map(Block::NoSize),
        }
    }

    /// Karpenter's Event, unless a claim or an edit has come since.
    fn lack_of_sizes(&self, input: &Input<'a>, pool: &Pool) -> Option<&'a Event> {
        let events = input
            .objects
            .cluster_events
            .all()
            .filter(|it| it.about == pool.name && it.launch_error.is_none());
        let event = events.max_by_key(|it| it.last)?;
        let mut news = chain(
            self.last_edit(input),
            self.attempts.iter().map(|it| it.began),
        );
        let is_outdated = news.any(|at| at > event.last);
        (within(MEMORY, event.last, input.now) && !is_outdated).then_some(event)
    }

    /// Failures count once they outnumber the nodes that came with the last of them, or later.
    fn failing_step(&self, input: &Input) -> Option<Step> {
        let last_success = self.last_success().map(|it| it.began);
        let mut failures = self.failures.clone();
        failures.retain(|it| it.holds_up_all() || last_success <= Some(it.began));
        let (newest, oldest) = (failures.first()?, failures.last()?);
        // Karpenter answers a shortage by trying another size or zone, which is given its time.
        let fallback = self.under_way.filter(|it| it.launched.is_some());
        let patience = fallback.map_or(input.moment(), |it| it.patience(input.settings));
        if failures.iter().all(|it| it.is_shortage()) && input.now - oldest.began < patience {
            return None;
        }
        if failures.iter().any(|it| it.holds_up_all()) {
            return Some(Step::Launch);
        }
        let batch = after(newest.began, -input.settings.join_timeout);
        let came = self
            .attempts
            .iter()
            .filter(|it| it.has_succeeded() && it.registered_at() >= Some(batch));
        (failures.len() > came.count()).then_some(newest.step)
    }
}

/// By name. The failures of a pool that has been deleted are left behind.
pub fn judge_pools<'a>(input: &Input<'a>, attempts: &'a [Attempt]) -> Vec<JudgedPool<'a>> {
    let counts = |it: &&Attempt| it.exists || !input.pools.is_whole();
    let mut pools: BTreeMap<_, _> = attempts
        .iter()
        .filter(counts)
        .map(|it| (it.pool.as_str(), None))
        .collect();
    pools.extend(
        input
            .objects
            .pools
            .all()
            .map(|pool| (pool.name.as_str(), Some(pool))),
    );
    let mut attempts = attempts.iter().into_group_map_by(|it| it.pool.as_str());
    let mut nodes = input
        .objects
        .nodes
        .all()
        .into_group_map_by(|node| node.pool.as_deref());
    let judge = |(name, pool)| {
        let attempts = attempts.remove(name).unwrap_or_default();
        let live = attempts
            .iter()
            .copied()
            .filter(|it| it.exists)
            .collect_vec();
        let has_served = |it: &&&Attempt| {
            let is_long_ago = |at| input.now - at >= input.settings.join_timeout;
            it.has_succeeded() && it.registered_at().is_some_and(is_long_ago)
        };
        let unjudged = JudgedPool {
            last_served: attempts.iter().find(has_served).map(|it| it.began),
            name,
            pool,
            failures: open_failures(&attempts),
            under_way: live
                .iter()
                .copied()
                .find(|it| it.outcome == Outcome::UnderWay),
            attempts,
            live,
            nodes: nodes.remove(&Some(name)).unwrap_or_default(),
            state: State::Untried,
        };
        JudgedPool {
            state: unjudged.judge(input),
            ..unjudged
        }
    };
    pools.into_iter().map(judge).collect()
}

fn open_failures<'a>(attempts: &[&'a Attempt]) -> Vec<&'a Attempt> {
    let last_success = attempts
        .iter()
        .find(|it| it.has_succeeded())
        .map(|it| it.began);
    let last_accepted = attempts
        .iter()
        .find(|it| it.exists && it.launched.is_some())
        .map(|it| it.began);
    let is_history = |it: &Attempt| {
        // That Azure accepts a VM again ends a refusal. It says nothing against VMs that fail after that.
        let was_refused = it.step == Step::Launch && it.launched.is_none();
        last_success > Some(it.began) || (was_refused && last_accepted > Some(it.began))
    };
    attempts
        .iter()
        .copied()
        .filter(|it| it.has_failed() && (it.exists || !is_history(it)))
        .collect()
}
