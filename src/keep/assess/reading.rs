//! Which token each Karpenter pod may hold.
//!
//! Nobody can ask a pod. Its kubelet read the target Secret at some moment before the container started, and nothing
//! bounds how long before. So a container may hold any value that was in the Secret:
//!
//! | On its | From | Until |
//! |---|---|---|
//! | First start | Its pod's creation | It is seen running |
//! | Restart in place | When the one before it was last known to run | It is seen running |
//!
//! No time from a node is used. Each write of the Secret stores what each pod's next start may have read so far
//! ([`Holders::next`](crate::model::Holders)), and that becomes what it holds once the start is seen.

use itertools::chain;

use super::facts::Assessment;
use super::holding::{Holding, PublicationState};
use crate::model::time::{MINUTE, SECOND, after};
use crate::model::{Candidates, Pod, PodToken, Publication, TokenValue, Wiring};

pub fn holding(facts: &Assessment, pod: &Pod) -> Holding {
    let holders = &facts.stored.holders;
    match &pod.spec.wiring {
        Wiring::Wired => match holders.of(pod) {
            Some(known) if holders.next.contains_key(&pod.uid) => Holding::from(&known.read),
            Some(known) => doubted_again(facts, pod, known),
            None => next_start(facts, pod),
        },
        Wiring::Literal { value, .. } => Holding::exactly(Some(value)),
        Wiring::Unset | Wiring::Unused => Holding::default(),
        Wiring::Referenced { value, written, .. } if *written < pod.created => {
            Holding::exactly(Some(value))
        }
        Wiring::Referenced { .. } | Wiring::Elsewhere(_) => Holding::default().or_unknown(),
    }
}

/// What a start of the pod's container may have read, if it is one that is not stored yet.
pub fn next_start(facts: &Assessment, pod: &Pod) -> Holding {
    if can_only_read_the_present(facts, pod) {
        return Holding::exactly(facts.published);
    }
    let earlier = match facts.stored.holders.next.get(&pod.uid) {
        Some(stored) => Holding::from(stored),
        None => since_its_creation(facts, pod),
    };
    let holding = earlier.or(facts.published.cloned());
    if may_have_had_other_values(facts, pod) {
        holding.or_unknown()
    } else {
        holding
    }
}

/// The pods are listed after the Secret is read, so what one has yet to do comes after its present value.
fn can_only_read_the_present(facts: &Assessment, pod: &Pod) -> bool {
    if pod.started.is_none() {
        let awaits_the_first_secret =
            matches!(facts.snapshot.target, Ok(None)) && facts.stored.publication.is_none();
        return pod.node.is_none() || awaits_the_first_secret;
    }
    // The known container is still reported ready, long after the value was written.
    let PublicationState::Complete(record, _) = facts.publication else {
        return false;
    };
    let settled = after(record.completed_at(), facts.settings.shared.lag());
    pod.ready && facts.stored.holders.of(pod).is_some() && settled <= facts.now
}

/// For a pod of which nothing is stored: the values that came before the present one in its lifetime.
fn since_its_creation(facts: &Assessment, pod: &Pod) -> Holding {
    match facts.publication {
        PublicationState::Unrecorded => {
            let last_record = facts.stored.publication.as_ref();
            Holding::default().or(last_record.map(|record| TokenValue::Token(record.token.clone())))
        }
        PublicationState::Incomplete(record) => replaced_by(record),
        PublicationState::Complete(_, listed) if listed.unscheduled.contains(&pod.uid) => {
            Holding::default()
        }
        PublicationState::Complete(record, listed) if listed.pods.contains(&pod.uid) => {
            replaced_by(record)
        }
        // It is older than the list and not on it, so the list was made with a wrong selector.
        PublicationState::Complete(record, _) if record.published_at - pod.created > SECOND * 5 => {
            replaced_by(record).or_unknown()
        }
        PublicationState::Complete(..) => Holding::default(),
    }
}

/// What the pods that the record lists may hold.
pub fn replaced_by(record: &Publication) -> Holding {
    Holding::from(&Candidates {
        tokens: record.replaced.clone(),
        malformed: record.replaced_malformed,
        unidentified: record.unidentified,
    })
}

/// Whether another writer may have put values in the Secret, in the pod's lifetime, that joinkeeper never saw.
fn may_have_had_other_values(facts: &Assessment, pod: &Pod) -> bool {
    let Some(record) = facts.publication.record() else {
        // As after a repair by hand: joinkeeper has recorded nothing, and nobody has written since the pod was made.
        let last_write = facts.target.and_then(|target| target.last_write);
        let is_untouched = facts.stored.publication.is_none()
            && facts.published.is_some()
            && last_write.is_some_and(|at| at < pod.created);
        return !is_untouched;
    };
    // One has put the recorded value back, and the pod may have read what was there before.
    let foreign_write = facts.target.and_then(|target| target.foreign_write);
    foreign_write.is_some_and(|at| at > record.completed_at() && at >= pod.created)
}

/// Version 0.1 stored no `next`, and chose a pod's token by its node's clock. It may be any that was in the Secret in
/// the pod's lifetime. Those that are gone are left out, or the upgrade would restart most Karpenters.
fn doubted_again(facts: &Assessment, pod: &Pod, known: &PodToken) -> Holding {
    let holding = Holding::from(&known.read);
    if since_its_creation(facts, pod) == Holding::default() {
        return holding;
    }
    let changes = facts.stored.changes.with_replaced();
    let in_its_lifetime = changes.take_while(|(change, _)| after(change.at, MINUTE) >= pod.created);
    let tokens = in_its_lifetime.flat_map(|(change, replaced)| chain(replaced, [change]));
    let values = tokens.map(|change| TokenValue::Token(change.token.clone()));
    holding.or(values.filter(|value| !facts.verdict(value).is_dead()))
}

#[cfg(test)]
mod tests;
