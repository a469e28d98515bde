use std::collections::BTreeMap;

use strum::VariantArray;

use super::{Baseline, PoolNodes, Sightings};
use crate::model::Activity::{Busy, Idle, UpgradingImage};
use crate::model::EventKind::{ClusterStart, NodeImageUpgrade};
use crate::model::time::{HOUR, MINUTE, SECOND, Time};
use crate::model::{Activity, AgentPool, EventKind, ManagedCluster, PoolNode, Power, StoredState};
use crate::scene::START;

fn advance(
    known: Option<Baseline>,
    nodes: Option<&PoolNodes>,
    arm: Option<&ManagedCluster>,
    first_node_check: bool,
    now: Time,
) -> Option<Baseline> {
    Baseline::advance(
        known,
        Sightings {
            nodes,
            arm,
            first_node_check,
        },
        now,
    )
}

/// Both sources, with one pool. Each look returns the events that it counted.
struct Watcher {
    baseline: Option<Baseline>,
    nodes: PoolNodes,
    now: Time,
}

impl Watcher {
    fn new() -> Self {
        let mut watcher = Self {
            baseline: None,
            nodes: BTreeMap::new(),
            now: START,
        };
        assert_eq!(
            [watcher.node("v1"), watcher.arm(Power::Running, Idle, "v1")].concat(),
            []
        );
        watcher
    }

    fn look(&mut self, arm: Option<&ManagedCluster>, first_node_check: bool) -> Vec<EventKind> {
        let seen = self.baseline.as_ref().map_or(0, Baseline::sequence);
        self.baseline = advance(
            self.baseline.take(),
            Some(&self.nodes),
            arm,
            first_node_check,
            self.now,
        );
        assert_eq!(
            advance(
                self.baseline.clone(),
                Some(&self.nodes),
                arm,
                first_node_check,
                self.now
            ),
            self.baseline,
            "a second look changes nothing"
        );
        self.now += SECOND;
        self.baseline
            .iter()
            .flat_map(|baseline| baseline.events_after(seen))
            .map(|event| event.kind)
            .collect()
    }

    fn add(&mut self, pool: &str, image: &str) {
        let uid = format!(
            "{:0>36}",
            format!("{}-{}", self.now.timestamp(), self.nodes.len())
        );
        self.nodes.insert(
            uid,
            PoolNode {
                pool: pool.into(),
                image: image.into(),
                created: self.now,
            }
            .into(),
        );
    }

    fn node(&mut self, image: &str) -> Vec<EventKind> {
        self.add("system", image);
        self.look(None, false)
    }

    fn reply(&self, power: Power, activity: Activity, image: &str) -> ManagedCluster {
        let pools = vec![AgentPool {
            name: "system".into(),
            image: Some(image.into()),
            activity,
        }];
        ManagedCluster {
            asked_at: self.now,
            power,
            pools,
            ..ManagedCluster::default()
        }
    }

    fn arm(&mut self, power: Power, activity: Activity, image: &str) -> Vec<EventKind> {
        self.look(Some(&self.reply(power, activity, image)), false)
    }

    fn pool(&mut self, activity: Activity, image: &str) -> Vec<EventKind> {
        self.arm(Power::Running, activity, image)
    }

    fn come_up_on_new_nodes(&mut self) -> Vec<EventKind> {
        self.nodes.clear();
        self.add("system", "v1");
        self.look(None, true)
    }
}

#[test]
fn an_upgrade_is_one_event_in_whatever_order_the_sources_show_it_and_the_next_is_another() {
    type Order = fn(&mut Watcher) -> Vec<Vec<EventKind>>;
    let orders: [(&str, Order); 6] = [
        ("ARM first, with the old image", |w| {
            vec![
                w.pool(UpgradingImage, "v1"),
                w.node("v2"),
                w.pool(Busy, "v2"),
                w.pool(Idle, "v2"),
            ]
        }),
        ("ARM first, with the new image", |w| {
            vec![
                w.pool(UpgradingImage, "v2"),
                w.node("v2-20260901"),
                w.pool(Idle, "v2"),
            ]
        }),
        ("a Node first, and ARM lags", |w| {
            vec![
                w.node("v2"),
                w.pool(Idle, "v1"),
                w.pool(UpgradingImage, "v1"),
                w.pool(Idle, "v2"),
            ]
        }),
        ("a Node first, and ARM only at the end", |w| {
            vec![w.node("v2-20260901"), w.pool(Idle, "v2")]
        }),
        ("ARM only at the end, and a Node after it", |w| {
            vec![w.pool(Idle, "v2"), w.node("v2")]
        }),
        ("ARM alone, with no new image", |w| {
            vec![
                w.pool(UpgradingImage, "v1"),
                w.pool(UpgradingImage, "v1"),
                w.pool(Idle, "v1"),
            ]
        }),
    ];
    for (name, order) in orders {
        let mut watcher = Watcher::new();
        let counted = order(&mut watcher);
        assert_eq!(
            (&counted[0][..], counted.concat().len()),
            (&[NodeImageUpgrade][..], 1),
            "{name}"
        );
        assert_eq!(
            watcher.pool(UpgradingImage, "v2"),
            [NodeImageUpgrade],
            "{name}: the next upgrade"
        );
    }
}

#[test]
fn a_source_that_falls_silent_does_not_hide_later_upgrades() {
    let mut watcher = Watcher::new();
    watcher.pool(UpgradingImage, "v1");
    watcher.now += HOUR * 12;
    assert_eq!(
        [watcher.node("v2"), watcher.node("v3")].concat(),
        [NodeImageUpgrade; 2]
    );
    watcher.now += HOUR;
    assert_eq!(watcher.pool(UpgradingImage, "v3"), [NodeImageUpgrade]);
}

#[test]
fn a_copy_with_an_older_reply_does_not_count_the_upgrade_again() {
    let mut watcher = Watcher::new();
    let old_reply = watcher.reply(Power::Running, UpgradingImage, "v1");
    assert_eq!(
        [
            watcher.look(Some(&old_reply), false),
            watcher.pool(Idle, "v2"),
            watcher.look(Some(&old_reply), false)
        ]
        .concat(),
        [NodeImageUpgrade]
    );
}

#[test]
fn a_copy_whose_watch_of_nodes_lags_changes_nothing() {
    let mut watcher = Watcher::new();
    let mut views = vec![("two Nodes behind", watcher.nodes.clone())];
    watcher.add("system", "v1");
    views.push(("one Node behind", watcher.nodes.clone()));
    watcher.node("v1");
    for (name, lagging) in views {
        assert_eq!(
            advance(
                watcher.baseline.clone(),
                Some(&lagging),
                None,
                false,
                watcher.now
            ),
            watcher.baseline,
            "{name}"
        );
    }
}

#[test]
fn a_node_from_the_far_future_does_not_hide_a_later_start() {
    let mut watcher = Watcher::new();
    watcher.baseline.as_mut().unwrap().newest_node = Some(watcher.now + HOUR);
    watcher.look(None, false);
    assert_eq!(watcher.come_up_on_new_nodes(), [ClusterStart]);
}

#[test]
fn a_start_is_one_event_in_either_order_and_the_next_is_another() {
    let mut watcher = Watcher::new();
    let power = |watcher: &mut Watcher, power| watcher.arm(power, Idle, "v1");
    assert_eq!(
        [
            power(&mut watcher, Power::Stopped),
            power(&mut watcher, Power::Other)
        ]
        .concat(),
        []
    );
    assert_eq!(
        (
            power(&mut watcher, Power::Running),
            watcher.come_up_on_new_nodes()
        ),
        (vec![ClusterStart], vec![])
    );
    assert_eq!(watcher.come_up_on_new_nodes(), [ClusterStart]);
    assert_eq!(
        [
            power(&mut watcher, Power::Starting),
            power(&mut watcher, Power::Running)
        ]
        .concat(),
        []
    );
    assert_eq!(
        [
            watcher.come_up_on_new_nodes(),
            watcher.come_up_on_new_nodes()
        ]
        .concat(),
        [ClusterStart; 2]
    );
    assert_eq!(
        [
            power(&mut watcher, Power::Stopped),
            power(&mut watcher, Power::Running)
        ]
        .concat(),
        [ClusterStart]
    );
}

#[test]
fn old_nodes_may_linger_for_ten_minutes_but_not_in_an_upgrade() {
    for (name, wait, upgrading, expected) in [
        ("gone in time", MINUTE * 9, false, vec![ClusterStart]),
        ("gone too late", MINUTE * 10, false, vec![]),
        ("in an upgrade", SECOND, true, vec![]),
    ] {
        let mut watcher = Watcher::new();
        upgrading.then(|| watcher.node("v2"));
        watcher.add("system", "v1");
        assert_eq!(watcher.look(None, true), [], "{name}");
        watcher.now += wait;
        watcher.look(None, false);
        watcher.nodes = watcher.nodes.pop_last().into_iter().collect();
        assert_eq!(watcher.look(None, false), expected, "{name}");
    }
}

#[test]
fn one_old_node_among_new_ones_means_that_there_was_no_stop() {
    let mut watcher = Watcher::new();
    watcher.node("v1");
    watcher.nodes.pop_last();
    watcher.add("system", "v1");
    assert_eq!(watcher.look(None, true), []);
}

#[test]
fn the_baseline_stays_small_and_keeps_the_last_event_of_each_kind() {
    let mut watcher = Watcher::new();
    watcher.come_up_on_new_nodes();
    for generation in 0..6 {
        watcher.nodes.clear();
        (0..150).for_each(|pool| {
            watcher.add(
                &format!("pool{:0>8}", pool + generation),
                &format!("{generation:0>63}"),
            )
        });
        watcher.look(None, false);
    }
    let Baseline { pools, events, .. } = watcher.baseline.as_ref().unwrap();
    assert_eq!(
        (
            pools.len(),
            events.len(),
            pools["pool00000050"].images.len()
        ),
        (100, 8, 4)
    );
    let state = StoredState {
        baseline: watcher.baseline,
        ..StoredState::default()
    };
    let stored = state.annotations();
    assert_eq!(
        StoredState::read(&stored),
        state,
        "it fits the limit of an annotation"
    );
    assert!(
        EventKind::VARIANTS.iter().all(|&kind| state
            .baseline
            .as_ref()
            .unwrap()
            .last(kind)
            .is_some())
    );
}

#[test]
fn pools_that_are_gone_make_room_for_one_that_arm_shows() {
    let mut watcher = Watcher::new();
    (0..100).for_each(|pool| watcher.add(&format!("pool{pool}"), "v1"));
    watcher.look(None, false);
    watcher.nodes.clear();
    let mut reply = watcher.reply(Power::Running, UpgradingImage, "v1");
    reply.pools[0].name = "new".into();
    assert_eq!(watcher.look(Some(&reply), false), [NodeImageUpgrade]);
    assert_eq!(watcher.baseline.unwrap().pools.len(), 1);
}

#[test]
fn a_pool_with_more_images_than_are_kept_is_one_event_and_not_one_a_look() {
    let mut watcher = Watcher::new();
    for image in ["v2", "v3", "v4", "v5", "v6"] {
        assert_eq!(
            (watcher.node(image), watcher.look(None, false)),
            (vec![NodeImageUpgrade], vec![]),
            "{image}"
        );
    }
}

#[test]
fn a_reply_from_the_far_future_does_not_silence_arm() {
    let mut watcher = Watcher::new();
    watcher.baseline.as_mut().unwrap().arm_at = Some(watcher.now + HOUR * 2);
    assert_eq!(watcher.pool(UpgradingImage, "v1"), [NodeImageUpgrade]);
}

#[test]
fn a_security_patch_is_no_upgrade() {
    let mut watcher = Watcher::new();
    let image = "AKSUbuntu-2204gen2containerd-202608.12.0";
    assert_eq!(watcher.node(image), [NodeImageUpgrade]);
    for date in ["20260901", "2026.09.08", "2026-09-15"] {
        assert_eq!(watcher.node(&format!("{image}-{date}")), [], "{date}");
    }
    assert_eq!(
        watcher.node("AKSUbuntu-2204gen2containerd-202609.01.0-20260922"),
        [NodeImageUpgrade]
    );
}

#[test]
fn nodes_that_a_kernel_patch_replaces_are_no_start() {
    let mut watcher = Watcher::new();
    watcher.nodes.clear();
    watcher.add("system", "v1-20260901");
    assert_eq!(watcher.look(None, true), [], "all while joinkeeper was off");

    watcher.now += HOUR;
    watcher.node("v1-2026.09.08");
    watcher.add("system", "v1-2026.09.08");
    watcher.look(None, true);
    watcher.nodes = watcher.nodes.pop_last().into_iter().collect();
    assert_eq!(watcher.look(None, false), [], "one after the other");

    watcher.nodes.clear();
    watcher.add("system", "v1-2026.09.08");
    assert_eq!(watcher.look(None, true), [ClusterStart], "no new patch");
}

#[test]
fn a_rollback_is_one_upgrade_and_so_is_the_way_forward_again() {
    let mut watcher = Watcher::new();
    watcher.node("v2");
    assert_eq!(
        watcher.node("v1"),
        [],
        "scaling while the old image is in use"
    );
    for (image, other) in [("v1", "v2"), ("v2", "v1")] {
        watcher.nodes.retain(|_, node| node.image == other);
        assert_eq!(watcher.node(image), [NodeImageUpgrade], "{image}");
        assert_eq!(watcher.node(image), [], "its second Node");
        let events = &watcher.baseline.as_ref().unwrap().events;
        let message = format!("pool system moved from {other} to {image}");
        assert_eq!(events.last().unwrap().message, message);
    }
}

#[test]
fn a_rollback_that_arm_shows_too_is_one_event() {
    let mut watcher = Watcher::new();
    watcher.nodes.clear();
    watcher.node("v2");
    watcher.pool(Idle, "v2");
    let counted = [
        watcher.pool(UpgradingImage, "v1"),
        watcher.node("v1"),
        watcher.pool(Idle, "v1"),
    ];
    assert_eq!(counted.concat(), [NodeImageUpgrade]);
}

#[test]
fn the_upgrades_of_one_day_share_a_rotation() {
    let mut baseline = Baseline::default();
    for (name, token, later, rotates) in [
        ("the first upgrade", "first", 0, true),
        ("within a day", "second", 23, false),
        ("a day later", "second", 24, true),
    ] {
        baseline.ask_for_rotation(NodeImageUpgrade, token, START + HOUR * later);
        assert_eq!(baseline.pending_for(token).is_some(), rotates, "{name}");
    }
}
