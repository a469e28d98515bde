//! Reads that explain a fault. They run beside the loop, and a failure of one holds up no repair.

mod events;
mod inquiry;
mod inventories;
mod survey;
mod vms;

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::core::PartialObjectMeta;

use super::client::Client;
use super::convert::wiring::is_operator;
use super::convert::{created, installs};
use super::prove::access_review;
use crate::model::text::host_of;
use crate::model::time::Time;
use crate::model::{ApiResult, Evidence, Location, Mode, Questions, Release, Settings, Vms};

const POLICY_DELAY: Duration = Duration::from_secs(5);

impl Client {
    /// One round of reads. Over a slow link each round shows, so all are made at once.
    pub async fn gather(&self, settings: &Settings, questions: Questions) -> Evidence {
        let is_operator = settings.mode == Mode::Operator;
        let (
            mut found,
            unconfined,
            rbac_disabled,
            operator_runs,
            karpenters,
            csrs,
            nodes,
            inquiry,
            released_at,
        ) = futures::join!(
            self.survey(&questions.waiting),
            only_if(
                is_operator && settings.admission_policy,
                self.is_unconfined(settings)
            ),
            only_if(questions.no_aks_token, self.allows_anything()),
            only_if(!is_operator, self.operator_runs(settings)),
            only_if(questions.karpenter_missing, self.find_karpenters(None)),
            only_if(questions.vms, self.kubelet_csrs()),
            only_if(questions.vms, self.nodes()),
            only_if(!questions.doubts.is_empty(), self.inquire(questions.doubts)),
            self.released_at(questions.release.as_ref())
        );
        Evidence {
            rbac_disabled: rbac_disabled.unwrap_or_default(),
            operator_runs: operator_runs.flatten(),
            karpenters: karpenters.and_then(|read| match read {
                // The chart does not grant this read.
                Err(failure) if is_operator && failure.is_denial() => None,
                read => found.noted(read),
            }),
            unconfined: unconfined
                .and_then(|tried| found.noted(tried))
                .unwrap_or_default(),
            vms: csrs.zip(nodes).map(|(csrs, nodes)| Vms {
                csrs: found.noted(csrs),
                nodes: found.noted(nodes),
            }),
            inquiry: inquiry
                .and_then(|read| found.noted(read))
                .unwrap_or_default(),
            released_at: found.noted(released_at).flatten(),
            own_host: host_of(&self.server),
            ..found
        }
    }

    /// Looks through all Deployments, since a Karpenter may have any labels. The chart does not allow this, because
    /// their settings may hold other people's secrets.
    pub async fn find_karpenters(&self, namespace: Option<&str>) -> ApiResult<Vec<Location>> {
        let deployments = namespace.map_or_else(|| self.all(), |name| self.namespaced(name));
        deployments.list(installs::location).await
    }

    /// Helm keeps each revision in a Secret. Only the metadata is read.
    async fn released_at(&self, release: Option<&Release>) -> ApiResult<Option<Time>> {
        let Some(Release {
            name, namespace, ..
        }) = release
        else {
            return Ok(None);
        };
        let revisions = self
            .namespaced::<PartialObjectMeta<Secret>>(namespace)
            .labels(&format!("owner=helm,status=deployed,name={name}"));
        let times: Vec<_> = revisions
            .list(|revision| Some(created(&revision.metadata)))
            .await?;
        Ok(times.into_iter().max())
    }

    /// Whether a `joinkeeper run` for this Secret has a running pod, of its own or Karpenter's. `None` if that cannot be seen.
    pub async fn operator_runs(&self, settings: &Settings) -> Option<bool> {
        let runs = |pod: Pod| {
            let (statuses, containers) = (pod.status?.container_statuses?, pod.spec?.containers);
            let (namespace, secret) = (&settings.namespace, &settings.secret_name);
            let operator = containers
                .iter()
                .find(|container| is_operator(container, namespace, secret))?;
            let status = statuses
                .into_iter()
                .find(|status| status.name == operator.name)?;
            (pod.metadata.deletion_timestamp.is_none() && status.state?.running.is_some())
                .then_some(())
        };
        let labelled = self.all().labels("app.kubernetes.io/name=joinkeeper");
        let sidecars = self.karpenter_objects(settings);
        match futures::join!(labelled.list::<_, Vec<_>>(runs), sidecars.list(runs)) {
            (Ok(found), _) | (_, Ok(found)) if !found.is_empty() => Some(true),
            (Ok(_), Ok(_)) => Some(false),
            _ => None,
        }
    }

    /// Whether this account may create a Secret that is none of its own. A new policy takes a moment to apply, so
    /// that is tried twice.
    async fn is_unconfined(&self, settings: &Settings) -> ApiResult<bool> {
        if !self.may_create_any_secret(settings).await? {
            return Ok(false);
        }
        tokio::time::sleep(POLICY_DELAY.min(settings.recheck())).await;
        self.may_create_any_secret(settings).await
    }

    /// Only with RBAC off may a stranger do something that does not exist. An account that is refused it has its answer.
    async fn allows_anything(&self) -> bool {
        let nonsense = ResourceAttributes {
            verb: Some("imagine".to_owned()),
            group: Some("joinkeeper.invalid".to_owned()),
            resource: Some("nothing".to_owned()),
            ..Default::default()
        };
        let mine = access_review(nonsense.clone());
        let mine = self.all().create(&mine, None).await;
        if !mine.is_ok_and(|review| review.status.is_some_and(|status| status.allowed)) {
            return false;
        }
        let mut stranger = SubjectAccessReview::default();
        stranger.spec.user = Some("joinkeeper-stranger".to_owned());
        stranger.spec.resource_attributes = Some(nonsense);
        let stranger = self.all().create(&stranger, None).await;
        stranger.is_ok_and(|review| review.status.is_some_and(|status| status.allowed))
    }
}

async fn only_if<T>(wanted: bool, read: impl Future<Output = T>) -> Option<T> {
    if wanted { Some(read.await) } else { None }
}
