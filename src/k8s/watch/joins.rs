//! What the watches add to the account of joins: the certificate requests, and the claims that go.

use std::sync::Arc;

use kube::runtime::watcher::Event;
use tokio::time::sleep;

use super::{Index, Pauses, Watches};
use crate::k8s::convert::claims::{NodeClaim, vm_names};
use crate::k8s::convert::requests;
use crate::model::FailureKind;

/// An account that may list and not watch would list every request at each try, so it tries once in this many rechecks.
const RECHECKS_WHILE_FORBIDDEN: u32 = 10;

impl Watches {
    pub(super) async fn keep_requests(self) {
        let mut index = Index::new(&self, requests::join_request, |background| {
            &mut background.joins.requests
        });
        let (mut pauses, mut warned) = (Pauses::new(self.recheck), false);
        loop {
            let failure = index.fill(&self.client.kubelet_requests()).await;
            index.replace(Err(failure.clone()));
            if failure.kind == FailureKind::Forbidden {
                if !std::mem::replace(&mut warned, true) {
                    tracing::warn!("unexpected joins will not be noticed: {failure}");
                }
                sleep(self.recheck * RECHECKS_WHILE_FORBIDDEN).await;
            }
            pauses.wait().await;
        }
    }

    /// A claim can come and go between two passes, so only its watch can tell that it was there.
    pub(super) fn note_departure(&self, event: &Event<NodeClaim>) {
        let now = self.client.now();
        // This alone calls for no pass.
        self.background.send_if_modified(|background| {
            let departures = &mut background.joins.departures;
            match event {
                Event::Init => Arc::make_mut(departures).watch_ended(),
                Event::InitDone => Arc::make_mut(departures).watch_began(now),
                Event::Delete(claim) => Arc::make_mut(departures).add(vm_names(claim), now),
                Event::InitApply(_) | Event::Apply(_) => {}
            }
            false
        });
    }
}
