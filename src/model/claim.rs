//! Karpenter's `NodeClaim`s, each of which stands for one VM, and how far that VM got.

use std::fmt;

use super::settings::Settings;
use crate::model::time::{Time, after};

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
    pub unusable: Option<Box<Unusable>>,
    /// Why Karpenter does not register a Node that it has found, if it says.
    pub not_registered: Option<String>,
    pub drift: Option<Box<Drift>>,
}

/// What may set a VM apart from others with the same image. A field is empty until Karpenter has chosen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VmKind {
    pub has_gpu: bool,
    pub size: String,
    pub zone: String,
}

/// Karpenter has found that the claim's Node is not what its pool asks for, and will replace it.
#[derive(Clone, Debug, PartialEq)]
pub struct Drift {
    pub since: Time,
    pub reason: String,
}

/// Why a claim's Node takes no pods yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Unusable {
    pub since: Time,
    pub lacks: Lack,
    /// Karpenter's words.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    /// The Node is not Ready, as when it has no network plugin (CNI).
    Readiness,
    /// It does not offer something that the claim asks for, such as a GPU.
    Resource,
    /// A taint that should go has stayed.
    TaintRemoval,
    Other,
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

impl LaunchError {
    /// The VM was made, and its start-up script failed.
    pub fn is_of_the_script(&self) -> bool {
        self.code.starts_with("VMExtensionProvisioning")
    }

    pub fn lacks_a_right(&self) -> bool {
        self.code.contains("Authorization")
    }

    /// Karpenter has no Entra token, or one that Azure refuses.
    pub fn is_of_a_login(&self) -> bool {
        self.code.contains("Authentication")
            || ["Credential", "AADSTS"]
                .iter()
                .any(|word| self.message.contains(word))
    }

    /// Azure has no room or no quota. Karpenter answers that by trying another size or zone.
    pub fn is_shortage(&self) -> bool {
        const WORDS: [&str; 7] = [
            "capacity",
            "allocationfail",
            "allocationrequest",
            "skunotavailable",
            "quota",
            "unable to allocate",
            "sku is unavailable",
        ];
        // Only these say too little by themselves. Other messages have such words too, as that of a full subnet.
        const GENERAL_CODES: [&str; 4] = [
            "OperationNotAllowed",
            "LaunchFailed",
            "CreateInstanceFailed",
            "AsyncProvisioningError",
        ];
        let text = if GENERAL_CODES.contains(&self.code.as_str()) {
            &self.message
        } else {
            &self.code
        };
        let text = text.to_lowercase();
        WORDS.iter().any(|words| text.contains(words))
    }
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

    /// Its Node has joined, and takes pods.
    pub fn is_usable(&self) -> bool {
        self.is_registered() && self.unusable.is_none()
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
        // A GPU's driver is installed before the kubelet starts.
        let multiple = if self.vm.has_gpu { 3 } else { 1 };
        Some(after(at, settings.join_timeout * multiple))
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
    /// Its Node came, and the cloud controller deleted it.
    NodeDeleted,
    /// Its Node exists, and Karpenter has not registered it.
    Joined,
}

/// A VM's request for a certificate.
#[derive(Clone, Debug, PartialEq)]
pub struct CertificateRequest {
    pub token_id: String,
    pub created: Time,
}

/// What a claim's Node says of itself.
#[derive(Clone, Debug, PartialEq)]
pub enum NodeState {
    /// Nodes could not be read.
    Unknown,
    Gone,
    Ready,
    /// With the kubelet's words.
    NotReady(String),
    /// Its kubelet has not reported since then.
    Silent(Time),
}
