//! The Prometheus metrics. Every label comes from a small fixed set.

use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};
use strum::VariantArray;

use crate::decide::audit::last_join;
use crate::decide::{Assessment, Reason, Verdict};
use crate::model::{EventKind, Trigger};

/// Their names and labels are a public interface, which `docs/monitoring.md` lists.
pub struct Metrics {
    registry: Registry,
    drift: IntGauge,
    valid: IntGaugeVec,
    expiration: IntGaugeVec,
    published: IntGaugeVec,
    last_join: IntGaugeVec,
    last_success: IntGauge,
    finding: IntGaugeVec,
    last_cluster_event: IntGaugeVec,
    pub rotations: IntCounterVec,
    pub evictions: IntCounter,
    pub cluster_events: IntCounterVec,
}

fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<C>,
) -> C {
    metric
        .and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric))
        .expect("names and labels are constants")
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let named = |name, help| Opts::new(name, help).namespace("joinkeeper");
        let gauge = |name, help| registered(&registry, IntGauge::with_opts(named(name, help)));
        let gauges =
            |name, help, labels| registered(&registry, IntGaugeVec::new(named(name, help), labels));
        let counters = |name, help, labels| {
            registered(&registry, IntCounterVec::new(named(name, help), labels))
        };
        gauges("build_info", "Always 1.", &["version"])
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let metrics = Self {
            drift: gauge(
                "token_drift",
                "1 while a running Karpenter may hold a token other than the published one.",
            ),
            valid: gauges(
                "token_valid",
                "1 while the holder's token passes proof; absent when unknown.",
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
                "The last pass that saw everything it needs.",
            ),
            finding: gauges(
                "finding",
                "1 while the finding holds, else 0.",
                &["reason", "severity"],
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
            evictions: registered(
                &registry,
                IntCounter::with_opts(named(
                    "evictions_total",
                    "Karpenter pods that this process evicted or deleted.",
                )),
            ),
            cluster_events: counters(
                "cluster_events_total",
                "Node image upgrades and cluster starts.",
                &["kind"],
            ),
            registry,
        };
        for trigger in Trigger::VARIANTS {
            metrics
                .rotations
                .with_label_values::<&str>(&[trigger.into()]);
        }
        for kind in EventKind::VARIANTS {
            metrics
                .cluster_events
                .with_label_values::<&str>(&[kind.into()]);
        }
        metrics.set_findings(|_| false);
        metrics
    }

    pub fn text(&self) -> String {
        TextEncoder::new()
            .encode_to_string(&self.registry.gather())
            .unwrap_or_default()
    }

    pub fn set_findings(&self, holds: impl Fn(Reason) -> bool) {
        for &reason in Reason::VARIANTS {
            self.finding
                .with_label_values::<&str>(&[reason.into(), reason.severity().into()])
                .set(holds(reason).into());
        }
    }

    pub fn set_state(&self, facts: &Assessment) {
        let secret = match facts.published_verdict() {
            Some(Verdict::Works(_)) => Some(true),
            Some(Verdict::Dead(_)) => Some(false),
            None if facts.snapshot.target.is_ok() => Some(false),
            _ => None,
        };
        let karpenter = if facts.pods.iter().any(|pod| pod.may_hold_dead) {
            Some(false)
        } else {
            (facts.snapshot.target.is_ok() && facts.karpenter_ready() && facts.holds_working())
                .then_some(true)
        };
        self.valid.reset();
        for (holder, valid) in [("secret", secret), ("karpenter", karpenter)] {
            if let Some(valid) = valid {
                self.valid.with_label_values(&[holder]).set(valid.into());
            }
        }

        // What follows keeps its last value through a failed read.
        if !facts.snapshot.is_complete() {
            return;
        }
        self.drift.set(facts.has_drift().into());
        let expiries = facts
            .held
            .iter()
            .chain(facts.published)
            .filter_map(|value| facts.secret_of(value)?.expires);
        self.expiration.reset();
        if let Some(expires) = expiries.min() {
            self.expiration
                .with_label_values::<&str>(&[])
                .set(expires.timestamp());
        }
        self.last_join.reset();
        if let Some(joined) = last_join(facts) {
            self.last_join
                .with_label_values::<&str>(&[])
                .set(joined.timestamp());
        }
        if let Some(record) = facts.publication.record() {
            self.published
                .with_label_values::<&str>(&[])
                .set(record.published_at.timestamp());
        }
        for event in facts.stored.last_events() {
            self.last_cluster_event
                .with_label_values::<&str>(&[event.kind.into()])
                .set(event.at.timestamp());
        }
        if secret.is_some() {
            self.last_success.set(facts.now.timestamp());
        }
    }
}
