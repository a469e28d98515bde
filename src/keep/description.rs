//! A write in words, for logs, Events and dry runs.

use super::assess::facts::Assessment;
use crate::model::time::brief;
use crate::model::{Pod, Write};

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
        let (reason, verb, done) = match write {
            Write::RecordStalePods(_) | Write::UpdateState(_) => return None,
            Write::Mint { .. } => ("TokenMinted", "mint", "minted"),
            Write::Publish { .. } => ("TokenPublished", "publish", "published"),
            Write::Evict(_) => ("PodEvicted", "evict", "evicted"),
            Write::DeletePod(_) => ("PodDeleted", "delete", "deleted"),
            Write::Renew(..) => ("TokenRenewed", "renew", "renewed"),
            Write::Retire(..) => ("TokenRetired", "retire", "retired"),
            Write::Revoke(_) => ("TokenRevoked", "revoke", "revoked"),
            Write::DeleteExpired(_) => ("TokenDeleted", "delete", "deleted"),
        };
        Some(Self {
            reason,
            verb,
            done,
            object: object(facts, write)?,
        })
    }
}

fn object(facts: &Assessment, write: &Write) -> Option<String> {
    let target = facts.settings.target();
    let overlap = facts.settings.shared.overlap;
    Some(match write {
        Write::RecordStalePods(_) | Write::UpdateState(_) => return None,
        Write::Mint { origin, .. } => {
            let id = &facts.memory.minted.as_ref()?.id;
            format!("token {id} for Secret {target} ({})", origin.trigger)
        }
        Write::Publish { token, .. } if facts.ownership.overwritten => {
            format!("token {} in Secret {target} (repair)", token.id())
        }
        Write::Publish { token, state } => {
            let trigger = state.publication.as_ref()?.trigger?;
            format!("token {} in Secret {target} ({trigger})", token.id())
        }
        Write::Evict(Pod { name, .. }) => {
            format!("pod {name}, so that Karpenter reads the Secret's token")
        }
        Write::DeletePod(Pod { name, .. }) => {
            format!(
                "pod {name}: its token may be dead or about to expire, and its eviction was refused"
            )
        }
        Write::Renew(token, _) => {
            format!(
                "token {}, because a pod or a VM may still need it",
                token.id
            )
        }
        Write::Retire(token, _) => format!(
            "token {}, which expires within {}",
            token.id,
            brief(overlap)
        ),
        Write::Revoke(token) => format!("token {}", token.id),
        Write::DeleteExpired(token) => format!("expired token {}", token.id),
    })
}
