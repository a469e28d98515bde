//! The one place that reports. A log line or an Event marks a change, never a pass.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tracing::{error, info, warn};

use super::description::describe;
use super::health::Health;
use super::metrics::Metrics;
use crate::cluster::{Cluster, Event};
use crate::findings::{Finding, Reason, Severity};
use crate::lifecycle::{Baseline, EventKind};
use crate::memory::Role;
use crate::plan::{Action, Plan};
use crate::reconcile::{Reconciler, Step};
use crate::settings::Settings;
use crate::text::clean;
use crate::token::{Tag, Value};
use crate::view::{Verdict, View};

const EVENT_QUEUE: usize = 64;
/// How long an ending command waits for its Events to be stored.
const FLUSH: Duration = Duration::from_secs(2);

pub struct Reporter {
    pub metrics: Arc<Metrics>,
    pub health: Arc<Health>,
    events: mpsc::Sender<Event>,
    sender: JoinHandle<()>,
    dry_run: bool,
    /// The published token and the cluster events as last seen, to count changes whichever copy makes them.
    seen: Option<(Option<Tag>, u32)>,
    reasons: BTreeSet<Reason>,
    intentions: Vec<String>,
}

impl Reporter {
    pub fn start(reconciler: &Reconciler, recheck: Duration) -> Self {
        let (events, queue) = mpsc::channel(EVENT_QUEUE);
        let health = Arc::new(Health::new(recheck));
        if reconciler.read_only {
            health.became_ready();
        }
        Self {
            metrics: Arc::new(Metrics::new()),
            health,
            events,
            sender: tokio::spawn(send_events(reconciler.cluster.clone(), reconciler.settings.clone(), queue)),
            dry_run: reconciler.read_only,
            seen: None,
            reasons: BTreeSet::new(),
            intentions: Vec::new(),
        }
    }

    pub async fn flush(self) {
        drop(self.events);
        let _ = tokio::time::timeout(FLUSH, self.sender).await;
    }

    pub fn step(&mut self, step: &Step) {
        self.health.turned(Instant::now());
        match *step {
            Step::Observed(view) => self.count_changes(view),
            Step::Did(view, action) => self.did(view, action),
        }
    }

    fn did(&self, view: View, action: &Action) {
        let Some(what) = describe(view, action) else { return };
        let message = format!("{} {}", what.done, what.object);
        info!(reason = what.reason, "{message}");
        self.event(view, what.reason, false, message, view.now.to_string());
        if matches!(action, Action::Evict(_) | Action::DeletePod(_)) {
            self.metrics.evictions.inc();
        }
    }

    fn count_changes(&mut self, view: View) {
        if view.snapshot.target.is_err() {
            return;
        }
        let record = view.memory.notes.record.as_ref();
        let baseline = view.memory.notes.baseline.as_ref();
        let sequence = baseline.map_or(0, Baseline::sequence);
        let (mut token, seen) = self.seen.take().unwrap_or((record.map(|record| record.token.clone()), sequence));
        if let Some((record, trigger)) = record.and_then(|record| Some((record, record.trigger?)))
            && token.replace(record.token.clone()).as_ref() != Some(&record.token)
        {
            self.metrics.rotations.with_label_values(&[trigger.name()]).inc();
        }
        for event in baseline.iter().flat_map(|baseline| baseline.events_after(seen)) {
            let reason = match event.kind {
                EventKind::NodeImageUpgrade => "NodeImageUpgrade",
                EventKind::ClusterStart => "ClusterStart",
            };
            let message = clean(&event.message);
            info!(reason, "{message}");
            self.event(view, reason, false, message, format!("{} {}", event.sequence, event.at));
            self.metrics.cluster_events.with_label_values(&[event.kind.name()]).inc();
        }
        self.seen = Some((token, sequence));
    }

    pub fn pass_ended(&mut self, view: View, plan: &Plan, findings: &[Finding]) {
        // `sync` and `rotate` print theirs when they end; a CronJob would repeat these on every run.
        if view.memory.role != Role::Operator {
            return;
        }
        let mut reasons: BTreeSet<_> = findings.iter().map(|finding| finding.reason).collect();
        // What cannot be seen has not cleared.
        let unproven =
            view.in_play().into_iter().any(|tag| matches!(view.verdict(&Value::Token(tag)), Verdict::Unknown(_)));
        if view.snapshot.failure().is_some() || unproven {
            reasons.extend(self.reasons.iter().filter(|reason| !reason.is_blindness()));
        }
        for finding in findings.iter().filter(|finding| !self.reasons.contains(&finding.reason)) {
            let (reason, message, remedy) =
                (finding.reason.name(), finding.message.replace('\n', " "), finding.advice());
            match finding.reason.severity() {
                Severity::Error => error!(reason, remedy, "{message}"),
                Severity::Warning => warn!(reason, remedy, "{message}"),
            }
            self.event(view, reason, true, format!("{message} {remedy}").replace('\n', " "), view.now.to_string());
        }
        for reason in self.reasons.difference(&reasons) {
            info!(reason = reason.name(), "cleared");
        }
        self.metrics.set_findings(|reason| reasons.contains(&reason));
        self.metrics.set_state(view);
        self.reasons = reasons;
        if view.published_works() {
            self.health.became_ready();
        }

        let intended = plan.actions.iter().filter(|_| self.dry_run).filter_map(|action| describe(view, action));
        let intentions: Vec<_> = intended.map(|what| format!("{} {}", what.verb, what.object)).collect();
        for intention in intentions.iter().filter(|intention| !self.intentions.contains(intention)) {
            info!("dry run: would {intention}");
        }
        self.intentions = intentions;
    }

    fn event(&self, view: View, reason: &'static str, warning: bool, message: String, key: String) {
        if !self.dry_run && view.snapshot.target.is_ok() && !view.target().is_some_and(|target| target.paused) {
            // A full queue drops the Event; the log has it.
            let _ = self.events.try_send(Event {
                reason,
                warning,
                message,
                key,
                secret_uid: view.target().map(|target| target.uid.clone()),
            });
        }
    }
}

/// Events go out beside the loop, so that a slow or refused one holds nothing up.
async fn send_events(cluster: Cluster, settings: Settings, mut queue: mpsc::Receiver<Event>) {
    let mut failing = false;
    while let Some(event) = queue.recv().await {
        let outcome = cluster.record_event(&settings, &event).await;
        if let (Err(failure), false) = (&outcome, failing) {
            warn!("Events are not being stored: {failure}");
        }
        failing = outcome.is_err();
    }
}
