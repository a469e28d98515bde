//! What is wrong, what to do about it, and what several findings come to.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::text::prefixed;
use crate::model::time::{SECOND, Span};
use crate::model::{Failure, FailureKind, Part, Reason, Settings, Severity};

/// What is wrong, and what to do about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Problem {
    /// A line that starts with `> ` has a quotation in it.
    pub message: String,
    /// Prose. A line that starts with two spaces is to be copied as it is.
    pub remedy: String,
    /// The command to run next.
    pub command: Option<String>,
    /// What to do next, where that is no one command.
    pub instruction: Option<String>,
    /// Prose that follows the command.
    pub afterwards: Option<String>,
    pub effect: Effect,
    /// How long it must last before the operator logs it. What the loop's next step ends is no news.
    #[serde(skip)]
    pub report_after: Span,
}

/// What a problem means for "can new nodes join?". A sentence here is the first line of `status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// The verdict is no.
    Stops(String),
    /// The verdict is unknown.
    Doubts(String),
    #[default]
    None,
}

impl Problem {
    pub fn new(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            remedy: remedy.into(),
            report_after: SECOND,
            ..Self::default()
        }
    }

    pub fn with_command(mut self, command: String) -> Self {
        self.command = Some(command);
        self
    }

    pub fn with_instruction(mut self, instruction: &str) -> Self {
        self.instruction = Some(instruction.to_owned());
        self
    }

    pub fn and_then(mut self, afterwards: String) -> Self {
        self.afterwards = Some(afterwards);
        self
    }

    pub fn stops(mut self, headline: &str) -> Self {
        self.effect = Effect::Stops(headline.to_owned());
        self
    }

    pub fn doubts(mut self, headline: &str) -> Self {
        self.effect = Effect::Doubts(headline.to_owned());
        self
    }

    /// A VM may fail to join, or to become usable, although its token works.
    pub fn may_spoil_nodes(self) -> Self {
        self.doubts("New nodes may fail to join, whatever their token.")
    }

    /// The remedy, with its command.
    pub fn advice(&self) -> String {
        self.remedy.clone()
            + &prefixed("\n  ", self.command.as_ref())
            + &prefixed("\n", self.afterwards.as_ref())
    }

    pub fn found_as(self, reason: Reason) -> Finding {
        Finding {
            reason,
            problem: self,
        }
    }

    /// The rights that these failures show to be missing.
    pub fn of_missing_rights(failures: &[&Failure], settings: &Settings) -> Option<Self> {
        let forbidden = failures
            .iter()
            .filter(|it| it.kind == FailureKind::Forbidden);
        let rights: BTreeSet<_> = forbidden.map(|failure| &failure.request).collect();
        let message = format!("This account may not: {}.", rights.iter().join("; "));
        let remedy = "Use an account with these rights, or grant them; joinkeeper's chart does. To see what this account has:";
        let command = settings.kubectl_here("auth can-i --list");
        (!rights.is_empty()).then(|| Self::new(message, remedy).with_command(command))
    }

    /// The first of these failures that is no matter of rights.
    pub fn of_failed_request(failures: &[&Failure], settings: &Settings) -> Option<Self> {
        let failure = failures
            .iter()
            .find(|it| !matches!(it.kind, FailureKind::Forbidden | FailureKind::Pending))?;
        let (remedy, check) = match failure.kind {
            FailureKind::Unauthenticated => (
                "The API server does not accept this account's credential. Log in again, then check:",
                "get --raw /readyz",
            ),
            FailureKind::Refused => (
                "An admission policy or webhook refuses the write; the message names it. Change it or joinkeeper's settings. To list them:",
                "get validatingadmissionpolicies,validatingwebhookconfigurations",
            ),
            _ => (
                "Nothing is changed on the strength of a failed read. Check that the cluster is running and can be reached:",
                "get --raw /readyz",
            ),
        };
        let problem = Self::new(format!("joinkeeper {failure}"), remedy);
        Some(problem.with_command(settings.kubectl(check)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Deref)]
pub struct Finding {
    pub reason: Reason,
    #[deref]
    #[serde(flatten)]
    pub problem: Problem,
}

impl Finding {
    pub fn is_error(&self) -> bool {
        self.reason.severity() == Severity::Error
    }

    fn has_next_step(&self) -> bool {
        self.command.is_some() || self.instruction.is_some()
    }
}

/// Errors first, and each reason once.
pub fn in_order(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let distinct = findings.into_iter().unique_by(|it| it.reason);
    distinct
        .sorted_by_key(|it| (it.reason.severity(), it.reason))
        .collect()
}

/// The finding to act on first: the earliest that may be the cause of the first error, and says what to do.
pub fn lead(findings: &[Finding]) -> Option<&Finding> {
    let first = findings.first()?;
    if !first.is_error() {
        let urgency = |it: &&Finding| {
            (
                it.effect == Effect::None,
                it.command.is_none(),
                it.instruction.is_none(),
            )
        };
        return findings.iter().min_by_key(urgency);
    }
    let may_be_cause = |other: &&Finding| match first.reason {
        reason if reason.is_about_access() => false,
        reason if reason.comes_from(Part::Keeper) => {
            other.reason <= Reason::KarpenterStale && other.has_next_step()
        }
        reason => other.reason <= reason && other.effect != Effect::None,
    };
    findings
        .iter()
        .filter(may_be_cause)
        .min_by_key(|it| it.reason)
        .or(Some(first))
}

/// What the findings come to. Each has its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// There may be warnings.
    Healthy,
    Unhealthy,
    /// The only errors are about joinkeeper's own access.
    CouldNotCheck,
}

impl Health {
    pub fn of(findings: &[Finding]) -> Self {
        let mut errors = findings.iter().filter(|it| it.is_error()).peekable();
        if errors.peek().is_none() {
            Self::Healthy
        } else if errors.all(|it| it.reason.is_about_access()) {
            Self::CouldNotCheck
        } else {
            Self::Unhealthy
        }
    }
}
