//! The promises of `docs/how-it-works.md`, as checks of what a process does against what is really so.

use std::collections::{BTreeMap, BTreeSet};

use super::model::Model;
use crate::diagnose::verdict::{Answer, verdict};
use crate::diagnose::{Diagnosis, Input};
use crate::keep::Facts;
use crate::keep::report::report;
use crate::model::time::{DAY, HOUR, SECOND, Span, Time};
use crate::model::{
    Fingerprint, Pod, ProofAnswer, REPORTED_FOR, Settings, Snapshot, Source, Token, TokenSecret,
    TokenValue, Trigger, Write,
};
use crate::scene;

/// The default `--max-token-age`.
const MAX_AGE: Span = Span::days(90);

/// What one process has been told, noted apart from its own memory.
#[derive(Default)]
pub struct Witness {
    read_tokens: bool,
    read_pods: bool,
    accepted: BTreeSet<Fingerprint>,
    /// Since when each token has been refused.
    refused: BTreeMap<Fingerprint, Time>,
}

impl Witness {
    pub fn saw(&mut self, snapshot: &Snapshot) {
        (self.read_tokens, self.read_pods) = (
            snapshot.target.is_ok() && snapshot.tokens.is_ok(),
            snapshot.pods.is_ok(),
        );
    }

    pub fn heard(&mut self, token: &Token, answer: &ProofAnswer, now: Time) {
        let token = token.fingerprint();
        self.accepted.remove(token);
        let refused_since = self.refused.remove(token).unwrap_or(now);
        match answer {
            ProofAnswer::Accepted(_) => drop(self.accepted.insert(token.clone())),
            ProofAnswer::Unauthenticated => drop(self.refused.insert(token.clone(), refused_since)),
            _ => {}
        }
    }

    fn was_refused_for_long(&self, value: &TokenValue, now: Time) -> bool {
        value
            .fingerprint()
            .and_then(|token| self.refused.get(token))
            .is_some_and(|&since| now - since >= SECOND * 30)
    }
}

/// At the moment of the look that the decision rests on.
pub fn of_a_decision(write: &Write, settings: &Settings, witness: &Witness, model: &Model) {
    assert!(
        witness.read_tokens,
        "promise 4: {write:?} after a failed read"
    );
    assert!(
        !model.target.as_ref().is_some_and(|target| target.paused),
        "{write:?} while paused"
    );
    let is_good = |value| model.works(value) && !witness.was_refused_for_long(value, model.now);
    let published_is_good = model.published().is_some_and(is_good);
    match write {
        Write::Publish { token, .. } => {
            assert!(
                model.works(&TokenValue::Token(token.fingerprint().clone())),
                "promise 8: published a dead token"
            );
            assert!(
                witness.accepted.contains(token.fingerprint()),
                "promise 3: published without proof"
            );
        }
        Write::Mint { origin, .. } => {
            assert_ne!(settings.shared.source, Source::Aks);
            assert!(
                origin.trigger != Trigger::Dead || !published_is_good,
                "promise 4: minted for a token that works"
            );
        }
        Write::Evict(_) | Write::DeletePod(_) | Write::Retire(..) => {
            assert!(
                witness.read_pods && published_is_good,
                "promise 4: {write:?} with no working token to go to"
            );
            // Planned and urgent rounds each have the limit, and two copies may each have counted some.
            let rounds = model
                .target
                .as_ref()
                .map_or(0, |target| target.state.history.rounds.len());
            assert!(
                rounds <= 4 * settings.max_restarts_per_hour,
                "too many rounds"
            );
        }
        _ => {}
    }
    if let Write::Evict(stopped) | Write::DeletePod(stopped) = write
        && let Some((pod, held)) = model
            .knowable_pods()
            .find(|(pod, _)| pod.uid == stopped.uid)
        && is_good(held)
    {
        assert!(
            may_be_restarted(pod, model),
            "promise 10: stopped a pod with a working own token before it was due"
        );
    }
    // A pod that starts between the two writes of a publication cannot be told from one that started before.
    if let Write::Evict(stopped) | Write::DeletePod(stopped) = write
        && model.knowable_pods().any(|(pod, held)| {
            pod.uid == stopped.uid && is_good(held) && model.published() != Some(held)
        })
    {
        assert!(
            !model.cordoned,
            "promise 10: stopped a working pod whose replacement has nowhere to go"
        );
        let another = model
            .pods
            .iter()
            .any(|(pod, _)| pod.uid != stopped.uid && model.shown(pod).is_serving());
        assert!(
            model.replicas == 1 || another,
            "promise 10: stopped the last ready pod"
        );
    }
}

/// For a pod whose token works. Doubt between own tokens that work is no reason.
fn may_be_restarted(pod: &Pod, model: &Model) -> bool {
    let holders = model.target.as_ref().map(|target| &target.state.holders);
    let Some(stored) = holders.and_then(|all| all.of(&model.shown(pod))) else {
        return true;
    };
    let is_a_reason = |token: &Fingerprint| {
        let value = TokenValue::Token(token.clone());
        let Some(secret) = model.tokens.get(&token.id).filter(|_| model.works(&value)) else {
            return true;
        };
        !secret.is_own()
            || model.now >= secret.created + MAX_AGE - DAY * 15
            || secret.expires <= Some(model.now + HOUR * 84)
    };
    stored.read.unidentified
        || stored.read.malformed
        || stored.read.tokens.iter().any(is_a_reason)
        || model.handed_back
        || model.asked.contains(&pod.uid)
}

/// At the moment when a write to a token lands.
pub fn of_a_change(write: &Write, secret: &TokenSecret, model: &Model) {
    assert!(
        secret.is_own(),
        "promise 6: changed a token that is not its own"
    );
    match write {
        Write::Renew(_, expires) => {
            assert!(
                secret.token.is_ok(),
                "promise 8: renewed a token that was done with"
            );
            assert!(
                *expires - secret.created <= MAX_AGE,
                "renewed past the limit"
            );
        }
        Write::Retire(_, expires) if Some(*expires) != secret.expires => {
            let held = model
                .knowable_holdings()
                .any(|held| held.fingerprint() == secret.fingerprint());
            let overlap_ends = model.last_held.get(&secret.id).map(|&held| held + HOUR);
            assert!(
                !held && Some(*expires) >= overlap_ends,
                "promise 2: {} is retired while it is held, or within its overlap",
                secret.id
            );
        }
        Write::DeleteExpired(_) => assert!(
            secret.usable(model.now).is_err(),
            "promise 2: deleted a token that works"
        ),
        _ => {}
    }
}

/// The verdict, in a cluster that has a pool and no other fault.
fn can_join(facts: &Facts) -> bool {
    let report = report(facts);
    let mut objects = scene::nothing_else().with_karpenter(facts.snapshot);
    objects.pools.items =
        std::sync::Arc::new([(String::new(), scene::pool("default").into())].into());
    let input = Input {
        objects: &objects,
        keeper: Some(&report),
        settings: facts.settings,
        now: facts.now,
    };
    verdict(&Diagnosis::new(input, &[]), &report.findings).0 == Answer::Yes
}

pub fn after_a_pass(facts: &Facts, model: &Model) {
    if can_join(facts) {
        assert!(
            model
                .pods
                .iter()
                .any(|(pod, _)| model.shown(pod).is_serving()),
            "promise 11: yes, with no ready pod"
        );
        assert!(
            model.knowable_pods().all(|(_, held)| model.works(held)),
            "promise 11: yes, with a dead token"
        );
    }
    for (pod, held) in model.knowable_pods() {
        if let Some(stored) = model
            .target
            .as_ref()
            .and_then(|target| target.state.holders.of(pod))
        {
            let is_listed = held.fingerprint().map_or(stored.read.malformed, |token| {
                stored.read.tokens.contains(token)
            });
            assert!(
                is_listed || stored.read.unidentified,
                "a pod holds another token than is stored"
            );
        }
    }
    let unhindered = facts.snapshot.is_complete()
        && facts.ownership.may_write
        && facts.memory.failed_writes.is_empty();
    if unhindered && facts.plan.steps.is_empty() {
        let held = model
            .knowable_holdings()
            .filter_map(|held| model.tokens.get(&held.fingerprint()?.id));
        for secret in held.filter(|secret| secret.is_own() && secret.usable(model.now).is_ok()) {
            let needed = (model.now + DAY).min(secret.created + MAX_AGE - SECOND);
            assert!(
                secret.expires >= Some(needed),
                "promise 10: a held token is about to expire"
            );
        }
    }
}

pub fn at_the_end(model: &Model) {
    let stored = model
        .target
        .iter()
        .flat_map(|target| &target.state.unexpected.joins);
    let mut thefts = model.thefts.doubts.iter().map(|doubt| &doubt.request);
    assert!(
        thefts.all(|theft| model.now - theft.created >= REPORTED_FOR
            || stored.clone().any(|join| join.covers(theft))),
        "promise 5: an unexpected join is not stored"
    );
    assert!(
        model.published().is_some_and(|value| model.works(value)),
        "promise 1: the Secret has no working token"
    );
    assert!(
        model.pods.iter().all(|(pod, _)| pod.ready),
        "promise 1: a pod does not run"
    );
    assert!(
        model
            .knowable_pods()
            .all(|(pod, held)| Some(held) == model.published() || may_stay(pod, held, model)),
        "promise 1: a pod holds a token that it should not"
    );
}

/// An older own token that works and has time left, or a lasting one in a pod that may as well have the published one.
fn may_stay(pod: &Pod, held: &TokenValue, model: &Model) -> bool {
    let secret = held.id().and_then(|id| model.tokens.get(id));
    let stored = model
        .target
        .as_ref()
        .and_then(|it| it.state.holders.of(pod));
    let published = model.published().and_then(TokenValue::fingerprint);
    let is_in_doubt = stored
        .zip(published)
        .is_some_and(|(stored, token)| stored.read.tokens.contains(token));
    let lasts = |secret: &TokenSecret| model.works(held) && secret.expires.is_none();
    let is_young = |secret: &TokenSecret| {
        secret.is_live_own(model.now) && model.now < secret.created + MAX_AGE - DAY * 14
    };
    pod.is_serving() && secret.is_some_and(|it| is_young(it) || (is_in_doubt && lasts(it)))
}
