//! What the diagnosis reports: its findings, its metrics, and an Event for a workload that waits.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::metrics::Gauge;
use super::report::Reporter;
use crate::diagnose::Summary;
use crate::diagnose::rows::WaitingRow;
use crate::k8s::Notice;
use crate::model::text::prefixed;
use crate::model::time::{MINUTE, Span, Time, within};
use crate::model::{Failure, FailureKind, Problem, Reason, Report, Settings, in_order};

/// Half an Event's life, so that there always is one.
const REPEAT: Span = Span::minutes(30);
const MOST_IN_A_MINUTE: usize = 10;
/// Of `joinkeeper_pods_waiting`. The longest waits come first.
const MOST_SERIES: usize = 200;

impl Reporter {
    /// `no_report` is why the keeper's is not used, if it is not.
    pub fn diagnosed(
        &mut self,
        summary: &Summary,
        no_report: Option<&Failure>,
        settings: &Settings,
        now: Time,
    ) {
        let refused = Problem::of_missing_rights(&Vec::from_iter(no_report), settings);
        let refused = refused.map(|problem| problem.found_as(Reason::Forbidden));
        let missing = no_report.filter(|it| it.kind == FailureKind::NotFound);
        let mut report = Report {
            findings: in_order(summary.findings.iter().cloned().chain(refused)),
            unchecked: summary.unchecked.clone(),
            ..Report::default()
        };
        report.unchecked.extend(missing.map(ToString::to_string));
        self.vitals.is_ready.send_replace(true);
        measure(summary);
        self.report(report, now, |reason, message| {
            Some(Notice::on_the_secret(settings, reason, message, now))
        });
    }
}

fn measure(summary: &Summary) {
    let usable = Gauge::new(
        "joinkeeper_nodepool_usable",
        "1 while the NodePool would add a node, else 0.",
        &["nodepool"],
    );
    for pool in &summary.pools {
        usable.record(&[&pool.name], pool.usable);
    }
    let waiting = Gauge::new(
        "joinkeeper_pods_waiting",
        "Pods whose node is held up, by the step that holds it up.",
        &["namespace", "step"],
    );
    let mut shown = BTreeSet::new();
    for row in summary.waiting.iter().filter(|it| it.is_held_up) {
        let series = (&row.namespace, row.step);
        if shown.len() < MOST_SERIES || shown.contains(&series) {
            shown.insert(series);
            waiting.record(&[&row.namespace, &prefixed("", row.step)], row.pods);
        }
    }
}

/// When each Event `WaitingForNode` was last written, by its namespace, its pod's UID and its message.
#[derive(Default)]
pub struct Told(BTreeMap<(String, Option<String>, String), Time>);

impl Told {
    /// The Events to write now. The namespace that has had the fewest comes first, so that none can take them all.
    pub fn news(&mut self, waiting: &[WaitingRow], now: Time) -> Vec<Notice> {
        self.0.retain(|_, at| within(REPEAT, *at, now));
        let lately = self.0.values().filter(|at| within(MINUTE, **at, now));
        let room = MOST_IN_A_MINUTE.saturating_sub(lately.count());
        let had = self.0.keys().counts_by(|(namespace, ..)| namespace);
        let name = |it: &Notice| (it.namespace.clone(), it.uid.clone(), it.message.clone());
        let news = waiting
            .iter()
            .sorted_by_key(|row| had.get(&row.namespace).unwrap_or(&0))
            .filter_map(|row| waiting_for_node(row, now))
            .filter(|notice| !self.0.contains_key(&name(notice)))
            .take(room)
            .collect_vec();
        self.0.extend(news.iter().map(|notice| (name(notice), now)));
        news
    }
}

/// A tenant reads this, so it has none of Azure's words.
fn waiting_for_node(row: &WaitingRow, now: Time) -> Option<Notice> {
    let (name, uid) = row.pod_to_tell.clone()?;
    let message = format!(
        "This pod's node is held up at the step {}: {}.",
        row.step?, row.why
    );
    Some(Notice {
        // Two replicas write the same Event, which is stored once.
        key: format!("{uid} {message} {}", now.timestamp() / REPEAT.num_seconds()),
        kind: "Pod",
        namespace: row.namespace.clone(),
        name,
        uid: Some(uid),
        reason: "WaitingForNode",
        warning: true,
        message,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Step;
    use crate::scene::START;

    fn row(namespace: &str, number: usize) -> WaitingRow {
        WaitingRow {
            namespace: namespace.into(),
            workload: number.to_string(),
            pods: 1,
            since: START,
            step: Some(Step::Join),
            why: "no".into(),
            is_held_up: true,
            pod_to_tell: Some((number.to_string(), number.to_string())),
        }
    }

    #[test]
    fn ten_pods_are_told_in_a_minute_and_a_crowded_namespace_takes_its_turn() {
        let mut rows = (0..400).map(|number| row("crowd", number)).collect_vec();
        rows.push(row("shop", 400));
        let mut told = Told::default();
        assert_eq!(told.news(&rows, START).len(), 10);
        assert_eq!(told.news(&rows, START + MINUTE / 2).len(), 0);
        let next = told.news(&rows, START + MINUTE);
        let names = next.iter().map(|it| it.name.as_str()).take(2);
        assert_eq!(names.collect_vec(), ["400", "10"]);
    }
}
