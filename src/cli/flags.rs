//! What holds for every flag: its variable, how it may be typed, and which commands' help shows it.

use std::env;
use std::path::Path;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Command};

/// How this program was called, for help and suggested commands.
pub fn program() -> &'static str {
    if is_called("kubectl-joinkeeper") {
        "kubectl joinkeeper"
    } else {
        "joinkeeper"
    }
}

pub fn is_called(name: &str) -> bool {
    let called = env::args_os().next().unwrap_or_default();
    Path::new(&called)
        .file_stem()
        .is_some_and(|stem| stem == name)
}

/// Adds to the derived definition what would otherwise be repeated on each flag.
pub fn complete(root: Command) -> Command {
    let root = complete_one(root)
        .bin_name(program())
        .args_override_self(true)
        .mut_args(|flag| flag.global(true));
    let shared: Vec<Arg> = root.get_arguments().cloned().collect();
    root.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        // A command's own copy of a global flag is used in its place, and can be hidden.
        let copies = shared
            .iter()
            .map(|flag| flag.clone().hide(!is_shown(&name, flag)));
        complete_one(command).args(copies)
    })
}

/// Whether a command's help shows a global flag. It accepts the others too, so that one set of flags serves all commands.
fn is_shown(command: &str, flag: &Arg) -> bool {
    let commands: &[&str] = match flag.get_long().unwrap_or_default() {
        "kubeconfig" | "context" | "namespace" => &["status", "why", "sync", "rotate", "run"],
        "secret-name" | "secret-key" | "selector" | "log-level" => {
            &["status", "sync", "rotate", "run"]
        }
        "join-timeout" | "max-restart-delay" | "azure-cluster-id" | "azure-credential"
        | "azure-endpoint" => &["status", "sync", "run"],
        "source" | "token-ttl" | "token-group" | "overlap" | "restart" | "dry-run"
        | "log-format" => &["sync", "rotate", "run"],
        "max-token-age" | "rotate-on" | "max-restarts-per-hour" => &["sync", "run"],
        "timeout" => &["status", "sync", "rotate"],
        _ => &["run"],
    };
    commands.contains(&command)
}

/// Completes a command's own flags, and writes its examples as this program was called.
fn complete_one(command: Command) -> Command {
    let examples = command
        .get_after_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    command
        .after_help(examples.replace("joinkeeper", program()))
        .mut_args(with_variable)
        .mut_args(as_typed)
}

/// Gives a flag its variable. An empty one means unset, which is how charts and shells leave them.
fn with_variable(flag: Arg) -> Arg {
    let Some(long) = flag.get_long() else {
        return flag;
    };
    let name = format!("JOINKEEPER_{}", long.to_uppercase().replace('-', "_"));
    if env::var_os(&name).is_some_and(|value| value.is_empty()) {
        flag
    } else {
        flag.env(name).hide_env(true)
    }
}

/// Lets a choice be typed in any case, and a switch be given a value.
fn as_typed(flag: Arg) -> Arg {
    let flag = flag.ignore_case(true);
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    flag.action(ArgAction::Set)
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL")
        .num_args(0..=1)
        // Otherwise `--dry-run sync` would take the command for the value.
        .require_equals(true)
        .default_missing_value("true")
        .default_value("false")
        .hide_default_value(true)
        .hide_possible_values(true)
}
