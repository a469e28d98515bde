//! The keeper's report: all that the diagnosis is told of the token.

use chrono::SubsecRound;

use super::assess::facts::Assessment;
use super::findings::{Facts, findings, unchecked};
use crate::model::time::{Span, within};
use crate::model::{DeadToken, Fingerprint, Holds, Report, TokenValue, Wiring};

/// Karpenter has deleted any claim that is older, unless its VM has joined.
const LONGEST_BOOT: Span = Span::minutes(30);

pub fn report(facts: &Facts) -> Report {
    let is_nowhere_else = facts.lookups.karpenters.as_ref().is_some_and(Vec::is_empty);
    Report {
        pod: String::new(),
        findings: findings(facts),
        unchecked: unchecked(facts),
        holds: holds(facts),
        dead_token: dead_token(facts),
        // A target Secret shows that Karpenter was self-hosted here, and its objects outlast its removal.
        self_hosted: facts.target.is_some() || facts.snapshot.namespace_missing || !is_nowhere_else,
        azure: facts.managed_cluster.map(|cluster| cluster.facts.clone()),
    }
}

fn holds(facts: &Assessment) -> Holds {
    if facts.may_hold_dead() {
        Holds::Dead
    } else if facts.uses_no_token() {
        Holds::Nothing
    } else if facts.holds_working() {
        Holds::Working(
            facts
                .held
                .iter()
                .filter_map(TokenValue::id)
                .map(str::to_owned)
                .collect(),
        )
    } else {
        Holds::Unknown
    }
}

fn dead_token(facts: &Assessment) -> Option<DeadToken> {
    let (record, history) = (facts.publication.record(), &facts.stored.history);
    let published_at = record.map(|record| record.published_at.trunc_subsecs(0));
    // Later on, a replaced token is dead because it was retired, and that dooms nothing.
    let recent = record.filter(|record| within(LONGEST_BOOT, record.published_at, facts.now));
    let is_dead = |token: &Fingerprint| facts.verdict(&TokenValue::Token(token.clone())).is_dead();
    // A Karpenter that has run since before then, with a token that works, never took the dead one.
    let sat_it_out = facts
        .pods
        .iter()
        .any(|pod| pod.restart.is_some() && !pod.may_hold_dead && !pod.holding.unidentified);
    let replaced_dead =
        !sat_it_out && recent.is_some_and(|record| record.replaced.iter().any(is_dead));
    let newest_pod = facts.pods.iter().map(|pod| pod.created).max();
    let ends = [
        history.held_dead_until,
        // No pass has yet stored that the dead token is out of use.
        if history.holds_dead { newest_pod } else { None },
        if replaced_dead { published_at } else { None },
    ];
    let before = ends.into_iter().flatten().max();
    if !facts.may_hold_dead() {
        return before.map(|_| DeadToken { from: None, before });
    }
    let mut holders = facts.pods.iter().filter(|pod| pod.may_hold_dead);
    let is_the_published_one =
        holders.all(|pod| pod.spec.wiring == Wiring::Wired && pod.restart.is_none());
    let from = if is_the_published_one && before.is_none() {
        published_at
    } else {
        None
    };
    Some(DeadToken { from, before: None })
}
