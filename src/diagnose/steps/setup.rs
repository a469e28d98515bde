//! Faults in Karpenter's version and settings, and in the cluster's network. They show before any VM has failed.

use std::net::IpAddr;

use itertools::{Itertools, chain};

use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::hints::at_its_source;
use crate::diagnose::known_faults::faults_with;
use crate::diagnose::pools::State;
use crate::model::text::is_uuid;
use crate::model::{Network, Problem};

/// With `--kubernetes-version`, this is about the cluster after that upgrade too.
pub fn too_old(diagnosis: &Diagnosis) -> Option<Problem> {
    let planned = diagnosis.settings.kubernetes_version;
    let (kubernetes, fault) =
        chain(planned, diagnosis.kubernetes_version()).find_map(|version| {
            let mut faults = faults_with(diagnosis, version);
            Some((version, faults.find(|fault| fault.certain)?))
        })?;
    let message = format!(
        "Karpenter {} cannot start a kubelet of Kubernetes {kubernetes}, so no VM of that version joins. It {} (commit {} of Azure/karpenter-provider-azure).",
        diagnosis.provider_version()?,
        fault.what,
        fault.commit
    );
    let remedy = format!(
        "Upgrade Karpenter, with its CRDs, to {} or later. No token fixes this.",
        fault.fixed_in
    );
    let headline =
        format!("New nodes cannot join with Kubernetes {kubernetes}: Karpenter is too old for it.");
    Some(Problem::new(message, remedy).stops(&headline))
}

pub fn unsupported_network(diagnosis: &Diagnosis) -> Option<Problem> {
    let specs = || diagnosis.specs();
    let has_plugin = |name| specs().any(|it| it.network.plugin.as_deref() == Some(name));
    let has_calico_policy = specs().any(|it| it.network_policy.as_deref() == Some("calico"));
    let by_azure = diagnosis
        .azure()
        .map(|it| it.unsupported_network.join(" and "));
    let nodes_join = diagnosis.some_pool_is(State::Working);
    let (what, witness) = match by_azure.as_deref() {
        Some(what) if !what.is_empty() => (what, "Azure"),
        // Calico as one's own network plugin is allowed; AKS's Calico policy is not. A DaemonSet does not tell which.
        _ if has_plugin("none") => return None,
        _ if has_calico_policy => ("Calico", "Karpenter's NETWORK_POLICY"),
        _ if has_plugin("kubenet") => ("kubenet", "Karpenter's NETWORK_PLUGIN"),
        None if diagnosis.setup.has_calico && !nodes_join => {
            ("Calico", "the DaemonSet calico-node")
        }
        _ => return None,
    };
    let message = format!(
        "The cluster uses {what}, according to {witness}. Karpenter on Azure does not support that, and its VMs may never become ready."
    );
    let remedy = "No token fixes this. Move the cluster to Azure CNI on IPv4, with Cilium if it needs network policy.";
    Some(Problem::new(message, remedy).may_spoil_nodes())
}

pub fn endpoint_mismatch(diagnosis: &Diagnosis) -> Option<Problem> {
    let by_azure = diagnosis
        .azure()
        .into_iter()
        .flat_map(|cluster| &cluster.hosts);
    let known = by_azure.chain(&diagnosis.setup.hosts).collect_vec();
    let endpoints = diagnosis
        .specs()
        .filter_map(|spec| spec.endpoint_host.as_ref());
    let is_address = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    // A name and an address may well be the same server, so like is compared with like.
    let known_like = |host| known.iter().find(|it| is_address(it) == is_address(host));
    let mut unknown = endpoints.filter(|host| !known.contains(host));
    let (host, expected) = unknown.find_map(|host| Some((host, known_like(host)?)))?;
    let message = format!(
        "Karpenter sends new VMs to {host}, but this cluster's API server is {expected}. Its values may be another cluster's."
    );
    let remedy = format!(
        "In Karpenter's values, set CLUSTER_ENDPOINT to https://{expected}:443.{}",
        source(diagnosis)
    );
    Some(Problem::new(message, remedy).may_spoil_nodes())
}

fn source(diagnosis: &Diagnosis) -> String {
    at_its_source(diagnosis.deployments.all().find_map(|it| it.owner.as_ref()))
}

pub fn misconfigured(diagnosis: &Diagnosis) -> Option<Problem> {
    // The Deployment's template comes first, and decides.
    let spec = diagnosis.specs().next()?;
    let of_azure = diagnosis.azure().map(|it| &it.network);
    let mut mistakes = of_azure.map_or(Vec::new(), |it| disagreements(&spec.network, it));
    if let Some(id) = spec.kubelet_client_id.as_ref().filter(|id| !is_uuid(id)) {
        mistakes.push(format!(
            "KUBELET_IDENTITY_CLIENT_ID is \"{id}\", which is no UUID, and a kubelet does not start with that as its label. \
             Set it to identityProfile.kubeletidentity.clientId of `az aks show`."
        ));
    }
    let spoils_nodes = !mistakes.is_empty();
    let mut deployments = diagnosis.deployments.all();
    if let Some(it) = deployments.find(|it| it.replicas > 1 && it.spec.leader_election_off) {
        mistakes.push(format!(
            "Karpenter has {} replicas, and DISABLE_LEADER_ELECTION is true, so each launches its own VMs for the same pods. \
             Set it to \"false\", or run one replica.",
            it.replicas
        ));
    }
    mistakes.first()?;
    let remedy = format!(
        "Change that in Karpenter's controller.env.{}",
        source(diagnosis)
    );
    let mut problem = Problem::new(mistakes.join("\n"), remedy);
    if spoils_nodes {
        problem.remedy += " Nodes made before that keep the fault.";
        problem = problem.may_spoil_nodes();
    }
    Some(problem)
}

fn disagreements(ours: &Network, theirs: &Network) -> Vec<String> {
    let settings = [
        ("NETWORK_PLUGIN", &ours.plugin, &theirs.plugin),
        (
            "NETWORK_PLUGIN_MODE",
            &ours.plugin_mode,
            &theirs.plugin_mode,
        ),
        ("NETWORK_DATAPLANE", &ours.dataplane, &theirs.dataplane),
    ];
    let relevant = match theirs.plugin.as_deref() {
        // That is `UnsupportedNetwork`, whatever Karpenter is told.
        Some("kubenet") => &[],
        Some("azure") => &settings[..],
        _ => &settings[..1],
    };
    let mut mistakes = Vec::new();
    for &(name, ours, theirs) in relevant {
        if let (Some(ours), Some(theirs)) = (ours, theirs) {
            // An empty dataplane is Azure's own.
            let is_azure_s_own =
                name == "NETWORK_DATAPLANE" && ours.is_empty() && theirs == "azure";
            if ours != theirs && !is_azure_s_own {
                mistakes.push(format!(
                    "{name} is \"{ours}\" in Karpenter, as set or by default, so new nodes may get no network. \
                     To agree with what Azure reports, set {name} to \"{theirs}\"."
                ));
            }
        }
    }
    mistakes
}
