//! `joinkeeper run`: the operator.

use std::io;
use std::pin::pin;

use tokio::net::TcpListener;

use super::exit::{Exit, Fatal};
use super::{Args, setup};
use crate::model::{Mode, SharedSettings};
use crate::operator::{Live, Operator, supervised};
use crate::telemetry::serve;
use tokio::task::JoinSet;

pub async fn run(args: &Args) -> Result<Exit, Fatal> {
    let no_signals = |why| Fatal(Exit::Unhealthy, format!("cannot listen for signals: {why}"));
    let mut stop = pin!(stop_signal().map_err(no_signals)?);
    // An exec plugin may never answer.
    let (client, azure) = tokio::select! {
        connected = setup::connect(args) => connected?,
        () = &mut stop => return Ok(Exit::Healthy),
    };
    let defaults = SharedSettings {
        runs_outside: !client.in_cluster,
        ..SharedSettings::default()
    };
    let settings = setup::settings(args, Mode::Operator, Some(defaults))?;
    let no_port = |error| {
        let why = format!("cannot listen on {}: {error}", args.listen);
        Fatal::usage(why + "; choose another address with --listen")
    };
    let listener = TcpListener::bind(args.listen).await.map_err(no_port)?;

    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        server = client.server,
        secret = settings.target(),
        source = %settings.shared.source,
        listen = %listener.local_addr().map_err(no_port)?,
        dry_run = args.dry_run,
        "started"
    );
    let mut tasks = JoinSet::new();
    let mut operator = Operator::start(&mut tasks, Live::new(client), settings, azure);
    let (metrics, probes) = (&operator.reporter.metrics, &operator.reporter.probes);
    tasks.spawn(serve(listener, metrics.clone(), probes.clone()));
    // A pass may be cut anywhere: the state is in the cluster.
    let passes = async {
        loop {
            operator.reconcile_once().await;
            operator.wait().await;
        }
    };
    tokio::select! {
        ended = supervised(&mut tasks, passes) => ended?,
        () = stop => {}
    }
    operator.reporter.flush().await;
    tracing::info!("stopped");
    Ok(Exit::Healthy)
}

/// Listens from now on for the request to stop.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
