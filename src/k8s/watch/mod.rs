//! Watches. Those of small things only wake the loop, and the others keep an inventory.
//!
//! kube's `reflector` is not used, because it keeps whole objects: for 5,000 Nodes, many times joinkeeper's memory.

mod follow;
mod index;
mod joins;

pub use follow::Watches;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, Secret};
use tokio::task::JoinSet;

use super::convert::{claims, requests, workloads};
use super::convert::{pools, waiting};
use crate::model::{Mode, Settings};
use index::Index;

impl Watches {
    pub fn start(&self, tasks: &mut JoinSet<()>, settings: &Settings) {
        let client = &self.client;

        let secrets = client.namespaced(&settings.namespace);
        self.wake_on::<Secret>(tasks, client.token_secrets());
        self.wake_on::<Secret>(tasks, secrets.named(&settings.secret_name));
        self.wake_on::<Pod>(tasks, client.karpenter_objects(settings));
        self.wake_on::<Deployment>(tasks, client.karpenter_objects(settings));

        let mut claims = Index::new(self, claims::claim, |background| &mut background.claims);
        claims.listener = Self::note_departure;
        let versions = claims::versions_of("nodeclaims").map(|kind| client.all_of(&kind));
        tasks.spawn(claims.keep(versions));
        let nodes = Index::new(self, workloads::pool_node, |background| {
            &mut background.nodes
        });
        tasks.spawn(nodes.keep([client.all().labels(&workloads::of_agent_pools())]));
        if settings.mode == Mode::Operator {
            let requests = Index::new(self, requests::join_request, |background| {
                &mut background.joins.requests
            });
            tasks.spawn(requests.keep([client.kubelet_requests()]));
            let pools = Index::new(self, pools::pool, |background| &mut background.pools);
            tasks.spawn(
                pools.keep(claims::versions_of("nodepools").map(|kind| client.all_of(&kind))),
            );
            let classes = Index::new(self, pools::class, |background| &mut background.classes);
            tasks.spawn(classes.keep(pools::class_versions().map(|kind| client.all_of(&kind))));
            let pods = Index::new(self, waiting::waiting_pod, |background| {
                &mut background.waiting
            });
            tasks.spawn(pods.keep([client.unplaced_pods()]));
        }
    }
}
