//! The diagnosis's loop. A pass reads only what the watches have, and makes no request.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::diagnose::attempts::attempts;
use crate::diagnose::{Attempt, Diagnosis, Input, Presence};
use crate::k8s::{Client, Watches};
use crate::model::time::Time;
use crate::model::{ApiResult, Failure, FailureKind, Objects, Part, Report, Settings, Setup};
use crate::telemetry::{DiagnosisReporter, Reporter};

/// The pause after each pass, so that a flood of changes causes no flood of passes.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// While something is unsettled, the passing of time alone may change a finding.
const PAUSE_IN_TROUBLE: Duration = Duration::from_secs(5);
/// What seldom changes is read once in this many rechecks.
const RECHECKS_OF_THE_SETUP: u32 = 5;

pub struct Diagnoser {
    pub reporter: DiagnosisReporter,
    client: Client,
    settings: Settings,
    objects: Box<dyn Fn() -> Objects>,
    keeper: watch::Receiver<ApiResult<Report>>,
    setup: watch::Receiver<Setup>,
    changed: Arc<Notify>,
    /// As of the last pass. Much of their evidence vanishes from the cluster within minutes.
    attempts: Vec<Attempt>,
    none_ready_since: Option<Time>,
}

impl Diagnoser {
    pub fn start(
        tasks: &mut JoinSet<()>,
        client: Client,
        settings: Settings,
        keeper: watch::Receiver<ApiResult<Report>>,
        reporter: Reporter,
    ) -> Self {
        let (changed, recheck) = (Arc::new(Notify::new()), settings.recheck());
        let (urgent, background) = (changed.clone(), changed.clone());
        let objects = Watches {
            client: &client,
            tasks,
            recheck,
            urgent,
            background,
        }
        .for_the_diagnosis(&settings);
        let (setups, setup) = watch::channel(Setup::default());
        let (reader, has_read) = (client.clone(), changed.clone());
        tasks.spawn(async move {
            loop {
                setups.send_replace(reader.setup().await);
                has_read.notify_one();
                sleep(recheck * RECHECKS_OF_THE_SETUP).await;
            }
        });
        let reporter = DiagnosisReporter::new(reporter);
        Self {
            reporter,
            client,
            settings,
            objects: Box::new(objects),
            keeper,
            setup,
            changed,
            attempts: Vec::new(),
            none_ready_since: None,
        }
    }

    pub async fn run(&mut self) -> std::convert::Infallible {
        let recheck = self.settings.recheck();
        loop {
            let longest = if self.pass() {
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

    /// Says whether all is settled.
    fn pass(&mut self) -> bool {
        let objects = Objects {
            setup: self.setup.borrow().clone(),
            none_ready_since: self.none_ready_since,
            ..(self.objects)()
        };
        let keeper = self.keeper.borrow_and_update().clone();
        // Half a picture would raise findings that the other half explains.
        if objects
            .failures()
            .chain(keeper.as_ref().err())
            .any(|it| it.kind == FailureKind::Pending)
        {
            self.reporter.is_still_reading();
            return false;
        }
        let input = Input {
            objects: &objects,
            keeper: keeper.as_ref().ok(),
            settings: &self.settings,
            now: self.client.now(),
        };
        let is_down = input.karpenter() == Presence::Down;
        self.none_ready_since = is_down.then_some(self.none_ready_since.unwrap_or(input.now));
        self.attempts = attempts(&input, &self.attempts);
        let diagnosis = Diagnosis::new(input, &self.attempts);
        let has_findings = self.reporter.pass_ended(&diagnosis, keeper.as_ref().err());
        !has_findings
            && objects.pods.items.is_empty()
            && !is_down
            && self.attempts.iter().all(Attempt::has_succeeded)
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
    let (urgent, background) = (changed.clone(), Arc::default());
    Watches {
        client,
        tasks,
        recheck,
        urgent,
        background,
    }
    .wake_on_the_keeper_s_report(settings);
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
