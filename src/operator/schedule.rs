//! When the keeper's next pass is made.
//!
//! | A pass follows | At most |
//! |---|---|
//! | A change of a token, the target Secret, Karpenter or a lookup | 30 in a burst, then 2 a second |
//! | A change of a Node, a claim, a CSR or Azure's answer | 5 in a burst, then one in 2 s |
//! | A deadline of the plan or the findings, or the pause after a failed read | |
//! | `--recheck-interval`. Only this pass repeats every proof, so a missed event costs no more than that | |

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use leaky_bucket::RateLimiter;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::keep::memory::Recheck;
use crate::model::time::{DAY, SECOND, Span, Time, backoff, earliest};
use crate::model::{FailureKind, Snapshot};

/// An outage costs one request a try, so its end can be noticed soon.
const LONGEST_OUTAGE_PAUSE: Span = Span::seconds(10);

pub struct Schedule {
    /// The watches of small things ring this.
    pub urgent: Arc<Notify>,
    pub background: Arc<Notify>,
    urgent_limiter: RateLimiter,
    background_limiter: RateLimiter,
    recheck: Duration,
    next_recheck: Instant,
    /// The next recheck, unless the last pass asked for one sooner.
    next_wake: Instant,
    failing_since: Option<Time>,
}

impl Schedule {
    pub fn new(recheck: Duration) -> Self {
        Self {
            urgent: Arc::default(),
            background: Arc::default(),
            urgent_limiter: limiter(30, Duration::from_millis(500)),
            background_limiter: limiter(5, Duration::from_secs(2)),
            recheck,
            next_recheck: Instant::now(),
            next_wake: Instant::now(),
            failing_since: None,
        }
    }

    pub fn begin_pass(&mut self) -> Recheck {
        // This pass reads what has changed so far.
        let _ = self.background.notified().now_or_never();
        if Instant::now() < self.next_recheck {
            return Recheck::Troubled;
        }
        self.next_recheck = Instant::now() + self.recheck;
        Recheck::All
    }

    /// `deadline` is when the plan or the findings would change by themselves.
    pub fn end_pass(&mut self, snapshot: &Snapshot, deadline: Option<Time>, now: Time) {
        let wake = earliest([deadline, self.retry_of_failed_read(snapshot, now)]);
        let pause = wake.map_or(self.recheck, |time| {
            (time - now).to_std().unwrap_or_default()
        });
        // Timers and the wall clock differ a little, and a pass that comes early finds nothing due.
        let wake = Instant::now() + pause.min(self.recheck) + Duration::from_millis(1);
        self.next_wake = wake.min(self.next_recheck);
    }

    fn retry_of_failed_read(&mut self, snapshot: &Snapshot, now: Time) -> Option<Time> {
        if snapshot.is_complete() {
            self.failing_since = None;
            return None;
        }
        let longest = match &snapshot.target {
            Err(failure) if failure.kind != FailureKind::Forbidden => LONGEST_OUTAGE_PAUSE,
            _ => DAY,
        };
        let since = *self.failing_since.get_or_insert(now);
        Some(backoff(since, now, SECOND / 4, longest))
    }

    /// Returns when there is a reason for another pass.
    pub async fn wait(&self) {
        let urgent = async {
            self.urgent.notified().await;
            self.urgent_limiter.acquire_one().await;
        };
        let background = async {
            self.background.notified().await;
            self.background_limiter.acquire_one().await;
        };
        // Whichever comes first, the pass reads everything, so no notice is lost.
        tokio::select! {
            () = urgent => {}
            () = background => {}
            () = sleep_until(self.next_wake) => {}
        }
    }
}

/// So that a flood of changes causes no flood of passes.
fn limiter(burst: usize, interval: Duration) -> RateLimiter {
    RateLimiter::builder()
        .max(burst)
        .initial(burst)
        .refill(1)
        .interval(interval)
        .build()
}
