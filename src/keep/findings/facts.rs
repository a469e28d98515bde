//! All that the keeper's findings and reports may read.

use crate::keep::audit::Audit;
use crate::keep::{Assessment, Plan};
use crate::model::{Lookups, Mode, Owner, Questions};

/// The assessment, whose fields and methods it has too, at the end of a pass.
#[derive(derive_more::Deref)]
pub struct Facts<'a> {
    #[deref]
    pub assessment: Assessment<'a>,
    /// Its steps are those that the pass did not take.
    pub plan: &'a Plan,
    pub lookups: &'a Lookups,
    pub audit: &'a Audit,
}

impl Facts<'_> {
    /// No `joinkeeper run` keeps this Secret, in the cluster or outside it, and none is trying to start.
    pub fn lacks_operator(&self) -> bool {
        let mut pods = self.lookups.operator_pods.iter().flatten();
        self.settings.mode != Mode::Operator
            && !pods.any(|pod| pod.keeps && pod.trouble.is_some())
            && self.lookups.is_unattended(self.stored.settings.as_ref())
    }

    pub fn rbac_disabled(&self) -> bool {
        self.managed_cluster
            .map_or(self.lookups.rbac_disabled, |cluster| cluster.rbac_disabled)
    }

    /// What the next lookups are to find out.
    pub fn questions(&self) -> Questions {
        let has_aks_token = self
            .tokens()
            .any(|secret| matches!(secret.owner, Owner::Aks));
        Questions {
            karpenter_missing: self.karpenter_found() == Some(false),
            no_aks_token: self.snapshot.tokens.is_ok() && !has_aks_token,
            doubts: self.audit.doubts(self),
        }
    }
}
