use std::sync::Arc;

use super::*;
use crate::model::ManagedCluster;
use crate::scene::{START, Scene, claim};

fn arm(scene: &mut Scene) -> &mut ManagedCluster {
    Arc::make_mut(scene.background.managed_cluster.get_or_insert_default())
}

fn node_joined(scene: &mut Scene) {
    scene.set_claims([claim("vm", START).registered_at(START)]);
}

fn endpoint(scene: &mut Scene, configured: &'static str, known: &[&str]) {
    set_specs(scene, |spec| spec.endpoint_host = Some(configured.into()));
    scene.objects.setup.hosts = known.iter().map(|&host| host.to_owned()).collect();
}

#[test]
#[rustfmt::skip]
fn of_the_cluster() {
    check(healthy, &[
        ("IPv6 in ARM",
            |s| arm(s).facts.unsupported_network = vec!["IPv6".into()],
            Unknown, &["UnsupportedNetwork"], "IPv6, according to Azure"),
        ("Calico in Karpenter's settings",
            |s| set_specs(s, |it| it.network_policy = Some("calico".into())),
            Unknown, &["UnsupportedNetwork"], "NETWORK_POLICY"),
        ("kubenet in Karpenter's settings",
            |s| set_specs(s, |it| it.network.plugin = Some("kubenet".into())),
            Unknown, &["UnsupportedNetwork"], "NETWORK_PLUGIN"),
        ("Calico in the cluster",
            |s| s.objects.setup.has_calico = true,
            Unknown, &["UnsupportedNetwork"], "calico-node"),
        ("ARM overrules the evidence",
            |s| { s.objects.setup.has_calico = true; s.lookups.rbac_disabled = true; arm(s); },
            Yes, &[], NOTHING),
        ("RBAC disabled",
            |s| s.lookups.rbac_disabled = true,
            Yes, &["RbacDisabled"], "RBAC is off"),
        ("IP-based backend pool",
            |s| arm(s).facts.ip_based_backend_pool = true,
            Unknown, &["IpBasedBackendPool"], "nodeIPConfiguration"),
        ("endpoint is not the cluster's",
            |s| endpoint(s, "old.test", &["10.0.0.1", "new.test"]),
            Unknown, &["EndpointMismatch"], "https://new.test:443"),
        ("endpoint is one of the cluster's",
            |s| endpoint(s, "old.test", &["new.test", "old.test"]),
            Yes, &[], NOTHING),
        ("cluster known only by address",
            |s| endpoint(s, "old.test", &["10.0.0.1"]),
            Yes, &[], NOTHING),
        ("auto-provisioning beside Karpenter",
            |s| arm(s).facts.auto_provisioning = Some(true),
            Yes, &[], NOTHING),
        ("auto-provisioning with no Karpenter",
            |s| { arm(s).facts.auto_provisioning = Some(true); remove_karpenter(s) },
            Unknown, &["ManagedNap"], "as Azure reports"),
        ("claims, and the Secret of a Karpenter that was removed",
            |s| { node_joined(s); remove_karpenter(s); s.lookups.karpenters = Some(Vec::new()) },
            Unknown, &["KarpenterNotFound"], "Nor does Karpenter run anywhere else"),
        ("claims, and no right to look for Karpenter",
            |s| { node_joined(s); remove_karpenter(s) },
            Unknown, &["KarpenterNotFound"], "karpenter.namespace"),
        ("IP-based backend pool, and nodes join",
            |s| { arm(s).facts.ip_based_backend_pool = true; node_joined(s) },
            Yes, &[], NOTHING),
        ("IP-based backend pool, and a launch that lacks a right",
            |s| { arm(s).facts.ip_based_backend_pool = true; s.set_claims([claim("vm", START).refused("AuthorizationFailed")]) },
            No, &["LaunchFailed"], "lacks a right"),
        ("Calico, and nodes join",
            |s| { s.objects.setup.has_calico = true; node_joined(s) },
            Yes, &[], NOTHING),
        ("Calico as one's own network plugin",
            |s| { s.objects.setup.has_calico = true; set_specs(s, |it| it.network.plugin = Some("none".into())) },
            Yes, &[], NOTHING),
    ]);
}
