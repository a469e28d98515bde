//! Karpenter's `NodeClaim`s, each of which stands for one VM, and how far that VM got.

use crate::model::time::{Span, Time, after};
use crate::model::{Remark, Settings, Step};

/// A `NodeClaim` of the Azure provider.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub name: String,
    pub pool: String,
    pub created: Time,
    /// The earliest time that it shows. A restore from a backup makes `created` later than its conditions.
    pub began: Time,
    /// The step that it is at, from `Launch` on. One that has made a usable Node stays at the last, with no remark.
    pub step: Step,
    pub step_began: Time,
    /// What Karpenter says is amiss at that step.
    pub remark: Option<Box<Remark>>,
    /// When Azure accepted its VM.
    pub launched: Option<Time>,
    /// When its Node came.
    pub registered: Option<Time>,
    pub deleting: bool,
    /// Karpenter has chosen its Node to be replaced or drained.
    pub disrupted: bool,
    /// Karpenter has found that its Node is not what the pool asks for, and will replace it.
    pub drift: Option<Box<Remark>>,
    /// This and the next two are empty until Karpenter has chosen.
    pub image: String,
    pub size: String,
    pub zone: String,
    pub has_gpu: bool,
    /// Kept only while its VM is awaited.
    pub provider_id: Option<String>,
    pub node: Option<String>,
}

impl Claim {
    /// How long each step may take. A GPU's driver is installed before the kubelet starts, and its plugin after.
    pub fn patience(&self, settings: &Settings) -> Span {
        settings.join_timeout * if self.has_gpu { 3 } else { 1 }
    }

    /// When its step is overdue.
    pub fn deadline(&self, settings: &Settings) -> Time {
        after(self.step_began, self.patience(settings))
    }

    pub fn launch_error(&self) -> Option<&Remark> {
        self.remark.as_deref().filter(|_| self.step == Step::Launch)
    }

    /// The names in which its kubelet may ask for a certificate.
    pub fn vm_names(&self) -> impl Iterator<Item = String> {
        let by_id = self
            .provider_id
            .as_ref()
            .and_then(|id| id.rsplit('/').next());
        let names = [
            Some(vm_name(&self.name)),
            by_id.map(str::to_owned),
            self.node.clone(),
        ];
        names.into_iter().flatten()
    }

    pub fn node_name(&self) -> String {
        self.node.clone().unwrap_or_else(|| vm_name(&self.name))
    }
}

/// Karpenter names a claim after its pool, with a random ending.
pub fn pool_of(claim: &str) -> Option<&str> {
    Some(claim.rsplit_once('-')?.0)
}

/// Karpenter names a VM after its claim, and a Node has its VM's name.
pub fn vm_name(claim: &str) -> String {
    format!("aks-{claim}")
}

/// How far a VM got, by its certificate requests (CSRs) and its Node; from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JoinStage {
    /// CSRs or Nodes could not be read.
    Unknown,
    NoCsr,
    CsrPending,
    CsrDenied,
    Issued,
    /// Its Node exists, and Karpenter has not registered it.
    Joined,
}
