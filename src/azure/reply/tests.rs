use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{agent_pool, error, managed_cluster};
use crate::model::{Activity, ManagedCluster, Power};
use crate::scene::{START, seeded};

/// A synthetic reply.
fn read(properties: &Value) -> ManagedCluster {
    managed_cluster(
        json!({"properties": properties}).to_string().as_bytes(),
        START,
    )
    .unwrap()
}

#[test]
fn power_needs_both_states_in_any_letter_case() {
    for (state, code, power) in [
        ("Succeeded", "Running", Power::Running),
        ("failed", "running", Power::Running),
        ("Starting", "Running", Power::Starting),
        ("Stopping", "Stopped", Power::Stopped),
        ("Succeeded", "stopped", Power::Stopped),
        ("Updating", "Running", Power::Other),
        ("Succeeded", "Dozing", Power::Other),
    ] {
        assert_eq!(
            read(&json!({"provisioningState": state, "powerState": {"code": code}})).power,
            power,
            "{state} {code}"
        );
    }
}

/// Real replies, from the test recordings of Azure/azure-cli-extensions. They are not kept in this project.
#[test]
fn recorded_replies_are_read_rightly_where_they_are_provided() {
    let Some(folder) = harness::outside_data("arm") else {
        return;
    };
    let body = |name: &str| std::fs::read(folder.join(format!("{name}.json"))).unwrap();
    assert_eq!(
        check_replies(body),
        std::fs::read_dir(&folder).unwrap().count()
    );
}

#[test]
fn synthetic_replies_of_the_recorded_shapes_are_read_rightly() {
    let replies = synthetic_replies();
    assert_eq!(
        check_replies(|name| replies[name].to_string().into_bytes()),
        replies.len()
    );
}

/// A stand-in for each recording, with the fields that are read and the oddities beside them.
#[rustfmt::skip]
fn synthetic_replies() -> BTreeMap<&'static str, Value> {
    let pool = |state: &str, power: &str, more: Value| {
        let usual = json!({"provisioningState": state, "powerState": {"code": power}, "type": "VirtualMachineScaleSets", "nodeImageVersion": "AKSUbuntu-2204gen2containerd-202601.01.0"});
        json!({"name": "system", "properties": with(usual, &more)})
    };
    let pools = |state, kind: &str| json!([pool(state, "Running", json!({"name": "system", "type": kind}))["properties"]]);
    let network = |plugin: &str, policy: Option<&str>| {
        json!({"networkPlugin": plugin, "networkPolicy": policy, "ipFamilies": ["IPv4"], "loadBalancerProfile": {"backendPoolType": "nodeIPConfiguration"}})
    };
    let cluster = |more: Value| {
        let usual = json!({
            "provisioningState": "Succeeded", "powerState": {"code": "Running"}, "fqdn": "public.test", "enableRBAC": true,
            "agentPoolProfiles": pools("Succeeded", "VirtualMachineScaleSets"),
            "networkProfile": network("azure", Some("cilium")),
            "nodeProvisioningProfile": {"mode": "Manual"},
        });
        json!({"properties": with(usual, &more)})
    };
    BTreeMap::from([
        ("error-404-resource-not-found", json!({"error": {"code": "ResourceNotFound", "message": "It was not found."}})),
        ("cluster-running-cilium", cluster(json!({}))),
        ("cluster-running-private", cluster(json!({"privateFQDN": "private.test", "networkProfile": network("kubenet", Some("none"))}))),
        ("cluster-pool-upgrading-node-image", cluster(json!({
            "agentPoolProfiles": pools("UpgradingNodeImageVersion", "VirtualMachineScaleSets"),
            "networkProfile": network("kubenet", None),
            "nodeProvisioningProfile": null,
        }))),
        ("cluster-automatic-vpa", cluster(json!({
            "nodeProvisioningProfile": {"mode": "Auto"},
            "workloadAutoScalerProfile": {"verticalPodAutoscaler": {"enabled": true, "addonAutoscaling": "Unspecified"}},
        }))),
        ("cluster-2026-creating", cluster(json!({
            "provisioningState": "Creating",
            "agentPoolProfiles": pools("Creating", "VirtualMachines"),
            "networkProfile": network("azure", Some("none")),
            "nodeProvisioningProfile": {"mode": "Manual", "defaultNodePools": "Auto"},
        }))),
        ("pool-2026-virtualmachines", pool("Succeeded", "Running", json!({
            "type": "VirtualMachines",
            "virtualMachinesProfile": {"scale": {"autoscale": [{"size": "small", "minCount": 1, "maxCount": 3}]}},
        }))),
        ("pool-upgrading-node-image", pool("UpgradingNodeImageVersion", "Running", json!({}))),
        ("pool-stopping", pool("Stopping", "Stopped", json!({}))),
        ("pool-stopped", pool("Succeeded", "Stopped", json!({}))),
        ("pool-starting", pool("Starting", "Running", json!({}))),
    ])
}

fn with(mut object: Value, fields: &Value) -> Value {
    object
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    object
}

/// Asks `body` for each reply by name, and returns how many it has checked.
fn check_replies(body: impl Fn(&str) -> Vec<u8>) -> usize {
    let mut seen = 1;
    assert!(error(&body("error-404-resource-not-found")).starts_with("ResourceNotFound: "));
    for (name, power, activity, hosts, unsupported) in [
        (
            "cluster-running-cilium",
            Power::Running,
            Activity::Idle,
            1,
            "",
        ),
        (
            "cluster-running-private",
            Power::Running,
            Activity::Idle,
            2,
            "kubenet",
        ),
        (
            "cluster-pool-upgrading-node-image",
            Power::Running,
            Activity::UpgradingImage,
            1,
            "kubenet",
        ),
        (
            "cluster-automatic-vpa",
            Power::Running,
            Activity::Idle,
            1,
            "",
        ),
        ("cluster-2026-creating", Power::Other, Activity::Busy, 1, ""),
    ] {
        let (cluster, raw) = (
            managed_cluster(&body(name), START).unwrap(),
            serde_json::from_slice::<Value>(&body(name)).unwrap(),
        );
        let profiles = raw["properties"]["agentPoolProfiles"].as_array().unwrap();
        let read = (
            cluster.power,
            cluster.pools[0].activity,
            cluster.facts.hosts.len(),
            cluster.facts.unsupported_network.concat(),
            cluster.pools.len(),
        );
        assert_eq!(
            read,
            (
                power,
                activity,
                hosts,
                unsupported.to_owned(),
                profiles.len()
            ),
            "{name}"
        );
        assert_eq!(
            cluster.pools[0].image.as_deref(),
            profiles[0]["nodeImageVersion"].as_str(),
            "{name}"
        );
        assert!(
            !cluster.rbac_disabled && !cluster.facts.ip_based_backend_pool,
            "{name}"
        );
        assert_eq!(
            cluster.facts.auto_provisioning == Some(true),
            name == "cluster-automatic-vpa",
            "{name}"
        );
        seen += 1;
    }
    for (name, activity) in [
        ("pool-2026-virtualmachines", Activity::Idle),
        ("pool-upgrading-node-image", Activity::UpgradingImage),
        ("pool-stopping", Activity::Busy),
        ("pool-stopped", Activity::Idle),
        ("pool-starting", Activity::Busy),
    ] {
        // Inside a cluster, a pool's name stands among its properties.
        let mut raw: Value = serde_json::from_slice(&body(name)).unwrap();
        raw["properties"]["name"] = raw["name"].take();
        let pool = agent_pool(&raw["properties"]).unwrap();
        assert_eq!(
            (pool.activity, pool.image.as_deref()),
            (activity, raw["properties"]["nodeImageVersion"].as_str()),
            "{name}"
        );
        seen += 1;
    }
    seen
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_field_of_the_wrong_shape_spoils_no_other(
        field in "powerState|networkProfile|fqdn|privateFQDN|enableRBAC|nodeProvisioningProfile",
        junk in r#"null|7|true|"[a-z/ ]{0,9}"|\[\[\]\]|\{"code":\{\}\}"#,
    ) {
        let mut properties = json!({"provisioningState": "Succeeded", "agentPoolProfiles": [{"name": "a", "provisioningState": "UpgradingNodeImageVersion"}]});
        properties[field] = serde_json::from_str(&junk).unwrap();
        let cluster = read(&properties);
        prop_assert_eq!((cluster.power, cluster.pools[0].activity, cluster.rbac_disabled), (Power::Other, Activity::UpgradingImage, false));
    }
}
