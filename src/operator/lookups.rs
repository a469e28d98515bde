//! Makes the keeper's lookups beside its loop, so that they never delay a repair.
//!
//! The end of a pass has questions; a task makes the reads; that wakes the loop; and the end of the next pass judges the answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::cluster::Live;
use super::pass::{Outcome, Reconciler};
use crate::k8s::Client;
use crate::model::time::Span;
use crate::model::{Lookups, Questions, Settings};

/// While nothing is wrong, they are made once in this many rechecks.
const RECHECKS_AT_REST: u32 = 5;
/// The pause between rounds while something is wrong. A doubtful join is left alone for as long, in which most are
/// explained by their claim's registration, and the kubelet of a reimaged VM reports that it has started anew.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// Begins when it is first asked, and rings `changed` whenever the answers are new.
pub async fn answer_questions(
    client: Client,
    settings: Settings,
    mut asked: watch::Receiver<Questions>,
    answers: watch::Sender<Arc<Lookups>>,
    changed: Arc<Notify>,
) {
    let pause = LONGEST_PAUSE.min(settings.recheck() / 3);
    let _ = asked.changed().await;
    loop {
        let mut questions = asked.borrow().clone();
        let young = Span::from_std(pause).unwrap_or_default();
        questions
            .doubts
            .retain(|it| client.now() - it.request.created >= young);
        let found = Arc::new(client.look_up(&settings, questions).await);
        if answers.send_replace(found.clone()) != found {
            changed.notify_one();
        }
        sleep(pause).await;
        if !found.unconfined && found.failures.is_empty() {
            let doubts = asked.wait_for(|it| !it.doubts.is_empty());
            let _ = timeout(settings.recheck() * RECHECKS_AT_REST, doubts).await;
        }
    }
}

impl Reconciler<Live> {
    /// For a command, which has no task beside it: looks up what the end of its pass has raised.
    pub async fn follow_up(&mut self, outcome: &Outcome) {
        self.account_for_joins(&outcome.look);
        let questions = self.facts(outcome).questions();
        let mut found = self.cluster.client.look_up(&self.settings, questions).await;
        found.operator_pods.clone_from(&self.lookups.operator_pods);
        self.lookups = Arc::new(found);
        self.account_for_joins(&outcome.look);
    }
}
