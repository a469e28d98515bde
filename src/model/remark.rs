//! What Karpenter says is amiss with a claim, a pool or a class.

use std::fmt;

use crate::model::time::Time;

/// Azure's error code when a NIC is added to a backend pool of type `nodeIP`.
pub const MIXED_BACKEND_POOL: &str =
    "CannotMixIPBasedAddressesAndIPConfigurationsOnLoadBalancerBackendAddressPool";

/// From a condition that is not true, or from an Event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Remark {
    pub since: Time,
    /// Azure's code, or else Karpenter's reason.
    pub reason: String,
    pub message: String,
    /// The condition is `False`, so Karpenter has found a fault, and is not merely still checking.
    pub is_false: bool,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.message.as_str() {
            "" => write!(f, "{}", self.reason),
            message => write!(f, "{} ({message})", self.reason),
        }
    }
}
