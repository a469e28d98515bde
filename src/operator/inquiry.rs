//! The task that looks into doubtful joins.
//!
//! It goes round in a circle, as the diagnostics do. A pass names its doubts; the task reads their Nodes and claims,
//! and puts the answer in the background; that wakes the loop; and the next pass judges them.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::cluster::Live;
use crate::decide::Assessment;
use crate::decide::audit::doubts;
use crate::model::time::Span;

/// A request is left alone for this long, in which most are explained by their claim's registration, and the kubelet of
/// a reimaged VM reports that it has started anew. Inquiries are as far apart, so a report takes twice this at most.
const LONGEST_PAUSE: Span = Span::seconds(20);

#[derive(Default)]
pub struct InquiryTask {
    /// With the earliest time for the next.
    last: Option<(JoinHandle<()>, Instant)>,
}

impl InquiryTask {
    /// Starts an inquiry if one is due. While there are doubts, says when to ask again.
    pub fn start_if_due(&mut self, cluster: &Live, facts: &Assessment) -> Option<Instant> {
        let pause = LONGEST_PAUSE.min(facts.settings.recheck_interval / 3);
        let from_now = |span: Span| Instant::now() + span.to_std().unwrap_or(Duration::ZERO);
        let mut doubts = doubts(facts);
        let oldest = doubts.iter().map(|doubt| doubt.request.created).min()?;
        if facts.now - oldest < pause {
            return Some(from_now(pause - (facts.now - oldest)));
        }
        match &self.last {
            Some((task, _)) if !task.is_finished() => return Some(from_now(pause)),
            Some((_, next)) if *next > Instant::now() => return Some(*next),
            _ => {}
        }
        doubts.retain(|doubt| facts.now - doubt.request.created >= pause);
        let Live { client, background } = cluster.clone();
        let task = tokio::spawn(async move {
            match client.inquire(doubts).await {
                Ok(inquiry) => background.send_modify(|it| it.joins.inquiry = Arc::new(inquiry)),
                // The watches of Nodes and claims report such a failure, and the doubts remain.
                Err(failure) => tracing::debug!("inquiry failed: {failure}"),
            }
        });
        let next = from_now(pause);
        self.last = Some((task, next));
        Some(next)
    }
}
