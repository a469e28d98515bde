//! Faults in Karpenter's version and settings, and in the cluster's network. They show before any VM has failed.

use std::net::IpAddr;

use itertools::{Itertools, chain};

use crate::diagnose::hints::at_its_source;
use crate::diagnose::input::Input;
use crate::diagnose::known_faults::faults_with;
use crate::diagnose::pools::State;
use crate::diagnose::workloads::Diagnosis;
use crate::model::text::is_uuid;
use crate::model::{KarpenterSpec, Network, Problem};

/// With `--kubernetes-version`, this is about the cluster after that upgrade too.
pub fn too_old(input: &Input) -> Option<Problem> {
    let mut versions = chain(
        input.settings.kubernetes_version,
        input.kubernetes_version(),
    );
    let (kubernetes, fault) = versions.find_map(|version| {
        let fault = faults_with(input, version)
            .into_iter()
            .find(|fault| fault.certain)?;
        Some((version, fault))
    })?;
    let message = format!(
        "Karpenter {} cannot start a kubelet of Kubernetes {kubernetes}, so no VM of that version joins. It {} ({}).",
        input.provider_version()?,
        fault.what,
        fault.source()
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
    let is = |setting: &Option<String>, value: &str| setting.as_deref() == Some(value);
    let has_plugin = |name| diagnosis.specs().any(|spec| is(&spec.network.plugin, name));
    let by_azure = diagnosis
        .azure()
        .map(|cluster| cluster.unsupported_network.join(" and "));
    let nodes_join = diagnosis
        .judged
        .iter()
        .any(|pool| pool.state == State::Working);
    let (what, witness) = match by_azure.as_deref() {
        Some(what) if !what.is_empty() => (what, "Azure"),
        // Calico as one's own network plugin is allowed; AKS's Calico policy is not. A DaemonSet does not tell which.
        _ if has_plugin("none") => return None,
        _ if diagnosis
            .specs()
            .any(|spec| is(&spec.network_policy, "calico")) =>
        {
            ("Calico", "Karpenter's NETWORK_POLICY")
        }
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

pub fn endpoint_mismatch(input: &Input) -> Option<Problem> {
    let by_azure = input.azure().into_iter().flat_map(|cluster| &cluster.hosts);
    let known = by_azure.chain(&input.setup.hosts).collect_vec();
    let endpoints = input.specs().filter_map(|spec| spec.endpoint_host.as_ref());
    let is_address = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    // A name and an address may well be the same server, so like is compared with like.
    let known_like = |host| {
        known
            .iter()
            .find(|known| is_address(known) == is_address(host))
    };
    let mut unknown = endpoints.filter(|host| !known.contains(host));
    let (host, expected) = unknown.find_map(|host| Some((host, known_like(host)?)))?;
    let message = format!(
        "Karpenter sends new VMs to {host}, but this cluster's API server is {expected}. Its values may be another cluster's."
    );
    let remedy = format!(
        "In Karpenter's values, set CLUSTER_ENDPOINT to https://{expected}:443.{}",
        source(input)
    );
    Some(Problem::new(message, remedy).may_spoil_nodes())
}

fn source(input: &Input) -> String {
    at_its_source(input.deployments.all().find_map(|it| it.owner.as_ref()))
}

pub fn misconfigured(input: &Input) -> Option<Problem> {
    // The Deployment's template comes first, and decides.
    let spec = input.specs().next()?;
    let of_network = input
        .azure()
        .map(|cluster| disagreements(&spec.network, &cluster.network));
    let of_nodes = chain(bad_client_id(spec), of_network.into_iter().flatten()).collect_vec();
    let spoils_nodes = !of_nodes.is_empty();
    let mistakes = chain(of_nodes, several_leaders(input));
    let (faults, changes): (Vec<_>, Vec<_>) = mistakes.map(|it| (it.fault, it.change)).unzip();
    faults.first()?;
    let remedy = format!(
        "In Karpenter's controller.env, set {}.{}",
        changes.join(", and "),
        source(input)
    );
    Some(if spoils_nodes {
        Problem::new(
            faults.join("\n"),
            remedy + " Nodes made before that keep the fault.",
        )
        .may_spoil_nodes()
    } else {
        Problem::new(faults.join("\n"), remedy)
    })
}

fn several_leaders(input: &Input) -> Option<Mistake> {
    let mut deployments = input.deployments.all();
    let replicas = deployments
        .find(|it| it.replicas > 1 && it.spec.leader_election_off)?
        .replicas;
    Some(Mistake {
        fault: format!(
            "Karpenter has {replicas} replicas, and DISABLE_LEADER_ELECTION is true. All of them are active, so each launches its own VMs for the same pods."
        ),
        change: "DISABLE_LEADER_ELECTION to \"false\" (or run one replica)".to_owned(),
    })
}

struct Mistake {
    fault: String,
    /// The variable, and what to set it to.
    change: String,
}

fn bad_client_id(spec: &KarpenterSpec) -> Option<Mistake> {
    let id = spec.kubelet_client_id.as_ref()?;
    (!is_uuid(id)).then(|| Mistake {
        fault: format!(
            "KUBELET_IDENTITY_CLIENT_ID is \"{id}\", which is no UUID. It becomes a label of each \
             node, and the kubelet does not start with one that is not valid."
        ),
        change: "KUBELET_IDENTITY_CLIENT_ID to the kubelet identity's client id, which `az aks \
                 show` has as identityProfile.kubeletidentity.clientId"
            .to_owned(),
    })
}

fn disagreements(karpenter: &Network, cluster: &Network) -> Vec<Mistake> {
    let mut settings = vec![("NETWORK_PLUGIN", &karpenter.plugin, &cluster.plugin)];
    match cluster.plugin.as_deref() {
        // That is `UnsupportedNetwork`, whatever Karpenter is told.
        Some("kubenet") => return Vec::new(),
        Some("azure") => settings.extend([
            (
                "NETWORK_PLUGIN_MODE",
                &karpenter.plugin_mode,
                &cluster.plugin_mode,
            ),
            (
                "NETWORK_DATAPLANE",
                &karpenter.dataplane,
                &cluster.dataplane,
            ),
        ]),
        _ => {}
    }
    let disagreement = |(name, ours, theirs): (&str, &Option<String>, &Option<String>)| {
        let (ours, theirs) = (ours.as_ref()?, theirs.as_ref()?);
        // An empty dataplane is Azure's own.
        let agree =
            ours == theirs || (name == "NETWORK_DATAPLANE" && ours.is_empty() && theirs == "azure");
        (!agree).then(|| Mistake {
            fault: format!(
                "{name} is \"{ours}\" in Karpenter, as set or by default, but Azure reports \
                 \"{theirs}\" for the cluster. New nodes may get no network."
            ),
            change: format!("{name} to \"{theirs}\""),
        })
    };
    settings.into_iter().filter_map(disagreement).collect()
}
