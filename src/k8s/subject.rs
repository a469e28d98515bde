//! The reads that `why` makes for its object alone.

use futures::future::join_all;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::ResourceExt;

use super::client::Client;
use super::collection::{Collection, MOST_OBJECTS};
use super::convert::pending::PodObject;
use super::convert::trouble::{condition, has_ended, of_condition, trouble};
use super::convert::workloads::requirement;
use super::convert::{each, is_name, word};
use super::objects::WHOLE;
use super::source::{Raw, Source};
use crate::model::text::{clean, clean_name, prefixed};
use crate::model::{
    ApiResult, Details, Event, Kind, Listed, PendingPod, PodState, Standing, Subject,
};

const MOST_VOLUMES: usize = 8;

impl Client {
    /// The namespace of the kubeconfig's context, or of this pod.
    pub fn default_namespace(&self) -> &str {
        self.kube.default_namespace()
    }

    fn others_like(&self, subject: &Subject) -> Collection<Raw> {
        let group = match subject.kind {
            Kind::Pod => "",
            Kind::Job | Kind::CronJob => "batch",
            _ => "apps",
        };
        let plural = format!("{}s", subject.kind);
        self.raw_at(group, "v1", &plural, subject.namespace.as_deref())
    }

    /// For a pod or a workload. `None` if there is no such object.
    pub async fn standing(&self, subject: &Subject) -> ApiResult<Option<Standing>> {
        let others = self.others_like(subject);
        let (found, warning) = futures::join!(others.find(&subject.name), self.warning(subject));
        Ok(found?.map(|raw| standing(raw.decode().unwrap_or_default(), warning)))
    }

    async fn warning(&self, subject: &Subject) -> Option<Event> {
        if subject.kind == Kind::Pod {
            return None;
        }
        let which = format!(
            "type=Warning,reason=FailedCreate,involvedObject.name={}",
            subject.name
        );
        let events = self.events(subject.namespace.as_deref(), &which, WHOLE);
        events.list().await.all().max_by_key(|it| it.last).cloned()
    }

    pub async fn names_like(&self, subject: &Subject) -> Vec<String> {
        let others = self.others_like(subject).at_most(MOST_OBJECTS);
        others
            .list(|raw| Some(raw.name_any()))
            .await
            .unwrap_or_default()
    }

    /// What cannot be read is left out.
    pub async fn details(&self, pod: &PendingPod) -> Details {
        let namespace = pod.workload.namespace.as_str();
        let claims = pod.demands.iter().flat_map(|it| &it.volume_claims);
        let claims = claims
            .filter(|name| is_name(name))
            .take(MOST_VOLUMES)
            .collect_vec();
        let about = claims.iter().map(|claim| ("PersistentVolumeClaim", *claim));
        let events = about.chain([("Pod", &pod.name)]).map(async |(kind, name)| {
            let which = format!("involvedObject.kind={kind},involvedObject.name={name}");
            self.events(Some(namespace), &which, WHOLE).list().await
        });
        let (events, volumes, sibling_nodes) = futures::join!(
            join_all(events),
            join_all(claims.iter().map(|claim| self.volume(namespace, claim))),
            self.sibling_nodes(pod)
        );
        let is_current = |it: &&Event| it.about != pod.name || it.may_be_about(&pod.uid);
        Details {
            events: events
                .iter()
                .flat_map(Listed::all)
                .filter(is_current)
                .cloned()
                .collect(),
            volumes: volumes.into_iter().flatten().collect(),
            sibling_nodes: sibling_nodes.unwrap_or_default(),
        }
    }

    async fn volume(&self, namespace: &str, name: &str) -> Option<String> {
        let claims = self.namespaced::<PersistentVolumeClaim>(namespace);
        let state = match claims
            .find(name)
            .await
            .ok()?
            .map(|claim| claim.spec.unwrap_or_default())
        {
            None => "does not exist".to_owned(),
            Some(spec) => match spec.volume_name {
                Some(volume) => format!("may be attached where {}", self.reach_of(&volume).await?),
                None => format!(
                    "is not bound yet{}",
                    prefixed(", and has the StorageClass ", spec.storage_class_name)
                ),
            },
        };
        Some(format!("Its volume {} {}", clean_name(name), clean(&state)))
    }

    async fn reach_of(&self, volume: &str) -> Option<String> {
        let volume = self.all::<PersistentVolume>().find(volume).await.ok()??;
        let terms = volume.spec?.node_affinity?.required?.node_selector_terms;
        let mut terms = terms
            .iter()
            .map(|term| each(&term.match_expressions).map(requirement).join(" and "));
        Some(terms.join(", or "))
    }

    async fn sibling_nodes(&self, pod: &PendingPod) -> Option<Vec<String>> {
        if !matches!(pod.state, PodState::OnNode(_)) {
            return None;
        }
        let pods = self.raw::<Pod>(Some(&pod.workload.namespace));
        let own: PodObject = pods.find(&pod.name).await.ok()??.decode()?;
        // These tell one pod of a StatefulSet or a Job from the next.
        let is_shared =
            |(key, _): &(String, String)| !key.ends_with("pod-name") && !key.ends_with("-index");
        let labels = own.metadata.labels?.into_iter().filter(is_shared);
        let selector = labels
            .map(|(key, value)| format!("{key}={value}"))
            .reduce(|all, next| all + "," + &next)?;
        let running = pods.labels(&selector).fields("status.phase=Running");
        let nodes = Source::new([running], |pod: PodObject| pod.spec.node_name)
            .list()
            .await;
        Some(
            nodes
                .all()
                .map(|name| clean_name(name))
                .sorted()
                .dedup()
                .collect(),
        )
    }
}

/// A workload's status has conditions too, and none of the rest.
fn standing(PodObject { spec, status, .. }: PodObject, warning: Option<Event>) -> Standing {
    let of_workload = ["ReplicaFailure", "Failed"].map(|kind| condition(&status, kind));
    let failed = of_workload.iter().flatten().find(|it| it.status == "True");
    let trouble = failed.map_or(trouble(&status, WHOLE), |it| of_condition(it, WHOLE));
    let is_current = !has_ended(&status) && !trouble.is_routine();
    Standing {
        phase: status.phase.map(|phase| word(Some(phase))),
        node: spec.node_name.as_deref().map(clean_name),
        trouble: is_current.then_some(trouble),
        warning,
    }
}
