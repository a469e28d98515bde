//! The `ConfigMap` in which each half of the operator keeps its present findings.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{Patch, PatchParams};
use serde::de::IgnoredAny;
use serde_json::json;

use super::client::Client;
use super::collection::FIELD_MANAGER;
use super::convert::secrets::MANAGED_BY;
use super::convert::status::Status;
use super::convert::{Slim, is_name};
use super::source::Source;
use crate::model::text::clean_name;
use crate::model::{ApiResult, Failure, FailureKind, Part, Report, Settings};

const TEXT: &str = "findings";
const JSON: &str = "report.json";

pub(super) fn report_name(part: Part) -> String {
    format!("joinkeeper-{part}")
}

/// Of a pod that is named as `namespace/name`.
pub(super) fn namespace_of(pod: &str) -> &str {
    pod.split('/').next().unwrap_or_default()
}

impl Client {
    /// This process's pod, as a report names it. Outside a cluster there is no such pod, and nobody believes the report.
    pub fn own_pod(&self, settings: &Settings) -> String {
        let name = settings.own_pod.as_deref().unwrap_or_default();
        format!("{}/{name}", self.kube.default_namespace())
    }

    pub(super) async fn stored_report(
        &self,
        settings: &Settings,
        part: Part,
    ) -> ApiResult<Option<Report>> {
        let maps = self.namespaced::<ConfigMap>(&settings.namespace);
        let map = maps.find(&report_name(part)).await?;
        Ok(map.and_then(|map| serde_json::from_str(map.data?.get(JSON)?).ok()))
    }

    /// The stored report, if its writer's pod is ready. Otherwise the failure says why there is none to believe.
    pub async fn report(&self, settings: &Settings, part: Part) -> ApiResult<Report> {
        let why = match self.stored_report(settings, part).await? {
            Some(report) if self.is_ready(&report.pod).await? => return Ok(report),
            Some(report) => format!("its pod {} is gone or not ready", clean_name(&report.pod)),
            None => format!(
                "ConfigMap {}/{} has none",
                settings.namespace,
                report_name(part)
            ),
        };
        let request = format!("use the {part}'s report");
        Err(Failure::new(FailureKind::NotFound, &request, &why))
    }

    /// Whether the `ConfigMap` says this already. Two replicas take each other's word, or they would write in turns.
    pub async fn has_report(
        &self,
        settings: &Settings,
        part: Part,
        report: &Report,
    ) -> ApiResult<bool> {
        let Some(stored) = self.stored_report(settings, part).await? else {
            return Ok(false);
        };
        let as_theirs = Report {
            pod: stored.pod.clone(),
            ..report.clone()
        };
        let is_same = json!(stored) == json!(as_theirs);
        if !is_same || stored.pod == report.pod {
            return Ok(is_same);
        }
        // The keeper reads no pod outside Karpenter's namespace, not even its own replica's.
        let is_near = namespace_of(&stored.pod) == settings.namespace;
        Ok((part == Part::Diagnosis || is_near) && self.is_ready(&stored.pod).await == Ok(true))
    }

    async fn is_ready(&self, pod: &str) -> ApiResult<bool> {
        let Some((namespace, name)) = pod.split_once('/') else {
            return Ok(false);
        };
        if !is_name(namespace) || !is_name(name) {
            return Ok(false);
        }
        let pods = self.raw::<Pod>(Some(namespace)).named(name);
        let ready = |pod: Slim<IgnoredAny, Status>| {
            let is_ready = pod.status.get("Ready")?.is_true();
            (is_ready && pod.metadata.deletion_timestamp.is_none()).then_some(())
        };
        Ok(!Source::new([pods], ready).list().await.whole()?.is_empty())
    }

    /// An apply can create the one name that the account may write, which a create could not be confined to.
    pub async fn write_report(
        &self,
        settings: &Settings,
        part: Part,
        report: &Report,
        text: &str,
    ) -> ApiResult<()> {
        let name = report_name(part);
        let map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "labels": {MANAGED_BY: FIELD_MANAGER}},
            "data": {TEXT: text, JSON: json!(report).to_string()},
        });
        let maps = self.namespaced::<ConfigMap>(&settings.namespace);
        let (params, patch) = (PatchParams::apply(FIELD_MANAGER).force(), Patch::Apply(map));
        let request = maps.api.patch(&name, &params, &patch);
        maps.call("patch", None, request).await.map(drop)
    }
}
