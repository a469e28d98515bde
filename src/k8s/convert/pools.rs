//! Karpenter's `NodePool`s, and the `AKSNodeClass`es that they refer to.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::claims::ClaimSpec;
use super::status::{Condition, Status};
use super::workloads::{requirement, taints};
use super::{Slim, created, each, installs};
use crate::model::text::{clean, clean_name};
use crate::model::time::Time;
use crate::model::{Limit, NODE_POOL, NodeClass, NodeRequirement, Pool, Remark, Spec};

#[derive(Default, Deserialize)]
#[serde(default)]
struct PoolSpec {
    template: Slim<TemplateSpec, IgnoredAny>,
    limits: BTreeMap<String, Quantity>,
    replicas: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateSpec {
    #[serde(flatten)]
    claim: ClaimSpec,
    requirements: Option<Vec<core::NodeSelectorRequirement>>,
    taints: Option<Vec<core::Taint>>,
}

/// `None` for another provider's pool, and for one that is being deleted.
pub fn pool(pool: Slim<Value, Status>) -> Option<Pool> {
    let metadata = pool.metadata;
    let status = pool.status;
    let spec = PoolSpec::deserialize(&pool.spec).ok()?;
    let name = metadata.name.as_ref()?;
    if metadata.deletion_timestamp.is_some() {
        return None;
    }
    let template = spec.template;
    let labels = template.metadata.labels.iter().flatten();
    let labels = labels.map(|(key, value)| NodeRequirement::equals(key, value));
    let own_label = NodeRequirement::equals(NODE_POOL, name);
    let required = each(&template.spec.requirements).map(requirement);
    let registration = status.get("NodeRegistrationHealthy");
    let failed = registration.filter(|it| it.status == "False");
    Some(Pool {
        name: name.clone(),
        class: clean_name(template.spec.claim.azure_class()?),
        has_status: status.get("Ready").is_some(),
        unready: unready(&status, created(&metadata)),
        requirements: labels.chain(required).chain([own_label]).collect(),
        taints: taints(template.spec.taints),
        limits: spec.limits.iter().map(|it| limit(it, &status)).collect(),
        replicas: spec.replicas,
        has_made_nodes: registration.is_some_and(Condition::is_true),
        first_failure: failed.map(|it| it.remark(created(&metadata))),
        // The rest says when nodes go, and how many there may be.
        spec: flattened(&pool.spec["template"]["spec"], &metadata),
    })
}

pub fn class(class: Slim<Value, Status>) -> Option<NodeClass> {
    let metadata = class.metadata;
    let status = class.status;
    let deleting = metadata.deletion_timestamp.as_ref().map(|_| Remark {
        reason: "it is being deleted, which lasts until its last NodeClaim is gone".to_owned(),
        is_false: true,
        ..Remark::default()
    });
    let version = status.kubernetes_version.as_ref();
    Some(NodeClass {
        name: metadata.name.clone()?,
        unready: deleting.or(unready(&status, created(&metadata))),
        kubernetes_version: version.and_then(|version| version.parse().ok()),
        spec: flattened(&class.spec, &metadata),
    })
}

fn flattened(spec: &Value, metadata: &ObjectMeta) -> Spec {
    Spec {
        fields: fields("", spec).into_iter().collect(),
        created: created(metadata),
        edits: installs::edits(metadata),
        owner: installs::owner(metadata),
    }
}

/// Each value with its path. An entry of a list goes by its key if it has one, so that their order does not matter.
fn fields(path: &str, value: &Value) -> Vec<(String, String)> {
    let below = |name: &str| format!("{path}.{name}").trim_start_matches('.').to_owned();
    match value {
        Value::Null => Vec::new(),
        Value::Object(all) => all
            .iter()
            .flat_map(|(name, value)| fields(&below(name), value))
            .collect(),
        Value::Array(all) if all.iter().all(|entry| entry["key"].is_string()) => {
            let entry = |entry: &Value| {
                let rest = entry
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(name, _)| *name != "key");
                let words = itertools::join(rest.map(|(_, value)| plain(value)), " ");
                (clean(&format!("{path}[{}]", plain(&entry["key"]))), words)
            };
            all.iter().map(entry).collect()
        }
        value => vec![(clean(path), plain(value))],
    }
}

fn plain(value: &Value) -> String {
    clean(&value.to_string().replace('"', ""))
}

fn unready(status: &Status, created: Time) -> Option<Remark> {
    let ready = status.get("Ready").filter(|it| !it.is_true())?;
    // Ready only lists the conditions that it depends on, and the first of those to fail has the cause.
    let is_cause = |other: &&Condition| {
        !matches!(other.kind.as_str(), "Ready" | "NodeRegistrationHealthy")
            && other.status == ready.status
    };
    let cause = status.conditions().find(is_cause).unwrap_or(ready);
    let mut remark = cause.remark(created);
    remark.since = ready.since_or(created);
    let state = clean(&format!("{} is {}", cause.kind, cause.status));
    if cause.reason == "AwaitingReconciliation" {
        // Its message says no more than that.
        remark.message.clear();
        remark.reason = state;
    } else {
        remark.reason = format!("{state}, {}", remark.reason);
    }
    Some(remark)
}

fn limit((resource, allowed): (&String, &Quantity), status: &Status) -> Limit {
    let used = status.resources.as_ref().and_then(|all| all.get(resource));
    let used = used.map_or("0", |quantity| &quantity.0);
    Limit {
        resource: clean(resource),
        used: clean(used),
        allowed: clean(&allowed.0),
        amounts: amount(used).zip(amount(&allowed.0)),
    }
}

/// A Kubernetes quantity, such as `500m` or `8Gi`, as a number.
fn amount(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let unit = match &quantity[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        suffix => {
            let base: f64 = if suffix.ends_with('i') {
                1024.0
            } else {
                1000.0
            };
            let (power, _) = (1..)
                .zip(["kK", "M", "G", "T", "P", "E"])
                .find(|(_, letters)| suffix.starts_with(|letter| letters.contains(letter)))?;
            base.powi(power)
        }
    };
    Some(number.parse::<f64>().ok()? * unit)
}

#[cfg(test)]
mod tests {
    use super::amount;

    #[test]
    fn a_quantity_is_read_in_each_unit() {
        let amounts = ["2", "500m", "1k", "2Ki", "1Gi", "1e3", "lots", ""].map(amount);
        let known = [2.0, 0.5, 1000.0, 2048.0, 1_073_741_824.0, 1000.0].map(Some);
        assert_eq!((&amounts[..6], &amounts[6..]), (&known[..], &[None; 2][..]));
    }
}
