//! When the next pass is made, and how thoroughly it reads.
//!
//! | A pass follows | At most |
//! |---|---|
//! | A change of a token, the target Secret or Karpenter | 30 in a burst, then 2 a second |
//! | A change of a Node, a claim, a CSR, Azure's answer or the diagnostics | 5 in a burst, then one in 2 s |
//! | A deadline of the plan or the findings, or the pause after a failed read | |
//! | `--recheck-interval`. Only this pass repeats every proof, so a missed event costs no more than that | |

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};

use super::pass::{Outcome, Start};
use crate::decide::memory::Recheck;
use crate::decide::plan::TokenOutlook;
use crate::model::time::{DAY, SECOND, Span, Time, backoff, earliest};
use crate::model::{Background, FailureKind, ListMode, Snapshot};

/// An outage costs one request a try, so its end can be noticed soon.
const LONGEST_OUTAGE_PAUSE: Span = Span::seconds(10);

pub struct Schedule {
    /// The watches of small things ring this.
    pub urgent: Arc<Notify>,
    /// As `urgent`, for a change that leaves all of the last snapshot but its tokens as it was.
    pub only_tokens: Arc<Notify>,
    woken_by_tokens: bool,
    /// The last pass's snapshot, if it was settled.
    settled: Option<Snapshot>,
    background: watch::Receiver<Background>,
    urgent_limiter: RateLimiter,
    background_limiter: RateLimiter,
    recheck: Duration,
    next_recheck: Instant,
    /// When the last pass asked for the next.
    next_wake: Option<Instant>,
    mode: ListMode,
    failing_since: Option<Time>,
}

impl Schedule {
    pub fn new(recheck: Duration, background: watch::Receiver<Background>) -> Self {
        Self {
            urgent: Arc::default(),
            only_tokens: Arc::default(),
            woken_by_tokens: false,
            settled: None,
            background,
            urgent_limiter: RateLimiter::new(30, Duration::from_millis(500)),
            background_limiter: RateLimiter::new(5, Duration::from_secs(2)),
            recheck,
            next_recheck: Instant::now(),
            next_wake: None,
            mode: ListMode::Consistent,
            failing_since: None,
        }
    }

    pub fn begin_pass(&mut self) -> Start {
        self.background.mark_unchanged();
        let woken_by_tokens = std::mem::take(&mut self.woken_by_tokens);
        if Instant::now() < self.next_recheck {
            return Start {
                recheck: Recheck::Troubled,
                mode: self.mode,
                earlier: if woken_by_tokens {
                    self.settled.take()
                } else {
                    None
                },
            };
        }
        self.next_recheck = Instant::now() + self.recheck;
        self.mode = ListMode::Consistent;
        Start {
            recheck: Recheck::All,
            ..Start::UNCACHED
        }
    }

    /// `deadline` is the time left until the plan or the findings would change by themselves.
    pub fn end_pass(
        &mut self,
        outcome: &Outcome,
        deadline: Option<Span>,
        task_due: Option<Instant>,
    ) {
        let snapshot = &outcome.look.snapshot;
        self.settled = snapshot.is_settled().then(|| snapshot.clone());

        // A cached list that offers no token is not believed for long.
        let stuck = outcome.plan.token == TokenOutlook::Stuck;
        let doubt = (stuck && self.mode == ListMode::Cached).then_some(SECOND);
        self.mode = if stuck {
            ListMode::Consistent
        } else {
            ListMode::Cached
        };

        let pause = earliest([deadline, doubt, self.pause_after_failed_read(outcome)]);
        let pause = pause.map(|pause| pause.to_std().unwrap_or_default().min(self.recheck));
        // Timers and the wall clock differ a little, and a pass that comes early finds nothing due.
        let wake = pause.map(|pause| Instant::now() + pause + Duration::from_millis(1));
        self.next_wake = earliest([wake, task_due]);
    }

    fn pause_after_failed_read(&mut self, outcome: &Outcome) -> Option<Span> {
        let (snapshot, now) = (&outcome.look.snapshot, outcome.look.now);
        if snapshot.is_complete() {
            self.failing_since = None;
            return None;
        }
        let longest = match &snapshot.target {
            Err(failure) if failure.kind != FailureKind::Forbidden => LONGEST_OUTAGE_PAUSE,
            _ => DAY,
        };
        let since = *self.failing_since.get_or_insert(now);
        Some(backoff(since, now, SECOND / 4, longest) - now)
    }

    pub async fn wait(&mut self) {
        let recheck = self.next_recheck;
        let timer = self.next_wake.map_or(recheck, |wake| wake.min(recheck));
        tokio::select! {
            biased;
            () = async { self.urgent_limiter.ready().await; self.urgent.notified().await } => {
                self.urgent_limiter.spend();
                self.mode = ListMode::Cached;
            }
            () = async { self.urgent_limiter.ready().await; self.only_tokens.notified().await } => {
                self.urgent_limiter.spend();
                self.mode = ListMode::Cached;
                self.woken_by_tokens = true;
            }
            () = sleep_until(timer) => {}
            _ = async { self.background_limiter.ready().await; self.background.changed().await } => {
                self.background_limiter.spend();
            }
        }
    }
}

/// A token bucket, so that a flood of changes causes no flood of passes. It is too small to be worth a crate.
struct RateLimiter {
    interval: Duration,
    burst: Duration,
    /// When the bucket would be full again.
    full_at: Instant,
}

impl RateLimiter {
    fn new(burst: u32, interval: Duration) -> Self {
        Self {
            interval,
            burst: interval * burst,
            full_at: Instant::now(),
        }
    }

    /// How long the next pass must wait, if at all.
    fn pause(&self) -> Option<Duration> {
        let spent = self.full_at.saturating_duration_since(Instant::now());
        spent.checked_sub(self.burst)
    }

    async fn ready(&self) {
        // Even a sleep of no time would wait for the timer's next millisecond.
        if let Some(pause) = self.pause() {
            tokio::time::sleep(pause).await;
        }
    }

    fn spend(&mut self) {
        self.full_at = self.full_at.max(Instant::now()) + self.interval;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_free_and_each_pass_after_it_waits_one_interval_more() {
        let mut limiter = RateLimiter::new(2, Duration::from_hours(1));
        let waits = [(); 4].map(|()| {
            limiter.spend();
            limiter
                .pause()
                .map_or(0, |pause| pause.as_secs().div_ceil(3600))
        });
        assert_eq!(waits, [0, 0, 1, 2]);
    }
}
