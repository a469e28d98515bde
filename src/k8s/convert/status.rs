//! The little that is decoded of an object's status.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::launch_error::remark;
use super::time;
use crate::model::Remark;
use crate::model::time::Time;

/// What is read of the status of a claim, a pool, a class, a Node or a CSR.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    conditions: Option<Vec<Condition>>,
    #[serde(rename = "providerID")]
    pub provider_id: String,
    #[serde(rename = "imageID")]
    pub image_id: String,
    pub node_name: Option<String>,
    pub kubernetes_version: Option<String>,
    pub node_info: NodeInfo,
    pub certificate: Option<IgnoredAny>,
    /// What a pool's nodes have together.
    pub resources: Option<BTreeMap<String, Quantity>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeInfo {
    pub kubelet_version: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<meta::Time>,
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn remark(&self, created: Time) -> Remark {
        Remark {
            since: self.since_or(created),
            is_false: self.status == "False",
            ..remark(&self.reason, &self.message)
        }
    }

    pub fn since_or(&self, otherwise: Time) -> Time {
        time(&self.last_transition_time).unwrap_or(otherwise)
    }
}

impl Status {
    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().flatten()
    }

    pub fn if_true(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|it| it.is_true())
    }

    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.conditions().find(|condition| condition.kind == kind)
    }
}
