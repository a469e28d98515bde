//! Which token the target Secret should hold.
//!
//! [`own`] and [`aks`] each answer for one source. This file picks between them, and gives way to other writers.

mod aks;
mod choice;
mod own;

pub use choice::{Choice, Decision};

use crate::keep::assess::facts::Assessment;
use crate::keep::assess::ownership::STRIKES;
use crate::keep::assess::verdict::Verdict;
use crate::model::time::Time;
use crate::model::{History, Source, TokenSecret, Trigger};
use choice::expires_soon;

pub use own::is_wanted;

pub fn choose<'a>(facts: &Assessment<'a>) -> Decision<'a> {
    if facts.target.is_some_and(|target| target.immutable) {
        return Choice::Keep.into();
    }
    if yields_to_other_writer(facts) {
        match facts.published_verdict() {
            Some(Verdict::Untried(token)) => return Choice::Prove(token).into(),
            Some(Verdict::Works(_) | Verdict::Unknown(_)) => return Choice::Keep.into(),
            Some(Verdict::Dead(_)) | None => {}
        }
    }
    if facts.settings.shared.source == Source::Aks {
        return aks::choose(facts).into();
    }
    // Nothing would replace an own token, so the next outage would have a date.
    if facts.settings.unattended
        && may_fall_back(facts)
        && let lasting = aks::choose(facts)
        && lasting != Choice::Stuck
    {
        return lasting.with_own_unavailable(History::UNATTENDED.to_owned());
    }
    let own = own::choose(facts);
    if may_fall_back(facts)
        && let Some(why) = held_off(facts).or_else(|| own.own_unavailable.clone())
        && let fallback = aks::choose(facts)
        && fallback != Choice::Stuck
    {
        return fallback.with_own_unavailable(why);
    }
    // With nothing to fall back to, an own token that has its flaws is still used.
    if own.choice == Choice::Stuck {
        own
    } else {
        own.choice.into()
    }
}

/// Whether to leave a working value alone, because its writer keeps putting it back or has overruled this copy.
fn yields_to_other_writer(facts: &Assessment) -> bool {
    let Some(secret) = facts.published_secret() else {
        return false;
    };
    // Nobody else would replace it in time.
    let needs_rotation = secret.is_own() && facts.settings.shared.source != Source::Aks;
    if needs_rotation || expires_soon(facts, secret) {
        return false;
    }
    let record = facts.publication.record();
    let is_theirs = record.is_none_or(|record| record.trigger.is_none());
    facts.ownership.overruled
        || (facts.ownership.contested && is_theirs && !facts.settings.mode.is_rotate())
}

/// Whether AKS's token may stand in for an own one.
fn may_fall_back(facts: &Assessment) -> bool {
    if facts.settings.shared.source != Source::Auto || facts.settings.mode.is_rotate() {
        return false;
    }
    // The copy that has overruled this one would only mint the next.
    let is_sound = |own| !expires_soon(facts, own) && !facts.verdict_of_secret(own).is_dead();
    !(facts.ownership.overruled && facts.published_own().is_some_and(is_sound))
}

/// Why `auto` keeps away from own tokens for a day, if it does. A person who rotates by hand ends that day.
fn held_off(facts: &Assessment) -> Option<String> {
    let rotated_by_hand = facts
        .own_tokens()
        .filter(|(_, origin)| origin.trigger == Trigger::Manual && !origin.retired)
        .map(|(secret, _)| secret.created)
        .max();
    if unapproved_since(facts).is_some_and(|since| rotated_by_hand <= Some(since)) {
        let why = "the cluster did not approve the certificate requests that two VMs made with one";
        return Some(why.to_owned());
    }
    let history = &facts.stored.history;
    let lost = history.losses.len() >= STRIKES || history.is_held_off(facts.now);
    (lost && rotated_by_hand.is_none())
        .then(|| format!("something deleted {STRIKES} of joinkeeper's tokens within an hour"))
}

/// When real joins last showed, within a day, that own tokens are not approved. Proof only asks RBAC.
pub fn unapproved_since(facts: &Assessment) -> Option<Time> {
    let stored = facts.stored.history.unapproved_since(facts.now);
    let own = facts.published_own();
    let Some(own) = own.filter(|own| stored.is_none_or(|since| since < own.created)) else {
        return stored;
    };
    // Karpenter may hold an older own token than the published one.
    let is_own = |id: &str| facts.snapshot.token(id).is_some_and(TokenSecret::is_own);
    let requests = facts.memory.unapproved.values();
    let made: Vec<_> = requests
        .filter(|request| is_own(&request.token_id) && request.created >= own.created)
        .map(|request| request.created)
        .collect();
    if facts.settings.shared.source == Source::Auto && made.len() >= 2 {
        return made.into_iter().min();
    }
    stored
}
