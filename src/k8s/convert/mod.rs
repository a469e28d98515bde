//! Turns Kubernetes objects into the plain values of `model`. Text from them is cleaned here.

pub mod claims;
pub mod installs;
mod launch_error;
pub mod pools;
pub mod requests;
pub mod secrets;
pub mod slim;
pub mod wiring;
pub mod workloads;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta};
use k8s_openapi::jiff::Timestamp;

use crate::model::time::Time;

/// A missing time is long ago.
pub fn time(time: Option<&meta::Time>) -> Time {
    time.and_then(|time| Time::from_timestamp(time.0.as_second(), 0))
        .unwrap_or_default()
}

pub fn created(metadata: &ObjectMeta) -> Time {
    time(metadata.creation_timestamp.as_ref())
}

pub fn meta_time(time: Time) -> Option<meta::Time> {
    Some(meta::Time(Timestamp::from_second(time.timestamp()).ok()?))
}

/// The API leaves an empty list out.
#[expect(clippy::ref_option, reason = "it is called on fields")]
pub fn each<T>(list: &Option<Vec<T>>) -> std::slice::Iter<'_, T> {
    list.as_deref().unwrap_or_default().iter()
}

fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}
