//! How far the install has got: whether an operator runs, and whether Karpenter's wiring will last.

use super::facts::Facts;
use crate::model::{Deployment, Mode, Wiring};

/// No `joinkeeper run` keeps this Secret, in the cluster or outside it.
pub fn lacks_operator(facts: &Facts) -> bool {
    facts.settings.mode != Mode::Operator
        && crate::model::is_unattended(facts.stored.settings.as_ref(), facts.evidence.operator_runs)
}

/// The Deployment, if it reads the Secret and only kubectl is seen to have made it so.
///
/// Only `status` asks. The operator can keep such a Karpenter joinable, and so has no cause to page.
pub fn patched_by_hand<'a>(facts: &Facts<'a>) -> Option<&'a Deployment> {
    let is_patched = |it: &&Deployment| it.spec.wiring == Wiring::Wired && it.patched_at.is_some();
    match facts.settings.mode {
        Mode::Status => facts.deployments().iter().find(is_patched),
        _ => None,
    }
}
