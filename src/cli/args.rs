//! Flags and their variables, and the settings that they make. The doc comments here are `--help`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use reqwest::Url;
use tracing::level_filters::LevelFilter;

use super::flags;
use super::values::{self, EventKinds};
use crate::azure::{AzureSettings, ClusterId, CredentialKind};
use crate::model::text::{clean_name, prefixed, quoted};
use crate::model::time::Span;
use crate::model::{
    Location, MOST_ENTRIES, Mode, Part, RestartMode, Settings, SharedSettings, Source,
    USUAL_NAMESPACE, USUAL_SELECTOR, Version,
};

const SECRET_NAME: &str = "karpenter-bootstrap-token";
const SECRET_KEY: &str = "token";

const EXAMPLES: &str = "\
Examples:
  joinkeeper status                 Can a new node join? If not, why, and what next
  joinkeeper why deploy/web -n shop Why are its pods Pending?
  joinkeeper sync --dry-run         What would be changed
  joinkeeper sync                   Put a working token in the Secret, and restart Karpenter, once
  joinkeeper run --source aks       Keep doing so, with AKS's own token
  joinkeeper rotate --revoke        A token has leaked: replace it now

Each flag is also a variable: --token-ttl is JOINKEEPER_TOKEN_TTL. Durations read like 90s, 1h30m and 30d.
Exit codes: 0 healthy, 1 an error finding or the job not done, 2 bad usage, 3 could not check.";

/// Keeps Karpenter on AKS holding a bootstrap token that new nodes can join with, and says why a pod gets no node.
#[derive(Clone, Debug, Parser)]
#[command(name = "joinkeeper", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,

    /// The kubeconfig file [default: as kubectl finds it, or the pod's account]
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    pub context: Option<String>,
    /// Karpenter's namespace, and the target Secret's [default: kube-system, or where Karpenter is found]; for `why`, the object's
    #[arg(long, short, value_name = "NAME", value_parser = values::namespace, help_heading = "Cluster")]
    namespace: Option<String>,
    #[arg(skip)]
    pub object_namespace: Option<String>,
    /// The Secret that Karpenter reads its token from
    #[arg(long, value_name = "NAME", default_value = SECRET_NAME, value_parser = values::secret_name, help_heading = "Cluster")]
    secret_name: String,
    /// The key in that Secret [default: as recorded by `run`, else token]
    #[arg(long, value_name = "KEY", value_parser = values::secret_key, help_heading = "Cluster")]
    secret_key: Option<String>,
    /// Labels of Karpenter's Deployment and pods [default: as recorded, else app.kubernetes.io/name=karpenter]
    #[arg(long, value_name = "LABELS", value_parser = values::selector, help_heading = "Cluster")]
    selector: Option<String>,

    /// Where the token comes from [default: as recorded, else auto]
    #[arg(long, help_heading = "Token")]
    source: Option<Source>,
    /// Life of a token that joinkeeper creates; it is replaced midway [default: as recorded, else 30d]
    #[arg(long, value_name = "DURATION", value_parser = values::ttl, help_heading = "Token")]
    token_ttl: Option<Span>,
    /// How old such a token may get while a pod or VM holds it; Karpenter is restarted half a TTL earlier [default: as recorded, else three TTLs]
    #[arg(long, value_name = "DURATION", value_parser = values::ttl, help_heading = "Token")]
    max_token_age: Option<Span>,
    /// An extra group for joinkeeper's tokens; repeatable [default: as recorded, else none]
    #[arg(long, value_name = "GROUP", value_delimiter = ',', value_parser = values::group, help_heading = "Token")]
    token_group: Vec<String>,
    /// How long a token stays valid once nothing holds it [default: as recorded, else 1h]
    #[arg(long, value_name = "DURATION", value_parser = values::whole_span, help_heading = "Token")]
    pub overlap: Option<Span>,
    /// Cluster events that cause a rotation, or none
    #[arg(long, value_name = "EVENTS", default_value = "node-image-upgrade,cluster-start", value_parser = values::event_kinds, help_heading = "Token")]
    rotate_on: EventKinds,
    /// Longest time between two reconciles
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = values::interval, help_heading = "Token")]
    pub recheck_interval: Duration,

    /// How Karpenter is restarted when it must be [default: as recorded, else evict]
    #[arg(long, value_name = "MODE", help_heading = "Karpenter")]
    restart: Option<RestartMode>,
    /// Rolling restarts in an hour; planned ones do not hold up a repair
    #[arg(long, value_name = "COUNT", default_value = "6", value_parser = clap::builder::RangedU64ValueParser::<usize>::from(1..=MOST_ENTRIES as u64), help_heading = "Karpenter")]
    max_restarts_per_hour: usize,
    /// Longest wait for a quiet moment to restart, when the held token still works
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = values::span, help_heading = "Karpenter")]
    max_restart_delay: Span,
    /// How long after launch an unregistered VM counts as stuck
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = values::span, help_heading = "Karpenter")]
    join_timeout: Span,

    /// The cluster's resource id; turns on polling of Azure Resource Manager
    #[arg(long, value_name = "ID", help_heading = "Azure")]
    azure_cluster_id: Option<ClusterId>,
    /// How to log in to Azure; auto is workload-identity if its variables are set, else cli
    #[arg(
        long,
        value_name = "KIND",
        default_value = "auto",
        help_heading = "Azure"
    )]
    azure_credential: CredentialKind,
    /// Resource Manager's address, for a sovereign cloud
    #[arg(long, value_name = "URL", default_value = "https://management.azure.com", value_parser = values::endpoint, help_heading = "Azure")]
    azure_endpoint: Url,
    /// The API version to ask for
    #[arg(long, value_name = "DATE", default_value = "2025-10-01", value_parser = values::api_version, help_heading = "Azure")]
    azure_api_version: String,
    /// Time between two polls
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = values::interval, help_heading = "Azure")]
    azure_poll_interval: Duration,

    /// Where `run` serves /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9810", value_parser = values::listen, help_heading = "Process")]
    pub listen: SocketAddr,
    /// How long `sync` and `rotate` wait, and `status --all-contexts` for each cluster
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = values::interval, help_heading = "Process")]
    pub timeout: Duration,
    /// Say what would be changed, and change nothing
    #[arg(long, help_heading = "Process")]
    pub dry_run: bool,
    /// The chart's admission policy is installed, so `run` reports if it does not apply
    #[arg(long, help_heading = "Process")]
    admission_policy: bool,

    /// error, warn, info, debug or trace
    #[arg(
        long,
        value_name = "LEVEL",
        default_value = "info",
        value_parser = values::log_level,
        help_heading = "Process"
    )]
    pub log_level: LevelFilter,
    /// How to write logs [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT", help_heading = "Process")]
    pub log_format: Option<Format>,
}

#[derive(Clone, Debug, Subcommand)]
pub enum Command {
    /// Show the tokens, Karpenter's pods, what is wrong and the next step; reads only
    #[command(
        after_help = "Examples:\n  joinkeeper status\n  joinkeeper status -n karpenter -o json\n  joinkeeper status --all-contexts"
    )]
    Status {
        /// How to print it
        #[arg(long, short, value_name = "FORMAT", default_value = "text")]
        output: Output,
        /// Exit 1 on a warning too, and unless new nodes are known to be able to join
        #[arg(long)]
        strict: bool,
        /// Judge as if the cluster were upgraded to this version, such as 1.35
        #[arg(long, value_name = "VERSION")]
        kubernetes_version: Option<Version>,
        /// One row for each context of the kubeconfig
        #[arg(long)]
        all_contexts: bool,
    },
    /// Say why a pod is Pending, or what holds up a workload, a node pool, a claim or a node; reads only
    #[command(
        after_help = "Examples:\n  joinkeeper why deploy/web -n shop\n  joinkeeper why web-7d9f-x2k4p -o json\n  joinkeeper why nodepool general\n\nAs in kubectl, -n is the object's namespace. It exits 1 if something holds the object up."
    )]
    Why {
        /// As kubectl takes it: KIND/NAME, KIND NAME, or a pod's name
        #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
        object: Vec<String>,
        /// How to print it
        #[arg(long, short, value_name = "FORMAT", default_value = "text")]
        output: Output,
    },
    /// Do all that can be done now, and exit
    #[command(
        after_help = "Examples:\n  joinkeeper sync --dry-run\n  joinkeeper sync --source aks    Hand Karpenter back to AKS's token"
    )]
    Sync,
    /// Run as an operator, until SIGTERM or Ctrl-C
    #[command(
        after_help = "Examples:\n  joinkeeper run\n  joinkeeper run --source own --token-ttl 7d"
    )]
    Run {
        /// Run one half alone, under an account with only its rights [default: both]
        #[arg(long, value_name = "PART")]
        only: Option<Part>,
    },
    /// Create a new token now, and wait until Karpenter holds it
    #[command(
        after_help = "Examples:\n  joinkeeper rotate\n  joinkeeper rotate --revoke --timeout 5m"
    )]
    Rotate {
        /// Also delete all of joinkeeper's other tokens at once; VMs that are still booting will not join
        #[arg(long)]
        revoke: bool,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(joinkeeper completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    /// With the tables of tokens, and nothing shortened
    Wide,
    Json,
}

impl Args {
    pub fn definition() -> clap::Command {
        flags::complete(Self::command())
    }

    pub fn read() -> Result<Self, clap::Error> {
        let matches = Self::definition().try_get_matches()?;
        let mut args = Self::from_arg_matches(&matches)?;
        // Typed after `why`, it is the object's. The variable is always Karpenter's.
        if matches!(args.command, Command::Why { .. })
            && matches.value_source("namespace") == Some(ValueSource::CommandLine)
        {
            let of_karpenter = std::env::var("JOINKEEPER_NAMESPACE")
                .ok()
                .and_then(|name| values::namespace(&name).ok());
            args.object_namespace = std::mem::replace(&mut args.namespace, of_karpenter);
        }
        Ok(args)
    }

    /// Refuses, before any request, flags that no recorded setting could make right.
    pub fn check_shared_flags(&self) -> Result<(), String> {
        let is_rotate = matches!(self.command, Command::Rotate { .. });
        if is_rotate && self.source == Some(Source::Aks) {
            return Err(NOTHING_TO_ROTATE.to_owned());
        }
        let has_both = self.token_ttl.is_some() && self.overlap.is_some();
        if matches!(self.command, Command::Run { .. }) || has_both {
            self.unrecorded(Mode::Operator).shared.validate()?;
        }
        Ok(())
    }

    /// The settings as they are until the recorded ones have been read.
    pub fn unrecorded(&self, mode: Mode) -> Settings {
        self.settings(mode, SharedSettings::default())
    }

    /// Flags override `defaults`, which may be the recorded settings.
    pub fn settings(&self, mode: Mode, defaults: SharedSettings) -> Settings {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.to_string_lossy());
        // Anyone who may write the Secret may have recorded these.
        let recorded_key = defaults
            .secret_key
            .filter(|key| values::secret_key(key).is_ok());
        let recorded_selector = defaults
            .selector
            .filter(|labels| values::selector(labels).is_ok());
        let secret_key = self.secret_key.clone().or(recorded_key);
        let selector = self.selector.clone().or(recorded_selector);
        Settings {
            secret_key: secret_key.clone().unwrap_or(SECRET_KEY.to_owned()),
            selector: selector.clone().unwrap_or(USUAL_SELECTOR.to_owned()),
            read_only: self.dry_run || mode == Mode::Status,
            mode,
            shared: SharedSettings {
                source: self.source.unwrap_or(defaults.source),
                token_ttl: self.token_ttl.unwrap_or(defaults.token_ttl),
                token_groups: if self.token_group.is_empty() {
                    defaults.token_groups
                } else {
                    self.token_group.clone()
                },
                max_token_age: self.max_token_age.or(defaults.max_token_age),
                overlap: self.overlap.unwrap_or(defaults.overlap),
                restart: self.restart.unwrap_or(defaults.restart),
                secret_key: secret_key.filter(|key| key != SECRET_KEY),
                selector: selector.filter(|labels| labels != USUAL_SELECTOR),
                ..defaults
            },
            namespace: self.namespace().to_owned(),
            kubernetes_version: match self.command {
                Command::Status {
                    kubernetes_version, ..
                } => kubernetes_version,
                _ => None,
            },
            secret_name: self.secret_name.clone(),
            rotate_on: self.rotate_on.clone(),
            recheck_interval: Span::from_std(self.recheck_interval).unwrap_or_default(),
            max_restarts_per_hour: self.max_restarts_per_hour,
            max_restart_delay: self.max_restart_delay,
            join_timeout: self.join_timeout,
            admission_policy: self.admission_policy,
            unattended: false,
            own_pod: std::env::var("HOSTNAME").ok(),
            kubectl_flags: flag("kubeconfig", kubeconfig.as_deref(), "")
                + &flag("context", self.context.as_deref(), ""),
            program: flags::program(),
            joinkeeper_flags: flag("namespace", self.namespace.as_deref(), USUAL_NAMESPACE)
                + &flag("secret-name", Some(&self.secret_name), SECRET_NAME)
                + &flag("secret-key", self.secret_key.as_deref(), "")
                + &flag("selector", self.selector.as_deref(), ""),
            source_flag: self.source.filter(|&source| source != defaults.source),
        }
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(USUAL_NAMESPACE)
    }

    /// Whether Karpenter may be looked for, because nothing was said about where it is.
    pub fn leaves_karpenter_open(&self) -> bool {
        self.namespace.is_none() && self.selector.is_none()
    }

    /// The same arguments, as if they had named this Karpenter.
    pub fn pointed_at(&self, found: &Location) -> Self {
        Self {
            namespace: Some(found.namespace.clone()),
            selector: (found.selector != USUAL_SELECTOR).then(|| found.selector.clone()),
            ..self.clone()
        }
    }

    /// The same arguments for one of all the contexts.
    pub fn for_context(&self, context: &str) -> Self {
        Self {
            context: Some(context.to_owned()),
            ..self.clone()
        }
    }

    /// clap's own check would miss a flag before the command's name, and would refuse `--all-contexts=false`.
    pub fn check_no_cluster_is_named(&self) -> Result<(), String> {
        let flag = match (&self.context, &self.azure_cluster_id) {
            (Some(_), _) => "--context",
            (_, Some(_)) => "--azure-cluster-id",
            (None, None) => return Ok(()),
        };
        Err(format!(
            "--all-contexts cannot be used with {flag} or its variable, which names one cluster; leave one out"
        ))
    }

    pub fn azure(&self) -> Option<AzureSettings> {
        Some(AzureSettings {
            cluster: self.azure_cluster_id.clone()?,
            credential: self.azure_credential,
            endpoint: self.azure_endpoint.clone(),
            api_version: self.azure_api_version.clone(),
            poll_interval: self.azure_poll_interval,
        })
    }
}

/// A flag for a suggested command, unless that would do the same without it.
fn flag(name: &str, value: Option<&str>, default: &str) -> String {
    let needed = value.filter(|value| *value != default);
    prefixed(
        &format!(" --{name} "),
        needed.map(|value| quoted(&clean_name(value))),
    )
}

pub const NOTHING_TO_ROTATE: &str = "the source is aks, so the token is AKS's and joinkeeper cannot rotate it; use `joinkeeper sync` to read it again";
