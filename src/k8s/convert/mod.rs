//! Turns Kubernetes objects into the plain values of `model`. Text from them is cleaned here.

pub mod claims;
pub mod events;
pub mod installs;
pub mod launch_error;
pub mod nodes;
pub mod pending;
pub mod pools;
pub mod requests;
pub mod secrets;
pub mod status;
pub mod trouble;
pub mod wiring;
pub mod workloads;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta};

use crate::model::time::Time;

/// An object of which only these parts are decoded.
#[derive(Default, serde::Deserialize)]
#[serde(
    default,
    bound = "Spec: Default + serde::Deserialize<'de>, Status: Default + serde::Deserialize<'de>"
)]
pub struct Slim<Spec, Status> {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

#[expect(clippy::ref_option, reason = "it is called on fields")]
pub fn time(field: &Option<meta::Time>) -> Option<Time> {
    Time::from_timestamp(field.as_ref()?.0.as_second(), 0)
}

/// A missing time is long ago.
pub fn created(metadata: &ObjectMeta) -> Time {
    time(&metadata.creation_timestamp).unwrap_or_default()
}

pub fn last_write(metadata: &ObjectMeta) -> Time {
    let writes = each(&metadata.managed_fields).filter_map(|entry| time(&entry.time));
    writes.fold(created(metadata), Time::max)
}

/// The API leaves an empty list out.
#[expect(clippy::ref_option, reason = "it is called on fields")]
pub fn each<T>(list: &Option<Vec<T>>) -> std::slice::Iter<'_, T> {
    list.as_deref().unwrap_or_default().iter()
}

/// A component or a reason is shown outside quotation marks, so it is one short word.
pub fn word(text: Option<String>) -> String {
    plain_start(&text.unwrap_or_default(), "-/", 40)
}

/// As much of the text as could be an object's name.
fn as_name(text: &str) -> String {
    plain_start(text, "-.", 253)
}

/// Whether the text could be an object's name, and so is safe in a URL or a selector.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && as_name(text) == text
}

fn plain_start(text: &str, punctuation: &str, longest: usize) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || punctuation.contains(*c);
    text.chars().take_while(is_plain).take(longest).collect()
}

pub fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}
