//! What one half of the operator shows of itself. Its loop writes this, and the probes and the metrics read it.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::model::time::Time;
use crate::model::{ApiResult, Failure, Part, Reason, Report};

/// More than the slowest step, in which every request runs to its deadline.
const SLOWEST_STEP: Duration = Duration::from_mins(3);

/// Each `watch` is a shared value. Only the report has anyone who waits for its changes.
pub struct Vitals {
    pub part: Part,
    /// The latest. It is pending until the first pass has ended.
    pub report: watch::Sender<ApiResult<Report>>,
    /// The last pass that read all that it needs, or the epoch.
    pub last_success: watch::Sender<Time>,
    /// It is never taken back: an unready pod is dropped from its Service, and from scraping with it.
    pub is_ready: watch::Sender<bool>,
    /// When the loop last took a step.
    pub turned: watch::Sender<Instant>,
    recheck: Duration,
}

impl Vitals {
    pub fn new(part: Part, recheck: Duration) -> Self {
        Self {
            part,
            report: watch::Sender::new(Err(Failure::pending())),
            last_success: watch::Sender::default(),
            is_ready: watch::Sender::new(false),
            turned: watch::Sender::new(Instant::now()),
            recheck,
        }
    }

    pub fn is_alive(&self, now: Instant) -> bool {
        now <= *self.turned.borrow() + self.recheck + SLOWEST_STEP
    }

    pub fn has_found(&self, reason: Reason) -> bool {
        let report = self.report.borrow();
        let mut findings = report.iter().flat_map(|it| &it.findings);
        findings.any(|it| it.reason == reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_that_stops_turning_is_not_alive() {
        let vitals = Vitals::new(Part::Keeper, Duration::from_mins(1));
        let started = *vitals.turned.borrow();
        let minute = |minutes| started + Duration::from_mins(minutes);
        assert!(vitals.is_alive(minute(4)) && !vitals.is_alive(minute(5)));
        vitals.turned.send_replace(minute(5));
        assert!(vitals.is_alive(minute(9)) && !vitals.is_alive(minute(10)));
    }
}
