//! What the keeper reports: its writes, the cluster's events, its findings and its metrics.

use std::time::Instant;

use prometheus::{IntCounter, IntCounterVec};
use strum::VariantArray;
use tracing::info;

use super::metrics::{Gauge, counter, record_time};
use super::report::Reporter;
use super::vitals::Vitals;
use crate::k8s::Notice;
use crate::keep::audit::open_joins;
use crate::keep::description::Description;
use crate::keep::report::report;
use crate::keep::{Assessment, Facts, Verdict};
use crate::model::text::clean;
use crate::model::time::Time;
use crate::model::{
    Baseline, ClusterEvent, EventKind, Fingerprint, Reason, Trigger, Write, in_order,
};

pub struct KeeperReporter {
    pub reporter: Reporter,
    /// `None` until the first look: what was there before this process is not counted.
    seen: Option<Seen>,
    /// How many were open at the end of the last pass.
    unexpected_joins: usize,
    intentions: Vec<String>,
    rotations: IntCounterVec,
    cluster_events: IntCounterVec,
    evictions: IntCounter,
}

/// Rotations and cluster events are counted from the stored state, whichever copy made them.
struct Seen {
    token: Option<Fingerprint>,
    event_sequence: u32,
}

impl KeeperReporter {
    pub fn new(reporter: Reporter) -> Self {
        let rotations = counter(
            "joinkeeper_rotations_total",
            "Changes of the published token.",
            &["trigger"],
        );
        let cluster_events = counter(
            "joinkeeper_cluster_events_total",
            "Node image upgrades and cluster starts.",
            &["kind"],
        );
        let evictions = counter(
            "joinkeeper_evictions_total",
            "Karpenter pods that this process evicted or deleted.",
            &[],
        );
        // A counter that first appears at 1 shows no increase.
        for trigger in Trigger::VARIANTS {
            rotations.with_label_values(&[trigger.to_string()]);
        }
        for kind in EventKind::VARIANTS {
            cluster_events.with_label_values(&[kind.to_string()]);
        }
        measure_drift(false);
        Self {
            reporter,
            seen: None,
            unexpected_joins: 0,
            intentions: Vec::new(),
            rotations,
            cluster_events,
            evictions: evictions.with_label_values::<&str>(&[]),
        }
    }

    pub fn wrote(&self, facts: &Assessment, write: &Write) {
        let Some(what) = Description::of(facts, write) else {
            return;
        };
        let message = format!("{} {}", what.done, what.object);
        info!(reason = what.reason, "{message}");
        if let Some(notice) = notice(facts, what.reason, message) {
            self.reporter.send(notice);
        }
        if write.stops_a_pod() {
            self.evictions.inc();
        }
    }

    pub fn observed(&mut self, facts: &Assessment) {
        self.reporter.vitals.turned.send_replace(Instant::now());
        if facts.snapshot.target.is_err() {
            return;
        }
        let record = facts.stored.publication.as_ref();
        let baseline = facts.stored.baseline.as_ref();
        let event_sequence = baseline.map_or(0, Baseline::sequence);
        let seen = self.seen.get_or_insert_with(|| Seen {
            token: record.map(|record| record.token.clone()),
            event_sequence,
        });
        if let Some(record) = record
            && let Some(trigger) = record.trigger
            && seen.token.as_ref() != Some(&record.token)
        {
            seen.token = Some(record.token.clone());
            self.rotations
                .with_label_values(&[trigger.to_string()])
                .inc();
        }
        let counted = std::mem::replace(&mut seen.event_sequence, event_sequence);
        for event in baseline
            .iter()
            .flat_map(|baseline| baseline.events_after(counted))
        {
            let reason = match event.kind {
                EventKind::NodeImageUpgrade => "NodeImageUpgrade",
                EventKind::ClusterStart => "ClusterStart",
            };
            let (message, key) = (
                clean(&event.message),
                format!("{} {}", event.sequence, event.at),
            );
            info!(reason, "{message}");
            if let Some(notice) = notice(facts, reason, message) {
                self.reporter.send(Notice { key, ..notice });
            }
            self.cluster_events
                .with_label_values(&[event.kind.to_string()])
                .inc();
        }
    }

    /// For `run` only. The other commands print their findings when they end, and a scheduled job would repeat these Events.
    ///
    /// Returns when a finding will have lasted long enough to be logged.
    pub fn pass_ended(&mut self, facts: &Facts) -> Option<Time> {
        let mut report = report(facts);
        // What cannot be seen has not cleared.
        let is_unproven = |value| matches!(facts.verdict(value), Verdict::Unknown(_));
        if (facts.in_use().any(is_unproven) || !facts.snapshot.is_complete())
            && let Ok(last) = &*self.reporter.vitals.report.borrow()
        {
            let held = last
                .findings
                .iter()
                .filter(|it| !it.reason.is_about_access());
            report.findings = in_order(report.findings.into_iter().chain(held.cloned()));
            report.dead_token = report.dead_token.or(last.dead_token);
        }
        // That finding lasts for days, and a further join in that time is news.
        let unexpected_joins = open_joins(facts).len();
        if unexpected_joins > std::mem::replace(&mut self.unexpected_joins, unexpected_joins) {
            self.reporter.forget(Reason::UnexpectedJoin);
        }
        measure(facts, &self.reporter.vitals);
        if facts.published_works() || facts.uses_no_token() {
            self.reporter.vitals.is_ready.send_replace(true);
        }
        self.reporter.report(report, facts.now, |reason, message| {
            notice(facts, reason, message)
        })
    }

    /// What `run --dry-run` would do.
    pub fn intends(&mut self, intentions: Vec<String>) {
        for intention in intentions
            .iter()
            .filter(|intention| !self.intentions.contains(intention))
        {
            info!("dry run: would {intention}");
        }
        self.intentions = intentions;
    }
}

/// An Event on the target Secret. `None` while that is paused, or cannot be read.
fn notice(facts: &Assessment, reason: &'static str, message: String) -> Option<Notice> {
    let paused = facts.target.is_some_and(|target| target.paused);
    (facts.snapshot.target.is_ok() && !paused).then(|| Notice {
        uid: facts.target.map(|target| target.uid.clone()),
        ..Notice::on_the_secret(facts.settings, reason, message, facts.now)
    })
}

fn measure(facts: &Facts, vitals: &Vitals) {
    let secret = match facts.published_verdict() {
        _ if facts.uses_no_token() => None,
        Some(Verdict::Works(_)) => Some(true),
        Some(Verdict::Dead(_)) => Some(false),
        None if facts.snapshot.target.is_ok() => Some(false),
        _ => None,
    };
    let valid = Gauge::new(
        "joinkeeper_token_valid",
        "1 while the holder's token passes its check; absent when unknown.",
        &["holder"],
    );
    if let Some(works) = secret {
        valid.record(&["secret"], works);
    }
    if facts.may_hold_dead() {
        valid.record(&["karpenter"], false);
    } else if facts.snapshot.target.is_ok() && facts.karpenter_ready() && facts.holds_working() {
        valid.record(&["karpenter"], true);
    }

    // What follows keeps its last value through a failed read.
    if !facts.snapshot.is_complete() {
        return;
    }
    measure_drift(facts.has_drift());
    record_time(
        "joinkeeper_token_expiration_timestamp_seconds",
        "The earliest expiry among the published and held tokens; absent for never.",
        facts.first_expiry(facts.held.iter().chain(facts.published)),
    );
    record_time(
        "joinkeeper_last_join_timestamp_seconds",
        "When a node last joined with the held token; absent when none is known.",
        facts.audit.last_join(facts),
    );
    if let Some(record) = facts.publication.record() {
        record_time(
            "joinkeeper_token_published_timestamp_seconds",
            "When the token was put in the Secret; absent until then.",
            Some(record.published_at),
        );
    }
    let last_event = Gauge::new(
        "joinkeeper_last_cluster_event_timestamp_seconds",
        "When a cluster event was last seen; absent for never.",
        &["kind"],
    );
    for ClusterEvent { kind, at, .. } in facts.stored.last_events() {
        last_event.record(&[kind.into()], at.timestamp());
    }
    if secret.is_some() || facts.uses_no_token() {
        vitals.last_success.send_replace(facts.now);
    }
}

fn measure_drift(has_drift: bool) {
    Gauge::new(
        "joinkeeper_token_drift",
        "1 while Karpenter holds a token that is dead, unknown or due for its restart.",
        &[],
    )
    .record(&[], has_drift);
}
