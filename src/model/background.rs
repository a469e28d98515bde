//! What the keeper knows of that is large, slow or far away. Tasks beside the loop gather it, so that it never delays a repair.
//!
//! A pass takes whatever has arrived. Until a part has, it is a failure of the kind `Pending`.

use std::sync::Arc;

use crate::model::{
    ApiResult, AzureFailure, Claim, Departures, Failure, FailureKind, Inventory, JoinRequest,
    ManagedCluster, PoolNode,
};

/// Cheap to clone, since each step of a pass takes a copy.
#[derive(Clone, Debug)]
pub struct Background {
    pub claims: ApiResult<Inventory<Claim>>,
    pub nodes: ApiResult<Inventory<PoolNode>>,
    pub requests: ApiResult<Inventory<JoinRequest>>,
    pub departures: Arc<Departures>,
    /// Azure's last answer. It outlives a failed poll, since what cannot be seen has not cleared.
    pub managed_cluster: Option<Arc<ManagedCluster>>,
    /// Why the last poll failed, if it did.
    pub azure_failure: Option<AzureFailure>,
}

impl Default for Background {
    fn default() -> Self {
        Self {
            claims: Err(Failure::pending()),
            nodes: Err(Failure::pending()),
            requests: Err(Failure::pending()),
            departures: Arc::default(),
            managed_cluster: None,
            azure_failure: None,
        }
    }
}

impl Background {
    /// The requests that were made with a bootstrap token, each with its UID.
    pub fn joins(&self) -> impl Iterator<Item = (&String, &JoinRequest)> {
        let all = self.requests.iter().flat_map(|requests| requests.iter());
        let all = all.map(|(uid, request)| (uid, request.as_ref()));
        all.filter(|(_, request)| !request.token_id.is_empty())
    }

    /// Takes in the outcome of a poll of Azure, and says whether it is news.
    pub fn polled(&mut self, outcome: Result<ManagedCluster, AzureFailure>) -> bool {
        match outcome {
            Ok(now) => {
                let repeats = |before: &ManagedCluster| {
                    ManagedCluster {
                        asked_at: now.asked_at,
                        ..before.clone()
                    } == now
                };
                let news = self.azure_failure.take().is_some()
                    || !self.managed_cluster.as_deref().is_some_and(repeats);
                self.managed_cluster = Some(Arc::new(now));
                news
            }
            Err(failure) => self.azure_failure.replace(failure).is_none(),
        }
    }

    pub fn watches_have_answered(&self) -> bool {
        let mut failures = itertools::chain(self.claims.as_ref().err(), self.nodes.as_ref().err());
        failures.all(|failure| failure.kind != FailureKind::Pending)
    }

    pub fn azure_has_answered(&self) -> bool {
        self.managed_cluster.is_some() || self.azure_failure.is_some()
    }

    /// Whether there are pool Nodes to compare with the baseline.
    pub fn has_nodes(&self) -> bool {
        self.nodes.as_ref().is_ok_and(|nodes| !nodes.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::Time;
    use crate::scene::START;

    #[test]
    fn a_poll_of_azure_is_news_only_if_its_outcome_has_changed() {
        let answer = |asked_at| {
            Ok(ManagedCluster {
                asked_at,
                ..ManagedCluster::default()
            })
        };
        let mut background = Background::default();
        for (name, outcome, news) in [
            ("the first answer", answer(Time::default()), true),
            ("the same answer, later", answer(START), false),
            ("a failure", Err(AzureFailure::default()), true),
            ("another failure", Err(AzureFailure::default()), false),
            ("the old answer again", answer(Time::default()), true),
        ] {
            assert_eq!(background.polled(outcome), news, "{name}");
        }
    }
}
