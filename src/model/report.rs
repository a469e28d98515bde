//! What each half of the operator reports. The keeper's report is all that the diagnosis knows of the token.

use serde::{Deserialize, Serialize};

use crate::model::time::Time;
use crate::model::{ClusterFacts, Finding, Settings, is_id};

/// It has ids, times and findings, and no secret or digest of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// Its writer, as `namespace/name`. A reader believes it only while that pod is ready.
    pub pod: String,
    pub findings: Vec<Finding>,
    /// What could not be read whole, in words.
    pub unchecked: Vec<String>,
    /// The rest is the keeper's.
    pub holds: Holds,
    pub dead_token: Option<DeadToken>,
    /// Karpenter has its Secret here, or runs in another namespace. So it is not AKS that runs it.
    pub self_hosted: bool,
    pub azure: Option<ClusterFacts>,
}

/// What Karpenter would give a new VM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Holds {
    /// One of these tokens, all of which work.
    Working(Vec<String>),
    /// Perhaps a token that no longer works.
    Dead,
    /// Its provision mode uses no token.
    Nothing,
    #[default]
    Unknown,
}

/// When Karpenter may have given VMs a token that no longer works. An end that is `None` is open.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeadToken {
    pub from: Option<Time>,
    pub before: Option<Time>,
}

impl DeadToken {
    pub fn covers(self, made: Time) -> bool {
        self.from.is_none_or(|from| made >= from) && self.before.is_none_or(|before| made < before)
    }
}

impl Report {
    /// Its commands were written in a pod, and so name no context.
    pub fn for_reader(mut self, settings: &Settings) -> Self {
        for Finding { problem, .. } in &mut self.findings {
            problem.command = problem.command.take().map(|it| settings.readdressed(&it));
        }
        if let Holds::Working(ids) = &mut self.holds {
            ids.retain(|id| is_id(id));
        }
        self
    }
}
