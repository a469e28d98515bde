//! The one way in which each kind is read, and the lists with which a command does what the operator's watches do.

use futures::{StreamExt, stream};
use itertools::Itertools;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1 as core;
use kube::api::PartialObjectMeta;
use kube::config::Kubeconfig;

use super::client::Client;
use super::collection::Collection;
use super::convert::{claims, events, nodes, pending, pools, requests};
use super::source::{Raw, Source};
use crate::model::text::host_of;
use crate::model::{
    Claim, Event, Failure, Inventory, JoinRequest, Listed, Node, NodeClass, Objects, PendingPod,
    PodState, Pool, PoolNode, Setup,
};

/// How much is kept of a tenant's text, for each of thousands of objects.
pub const BRIEF: usize = 800;
/// The same where there are few.
pub const WHOLE: usize = 16_000;
const MOST_PODS_IN_A_NAMESPACE: usize = 5000;
/// Each list of Events scans etcd, so a command reads those of this many namespaces at most.
const MOST_NAMESPACES: usize = 24;

impl Client {
    /// Newest version first.
    fn custom(&self, group: &str, versions: [&str; 2], plural: &str) -> [Collection<Raw>; 2] {
        versions.map(|version| self.raw_at(group, version, plural, None))
    }

    pub(super) fn claims(&self) -> Source<Claim> {
        Source::new(
            self.custom("karpenter.sh", ["v1", "v1beta1"], "nodeclaims"),
            claims::claim,
        )
    }

    pub(super) fn pools(&self) -> Source<Pool> {
        Source::new(
            self.custom("karpenter.sh", ["v1", "v1beta1"], "nodepools"),
            pools::pool,
        )
    }

    pub(super) fn classes(&self) -> Source<NodeClass> {
        let versions = ["v1beta1", "v1alpha2"];
        Source::new(
            self.custom("karpenter.azure.com", versions, "aksnodeclasses"),
            pools::class,
        )
    }

    /// The requests for the certificate with which a kubelet logs in.
    pub fn requests(&self) -> Source<JoinRequest> {
        let all = self.raw::<CertificateSigningRequest>(None);
        let of_kubelets = all.fields("spec.signerName=kubernetes.io/kube-apiserver-client-kubelet");
        Source::new([of_kubelets], requests::join_request)
    }

    /// A list by name needs no right that the watch does not.
    pub(super) fn nodes(&self, name: Option<&str>) -> Source<Node> {
        let all = self.raw::<core::Node>(None);
        Source::new([name.into_iter().fold(all, Collection::named)], nodes::node)
    }

    pub(super) fn pool_nodes(&self) -> Source<PoolNode> {
        let all = self.raw::<core::Node>(None);
        Source::new([all.labels(&nodes::of_agent_pools())], nodes::pool_node)
    }

    pub(super) fn pending_pods(
        &self,
        namespace: Option<&str>,
        longest: usize,
    ) -> Source<PendingPod> {
        let pods = self.raw::<core::Pod>(namespace);
        Source::new([pods.fields("status.phase=Pending")], move |pod| {
            pending::pod(&pod, longest)
        })
        .at_most_in_a_namespace(MOST_PODS_IN_A_NAMESPACE)
    }

    pub(super) fn events(
        &self,
        namespace: Option<&str>,
        which: &str,
        longest: usize,
    ) -> Source<Event> {
        let all = self.raw::<core::Event>(namespace);
        Source::new([all.fields(which)], move |event| {
            Some(events::event(event, longest))
        })
        .at_most_in_a_namespace(MOST_PODS_IN_A_NAMESPACE * 2)
    }

    /// The Events of a kind that has no namespace are put in `default`.
    pub(super) fn cluster_events(&self) -> Source<Event> {
        let all = self.raw::<core::Event>(Some("default"));
        let warnings = all.fields("source=karpenter,involvedObject.namespace=,type=Warning");
        Source::new([warnings], events::of_a_claim_or_pool)
    }

    /// Karpenter's, and the cluster autoscaler's, of which only the time matters.
    pub(super) fn pod_events(&self, namespace: Option<&str>, longest: usize) -> [Source<Event>; 2] {
        [
            self.events(
                namespace,
                "source=karpenter,involvedObject.kind=Pod",
                longest,
            ),
            self.events(namespace, "source!=karpenter,reason=TriggeredScaleUp", 0),
        ]
    }

    /// All but Karpenter's own pods and Deployment. With a namespace, only its pods are read, and they are read whole.
    pub async fn objects(&self, namespace: Option<&str>) -> Objects {
        let longest = if namespace.is_some() { WHOLE } else { BRIEF };
        let pods_and_events = async {
            let pods = self.pending_pods(namespace, longest).list().await;
            (self.events_of(&pods, longest).await, pods)
        };
        let (pools, classes, claims, requests, nodes, cluster_events, (pod_events, pods), setup) = futures::join!(
            self.pools().list(),
            self.classes().list(),
            self.claims().list(),
            self.requests().list(),
            self.nodes(None).list(),
            self.cluster_events().list(),
            pods_and_events,
            self.setup()
        );
        Objects {
            pools,
            classes,
            claims,
            requests,
            nodes,
            cluster_events,
            pods,
            pod_events,
            setup,
            ..Objects::default()
        }
    }

    /// Lists only the namespaces in which pods wait for a node, those with the longest wait first.
    async fn events_of(&self, pods: &Listed<PendingPod>, longest: usize) -> Listed<Event> {
        let waiting = pods
            .all()
            .filter(|pod| pod.state == PodState::Unschedulable);
        let oldest_first = waiting.sorted_by_key(|pod| pod.since);
        let namespaces = oldest_first
            .map(|pod| &pod.workload.namespace)
            .unique()
            .collect_vec();
        let mut found = Listed::from(Ok(Inventory::default()));
        let why = format!(
            "pods wait in {} namespaces, of which {MOST_NAMESPACES} were read",
            namespaces.len()
        );
        for &unread in namespaces.iter().skip(MOST_NAMESPACES) {
            let failure = Failure::unavailable("list all events", &why);
            found.left_out.insert(Some(unread.clone()), failure);
        }
        let read = namespaces.into_iter().take(MOST_NAMESPACES);
        let sources = read.flat_map(|namespace| self.pod_events(Some(namespace), longest));
        let lists = stream::iter(sources).map(Source::list);
        let lists: Vec<_> = lists.buffer_unordered(MOST_NAMESPACES).collect().await;
        lists.into_iter().fold(found, Listed::and)
    }

    pub async fn setup(&self) -> Setup {
        let version = self.call("get /version", None, self.kube.apiserver_version());
        let calico = self
            .all::<PartialObjectMeta<DaemonSet>>()
            .named("calico-node");
        let (version, hosts, calico) = futures::join!(version, self.api_hosts(), calico.list(Some));
        Setup {
            server_version: version.ok().and_then(|info| info.git_version.parse().ok()),
            hosts: hosts.unwrap_or_default(),
            has_calico: calico.is_ok_and(|found| !found.is_empty()),
        }
    }

    async fn api_hosts(&self) -> Option<Vec<String>> {
        let public = self.namespaced::<core::ConfigMap>("kube-public");
        let info = public.find("cluster-info").await.ok()??;
        let clusters = Kubeconfig::from_yaml(info.data?.get("kubeconfig")?)
            .ok()?
            .clusters;
        let hosts = clusters
            .into_iter()
            .filter_map(|named| host_of(&named.cluster?.server?));
        Some(hosts.take(8).collect())
    }
}
