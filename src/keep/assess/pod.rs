//! A pod of Karpenter's, with what it holds and when it must be restarted.

use super::holding::Holding;
use crate::model::Pod;
use crate::model::time::Time;

/// A pod, with what it holds.
#[derive(Debug, derive_more::Deref)]
#[expect(clippy::struct_excessive_bools, reason = "each is asked by itself")]
pub struct AssessedPod<'a> {
    #[deref(forward)]
    pub pod: &'a Pod,
    pub holding: Holding,
    /// What it would hold if its container turned out to have started again.
    pub next: Holding,
    /// Set while it holds another token than a restart would give it. The time may be far off.
    pub restart: Option<DueRestart>,
    /// Its restart is due by now.
    pub stale: bool,
    /// A token that it may hold is dead.
    pub may_hold_dead: bool,
    /// Whatever it holds is dead, so there is nothing to lose by stopping it.
    pub holds_only_dead: bool,
    /// A token that it may hold is dead or will be within `--overlap`, so its restart is urgent.
    pub may_hold_ending: bool,
    /// That is true of whatever it holds.
    pub holds_only_ending: bool,
}

/// A restart that is due, or will be unless the pod starts again by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DueRestart {
    pub from: Time,
    pub why: RestartReason,
}

/// Shown after "Karpenter must be restarted, because".
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum RestartReason {
    #[display("its token may be dead")]
    Dead,
    #[display("a rotation or another --source was asked for")]
    Asked,
    #[display("it is not known which token it holds")]
    Unknown,
    #[display("joinkeeper cannot renew its token")]
    NotRenewable,
    #[display("certificate requests made with its token were not approved")]
    Suspected,
    #[display("its token is close to --max-token-age")]
    Age,
}
