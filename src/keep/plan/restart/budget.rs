//! When a pod whose restart is urgent is deleted although its eviction is refused.

use crate::keep::assess::facts::Assessment;
use crate::model::{Failure, FailureKind, RestartMode};

/// Under `--restart force`, always. Otherwise only if the disruption budget would allow the eviction but for peers
/// that cannot be scheduled. Such a peer waits for this pod's place, so the budget would refuse for ever.
pub fn may_delete_instead(facts: &Assessment, refusal: &Failure) -> bool {
    if refusal.kind != FailureKind::Refused {
        return false;
    }
    let unschedulable = facts.staying_pods().filter(|pod| pod.is_unschedulable());
    let waiting = unschedulable.count();
    let is_only_cause =
        |(needed, healthy): (usize, usize)| waiting > 0 && healthy.saturating_add(waiting) > needed;
    facts.settings.shared.restart == RestartMode::Force
        || budget_figures(&refusal.why).is_some_and(is_only_cause)
}

/// The healthy pods that the budget needs, and those that it has. The API server gives them only in its sentence.
fn budget_figures(why: &str) -> Option<(usize, usize)> {
    let (_, figures) = why
        .strip_prefix("The disruption budget ")?
        .split_once(" needs ")?;
    let (needed, healthy) = figures
        .strip_suffix(" currently")?
        .split_once(" healthy pods and has ")?;
    Some((needed.parse().ok()?, healthy.parse().ok()?))
}
