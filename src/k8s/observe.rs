//! The reads that make a snapshot.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, Node};

use super::client::Client;
use super::collection::{Collection, Namespaced};
use super::convert::secrets::{self, TOKEN_TYPE};
use super::convert::{nodes, workloads};
use crate::model::{
    ApiResult, Deployment, Failure, FailureKind, Host, Pod, Settings, Snapshot, Target, Tokens,
};

const TOKEN_NAMESPACE: &str = "kube-system";
const MOST_TOKENS: usize = 1000;
const MOST_PODS: usize = 100;
const KARPENTER_LEASE: &str = "karpenter-leader-election";

impl Client {
    /// The Secrets of bootstrap tokens, whole or as their metadata.
    pub(super) fn token_secrets<K: Namespaced>(&self) -> Collection<K> {
        let of_type = format!("type={TOKEN_TYPE}");
        self.namespaced(TOKEN_NAMESPACE).fields(&of_type)
    }

    /// Karpenter's objects of some kind.
    pub(super) fn karpenter_objects<K: Namespaced>(&self, settings: &Settings) -> Collection<K> {
        self.namespaced(&settings.namespace)
            .labels(&settings.selector)
    }

    pub async fn observe(&self, settings: &Settings) -> Snapshot {
        // The target comes first: a record must never be newer than the tokens and pods that it is held against.
        let target = self.target(settings).await;
        if let Err(failure) = &target
            && failure.kind != FailureKind::Forbidden
        {
            return Snapshot::failed(failure);
        }
        let (tokens, mut pods, mut deployments) = futures::join!(
            self.tokens(settings),
            self.pods(settings),
            self.deployments(settings)
        );
        let of_pods = pods.iter_mut().flatten().map(|pod| &mut pod.spec);
        let templates = deployments
            .iter_mut()
            .flatten()
            .map(|deployment| &mut deployment.spec);
        let namespace = &settings.namespace;
        let specs = of_pods.chain(templates).collect();
        let unread_references = self.follow_references(namespace, specs).await;
        let namespace_missing = matches!(target, Ok(None))
            && deployments.iter().all(Vec::is_empty)
            && self.all::<Namespace>().find(namespace).await == Ok(None);
        Snapshot {
            target,
            tokens,
            pods,
            deployments,
            unread_references,
            namespace_missing,
            ..Snapshot::failed(&Failure::pending())
        }
    }

    pub async fn target(&self, settings: &Settings) -> ApiResult<Option<Target>> {
        let secrets = self.namespaced(&settings.namespace);
        let secret = secrets.find(&settings.secret_name).await?;
        Ok(secret.map(|secret| secrets::target(&secret, settings)))
    }

    async fn tokens(&self, settings: &Settings) -> ApiResult<Tokens> {
        let all = self.token_secrets().at_most(MOST_TOKENS);
        let tokens = all.list(|secret| secrets::token(&secret, settings)).await?;
        Ok(tokens.into_iter().map(|it| (it.id.clone(), it)).collect())
    }

    pub(super) async fn pods(&self, settings: &Settings) -> ApiResult<Vec<Pod>> {
        // Ended pods pile up after evictions by the kubelet, and must not count against the limit.
        let pods = self.karpenter_objects(settings).at_most(MOST_PODS);
        let pods = pods.fields("status.phase!=Succeeded,status.phase!=Failed");
        pods.list(|pod| workloads::pod(pod, settings)).await
    }

    async fn deployments(&self, settings: &Settings) -> ApiResult<Vec<Deployment>> {
        let all = self.karpenter_objects(settings).at_most(MOST_PODS);
        all.list(|deployment| workloads::deployment(deployment, settings))
            .await
    }

    /// A list by name needs no right that the watch of Nodes does not.
    pub async fn host(&self, name: &str) -> ApiResult<Option<Host>> {
        let nodes = self.all::<Node>().named(name).at_most(1);
        Ok(nodes.list(Some).await?.pop().map(nodes::host))
    }

    /// The order of restarts is a courtesy, so an unreadable Lease holds nothing up.
    pub async fn leader(&self, settings: &Settings) -> Option<String> {
        let leases = self.namespaced::<Lease>(&settings.namespace);
        let lease = leases.find(KARPENTER_LEASE).await.ok()??;
        Some(lease.spec?.holder_identity?.split('_').next()?.to_owned())
    }
}
