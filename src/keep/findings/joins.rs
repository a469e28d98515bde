//! Uses of an own token that were not Karpenter's.

use super::facts::Facts;
use crate::keep::audit::open_joins;
use crate::model::Problem;
use crate::model::text::{at_most, count};
use crate::model::time::{brief, stamp};
use crate::model::{MOST_UNEXPECTED, REPORTED_FOR, REVIEWED, Source, UnexpectedJoin, Why};

const MOST_SHOWN: usize = 3;
/// No more than Microsoft says of it.
pub const ROTATE_CERTS: &str = "A certificate outlives its token. `az aks rotate-certs` replaces \
    the cluster's certificates, but can take the cluster down for 30 minutes, and is not documented to remake Karpenter's VMs.";

pub fn unexpected_join(facts: &Facts) -> Option<Problem> {
    let joins = open_joins(facts);
    let latest = joins.last()?.at;
    let at_least = if joins.len() == MOST_UNEXPECTED {
        "at least "
    } else {
        ""
    };
    let number = count(joins.len(), "join");
    let newest_first = joins.iter().rev().copied().map(describe);
    let message = format!(
        "One of joinkeeper's tokens was used for {at_least}{number} that did not come from Karpenter, so it may have been stolen.\n{}",
        at_most(
            MOST_SHOWN,
            newest_first,
            ", which `joinkeeper status -o json` lists."
        )
        .join("\n")
    );

    let settings = facts.settings;
    let review = settings.kubectl_here(&format!(
        "annotate secret {} --overwrite {REVIEWED}={}",
        settings.secret_name,
        stamp(latest)
    ));
    // This is never the next command, since it makes nothing safer.
    let clearing = format!(
        "This is reported for {}, or until you mark it as reviewed:\n  {review}",
        brief(REPORTED_FOR)
    );
    let still_works = |join: &&UnexpectedJoin| {
        facts
            .snapshot
            .token(&join.token)
            .is_some_and(|secret| secret.usable(facts.now).is_ok())
    };
    let problem = |remedy| Problem::new(message, remedy);
    let delete = format!("Delete the intruder's Node, if it has one. {ROTATE_CERTS}");
    let first = if joins.iter().any(still_works) && settings.shared.source != Source::Aks {
        problem("Unless you know who it was, revoke the token first:".to_owned())
            .with_command(settings.revoke())
    } else {
        problem(delete)
    };
    Some(first.and_then(clearing))
}

fn describe(join: &UnexpectedJoin) -> String {
    format!(
        "At {}, token {} {} a certificate for {}, {}.",
        stamp(join.at),
        join.token,
        if join.issued { "got" } else { "asked for" },
        join.node,
        match join.why {
            Why::NoClaim => "which no NodeClaim explains",
            Why::RunningNode => "a node that was already running",
        }
    )
}
