//! The tasks beside the loop, other than the watches: polling Azure, and the diagnostics.
//!
//! Diagnostics go round in a circle. A pass names the claims that look stuck; a task looks into them and puts
//! its answer in the background; that wakes the loop; and the next pass reports how far each VM got.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::cluster::Live;
use crate::azure::Azure;
use crate::decide::Assessment;
use crate::decide::suspects::diagnostics_request;
use crate::model::Claim;

/// While nothing is wrong, diagnostics are read once in this many rechecks.
const RECHECKS_AT_REST: u32 = 5;

pub async fn poll_azure(mut azure: Azure, cluster: Live) {
    loop {
        let outcome = azure.poll(cluster.client.now()).await;
        cluster
            .background
            .send_if_modified(|background| background.polled(outcome));
        sleep(azure.next_pause()).await;
    }
}

/// Runs the diagnostics no more often than they are worth, and one at a time.
#[derive(Default)]
pub struct DiagnosticsTask {
    last: Option<Run>,
}

struct Run {
    task: JoinHandle<()>,
    began: Instant,
    suspects: BTreeSet<String>,
}

impl DiagnosticsTask {
    /// Starts a run if one is due. Otherwise says when one will be, if that is worth a pass.
    pub fn start_if_due(&mut self, cluster: &Live, facts: &Assessment) -> Option<Instant> {
        let settings = facts.settings;
        let request = diagnostics_request(facts);
        // A VM goes by its claim's name until it has joined, and by its Node's from then on.
        let awaited = request.suspects.iter().map(|claim| claim.name.clone());
        let joined = request.unusable.iter().map(Claim::node_name);
        let suspects: BTreeSet<_> = awaited.chain(joined).collect();
        let troubled =
            !suspects.is_empty() || cluster.background.borrow().diagnostics.show_trouble();
        if let Some(last) = &self.last
            && let due = last.next_due(&suspects, troubled, settings.recheck())
            && due > Instant::now()
        {
            return troubled.then_some(due);
        }
        let (Live { client, background }, settings) = (cluster.clone(), settings.clone());
        let task = tokio::spawn(async move {
            let survey = client.survey(&settings.mode).await;
            let found = Arc::new(client.diagnose(&settings, &request, survey).await);
            for failure in &found.unchecked {
                if !background.borrow().diagnostics.unchecked.contains(failure) {
                    tracing::info!("some causes of a missing node will not be seen: {failure}");
                }
            }
            background.send_if_modified(|background| {
                std::mem::replace(&mut background.diagnostics, found.clone()) != found
            });
        });
        self.last = Some(Run {
            task,
            began: Instant::now(),
            suspects,
        });
        None
    }
}

impl Run {
    fn next_due(&self, suspects: &BTreeSet<String>, troubled: bool, recheck: Duration) -> Instant {
        let soon = recheck / 6;
        if !self.task.is_finished() {
            Instant::now() + soon
        } else if !suspects.is_subset(&self.suspects) {
            self.began + soon
        } else if troubled {
            self.began + recheck
        } else {
            self.began + recheck * RECHECKS_AT_REST
        }
    }
}
