//! Karpenter's `NodeClaim`s, each of which stands for one VM, and how far that VM got.

use std::fmt;

use super::settings::Settings;
use crate::model::time::{Span, Time, after};

/// Azure's error code when a NIC is added to a backend pool of type `nodeIP`.
pub const MIXED_BACKEND_POOL: &str =
    "CannotMixIPBasedAddressesAndIPConfigurationsOnLoadBalancerBackendAddressPool";

/// A `NodeClaim` of the Azure provider.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub name: String,
    pub pool: String,
    pub created: Time,
    /// The earliest time that it shows. A restore from a backup makes `created` later than its conditions.
    pub began: Time,
    /// When Azure accepted its VM.
    pub launched: Option<Time>,
    pub deleting: bool,
    /// Karpenter has chosen its Node to be replaced or drained.
    pub disrupted: bool,
    pub image: String,
    pub vm: VmKind,
    pub phase: ClaimPhase,
    /// Its Node's name, once that has registered.
    pub node: Option<String>,
    /// Set while its Node has registered and Karpenter does not count it as initialized.
    pub unusable: Option<Box<Remark>>,
    /// Why Karpenter does not register a Node that it has found, if it says.
    pub not_registered: Option<String>,
    /// Karpenter has found that its Node is not what the pool asks for, and will replace it.
    pub drift: Option<Box<Remark>>,
}

/// What may set a VM apart from others with the same image. A field is empty until Karpenter has chosen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VmKind {
    pub has_gpu: bool,
    pub size: String,
    pub zone: String,
}

/// A condition that says what is amiss, in Karpenter's words.
#[derive(Clone, Debug, PartialEq)]
pub struct Remark {
    pub since: Time,
    pub reason: String,
    pub message: String,
}

/// What Karpenter says of a claim.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ClaimPhase {
    #[default]
    Launching,
    LaunchFailed(LaunchError),
    /// Azure has accepted the VM, and no Node has come yet.
    Launched {
        at: Time,
        provider_id: String,
    },
    Registered {
        at: Time,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct LaunchError {
    /// Azure's code, or else Karpenter's reason.
    pub code: String,
    pub message: String,
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message.as_str() {
            "" => write!(f, "{}", self.code),
            message => write!(f, "{} ({message})", self.code),
        }
    }
}

impl Claim {
    pub fn is_registered(&self) -> bool {
        matches!(self.phase, ClaimPhase::Registered { .. })
    }

    pub fn registered_at(&self) -> Option<Time> {
        match self.phase {
            ClaimPhase::Registered { at } => Some(at),
            _ => None,
        }
    }

    /// When its VM is overdue, while that is awaited.
    pub fn join_deadline(&self, settings: &Settings) -> Option<Time> {
        let ClaimPhase::Launched { at, .. } = self.phase else {
            return None;
        };
        Some(after(at, self.patience(settings)))
    }

    /// How long each step may take. A GPU's driver is installed before the kubelet starts, and its plugin after.
    pub fn patience(&self, settings: &Settings) -> Span {
        settings.join_timeout * if self.vm.has_gpu { 3 } else { 1 }
    }

    /// Known while its VM is awaited.
    pub fn provider_id(&self) -> Option<&str> {
        match &self.phase {
            ClaimPhase::Launched { provider_id, .. } if !provider_id.is_empty() => {
                Some(provider_id)
            }
            _ => None,
        }
    }

    pub fn launch_error(&self) -> Option<&LaunchError> {
        match &self.phase {
            ClaimPhase::LaunchFailed(error) => Some(error),
            _ => None,
        }
    }

    /// The names in which its kubelet may ask for a certificate.
    pub fn vm_names(&self) -> impl Iterator<Item = String> + use<> {
        let by_id = self.provider_id().and_then(|id| id.rsplit('/').next());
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
