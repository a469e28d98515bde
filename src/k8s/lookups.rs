//! The keeper's reads that explain something. They run beside the loop, and a failure of one holds up no repair.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::core::PartialObjectMeta;

use super::client::Client;
use super::convert::installs;
use super::reports::namespace_of;
use super::source::Source;
use crate::model::{
    ApiResult, Doubt, Inquiry, Location, Lookups, Mode, OperatorPod, Part, Questions, Settings,
};

const POLICY_DELAY: Duration = Duration::from_secs(5);
/// For more Nodes than this, one list of all is the lighter load.
const MOST_BY_NAME: usize = 16;

impl Client {
    /// Over a slow link each round of requests shows, so all are made at once.
    pub async fn look_up(&self, settings: &Settings, questions: Questions) -> Lookups {
        let checks_policy = settings.mode == Mode::Operator && settings.admission_policy;
        let karpenters = questions
            .karpenter_missing
            .then(|| self.find_karpenters(None));
        let (unconfined, rbac_disabled, karpenters, inquiry) = futures::join!(
            async { Ok(checks_policy && self.is_unconfined(settings).await?) },
            async { questions.no_aks_token && self.lacks_rbac().await },
            OptionFuture::from(karpenters),
            self.inquire(questions.doubts)
        );
        Lookups {
            rbac_disabled,
            unconfined: unconfined == Ok(true),
            karpenters: karpenters.and_then(Result::ok),
            operator_pods: None,
            failures: itertools::chain(unconfined.err(), inquiry.as_ref().err().cloned()).collect(),
            inquiry: inquiry.unwrap_or_default(),
        }
    }

    /// Looks through all Deployments, since a Karpenter may have any labels. The chart does not allow this, because
    /// their settings may hold other people's secrets.
    pub async fn find_karpenters(&self, namespace: Option<&str>) -> ApiResult<Vec<Location>> {
        let all = self.raw::<Deployment>(namespace);
        let found = Source::new([all], installs::location).list().await;
        match &found.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(itertools::sorted(found.all().cloned()).collect()),
        }
    }

    /// For a command: the pods of a `joinkeeper run` for this Secret, its own or Karpenter's. `None` if that cannot be seen.
    pub async fn operator_pods(&self, settings: &Settings) -> Option<Vec<OperatorPod>> {
        let read = async |namespace, labels| {
            let pods = self.raw::<Pod>(namespace);
            let settings = settings.clone();
            let convert = move |pod| installs::operator_pod(pod, &settings);
            Source::new([pods.labels(labels)], convert).list().await
        };
        let (own, sidecars, report) = futures::join!(
            read(
                None,
                "app.kubernetes.io/name in (joinkeeper,joinkeeper-diagnosis)"
            ),
            read(Some(&settings.namespace), &settings.selector),
            self.stored_report(settings, Part::Keeper)
        );
        let all = own.and(sidecars);
        let mut pods: Vec<_> = all.all().cloned().collect();
        let reporter = report.ok().flatten().map(|it| it.pod);
        for pod in &mut pods {
            let namespace = namespace_of(&pod.name);
            pod.is_trusted = namespace == settings.namespace
                || reporter.as_deref().map(namespace_of) == Some(namespace);
        }
        pods.retain(|pod| pod.is_trusted || reporter.is_none());
        pods.sort_by_key(|pod| (!pod.keeps, pod.name.clone()));
        (all.is_whole() || pods.iter().any(|pod| pod.keeps)).then_some(pods)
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

    /// An API server with RBAC makes this role at each start. An account that is refused the read has its answer too.
    async fn lacks_rbac(&self) -> bool {
        let roles = self.all::<PartialObjectMeta<ClusterRole>>();
        matches!(roles.find("system:basic-user").await, Ok(None))
    }

    /// Reads the Nodes that the doubts name, and the claims if one of them seems to have none.
    async fn inquire(&self, mut doubts: Vec<Doubt>) -> ApiResult<Inquiry> {
        if doubts.is_empty() {
            return Ok(Inquiry::default());
        }
        let names: BTreeSet<_> = doubts.iter().map(|it| it.request.node.clone()).collect();
        let sources = match names.len() {
            ..=MOST_BY_NAME => names.iter().map(|name| self.nodes(Some(name))).collect(),
            _ => vec![self.nodes(None)],
        };
        if doubts.iter().any(|doubt| !doubt.claimed) {
            // A claim that is being deleted counts, since its VM may still run.
            let claims = self.claims().list().await.whole()?;
            let claimed: BTreeSet<_> = claims.values().flat_map(|it| it.vm_names()).collect();
            for doubt in &mut doubts {
                doubt.claimed |= claimed.contains(&doubt.request.node);
            }
        }
        let mut ready_since = BTreeMap::new();
        for nodes in join_all(sources.into_iter().map(Source::list)).await {
            for node in nodes.whole()?.values() {
                if node.not_ready.is_none() && names.contains(&node.name) {
                    ready_since.insert(node.name.clone(), node.created.max(node.changed));
                }
            }
        }
        Ok(Inquiry {
            at: self.now(),
            doubts,
            ready_since,
        })
    }
}
