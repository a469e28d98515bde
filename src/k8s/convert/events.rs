//! Events. For some failures they are all that is left.

use k8s_openapi::api::core::v1 as core;

use super::launch_error::remark;
use super::{created, time, word};
use crate::model::text::{abridged, clean_name};
use crate::model::time::Time;
use crate::model::{Event, Hearsay};

/// Karpenter keeps less than this of Azure's error.
const LONGEST_WARNING: usize = 2000;

pub fn event(event: core::Event, longest: usize) -> Event {
    let last = last_seen(&event);
    let plain = |text: Option<String>| clean_name(&abridged(&text.unwrap_or_default(), 253));
    let component = event.source.and_then(|source| source.component);
    Event {
        namespace: event.metadata.namespace.unwrap_or_default(),
        about: plain(event.involved_object.name),
        about_uid: event.involved_object.uid.map(|uid| abridged(&uid, 36)),
        source: word(component.or(event.reporting_component)),
        reason: word(event.reason),
        is_warning: event.type_.as_deref() == Some("Warning"),
        first: time(&event.first_timestamp).unwrap_or(last),
        last,
        message: Hearsay::new(&event.message.unwrap_or_default(), longest),
        launch_error: None,
    }
}

/// `None` unless it tells of a claim that Karpenter deleted as it failed, or of a pool with no size to choose from.
pub fn of_a_claim_or_pool(raw: core::Event) -> Option<Event> {
    let launch_error = match raw.reason.as_deref()? {
        reason @ ("InsufficientCapacityError" | "AsyncProvisioningError") => {
            let text = abridged(raw.message.as_deref()?, LONGEST_WARNING);
            Some(Box::new(remark(reason, &text)))
        }
        "NoCompatibleInstanceTypes" => None,
        _ => return None,
    };
    // The error has what matters of the message, and a pool that cannot launch leaves one every few seconds.
    let longest = if launch_error.is_some() {
        0
    } else {
        LONGEST_WARNING
    };
    Some(Event {
        launch_error,
        ..event(raw, longest)
    })
}

fn last_seen(event: &core::Event) -> Time {
    let of_series = event
        .series
        .as_ref()
        .and_then(|series| series.last_observed_time.as_ref());
    let precise = of_series.or(event.event_time.as_ref());
    time(&event.last_timestamp)
        .or(precise.and_then(|at| Time::from_timestamp(at.0.as_second(), 0)))
        .unwrap_or(created(&event.metadata))
}
