//! What both halves do with their findings. A log line, an Event or a write of the report marks a change, never a pass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::{Itertools, chain};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use super::vitals::Vitals;
use crate::k8s::{Client, Notice};
use crate::model::text::abridged;
use crate::model::time::{Time, after, earliest, stamp};
use crate::model::{Finding, Part, Reason, Report, Settings};

const EVENT_QUEUE: usize = 64;
/// How long an ending command waits for its Events to be stored.
const FLUSH: Duration = Duration::from_secs(2);
/// Findings that flap, as a tenant can make them, cause no more writes than this allows.
const PAUSE_AFTER_A_WRITE: Duration = Duration::from_secs(3);
const LONGEST_TEXT: usize = 64 << 10;

/// Remembers what it has last reported, to tell a change from a repeat.
pub struct Reporter {
    pub vitals: Arc<Vitals>,
    events: mpsc::Sender<Notice>,
    /// The task that stores the Events, if there is one.
    sender: JoinSet<()>,
    /// The findings that hold, each since when.
    holding: BTreeMap<Reason, Time>,
    /// Those of them that have been logged.
    reported: BTreeSet<Reason>,
}

impl Reporter {
    /// Starts the tasks that store the Events and the report. A dry run has neither, and so writes nothing.
    pub fn start(
        tasks: &mut JoinSet<()>,
        part: Part,
        client: &Client,
        settings: &Settings,
    ) -> Self {
        let vitals = Arc::new(Vitals::new(part, settings.recheck()));
        let (events, queue) = mpsc::channel(EVENT_QUEUE);
        let mut sender = JoinSet::new();
        if settings.read_only {
            vitals.is_ready.send_replace(true);
        } else {
            sender.spawn(send_events(client.clone(), queue));
            tasks.spawn(store(client.clone(), settings.clone(), vitals.clone()));
        }
        Self {
            vitals,
            events,
            sender,
            holding: BTreeMap::new(),
            reported: BTreeSet::new(),
        }
    }

    pub async fn flush(mut self) {
        drop(self.events);
        let _ = timeout(FLUSH, self.sender.join_next()).await;
    }

    /// A full queue drops the Event; the log has it.
    pub fn send(&self, notice: Notice) {
        let _ = self.events.try_send(notice);
    }

    /// So that the finding is logged again.
    pub fn forget(&mut self, reason: Reason) {
        self.reported.remove(&reason);
    }

    /// `notice` makes an Event, if one is to be written. Returns when a finding will have lasted long enough to be logged.
    pub fn report(
        &mut self,
        report: Report,
        now: Time,
        notice: impl Fn(&'static str, String) -> Option<Notice>,
    ) -> Option<Time> {
        let holds = |reason: &Reason| report.findings.iter().any(|it| it.reason == *reason);
        self.holding.retain(|reason, _| holds(reason));
        let mut next_report = None;
        for finding in &report.findings {
            let since = *self.holding.entry(finding.reason).or_insert(now);
            let report_at = after(since, finding.report_after);
            if report_at > now {
                next_report = earliest([next_report, Some(report_at)]);
            } else if self.reported.insert(finding.reason)
                && let Some(notice) = notice(finding.reason.into(), log(finding))
            {
                self.send(Notice {
                    warning: true,
                    ..notice
                });
            }
        }
        for reason in self.reported.extract_if(.., |reason| !holds(reason)) {
            info!(%reason, "cleared");
        }
        let report = Ok(report);
        self.vitals
            .report
            .send_if_modified(|known| std::mem::replace(known, report) != *known);
        next_report
    }
}

/// Returns the same on one line.
fn log(finding: &Finding) -> String {
    let (reason, remedy): (&str, _) = (finding.reason.into(), finding.advice());
    let message = finding.message.replace('\n', " ");
    if finding.is_error() {
        error!(reason, remedy, "{message}");
    } else {
        warn!(reason, remedy, "{message}");
    }
    format!("{message} Fix: {remedy}").replace('\n', " ")
}

/// Events go out beside the loop, so that a slow or refused one holds nothing up.
async fn send_events(client: Client, mut queue: mpsc::Receiver<Notice>) {
    let mut failing = false;
    while let Some(notice) = queue.recv().await {
        let outcome = client.record_event(notice).await;
        if let (Err(failure), false) = (&outcome, failing) {
            warn!("Events are not being stored: {failure}");
        }
        failing = outcome.is_err();
    }
}

/// A failure to write stops nothing. Each recheck looks whether the `ConfigMap` still has the report.
async fn store(client: Client, settings: Settings, vitals: Arc<Vitals>) {
    let part = vitals.part;
    let mut reports = vitals.report.subscribe();
    let mut failing = false;
    loop {
        let _ = timeout(settings.recheck(), reports.changed()).await;
        let Ok(mut report) = reports.borrow_and_update().clone() else {
            continue;
        };
        report.pod = client.own_pod(&settings);
        let outcome = match client.has_report(&settings, part, &report).await {
            Ok(true) => continue,
            Ok(false) => {
                client
                    .write_report(&settings, part, &report, &text(&report, client.now()))
                    .await
            }
            Err(failure) => Err(failure),
        };
        if let (Err(failure), false) = (&outcome, failing) {
            warn!("the {part}'s report is not being stored: {failure}");
        }
        failing = outcome.is_err();
        sleep(PAUSE_AFTER_A_WRITE.min(settings.recheck())).await;
    }
}

/// For whoever is paged, and has only kubectl.
fn text(report: &Report, now: Time) -> String {
    let head = format!(
        "As of its last change, at {}. It holds while pod {} is ready.",
        stamp(now),
        report.pod
    );
    let findings = report.findings.iter().map(|it| {
        let body = format!("{}\nFix: {}", it.message, it.advice()).replace('\n', "\n  ");
        format!("{}: {}\n  {body}", it.reason.severity(), it.reason)
    });
    let none = report
        .findings
        .is_empty()
        .then(|| "There are no findings.".to_owned());
    let unchecked = report
        .unchecked
        .iter()
        .map(|what| format!("Not checked: {what}"));
    abridged(
        &chain!([head], findings, none, unchecked).join("\n\n"),
        LONGEST_TEXT,
    ) + "\n"
}
