//! All that goes by Karpenter's or Azure's wording. Words choose a hint. The first three functions are the exceptions.

use std::sync::LazyLock;

use itertools::Itertools;
use regex_lite::Regex;

use super::input::Input;
use crate::model::text::{clean, pattern, quoted};
use crate::model::{Hearsay, Remark};

static SHORTAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern("(?i)capacity|quota|allocation|unable to allocate|skunotavailable|sku is unavailable")
});

/// Azure has no room or no quota. A VM that fails after Azure has accepted it has no code that says so.
pub fn is_shortage(error: &Remark) -> bool {
    let words = match error.reason.as_str() {
        "OperationNotAllowed"
        | "LaunchFailed"
        | "CreateInstanceFailed"
        | "AsyncProvisioningError" => &error.message,
        code => code,
    };
    SHORTAGE.is_match(words)
}

/// Some refusals, such as those for a volume, come before Karpenter has looked at any pool. They have the same reason.
pub fn is_about_pools(refusal: &Hearsay) -> bool {
    let words = [
        "instance type",
        "did not tolerate",
        "incompatible",
        "topology constraint",
    ];
    is_about_a_limit(refusal) || words.iter().any(|words| refusal.mentions(words))
}

/// A pool with some room left may be too full for this pod, and only Karpenter knows the size that it needs.
pub fn is_about_a_limit(refusal: &Hearsay) -> bool {
    refusal.mentions("limits for nodepool") || refusal.mentions("limits have been exhausted")
}

/// Words in the code or the message of a failed launch, and what to do.
const LAUNCH_HINTS: [(&str, &str); 6] = [
    (
        "VMExtensionProvisioning",
        "The VM's start-up script failed, and its exit code says at which step.",
    ),
    (
        "Authorization",
        "The identity that creates the VMs lacks a right. Grant it the action that Azure names, on that scope.",
    ),
    ("Authentication", CANNOT_LOG_IN),
    ("Credential", CANNOT_LOG_IN),
    ("AADSTS", CANNOT_LOG_IN),
    (
        "Policy",
        "An Azure policy forbids the VM. Give it what the policy asks for, or exempt the node resource group.",
    ),
];
const CANNOT_LOG_IN: &str =
    "Karpenter cannot log in to Azure, so check that its identity exists and has not been changed.";

pub fn for_a_launch(error: &Remark) -> &'static str {
    if is_shortage(error) {
        return "Azure has no capacity or no quota for these sizes. Raise the quota if it is used up, or allow more sizes or zones.";
    }
    let text = error.to_string();
    let hint = LAUNCH_HINTS.iter().find(|(words, _)| text.contains(words));
    hint.map_or(
        "Follow Azure's words. If they are cut off, the Activity log of the node resource group has them whole.",
        |(_, hint)| hint,
    )
}

/// For a Node that has joined and takes no pods. `kubelet` is what that says of it.
pub fn for_a_node(input: &Input, unusable: &Remark, kubelet: Option<&Hearsay>) -> &'static str {
    let lacks_network = kubelet.is_some_and(|it| it.mentions("cni") || it.mentions("etwork"));
    let mut dataplanes = input.specs().map(|it| it.network.dataplane.as_deref());
    let expects_cilium = dataplanes.contains(&Some("cilium"));
    match unusable.reason.as_str() {
        "NodeNotReady" if lacks_network && expects_cilium && input.azure().is_none() => {
            "No network plugin (CNI) runs on it. Karpenter's NETWORK_DATAPLANE is cilium, as set or by default; if this cluster does not use Cilium, set it to azure."
        }
        "NodeNotReady" if lacks_network => {
            "No network plugin (CNI) runs on it. Check that the plugin's DaemonSet covers this node."
        }
        "ResourceNotRegistered" => {
            "Check that the driver and the device plugin run on it. Their DaemonSets must tolerate the NodePool's taints."
        }
        reason if reason.contains("Taint") => {
            "Check that whatever removes that taint runs on it, or take the taint out of the NodePool's startupTaints."
        }
        _ => "Read its conditions and Events.",
    }
}

/// What to add to advice to edit an object, if a tool would undo that.
pub fn at_its_source(owner: Option<&String>) -> String {
    owner.map_or(String::new(), |owner| {
        format!(" It belongs to {owner}, so change it there, or the change is undone.")
    })
}

/// Where AKS runs Karpenter, there is no log to read.
pub fn or_ask_support(input: &Input) -> &'static str {
    if input.is_managed() {
        " AKS runs this Karpenter, so if that does not help, open a support request."
    } else {
        ""
    }
}

/// For the flag `--location`.
pub fn region(input: &Input) -> String {
    let of_specs = input.specs().filter_map(|spec| spec.region.as_ref());
    let of_nodes = input.nodes.all().filter_map(|node| node.region.as_ref());
    let known = of_specs.chain(of_nodes).next();
    known.map_or("REGION".to_owned(), |region| quoted(region))
}

/// The flags that give `az aks` this cluster, with placeholders if neither Azure nor Karpenter has named it.
pub fn az_cluster(input: &Input) -> String {
    let by_azure = input.azure().and_then(|cluster| cluster.name.as_ref());
    match by_azure.or_else(|| input.specs().find_map(|spec| spec.cluster_name.as_ref())) {
        Some(it) => format!(
            "--resource-group {} --name {}",
            quoted(&it.resource_group),
            quoted(&it.name)
        ),
        None => "--resource-group RESOURCE_GROUP --name CLUSTER".to_owned(),
    }
}

/// The command that reads the VM's own logs. Azure returns only the last 4 KiB of what it prints.
pub fn read_the_vm_s_logs(provider_id: &str) -> Option<String> {
    let parts = provider_id
        .strip_prefix("azure:///subscriptions/")?
        .split('/')
        .collect_vec();
    let [subscription, "resourcegroups", group, .., name] = parts[..] else {
        return None;
    };
    let [subscription, group, name] = [subscription, group, name].map(|part| quoted(&clean(part)));
    Some(format!(
        "az vm run-command invoke --subscription {subscription} --resource-group {group} --name {name} \
         --command-id RunShellScript --scripts \
         'journalctl -u kubelet --no-pager | tail -c 2000; tail -c 2000 /var/log/azure/cluster-provision.log'"
    ))
}
