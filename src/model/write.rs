//! Every change that joinkeeper makes to a cluster, apart from Events.
//!
//! The planner returns these, and `k8s::write` carries them out. Each is conditional on what the plan saw.

use crate::model::time::Time;
use crate::model::{
    Origin, Owner, Pod, SharedSettings, Snapshot, StoredState, Target, Token, TokenSecret,
    TokenValue,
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
    /// Move an own token's expiry on.
    Renew {
        token: TokenRef,
        expires: Time,
    },
    /// Bring an own token's expiry forward.
    Retire {
        token: TokenRef,
        expires: Time,
    },
    /// Delete an own token that still works.
    Revoke(TokenRef),
    DeleteExpired(TokenRef),
}

/// One version of a token's Secret.
#[derive(Clone, Debug)]
pub struct TokenRef {
    pub id: String,
    pub uid: String,
    pub version: String,
}

impl From<&TokenSecret> for TokenRef {
    fn from(secret: &TokenSecret) -> Self {
        Self {
            id: secret.id.clone(),
            uid: secret.uid.clone(),
            version: secret.version.clone(),
        }
    }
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
            Self::Renew { token, .. } => WriteKey::Renew(token.id.clone()),
            Self::Retire { token, .. } => WriteKey::Retire(token.id.clone()),
            Self::Revoke(token) | Self::DeleteExpired(token) => {
                WriteKey::DeleteToken(token.id.clone())
            }
        }
    }

    pub fn changes_a_token(&self) -> bool {
        matches!(
            self.key(),
            WriteKey::Renew(_) | WriteKey::Retire(_) | WriteKey::DeleteToken(_)
        )
    }

    /// What the write does to a cluster, if it succeeds. For dry runs and the simulation.
    pub fn apply(
        &self,
        snapshot: &mut Snapshot,
        minted: &Token,
        shared: &SharedSettings,
        now: Time,
    ) {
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
                    groups: shared.token_groups.clone(),
                    owner: Owner::Own(origin.clone()),
                    token: Ok(minted.clone()),
                    confirmed: true,
                };
                tokens.insert(secret.id.clone(), secret);
            }
            Self::Publish { token, state } => {
                let target = target.get_or_insert_default();
                (target.value, target.state) = (
                    Some(TokenValue::Token(token.fingerprint().clone())),
                    state.clone(),
                );
            }
            Self::UpdateState(state) => target.get_or_insert_default().state = state.clone(),
            Self::RecordStalePods(state) => {
                let target = target.get_or_insert_default();
                target.state = state.clone().with_stale_pods(
                    &target.uid,
                    pods.map(|pod| pod.uid.clone()).collect(),
                    now,
                );
            }
            Self::Evict(stopped) | Self::DeletePod(stopped) => {
                pods.filter(|pod| pod.uid == stopped.uid)
                    .for_each(|pod| pod.stops_at = Some(Time::MAX_UTC));
            }
            Self::Renew {
                token,
                expires: new,
            }
            | Self::Retire {
                token,
                expires: new,
            } => {
                if let Some(TokenSecret {
                    expires,
                    owner: Owner::Own(origin),
                    ..
                }) = tokens.get_mut(&token.id)
                {
                    *expires = Some(*new);
                    origin.renewed |= matches!(self, Self::Renew { .. });
                    origin.retired |= matches!(self, Self::Retire { .. });
                }
            }
            Self::Revoke(token) | Self::DeleteExpired(token) => drop(tokens.remove(&token.id)),
        }
    }

    /// Whether `after` shows the write undone, as by a mutating webhook. Repeated at once, it would loop.
    pub fn had_no_effect(&self, before: &Snapshot, after: &Snapshot) -> bool {
        let target_kept = |same: fn(&Target, &Target) -> bool| match (&before.target, &after.target)
        {
            (Ok(Some(before)), Ok(Some(after))) => same(before, after),
            (Ok(None), Ok(None)) => true,
            _ => false,
        };
        match self {
            // A minted token that is gone or spoilt counts as a loss, which has a pause of its own.
            Self::Mint { .. } => false,
            Self::Publish { .. } => target_kept(|before, after| before.value == after.value),
            Self::RecordStalePods(_) | Self::UpdateState(_) => {
                target_kept(|before, after| before.state == after.state)
            }
            Self::Evict(pod) | Self::DeletePod(pod) => after
                .pods
                .iter()
                .flatten()
                .any(|other| other.uid == pod.uid && !other.is_terminating()),
            Self::Renew { token, expires } => after
                .token(&token.id)
                .is_some_and(|secret| secret.expires < Some(*expires)),
            Self::Retire { token, .. } => after
                .token(&token.id)
                .and_then(TokenSecret::origin)
                .is_some_and(|origin| !origin.retired),
            Self::Revoke(token) | Self::DeleteExpired(token) => after
                .token(&token.id)
                .is_some_and(|secret| !secret.is_terminating()),
        }
    }
}
