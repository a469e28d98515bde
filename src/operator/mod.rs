//! The loop that `run`, `sync` and `rotate` share: a pass, a report, and a wait for the next reason to look.
//!
//! kube's `Controller` is not used. It reconciles each object of one kind, and here there is one subject, the target
//! Secret, which may not exist yet. A `Controller` also runs until it is stopped, where `sync` must look at each
//! pass and decide whether it is finished.

mod cluster;
mod dry_run;
mod gatherer;
mod handover;
mod pass;
mod schedule;
#[cfg(test)]
mod simulation;
mod tasks;

pub use cluster::Live;
pub use dry_run::forecast;
pub use pass::{Outcome, Reconciler};
pub use tasks::{TaskEnded, supervised};

use tokio::task::JoinSet;

use crate::azure::Azure;
use crate::diagnose::{Diagnosis, Facts, check, next_change};
use crate::k8s::Watches;
use crate::model::time::earliest;
use crate::model::{Mode, Settings};
use crate::telemetry::Reporter;
use gatherer::Gatherer;
use pass::News;
use schedule::Schedule;

pub struct Operator {
    pub reconciler: Reconciler<Live>,
    pub diagnosis: Diagnosis,
    pub reporter: Reporter,
    /// This process has stopped a Karpenter pod.
    pub has_restarted: bool,
    schedule: Schedule,
    gatherer: Gatherer,
}

impl Operator {
    /// Starts the watches, and the polling of Azure.
    pub fn start(
        tasks: &mut JoinSet<()>,
        cluster: Live,
        settings: Settings,
        azure: Option<Azure>,
    ) -> Self {
        let schedule = Schedule::new(settings.recheck(), cluster.background.subscribe());
        let Live { client, background } = cluster.clone();
        Watches {
            client,
            recheck: settings.recheck(),
            urgent: schedule.urgent.clone(),

            background,
        }
        .start(tasks, &settings);
        if let Some(azure) = azure {
            tasks.spawn(poll_azure(azure, cluster.clone()));
        }
        Self {
            reporter: Reporter::start(cluster.client.clone(), &settings),
            reconciler: Reconciler::new(cluster, settings),
            has_restarted: false,
            diagnosis: Diagnosis::default(),
            gatherer: Gatherer::new(schedule.urgent.clone()),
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

        let mut due = None;
        if self.reconciler.settings.mode == Mode::Operator {
            self.diagnosis.evidence = self.gatherer.latest();
        }
        if self.reconciler.inform(&mut self.diagnosis, &outcome.look) {
            self.schedule.urgent.notify_one();
        }
        let client = &self.reconciler.cluster.client;
        let facts = self.reconciler.facts(&outcome, &self.diagnosis);
        let mut deadline = earliest([outcome.plan.wake, next_change(&facts)]);
        // The other commands read their evidence once, and print their findings when they end.
        if facts.settings.mode == Mode::Operator {
            deadline = earliest([deadline, self.reporter.pass_ended(&facts, &check(&facts))]);
            due = self.gatherer.start_if_due(client, &facts);
            if facts.settings.read_only {
                self.reporter
                    .intends(forecast(&self.reconciler, &outcome.look).await);
            }
        }
        let time_left = deadline.map(|time| time - client.now());
        self.schedule.end_pass(&outcome, time_left, due);
        outcome
    }

    pub fn facts<'a>(&'a self, outcome: &'a Outcome) -> Facts<'a> {
        self.reconciler.facts(outcome, &self.diagnosis)
    }

    /// Returns when there is a reason for another pass.
    pub async fn wait(&mut self) {
        self.schedule.wait().await;
    }
}

async fn poll_azure(mut azure: Azure, cluster: Live) {
    loop {
        let outcome = azure.poll(cluster.client.now()).await;
        cluster
            .background
            .send_if_modified(|background| background.polled(outcome));
        tokio::time::sleep(azure.next_pause()).await;
    }
}
