//! The keeper's loop: a pass, a report, and a wait for the next reason to look.

use std::sync::Arc;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::cluster::Live;
use super::dry_run::forecast;
use super::lookups::Lookup;
use super::pass::{News, Outcome, Reconciler};
use super::schedule::Schedule;
use crate::azure::Azure;
use crate::k8s::{Client, Watches};
use crate::keep::audit::next_deadline;
use crate::model::time::earliest;
use crate::model::{Background, Mode, Settings};
use crate::telemetry::{KeeperReporter, Reporter};

pub struct Keeper {
    pub reconciler: Reconciler<Live>,
    pub reporter: KeeperReporter,
    /// This process has stopped a Karpenter pod.
    pub has_restarted: bool,
    schedule: Schedule,
    lookup: Lookup,
}

impl Keeper {
    /// Starts the watches, and the polling of Azure.
    pub fn start(
        tasks: &mut JoinSet<()>,
        client: Client,
        settings: Settings,
        azure: Option<Azure>,
        reporter: Reporter,
    ) -> Self {
        let schedule = Schedule::new(settings.recheck());
        let (urgent, background) = (schedule.urgent.clone(), schedule.background.clone());
        let (polls, polled) = watch::channel(Background::default());
        if let Some(azure) = azure {
            tasks.spawn(poll_azure(azure, client.clone(), polls, background.clone()));
        }
        let recheck = settings.recheck();
        let watched = Watches {
            client: &client,
            tasks,
            recheck,
            urgent,
            background,
        }
        .for_the_keeper(&settings);
        let background = move || {
            let Background {
                managed_cluster,
                azure_failure,
                ..
            } = polled.borrow().clone();
            Background {
                managed_cluster,
                azure_failure,
                ..watched()
            }
        };
        Self {
            reporter: KeeperReporter::new(reporter),
            reconciler: Reconciler::new(Live::new(client, background), settings),
            has_restarted: false,
            lookup: Lookup::new(schedule.urgent.clone()),
            schedule,
        }
    }

    pub async fn reconcile_once(&mut self) -> Outcome {
        let recheck = self.schedule.begin_pass();
        let tell = |news: News| match news {
            News::Observed(facts) => self.reporter.observed(facts),
            News::Wrote(facts, write) => {
                self.has_restarted |= write.stops_a_pod();
                self.reporter.wrote(facts, write);
            }
        };
        let outcome = self.reconciler.pass(recheck, tell).await;
        let is_operator = self.reconciler.settings.mode == Mode::Operator;
        if is_operator {
            self.reconciler.lookups = self.lookup.latest();
        }
        if self.reconciler.account_for_joins(&outcome.look) {
            self.schedule.urgent.notify_one();
        }
        let client = &self.reconciler.cluster.client;
        let facts = self.reconciler.facts(&outcome);
        let mut deadline = earliest([outcome.plan.wake, next_deadline(&facts)]);
        let mut due = None;
        // The other commands look things up once, and print their findings when they end.
        if is_operator {
            deadline = earliest([deadline, self.reporter.pass_ended(&facts)]);
            due = self.lookup.start_if_due(client, &facts);
            if facts.settings.read_only {
                self.reporter
                    .intends(forecast(&self.reconciler, &outcome.look).await);
            }
        }
        let time_left = deadline.map(|time| time - client.now());
        self.schedule.end_pass(&outcome, time_left, due);
        outcome
    }

    /// Returns when there is a reason for another pass.
    pub async fn wait(&mut self) {
        self.schedule.wait().await;
    }
}

async fn poll_azure(
    mut azure: Azure,
    client: Client,
    polls: watch::Sender<Background>,
    changed: Arc<Notify>,
) {
    loop {
        let outcome = azure.poll(client.now()).await;
        if polls.send_if_modified(|background| background.polled(outcome)) {
            changed.notify_one();
        }
        tokio::time::sleep(azure.next_pause()).await;
    }
}
