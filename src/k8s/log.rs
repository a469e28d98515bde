//! The errors at the end of Karpenter's log. Only a command reads them, with its caller's right.

use futures::future::join_all;
use k8s_openapi::api::core::v1 as core;
use kube::api::LogParams;
use serde_json::Value;

use super::client::Client;
use super::convert::launch_error::without_the_sdk_s_frame;
use super::objects::WHOLE;
use crate::model::text::{abridged, clean, clean_name};
use crate::model::{Hearsay, LogLine, Pod, Settings};

const MOST_LINES: i64 = 500;
const MOST_BYTES: i64 = 1 << 20;
/// The leader, and the replica that may have led before it.
const MOST_PODS: usize = 2;

impl Client {
    /// Oldest first. A log only adds detail, so there is none without the right to it.
    pub async fn karpenter_errors(
        &self,
        settings: &Settings,
        pods: impl Iterator<Item = &Pod>,
    ) -> Vec<LogLine> {
        let all = self.namespaced::<core::Pod>(&settings.namespace);
        let read = async |pod: &Pod| {
            let params = LogParams {
                container: Some(pod.spec.container.clone()),
                tail_lines: Some(MOST_LINES),
                limit_bytes: Some(MOST_BYTES),
                ..LogParams::default()
            };
            let request = all.api.logs(&pod.name, &params);
            all.call("get the logs of", None, request).await
        };
        let started = pods.filter(|pod| pod.started.is_some()).take(MOST_PODS);
        let logs = join_all(started.map(read)).await;
        let lines = logs.iter().flatten().flat_map(|log| log.lines());
        let mut errors: Vec<_> = lines.filter_map(error).collect();
        errors.sort_by_key(|line| line.at);
        errors
    }
}

fn error(line: &str) -> Option<LogLine> {
    let entry: Value = serde_json::from_str(line).ok()?;
    if !entry["level"].as_str()?.eq_ignore_ascii_case("error") {
        return None;
    }
    let message = entry["message"]
        .as_str()
        .filter(|text| *text != "Reconciler error");
    let text = itertools::join(message.into_iter().chain(entry["error"].as_str()), ": ");
    let kinds = ["NodeClaim", "AKSNodeClass", "NodePool", "Pod"];
    let about = kinds.iter().find_map(|kind| entry[kind]["name"].as_str());
    // An older Karpenter names the claim only in the address of its VM or its interface.
    let by_address = text
        .split_once("/aks-")
        .and_then(|(_, rest)| rest.split(['\n', ' ', '/', '?']).next());
    Some(LogLine {
        at: entry["time"].as_str().and_then(|time| time.parse().ok()),
        controller: clean(entry["controller"].as_str().unwrap_or_default()),
        about: about.or(by_address).map(clean_name),
        text: Hearsay::new(&without_the_sdk_s_frame(&abridged(&text, WHOLE)), WHOLE),
    })
}
