//! Reads Resource Manager's replies. The SDK's `ManagedCluster` rejects some real ones, so only its parts are used.

use azure_mgmt_containerservice::models::{
    ContainerServiceNetworkProfile, ManagedClusterAgentPoolProfile, PowerState,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::text::{clean, host_of};
use crate::model::time::Time;
use crate::model::{Activity, AgentPool, ClusterFacts, MOST_POOLS, ManagedCluster, Network, Power};

/// `None` if the body is not a managed cluster. A part that cannot be read is unknown, and the rest still counts.
pub fn managed_cluster(body: &[u8], asked_at: Time) -> Option<ManagedCluster> {
    let reply: Value = serde_json::from_slice(body).ok()?;
    let properties = &reply["properties"];
    let state = properties["provisioningState"].as_str()?;
    let power = PowerState::deserialize(&properties["powerState"]).unwrap_or_default();
    let power = match &power.code {
        _ if is(state, "Starting") => Power::Starting,
        code if says(code, "Stopped") => Power::Stopped,
        code if says(code, "Running") && is_settled(state) => Power::Running,
        _ => Power::Other,
    };
    let profile = &properties["networkProfile"];
    let network = ContainerServiceNetworkProfile::deserialize(profile).unwrap_or_default();
    let has_ipv6 = network
        .ip_families
        .iter()
        .any(|family| says(family, "IPv6"));
    let unsupported = [
        says(&network.network_policy, "calico").then_some("Calico"),
        says(&network.network_plugin, "kubenet").then_some("kubenet"),
        has_ipv6.then_some("IPv6"),
    ];
    let load_balancer = network.load_balancer_profile.unwrap_or_default();
    let pools = properties["agentPoolProfiles"]
        .as_array()
        .into_iter()
        .flatten();
    let host = |key| host_of(properties[key].as_str()?);
    let provisioning = properties["nodeProvisioningProfile"]["mode"].as_str();
    Some(ManagedCluster {
        asked_at,
        power,
        pools: pools.filter_map(agent_pool).take(MOST_POOLS).collect(),
        rbac_disabled: properties["enableRBAC"] == false,
        facts: ClusterFacts {
            name: None,
            hosts: itertools::chain(host("fqdn"), host("privateFQDN")).collect(),
            network: network_settings(profile),
            unsupported_network: unsupported
                .into_iter()
                .flatten()
                .map(str::to_owned)
                .collect(),
            ip_based_backend_pool: says(&load_balancer.backend_pool_type, "nodeIP"),
            auto_provisioning: provisioning.map(|mode| is(mode, "Auto")),
        },
    })
}

/// The SDK's models are older than `networkDataplane`.
fn network_settings(profile: &Value) -> Network {
    let setting = |key: &str| Some(clean(profile[key].as_str()?).to_lowercase());
    let dataplane = setting("networkDataplane");
    let mode = setting("networkPluginMode").unwrap_or_default();
    Network {
        plugin: setting("networkPlugin"),
        // A missing mode means none only in a reply that is new enough to have both.
        plugin_mode: dataplane.is_some().then_some(mode),
        dataplane,
    }
}

fn agent_pool(profile: &Value) -> Option<AgentPool> {
    let profile = ManagedClusterAgentPoolProfile::deserialize(profile).ok()?;
    let properties = profile.managed_cluster_agent_pool_profile_properties;
    let activity = match properties.provisioning_state.as_deref() {
        Some(state) if is(state, "UpgradingNodeImageVersion") => Activity::UpgradingImage,
        Some(state) if is_settled(state) => Activity::Idle,
        _ => Activity::Busy,
    };
    let name = Some(profile.name.to_ascii_lowercase()).filter(|name| is_label(name))?;
    Some(AgentPool {
        name,
        image: properties
            .node_image_version
            .filter(|image| is_label(image)),
        activity,
    })
}

/// `Code: message`, from the wrapped or the flat form of an error. Anything else gives nothing.
pub fn error(body: &[u8]) -> String {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let error = reply.get("error").unwrap_or(&reply);
    itertools::chain(error["code"].as_str(), error["message"].as_str()).join(": ")
}

/// Real replies differ from the specification in letter case.
fn is(value: &str, expected: &str) -> bool {
    value.eq_ignore_ascii_case(expected)
}

fn is_settled(state: &str) -> bool {
    is(state, "Succeeded") || is(state, "Failed") || is(state, "Canceled")
}

/// Pools and images are compared with Node labels, and stored.
fn is_label(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=63).contains(&text.len()) && text.chars().all(is_plain)
}

/// Compares an enum's value as ARM wrote it, whether or not the SDK knows it.
fn says(value: &impl Serialize, expected: &str) -> bool {
    matches!(serde_json::to_value(value), Ok(Value::String(name)) if is(&name, expected))
}

#[cfg(test)]
mod tests;
