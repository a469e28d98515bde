//! What a command concludes: the verdict and the next step of `status`, and whether `sync` is finished.
//!
//! These are decisions, so they are made here and tested here. `cli` only lays them out.

pub mod fleet;
pub mod postmortem;
pub mod report;
pub mod revoked;
pub mod status;
pub mod sync;
#[cfg(test)]
mod tests;
pub mod writes;

use crate::decide::{Finding, Reason, Severity};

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
        let reasons = findings.iter().map(|finding| finding.reason);
        let mut errors = reasons
            .filter(|reason| reason.severity() == Severity::Error)
            .peekable();
        if errors.peek().is_none() {
            Self::Healthy
        } else if errors.all(Reason::is_access_failure) {
            Self::CouldNotCheck
        } else {
            Self::Unhealthy
        }
    }
}

fn has(findings: &[Finding], reason: Reason) -> bool {
    findings.iter().any(|finding| finding.reason == reason)
}
