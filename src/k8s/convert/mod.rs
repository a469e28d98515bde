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
use k8s_openapi::jiff::Timestamp;
use kube::core::ApiResource;

use crate::model::time::Time;

/// An object of which only these parts are decoded.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(
    default,
    bound = "Spec: Default + serde::Deserialize<'de>, Status: Default + serde::Deserialize<'de>"
)]
pub struct Slim<Spec, Status> {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

pub fn kind<K: kube::Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

/// A custom resource. Only its URL is needed, so it has no kind.
pub fn resource(group: &str, version: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &kube::core::GroupVersionKind::gvk(group, version, ""),
        plural,
    )
}

/// A missing time is long ago.
pub fn time(time: Option<&meta::Time>) -> Time {
    time.and_then(|time| Time::from_timestamp(time.0.as_second(), 0))
        .unwrap_or_default()
}

pub fn created(metadata: &ObjectMeta) -> Time {
    time(metadata.creation_timestamp.as_ref())
}

pub fn last_write(metadata: &ObjectMeta) -> Time {
    let writes = each(&metadata.managed_fields).map(|entry| time(entry.time.as_ref()));
    writes.fold(created(metadata), Time::max)
}

pub fn meta_time(time: Time) -> Option<meta::Time> {
    Some(meta::Time(Timestamp::from_second(time.timestamp()).ok()?))
}

/// The API leaves an empty list out.
#[expect(clippy::ref_option, reason = "it is called on fields")]
pub fn each<T>(list: &Option<Vec<T>>) -> std::slice::Iter<'_, T> {
    list.as_deref().unwrap_or_default().iter()
}

pub fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}
