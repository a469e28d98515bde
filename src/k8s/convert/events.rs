//! Events. For some failures they are all that is left.

use k8s_openapi::api::core::v1 as core;

use super::launch_error::remark;
use super::{created, time};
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
        first: event
            .first_timestamp
            .map_or(last, |first| time(Some(&first))),
        last,
        message: Hearsay::new(&event.message.unwrap_or_default(), longest),
        launch_error: None,
    }
}

/// A component or a reason is shown outside quotation marks, so it is one short word.
pub fn word(text: Option<String>) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "-/".contains(*c);
    text.unwrap_or_default()
        .chars()
        .take_while(is_plain)
        .take(40)
        .collect()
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
    match (
        &event.last_timestamp,
        of_series.or(event.event_time.as_ref()),
    ) {
        (Some(last), _) => time(Some(last)),
        (None, Some(last)) => Time::from_timestamp(last.0.as_second(), 0).unwrap_or_default(),
        (None, None) => created(&event.metadata),
    }
}
