//! What the diagnosis reports: its findings, and an Event for a workload that waits.

use std::collections::BTreeMap;
use std::time::Instant;

use super::report::Reporter;
use crate::diagnose::Diagnosis;
use crate::diagnose::rows::WaitingRow;
use crate::diagnose::steps::{findings, unchecked};
use crate::diagnose::workloads::{Cause, Waiting};
use crate::k8s::Notice;
use crate::model::time::{MINUTE, Span, Time, within};
use crate::model::{Failure, FailureKind, Problem, Reason, Report, in_order};

/// Half an Event's life, so that there always is one.
const REPEAT: Span = Span::minutes(30);
const MOST_IN_A_MINUTE: usize = 10;

pub struct DiagnosisReporter {
    pub reporter: Reporter,
    /// When each pod was last told each thing.
    told: BTreeMap<(String, String), Time>,
}

impl DiagnosisReporter {
    pub fn new(reporter: Reporter) -> Self {
        Self {
            reporter,
            told: BTreeMap::new(),
        }
    }

    pub fn is_still_reading(&self) {
        self.reporter.probes.turned(Instant::now());
    }

    /// `no_report` is why the keeper's is not used, if it is not. Returns whether there is a finding.
    pub fn pass_ended(&mut self, diagnosis: &Diagnosis, no_report: Option<&Failure>) -> bool {
        let (settings, now) = (diagnosis.settings, diagnosis.now);
        let refused = Problem::of_missing_rights(&Vec::from_iter(no_report), settings);
        let refused = refused.map(|problem| problem.found_as(Reason::Forbidden));
        let mut unchecked = unchecked(diagnosis);
        unchecked.extend(
            no_report
                .filter(|it| it.kind == FailureKind::NotFound)
                .map(ToString::to_string),
        );
        let findings = in_order(findings(diagnosis).into_iter().chain(refused));
        let has_findings = !findings.is_empty();
        self.reporter.probes.turned(Instant::now());
        self.reporter.probes.became_ready();
        self.reporter.metrics.set_diagnosis(diagnosis);
        let notice = |reason, message| {
            (!settings.read_only).then(|| Notice::on_the_secret(settings, reason, message, now))
        };
        self.reporter.report(
            Report {
                findings,
                unchecked,
                ..Report::default()
            },
            now,
            notice,
        );
        if !settings.read_only {
            self.tell_the_pods(diagnosis);
        }
        has_findings
    }

    fn tell_the_pods(&mut self, diagnosis: &Diagnosis) {
        let now = diagnosis.now;
        self.told.retain(|_, at| within(REPEAT, *at, now));
        let lately = self
            .told
            .values()
            .filter(|at| within(MINUTE, **at, now))
            .count();
        let name = |notice: &Notice| {
            (
                notice.uid.clone().unwrap_or_default(),
                notice.message.clone(),
            )
        };
        let notices = diagnosis
            .waiting
            .iter()
            .filter_map(|waiting| waiting_for_node(diagnosis, waiting));
        let news = notices.filter(|notice| !self.told.contains_key(&name(notice)));
        for notice in news
            .take(MOST_IN_A_MINUTE.saturating_sub(lately))
            .collect::<Vec<_>>()
        {
            self.told.insert(name(&notice), now);
            self.reporter.send(notice);
        }
    }
}

/// For a cause that Karpenter's own Event does not give. A tenant reads this, so it has none of Azure's words.
fn waiting_for_node(diagnosis: &Diagnosis, waiting: &Waiting) -> Option<Notice> {
    let is_said_already = matches!(waiting.cause, Cause::Refused | Cause::Full(_));
    if !waiting.cause.holds_up()
        || is_said_already
        || diagnosis.now - waiting.since < diagnosis.moment()
    {
        return None;
    }
    let (row, pod) = (WaitingRow::new(diagnosis, waiting), waiting.pods.first()?);
    let message = format!(
        "This pod's node is held up at the step {}: {}.",
        row.step?, row.why
    );
    Some(Notice {
        kind: "Pod",
        namespace: row.namespace,
        name: pod.name.clone(),
        uid: Some(pod.uid.clone()),
        reason: "WaitingForNode",
        warning: true,
        // Two replicas write the same Event, which is stored once.
        key: format!(
            "{} {message} {}",
            pod.uid,
            diagnosis.now.timestamp() / REPEAT.num_seconds()
        ),
        message,
    })
}
