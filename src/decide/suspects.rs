//! Which claims are overdue, and so what the diagnostics are to look into.

use crate::decide::Assessment;
use crate::decide::failed_claims::{DeadTokenWindow, MOST_FAILURES};
use crate::decide::known_faults::has_certain_fault;
use crate::decide::plan::changes;
use crate::model::time::{Time, after, next_after};
use crate::model::{
    Claim, ClaimPhase, DiagnosticsRequest, Lack, NodeState, Owner, TokenSecret, UnreadyClass,
    Wiring,
};

pub fn diagnostics_request(facts: &Assessment) -> DiagnosticsRequest {
    let has_aks_token = facts
        .tokens()
        .any(|secret| matches!(secret.owner, Owner::Aks));
    DiagnosticsRequest {
        suspects: suspects(facts),
        unusable: unusable(facts).take(MOST_FAILURES).cloned().collect(),
        wants_nodes: has_certain_fault(facts) || with_retired_token(facts).next().is_some(),
        karpenter_missing: facts.karpenter_found() == Some(false),
        no_aks_token: facts.snapshot.tokens.is_ok() && !has_aks_token,
    }
}

/// The claims whose CSRs and Nodes are worth a look.
pub fn suspects(facts: &Assessment) -> Vec<Claim> {
    let dead_token = DeadTokenWindow::of(facts);
    let is_suspect = |claim: &&Claim| dead_token.covers(claim) || is_stuck(facts, claim);
    let found = facts.unregistered().filter(is_suspect);
    found.take(MOST_FAILURES).cloned().collect()
}

/// The claims whose Nodes have had their time to become usable.
pub fn unusable<'a>(facts: &'a Assessment) -> impl Iterator<Item = &'a Claim> {
    let is_overdue =
        |claim: &&Claim| unusable_at(facts, claim).is_some_and(|time| time <= facts.now);
    facts.claims().filter(is_overdue)
}

pub fn is_stuck(facts: &Assessment, claim: &Claim) -> bool {
    stuck_at(facts, claim).is_some_and(|time| time <= facts.now)
}

fn stuck_at(facts: &Assessment, claim: &Claim) -> Option<Time> {
    match claim.phase {
        ClaimPhase::Launched { at, .. } => Some(after(at, facts.settings.join_timeout)),
        _ => None,
    }
}

fn unusable_at(facts: &Assessment, claim: &Claim) -> Option<Time> {
    let unusable = claim.unusable.as_ref()?;
    // A GPU's driver is installed after the join, and may be compiled on the node.
    let patience = match unusable.lacks {
        Lack::Resource => facts.settings.join_timeout * 4,
        _ => facts.settings.join_timeout * 2,
    };
    Some(after(unusable.since, patience))
}

/// When a Node's silence is too long for a reboot.
pub fn long_silent_at(facts: &Assessment, state: &NodeState) -> Option<Time> {
    match state {
        NodeState::Silent(since) => Some(after(*since, facts.settings.join_timeout * 4)),
        _ => None,
    }
}

/// A class that Karpenter is still checking gets as long as a VM.
pub fn class_overdue_at(facts: &Assessment, class: &UnreadyClass) -> Time {
    if class.failed {
        class.since
    } else {
        after(class.since, facts.settings.join_timeout)
    }
}

/// When the next VM, Node or class would count as overdue.
pub fn next_overdue(facts: &Assessment) -> Option<Time> {
    let of_claim = |claim| stuck_at(facts, claim).or(unusable_at(facts, claim));
    let nodes = &facts.diagnostics.nodes;
    let classes = &facts.diagnostics.unready_classes;
    let claims = facts.claims().filter_map(of_claim);
    let nodes = nodes
        .values()
        .filter_map(|state| long_silent_at(facts, state));
    let classes = classes.iter().map(|class| class_overdue_at(facts, class));
    next_after(facts.now, claims.chain(nodes).chain(classes))
}

/// The registered claims whose VMs can have no token that is still in service.
pub fn with_retired_token<'a>(facts: &'a Assessment) -> impl Iterator<Item = &'a Claim> {
    // Under managed auto-provisioning nothing is known of a VM's token.
    let is_known = facts.karpenter_found() == Some(true) && facts.snapshot.tokens.is_ok();
    let is_wired = facts.specs().all(|spec| spec.wiring == Wiring::Wired);
    let history = if is_wired {
        changes::updated(facts).tokens
    } else {
        Vec::new()
    };
    let in_service =
        |secret: &TokenSecret| !facts.verdict_of_secret(secret).is_dead() && !secret.is_retired();
    facts.joined().map(|(_, claim)| claim).filter(move |claim| {
        // It has the token that Karpenter was last known to hold by then, or a later one; or, with none known, any.
        let held = history
            .iter()
            .rfind(|change| change.held_at.is_some_and(|at| at <= claim.created));
        let may_have = |secret: &TokenSecret| match held {
            Some(held) => history.iter().any(|change| {
                change.at >= held.at && change.at <= claim.created && change.token.id == secret.id
            }),
            None => secret.created <= claim.created,
        };
        is_known
            && !facts
                .tokens()
                .any(|secret| may_have(secret) && in_service(secret))
    })
}
