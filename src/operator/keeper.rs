//! The keeper's loop: a pass, a report, and a wait for the next reason to look.

use std::sync::Arc;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::cluster::Live;
use super::dry_run::forecast;
use super::lookups::answer_questions;
use super::pass::{News, Outcome, Reconciler};
use super::schedule::Schedule;
use crate::azure::Azure;
use crate::k8s::{Client, Watches};
use crate::keep::audit::next_deadline;
use crate::model::time::earliest;
use crate::model::{Background, Lookups, Mode, Part, Questions, Settings};
use crate::telemetry::{KeeperReporter, Reporter};

pub struct Keeper {
    pub reconciler: Reconciler<Live>,
    pub reporter: KeeperReporter,
    /// This process has stopped a Karpenter pod.
    pub has_restarted: bool,
    pub schedule: Schedule,
    questions: watch::Sender<Questions>,
    answers: watch::Receiver<Arc<Lookups>>,
}

impl Keeper {
    /// Starts the watches, and the polling of Azure.
    pub fn start(
        tasks: &mut JoinSet<()>,
        client: Client,
        settings: Settings,
        azure: Option<Azure>,
    ) -> Self {
        let schedule = Schedule::new(settings.recheck());
        let (urgent, background) = (&schedule.urgent, &schedule.background);
        let (polls, polled) = watch::channel(Background::default());
        if let Some(azure) = azure {
            tasks.spawn(poll_azure(azure, client.clone(), polls, background.clone()));
        }
        let (questions, asked) = watch::channel(Questions::default());
        let (found, answers) = watch::channel(Arc::default());
        let lookups = answer_questions(
            client.clone(),
            settings.clone(),
            asked,
            found,
            urgent.clone(),
        );
        tasks.spawn(lookups);
        let mut watches = Watches::new(&client, tasks, &settings, urgent);
        watches.background = background.clone();
        let inventories = watches.for_the_keeper(&settings);
        let background = move || inventories(polled.borrow().clone());
        Self {
            reporter: KeeperReporter::new(Reporter::start(tasks, Part::Keeper, &client, &settings)),
            reconciler: Reconciler::new(Live::new(client, background), settings),
            has_restarted: false,
            questions,
            answers,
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
            self.reconciler.lookups = self.answers.borrow().clone();
        }
        if self.reconciler.account_for_joins(&outcome.look) {
            self.schedule.urgent.notify_one();
        }
        let facts = self.reconciler.facts(&outcome);
        let mut deadline = earliest([outcome.plan.wake, next_deadline(&facts)]);
        // The other commands look things up once, and print their findings when they end.
        if is_operator {
            deadline = earliest([deadline, self.reporter.pass_ended(&facts)]);
            self.questions.send_replace(facts.questions());
            if facts.settings.read_only {
                self.reporter
                    .intends(forecast(&self.reconciler, &outcome.look).await);
            }
        }
        let now = self.reconciler.cluster.client.now();
        self.schedule
            .end_pass(&outcome.look.snapshot, deadline, now);
        outcome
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
