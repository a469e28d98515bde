//! When a pod's restart is due. A rotation alone makes none due: Karpenter takes the new token at its next start.

use super::facts::Assessment;
use super::holding::Holding;
use super::pod::{DueRestart, RestartReason};
use crate::model::time::{MINUTE, Time, after};
use crate::model::{Pod, Source, TokenSecret, TokenValue, Trigger, Wiring};

/// `None` if a restart would give the pod no other token.
pub fn restart_due(facts: &Assessment, pod: &Pod, holding: &Holding) -> Option<DueRestart> {
    if pod.spec.wiring != Wiring::Wired || *holding == Holding::exactly(facts.published) {
        return None;
    }
    let older = holding
        .values
        .iter()
        .filter(|&value| Some(value) != facts.published);
    let older: Vec<_> = older.filter_map(|value| facts.secret_of(value)).collect();
    let holds_own = older.iter().any(|secret| secret.is_own());

    let may_hold_published = facts
        .published
        .is_some_and(|it| holding.values.contains(it));
    // A pod that may well have the published token is not restarted for another that lasts by itself.
    let lasts =
        |secret: &&TokenSecret| secret.is_own() || (may_hold_published && secret.expires.is_none());
    let why = if holding
        .values
        .iter()
        .any(|value| facts.verdict(value).is_dead())
    {
        RestartReason::Dead
    } else if is_asked_for(facts, pod, holds_own) {
        RestartReason::Asked
    } else if holding.unidentified {
        RestartReason::Unknown
    } else if facts.published.is_none() {
        return None;
    } else if !older.iter().all(lasts) {
        RestartReason::NotRenewable
    } else if holds_own && own_tokens_are_suspected(facts) {
        RestartReason::Suspected
    } else {
        let by_age = older.iter().filter_map(|secret| by_age(facts, secret));
        return by_age.min_by_key(|due| due.from);
    };
    Some(DueRestart {
        from: due_since(facts, pod),
        why,
    })
}

fn is_asked_for(facts: &Assessment, pod: &Pod, holds_own: bool) -> bool {
    let trigger = facts.publication.record().and_then(|record| record.trigger);
    let is_handed_back = (facts.settings.shared.source == Source::Aks || facts.settings.unattended)
        && facts
            .published_secret()
            .is_some_and(|secret| !secret.is_own());
    trigger == Some(Trigger::Manual)
        || (holds_own && is_handed_back)
        || facts
            .stored
            .holders
            .of(pod)
            .is_some_and(|stored| stored.restart_asked)
}

/// `auto` has left own tokens, because the cluster did not approve their requests.
fn own_tokens_are_suspected(facts: &Assessment) -> bool {
    facts.settings.shared.source == Source::Auto
        && facts.stored.history.unapproved_since(facts.now).is_some()
        && facts.published_own().is_none()
}

fn due_since(facts: &Assessment, pod: &Pod) -> Time {
    let Some(record) = facts.publication.record() else {
        return facts.now;
    };
    record.stale_since.max(pod.created).min(facts.now)
}

/// Half a TTL before the token's last possible day, which leaves time to notice a restart that is blocked.
fn by_age(facts: &Assessment, secret: &TokenSecret) -> Option<DueRestart> {
    let (shared, expires) = (&facts.settings.shared, secret.expires?);
    // Half of the time for its renewal has gone by, so that is being refused.
    let renewal = secret.expiring_from(shared)?;
    let overdue = after(renewal, (expires - renewal) / 2);
    let end = if shared.renews() {
        expires.max(after(secret.created, shared.max_age()))
    } else {
        expires
    };
    let from = after(end, -shared.token_ttl / 2);
    Some(if overdue <= facts.now && overdue < from {
        DueRestart {
            from: overdue,
            why: RestartReason::NotRenewable,
        }
    } else {
        DueRestart {
            from,
            why: RestartReason::Age,
        }
    })
}

/// When a pod that holds these must go, so that it is gone `--overlap` before the first of them expires.
pub fn last_chance<'v>(
    facts: &Assessment,
    values: impl IntoIterator<Item = &'v TokenValue>,
) -> Option<Time> {
    let overlap = facts.settings.shared.overlap;
    let time_to_stop = (overlap / 2).min(MINUTE * 5);
    Some(after(facts.first_expiry(values)?, -overlap - time_to_stop))
}
