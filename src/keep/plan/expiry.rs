//! The end of an own token. No other token is ever changed.
//!
//! While a pod or a VM may hold it, it is renewed at half its life. Once nothing can, it is retired: its expiry is
//! brought forward to the end of `--overlap`, so that the cluster ends it even if joinkeeper is gone by then.
//! Only expiry and `rotate --revoke` lead to a delete.

use chrono::SubsecRound;
use itertools::chain;

use crate::keep::assess::facts::Assessment;
use crate::keep::assess::holders::is_held;
use crate::model::time::{CLOCK_MARGIN, SECOND, Time, after};
use crate::model::{TokenSecret, Wiring, Write};

/// The own tokens, but for any that a finalizer holds back: it is dead already, and no write would change it.
fn changeable_tokens<'a>(facts: &'a Assessment) -> impl Iterator<Item = &'a TokenSecret> {
    facts
        .tokens()
        .filter(|secret| secret.is_own() && !secret.is_terminating())
}

/// Deletes the own tokens that the published one was minted to revoke, once it works.
pub fn revocations(facts: &Assessment) -> Vec<Write> {
    match facts.published_secret() {
        Some(published) if facts.published_works() => changeable_tokens(facts)
            .filter(|secret| published.revokes(&secret.id) && !facts.is_published(secret))
            .map(|secret| Write::Revoke(secret.clone()))
            .collect(),
        _ => Vec::new(),
    }
}

pub fn renewals(facts: &Assessment) -> Vec<Write> {
    changeable_tokens(facts)
        .filter_map(|secret| renewal(facts, secret))
        .collect()
}

/// The retirements, and the clean-up after expiry.
pub fn endings(facts: &Assessment) -> Vec<Write> {
    changeable_tokens(facts)
        .filter_map(|secret| clean_up(facts, secret).or_else(|| retirement(facts, secret)))
        .collect()
}

/// When an own token is next to be replaced, renewed or deleted.
pub fn deadlines(facts: &Assessment) -> Vec<Time> {
    let of_each = |secret| chain(renew_at(facts, secret), delete_at(secret));
    let due = facts.published_own().map(TokenSecret::due);
    chain(changeable_tokens(facts).flat_map(of_each), due).collect()
}

fn renew_at(facts: &Assessment, secret: &TokenSecret) -> Option<Time> {
    let is_alive = secret.usable(facts.now).is_ok();
    if !is_alive || facts.snapshot.pods.is_err() {
        return None;
    }
    let shared = &facts.settings.shared;
    // A kubelet that reports late can show a holder of a token that has just been retired.
    if secret.is_retired() {
        let is_named = facts.pods.iter().any(|pod| pod.holding.names(&secret.id));
        return is_named.then_some(secret.created);
    }
    let halfway = after(secret.expires?, -secret.life(shared)? / 2);
    let at = halfway.min(secret.expiring_from(shared)?);
    (shared.renews() && is_held(facts, secret)).then_some(at)
}

fn renewal(facts: &Assessment, secret: &TokenSecret) -> Option<Write> {
    let shared = &facts.settings.shared;
    let limit = after(secret.created, shared.max_age());
    let expires = (facts.now + shared.token_ttl).min(limit).trunc_subsecs(0);
    let due = renew_at(facts, secret)? <= facts.now && secret.expires < Some(expires);
    due.then(|| Write::Renew(secret.clone(), expires))
}

fn retirement(facts: &Assessment, secret: &TokenSecret) -> Option<Write> {
    let wanted = is_held(facts, secret) || facts.may_yet_be_published(secret);
    if wanted || !secret.is_live_own(facts.now) || !all_holders_known(facts) {
        return None;
    }
    // Rounded up, since an expiry is written in whole seconds.
    let end = (facts.now + facts.settings.shared.overlap + CLOCK_MARGIN + SECOND).trunc_subsecs(0);
    let expires = secret.expires.map_or(end, |expires| expires.min(end));
    Some(Write::Retire(secret.clone(), expires))
}

/// Karpenter has a working token to go to, and no pod or VM can hold one without joinkeeper knowing.
fn all_holders_known(facts: &Assessment) -> bool {
    let is_unseen = |wiring| matches!(wiring, &Wiring::Referenced { .. } | &Wiring::Elsewhere(_));
    facts.karpenter_found() == Some(true)
        && facts.publication.is_complete()
        && facts.published_works()
        && facts.background.claims.is_ok()
        && !facts.pods.iter().any(|pod| pod.is_starting())
        && !facts.specs().any(|spec| is_unseen(&spec.wiring))
}

fn delete_at(secret: &TokenSecret) -> Option<Time> {
    secret.expires.map(|expires| after(expires, CLOCK_MARGIN))
}

fn clean_up(facts: &Assessment, secret: &TokenSecret) -> Option<Write> {
    (delete_at(secret)? <= facts.now).then(|| Write::DeleteExpired(secret.clone()))
}
