//! What the keeper reports: its writes, the cluster's events, and its findings.

use std::time::Instant;

use tracing::info;

use super::report::Reporter;
use crate::k8s::Notice;
use crate::keep::audit::open_joins;
use crate::keep::description::Description;
use crate::keep::report::report;
use crate::keep::{Assessment, Facts, Verdict};
use crate::model::text::clean;
use crate::model::time::Time;
use crate::model::{Baseline, EventKind, Fingerprint, Reason, Write, in_order};

pub struct KeeperReporter {
    pub reporter: Reporter,
    /// `None` until the first look: what was there before this process is not counted.
    seen: Option<Seen>,
    /// How many were open at the end of the last pass.
    unexpected_joins: usize,
    intentions: Vec<String>,
}

/// Rotations and cluster events are counted from the stored state, whichever copy made them.
struct Seen {
    token: Option<Fingerprint>,
    event_sequence: u32,
}

impl KeeperReporter {
    pub fn new(reporter: Reporter) -> Self {
        Self {
            reporter,
            seen: None,
            unexpected_joins: 0,
            intentions: Vec::new(),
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
            self.reporter.metrics.evictions.inc();
        }
    }

    pub fn observed(&mut self, facts: &Assessment) {
        let Reporter {
            metrics, probes, ..
        } = &self.reporter;
        probes.turned(Instant::now());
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
            metrics.rotations(trigger).inc();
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
            metrics.cluster_events(event.kind).inc();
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
            && let Ok(last) = &*self.reporter.reports.borrow()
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
        self.reporter.metrics.set_token(facts);
        if facts.published_works() || facts.uses_no_token() {
            self.reporter.probes.became_ready();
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

/// An Event on the target Secret. `None` while nothing is to be written.
fn notice(facts: &Assessment, reason: &'static str, message: String) -> Option<Notice> {
    let paused = facts.target.is_some_and(|target| target.paused);
    (!facts.settings.read_only && facts.snapshot.target.is_ok() && !paused).then(|| Notice {
        uid: facts.target.map(|target| target.uid.clone()),
        ..Notice::on_the_secret(facts.settings, reason, message, facts.now)
    })
}
