//! What each half of the operator watches.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use tokio::sync::watch;

use super::client::Client;
use super::convert::workloads;
use super::follow::{News, Watches};
use super::objects::BRIEF;
use super::reports::report_name;
use super::source::Source;
use crate::model::{Background, Claim, Departures, Mode, Objects, Part, Settings};

impl Watches<'_> {
    /// Nothing here can be written by a tenant. Returns the way to add what is known to a background.
    pub fn for_the_keeper(
        &mut self,
        settings: &Settings,
    ) -> impl Fn(Background) -> Background + use<> {
        let client = self.client;
        let secrets = client.namespaced(&settings.namespace);
        self.wake_on::<Secret>(client.token_secrets());
        self.wake_on::<Secret>(secrets.named(&settings.secret_name));
        self.wake_on::<Pod>(client.karpenter_objects(settings));
        self.wake_on::<Deployment>(client.karpenter_objects(settings));

        // A claim can come and go between two passes, so only its watch can tell that it was there.
        let (departures, departed) = watch::channel(Arc::new(Departures::default()));
        let clock = client.clock.clone();
        let note = move |news: News<Claim>| {
            departures.send_modify(|departures| {
                let departures = Arc::make_mut(departures);
                match news {
                    News::Began => departures.watch_began(clock.now()),
                    News::Gone(claim) => departures.add(claim.vm_names(), clock.now()),
                    News::Ended => departures.watch_ended(),
                }
            })
        };
        let claims = self.keep(client.claims(), note);
        let nodes = self.keep(client.pool_nodes(), drop);
        let is_operator = settings.mode == Mode::Operator;
        let requests = is_operator.then(|| self.keep(client.requests(), drop));
        move |rest| Background {
            claims: claims().whole(),
            nodes: nodes().whole(),
            requests: requests.as_ref().map_or(rest.requests, |it| it().whole()),
            departures: departed.borrow().clone(),
            ..rest
        }
    }

    pub fn for_the_diagnosis(
        &mut self,
        settings: &Settings,
    ) -> impl Fn() -> Objects + Send + use<> {
        let client = self.client;
        let (for_pods, for_deployments) = (settings.clone(), settings.clone());
        let namespace = Some(settings.namespace.as_str());
        let pods = client.raw::<Pod>(namespace).labels(&settings.selector);
        let karpenter_pods = Source::new([pods], move |it| workloads::pod(it, &for_pods));
        let deployments = client.raw::<Deployment>(namespace);
        let deployments = Source::new([deployments.labels(&settings.selector)], move |it| {
            workloads::deployment(it, &for_deployments)
        });
        let karpenter_pods = self.keep(karpenter_pods, drop);
        let deployments = self.keep(deployments, drop);
        let pools = self.keep(client.pools(), drop);
        let classes = self.keep(client.classes(), drop);
        let claims = self.keep(client.claims(), drop);
        let requests = self.keep(client.requests(), drop);
        let nodes = self.keep(client.nodes(None), drop);
        let cluster_events = self.keep(client.cluster_events(), drop);
        let pods = self.keep(client.pending_pods(None, BRIEF), drop);
        // One page of these may take a scan of every Event in etcd.
        let patient = Client {
            deadline: client.deadline * 6,
            ..client.clone()
        };
        let [of_karpenter, of_the_autoscaler] = patient
            .pod_events(None, BRIEF)
            .map(|it| self.keep(it, drop));
        move || Objects {
            karpenter_pods: karpenter_pods(),
            deployments: deployments(),
            pools: pools(),
            classes: classes(),
            claims: claims(),
            requests: requests(),
            nodes: nodes(),
            cluster_events: cluster_events(),
            pods: pods(),
            pod_events: of_karpenter().and(of_the_autoscaler()),
            ..Objects::default()
        }
    }

    pub fn wake_on_the_keeper_s_report(&mut self, settings: &Settings) {
        let maps = self.client.namespaced(&settings.namespace);
        self.wake_on::<ConfigMap>(maps.named(&report_name(Part::Keeper)));
    }
}
