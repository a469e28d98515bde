//! The commands: their arguments, one file for each, and their output.

mod args;
mod examine;
mod exit;
mod flags;
mod plugin;
mod report;
mod run;
mod setup;
mod status;
mod sync;
mod values;
mod why;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use tokio::runtime::Builder;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::model::Health;
use crate::model::text::redact;
use args::{Args, Command, Format};
use exit::{BAD_USAGE, Fatal, exit_code};
use report::print;

pub fn main() -> ExitCode {
    if let Some(completions) = plugin::completions() {
        let _ = print(&completions);
        return ExitCode::SUCCESS;
    }
    let outcome = match Args::read() {
        Ok(args) => start(&args),
        // clap quotes an argument that it refuses, and that may be a token.
        Err(refusal) if refusal.use_stderr() => {
            let _ = write!(std::io::stderr(), "{}", redact(&refusal.to_string()));
            return ExitCode::from(BAD_USAGE);
        }
        Err(help) => print(&help.render().ansi().to_string()).map(|()| Health::Healthy),
    };
    if let Err(fatal) = &outcome {
        let _ = writeln!(std::io::stderr(), "error: {fatal}");
    }
    ExitCode::from(exit_code(&outcome))
}

fn start(args: &Args) -> Result<Health, Fatal> {
    args.check_shared_flags().map_err(Fatal::Usage)?;
    start_logging(args);
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but it is kube's default and cross-compiles simply"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = Builder::new_current_thread().enable_all().build();
    let runtime =
        runtime.map_err(|error| Fatal::CouldNotCheck(format!("cannot start: {error}")))?;
    let outcome = runtime.block_on(dispatch(args));
    // A name lookup or an exec plugin that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(args: &Args) -> Result<Health, Fatal> {
    match args.command {
        Command::Run { only } => run::run(args, only).await,
        Command::Why { ref object, output } => why::why(args, object, output).await,
        Command::Sync | Command::Rotate { .. } => sync::sync(args).await,
        Command::Status {
            output,
            all_contexts,
            ..
        } => status::status(args, output, all_contexts).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::definition(), "joinkeeper", &mut script);
            print(&String::from_utf8_lossy(&script))?;
            Ok(Health::Healthy)
        }
    }
}

/// Logs go to stderr. Only joinkeeper's own pass, at any level: the client libraries log whole Secrets.
fn start_logging(args: &Args) {
    let terminal = std::io::stderr().is_terminal();
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let colour = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
    let usual = if terminal { Format::Text } else { Format::Json };
    let layer = match args.log_format.unwrap_or(usual) {
        Format::Json => layer.json().flatten_event(true).boxed(),
        Format::Text => layer.with_ansi(colour).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(Targets::new().with_target("joinkeeper", args.log_level)))
        .init();
}
