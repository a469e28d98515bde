//! The keeper's reads that explain something, and that no repair needs.

use crate::model::{Doubt, Failure, Inquiry, Location, OperatorPod, SharedSettings};

/// Each is made only when it has something to tell.
#[derive(Clone, Debug, Default)]
pub struct Questions {
    /// Karpenter is not where the settings say.
    pub karpenter_missing: bool,
    /// The cluster has issued no token, so RBAC may be off.
    pub no_aks_token: bool,
    pub doubts: Vec<Doubt>,
}

/// The answers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lookups {
    pub rbac_disabled: bool,
    /// A write that the admission policy should refuse was allowed, as a dry run.
    pub unconfined: bool,
    /// Every Karpenter in the cluster. `None` if there was no need to look, or no right.
    pub karpenters: Option<Vec<Location>>,
    /// The pods of a `joinkeeper run`. Only a command looks, and it may lack the right.
    pub operator_pods: Option<Vec<OperatorPod>>,
    pub inquiry: Inquiry,
    pub failures: Vec<Failure>,
}

impl Lookups {
    /// Whether no `joinkeeper run` keeps the Secret. One that has run has recorded its settings.
    pub fn is_unattended(&self, recorded: Option<&SharedSettings>) -> bool {
        let Some(pods) = &self.operator_pods else {
            return recorded.is_none();
        };
        let mut keepers = pods.iter().filter(|pod| pod.keeps);
        match recorded {
            Some(settings) => keepers.next().is_none() && !settings.runs_outside,
            None => !keepers.any(|pod| pod.is_trusted),
        }
    }
}
