//! What one step of a pass sees: the few small objects that a repair depends on.
//!
//! A part that could not be read is an error, never an empty value. `k8s::observe` makes a snapshot,
//! and every decision reads it through an `Assessment`.

use std::collections::BTreeMap;

use itertools::chain;

use crate::model::time::Time;
use crate::model::{
    ApiResult, Background, Deployment, Failure, Host, Pod, StoredState, TokenSecret, TokenValue,
};

/// Bootstrap tokens by id.
pub type Tokens = BTreeMap<String, TokenSecret>;

/// One look at the cluster.
#[derive(Clone)]
pub struct Look {
    pub snapshot: Snapshot,
    pub background: Background,
    pub now: Time,
}

/// The target Secret, the tokens and Karpenter, as they were last read.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub target: ApiResult<Option<Target>>,
    pub tokens: ApiResult<Tokens>,
    /// Karpenter's pods that have not ended, listed after the target was read.
    pub pods: ApiResult<Vec<Pod>>,
    pub deployments: ApiResult<Vec<Deployment>>,
    /// Failed reads of other places that Karpenter may get its token from.
    pub unread_references: Vec<Failure>,
    /// Karpenter's namespace does not exist, so the target Secret cannot be made.
    pub namespace_missing: bool,
    /// The pod that holds Karpenter's Lease. Read only when there is an order of restarts to decide.
    pub leader: Option<String>,
    /// The nodes of the stale pods, by name; `None` for one that is gone. Read only for a planned restart.
    pub hosts: BTreeMap<String, ApiResult<Option<Host>>>,
}

impl Snapshot {
    /// A snapshot in which every read has failed in this way.
    pub fn failed(failure: &Failure) -> Self {
        Self {
            target: Err(failure.clone()),
            tokens: Err(failure.clone()),

            pods: Err(failure.clone()),
            deployments: Err(failure.clone()),
            unread_references: Vec::new(),
            namespace_missing: false,
            leader: None,
            hosts: BTreeMap::new(),
        }
    }

    /// The target Secret, if it exists and could be read.
    pub fn target(&self) -> Option<&Target> {
        self.target.as_ref().ok()?.as_ref()
    }

    pub fn token(&self, id: &str) -> Option<&TokenSecret> {
        self.tokens.as_ref().ok()?.get(id)
    }

    /// The failures among the reads that the token work needs.
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        chain!(
            self.target.as_ref().err(),
            self.tokens.as_ref().err(),
            self.pods.as_ref().err(),
            self.deployments.as_ref().err()
        )
    }

    /// The target Secret and the tokens could both be read.
    pub fn has_secrets(&self) -> bool {
        self.target.is_ok() && self.tokens.is_ok()
    }

    pub fn is_complete(&self) -> bool {
        self.failures().next().is_none()
    }
}

/// The target Secret: the one that Karpenter reads its token from.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub uid: String,
    /// Its `resourceVersion`, on which each write is made conditional.
    pub version: String,
    pub value: Option<TokenValue>,
    pub paused: bool,
    /// A person has dealt with the unexpected joins up to this time.
    pub reviewed: Option<Time>,
    pub immutable: bool,
    /// The controller that owns it, if any.
    pub controller: Option<String>,
    /// The field manager that last wrote the value, unless that was joinkeeper.
    pub writer: Option<String>,
    /// When another writer that owns the value last changed the Secret. It may have had another value until then.
    pub foreign_write: Option<Time>,
    /// When anyone last changed the Secret, if its `managedFields` tell.
    pub last_write: Option<Time>,
    /// Its annotations, exactly as they are. Decisions read `Assessment::stored`, which fills their gaps.
    pub state: StoredState,
}
