//! What `status` concludes: its first line, which answers "can a new node join?", and its last, which says what to do next.

use crate::cli::args::{Args, Command};
use crate::cli::examine::Examined;
use crate::diagnose::verdict::{Answer, verdict};
use crate::diagnose::{Diagnosis, Presence};
use crate::keep::Facts;
use crate::keep::findings::INSTALL;
use crate::model::text::count;
use crate::model::{Finding, Health, Reason, lead};

pub struct Conclusion<'a> {
    pub examined: &'a Examined,
    pub facts: Facts<'a>,
    pub diagnosis: Diagnosis<'a>,
    pub findings: Vec<Finding>,
    pub answer: Answer,
    sentence: String,
}

impl<'a> Conclusion<'a> {
    pub fn new(examined: &'a Examined) -> Self {
        let diagnosis = examined.diagnosis();
        let findings = examined.findings(&diagnosis);
        let (answer, sentence) = verdict(&diagnosis, &findings);
        Self {
            examined,
            facts: examined.facts(),
            diagnosis,
            findings,
            answer,
            sentence,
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

    pub fn headline(&self) -> String {
        let mut line = self.sentence.clone();
        if self.answer == Answer::Yes && self.diagnosis.waiting.iter().any(|it| it.cause.holds_up())
        {
            line += " But some pods wait, and get no node.";
        }
        if Health::of(&self.findings) == Health::Healthy && !self.findings.is_empty() {
            line = format!(
                "{line} See {} below.",
                count(self.findings.len(), "warning")
            );
        }
        line
    }

    /// `None` if the next step is no command.
    pub fn next_command(&self) -> Option<String> {
        lead(&self.findings)?.command.clone()
    }

    pub fn last_line(&self) -> String {
        let lead = lead(&self.findings).filter(|it| it.reason != Reason::ManagedNap);
        let presence = self.diagnosis.karpenter();
        let step = match lead {
            Some(lead) if let Some(command) = &lead.command => return format!("Next: {command}"),
            Some(lead) => lead
                .instruction
                .clone()
                .unwrap_or(format!("follow the fix for {} above", lead.reason)),
            None if self.diagnosis.failures().next().is_some() && self.answer != Answer::Yes => {
                "run this with an account that has the rights under \"Not checked\"".to_owned()
            }
            None if self.answer == Answer::Unknown
                && self.facts.settings.kubernetes_version.is_some() =>
            {
                "read Karpenter's release notes before you upgrade".to_owned()
            }
            None if presence == Presence::Down => "run this again in two minutes".to_owned(),
            None if presence == Presence::Ready
                && self.facts.lacks_operator()
                && !self.facts.uses_no_token() =>
            {
                INSTALL.to_owned()
            }
            None => return "Nothing to do.".to_owned(),
        };
        format!("Next: {step}.")
    }
}
