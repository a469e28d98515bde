//! The diagnosis's loop. A pass reads only what the watches have, and makes no request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::diagnose::{Input, Summary};
use crate::k8s::{Client, Watches};
use crate::model::{ApiResult, Failure, FailureKind, Objects, Part, Report, Settings, Setup};
use crate::telemetry::{DiagnosisReporter, Reporter};

/// The pause after each pass, so that a flood of changes causes no flood of passes.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// While something is unsettled, the passing of time alone may change a finding.
const PAUSE_IN_TROUBLE: Duration = Duration::from_secs(5);
/// What seldom changes is read once in this many rechecks.
const RECHECKS_OF_THE_SETUP: u32 = 5;

pub struct Diagnoser {
    reporter: DiagnosisReporter,
    client: Client,
    settings: Settings,
    objects: Box<dyn Fn() -> Objects + Send>,
    keeper: watch::Receiver<ApiResult<Report>>,
    setup: watch::Receiver<Setup>,
    changed: Arc<Notify>,
    last: Summary,
}

impl Diagnoser {
    /// Starts the watches and the loop.
    pub fn start(
        tasks: &mut JoinSet<()>,
        client: Client,
        settings: Settings,
        keeper: watch::Receiver<ApiResult<Report>>,
        reporter: Reporter,
    ) {
        let (changed, recheck) = (Arc::new(Notify::new()), settings.recheck());
        let objects =
            Watches::new(&client, tasks, &settings, &changed).for_the_diagnosis(&settings);
        let (setups, setup) = watch::channel(Setup::default());
        let (reader, has_read) = (client.clone(), changed.clone());
        tasks.spawn(async move {
            loop {
                setups.send_replace(reader.setup().await);
                has_read.notify_one();
                sleep(recheck * RECHECKS_OF_THE_SETUP).await;
            }
        });
        let diagnoser = Self {
            reporter: DiagnosisReporter::new(reporter),
            client,
            settings,
            objects: Box::new(objects),
            keeper,
            setup,
            changed,
            last: Summary::default(),
        };
        tasks.spawn(diagnoser.run());
    }

    async fn run(mut self) {
        let recheck = self.settings.recheck();
        loop {
            self.pass().await;
            let longest = if self.last.is_settled {
                recheck
            } else {
                PAUSE_IN_TROUBLE.min(recheck)
            };
            sleep(SHORTEST_PAUSE.min(recheck / 4)).await;
            tokio::select! {
                () = self.changed.notified() => {}
                Ok(()) = self.keeper.changed() => {}
                () = sleep(longest) => {}
            }
        }
    }

    async fn pass(&mut self) {
        let objects = Objects {
            setup: self.setup.borrow().clone(),
            none_ready_since: self.last.none_ready_since,
            ..(self.objects)()
        };
        let keeper = self.keeper.borrow_and_update().clone();
        let no_report = keeper.as_ref().err().cloned();
        // Half a picture would raise findings that the other half explains.
        if objects
            .failures()
            .chain(&no_report)
            .any(|it| it.kind == FailureKind::Pending)
        {
            self.last.is_settled = false;
            return self.reporter.reporter.probes.turned(Instant::now());
        }
        let (settings, now) = (self.settings.clone(), self.client.now());
        if objects.claims.failure.is_none() {
            self.reporter
                .reporter
                .metrics
                .succeeded(Part::Diagnosis, now);
        }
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
            .pass_ended(&self.last, no_report.as_ref(), &self.settings, now);
    }
}

/// For a diagnosis that has no keeper in its process. No watch tells that the keeper's pod has gone, so each recheck asks.
pub fn follow_the_keeper_s_report(
    tasks: &mut JoinSet<()>,
    client: &Client,
    settings: &Settings,
) -> watch::Receiver<ApiResult<Report>> {
    let (reports, latest) = watch::channel(Err(Failure::pending()));
    let (changed, recheck) = (Arc::new(Notify::new()), settings.recheck());
    Watches::new(client, tasks, settings, &changed).wake_on_the_keeper_s_report(settings);
    let (client, settings) = (client.clone(), settings.clone());
    tasks.spawn(async move {
        loop {
            let report = client.report(&settings, Part::Keeper).await;
            let is_unreachable = report
                .as_ref()
                .is_err_and(|it| it.kind == FailureKind::Unavailable);
            // What cannot be seen has not cleared.
            if !is_unreachable || reports.borrow().is_err() {
                reports.send_modify(|known| *known = report);
            }
            sleep(SHORTEST_PAUSE.min(recheck)).await;
            let _ = timeout(recheck, changed.notified()).await;
        }
    });
    latest
}
