//! Reads that explain a fault. They run beside the loop, and a failure of one holds up no repair.

mod joins;
mod survey;

use std::sync::Arc;

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, ListParams, PostParams};

use super::client::{Client, MOST_OBJECTS, Object};
use super::convert::claims::{self, NodeClaim};
use super::convert::installs;
use super::convert::slim::NODE_POOL;
use super::convert::wiring::is_operator;
use super::observe::karpenter_s;
use super::prove::access_review;
use crate::model::{
    ApiResult, Claim, Diagnostics, DiagnosticsRequest, FailureKind, Inventory, Location, Mode,
    Settings,
};
use joins::Vms;

impl Client {
    /// Adds to a [`survey`](Self::survey) the reads that a pass has asked for.
    pub async fn diagnose(
        &self,
        settings: &Settings,
        request: &DiagnosticsRequest,
        mut found: Diagnostics,
    ) -> Diagnostics {
        let has_suspects = !request.suspects.is_empty();
        let overdue_before = self.now() - settings.join_timeout;
        // Karpenter labels a Node only as it registers it.
        let selector = if has_suspects { "" } else { NODE_POOL };
        let wants_nodes = has_suspects || !request.unusable.is_empty() || request.wants_nodes;
        let (rbac_disabled, operator_runs, karpenters, csrs, nodes) = futures::join!(
            async { request.no_aks_token && self.allows_anything().await },
            only_if(settings.mode == Mode::Status, self.operator_runs(settings)),
            only_if(request.karpenter_missing, self.find_karpenters()),
            only_if(has_suspects, self.kubelet_csrs()),
            only_if(wants_nodes, self.nodes(selector))
        );
        let vms = Vms {
            csrs: csrs.and_then(|read| found.required(read)),
            nodes: nodes.and_then(|read| {
                if has_suspects {
                    found.required(read)
                } else {
                    found.optional(read)
                }
            }),
        };
        let of_each_suspect = request
            .suspects
            .iter()
            .map(|claim| (claim.name.clone(), claim));
        Diagnostics {
            rbac_disabled,
            operator_runs: operator_runs.flatten(),
            karpenters: karpenters.and_then(|read| found.optional(read)),
            stages: of_each_suspect
                .clone()
                .map(|(name, claim)| (name, vms.stage(claim)))
                .collect(),
            unapproved: of_each_suspect
                .filter_map(|(name, claim)| Some((name, vms.unapproved(claim, overdue_before)?)))
                .collect(),
            issued: vms.issued(),
            nodes: vms.node_states(&request.unusable),
            newest_kubelet: vms.nodes.and_then(|nodes| nodes.newest_kubelet),
            ..found
        }
    }

    /// Looks through all Deployments, since a Karpenter may have any labels. The chart does not allow this, because
    /// their settings may hold other people's secrets.
    pub async fn find_karpenters(&self) -> ApiResult<Vec<Location>> {
        self.list(
            &self.all(),
            ListParams::default(),
            MOST_OBJECTS,
            installs::location,
        )
        .await
    }

    /// For `status`, which has no watch.
    pub async fn claims(&self) -> ApiResult<Inventory<Claim>> {
        let keep = |object: NodeClaim| object.metadata.uid.clone().zip(claims::claim(&object));
        Ok(Arc::new(
            self.list_served(claims::versions_of("nodeclaims"), keep)
                .await?
                .into_iter()
                .collect(),
        ))
    }

    /// Lists the newest version that is served. Where Karpenter's CRDs are missing, there are no such objects.
    pub(super) async fn list_served<K, T>(
        &self,
        versions: [ApiResource; 2],
        keep: impl Fn(K) -> Option<T>,
    ) -> ApiResult<Vec<T>>
    where
        K: Object<DynamicType = ApiResource>,
    {
        for version in versions {
            match self
                .list(
                    &self.all_of(&version),
                    ListParams::default(),
                    MOST_OBJECTS,
                    &keep,
                )
                .await
            {
                Err(failure)
                    if matches!(failure.kind, FailureKind::NotFound | FailureKind::NotServed) => {}
                other => return other,
            }
        }
        Ok(Vec::new())
    }

    /// Whether a `joinkeeper run` for this Secret has a running pod, of its own or Karpenter's. `None` if that cannot be seen.
    pub async fn operator_runs(&self, settings: &Settings) -> Option<bool> {
        let runs = |pod: Pod| {
            let (statuses, containers) = (pod.status?.container_statuses?, pod.spec?.containers);
            let operator = containers
                .iter()
                .find(|it| is_operator(it, &settings.namespace, &settings.secret_name))?;
            let state = statuses
                .into_iter()
                .find(|status| status.name == operator.name)?
                .state?;
            (pod.metadata.deletion_timestamp.is_none() && state.running.is_some()).then_some(())
        };
        let (everywhere, beside_karpenter) = (self.all(), self.namespaced(&settings.namespace));
        let labelled = ListParams::default().labels("app.kubernetes.io/name=joinkeeper");
        match futures::join!(
            self.list(&everywhere, labelled, MOST_OBJECTS, runs),
            self.list(&beside_karpenter, karpenter_s(settings), MOST_OBJECTS, runs)
        ) {
            (Ok(found), _) | (_, Ok(found)) if !found.is_empty() => Some(true),
            (Ok(_), Ok(_)) => Some(false),
            _ => None,
        }
    }

    /// Only with RBAC off may a stranger do something that does not exist. An account that is refused it has its answer.
    async fn allows_anything(&self) -> bool {
        let nonsense = ResourceAttributes {
            verb: Some("imagine".to_owned()),
            group: Some("joinkeeper.invalid".to_owned()),
            resource: Some("nothing".to_owned()),
            ..Default::default()
        };
        let (params, mine) = (PostParams::default(), access_review(nonsense.clone()));
        let mine = self.call("", self.all().api.create(&params, &mine)).await;
        if !mine.is_ok_and(|review| review.status.is_some_and(|status| status.allowed)) {
            return false;
        }
        let spec = SubjectAccessReviewSpec {
            user: Some("joinkeeper-stranger".to_owned()),
            resource_attributes: Some(nonsense),
            ..Default::default()
        };
        let stranger = SubjectAccessReview {
            spec,
            ..Default::default()
        };
        let stranger = self
            .call("", self.all().api.create(&params, &stranger))
            .await;
        stranger.is_ok_and(|review| review.status.is_some_and(|status| status.allowed))
    }
}

async fn only_if<T>(wanted: bool, read: impl Future<Output = T>) -> Option<T> {
    if wanted { Some(read.await) } else { None }
}
