//! Why a stale pod is still there, and the words for it.

use derive_more::Display;

use super::Obstacle;
use crate::model::text::count;
use crate::model::time::{Time, stamp};

/// Shown as the end of "joinkeeper waits for ...". A time is when the wait ends at the latest.
#[derive(Clone, Debug, PartialEq, Display)]
pub enum Wait {
    #[display("another tool to restart Karpenter (--restart never)")]
    Disabled,
    /// The replacement would find no working token in the Secret, or could not be told from a stale pod.
    #[display("a working token in the Secret")]
    Token,
    /// Another writer has just changed the Secret.
    #[display("the Secret to stop changing")]
    Settling(Time),
    #[display("the old Karpenter pod to stop")]
    Terminating,
    /// Stopping the pod could leave no Karpenter.
    Unsafe(Obstacle),
    #[display("{_0}, until {} at the latest", stamp(*_1))]
    BadMoment(BadMoment, Time),
    #[display("--max-restarts-per-hour to allow a round, at {}", stamp(*_0))]
    RoundLimit(Time),
    /// By a disruption budget, or by admission.
    #[display("the eviction to be allowed")]
    Refused,
}

impl Wait {
    /// A rolling restart waits like this between one pod and the next.
    pub fn is_for_a_replacement(&self) -> bool {
        matches!(
            self,
            Self::Terminating
                | Self::BadMoment(BadMoment::Rollout, _)
                | Self::Unsafe(Obstacle::UnreadyPeer(_) | Obstacle::MissingPeer)
        )
    }
}

/// Why a planned restart had better not be now. It is shown as what is awaited.
#[derive(Clone, Debug, PartialEq, Display)]
pub enum BadMoment {
    #[display("Karpenter's rollout to end")]
    Rollout,
    #[display("Azure, without which Karpenter cannot start, to answer")]
    AzureDown,
    #[display("NodeClaims to be readable")]
    ClaimsUnknown,
    /// A restart can strand a launch in progress.
    #[display("{} to register", count(*_0, "NodeClaim"))]
    Launches(usize),
    /// A restart makes Karpenter forget a replacement that is under way.
    #[display("Karpenter to finish replacing or draining {}", count(*_0, "node"))]
    Disruptions(usize),
}
