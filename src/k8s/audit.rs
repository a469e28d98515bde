//! The reads that account for joins. They run beside the loop, and a failure of one holds up no repair.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, ListParams};
use serde::de::IgnoredAny;

use super::client::{Client, MOST_OBJECTS, named};
use super::convert::claims::{self, NodeClaim, Status};
use super::convert::requests::{self, Csr};
use super::convert::slim::Slim;
use super::convert::time;
use crate::model::time::Time;
use crate::model::{ApiResult, Doubt, Inquiry, Inventory, JoinRequest};

/// For more Nodes than this, one list of all is the lighter load.
const MOST_BY_NAME: usize = 16;

impl Client {
    /// For the commands, which have no watch of these.
    pub async fn join_requests(&self) -> ApiResult<Inventory<JoinRequest>> {
        let keep = |csr: Csr| csr.metadata.uid.clone().zip(requests::join_request(&csr));
        let csrs = self.all_of(&requests::kind());
        let found = self
            .list(&csrs, requests::of_kubelets(), MOST_OBJECTS, keep)
            .await?;
        Ok(Arc::new(found.into_iter().collect()))
    }

    /// Reads the Nodes that the doubts name, and the claims if one of them seems to have none.
    pub async fn inquire(&self, mut doubts: Vec<Doubt>) -> ApiResult<Inquiry> {
        let nodes: BTreeSet<_> = doubts
            .iter()
            .map(|doubt| doubt.request.node.as_str())
            .collect();
        let claimed = async {
            if doubts.iter().all(|doubt| doubt.claimed) {
                return Ok(BTreeSet::new());
            }
            self.claimed(&nodes).await
        };
        let (claimed, ready_since) = futures::try_join!(claimed, self.ready_since(&nodes))?;
        for doubt in &mut doubts {
            doubt.claimed |= claimed.contains(&doubt.request.node);
        }
        Ok(Inquiry {
            at: self.now(),
            doubts,
            ready_since,
        })
    }

    /// Those of `nodes` that have a claim. One that is being deleted counts, since its VM may still run.
    async fn claimed(&self, nodes: &BTreeSet<&str>) -> ApiResult<BTreeSet<String>> {
        let keep =
            |claim: NodeClaim| claims::vm_names(&claim).find(|name| nodes.contains(name.as_str()));
        Ok(self
            .list_served(claims::versions_of("nodeclaims"), keep)
            .await?
            .into_iter()
            .collect())
    }

    async fn ready_since(&self, nodes: &BTreeSet<&str>) -> ApiResult<BTreeMap<String, Time>> {
        let keep = |node: Slim<IgnoredAny, Status>| {
            let name = node
                .metadata
                .name
                .filter(|name| nodes.contains(name.as_str()))?;
            let ready = node
                .status
                .as_ref()?
                .get("Ready")
                .filter(|ready| ready.is_true())?;
            let created = time(node.metadata.creation_timestamp.as_ref());
            Some((name, created.max(time(ready.last_transition_time.as_ref()))))
        };
        let selections = if nodes.len() > MOST_BY_NAME {
            vec![ListParams::default()]
        } else {
            nodes.iter().map(|name| named(name)).collect()
        };
        let collection = self.all_of(&ApiResource::erase::<Node>(&()));
        let lists = selections
            .into_iter()
            .map(|params| self.list(&collection, params, MOST_OBJECTS, keep));
        Ok(try_join_all(lists).await?.into_iter().flatten().collect())
    }
}
