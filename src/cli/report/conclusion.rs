//! What both halves conclude together: the findings, whether a new node can join, and what to do next.

use itertools::{Itertools, chain};

use crate::cli::args::{Args, Command};
use crate::cli::examine::Examined;
use crate::diagnose::steps::{findings, unchecked};
use crate::diagnose::verdict::{Answer, verdict};
use crate::diagnose::{Diagnosis, Presence};
use crate::keep::Facts;
use crate::keep::findings::INSTALL;
use crate::model::text::count;
use crate::model::{Finding, Health, Reason, in_order, lead};

/// Where AKS runs Karpenter, its token is none of the keeper's business. Only these findings still count.
const EVEN_IF_MANAGED: [Reason; 3] = [
    Reason::RbacDisabled,
    Reason::ApiUnavailable,
    Reason::AzureUnavailable,
];

pub struct Conclusion<'a> {
    pub examined: &'a Examined,
    pub facts: Facts<'a>,
    pub diagnosis: Diagnosis<'a>,
    pub findings: Vec<Finding>,
    pub unchecked: Vec<String>,
    pub answer: Answer,
    pub headline: String,
}

impl<'a> Conclusion<'a> {
    pub fn new(examined: &'a Examined) -> Self {
        let diagnosis = examined.diagnosis();
        let keeper = &examined.report;
        let counts =
            |it: &&Finding| !diagnosis.is_managed() || EVEN_IF_MANAGED.contains(&it.reason);
        let of_keeper = keeper.findings.iter().filter(counts).cloned();
        let findings = in_order(of_keeper.chain(findings(&diagnosis)));
        let unchecked = chain(keeper.unchecked.clone(), unchecked(&diagnosis));
        let (answer, mut headline) = verdict(&diagnosis, &findings);
        if answer == Answer::Yes && diagnosis.waiting.iter().any(|it| it.cause.holds_up()) {
            headline += " But some pods wait, and get no node.";
        }
        if Health::of(&findings) == Health::Healthy && !findings.is_empty() {
            headline = format!("{headline} See {} below.", count(findings.len(), "warning"));
        }
        Self {
            examined,
            facts: examined.reconciler.facts(&examined.outcome),
            diagnosis,
            findings,
            unchecked: unchecked.unique().collect(),
            answer,
            headline,
        }
    }

    /// With `--strict`, only a plain yes is healthy.
    pub fn health(&self, args: &Args) -> Health {
        let is_strict = matches!(args.command, Command::Status { strict: true, .. });
        match Health::of(&self.findings) {
            Health::Healthy
                if is_strict && (!self.findings.is_empty() || self.answer != Answer::Yes) =>
            {
                Health::Unhealthy
            }
            health => health,
        }
    }

    pub fn last_line(&self) -> String {
        if let Some(lead) = lead(&self.findings).filter(|it| it.reason != Reason::ManagedNap) {
            return match (&lead.command, &lead.instruction) {
                (Some(command), _) => format!("Next: {command}"),
                (None, Some(instruction)) => format!("Next: {instruction}."),
                (None, None) => format!("Next: follow the fix for {} above.", lead.reason),
            };
        }
        let facts = &self.facts;
        let step = match self.diagnosis.karpenter() {
            _ if self.answer != Answer::Yes && self.diagnosis.failures().next().is_some() => {
                "run this with an account that has the rights under \"Not checked\""
            }
            _ if self.answer == Answer::Unknown && facts.settings.kubernetes_version.is_some() => {
                "read Karpenter's release notes before you upgrade"
            }
            Presence::Down => "run this again in two minutes",
            Presence::Ready if facts.lacks_operator() && !facts.uses_no_token() => INSTALL,
            _ => return "Nothing to do.".to_owned(),
        };
        format!("Next: {step}.")
    }
}
