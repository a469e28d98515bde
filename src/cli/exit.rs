//! How a command ends. The exit codes are a public interface.

use crate::k8s::ConnectError;
use crate::model::Health;

pub const BAD_USAGE: u8 = 2;

/// Why a command ends early.
#[derive(derive_more::Display)]
pub enum Fatal {
    Usage(String),
    Failed(String),
    CouldNotCheck(String),
}

pub fn exit_code(outcome: &Result<Health, Fatal>) -> u8 {
    match outcome {
        Ok(Health::Healthy) => 0,
        Ok(Health::Unhealthy) | Err(Fatal::Failed(_)) => 1,
        Err(Fatal::Usage(_)) => BAD_USAGE,
        Ok(Health::CouldNotCheck) | Err(Fatal::CouldNotCheck(_)) => 3,
    }
}

impl From<ConnectError> for Fatal {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::BadKubeconfig { .. } => Self::Usage(error.to_string()),
            _ => Self::CouldNotCheck(error.to_string()),
        }
    }
}
