//! What joinkeeper could not see or do.

use itertools::chain;

use super::facts::Facts;
use crate::keep::memory::{FailedWrite, PATIENCE};
use crate::model::Problem;
use crate::model::time::brief;
use crate::model::{AzureFailure, Failure, FailureKind, Mode, ProofAnswer, Source, WriteKey};

pub fn forbidden(facts: &Facts) -> Option<Problem> {
    let mut problem = Problem::of_missing_rights(&failures(facts), facts.settings)?;
    if !facts.snapshot.has_secrets() {
        problem.message += " So the token is not checked.";
        if facts.settings.mode == Mode::Status {
            problem.message += " Where the operator runs, the role joinkeeper-viewer is enough. \
                For one pod, `joinkeeper why` needs only the role view.";
        }
    }
    Some(problem)
}

pub fn api_unavailable(facts: &Facts) -> Option<Problem> {
    if let Some(problem) = Problem::of_failed_request(&failures(facts), facts.settings) {
        return Some(problem);
    }
    // A refusal that has not lasted is neither health nor a dead token.
    let message = format!(
        "The API server refuses {}, although its Secret is valid. A server that is starting does that for a moment.",
        facts.doubted()?
    );
    let patience = brief(PATIENCE);
    let remedy = format!("This waits {patience} to be sure, and replaces the token if need be:");
    let problem = Problem::new(message, remedy);
    (facts.settings.mode == Mode::Status).then(|| problem.with_command(facts.settings.sync()))
}

pub fn policy_not_enforced(facts: &Facts) -> Option<Problem> {
    let message = format!(
        "joinkeeper was installed with its admission policy, but its account may create any Secret in namespace {}, as a dry run shows. Whoever takes over its pod could do the same.",
        facts.settings.namespace
    );
    let remedy = "Check that the policy and its binding exist, and that the policy names this ServiceAccount:";
    let command = facts
        .settings
        .kubectl("get validatingadmissionpolicies,validatingadmissionpolicybindings");
    facts
        .lookups
        .unconfined
        .then(|| Problem::new(message, remedy).with_command(command))
}

pub fn azure_unavailable(facts: &Facts) -> Option<Problem> {
    let AzureFailure { why, remedy, .. } = facts.background.azure_failure.as_ref()?;
    let message =
        format!("The cluster could not be read from Azure: {why} Token work goes on without it.");
    Some(Problem::new(message, remedy))
}

/// The failed reads, proofs and writes that count against joinkeeper's access.
fn failures<'a>(facts: &Facts<'a>) -> Vec<&'a Failure> {
    let snapshot = facts.snapshot;
    let background = facts.background;
    let memory = facts.memory;
    // The chart grants the operator all that it reads. A person may well lack a right.
    let is_operator = facts.settings.mode == Mode::Operator;

    let proofs = memory
        .proofs
        .values()
        .filter_map(|proof| match &proof.answer {
            ProofAnswer::Failed(failure) if !proof.due => Some(failure),
            _ => None,
        });
    let source = facts.settings.shared.source;
    let counts = move |(key, failed): &(&WriteKey, &FailedWrite)| match key {
        _ if failed.due || failed.answer.kind == FailureKind::Conflict => false,
        // A denied mint is `OwnTokenUnavailable`, and what that account cannot tidy up expires by itself.
        WriteKey::Mint | WriteKey::Renew(_) | WriteKey::Retire(_) | WriteKey::DeleteToken(_) => {
            source == Source::Own || !failed.answer.is_denial()
        }
        WriteKey::Evict(_) => failed.answer.kind != FailureKind::Refused,
        WriteKey::Publish | WriteKey::UpdateState | WriteKey::DeletePod(_) => true,
    };
    let writes = memory.failed_writes.iter().filter(counts);
    chain!(
        snapshot.failures(),
        background.claims.as_ref().err(),
        background.nodes.as_ref().err(),
        snapshot
            .hosts
            .values()
            .filter_map(|host| host.as_ref().err()),
        snapshot
            .unread_references
            .iter()
            .filter(|failure| !failure.is_denial()),
        proofs,
        writes.map(|(_, failed)| &failed.answer),
        lesser_failures(facts).filter(move |failure| is_operator || !failure.is_denial())
    )
    .collect()
}

fn lesser_failures<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a Failure> + use<'a> {
    chain(
        &facts.lookups.failures,
        facts.background.requests.as_ref().err(),
    )
}

/// The reads that a command can do without, and for which its account has no right.
pub fn unchecked(facts: &Facts) -> Vec<String> {
    let all = lesser_failures(facts).chain(&facts.snapshot.unread_references);
    all.filter(|failure| failure.is_denial())
        .map(ToString::to_string)
        .collect()
}
