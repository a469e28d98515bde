//! Makes the keeper's lookups beside its loop, so that they never delay a repair.
//!
//! The end of a pass has questions; a task makes the reads; that wakes the loop; and the end of the next pass judges the answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::cluster::Live;
use super::pass::{Outcome, Reconciler};
use crate::k8s::Client;
use crate::keep::Facts;
use crate::model::{Doubt, Lookups};

/// While nothing is wrong, they are made once in this many rechecks.
const RECHECKS_AT_REST: u32 = 5;
/// The pause between rounds while something is wrong. A doubtful join is left alone for as long, in which most are
/// explained by their claim's registration, and the kubelet of a reimaged VM reports that it has started anew.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

pub struct Lookup {
    latest: watch::Sender<Arc<Lookups>>,
    /// Told when the answers have changed.
    wake: Arc<Notify>,
    /// The last round, and when it began.
    round: Option<(JoinHandle<()>, Instant)>,
}

impl Lookup {
    pub fn new(wake: Arc<Notify>) -> Self {
        Self {
            latest: watch::Sender::default(),
            wake,
            round: None,
        }
    }

    pub fn latest(&self) -> Arc<Lookups> {
        self.latest.borrow().clone()
    }

    /// Starts a round if one is due. Returns when to ask again, if that is worth a pass of its own.
    pub fn start_if_due(&mut self, client: &Client, facts: &Facts) -> Option<Instant> {
        let recheck = facts.settings.recheck();
        let pause = LONGEST_PAUSE.min(recheck / 3);
        let mut questions = facts.questions();
        let is_busy = facts.lookups.unconfined
            || !facts.lookups.failures.is_empty()
            || !questions.doubts.is_empty();
        let next = match &self.round {
            Some((task, _)) if !task.is_finished() => Instant::now() + pause,
            Some((_, began)) if is_busy => *began + pause,
            Some((_, began)) => *began + recheck * RECHECKS_AT_REST,
            None => Instant::now(),
        };
        if next > Instant::now() {
            return is_busy.then_some(next);
        }
        let age = |doubt: &Doubt| {
            (facts.now - doubt.request.created)
                .to_std()
                .unwrap_or_default()
        };
        questions.doubts.retain(|doubt| age(doubt) >= pause);
        let (client, settings) = (client.clone(), facts.settings.clone());
        let (latest, wake) = (self.latest.clone(), self.wake.clone());
        let task = tokio::spawn(async move {
            let found = Arc::new(client.look_up(&settings, questions).await);
            if latest.send_replace(found.clone()) != found {
                wake.notify_one();
            }
        });
        self.round = Some((task, Instant::now()));
        is_busy.then(|| Instant::now() + pause)
    }
}

impl Reconciler<Live> {
    /// For a command, which has no task beside it: looks up what the end of its pass has raised.
    pub async fn follow_up(&mut self, outcome: &Outcome) {
        self.account_for_joins(&outcome.look);
        let questions = self.facts(outcome).questions();
        if !questions.is_empty() {
            let found = self.cluster.client.look_up(&self.settings, questions).await;
            let operator_pods = self.lookups.operator_pods.clone();
            self.lookups = Arc::new(Lookups {
                operator_pods,
                ..found
            });
            self.account_for_joins(&outcome.look);
        }
    }
}
