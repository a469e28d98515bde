//! A write in words, for logs, Events and dry runs.

use crate::decide::Assessment;
use crate::model::Write;
use crate::model::time::brief;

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
        let (reason, verb, done, object) = match write {
            Write::RecordStalePods(_) | Write::UpdateState(_) => return None,
            Write::Mint { origin, .. } => {
                let id = &facts.memory.minted.as_ref()?.id;
                (
                    "TokenMinted",
                    "mint",
                    "minted",
                    format!("own token {id} for Secret {target} ({})", origin.trigger),
                )
            }
            Write::Publish { token, state } => {
                let trigger = state.publication.as_ref()?.trigger?;
                let why = if facts.ownership.overwritten {
                    "repair"
                } else {
                    trigger.into()
                };
                (
                    "TokenPublished",
                    "publish",
                    "published",
                    format!("token {} in Secret {target} ({why})", token.id()),
                )
            }
            Write::Evict(pod) => (
                "PodEvicted",
                "evict",
                "evicted",
                format!(
                    "pod {}, so that Karpenter reads the published token",
                    pod.name
                ),
            ),
            Write::DeletePod(pod) => (
                "PodDeleted",
                "delete",
                "deleted",
                format!(
                    "pod {}: its token is dead, and its eviction was refused",
                    pod.name
                ),
            ),
            Write::Renew { token, .. } => (
                "TokenRenewed",
                "renew",
                "renewed",
                format!("token {}, because Karpenter may still need it", token.id),
            ),
            Write::Retire { token, .. } => {
                let overlap = brief(facts.settings.shared.overlap);
                (
                    "TokenRetired",
                    "retire",
                    "retired",
                    format!("token {}, which expires within {overlap}", token.id),
                )
            }
            Write::Revoke(token) => (
                "TokenRevoked",
                "revoke",
                "revoked",
                format!("token {}", token.id),
            ),
            Write::DeleteExpired(token) => (
                "TokenDeleted",
                "delete",
                "deleted",
                format!("expired token {}", token.id),
            ),
        };
        Some(Self {
            reason,
            verb,
            done,
            object,
        })
    }
}
