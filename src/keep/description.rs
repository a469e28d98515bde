//! A write in words, for logs, Events and dry runs.

use super::assess::facts::Assessment;
use crate::model::time::brief;
use crate::model::{Pod, TokenSecret, Write};

/// A write as a verb and its object, such as "evict" and "pod a, so that ...".
pub struct Description {
    /// The Event's reason, which is a public interface.
    pub reason: &'static str,
    pub verb: &'static str,
    /// The verb's past tense.
    pub done: &'static str,
    pub object: String,
}

impl Description {
    /// Bookkeeping has none.
    pub fn of(facts: &Assessment, write: &Write) -> Option<Self> {
        let target = facts.settings.target();
        let overlap = brief(facts.settings.shared.overlap);
        let (reason, verb, done, object) = match write {
            Write::RecordStalePods(_) | Write::UpdateState(_) => return None,
            Write::Mint { origin, .. } => {
                let id = &facts.memory.minted.as_ref()?.id;
                let object = format!("token {id} for Secret {target} ({})", origin.trigger);
                ("TokenMinted", "mint", "minted", object)
            }
            Write::Publish { token, state } => {
                let why = if facts.ownership.overwritten {
                    "repair"
                } else {
                    state.publication.as_ref()?.trigger?.into()
                };
                let object = format!("token {} in Secret {target} ({why})", token.id());
                ("TokenPublished", "publish", "published", object)
            }
            Write::Evict(Pod { name, .. }) => {
                let object = format!("pod {name}, so that Karpenter reads the Secret's token");
                ("PodEvicted", "evict", "evicted", object)
            }
            Write::DeletePod(Pod { name, .. }) => {
                let object =
                    format!("pod {name}: its restart is urgent, and its eviction was refused");
                ("PodDeleted", "delete", "deleted", object)
            }
            Write::Renew(TokenSecret { id, .. }, _) => {
                let object = format!("token {id}, because a pod or a VM may still need it");
                ("TokenRenewed", "renew", "renewed", object)
            }
            Write::Retire(TokenSecret { id, .. }, _) => {
                let object = format!("token {id}, which expires within {overlap}");
                ("TokenRetired", "retire", "retired", object)
            }
            Write::Revoke(TokenSecret { id, .. }) => {
                ("TokenRevoked", "revoke", "revoked", format!("token {id}"))
            }
            Write::DeleteExpired(TokenSecret { id, .. }) => {
                let object = format!("expired token {id}");
                ("TokenDeleted", "delete", "deleted", object)
            }
        };
        Some(Self {
            reason,
            verb,
            done,
            object,
        })
    }
}
