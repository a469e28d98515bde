//! The Prometheus metrics. Every label comes from a small fixed set, or is the name of a `NodePool` or a namespace.

use std::alloc::System;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use cap::Cap;
use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};
use strum::VariantArray;

use crate::diagnose::Summary;
use crate::keep::{Facts, Verdict};
use crate::model::text::prefixed;
use crate::model::time::Time;
use crate::model::{ClusterEvent, EventKind, Part, Reason, Trigger};

/// Of `joinkeeper_pods_waiting`. The longest waits come first.
const MOST_SERIES: usize = 200;

/// The system's allocator, with a count and no limit. Resident memory follows the peak, and so cannot show a small leak.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// Their names and labels are a public interface, which `docs/monitoring.md` lists.
pub struct Metrics {
    registry: Registry,
    /// The reasons that hold, for each half that this process runs.
    holding: Mutex<BTreeMap<Part, BTreeSet<Reason>>>,
    /// The half whose passes `last_success` dates.
    first_part: Option<Part>,
    heap: IntGauge,
    drift: IntGaugeVec,
    valid: IntGaugeVec,
    expiration: IntGaugeVec,
    published: IntGaugeVec,
    last_join: IntGaugeVec,
    last_success: IntGauge,
    finding: IntGaugeVec,
    pool_usable: IntGaugeVec,
    last_cluster_event: IntGaugeVec,
    rotations: IntCounterVec,
    cluster_events: IntCounterVec,
    pods_waiting: IntGaugeVec,
    pub evictions: IntCounter,
}

fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<C>,
) -> C {
    metric
        .and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric))
        .expect("names and labels are constants")
}

/// A gauge that has labels, even none, is absent until it is set.
fn set(gauges: &IntGaugeVec, labels: &[&str], value: impl Into<i64>) {
    gauges.with_label_values(labels).set(value.into());
}

fn set_time(gauges: &IntGaugeVec, time: Option<Time>) {
    gauges.reset();
    if let Some(time) = time {
        set(gauges, &[], time.timestamp());
    }
}

impl Metrics {
    pub fn new(parts: &[Part]) -> Self {
        let registry = Registry::new();
        let named = |name, help| Opts::new(name, help).namespace("joinkeeper");
        let gauge = |name, help| registered(&registry, IntGauge::with_opts(named(name, help)));
        let gauges =
            |name, help, by| registered(&registry, IntGaugeVec::new(named(name, help), by));
        let counter = |name, help| registered(&registry, IntCounter::with_opts(named(name, help)));
        let counters =
            |name, help, by| registered(&registry, IntCounterVec::new(named(name, help), by));
        let build_info = gauges("build_info", "Always 1.", &["version"]);
        set(&build_info, &[env!("CARGO_PKG_VERSION")], 1);
        let metrics = Self {
            heap: gauge("heap_bytes", "Bytes that are allocated and not yet freed."),
            holding: Mutex::default(),
            first_part: parts.first().copied(),
            pods_waiting: gauges(
                "pods_waiting",
                "Pods whose node is held up, by the step that holds it up.",
                &["namespace", "step"],
            ),
            drift: gauges(
                "token_drift",
                "1 while Karpenter holds a token that is dead, unknown or due for its restart.",
                &[],
            ),
            valid: gauges(
                "token_valid",
                "1 while the holder's token passes its check; absent when unknown.",
                &["holder"],
            ),
            expiration: gauges(
                "token_expiration_timestamp_seconds",
                "The earliest expiry among the published and held tokens; absent for never.",
                &[],
            ),
            published: gauges(
                "token_published_timestamp_seconds",
                "When the token was put in the Secret; absent until then.",
                &[],
            ),
            last_join: gauges(
                "last_join_timestamp_seconds",
                "When a node last joined with the held token; absent when none is known.",
                &[],
            ),
            last_success: gauge(
                "last_success_timestamp_seconds",
                "The last reconcile that read everything it needs.",
            ),
            finding: gauges(
                "finding",
                "1 while the finding holds, else 0.",
                &["reason", "severity"],
            ),
            pool_usable: gauges(
                "nodepool_usable",
                "1 while the NodePool would add a node, else 0.",
                &["nodepool"],
            ),
            last_cluster_event: gauges(
                "last_cluster_event_timestamp_seconds",
                "When a cluster event was last seen; absent for never.",
                &["kind"],
            ),
            rotations: counters(
                "rotations_total",
                "Changes of the published token.",
                &["trigger"],
            ),
            evictions: counter(
                "evictions_total",
                "Karpenter pods that this process evicted or deleted.",
            ),
            cluster_events: counters(
                "cluster_events_total",
                "Node image upgrades and cluster starts.",
                &["kind"],
            ),
            registry,
        };
        for &part in parts {
            metrics.set_findings(part, BTreeSet::new());
        }
        if parts.contains(&Part::Keeper) {
            set(&metrics.drift, &[], 0);
            // A counter that first appears at 1 shows no increase.
            for &trigger in Trigger::VARIANTS {
                metrics.rotations(trigger);
            }
            for &kind in EventKind::VARIANTS {
                metrics.cluster_events(kind);
            }
        }
        metrics
    }

    pub fn rotations(&self, trigger: Trigger) -> IntCounter {
        self.rotations.with_label_values(&[trigger.to_string()])
    }

    pub fn cluster_events(&self, kind: EventKind) -> IntCounter {
        self.cluster_events.with_label_values(&[kind.to_string()])
    }

    pub fn text(&self) -> String {
        let allocated = i64::try_from(HEAP.allocated());
        self.heap.set(allocated.unwrap_or(i64::MAX));
        let text = TextEncoder::new().encode_to_string(&self.registry.gather());
        text.unwrap_or_default()
    }

    /// A process has a series only for the reasons of the halves that it runs.
    pub fn set_findings(&self, part: Part, reasons: BTreeSet<Reason>) {
        let mut holding = self.holding.lock().unwrap_or_else(PoisonError::into_inner);
        holding.insert(part, reasons);
        for reason in Reason::VARIANTS.iter().filter(|it| it.comes_from(part)) {
            let holds = holding.values().any(|reasons| reasons.contains(reason));
            set(
                &self.finding,
                &[reason.into(), reason.severity().into()],
                holds,
            );
        }
    }

    pub fn set_diagnosis(&self, summary: &Summary) {
        self.pool_usable.reset();
        for pool in &summary.pools {
            set(&self.pool_usable, &[&pool.name], pool.usable);
        }
        self.pods_waiting.reset();
        let mut series = BTreeSet::new();
        for row in summary.waiting.iter().filter(|it| it.is_held_up) {
            let labels = [row.namespace.clone(), prefixed("", row.step)];
            if series.len() < MOST_SERIES || series.contains(&labels) {
                self.pods_waiting
                    .with_label_values(&labels)
                    .add(i64::try_from(row.pods).unwrap_or(i64::MAX));
                series.insert(labels);
            }
        }
    }

    /// A pass of this half has read all that it needs.
    pub fn succeeded(&self, part: Part, now: Time) {
        if self.first_part == Some(part) {
            self.last_success.set(now.timestamp());
        }
    }

    pub fn set_token(&self, facts: &Facts) {
        let secret = match facts.published_verdict() {
            _ if facts.uses_no_token() => None,
            Some(Verdict::Works(_)) => Some(true),
            Some(Verdict::Dead(_)) => Some(false),
            None if facts.snapshot.target.is_ok() => Some(false),
            _ => None,
        };
        let karpenter = if facts.may_hold_dead() {
            Some(false)
        } else {
            (facts.snapshot.target.is_ok() && facts.karpenter_ready() && facts.holds_working())
                .then_some(true)
        };
        self.valid.reset();
        for (holder, valid) in [("secret", secret), ("karpenter", karpenter)] {
            if let Some(valid) = valid {
                set(&self.valid, &[holder], valid);
            }
        }

        // What follows keeps its last value through a failed read.
        if !facts.snapshot.is_complete() {
            return;
        }
        set(&self.drift, &[], facts.has_drift());
        let expires = facts.first_expiry(facts.held.iter().chain(facts.published));
        set_time(&self.expiration, expires);
        set_time(&self.last_join, facts.audit.last_join(facts));
        if let Some(record) = facts.publication.record() {
            set_time(&self.published, Some(record.published_at));
        }
        for ClusterEvent { kind, at, .. } in facts.stored.last_events() {
            set(&self.last_cluster_event, &[kind.into()], at.timestamp());
        }
        if secret.is_some() || facts.uses_no_token() {
            self.succeeded(Part::Keeper, facts.now);
        }
    }
}
