//! Ways in which the cluster itself keeps Karpenter's VMs out.

use std::net::IpAddr;

use itertools::Itertools;

use super::launch::{has_plain_cause, launch_errors};
use super::{Finding, Reason};
use crate::decide::Assessment;
use crate::model::text::quoted;
use crate::model::{LaunchError, MIXED_BACKEND_POOL};

/// The flags that give `az aks` this cluster, with placeholders if neither Azure nor Karpenter has named it.
pub fn az_cluster(facts: &Assessment) -> String {
    let by_arm = facts
        .managed_cluster
        .and_then(|cluster| cluster.name.as_ref());
    let Some(cluster) =
        by_arm.or_else(|| facts.specs().find_map(|spec| spec.cluster_name.as_ref()))
    else {
        return "--resource-group RESOURCE_GROUP --name CLUSTER".to_owned();
    };
    let (group, name) = (quoted(&cluster.resource_group), quoted(&cluster.name));
    format!("--resource-group {group} --name {name}")
}

/// Some of Karpenter's nodes are at work, and no launch fails but for a shortage.
fn nodes_join(facts: &Assessment) -> bool {
    facts.joined().any(|(_, claim)| claim.unusable.is_none())
        && launch_errors(facts).all(LaunchError::is_shortage)
}

pub fn unsupported_network(facts: &Assessment) -> Option<Finding> {
    let is = |setting: &Option<String>, value: &str| setting.as_deref() == Some(value);
    let has_plugin = |name| facts.specs().any(|spec| is(&spec.network.plugin, name));
    let by_arm = facts
        .managed_cluster
        .map(|cluster| cluster.unsupported_network.join(" and "));
    let (what, witness) = match by_arm.as_deref() {
        Some(what) if !what.is_empty() => (what, "Azure"),
        // Calico as one's own network plugin is allowed; AKS's Calico policy is not. A DaemonSet does not tell which.
        _ if has_plugin("none") => return None,
        _ if facts.specs().any(|spec| is(&spec.network_policy, "calico")) => {
            ("Calico", "Karpenter's NETWORK_POLICY")
        }
        _ if has_plugin("kubenet") => ("kubenet", "Karpenter's NETWORK_PLUGIN"),
        None if facts.diagnostics.calico && !nodes_join(facts) => {
            ("Calico", "the DaemonSet calico-node")
        }
        _ => return None,
    };
    let message = format!(
        "The cluster uses {what}, according to {witness}. Karpenter on Azure does not support that, and its VMs may never become ready."
    );
    let remedy = "No token fixes this. Move the cluster to Azure CNI on IPv4, with Cilium if it needs network policy.";
    Some(Finding::new(Reason::UnsupportedNetwork, message, remedy))
}

pub fn ip_based_backend_pool(facts: &Assessment) -> Option<Finding> {
    let by_arm = facts
        .managed_cluster
        .is_some_and(|cluster| cluster.ip_based_backend_pool);
    let refused = launch_errors(facts).any(|error| error.code == MIXED_BACKEND_POOL);
    // Karpenter skips such a pool once it has addresses, so many clusters work with one.
    if !refused && (!by_arm || nodes_join(facts) || has_plain_cause(facts)) {
        return None;
    }
    let message = "The load balancer's backend pool type is nodeIP. Azure may refuse to add Karpenter's VMs to such a pool, with an error that can name something unrelated.";
    let remedy = "If launches fail, change the type, which a cluster with several load balancers cannot do. Otherwise upgrade Karpenter, or ask AKS support. To change it:";
    let change = "--load-balancer-backend-pool-type nodeIPConfiguration";
    let update = format!("az aks update {} {change}", az_cluster(facts));
    Some(Finding::new(Reason::IpBasedBackendPool, message, remedy).with_command(update))
}

pub fn rbac_disabled(facts: &Assessment) -> Option<Finding> {
    let by_arm = facts.managed_cluster.map(|cluster| cluster.rbac_disabled);
    let disabled = by_arm.unwrap_or(facts.diagnostics.rbac_disabled);
    let message = "Kubernetes RBAC is off in this cluster, and AKS issues no bootstrap token to such a cluster.";
    let remedy =
        "RBAC is chosen when a cluster is created. Run Karpenter on a cluster that has it.";
    disabled.then(|| Finding::new(Reason::RbacDisabled, message, remedy))
}

pub fn endpoint_mismatch(facts: &Assessment) -> Option<Finding> {
    let by_arm = facts
        .managed_cluster
        .iter()
        .flat_map(|cluster| &cluster.hosts);
    let known = by_arm.chain(&facts.diagnostics.hosts).collect_vec();
    let is_address = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    // A name and an address may well be the same server, so like is compared with like.
    let known_like = |host| {
        known
            .iter()
            .find(|known| is_address(known) == is_address(host))
    };
    let (host, expected) = facts
        .specs()
        .filter_map(|spec| spec.endpoint_host.as_ref())
        .filter(|host| !known.contains(host))
        .find_map(|host| Some((host, known_like(host)?)))?;
    let message = format!(
        "Karpenter sends new VMs to {host}, but this cluster's API server is {expected}. The address can change when a cluster is stopped and started."
    );
    let remedy = format!(
        "Set CLUSTER_ENDPOINT to https://{expected}:443 in Karpenter's Helm values, and run helm upgrade."
    );
    Some(Finding::new(Reason::EndpointMismatch, message, remedy))
}

pub fn managed_nap(facts: &Assessment) -> Option<Finding> {
    let (message, first) = match evidence_of_nap(facts)? {
        Evidence::Azure => (
            "This cluster uses managed node auto-provisioning (Azure reports it).",
            "",
        ),
        Evidence::Claims => (
            "This cluster seems to use managed node auto-provisioning (there are NodeClaims, and no Karpenter in any namespace).",
            "If you ran Karpenter yourself, it is gone instead: install it again. ",
        ),
    };
    Some(Finding::new(
        Reason::ManagedNap,
        format!("{message} AKS runs that Karpenter, so joinkeeper cannot see or repair its token."),
        format!(
            "{first}If new VMs do not join, follow any error above, or open a support request with the output of `joinkeeper status -o json`."
        ),
    ))
}

pub fn is_managed(facts: &Assessment) -> bool {
    evidence_of_nap(facts).is_some()
}

enum Evidence {
    Azure,
    Claims,
}

fn evidence_of_nap(facts: &Assessment) -> Option<Evidence> {
    let diagnostics = facts.diagnostics;
    let elsewhere = diagnostics.karpenters.as_ref().map(Vec::len);
    if facts.karpenter_found() == Some(true) || elsewhere.is_some_and(|found| found > 0) {
        return None;
    }
    let is_at_work = facts.claims().next().is_some()
        || !diagnostics.unhealthy_pools.is_empty()
        || !diagnostics.deleted_claims.is_empty();
    match facts
        .managed_cluster
        .and_then(|cluster| cluster.auto_provisioning)
    {
        Some(true) => Some(Evidence::Azure),
        // A target Secret shows that Karpenter was self-hosted here, and claims outlast its removal.
        None if is_at_work && elsewhere == Some(0) && facts.target.is_none() => {
            Some(Evidence::Claims)
        }
        _ => None,
    }
}
