//! What `status --all-contexts` concludes: a row for each cluster, and what they come to together.

use serde::Serialize;

use super::Screen;
use super::conclusion::Conclusion;
use super::json::StatusReport;
use crate::cli::args::Args;
use crate::diagnose::verdict::Answer;
use crate::keep::Facts;
use crate::model::text::{clean_name, count};
use crate::model::time::relative;
use crate::model::{Finding, Health, Mode};

const UNKNOWN: &str = "-";

/// One context of the kubeconfig. As JSON it is that cluster's own report, with the context's name.
#[derive(Serialize)]
pub struct Row {
    pub context: String,
    #[serde(flatten)]
    report: StatusReport,
    #[serde(skip)]
    health: Health,
    /// The versions of Kubernetes and Karpenter, the token's expiry, and how many pods wait.
    #[serde(skip)]
    cells: [Option<String>; 4],
    /// Empty if there is none.
    #[serde(skip)]
    finding: String,
    /// The command that shows this cluster in full.
    #[serde(skip)]
    command: String,
}

impl Row {
    pub fn new(context: String, args: &Args, conclusion: &Conclusion) -> Self {
        let diagnosis = &conclusion.diagnosis;
        let waiting: usize = diagnosis.waiting.iter().map(|it| it.pods.len()).sum();
        Self {
            context,
            report: StatusReport::new(conclusion),
            health: conclusion.health(args),
            cells: [
                diagnosis
                    .kubernetes_version()
                    .map(|version| version.to_string()),
                diagnosis
                    .provider_version()
                    .map(|version| version.to_string()),
                expires(&conclusion.facts),
                diagnosis
                    .pods
                    .failure
                    .is_none()
                    .then(|| waiting.to_string()),
            ],
            finding: match &conclusion.findings[..] {
                [] => String::new(),
                [only] => only.reason.to_string(),
                [first, rest @ ..] => format!("{} and {} more", first.reason, rest.len()),
            },
            command: args.unrecorded(Mode::Status).status(),
        }
    }

    /// For a cluster that could not be asked at all.
    pub fn unreachable(context: String, args: &Args, finding: &Finding) -> Self {
        Self {
            context,
            report: StatusReport::unreachable(finding),
            health: Health::CouldNotCheck,
            cells: Default::default(),
            finding: finding.reason.to_string(),
            command: args.unrecorded(Mode::Status).status(),
        }
    }
}

/// The earliest expiry among the published and held tokens. One that is gone has none, which is not "never".
fn expires(facts: &Facts) -> Option<String> {
    facts.in_use().next()?;
    let all_exist = facts.in_use().all(|value| facts.secret_of(value).is_some());
    let earliest = facts.first_expiry(facts.in_use());
    all_exist.then(|| earliest.map_or("never".to_owned(), |time| relative(time, facts.now)))
}

/// The cluster to look at first. An error outranks a cluster that could not be checked.
fn worst(rows: &[Row]) -> Option<&Row> {
    let first_that_is = |health| rows.iter().find(|row| row.health == health);
    first_that_is(Health::Unhealthy)
        .or_else(|| first_that_is(Health::CouldNotCheck))
        .or_else(|| rows.iter().find(|row| row.report.verdict != Answer::Yes))
        .or_else(|| rows.iter().find(|row| !row.finding.is_empty()))
}

pub fn health(rows: &[Row]) -> Health {
    worst(rows).map_or(Health::Healthy, |row| row.health)
}

pub fn text(rows: &[Row]) -> String {
    let mut screen = Screen::default();
    let joinable = rows
        .iter()
        .filter(|row| row.report.verdict == Answer::Yes)
        .count();
    let headline = format!(
        "New nodes are known to be able to join in {joinable} of {}.",
        count(rows.len(), "context")
    );
    screen.headline(health(rows), &headline);
    let line = |row: &Row| {
        let [kubernetes, karpenter, expires, waiting] = row
            .cells
            .clone()
            .map(|cell| cell.unwrap_or(UNKNOWN.to_owned()));
        [
            clean_name(&row.context),
            row.report.verdict.to_string(),
            kubernetes,
            karpenter,
            expires,
            waiting,
            row.finding.clone(),
        ]
    };
    screen.heading("Clusters");
    let header = [
        "CONTEXT",
        "CAN JOIN",
        "KUBERNETES",
        "KARPENTER",
        "TOKEN EXPIRES",
        "PODS WAITING",
        "FINDING",
    ];
    screen.table(header, rows.iter().map(line).collect());
    screen.heading(&worst(rows).map_or("Nothing to do.".to_owned(), |row| {
        format!("Next: {}", row.command)
    }));
    screen.finish()
}
