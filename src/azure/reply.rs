//! Reads Resource Manager's replies. The SDK's `ManagedCluster` rejects some real ones, so only its parts are used.

use azure_mgmt_containerservice::models::{
    ContainerServiceNetworkProfile, ManagedClusterAgentPoolProfile, PowerState, power_state::Code,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::text::{clean, host_of};
use crate::model::time::Time;
use crate::model::{Activity, AgentPool, MOST_POOLS, ManagedCluster, Network, Power};

/// `None` if the body is not a managed cluster. A part that cannot be read is unknown, and the rest still counts.
pub fn managed_cluster(body: &[u8], asked_at: Time) -> Option<ManagedCluster> {
    let reply: Value = serde_json::from_slice(body).ok()?;
    let properties = &reply["properties"];
    let state = properties["provisioningState"].as_str()?;
    let power = match PowerState::deserialize(&properties["powerState"])
        .ok()
        .and_then(|power| power.code)
    {
        _ if is(state, "Starting") => Power::Starting,
        Some(Code::Stopped) => Power::Stopped,
        Some(Code::UnknownValue(code)) if is(&code, "Stopped") => Power::Stopped,
        code if is_settled(state) && is(&name(code.as_ref()), "Running") => Power::Running,
        _ => Power::Other,
    };
    let network = ContainerServiceNetworkProfile::deserialize(&properties["networkProfile"])
        .unwrap_or_default();
    let unsupported = [
        (
            "Calico",
            is(&name(network.network_policy.as_ref()), "calico"),
        ),
        (
            "kubenet",
            is(&name(network.network_plugin.as_ref()), "kubenet"),
        ),
        (
            "IPv6",
            network
                .ip_families
                .iter()
                .any(|family| is(&name(Some(family)), "IPv6")),
        ),
    ];
    let backend_pool = network
        .load_balancer_profile
        .and_then(|profile| profile.backend_pool_type);
    Some(ManagedCluster {
        asked_at,
        name: None,
        power,
        network: network_settings(&properties["networkProfile"]),
        pools: properties["agentPoolProfiles"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(agent_pool)
            .take(MOST_POOLS)
            .collect(),
        hosts: ["fqdn", "privateFQDN"]
            .iter()
            .filter_map(|key| host_of(properties[key].as_str()?))
            .collect(),
        unsupported_network: unsupported
            .into_iter()
            .filter_map(|(what, used)| used.then_some(what))
            .collect(),
        ip_based_backend_pool: is(&name(backend_pool.as_ref()), "nodeIP"),
        rbac_disabled: properties["enableRBAC"] == false,
        auto_provisioning: properties["nodeProvisioningProfile"]["mode"]
            .as_str()
            .map(|mode| is(mode, "Auto")),
    })
}

/// The SDK's models are older than `networkDataplane`.
fn network_settings(profile: &Value) -> Network {
    let setting = |key| {
        profile[key]
            .as_str()
            .map(|value: &str| clean(value).to_lowercase())
    };
    let dataplane = setting("networkDataplane");
    Network {
        plugin: setting("networkPlugin"),
        // A missing mode means none only in a reply that is new enough to have both.
        plugin_mode: dataplane
            .is_some()
            .then(|| setting("networkPluginMode").unwrap_or_default()),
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
    ["code", "message"]
        .iter()
        .filter_map(|key| error[key].as_str())
        .collect::<Vec<_>>()
        .join(": ")
}

/// Real replies differ from the specification in letter case.
fn is(value: &str, expected: &str) -> bool {
    value.eq_ignore_ascii_case(expected)
}

fn is_settled(state: &str) -> bool {
    ["Succeeded", "Failed", "Canceled"]
        .iter()
        .any(|settled| is(state, settled))
}

/// Pools and images are compared with Node labels, and stored.
fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// An enum's value as ARM wrote it, whether or not the SDK knows it.
fn name(value: Option<&impl Serialize>) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|value| value.as_str().map(str::to_owned))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests;
