//! What joinkeeper could not see or do.

use std::collections::BTreeSet;

use super::{Finding, Reason};
use crate::decide::Assessment;
use crate::decide::memory::PATIENCE;
use crate::model::time::brief;
use crate::model::{Failure, FailureKind, Mode, ProofAnswer, Settings, Source, WriteKey};

pub fn forbidden(facts: &Assessment) -> Option<Finding> {
    let rights: BTreeSet<_> = failures(facts)
        .filter(|failure| failure.kind == FailureKind::Forbidden)
        .map(|failure| failure.request.as_str())
        .collect();
    let finding = Finding::new(
        Reason::Forbidden,
        format!(
            "This account may not: {}.",
            rights.iter().copied().collect::<Vec<_>>().join("; ")
        ),
        "Use an account with these rights, or grant them; joinkeeper's chart does. To see what this account has:",
    );
    (!rights.is_empty()).then(|| finding.run(facts.settings.kubectl_here("auth can-i --list")))
}

pub fn api_unavailable(facts: &Assessment) -> Option<Finding> {
    if let Some(failure) = failures(facts)
        .find(|failure| !matches!(failure.kind, FailureKind::Forbidden | FailureKind::Pending))
    {
        return Some(api_failure(failure, facts.settings));
    }
    // A refusal that has not lasted is neither health nor a dead token.
    let message = format!(
        "The API server refuses {}, although its Secret is valid. A server that is starting does that for a moment.",
        facts.doubted()?
    );
    let remedy = format!(
        "This waits {} to be sure, and replaces the token if need be:",
        brief(PATIENCE)
    );
    let finding = Finding::new(Reason::ApiUnavailable, message, remedy);
    (facts.settings.mode == Mode::Status).then(|| finding.run(facts.settings.sync()))
}

pub fn api_failure(failure: &Failure, settings: &Settings) -> Finding {
    let remedy = match failure.kind {
        FailureKind::Unauthenticated => {
            "The API server does not accept this account's credential. Log in again, then check:"
        }
        FailureKind::Refused => {
            "An admission policy or webhook refuses the write; the message names it. Change it or joinkeeper's settings. To list them:"
        }
        _ => {
            "Nothing is changed on the strength of a failed read. Check that the cluster is running and can be reached:"
        }
    };
    let check = if failure.kind == FailureKind::Refused {
        "get validatingadmissionpolicies,validatingwebhookconfigurations"
    } else {
        "get --raw /readyz"
    };
    Finding::new(
        Reason::ApiUnavailable,
        format!("joinkeeper {failure}"),
        remedy,
    )
    .run(settings.kubectl(check))
}

pub fn azure_unavailable(facts: &Assessment) -> Option<Finding> {
    let failure = facts.background.azure_failure.as_ref()?;
    let message = format!(
        "The cluster could not be read from Azure: {} Token work goes on without it.",
        failure.why
    );
    Some(Finding::new(
        Reason::AzureUnavailable,
        message,
        failure.remedy.clone(),
    ))
}

fn failures<'a>(facts: &Assessment<'a>) -> impl Iterator<Item = &'a Failure> + use<'a> {
    let (snapshot, background) = (facts.snapshot, facts.background);
    let watches = [
        background.claims.as_ref().err(),
        background.nodes.as_ref().err(),
        // The right to watch these is optional, and `status` says by itself that it could not list them.
        background
            .joins
            .requests
            .as_ref()
            .err()
            .filter(|failure| facts.settings.mode == Mode::Operator && !failure.is_denial()),
    ];
    let proofs = facts
        .memory
        .proofs
        .values()
        .filter(|proof| !proof.due)
        .filter_map(|proof| match &proof.answer {
            ProofAnswer::Failed(failure) => Some(failure),
            _ => None,
        });
    let source = facts.settings.shared.source;
    let writes = facts
        .memory
        .failed_writes
        .iter()
        .filter(move |(key, failed)| match key {
            _ if failed.due || failed.answer.kind == FailureKind::Conflict => false,
            // A denied mint is `OwnTokenUnavailable`, and what that account cannot tidy up expires by itself.
            WriteKey::Mint
            | WriteKey::Renew(_)
            | WriteKey::Retire(_)
            | WriteKey::DeleteToken(_) => source == Source::Own || !failed.answer.is_denial(),
            WriteKey::Evict(_) => failed.answer.kind != FailureKind::Refused,
            WriteKey::Publish | WriteKey::UpdateState | WriteKey::DeletePod(_) => true,
        });
    snapshot
        .failures()
        .chain(watches.into_iter().flatten())
        .chain(
            snapshot
                .hosts
                .values()
                .filter_map(|host| host.as_ref().err()),
        )
        .chain(
            snapshot
                .unread_references
                .iter()
                .filter(|failure| !failure.is_denial()),
        )
        .chain(proofs)
        .chain(writes.map(|(_, failed)| &failed.answer))
        .chain(&background.diagnostics.failures)
}
