//! How a command ends.

use super::report::PrintError;
use crate::k8s::ConnectError;
use crate::model::Health;
use crate::operator::TaskEnded;

/// The exit codes, which are a public interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Healthy = 0,
    Unhealthy = 1,
    Usage = 2,
    CouldNotCheck = 3,
}

impl From<Health> for Exit {
    fn from(health: Health) -> Self {
        match health {
            Health::Healthy => Self::Healthy,
            Health::Unhealthy => Self::Unhealthy,
            Health::CouldNotCheck => Self::CouldNotCheck,
        }
    }
}

/// Why a command ends early.
pub struct Fatal(pub Exit, pub String);

impl Fatal {
    pub fn usage(message: String) -> Self {
        Self(Exit::Usage, message)
    }

    pub fn could_not_check(message: String) -> Self {
        Self(Exit::CouldNotCheck, message)
    }
}

impl From<ConnectError> for Fatal {
    fn from(error: ConnectError) -> Self {
        let exit = match error {
            ConnectError::BadKubeconfig { .. } => Exit::Usage,
            ConnectError::NoKubeconfig(_) | ConnectError::Login(_) => Exit::CouldNotCheck,
        };
        Self(exit, error.to_string())
    }
}

impl From<PrintError> for Fatal {
    fn from(error: PrintError) -> Self {
        Self::could_not_check(error.to_string())
    }
}

impl From<TaskEnded> for Fatal {
    fn from(error: TaskEnded) -> Self {
        Self(Exit::Unhealthy, error.to_string())
    }
}
