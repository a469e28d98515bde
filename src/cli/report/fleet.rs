//! What `status --all-contexts` concludes: a row for each cluster, and what they come to together.

use serde::Serialize;

use super::conclusion::Conclusion;
use super::json::StatusReport;
use super::screen::{Screen, or_dash};
use crate::cli::args::Args;
use crate::diagnose::verdict::Answer;
use crate::keep::Facts;
use crate::model::text::{clean_name, count};
use crate::model::time::relative;
use crate::model::{Health, Mode};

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
}

impl Row {
    pub fn new(context: String, args: &Args, conclusion: &Conclusion) -> Self {
        let diagnosis = &conclusion.diagnosis;
        let waiting: usize = diagnosis.waiting.iter().map(|it| it.pods.len()).sum();
        let has_read_pods = diagnosis.pods.failure.is_none();
        Self {
            context,
            report: StatusReport::new(conclusion),
            health: conclusion.health(args),
            cells: [
                diagnosis.kubernetes_version().map(|it| it.to_string()),
                diagnosis.provider_version().map(|it| it.to_string()),
                expires(&conclusion.facts),
                has_read_pods.then(|| waiting.to_string()),
            ],
        }
    }

    pub fn without_a_cluster(context: String, why: &str) -> Self {
        Self {
            context,
            report: StatusReport::without_a_cluster(why),
            health: Health::CouldNotCheck,
            cells: Default::default(),
        }
    }

    fn line(&self) -> [String; 7] {
        let [kubernetes, karpenter, expires, waiting] = self.cells.clone().map(or_dash);
        let finding = match &self.report.findings[..] {
            [] => String::new(),
            [only] => only.reason.to_string(),
            [first, rest @ ..] => format!("{} and {} more", first.reason, rest.len()),
        };
        let context = clean_name(&self.context);
        let verdict = self.report.verdict.to_string();
        [
            context, verdict, kubernetes, karpenter, expires, waiting, finding,
        ]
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
        .or_else(|| rows.iter().find(|row| !row.report.findings.is_empty()))
}

pub fn health(rows: &[Row]) -> Health {
    worst(rows).map_or(Health::Healthy, |row| row.health)
}

pub fn text(rows: &[Row], args: &Args) -> String {
    let mut screen = Screen::default();
    let joinable = rows.iter().filter(|row| row.report.verdict == Answer::Yes);
    let headline = format!(
        "New nodes are known to be able to join in {} of {}.",
        joinable.count(),
        count(rows.len(), "context")
    );
    screen.headline(health(rows), &headline);
    let header = [
        "CONTEXT",
        "CAN JOIN",
        "KUBERNETES",
        "KARPENTER",
        "TOKEN EXPIRES",
        "PODS WAITING",
        "FINDING",
    ];
    screen.table("Clusters", header, rows.iter().map(Row::line));
    let settings = worst(rows).map(|row| args.for_context(&row.context).unrecorded(Mode::Status));
    screen.heading(&settings.map_or("Nothing to do.".to_owned(), |it| {
        format!("Next: {}", it.status())
    }));
    screen.finish()
}
