//! What joinkeeper stores, as annotations on the target Secret. `docs/stored-data.md` is the contract.
//!
//! Every later release reads what this one writes, and the other way round. So a field keeps its stored
//! name, and a new field is optional. `format_1_is_read_whole` guards this.

mod baseline;
mod changes;
mod history;
mod holders;
mod publication;
#[cfg(test)]
mod tests;
mod unexpected;

use std::collections::BTreeMap;

pub use baseline::{Baseline, ClusterEvent, Sightings};
pub use changes::{Changes, TokenChange};
pub use history::{Blocked, History, MOST_ENTRIES};
pub use holders::{Candidates, Holders, Period, PodToken};
pub use publication::{MOST_REPLACED, Publication, StalePods};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use strum::VariantArray;
pub use unexpected::{MOST_UNEXPECTED, REPORTED_FOR, Unexpected, UnexpectedJoin, Why};

use crate::model::time::Time;
use crate::model::{EventKind, Pod, SharedSettings};

pub const RECORD: &str = "joinkeeper/record";
pub const HISTORY: &str = "joinkeeper/history";
pub const BASELINE: &str = "joinkeeper/baseline";
pub const SETTINGS: &str = "joinkeeper/settings";
pub const CHANGES: &str = "joinkeeper/changes";
pub const UNEXPECTED: &str = "joinkeeper/unexpected";
pub const HOLDERS: &str = "joinkeeper/holders";
pub const PAUSED: &str = "joinkeeper/paused";
pub const REVIEWED: &str = "joinkeeper/reviewed";

/// Raised only when an older release would misread the data. A new optional field does not raise it.
const FORMAT: u32 = 1;
const LONGEST_ANNOTATION: usize = 64 * 1024;

/// Everything stored. A part that is missing, garbled or of a newer format is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredState {
    pub publication: Option<Publication>,
    pub history: History,
    pub baseline: Option<Baseline>,
    pub settings: Option<SharedSettings>,
    /// This and the next two have annotations of their own, which a release that does not know them leaves alone.
    pub changes: Changes,
    pub unexpected: Unexpected,
    pub holders: Holders,
}

impl StoredState {
    pub fn read(annotations: &BTreeMap<String, String>) -> Self {
        let get = |key| annotations.get(key).map_or("", String::as_str);
        Self {
            publication: decode(get(RECORD)).filter(Publication::is_sound),
            history: decode(get(HISTORY)).unwrap_or_default(),
            baseline: decode(get(BASELINE)),
            settings: decode(get(SETTINGS))
                .filter(|shared: &SharedSettings| shared.validate().is_ok()),
            changes: Changes::cleaned(decode(get(CHANGES)).unwrap_or_default()),
            holders: decode(get(HOLDERS))
                .filter(Holders::is_sound)
                .unwrap_or_default(),
            unexpected: Unexpected::cleaned(decode(get(UNEXPECTED)).unwrap_or_default()),
        }
    }

    /// The last upgrade and the last start.
    pub fn last_events(&self) -> impl Iterator<Item = &ClusterEvent> {
        let last = |&kind| self.baseline.as_ref()?.last(kind);
        EventKind::VARIANTS.iter().filter_map(last)
    }

    /// Completes the publication. `pods` must have been listed after the value was written.
    pub fn with_stale_pods(mut self, secret_uid: &str, pods: &[Pod], now: Time) -> Self {
        let uid = |pod: &Pod| pod.uid.clone();
        let is_unscheduled = |pod: &&Pod| pod.node.is_none() && pod.started.is_none();
        if let Some(record) = &mut self.publication {
            record.stale_pods = Some(StalePods {
                secret_uid: secret_uid.to_owned(),
                pods: pods.iter().map(uid).collect(),
                unscheduled: pods.iter().filter(is_unscheduled).map(uid).collect(),
                at: Some(now),
            });
        }
        self
    }

    pub fn annotations(&self) -> BTreeMap<String, String> {
        [
            (RECORD, self.publication.as_ref().and_then(encode)),
            (HISTORY, encode(&self.history)),
            (BASELINE, self.baseline.as_ref().and_then(encode)),
            (SETTINGS, self.settings.as_ref().and_then(encode)),
            (CHANGES, encode_unless_empty(&self.changes)),
            (UNEXPECTED, encode_unless_empty(&self.unexpected)),
            (HOLDERS, encode(&self.holders)),
        ]
        .into_iter()
        .filter_map(|(key, text)| Some((key.to_owned(), text?)))
        .collect()
    }
}

/// Drops the oldest entries of a stored list, and says how many it dropped.
pub fn keep_last<T>(list: &mut Vec<T>, most: usize) -> usize {
    list.drain(..list.len().saturating_sub(most)).count()
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    #[serde(flatten)]
    body: T,
}

fn encode<T: Serialize>(body: &T) -> Option<String> {
    serde_json::to_string(&Versioned { v: FORMAT, body }).ok()
}

fn encode_unless_empty<T: Serialize + Default + PartialEq>(body: &T) -> Option<String> {
    if *body == T::default() {
        return None;
    }
    encode(body)
}

fn decode<T: DeserializeOwned>(text: &str) -> Option<T> {
    if text.len() > LONGEST_ANNOTATION {
        return None;
    }
    let read: Versioned<T> = serde_json::from_str(text).ok()?;
    (read.v == FORMAT).then_some(read.body)
}
