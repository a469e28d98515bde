//! How a command ends.

use crate::k8s::ConnectError;
use crate::model::{Finding, Health, Problem, Reason};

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
#[derive(derive_more::Display)]
pub enum Fatal {
    Usage(String),
    Failed(String),
    CouldNotCheck(String),
    /// The API server could not be asked at all.
    #[display("{}", _0.message)]
    Unreachable(Box<Problem>),
}

impl Fatal {
    pub fn exit(&self) -> Exit {
        match self {
            Self::Usage(_) => Exit::Usage,
            Self::Failed(_) => Exit::Unhealthy,
            Self::CouldNotCheck(_) | Self::Unreachable(_) => Exit::CouldNotCheck,
        }
    }

    /// For a report of the usual shape.
    pub fn finding(&self) -> Finding {
        let problem = match self {
            Self::Unreachable(problem) => (**problem).clone(),
            _ => Problem::new(
                self.to_string(),
                "Check that kubectl can reach the cluster.",
            ),
        };
        problem.found_as(Reason::ApiUnavailable)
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
