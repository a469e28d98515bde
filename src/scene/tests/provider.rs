use std::sync::Arc;

use super::*;
use crate::model::{ClusterFacts, ManagedCluster, Network};
use crate::scene::Scene;

fn versions(scene: &mut Scene, provider: &str, kubernetes: &str) {
    set_specs(scene, |spec| spec.version = provider.parse().ok());
    scene.objects.setup.server_version = kubernetes.parse().ok();
}

fn networks(scene: &mut Scene, karpenter: [&str; 3], cluster: [&str; 3]) {
    let network = |settings: [&str; 3]| {
        let [plugin, plugin_mode, dataplane] = settings.map(|value| Some(value.to_owned()));
        Network {
            plugin,
            plugin_mode,
            dataplane,
        }
    };
    set_specs(scene, |spec| spec.network = network(karpenter));
    scene.background.managed_cluster = Some(Arc::new(ManagedCluster {
        facts: ClusterFacts {
            network: network(cluster),
            ..ClusterFacts::default()
        },
        ..ManagedCluster::default()
    }));
}

#[test]
#[rustfmt::skip]
fn of_the_provider() {
    check(healthy, &[
        ("old, with an old Kubernetes", |s| versions(s, "1.6.5", "1.33.9"), Yes, &[], NOTHING),
        ("one release too old", |s| versions(s, "1.6.5", "1.34.0"), No, &["KarpenterTooOld"], "to 1.6.6 or later"),
        ("just new enough", |s| versions(s, "1.6.6", "1.34.0"), Yes, &[], NOTHING),
        ("too old twice over", |s| versions(s, "1.6.5", "1.35.0"), No, &["KarpenterTooOld"], "to 1.10.0 or later"),
        ("too old for a later Kubernetes too", |s| versions(s, "1.9.9", "1.36.1"), No, &["KarpenterTooOld"], "to 1.10.0 or later"),
        ("a fault that only may apply", |s| versions(s, "1.13.0", "1.35.5"), Yes, &[], NOTHING),
        ("an unknown version", |s| versions(s, "dev", "1.35.0"), Yes, &[], NOTHING),
        ("a node of that version has joined all the same",
            |s| { versions(s, "1.0.3", "1.34.1"); s.node("aks-vm").kubelet = "v1.34.1".parse().ok() },
            Yes, &[], NOTHING),
        ("only older nodes have",
            |s| { versions(s, "1.0.3", "1.34.1"); s.node("aks-vm").kubelet = "v1.33.9".parse().ok() },
            No, &["KarpenterTooOld"], "to 1.6.6 or later"),
        ("AKS writes the start-up script",
            |s| { versions(s, "1.6.5", "1.34.0"); set_specs(s, |it| it.aks_bootstraps = true) },
            Yes, &[], NOTHING),
        ("a client id that is a UUID",
            |s| set_specs(s, |it| it.kubelet_client_id = Some("0123abcd-0000-0000-0000-00000000ABCD".into())),
            Yes, &[], NOTHING),
        ("node subnet, with the default mode",
            |s| networks(s, ["azure", "overlay", "cilium"], ["azure", "", "cilium"]),
            Unknown, &["KarpenterMisconfigured"], "set NETWORK_PLUGIN_MODE to \"\"."),
        ("an empty dataplane",
            |s| networks(s, ["azure", "", ""], ["azure", "", "azure"]),
            Yes, &[], NOTHING),
        ("one's own plugin, of which Karpenter is not told",
            |s| networks(s, ["azure", "overlay", "cilium"], ["none", "", "azure"]),
            Unknown, &["KarpenterMisconfigured"], "set NETWORK_PLUGIN to \"none\"."),
    ]);
}
