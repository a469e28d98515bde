//! `joinkeeper run`: the operator.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::exit::Fatal;
use super::{Args, setup};
use crate::model::{Health, Mode, Part, SharedSettings};
use crate::operator::{Diagnoser, Keeper, follow_the_keeper_s_report, supervised};
use crate::telemetry::{Metrics, Reporter, serve};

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
    let settings = setup::settings(args, Mode::Operator, Some(defaults))?;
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
    let parts = only.map_or(vec![Part::Keeper, Part::Diagnosis], |part| vec![part]);
    let metrics = Arc::new(Metrics::new(&parts));
    let [of_keeper, of_diagnosis] = [Part::Keeper, Part::Diagnosis].map(|part| {
        parts
            .contains(&part)
            .then(|| Reporter::new(part, &client, &settings, metrics.clone()))
    });
    let reporters = || of_keeper.iter().chain(&of_diagnosis);
    reporters().for_each(|it| it.store_reports(&mut tasks, &client, &settings));
    tasks.spawn(serve(
        listener,
        metrics,
        reporters().map(|it| it.probes.clone()).collect(),
    ));
    if let Some(reporter) = of_diagnosis {
        let keeper = match &of_keeper {
            Some(keeper) => keeper.reports.subscribe(),
            None => follow_the_keeper_s_report(&mut tasks, &client, &settings),
        };
        Diagnoser::start(
            &mut tasks,
            client.clone(),
            settings.clone(),
            keeper,
            reporter,
        );
    }
    let mut keeper =
        of_keeper.map(|reporter| Keeper::start(&mut tasks, client, settings, azure, reporter));
    // A pass may be cut anywhere: the state is in the cluster.
    let keep = async {
        while let Some(keeper) = &mut keeper {
            keeper.reconcile_once().await;
            keeper.wait().await;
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
