//! The Events that joinkeeper writes. kube's `Recorder` is not used: it merges repeats of a reason and keeps the first message.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;

use super::client::Client;
use super::collection::FIELD_MANAGER;
use crate::model::text::checksum;
use crate::model::time::Time;
use crate::model::{ApiResult, FailureKind, Settings};

/// The API server's limit for Events of the newer API.
const LONGEST_EVENT: usize = 1024;

/// What a Kubernetes Event is to say, and of which object.
#[derive(Clone, Debug)]
pub struct Notice {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
    pub reason: &'static str,
    pub warning: bool,
    pub message: String,
    /// Names the change. Copies that report one change use one key, so it is stored once.
    pub key: String,
}

impl Notice {
    /// joinkeeper's own Events are on the target Secret, so that one command lists them all.
    pub fn on_the_secret(
        settings: &Settings,
        reason: &'static str,
        message: String,
        now: Time,
    ) -> Self {
        Self {
            kind: "Secret",
            namespace: settings.namespace.clone(),
            name: settings.secret_name.clone(),
            uid: None,
            reason,
            warning: false,
            message,
            key: now.to_string(),
        }
    }
}

impl Client {
    pub async fn record_event(&self, notice: Notice) -> ApiResult<()> {
        let change = format!("{} {} {}", notice.name, notice.reason, notice.key);
        let end = notice.message.floor_char_boundary(LONGEST_EVENT);
        let events = self.namespaced(&notice.namespace);
        let now = Timestamp::from_second(self.now().timestamp()).ok();
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("joinkeeper.{}", checksum(&change, 8))),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some("v1".to_owned()),
                kind: Some(notice.kind.to_owned()),
                namespace: Some(notice.namespace),
                name: Some(notice.name),
                uid: notice.uid,
                ..ObjectReference::default()
            },
            type_: Some(if notice.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(notice.reason.to_owned()),
            message: Some(notice.message[..end].to_owned()),
            source: Some(EventSource {
                component: Some(FIELD_MANAGER.to_owned()),
                host: None,
            }),
            first_timestamp: now.map(meta::Time),
            last_timestamp: now.map(meta::Time),
            count: Some(1),
            ..Event::default()
        };
        match events.create(&event, None).await {
            Err(failure) if failure.kind == FailureKind::Conflict => Ok(()),
            other => other,
        }
    }
}
