//! The stored [`Holders`], brought up to date, and whether anything still holds an own token.
//!
//! A VM has the token that Karpenter held when it was made. So it is enough to keep, for each token, the period in
//! which a pod may have held it, however many VMs there are. Where the period is unsure, it is too long.

use chrono::SubsecRound;
use itertools::chain;

use super::facts::Assessment;
use super::holding::Holding;
use super::pod::{AssessedPod, RestartReason};
use crate::model::{Holders, Period, PodToken, TokenSecret, Wiring};

pub fn updated(facts: &Assessment) -> Holders {
    if facts.snapshot.pods.is_err() || facts.snapshot.tokens.is_err() {
        return without_a_look(facts);
    }
    let readers = || every_pod(facts).filter(|pod| pod.spec.wiring == Wiring::Wired);
    let pods = readers().filter_map(|pod| Some((pod.uid.clone(), pod_token(facts, pod)?)));
    let next = readers().map(|pod| (pod.uid.clone(), pod.next.stored()));
    let tokens = facts
        .own_tokens()
        .filter_map(|(secret, _)| Some((secret.id.clone(), period(facts, secret)?)));
    Holders {
        pods: pods.collect(),
        next: next.collect(),
        tokens: tokens.collect(),
    }
}

/// While the pods cannot be seen, each may start again and read what is in the Secret.
fn without_a_look(facts: &Assessment) -> Holders {
    let mut holders = facts.stored.holders.clone();
    for next in holders.next.values_mut() {
        *next = Holding::from(&*next).or(facts.published.cloned()).stored();
        next.unidentified |= facts.publication.record().is_none();
    }
    holders
}

/// Whether the Secret, a pod template, a pod or a VM may hold this own token. Claims that cannot be read may.
pub fn is_held(facts: &Assessment, secret: &TokenSecret) -> bool {
    let lag = facts.settings.shared.lag();
    let by_vms = |period: Period| match &facts.background.claims {
        Ok(claims) => claims.values().any(|claim| period.covers(claim, lag)),
        Err(_) => period.from.is_some(),
    };
    facts.in_use().any(|value| value.id() == Some(&secret.id))
        || every_pod(facts).any(|pod| may_hold(pod, secret))
        || period(facts, secret).is_some_and(by_vms)
}

fn every_pod<'f, 'a>(facts: &'f Assessment<'a>) -> impl Iterator<Item = &'f AssessedPod<'a>> {
    chain(&facts.pods, &facts.overdue_pods)
}

fn pod_token(facts: &Assessment, pod: &AssessedPod) -> Option<PodToken> {
    let stored = facts.stored.holders.of(pod);
    let was_asked = stored.is_some_and(|stored| stored.restart_asked);
    let is_asked = pod.restart.map(|due| due.why) == Some(RestartReason::Asked);
    Some(PodToken {
        started: pod.started?,
        restarts: pod.restarts,
        read: pod.holding.stored(),
        restart_asked: was_asked || is_asked,
    })
}

/// A pod with no node holds nothing. One that is not ready may be starting again at this moment.
fn may_hold(pod: &AssessedPod, secret: &TokenSecret) -> bool {
    let may_be = |holding: &Holding| holding.unidentified || holding.names(&secret.id);
    let may_be_starting = !pod.ready && pod.spec.wiring == Wiring::Wired;
    let is_placed = pod.node.is_some() || pod.started.is_some();
    is_placed && (may_be(&pod.holding) || (may_be_starting && may_be(&pod.next)))
}

/// `None` for a token that is yet to be published, or was retired without a period.
fn period(facts: &Assessment, secret: &TokenSecret) -> Option<Period> {
    let has_holder = every_pod(facts).any(|pod| may_hold(pod, secret));
    let is_named = every_pod(facts).any(|pod| pod.holding.names(&secret.id));
    let stored = match facts.stored.holders.tokens.get(&secret.id) {
        Some(&stored) => stored,
        None if is_named || may_have_been_used(facts, secret) => Period {
            from: Some(secret.created),
            until: None,
        },
        None => return None,
    };

    // If the pods have changed, one may have come and gone unseen while the token was on offer.
    let pods = facts.snapshot.pods.as_deref().unwrap_or_default();
    let may_be_taken = stored.until.is_none() && !facts.stored.holders.describe(pods);
    let is_taken = has_holder || may_be_taken;

    let is_over =
        facts.publication.is_complete() && !facts.pods.iter().any(|pod| pod.is_starting());
    let until = match stored.until {
        _ if has_holder || facts.is_published(secret) => None,
        None if is_over => Some(facts.now.trunc_subsecs(0)),
        until => until,
    };
    Some(Period {
        from: stored.from.or(is_taken.then_some(secret.created)),
        until,
    })
}

/// A token without a stored period may have been used all the same: under an earlier release, before a restore, or
/// before the target Secret was deleted.
fn may_have_been_used(facts: &Assessment, secret: &TokenSecret) -> bool {
    facts.is_published(secret) || (!secret.is_retired() && !facts.may_yet_be_published(secret))
}
