//! The reasons of findings, and the five steps in which a node comes.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

/// Karpenter runs, a `NodePool` makes a claim, Azure makes the VM, its token joins, and the Node is usable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Step {
    Karpenter,
    NodePool,
    /// Where a claim begins.
    #[default]
    Launch,
    Join,
    Node,
}

/// The two halves of the operator. Their doc comments are `--help`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, clap::ValueEnum)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    /// Keep the token, and read nothing that a tenant can write
    Keeper,
    /// Say why no node comes, with no right to a Secret
    Diagnosis,
}

/// Each is a label value of `joinkeeper_finding`, and a section of `docs/runbook.md`.
///
/// A cause comes before its symptoms. This order is the only statement of cause.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    VariantArray,
)]
pub enum Reason {
    RbacDisabled,
    Paused,
    RestartBlocked,
    SecretContested,
    CsrForbidden,
    TokenRejected,
    NoUsableToken,
    KarpenterNotFound,
    NotWired,
    KarpenterStale,
    UnexpectedJoin,
    PolicyNotEnforced,
    NoOperator,
    OwnTokenUnavailable,
    TokenExpiring,

    KarpenterDown,
    KarpenterTooOld,
    KarpenterMisconfigured,
    NodePoolBlocked,
    IpBasedBackendPool,
    LaunchFailed,
    CsrNotApproved,
    EndpointMismatch,
    JoinsStuck,
    UnsupportedNetwork,
    NodesNotReady,
    NodePoolAtLimit,
    ClaimsDoomed,
    PodsUnschedulable,
    NodePoolDegraded,
    ManagedNap,

    ApiUnavailable,
    Forbidden,
    AzureUnavailable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl Reason {
    pub fn severity(self) -> Severity {
        match self {
            Self::CsrForbidden
            | Self::TokenRejected
            | Self::NoUsableToken
            | Self::KarpenterDown
            | Self::KarpenterTooOld
            | Self::NodePoolBlocked
            | Self::LaunchFailed
            | Self::JoinsStuck
            | Self::NodesNotReady
            | Self::NodePoolAtLimit
            | Self::ApiUnavailable
            | Self::Forbidden => Severity::Error,
            _ => Severity::Warning,
        }
    }

    /// joinkeeper could not look, which says nothing about the cluster.
    pub fn is_about_access(self) -> bool {
        matches!(self, Self::ApiUnavailable | Self::Forbidden)
    }

    /// Each reason has one source, so that nothing pages twice. Only its own access is each part's to report.
    pub fn comes_from(self, part: Part) -> bool {
        let is_about_nodes = (Self::KarpenterDown..=Self::ManagedNap).contains(&self)
            && self != Self::CsrNotApproved;
        self.is_about_access() || is_about_nodes == (part == Part::Diagnosis)
    }
}
