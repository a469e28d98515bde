//! What a pass is told: the command that it runs for, and the flags.
//!
//! `cli::args` makes the settings once, and nothing changes them afterwards.

use std::collections::BTreeSet;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::model::time::{DAY, HOUR, Span, Time, brief, relative, stamp};
use crate::model::{EventKind, Version, is_group};

/// Longer than any use, and short enough that no sum with a time overflows.
pub const LONGEST_SPAN: Span = Span::days(3650);
const MOST_GROUPS: usize = 16;

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: Mode,
    /// Plan, but write nothing: `status`, and `--dry-run`.
    pub read_only: bool,
    pub shared: SharedSettings,
    pub namespace: String,
    pub secret_name: String,
    pub secret_key: String,
    pub selector: String,
    pub rotate_on: Vec<EventKind>,
    pub recheck_interval: Span,
    pub max_restarts_per_hour: usize,
    pub max_restart_delay: Span,
    pub join_timeout: Span,
    /// `status --kubernetes-version`: judge as if the cluster had this version.
    pub kubernetes_version: Option<Version>,
    /// The account is meant to be confined by the chart's admission policy.
    pub admission_policy: bool,
    /// No operator keeps the Secret, so nothing would replace a token that expires.
    pub unattended: bool,
    /// The pod that this process runs in, if any.
    pub own_pod: Option<String>,
    /// The flags that a suggested `kubectl` command needs to reach the same cluster.
    pub kubectl_flags: String,
    /// How a suggested command begins: `joinkeeper`, or `kubectl joinkeeper` for the plugin.
    pub program: &'static str,
    /// The flags that a suggested `joinkeeper` command needs to reach the same Karpenter.
    pub joinkeeper_flags: String,
    /// `--source`, unless a command without it would have the same.
    pub source_flag: Option<Source>,
}

impl Settings {
    /// `recheck_interval`, for timers.
    pub fn recheck(&self) -> std::time::Duration {
        self.recheck_interval.to_std().unwrap_or_default()
    }

    /// `9m ago` for a person who reads it now. The operator's report is read later, and must not change by the minute.
    pub fn when(&self, time: Time, now: Time) -> String {
        match self.mode {
            Mode::Operator => format!("at {}", stamp(time)),
            _ => relative(time, now),
        }
    }

    /// Likewise `for 9m`.
    pub fn since(&self, time: Time, now: Time) -> String {
        match self.mode {
            Mode::Operator => format!("since {}", stamp(time)),
            _ => format!("for {}", brief(now - time)),
        }
    }

    /// `namespace/name` of the target Secret.
    pub fn target(&self) -> String {
        format!("{}/{}", self.namespace, self.secret_name)
    }
}

/// The command that runs the loop.
#[derive(Clone, Debug, PartialEq)]
pub enum Mode {
    Operator,
    Sync,
    /// Wants a manual token that is none of `earlier`, the own tokens that existed when it began.
    Rotate {
        revoke: bool,
        earlier: BTreeSet<String>,
    },
    Status,
}

impl Mode {
    pub fn is_rotate(&self) -> bool {
        matches!(self, Self::Rotate { .. })
    }
}

/// The settings that `run` records on the target Secret, so that a laptop does not fight the operator.
///
/// This is stored data: keep its field names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SharedSettings {
    pub source: Source,
    #[serde(rename = "tokenTtlSeconds", with = "seconds")]
    pub token_ttl: Span,
    /// Only if it was given; see `max_age`.
    #[serde(
        rename = "maxTokenAgeSeconds",
        default,
        with = "optional_seconds",
        skip_serializing_if = "Option::is_none"
    )]
    pub max_token_age: Option<Span>,
    pub token_groups: Vec<String>,
    #[serde(rename = "overlapSeconds", with = "seconds")]
    pub overlap: Span,
    pub restart: RestartMode,
    /// Only if it is not the default. A command that took another key for the token would undo the operator's work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_key: Option<String>,
    /// Only if it is not the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// `run` reaches the cluster by a kubeconfig, so it has no pod there to be found.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub runs_outside: bool,
}

impl Default for SharedSettings {
    fn default() -> Self {
        Self {
            source: Source::Auto,
            token_ttl: DAY * 30,
            token_groups: Vec::new(),
            overlap: HOUR,
            restart: RestartMode::Evict,
            secret_key: None,
            selector: None,
            max_token_age: None,
            runs_outside: false,
        }
    }
}

impl SharedSettings {
    /// How long after its creation an own token can be renewed to.
    pub fn max_age(&self) -> Span {
        self.max_token_age.unwrap_or(self.token_ttl * 3)
    }

    /// How late a kubelet's report, and how wrong a node's clock, is taken to be at worst. It only ever widens a doubt.
    pub fn lag(&self) -> Span {
        self.overlap / 4
    }

    pub fn renews(&self) -> bool {
        self.max_age() > self.token_ttl
    }

    pub fn validate(&self) -> Result<(), String> {
        if self.max_age() < self.token_ttl {
            return Err(format!(
                "--max-token-age ({}) must be at least --token-ttl ({}); raise it, or make the two equal to turn renewal off",
                brief(self.max_age()),
                brief(self.token_ttl)
            ));
        }
        if self.overlap * 2 >= self.token_ttl {
            return Err(format!(
                "--overlap ({}) must be less than half of --token-ttl ({}), because a token is replaced midway \
                 through its life; shorten the overlap or lengthen the TTL",
                brief(self.overlap),
                brief(self.token_ttl)
            ));
        }
        let groups = &self.token_groups;
        if groups.len() > MOST_GROUPS || !groups.iter().all(|group| is_group(group)) {
            return Err(format!(
                "--token-group takes up to {MOST_GROUPS} groups, each like system:bootstrappers:karpenter"
            ));
        }
        Ok(())
    }
}

// The doc comments of this enum and the next are their `--help`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    /// `own` while joinkeeper can create a token that works, else `aks`
    Auto,
    /// Create and rotate a token that does not depend on AKS's
    Own,
    /// Follow the cluster's token and create none
    Aks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum RestartMode {
    /// Evict pods, within their pod disruption budget
    Evict,
    /// Leave restarts to another tool
    Never,
    /// As `evict`, but delete a pod whose token is dead and whose eviction is refused
    Force,
}

/// A span as whole seconds. `serde_with` would do this, and bring about 25 more crates into the lock file.
mod seconds {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::{LONGEST_SPAN, Span};

    pub fn serialize<S: Serializer>(span: &Span, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i64(span.num_seconds())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
        let span = Span::seconds(u32::deserialize(deserializer)?.into());
        if span > LONGEST_SPAN {
            return Err(D::Error::custom("too long"));
        }
        Ok(span)
    }
}

mod optional_seconds {
    use serde::{Deserializer, Serialize, Serializer};

    use super::Span;

    #[expect(clippy::ref_option, reason = "serde passes the field by reference")]
    pub fn serialize<S: Serializer>(span: &Option<Span>, serializer: S) -> Result<S::Ok, S::Error> {
        span.map(|span| span.num_seconds()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Span>, D::Error> {
        super::seconds::deserialize(deserializer).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::SECOND;

    #[test]
    fn the_overlap_must_be_under_half_of_the_life_and_the_groups_few_and_well_formed() {
        let valid = |overlap, group: &str, groups| {
            SharedSettings {
                overlap,
                token_groups: vec![group.to_owned(); groups],
                ..SharedSettings::default()
            }
            .validate()
            .is_ok()
        };
        assert!(valid(
            DAY * 15 - SECOND,
            "system:bootstrappers:a",
            MOST_GROUPS
        ));
        assert!(!valid(DAY * 15, "system:bootstrappers:a", 0));
        assert!(!valid(HOUR, "system:bootstrappers:a", MOST_GROUPS + 1));
        assert!(!valid(HOUR, "system:masters", 1));
    }

    #[test]
    fn a_recorded_span_is_read_up_to_the_longest() {
        let read = |span: Span| seconds::deserialize(serde_json::json!(span.num_seconds())).ok();
        assert_eq!(
            [LONGEST_SPAN, LONGEST_SPAN + SECOND].map(read),
            [Some(LONGEST_SPAN), None]
        );
    }
}
