//! The part of `status` that is about tokens: which there are, who holds them, and how they have changed.

use itertools::Itertools;

use super::Screen;
use crate::keep::postmortem::{ChangeEntry, history};
use crate::keep::{AssessedPod, Facts, Verdict};
use crate::model::text::clean;
use crate::model::time::{Time, relative};
use crate::model::{Approval, ClusterEvent, Owner, Pod, TokenSecret, TokenValue, Wiring};

const MOST_CHANGES: usize = 3;

pub fn tables(screen: &mut Screen, facts: &Facts) {
    screen.heading("Bootstrap tokens (a new VM logs in with one to join the cluster)");
    let row = |secret: &TokenSecret| {
        let expires = secret
            .expires
            .map_or("never".to_owned(), |expires| relative(expires, facts.now));
        [
            secret.id.clone(),
            match secret.owner {
                Owner::Own(_) => "joinkeeper",
                Owner::OtherInstall(_) => "another joinkeeper",
                Owner::Aks => "AKS or a person",
            }
            .to_owned(),
            expires,
            token_state(facts, secret),
        ]
    };
    match &facts.snapshot.tokens {
        Err(failure) => screen.item(&format!("unknown: {failure}")),
        Ok(tokens) if tokens.is_empty() => screen.item("none"),
        Ok(tokens) => screen.table(
            ["ID", "OWNER", "EXPIRES", "STATE"],
            tokens.values().map(row).collect(),
        ),
    }

    let target = facts.settings.target();
    let source = facts.settings.shared.source;
    screen.heading(&format!("Secret {target} (source {source})"));
    let secret = match (&facts.snapshot.target, facts.published) {
        (Err(failure), _) => format!("unknown: {failure}"),
        (Ok(None), _) => "does not exist".to_owned(),
        (Ok(Some(_)), None) => format!("has nothing under key {}", facts.settings.secret_key),
        (Ok(Some(_)), Some(value)) => format!("has {}", judged(facts, value)),
    };
    screen.item(&secret);

    screen.heading("Karpenter pods");
    let row = |pod: &AssessedPod| {
        [
            pod.name.clone(),
            pod_state(pod).to_owned(),
            holds(facts, pod),
        ]
    };
    match &facts.snapshot.pods {
        Err(failure) => screen.item(&format!("unknown: {failure}")),
        Ok(_) if facts.pods.is_empty() => screen.item("none"),
        Ok(_) => screen.table(
            ["NAME", "STATE", "HOLDS"],
            facts.pods.iter().map(row).collect(),
        ),
    }

    changes(screen, facts);

    let line = |event: &ClusterEvent| {
        format!(
            "{}: {}",
            relative(event.at, facts.now),
            clean(&event.message)
        )
    };
    screen.section("Last cluster events", facts.stored.last_events().map(line));
}

fn changes(screen: &mut Screen, facts: &Facts) {
    let ago = |time: Option<Time>| time.map_or("-".to_owned(), |time| relative(time, facts.now));
    let row = |change: ChangeEntry| {
        [
            ago(Some(change.time)),
            change.token,
            change.cause,
            ago(change.replaced_died),
            ago(change.held),
        ]
    };
    let rows: Vec<_> = history(facts)
        .into_iter()
        .take(MOST_CHANGES)
        .map(row)
        .collect();
    if !rows.is_empty() {
        screen.heading("Last changes of the token");
        screen.table(
            [
                "WHEN",
                "NEW TOKEN",
                "CAUSE",
                "OLD ONE ENDED",
                "KARPENTER TOOK IT",
            ],
            rows,
        );
    }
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

fn judged(facts: &Facts, value: &TokenValue) -> String {
    let verdict = match facts.verdict(value) {
        Verdict::Works(_) => "works",
        Verdict::Dead(_) => "dead",
        Verdict::Untried(_) | Verdict::Unknown(_) => "not checked",
    };
    format!("{value} ({verdict})")
}

fn pod_state(pod: &Pod) -> &'static str {
    match (pod.is_terminating(), pod.ready) {
        (true, _) => "stopping",
        (false, true) => "ready",
        (false, false) => "not ready",
    }
}

fn holds(facts: &Facts, pod: &AssessedPod) -> String {
    let values = &pod.holding.values;
    let unidentified = pod.holding.unidentified;
    match &pod.spec.wiring {
        Wiring::Literal { value, .. } => {
            format!("{}, typed into its settings", judged(facts, value))
        }
        Wiring::Referenced { source, value, .. } if !unidentified => {
            format!("{}, from {source}", judged(facts, value))
        }
        Wiring::Referenced { source, .. } => {
            format!("unknown: {source} was written after it started")
        }
        Wiring::Elsewhere(place) => format!("unknown: it reads {place}"),
        Wiring::Unset => "no token".to_owned(),
        Wiring::Unused => "no token: its PROVISION_MODE needs none".to_owned(),
        Wiring::Wired if values.is_empty() => {
            "unknown: whatever the Secret had when it started".to_owned()
        }
        Wiring::Wired => {
            let mut words = values.iter().map(|value| judged(facts, value)).join(" or ");
            if unidentified {
                words += " or an earlier one";
            }
            match pod.restart {
                Some(_) if pod.stale => words + ", and its restart is due",
                Some(due) => format!(
                    "{words}, until it restarts: on {} at the latest",
                    due.from.date_naive()
                ),
                None => words,
            }
        }
    }
}
