//! The stored baseline, from which node image upgrades and cluster starts are told, each once.
//!
//! There are two sources, the pools' Nodes and ARM, and either may show an event first, late or never. So each
//! kind of event remembers a [`Sighting`]: which source has counted it, so that the other does not count it again.
//!
//! | Event | By Nodes | By ARM |
//! |---|---|---|
//! | Upgrade | A known pool gains an image, or goes back to one | The pool says that it is upgrading, or its image changes |
//! | Start | joinkeeper comes up, and the Nodes that it knew are gone, or go soon | Running, after stopped |

mod images;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::text::prefixed;
use crate::model::time::{DAY, HOUR, Span, Time, happened_within, keep_latest, within};
use crate::model::{Activity, AgentPool, EventKind, MOST_POOLS, ManagedCluster, PoolNode, Power};
use images::{Images, MOST_IMAGES, same_image};

const MOST_WITNESSES: usize = 32;
const MOST_EVENTS: usize = 8;
/// How long the Nodes from before a stop may linger after the start.
const LINGER: Span = Span::minutes(10);
/// How far apart the two sources may report one start.
const SAME_START: Span = Span::minutes(30);
/// How long an upgrade that ARM reported is believed to go on, if ARM falls silent.
const LONGEST_UPGRADE: Span = Span::hours(12);

/// An upgrade or a start that has been counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterEvent {
    pub sequence: u32,
    pub kind: EventKind,
    pub at: Time,
    pub message: String,
}

/// The annotation `joinkeeper/baseline`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Baseline {
    pools: BTreeMap<String, Pool>,
    /// When the newest known Node was created. Any older one is known too.
    newest_node: Option<Time>,
    /// The UIDs of the known Nodes of that very second.
    witnesses: Vec<String>,
    /// When joinkeeper came up among both known and new Nodes.
    lingering_since: Option<Time>,
    /// When the last ARM reply that changed this baseline was asked for.
    arm_at: Option<Time>,
    /// ARM has shown the cluster stopped or starting, and not yet running.
    down: bool,
    /// A start that one source has counted and the other has yet to show.
    start: Option<Sighting>,
    /// The latest events, oldest first, with at least one of each kind that has occurred.
    events: Vec<ClusterEvent>,
    pending: Option<Pending>,
    /// When an upgrade last asked for a rotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    upgrade_rotated_at: Option<Time>,
    /// When a pool last showed a new security patch. One for the kernel replaces every Node, and is no start.
    #[serde(skip_serializing_if = "Option::is_none")]
    patched_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Pool {
    images: Images,
    /// ARM has described this pool, so a new image there is a change.
    in_arm: bool,
    /// An upgrade that is counted and may still be going on.
    #[serde(skip_serializing_if = "Option::is_none")]
    upgrade: Option<Sighting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sighting {
    at: Time,
    by_arm: bool,
}

impl Sighting {
    fn by_arm(at: Time) -> Self {
        Self { at, by_arm: true }
    }

    /// Also for a pool of which ARM shows only a new image, and no upgrade under way.
    fn by_nodes(at: Time) -> Self {
        Self { at, by_arm: false }
    }
}

/// A rotation that an event asked for. It is done once another token is published.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pending {
    kind: EventKind,
    token: String,
}

/// By UID.
type PoolNodes = BTreeMap<String, Arc<PoolNode>>;

/// One look at both sources. Either is `None` if it is not known.
#[derive(Clone, Copy)]
pub struct Sightings<'a> {
    pub nodes: Option<&'a PoolNodes>,
    pub arm: Option<&'a ManagedCluster>,
    /// This process has not compared the Nodes before, so it may have been off while the cluster was.
    pub first_node_check: bool,
}

impl Baseline {
    /// The baseline after a look. `None` while there has never been anything to see.
    pub fn advance(known: Option<Self>, seen: Sightings, now: Time) -> Option<Self> {
        // With no pool nodes there is nothing to compare, and what was known must not be forgotten.
        let nodes = seen.nodes.filter(|nodes| !nodes.is_empty());
        if nodes.is_none() && seen.arm.is_none() {
            return known;
        }
        let mut baseline = known.unwrap_or_default();
        // Another copy may have stored a later reply than the one that this copy has.
        let is_later = |at: Time, arm: &ManagedCluster| at > arm.asked_at && at - now <= HOUR;
        if let Some(arm) = seen.arm
            && !baseline.arm_at.is_some_and(|at| is_later(at, arm))
        {
            let before = baseline.clone();
            baseline.see_arm(arm, now);
            if baseline != before {
                baseline.arm_at = Some(arm.asked_at);
            }
        }
        if let Some(nodes) = nodes {
            let new_image = baseline.see_images(nodes, now);
            baseline.see_replacement(nodes, seen.first_node_check, new_image, now);
        }
        Some(baseline)
    }

    /// The number of the latest event.
    pub fn sequence(&self) -> u32 {
        self.events.last().map_or(0, |event| event.sequence)
    }

    pub fn events_after(&self, sequence: u32) -> impl Iterator<Item = &ClusterEvent> {
        self.events
            .iter()
            .filter(move |event| event.sequence > sequence)
    }

    pub(super) fn last(&self, kind: EventKind) -> Option<&ClusterEvent> {
        self.events.iter().rfind(|event| event.kind == kind)
    }

    /// AKS upgrades pools in turn, so the upgrades of one day share a rotation.
    pub fn ask_for_rotation(&mut self, kind: EventKind, token: &str, now: Time) {
        if kind == EventKind::NodeImageUpgrade {
            if happened_within(DAY, self.upgrade_rotated_at, now) {
                return;
            }
            self.upgrade_rotated_at = Some(now);
        }
        let token = token.to_owned();
        self.pending = Some(Pending { kind, token });
    }

    /// The event, if any, that asks for this token to be replaced.
    pub fn pending_for(&self, token: &str) -> Option<EventKind> {
        let pending = self.pending.as_ref()?;
        (pending.token == token).then_some(pending.kind)
    }

    /// Counts an upgrade for each known pool with another image. Says whether there was one, or a new patch.
    fn see_images(&mut self, nodes: &PoolNodes, now: Time) -> bool {
        let mut images: BTreeMap<&str, BTreeMap<&str, Time>> = BTreeMap::new();
        for node in nodes.values() {
            let of_pool = images.entry(&node.pool).or_default();
            keep_latest(of_pool, &node.image, node.created);
        }
        let mut new_image = false;
        for (&name, images_here) in &images {
            if !self.pools.contains_key(name) && !self.make_room(|pool| images.contains_key(pool)) {
                continue;
            }
            let newest_first = images_here
                .keys()
                .copied()
                .sorted_by_key(|image| Reverse(images_here[image]));
            let present = newest_first.take(MOST_IMAGES - 1).rev().collect_vec();
            let latest = present.last().copied();
            let arrived = latest.filter(|image| !self.has_known_node(nodes, name, image));
            let known = &mut self.pools.entry(name.to_owned()).or_default().images;
            let before = known.last().cloned();
            let mut after = known.learn(&present);
            if let (None, Some(image)) = (&after, arrived)
                && known.return_to(image)
            {
                after = Some(image.to_owned());
            }
            for image in present {
                if known.learn_patch(image) {
                    new_image = true;
                    self.patched_at = Some(now);
                }
            }
            if let (Some(before), Some(after)) = (before, after) {
                new_image = true;
                self.image_changed(name, &before, &after, now);
            }
        }
        new_image
    }

    /// While one is left, another Node with an earlier image is no rollback.
    fn has_known_node(&self, nodes: &PoolNodes, pool: &str, image: &str) -> bool {
        nodes.iter().any(|(uid, node)| {
            node.pool == pool && self.knows(uid, node) && same_image(&node.image, image)
        })
    }

    /// Before the first look at Nodes, none is new.
    fn knows(&self, uid: &String, node: &PoolNode) -> bool {
        self.newest_node.is_none_or(|newest| node.created < newest) || self.witnesses.contains(uid)
    }

    /// Counts a start if every Node that was known has gone while joinkeeper was off, or soon after.
    fn see_replacement(
        &mut self,
        nodes: &PoolNodes,
        first_node_check: bool,
        new_image: bool,
        now: Time,
    ) {
        let lingering = happened_within(LINGER, self.lingering_since, now);
        let may_be_start = (first_node_check || lingering) && !new_image;
        if may_be_start && self.newest_node.is_some() {
            let known = nodes
                .iter()
                .filter(|(uid, node)| self.knows(uid, node))
                .count();
            // An upgrade or a patch moves joinkeeper from node to node, which looks like lingering.
            let upgraded_at = self.last(EventKind::NodeImageUpgrade).map(|event| event.at);
            let upgrading = happened_within(HOUR, upgraded_at.max(self.patched_at), now);
            if known == 0 {
                self.started(Sighting::by_nodes(now));
            } else if lingering {
                return;
            } else if known < nodes.len() && self.lingering_since.is_none() && !upgrading {
                self.lingering_since = Some(now);
                return;
            }
        }
        self.lingering_since = None;
        self.know_nodes(nodes, now);
    }

    /// Knowledge only grows, or a copy whose watch lags would undo each write of the other.
    fn know_nodes(&mut self, nodes: &PoolNodes, now: Time) {
        let believable = self.newest_node.filter(|&stored| stored - now < HOUR);
        let newest = nodes
            .values()
            .map(|node| node.created)
            .chain(believable)
            .max();
        if std::mem::replace(&mut self.newest_node, newest) != newest {
            self.witnesses.clear();
        }
        for (uid, node) in nodes {
            let is_witness = Some(node.created) == newest && !self.witnesses.contains(uid);
            if is_witness && self.witnesses.len() < MOST_WITNESSES {
                self.witnesses.push(uid.clone());
            }
        }
    }

    fn see_arm(&mut self, arm: &ManagedCluster, now: Time) {
        match arm.power {
            // A new stop: the next start is not the one that was sighted.
            Power::Stopped if !self.down => (self.down, self.start) = (true, None),
            Power::Stopped | Power::Starting => self.down = true,
            Power::Running if self.down => {
                self.down = false;
                self.started(Sighting::by_arm(now));
            }
            Power::Running | Power::Other => {}
        }
        let exists = |name: &str| arm.pools.iter().any(|pool| pool.name == name);
        for seen in &arm.pools {
            if self.pools.contains_key(&seen.name) || self.make_room(exists) {
                self.see_arm_pool(seen, arm.asked_at, now);
            }
        }
    }

    fn see_arm_pool(&mut self, seen: &AgentPool, asked_at: Time, now: Time) {
        let pool = self.pools.entry(seen.name.clone()).or_default();
        let before = pool.images.last().cloned();
        let new = seen
            .image
            .as_deref()
            .and_then(|image| pool.images.learn(&[image]));
        let changed_to = if pool.in_arm { new } else { None };
        pool.in_arm |= seen.image.is_some();
        let both = seen.image.as_deref().zip(pool.images.last());
        let caught_up = both.is_some_and(|(image, last)| same_image(last, image));

        if seen.activity == Activity::UpgradingImage {
            let earlier = pool.upgrade.take();
            let by_arm = earlier.filter(|upgrade| upgrade.by_arm);
            pool.upgrade = by_arm.or(Some(Sighting::by_arm(now)));
            if !earlier.is_some_and(|upgrade| upgrade.by_arm || within(HOUR, upgrade.at, now)) {
                let from = before.as_deref().or(seen.image.as_deref());
                let from = from.unwrap_or("an unknown image");
                let to = prefixed(" to ", changed_to);
                let message = format!("pool {} is being upgraded from {from}{to}", seen.name);
                self.count(EventKind::NodeImageUpgrade, message, now);
            }
        } else if let (Some(before), Some(after)) = (before, changed_to) {
            self.image_changed(&seen.name, &before, &after, now);
        }
        // The upgrade is over, so the next sighting is of another.
        if let (Activity::Idle, Some(pool)) = (seen.activity, self.pools.get_mut(&seen.name)) {
            pool.upgrade
                .take_if(|upgrade| upgrade.by_arm || (caught_up && upgrade.at <= asked_at));
        }
    }

    fn image_changed(&mut self, name: &str, before: &str, after: &str, now: Time) {
        let is_counted =
            |upgrade: Sighting| upgrade.by_arm && within(LONGEST_UPGRADE, upgrade.at, now);
        if let Some(pool) = self.pools.get_mut(name)
            && !pool.upgrade.is_some_and(is_counted)
        {
            pool.upgrade = Some(Sighting::by_nodes(now));
            let message = format!("pool {name} moved from {before} to {after}");
            self.count(EventKind::NodeImageUpgrade, message, now);
        }
    }

    fn started(&mut self, sighting: Sighting) {
        let Sighting { at: now, by_arm } = sighting;
        let is_same = |start: Sighting| start.by_arm != by_arm && within(SAME_START, start.at, now);
        if self.start.take().is_some_and(is_same) {
            return;
        }
        self.start = Some(sighting);
        let evidence = if by_arm {
            "Azure reports it running again"
        } else {
            "every pool node is new, on the same image"
        };
        let message = format!("the cluster was started: {evidence}");
        self.count(EventKind::ClusterStart, message, now);
    }

    fn count(&mut self, kind: EventKind, message: String, at: Time) {
        self.events.push(ClusterEvent {
            sequence: self.sequence().wrapping_add(1),
            kind,
            at,
            message,
        });
        while self.events.len() > MOST_EVENTS {
            let oldest = self.events[0].kind;
            let only_of_its_kind = self.events[1..].iter().all(|event| event.kind != oldest);
            self.events.remove(usize::from(only_of_its_kind));
        }
    }

    /// Whether another pool fits, after forgetting those that no longer exist if need be.
    fn make_room(&mut self, exists: impl Fn(&str) -> bool) -> bool {
        if self.pools.len() >= MOST_POOLS {
            self.pools.retain(|name, pool| {
                exists(name) || pool.upgrade.is_some_and(|upgrade| upgrade.by_arm)
            });
        }
        self.pools.len() < MOST_POOLS
    }
}

#[cfg(test)]
mod tests;
