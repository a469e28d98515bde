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
        let mut pods = self.operator_pods.iter().flatten();
        !pods.any(|pod| pod.keeps && pod.is_trusted)
            && recorded.is_none_or(|it| self.keeper_has_pod() == Some(false) && !it.runs_outside)
    }

    /// Whether a keeper has a pod, running or not. `None` if that is not known.
    pub fn keeper_has_pod(&self) -> Option<bool> {
        Some(self.operator_pods.as_ref()?.iter().any(|pod| pod.keeps))
    }
}
