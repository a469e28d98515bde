//! The part of `status` that is about tokens: which there are, who holds them, and how they have changed.
//!
//! What could not be read is left out, since a finding names it.

use itertools::Itertools;

use super::screen::{Screen, or_dash};
use crate::keep::postmortem::{ChangeEntry, history};
use crate::keep::{AssessedPod, Facts, Verdict};
use crate::model::text::clean;
use crate::model::time::relative;
use crate::model::{Approval, Owner, TokenSecret};

const MOST_CHANGES: usize = 3;

pub fn tables(screen: &mut Screen, facts: &Facts) {
    let when = |time| relative(time, facts.now);
    let token = |secret: &TokenSecret| {
        let owner = match secret.owner {
            Owner::Own(_) => "joinkeeper",
            Owner::OtherInstall(_) => "another joinkeeper",
            Owner::Aks => "AKS or a person",
        };
        let expires = secret.expires.map_or("never".to_owned(), when);
        [
            secret.id.clone(),
            owner.to_owned(),
            expires,
            token_state(facts, secret),
        ]
    };
    let heading = "Bootstrap tokens (a new VM logs in with one to join the cluster)";
    screen.table(
        heading,
        ["ID", "OWNER", "EXPIRES", "STATE"],
        facts.tokens().map(token),
    );

    let settings = facts.settings;
    let secret = facts
        .snapshot
        .target
        .iter()
        .map(|target| match (target, facts.published) {
            (None, _) => "does not exist".to_owned(),
            (Some(_), None) => format!("has nothing under key {}", settings.secret_key),
            (Some(_), Some(value)) => format!("has {}", facts.judged(value)),
        });
    let heading = format!(
        "Secret {} (source {})",
        settings.target(),
        settings.shared.source
    );
    screen.section(&heading, secret);

    let pod = |pod: &AssessedPod| {
        let state = match (pod.is_terminating(), pod.ready) {
            (true, _) => "stopping",
            (false, true) => "ready",
            (false, false) => "not ready",
        };
        [pod.name.clone(), state.to_owned(), holds(facts, pod)]
    };
    screen.table(
        "Karpenter pods",
        ["NAME", "STATE", "HOLDS"],
        facts.pods.iter().map(pod),
    );

    let change = |it: ChangeEntry| {
        let ended = or_dash(it.replaced_died.map(when));
        [
            when(it.time),
            it.token,
            it.cause,
            ended,
            or_dash(it.held.map(when)),
        ]
    };
    screen.table(
        "Last changes of the token",
        [
            "WHEN",
            "NEW TOKEN",
            "CAUSE",
            "OLD ONE ENDED",
            "KARPENTER TOOK IT",
        ],
        history(facts).into_iter().take(MOST_CHANGES).map(change),
    );

    let events = facts.stored.last_events();
    let events = events.map(|it| format!("{}: {}", when(it.at), clean(&it.message)));
    screen.section("Last cluster events", events);
}

pub fn token_state(facts: &Facts, secret: &TokenSecret) -> String {
    let state = match facts.verdict_of_secret(secret) {
        Verdict::Works(Approval::Automatic) => "usable".to_owned(),
        Verdict::Works(_) => "usable, but its CSRs are not approved automatically".to_owned(),
        Verdict::Dead(cause) | Verdict::Unknown(Some(cause)) => format!("not usable: {cause}"),
        Verdict::Untried(_) | Verdict::Unknown(None) => "not checked".to_owned(),
    };
    if secret.is_retired() {
        format!("{state} (retired)")
    } else {
        state
    }
}

fn holds(facts: &Facts, pod: &AssessedPod) -> String {
    let known = pod.holding.values.iter().map(|value| facts.judged(value));
    let unknown = pod
        .holding
        .unidentified
        .then(|| "an unknown token".to_owned());
    let words = match known.chain(unknown).join(" or ").as_str() {
        "" => format!("no token, {}", pod.spec.wiring),
        tokens => format!("{tokens}, {}", pod.spec.wiring),
    };
    match pod.restart {
        Some(_) if pod.stale => words + ", and its restart is due",
        Some(due) => format!(
            "{words}, until it restarts: on {} at the latest",
            due.from.date_naive()
        ),
        None => words,
    }
}
