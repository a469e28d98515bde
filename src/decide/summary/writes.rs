//! A write in words, for logs, Events and dry runs.

use crate::decide::Assessment;
use crate::model::time::brief;
use crate::model::{Pod, Write};

/// A write as a verb and its object, such as "evict" and "pod a, so that ...".
pub struct Description {
    /// The Event's reason, which is a public interface.
    pub reason: &'static str,
    pub verb: &'static str,
    pub object: String,
}

impl Description {
    /// Bookkeeping has none.
    pub fn of(facts: &Assessment, write: &Write) -> Option<Self> {
        let (reason, verb) = match write {
            Write::RecordStalePods(_) | Write::UpdateState(_) => return None,
            Write::Mint { .. } => ("TokenMinted", "mint"),
            Write::Publish { .. } => ("TokenPublished", "publish"),
            Write::Evict(_) => ("PodEvicted", "evict"),
            Write::DeletePod(_) => ("PodDeleted", "delete"),
            Write::Renew(..) => ("TokenRenewed", "renew"),
            Write::Retire(..) => ("TokenRetired", "retire"),
            Write::Revoke(_) => ("TokenRevoked", "revoke"),
            Write::DeleteExpired(_) => ("TokenDeleted", "delete"),
        };
        Some(Self {
            reason,
            verb,
            object: object(facts, write)?,
        })
    }

    /// In the past tense. All the verbs are regular.
    pub fn done(&self) -> String {
        format!("{}ed {}", self.verb.trim_end_matches('e'), self.object)
    }
}

fn object(facts: &Assessment, write: &Write) -> Option<String> {
    let (target, overlap) = (facts.settings.target(), facts.settings.shared.overlap);
    Some(match write {
        Write::RecordStalePods(_) | Write::UpdateState(_) => return None,
        Write::Mint { origin, .. } => {
            let id = &facts.memory.minted.as_ref()?.id;
            format!("own token {id} for Secret {target} ({})", origin.trigger)
        }
        Write::Publish { token, .. } if facts.ownership.overwritten => {
            format!("token {} in Secret {target} (repair)", token.id())
        }
        Write::Publish { token, state } => {
            let trigger = state.publication.as_ref()?.trigger?;
            format!("token {} in Secret {target} ({trigger})", token.id())
        }
        Write::Evict(Pod { name, .. }) => {
            format!("pod {name}, so that Karpenter reads the published token")
        }
        Write::DeletePod(Pod { name, .. }) => {
            format!("pod {name}: its token is dead, and its eviction was refused")
        }
        Write::Renew(it, _) => format!("token {}, because Karpenter may still need it", it.id),
        Write::Retire(it, _) => format!("token {}, which expires within {}", it.id, brief(overlap)),
        Write::Revoke(it) => format!("token {}", it.id),
        Write::DeleteExpired(it) => format!("expired token {}", it.id),
    })
}
