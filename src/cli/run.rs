//! `joinkeeper run`: the operator.

use std::io;
use std::pin::pin;

use itertools::chain;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::exit::Fatal;
use super::{Args, setup};
use crate::model::{Health, Mode, Part, SharedSettings};
use crate::operator::{Keeper, start_diagnosis, supervised};
use crate::telemetry::serve;

pub async fn run(args: &Args, only: Option<Part>) -> Result<Health, Fatal> {
    let no_signals = |why| Fatal::Failed(format!("cannot listen for signals: {why}"));
    let mut stop = pin!(stop_signal().map_err(no_signals)?);
    // An exec plugin may never answer.
    let (client, azure) = tokio::select! {
        connected = setup::connect(args) => connected?,
        () = &mut stop => return Ok(Health::Healthy),
    };
    let defaults = SharedSettings {
        runs_outside: !client.in_cluster,
        ..SharedSettings::default()
    };
    let settings = setup::settings(args, Mode::Operator, Some(&defaults))?;
    let no_port = |error| {
        let why = format!("cannot listen on {}: {error}", args.listen);
        Fatal::Usage(why + "; choose another address with --listen")
    };
    let listener = TcpListener::bind(args.listen).await.map_err(no_port)?;

    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        server = client.server,
        secret = settings.target(),
        source = %settings.shared.source,
        listen = %listener.local_addr().map_err(no_port)?,
        only = only.map(|part| part.to_string()),
        dry_run = args.dry_run,
        "started"
    );
    let mut tasks = JoinSet::new();
    let runs = |part| only.is_none_or(|only| only == part);
    let mut keeper = runs(Part::Keeper)
        .then(|| Keeper::start(&mut tasks, client.clone(), settings.clone(), azure));
    let of_keeper = keeper
        .as_ref()
        .map(|it| it.reporter.reporter.vitals.clone());
    let of_diagnosis = runs(Part::Diagnosis)
        .then(|| start_diagnosis(&mut tasks, client, settings, of_keeper.as_deref()));
    tasks.spawn(serve(listener, chain(of_keeper, of_diagnosis).collect()));
    // A pass may be cut anywhere: the state is in the cluster.
    let keep = async {
        while let Some(keeper) = &mut keeper {
            keeper.reconcile_once().await;
            keeper.schedule.wait().await;
        }
        std::future::pending().await
    };
    tokio::select! {
        ended = supervised(&mut tasks, keep) => ended.map_err(Fatal::Failed)?,
        () = stop => {}
    }
    if let Some(keeper) = keeper {
        keeper.reporter.reporter.flush().await;
    }
    tracing::info!("stopped");
    Ok(Health::Healthy)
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
