//! Ways in which the cluster itself keeps Karpenter's VMs out.

use std::net::IpAddr;

use super::{Evidence, Finding, Reason};
use crate::snapshot::MIXED_BACKEND_POOL;
use crate::view::View;

const AZ_CLUSTER: &str = "--resource-group RESOURCE_GROUP --name CLUSTER";

pub fn unsupported_network(view: View) -> Option<Finding> {
    let around = &view.snapshot.surroundings;
    let is = |setting: &Option<String>, value: &str| {
        setting.as_ref().is_some_and(|setting| setting.eq_ignore_ascii_case(value))
    };
    let (what, witness) = match around.managed_cluster.as_ref() {
        Some(cluster) if !cluster.unsupported_network.is_empty() => {
            (cluster.unsupported_network.join(" and "), "Azure")
        }
        _ if view.templates().any(|template| is(&template.network_policy, "calico")) => {
            ("Calico".to_owned(), "Karpenter's NETWORK_POLICY")
        }
        _ if view.templates().any(|template| is(&template.network_plugin, "kubenet")) => {
            ("kubenet".to_owned(), "Karpenter's NETWORK_PLUGIN")
        }
        None if around.inquiry.calico => ("Calico".to_owned(), "the DaemonSet calico-node"),
        _ => return None,
    };
    Some(Finding::new(
        Reason::UnsupportedNetwork,
        format!(
            "The cluster uses {what}, according to {witness}. Karpenter on Azure does not support that, and its VMs may never become ready."
        ),
        "No token fixes this. Move the cluster to Azure CNI on IPv4, with Cilium if it needs network policy.",
    ))
}

pub fn ip_based_backend_pool(view: View, evidence: &Evidence) -> Option<Finding> {
    let by_arm =
        view.snapshot.surroundings.managed_cluster.as_ref().is_some_and(|cluster| cluster.ip_based_backend_pool);
    let finding = Finding::new(
        Reason::IpBasedBackendPool,
        "The load balancer's backend pool type is nodeIP. Karpenter cannot add its VMs to such a pool, and Azure's error may name something unrelated.",
        "Change the type:",
    );
    let change = format!("az aks update {AZ_CLUSTER} --load-balancer-backend-pool-type nodeIPConfiguration");
    (by_arm || evidence.has_launch_code(MIXED_BACKEND_POOL)).then(|| finding.run(change))
}

pub fn rbac_disabled(view: View) -> Option<Finding> {
    let around = &view.snapshot.surroundings;
    let disabled =
        around.managed_cluster.as_ref().map_or(around.inquiry.rbac_disabled, |cluster| cluster.rbac_disabled);
    disabled.then(|| {
        Finding::new(
            Reason::RbacDisabled,
            "Kubernetes RBAC is off in this cluster, and AKS issues no bootstrap token to such a cluster.",
            "RBAC is chosen when a cluster is created. Run Karpenter on a cluster that has it.",
        )
    })
}

pub fn endpoint_mismatch(view: View) -> Option<Finding> {
    let around = &view.snapshot.surroundings;
    let known: Vec<_> =
        around.managed_cluster.iter().flat_map(|cluster| &cluster.hosts).chain(&around.inquiry.hosts).collect();
    let is_address = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    view.templates().find_map(|template| {
        let host = template.endpoint_host.clone()?;
        // A name and an address may well be the same server.
        let expected = known.iter().find(|known| is_address(known) == is_address(&host))?;
        known.iter().all(|known| **known != host).then(|| {
            Finding::new(
                Reason::EndpointMismatch,
                format!("Karpenter sends new VMs to {host}, but this cluster's API server is {expected}. The address can change when a cluster is stopped and started."),
                format!("Set CLUSTER_ENDPOINT to https://{expected}:443 in Karpenter's Helm values, and run helm upgrade."),
            )
        })
    })
}

pub fn managed_nap(view: View) -> Option<Finding> {
    let around = &view.snapshot.surroundings;
    let by_arm = around.managed_cluster.as_ref().and_then(|cluster| cluster.auto_provisioning);
    let has_claims = around.claims().next().is_some() || !around.inquiry.unhealthy_pools.is_empty();
    let evidence = match by_arm {
        _ if view.karpenter_found() == Some(true) => return None,
        Some(true) => "Azure reports it".to_owned(),
        None if has_claims && view.karpenter_found() == Some(false) => {
            format!(
                "there are NodeClaims, but no Karpenter in namespace {}; if yours runs elsewhere, pass --namespace",
                view.settings.namespace
            )
        }
        _ => return None,
    };
    let finding = Finding::new(
        Reason::ManagedNap,
        format!(
            "This cluster uses managed node auto-provisioning ({evidence}). AKS runs that Karpenter, so joinkeeper cannot see or repair its token."
        ),
        "If new VMs do not join, an update with no changes makes AKS apply the token again:",
    );
    Some(finding.run(format!("az aks update {AZ_CLUSTER} --yes")))
}
