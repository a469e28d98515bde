//! The reads that make a snapshot.

use std::collections::BTreeSet;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{self as core, Namespace, Node, Secret};
use kube::api::ListParams;

use super::client::{Client, Collection, named};
use super::convert::secrets::{self, TOKEN_PREFIX, TOKEN_TYPE};
use super::convert::workloads;
use crate::model::{
    ApiResult, Failure, FailureKind, Host, ListMode, Pod, Settings, Snapshot, Target, TokenReads,
    Tokens,
};

pub const TOKEN_NAMESPACE: &str = "kube-system";
const MOST_TOKENS: usize = 1000;
const MOST_PODS: usize = 100;
const KARPENTER_LEASE: &str = "karpenter-leader-election";

pub fn of_token_type() -> ListParams {
    ListParams::default().fields(&format!("type={TOKEN_TYPE}"))
}

pub fn karpenter_s(settings: &Settings) -> ListParams {
    ListParams::default().labels(&settings.selector)
}

impl Client {
    /// `expected` names tokens, besides the published one, about which a cached list must not be believed.
    pub async fn observe(
        &self,
        settings: &Settings,
        mode: ListMode,
        expected: BTreeSet<String>,
    ) -> Snapshot {
        // The target comes first: a record must never be newer than the tokens and pods that it is held against.
        let target = self.target(settings).await;
        if let Err(failure) = &target
            && failure.kind != FailureKind::Forbidden
        {
            return Snapshot::failed(failure);
        }
        let mut ids = BTreeSet::new();
        if mode == ListMode::Cached {
            ids.extend(expected);
            ids.extend(target.iter().flatten().flat_map(Target::token_ids));
        }
        let (tokens, confirmed, mut pods, mut deployments) = futures::join!(
            self.tokens(settings, mode),
            self.tokens_by_id(settings, &ids),
            self.pods(settings),
            self.deployments(settings)
        );
        let of_pods = pods.iter_mut().flatten().map(|pod| &mut pod.spec);
        let templates = deployments
            .iter_mut()
            .flatten()
            .map(|deployment| &mut deployment.spec);
        let unread_references = self
            .follow_references(&settings.namespace, of_pods.chain(templates).collect())
            .await;
        let nothing_there = matches!(target, Ok(None))
            && !deployments.as_ref().is_ok_and(|found| !found.is_empty());
        let namespace_missing = nothing_there
            && matches!(
                self.find(&self.all::<Namespace>(), &settings.namespace)
                    .await,
                Ok(None)
            );
        let mut snapshot = Snapshot {
            target,
            tokens,
            pods,
            deployments,
            unread_references,
            namespace_missing,
            ..Snapshot::failed(&Failure::pending())
        };
        snapshot.confirm(confirmed);
        snapshot
    }

    pub async fn target(&self, settings: &Settings) -> ApiResult<Option<Target>> {
        let secret = self
            .find(&self.namespaced(&settings.namespace), &settings.secret_name)
            .await?;
        Ok(secret.map(|secret| secrets::target(&secret, settings)))
    }

    pub(super) fn token_secrets(&self) -> Collection<Secret> {
        self.namespaced(TOKEN_NAMESPACE)
    }

    pub async fn tokens(&self, settings: &Settings, mode: ListMode) -> ApiResult<Tokens> {
        let params = if mode == ListMode::Cached {
            of_token_type().match_any()
        } else {
            of_token_type()
        };
        let keep =
            |secret| secrets::token(&secret, settings, mode).map(|token| (token.id.clone(), token));
        Ok(self
            .list(&self.token_secrets(), params, MOST_TOKENS, keep)
            .await?
            .into_iter()
            .collect())
    }

    /// Each of these tokens as an uncached read shows it, or `None` where there is none.
    pub async fn tokens_by_id(&self, settings: &Settings, ids: &BTreeSet<String>) -> TokenReads {
        let reads = ids.iter().map(async |id| {
            let secret = self
                .find(&self.token_secrets(), &format!("{TOKEN_PREFIX}{id}"))
                .await?;
            Ok((
                id.clone(),
                secret.and_then(|secret| secrets::token(&secret, settings, ListMode::Consistent)),
            ))
        });
        join_all(reads).await.into_iter().collect()
    }

    pub(super) async fn pods(&self, settings: &Settings) -> ApiResult<Vec<Pod>> {
        // Ended pods pile up after evictions by the kubelet, and must not count against the limit.
        let params = karpenter_s(settings).fields("status.phase!=Succeeded,status.phase!=Failed");
        let keep = |pod: core::Pod| workloads::pod(pod, settings);
        self.list(
            &self.namespaced(&settings.namespace),
            params,
            MOST_PODS,
            keep,
        )
        .await
    }

    async fn deployments(&self, settings: &Settings) -> ApiResult<Vec<crate::model::Deployment>> {
        let keep = |deployment: Deployment| workloads::deployment(deployment, settings);
        self.list(
            &self.namespaced(&settings.namespace),
            karpenter_s(settings),
            MOST_PODS,
            keep,
        )
        .await
    }

    /// A list by name needs no right that the watch of Nodes does not.
    pub async fn host(&self, name: &str) -> ApiResult<Option<Host>> {
        Ok(self
            .list(&self.all::<Node>(), named(name), 1, |node| {
                Some(workloads::host(node))
            })
            .await?
            .pop())
    }

    /// The order of restarts is a courtesy, so an unreadable Lease holds nothing up.
    pub async fn leader(&self, settings: &Settings) -> Option<String> {
        let lease: Lease = self
            .find(&self.namespaced(&settings.namespace), KARPENTER_LEASE)
            .await
            .ok()??;
        Some(lease.spec?.holder_identity?.split('_').next()?.to_owned())
    }
}
