//! What needs a person, of the token and its way to Karpenter.

mod access;
mod facts;
mod joins;
mod restart;
mod secret;
mod token;
mod wiring;

use crate::model::{Finding, Problem, Reason, in_order};
pub use access::unchecked;
pub use facts::Facts;
pub use joins::ROTATE_CERTS;
pub use secret::list_of;
pub use token::INSTALL;

type Check = fn(&Facts) -> Option<Problem>;

const CHECKS: [(Reason, Check); 19] = [
    (Reason::RbacDisabled, token::rbac_disabled),
    (Reason::Paused, secret::paused),
    (Reason::RestartBlocked, restart::blocked),
    (Reason::SecretContested, secret::contested),
    (Reason::CsrForbidden, token::csr_forbidden),
    (Reason::TokenRejected, token::rejected),
    (Reason::NoUsableToken, token::none_usable),
    (Reason::KarpenterNotFound, secret::not_found),
    (Reason::NotWired, wiring::not_wired),
    (Reason::KarpenterStale, restart::stale),
    (Reason::UnexpectedJoin, joins::unexpected_join),
    (Reason::PolicyNotEnforced, access::policy_not_enforced),
    (Reason::NoOperator, token::no_operator),
    (Reason::OwnTokenUnavailable, token::own_unavailable),
    (Reason::TokenExpiring, token::expiring),
    (Reason::CsrNotApproved, token::not_approved),
    (Reason::ApiUnavailable, access::api_unavailable),
    (Reason::Forbidden, access::forbidden),
    (Reason::AzureUnavailable, access::azure_unavailable),
];

pub fn findings(facts: &Facts) -> Vec<Finding> {
    let found = |&(reason, check): &(Reason, Check)| {
        let mut problem = check(facts)?;
        if (Reason::CsrForbidden..=Reason::NoUsableToken).contains(&reason) {
            problem = token::with_effect(facts, problem);
        }
        Some(problem.found_as(reason))
    };
    in_order(CHECKS.iter().filter_map(found))
}
