//! The commands: their arguments, one file for each, and their output.

mod args;
mod examine;
mod exit;
mod flags;
mod fleet;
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

use crate::model::text::redact;
use args::{Args, Command, Format};
use exit::{Exit, Fatal};
use report::{print, printed};

pub fn main() -> ExitCode {
    if let Some(completions) = plugin::completions() {
        let _ = print(&completions);
        return ExitCode::SUCCESS;
    }
    let outcome = match Args::read() {
        Ok(args) => start(&args),
        Err(answer) => help_or_refusal(&answer),
    };
    let exit = outcome.unwrap_or_else(|fatal| {
        let _ = writeln!(std::io::stderr(), "error: {fatal}");
        fatal.exit()
    });
    ExitCode::from(exit as u8)
}

/// Prints what clap has to say. It quotes an argument that it refuses, and that may be a token.
fn help_or_refusal(answer: &clap::Error) -> Result<Exit, Fatal> {
    if !answer.use_stderr() {
        printed(answer.print())?;
        return Ok(Exit::Healthy);
    }
    let _ = write!(std::io::stderr(), "{}", redact(&answer.to_string()));
    Ok(Exit::Usage)
}

fn start(args: &Args) -> Result<Exit, Fatal> {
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

async fn dispatch(args: &Args) -> Result<Exit, Fatal> {
    match args.command {
        Command::Run { only } => run::run(args, only).await,
        Command::Why { ref object, output } => why::why(args, object, output).await,
        Command::Sync | Command::Rotate { .. } => sync::sync(args).await,
        Command::Status {
            all_contexts,
            output,
            ..
        } if all_contexts => fleet::status(args, output).await,
        Command::Status { output, .. } => status::status(args, output).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::definition(), "joinkeeper", &mut script);
            print(&String::from_utf8_lossy(&script))?;
            Ok(Exit::Healthy)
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
    let layer = match args.log_format {
        Some(Format::Json) => layer.json().flatten_event(true).boxed(),
        None if !terminal => layer.json().flatten_event(true).boxed(),
        Some(Format::Text) | None => layer.with_ansi(colour).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(Targets::new().with_target("joinkeeper", args.log_level)))
        .init();
}
