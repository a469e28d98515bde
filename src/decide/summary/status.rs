//! The first line of `status`, which answers "can a new node join?", and its last, which says what to run next.

use serde::Serialize;

use super::Health;
use crate::decide::assessment::distinct;
use crate::decide::known_faults::{NEWEST_KNOWN, faults_with, provider_version};
use crate::decide::{Assessment, Finding, Reason, Severity};
use crate::model::Version;
use crate::model::text::count;

pub const COULD_NOT_CHECK: &str = "Could not check whether new nodes can join.";

/// Warnings with which a VM may fail to join, or to become usable, although its token works.
const MAY_STOP_JOINS: [Reason; 5] = [
    Reason::KarpenterMisconfigured,
    Reason::CsrNotApproved,
    Reason::EndpointMismatch,
    Reason::UnsupportedNetwork,
    Reason::IpBasedBackendPool,
];

/// Whether new nodes can join. The JSON has it as `verdict`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Answer {
    Yes,
    No,
    #[default]
    Unknown,
}

/// What "New nodes can join" rests on.
pub fn can_join(facts: &Assessment, findings: &[Finding]) -> bool {
    facts.karpenter_ready() && facts.holds_working() && Health::of(findings) == Health::Healthy
}

pub fn answer(facts: &Assessment, findings: &[Finding]) -> Answer {
    conclusion(facts, findings).0
}

pub fn headline(facts: &Assessment, findings: &[Finding]) -> String {
    let (_, sentence) = conclusion(facts, findings);
    if Health::of(findings) == Health::Healthy && !findings.is_empty() {
        format!("{sentence} See {} below.", count(findings.len(), "warning"))
    } else {
        sentence
    }
}

/// The optional reads for which the account has no right.
pub fn unchecked(facts: &Assessment) -> Vec<String> {
    let references = facts
        .snapshot
        .unread_references
        .iter()
        .filter(|failure| failure.is_denial());
    distinct(
        facts
            .background
            .diagnostics
            .unchecked
            .iter()
            .chain(references)
            .map(ToString::to_string),
    )
}

/// With `--strict`, only a plain yes is healthy.
pub fn strict_health(facts: &Assessment, findings: &[Finding]) -> Health {
    match Health::of(findings) {
        Health::Healthy if !findings.is_empty() || answer(facts, findings) != Answer::Yes => {
            Health::Unhealthy
        }
        health => health,
    }
}

fn conclusion(facts: &Assessment, findings: &[Finding]) -> (Answer, String) {
    let (answer, sentence) = as_it_is(facts, findings);
    let Some(planned) = facts.settings.kubernetes_version else {
        return (answer, sentence.to_owned());
    };
    if faults_with(facts, planned)
        .iter()
        .any(|fault| fault.certain)
    {
        return (
            Answer::No,
            format!(
                "New nodes cannot join with Kubernetes {planned}: Karpenter is too old for it."
            ),
        );
    }
    let (after, outlook) = match provider_version(facts) {
        _ if Version::minor(planned.major, planned.minor) > NEWEST_KNOWN => (
            Answer::Unknown,
            format!(
                "Kubernetes {planned} is newer than any that this joinkeeper knows of ({NEWEST_KNOWN})."
            ),
        ),
        None => (
            Answer::Unknown,
            format!(
                "Karpenter's version is not known, so nor is whether it suits Kubernetes {planned}."
            ),
        ),
        Some(provider) => (
            Answer::Yes,
            format!("Karpenter {provider} is not known to be too old for Kubernetes {planned}."),
        ),
    };
    match (answer, after) {
        (Answer::Yes, Answer::Unknown) => (
            after,
            format!("Karpenter holds a token that works, but {outlook}"),
        ),
        _ => (answer, format!("{sentence} {outlook}")),
    }
}

fn as_it_is(facts: &Assessment, findings: &[Finding]) -> (Answer, &'static str) {
    use Answer::{No, Unknown, Yes};
    let has = |reasons: &[Reason]| {
        findings
            .iter()
            .any(|finding| reasons.contains(&finding.reason))
    };
    let token_fault = has(&[
        Reason::TokenRejected,
        Reason::NoUsableToken,
        Reason::CsrForbidden,
    ]) && !facts.holds_working();
    match Health::of(findings) {
        Health::CouldNotCheck => (Unknown, COULD_NOT_CHECK),
        Health::Healthy if facts.karpenter_found() == Some(true) && !facts.karpenter_ready() => {
            (No, "New nodes cannot join yet: no Karpenter pod is ready.")
        }
        Health::Healthy if !can_join(facts, findings) => (
            Unknown,
            "No fault was found, but no running Karpenter is known to hold a working token.",
        ),
        Health::Healthy if has(&MAY_STOP_JOINS) => (
            Unknown,
            "Karpenter holds a token that works, but new nodes may still fail to join.",
        ),
        Health::Healthy => (
            Yes,
            "New nodes can join: Karpenter holds a token that works.",
        ),
        Health::Unhealthy if token_fault && has(&[Reason::RbacDisabled]) => (
            No,
            "New nodes cannot join: Kubernetes RBAC is off in this cluster.",
        ),
        Health::Unhealthy if token_fault => (
            No,
            "New nodes cannot join: Karpenter has no working token to give them.",
        ),
        Health::Unhealthy if has(&[Reason::KarpenterDown]) => {
            (No, "New nodes cannot join: Karpenter is not running.")
        }
        Health::Unhealthy if has(&[Reason::KarpenterTooOld]) => (
            No,
            "New nodes cannot join: Karpenter is too old for this Kubernetes version.",
        ),
        Health::Unhealthy if has(&[Reason::LaunchFailed]) => (
            No,
            "New nodes are failing to join: their VMs cannot be launched.",
        ),
        Health::Unhealthy if has(&[Reason::JoinsStuck]) => (No, "New nodes are failing to join."),
        Health::Unhealthy if has(&[Reason::NodesNotReady]) => {
            (No, "Nodes have joined, but are not usable.")
        }
        Health::Unhealthy => (
            Unknown,
            "Karpenter holds a token that works, but a new pod of it may not get one.",
        ),
    }
}

/// The finding to act on first: the cause, where the first finding is a symptom.
fn lead(findings: &[Finding]) -> Option<&Finding> {
    let first = findings.first()?;
    let of = |reasons: &[Reason]| {
        reasons
            .iter()
            .find_map(|&reason| findings.iter().find(|finding| finding.reason == reason))
    };
    let cause = match first.reason {
        Reason::TokenRejected | Reason::NoUsableToken => {
            of(&[Reason::RbacDisabled]).or_else(|| {
                let obstacle = of(&[
                    Reason::Paused,
                    Reason::RestartBlocked,
                    Reason::SecretContested,
                ]);
                // Without a command of its own, it points to the finding that has one.
                let pointed_to = if first.command.is_none() {
                    of(&[Reason::NotWired, Reason::KarpenterStale])
                } else {
                    None
                };
                obstacle
                    .filter(|obstacle| obstacle.command.is_some())
                    .or(pointed_to)
            })
        }
        Reason::LaunchFailed => of(&[Reason::IpBasedBackendPool]),
        Reason::JoinsStuck => of(&[
            Reason::CsrNotApproved,
            Reason::KarpenterMisconfigured,
            Reason::EndpointMismatch,
        ]),
        Reason::NodesNotReady => of(&[Reason::KarpenterMisconfigured, Reason::UnsupportedNetwork]),
        reason if reason.severity() == Severity::Error || MAY_STOP_JOINS.contains(&reason) => None,
        // Of mere warnings, one that a command clears comes first.
        _ => findings
            .iter()
            .find(|finding| finding.command.is_some() || finding.reason == Reason::NotWired),
    };
    cause.or(Some(first))
}

/// `None` if the next step is no command.
pub fn next_command(facts: &Assessment, findings: &[Finding]) -> Option<String> {
    let lead = lead(findings)?;
    // The Secret comes before the wiring.
    if lead.reason == Reason::NotWired && !facts.published_works() {
        return Some(facts.settings.sync());
    }
    lead.command.clone()
}

pub fn last_line(facts: &Assessment, findings: &[Finding]) -> String {
    match (next_command(facts, findings), lead(findings)) {
        (Some(command), _) => format!("Next: {command}"),
        (None, Some(lead)) => format!("Next: follow the fix for {} above.", lead.reason),
        (None, None)
            if facts.settings.kubernetes_version.is_some()
                && answer(facts, findings) == Answer::Unknown =>
        {
            "Next: read Karpenter's release notes before you upgrade.".to_owned()
        }
        (None, None) if facts.karpenter_ready() => "Nothing to do.".to_owned(),
        (None, None) => "Next: run this again in two minutes.".to_owned(),
    }
}
