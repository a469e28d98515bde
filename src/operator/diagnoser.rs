//! The diagnosis's loop. A pass reads only what the watches have, and makes no request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::diagnose::{Input, Summary};
use crate::k8s::{Client, Watches};
use crate::model::time::Time;
use crate::model::{ApiResult, Failure, FailureKind, Objects, Part, Report, Settings, Setup};
use crate::telemetry::{Reporter, Told, Vitals};

/// The pause after each pass, so that a flood of changes causes no flood of passes.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// While something is unsettled, the passing of time alone may change a finding.
const PAUSE_IN_TROUBLE: Duration = Duration::from_secs(5);
/// What seldom changes is read once in this many rechecks.
const RECHECKS_OF_THE_SETUP: u32 = 5;

/// Starts the watches and the loop. `keeper` is the one in this process, if any.
pub fn start_diagnosis(
    tasks: &mut JoinSet<()>,
    client: Client,
    settings: Settings,
    keeper: Option<&Vitals>,
) -> Arc<Vitals> {
    let mut reports = match keeper {
        Some(keeper) => keeper.report.subscribe(),
        None => follow_the_keeper_s_report(tasks, client.clone(), settings.clone()),
    };
    let (changed, recheck) = (Arc::new(Notify::new()), settings.recheck());
    let watched = Watches::new(&client, tasks, &settings, &changed).for_the_diagnosis(&settings);
    let (setups, mut setup) = watch::channel(Setup::default());
    let reader = client.clone();
    tasks.spawn(async move {
        loop {
            setups.send_replace(reader.setup().await);
            sleep(recheck * RECHECKS_OF_THE_SETUP).await;
        }
    });
    let mut diagnoser = Diagnoser {
        reporter: Reporter::start(tasks, Part::Diagnosis, &client, &settings),
        settings,
        told: Told::default(),
        last: Summary::default(),
    };
    let vitals = diagnoser.reporter.vitals.clone();
    tasks.spawn(async move {
        loop {
            let objects = Objects {
                setup: setup.borrow_and_update().clone(),
                none_ready_since: diagnoser.last.none_ready_since,
                ..watched()
            };
            let keeper = reports.borrow_and_update().clone();
            diagnoser.pass(objects, keeper, client.now()).await;
            sleep(SHORTEST_PAUSE.min(recheck / 4)).await;
            tokio::select! {
                () = changed.notified() => {}
                Ok(()) = setup.changed() => {}
                Ok(()) = reports.changed() => {}
                () = sleep(PAUSE_IN_TROUBLE), if !diagnoser.last.is_settled => {}
                () = sleep(recheck) => {}
            }
        }
    });
    vitals
}

/// What lasts from one pass to the next.
struct Diagnoser {
    reporter: Reporter,
    settings: Settings,
    told: Told,
    last: Summary,
}

impl Diagnoser {
    async fn pass(&mut self, objects: Objects, keeper: ApiResult<Report>, now: Time) {
        let vitals = &self.reporter.vitals;
        vitals.turned.send_replace(Instant::now());
        let no_report = keeper.as_ref().err().cloned();
        // Half a picture would raise findings that the other half explains.
        if objects
            .failures()
            .chain(&no_report)
            .any(|it| it.kind == FailureKind::Pending)
        {
            self.last.is_settled = false;
            return;
        }
        if objects.claims.failure.is_none() {
            vitals.last_success.send_replace(now);
        }
        let settings = self.settings.clone();
        let earlier = std::mem::take(&mut self.last).attempts;
        // Tenants decide how long this takes, so it must hold up neither the keeper nor the probes.
        let pass = spawn_blocking(move || {
            let input = Input {
                objects: &objects,
                keeper: keeper.as_ref().ok(),
                settings: &settings,
                now,
            };
            Summary::new(input, &earlier)
        });
        self.last = pass.await.expect("a pass does not panic");
        self.reporter
            .diagnosed(&self.last, no_report.as_ref(), &self.settings, now);
        for notice in self.told.news(&self.last.waiting, now) {
            self.reporter.send(notice);
        }
    }
}

/// For a diagnosis that has no keeper in its process. No watch tells that the keeper's pod has gone, so each recheck asks.
fn follow_the_keeper_s_report(
    tasks: &mut JoinSet<()>,
    client: Client,
    settings: Settings,
) -> watch::Receiver<ApiResult<Report>> {
    let (reports, latest) = watch::channel(Err(Failure::pending()));
    let (changed, recheck) = (Arc::new(Notify::new()), settings.recheck());
    Watches::new(&client, tasks, &settings, &changed).wake_on_the_keeper_s_report(&settings);
    tasks.spawn(async move {
        loop {
            let report = client.report(&settings, Part::Keeper).await;
            let is_unreachable = report
                .as_ref()
                .is_err_and(|it| it.kind == FailureKind::Unavailable);
            // What cannot be seen has not cleared.
            if !is_unreachable || reports.borrow().is_err() {
                let _ = reports.send(report);
            }
            sleep(SHORTEST_PAUSE.min(recheck)).await;
            let _ = timeout(recheck, changed.notified()).await;
        }
    });
    latest
}
