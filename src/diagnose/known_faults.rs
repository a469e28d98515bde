//! The Kubernetes versions that older releases of Karpenter's Azure provider cannot start a kubelet of.

use super::input::Input;
use crate::model::Version;

/// The table has been checked up to this Kubernetes version, against the kubelet flags in the provider's source.
pub const NEWEST_KNOWN: Version = Version::minor(1, 37);

pub struct KnownFault {
    /// It bears on this Kubernetes version, and on all later ones.
    pub kubernetes: Version,
    pub fixed_in: Version,
    /// Every VM fails. Otherwise only some do, and the fault is named only when VMs are stuck.
    pub certain: bool,
    /// What the provider does.
    pub what: &'static str,
    /// The commit that fixed it, in Azure/karpenter-provider-azure.
    pub commit: &'static str,
}

const KNOWN_FAULTS: [KnownFault; 3] = [
    KnownFault {
        kubernetes: Version::minor(1, 34),
        fixed_in: Version::patch(1, 6, 6),
        certain: true,
        what: "passes the kubelet a flag that Kubernetes 1.34 removed",
        commit: "88fbdd79",
    },
    KnownFault {
        kubernetes: Version::minor(1, 35),
        fixed_in: Version::patch(1, 10, 0),
        certain: true,
        what: "passes the kubelet a flag that Kubernetes 1.35 removed",
        commit: "3fb973dd",
    },
    KnownFault {
        kubernetes: Version::minor(1, 34),
        fixed_in: Version::patch(1, 13, 1),
        certain: false,
        what: "cannot download a kubelet that is not already on the image",
        commit: "f54ac889",
    },
];

/// The faults that this Karpenter has with that Kubernetes, the one with the latest fix first.
pub fn faults_with(
    input: &Input,
    kubernetes: Version,
) -> impl Iterator<Item = &'static KnownFault> {
    let aks_bootstraps = input.specs().all(|spec| spec.aks_bootstraps);
    let provider = input.provider_version().filter(|_| !aks_bootstraps);
    // A real node outranks the table: this may be a backport, or a build with a version of its own.
    let of_karpenter = input.nodes.all().filter(|node| node.pool.is_some());
    let newest_kubelet = of_karpenter.filter_map(|node| node.kubelet).max();
    KNOWN_FAULTS.iter().rev().filter(move |fault| {
        let is_disproved = fault.certain && newest_kubelet >= Some(fault.kubernetes);
        let has_it = provider.is_some_and(|version| version < fault.fixed_in);
        has_it && kubernetes >= fault.kubernetes && !is_disproved
    })
}
