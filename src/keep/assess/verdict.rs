//! Whether a token works.
//!
//! It takes two things: a sound Secret, and proof, which is the API server's answer when the token is used.
//! Neither is enough alone. The API server accepts a deleted token for ten seconds more, and refuses a valid
//! one while it starts.

use crate::keep::memory::Memory;
use crate::model::time::Time;
use crate::model::{Approval, Flaw, ProofAnswer, Token, TokenSecret};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict<'a> {
    /// Proven. With manual approval, a VM joins only if something else approves its certificate request.
    Works(Approval),
    /// Its Secret is sound, and it needs proof.
    Untried(&'a Token),
    /// A read failed, or it is refused for this cause and that has not lasted yet. Nothing is done about it.
    Unknown(Option<Cause>),
    /// At once for a flaw, and for a refusal once it has lasted `PATIENCE`.
    Dead(Cause),
}

/// Why a token does not work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Cause {
    Flaw(Flaw),
    #[display("the API server does not accept it")]
    Unauthenticated,
    #[display("it may not request a node certificate")]
    CsrForbidden,
}

impl<'a> Verdict<'a> {
    /// For a token whose Secret exists. `Assessment::verdict` starts from a value, and so finds a deleted one dead.
    pub fn of(secret: &'a TokenSecret, memory: &Memory, now: Time) -> Self {
        let token = match secret.usable(now) {
            Ok(token) => token,
            Err(flaw) => return Self::Dead(Cause::Flaw(flaw)),
        };
        let Some(proof) = memory.proof_of(secret).filter(|proof| !proof.due) else {
            return Self::Untried(token);
        };
        let refused = |cause| {
            if proof.has_lasted() {
                Self::Dead(cause)
            } else {
                Self::Unknown(Some(cause))
            }
        };
        match proof.answer {
            ProofAnswer::Accepted(approval) => Self::Works(approval),
            ProofAnswer::Unauthenticated => refused(Cause::Unauthenticated),
            ProofAnswer::CsrForbidden => refused(Cause::CsrForbidden),
            ProofAnswer::Failed(_) => Self::Unknown(None),
        }
    }

    pub fn works(self) -> bool {
        matches!(self, Self::Works(_))
    }

    /// Why it does not work, whether or not that is believed yet.
    pub fn cause(self) -> Option<Cause> {
        match self {
            Self::Dead(cause) | Self::Unknown(Some(cause)) => Some(cause),
            _ => None,
        }
    }

    pub fn is_dead(self) -> bool {
        matches!(self, Self::Dead(_))
    }
}
