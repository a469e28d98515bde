//! What `rotate --revoke` says about the certificates that the revoked tokens have left behind.

use std::collections::BTreeSet;

use super::postmortem::{JoinEntry, known_joins};
use crate::keep::Facts;
use crate::keep::audit::claims_by_node;
use crate::keep::findings::ROTATE_CERTS;
use crate::model::text::{at_most, count};
use crate::model::time::stamp;
use crate::model::{Owner, TokenSecret, Why};

const MOST_LISTED: usize = 100;

/// `earlier` are the own tokens that there were when the command began.
pub fn certificates(facts: &Facts, earlier: &BTreeSet<String>) -> String {
    let claims = claims_by_node(facts);
    let is_unclaimed =
        |join: &JoinEntry| facts.background.claims.is_ok() && !claims.contains_key(&join.node);
    let mut joins = known_joins(facts);
    // An unexpected join with a token that has since expired is no less of a danger.
    joins
        .retain(|join| join.issued && (earlier.contains(&join.token) || join.unexpected.is_some()));
    joins.sort_by_key(|join| join.unexpected.is_none() && !is_unclaimed(join));

    let mut lines = vec![match joins.len() {
        0 => "No certificate is known to have been issued with the older tokens.".to_owned(),
        number => format!(
            "The older tokens are known to have been used for {}:",
            count(number, "certificate")
        ),
    }];
    let rows = joins.iter().map(|join| {
        let remark = match join.unexpected {
            Some(Why::NoClaim) => "  UNEXPECTED: no NodeClaim explains it",
            Some(Why::RunningNode) => "  UNEXPECTED: that node was already running",
            None if is_unclaimed(join) => "  (has no NodeClaim now)",
            None => "",
        };
        format!(
            "{}  {}  {}{remark}",
            stamp(join.time),
            join.token,
            join.node
        )
    });
    lines.extend(
        at_most(MOST_LISTED, rows, "")
            .iter()
            .map(|row| format!("  {row}")),
    );
    let unseen = match &facts.background.requests {
        Ok(_) => "Kubernetes keeps a request for an hour".to_owned(),
        Err(failure) => format!("the requests are not known ({failure})"),
    };
    lines.push(format!(
        "There may be others, since {unseen}. {ROTATE_CERTS}"
    ));
    lines.extend(survivors(facts));
    lines.join("\n")
}

/// A revocation ends only the tokens that were made for this Secret.
fn survivors(facts: &Facts) -> Vec<String> {
    let describe = |secret: &TokenSecret| {
        let target = match &secret.owner {
            Owner::OtherInstall(target) => target.clone(),
            Owner::Own(_) => facts.settings.target(),
            Owner::Aks => return None,
        };
        let id = &secret.id;
        let delete = format!("-n kube-system delete secret bootstrap-token-{id}");
        Some(format!(
            "Token {id}, which joinkeeper made for Secret {target}, still works. Unless it is needed:\n  {}",
            facts.settings.kubectl(&delete)
        ))
    };
    let alive = facts.tokens().filter(|it| it.usable(facts.now).is_ok());
    let others = alive.filter(|secret| !facts.is_published(secret));
    others.filter_map(describe).collect()
}
