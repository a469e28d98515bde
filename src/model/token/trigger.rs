//! Why a token was minted or published. The names are stored, and are label values of metrics.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    Initial,
    /// The token was midway through its life. This also stands in for a trigger that cannot be read.
    #[default]
    Scheduled,
    Dead,
    /// Another `--source`, or a better token from AKS.
    SourceChanged,
    Manual,
    NodeImageUpgrade,
    ClusterStart,
}

/// A moment at which AKS may replace its token.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    NodeImageUpgrade,
    ClusterStart,
}

impl From<EventKind> for Trigger {
    fn from(kind: EventKind) -> Self {
        match kind {
            EventKind::NodeImageUpgrade => Self::NodeImageUpgrade,
            EventKind::ClusterStart => Self::ClusterStart,
        }
    }
}
