//! Every change that joinkeeper makes to a cluster, apart from Events.
//!
//! The planner returns these, and `k8s::write` carries them out. Each is conditional on what the plan saw.

use crate::model::time::Time;
use crate::model::{
    Origin, Owner, Pod, Settings, Snapshot, StoredState, Target, Token, TokenSecret, TokenValue,
};

#[derive(Clone, Debug)]
pub enum Write {
    /// Create an own token. The planner is pure, so the pass draws the token itself.
    Mint {
        origin: Origin,
        expires: Time,
    },
    /// The first write of a publication: the value, with a record that has no stale pods yet.
    Publish {
        token: Token,
        state: StoredState,
    },
    /// The second: list Karpenter's pods, and store them in the record.
    RecordStalePods(StoredState),
    /// Change the annotations, and nothing else.
    UpdateState(StoredState),
    Evict(Pod),
    DeletePod(Pod),
    /// Move an own token's expiry on, to this time. It is then no longer retired.
    Renew(TokenSecret, Time),
    /// Bring an own token's expiry forward, to this time.
    Retire(TokenSecret, Time),
    /// Delete an own token that still works.
    Revoke(TokenSecret),
    DeleteExpired(TokenSecret),
}

/// The two ways to stop a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Evict,
    /// No disruption budget bears on this.
    Delete,
}

/// A kind of write, with the pod's UID or the token's id. Each backs off alone, so none starves another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteKey {
    Mint,
    Publish,
    UpdateState,
    Evict(String),
    DeletePod(String),
    Renew(String),
    Retire(String),
    DeleteToken(String),
}

impl Write {
    pub fn key(&self) -> WriteKey {
        match self {
            Self::Mint { .. } => WriteKey::Mint,
            Self::Publish { .. } => WriteKey::Publish,
            Self::RecordStalePods(_) | Self::UpdateState(_) => WriteKey::UpdateState,
            Self::Evict(pod) => WriteKey::Evict(pod.uid.clone()),
            Self::DeletePod(pod) => WriteKey::DeletePod(pod.uid.clone()),
            Self::Renew(token, _) => WriteKey::Renew(token.id.clone()),
            Self::Retire(token, _) => WriteKey::Retire(token.id.clone()),
            Self::Revoke(token) | Self::DeleteExpired(token) => {
                WriteKey::DeleteToken(token.id.clone())
            }
        }
    }

    pub fn stops_a_pod(&self) -> bool {
        matches!(self, Self::Evict(_) | Self::DeletePod(_))
    }

    /// What the write does to a cluster, if it succeeds. For dry runs and the simulation.
    pub fn apply(&self, snapshot: &mut Snapshot, minted: &Token, settings: &Settings, now: Time) {
        let (Ok(target), Ok(tokens)) = (&mut snapshot.target, &mut snapshot.tokens) else {
            return;
        };
        let pods = snapshot.pods.iter_mut().flatten();
        match self {
            Self::Mint { origin, expires } => {
                let secret = TokenSecret {
                    id: minted.id().to_owned(),
                    uid: String::new(),
                    version: String::new(),
                    created: now,
                    expires: Some(*expires),
                    groups: settings.shared.token_groups.clone(),
                    owner: Owner::Own(origin.clone()),
                    token: Ok(minted.clone()),
                };
                tokens.insert(secret.id.clone(), secret);
            }
            Self::Publish { token, state } => {
                let target = target.get_or_insert_default();
                target.value = Some(TokenValue::Token(token.fingerprint().clone()));
                target.state = state.clone();
            }
            Self::UpdateState(state) => target.get_or_insert_default().state = state.clone(),
            Self::RecordStalePods(state) => {
                let target = target.get_or_insert_default();
                let pods: Vec<_> = pods.map(|pod| pod.clone()).collect();
                target.state = state.clone().with_stale_pods(&target.uid, &pods, now);
            }
            Self::Evict(stopped) | Self::DeletePod(stopped) => {
                pods.filter(|pod| pod.uid == stopped.uid)
                    .for_each(|pod| pod.stops_at = Some(Time::MAX_UTC));
            }
            Self::Renew(token, expires) | Self::Retire(token, expires) => {
                if let Some(secret) = tokens.get_mut(&token.id)
                    && let Owner::Own(origin) = &mut secret.owner
                {
                    secret.expires = Some(*expires);
                    origin.renewed |= matches!(self, Self::Renew(..));
                    origin.retired = matches!(self, Self::Retire(..));
                }
            }
            Self::Revoke(token) | Self::DeleteExpired(token) => drop(tokens.remove(&token.id)),
        }
    }

    /// Whether `after` shows the write undone, as by a mutating webhook. Repeated at once, it would loop.
    pub fn had_no_effect(&self, before: &Snapshot, after: &Snapshot) -> bool {
        let target_kept = |same: fn(&Target, &Target) -> bool| match (&before.target, &after.target)
        {
            (Ok(Some(old)), Ok(Some(new))) => same(old, new),
            (Ok(None), Ok(None)) => true,
            _ => false,
        };
        let token_after = |token: &TokenSecret| after.token(&token.id);
        match self {
            // A minted token that is gone or spoilt counts as a loss, which has a pause of its own.
            Self::Mint { .. } => false,
            Self::Publish { .. } => target_kept(|old, new| old.value == new.value),
            Self::RecordStalePods(_) | Self::UpdateState(_) => {
                target_kept(|old, new| old.state == new.state)
            }
            Self::Evict(stopped) | Self::DeletePod(stopped) => {
                let mut pods = after.pods.iter().flatten();
                pods.any(|pod| pod.uid == stopped.uid && !pod.is_terminating())
            }
            Self::Renew(token, expires) => {
                token_after(token).is_some_and(|secret| secret.expires < Some(*expires))
            }
            Self::Retire(token, _) => {
                token_after(token).is_some_and(|secret| secret.is_own() && !secret.is_retired())
            }
            Self::Revoke(token) | Self::DeleteExpired(token) => {
                token_after(token).is_some_and(|secret| !secret.is_terminating())
            }
        }
    }
}
