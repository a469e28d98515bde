//! The API server's time. It judges expiry, so joinkeeper's own clock must not.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use chrono::{DateTime, Datelike, Utc};

use crate::model::time::{SECOND, Span, Time};

#[derive(Clone, Default)]
pub struct Clock {
    offset_ms: Arc<AtomicI64>,
}

impl Clock {
    pub fn now(&self) -> Time {
        Utc::now() + Span::milliseconds(self.offset_ms.load(Ordering::Relaxed))
    }

    /// Corrects the clock by a reply's `Date`, which is cut to whole seconds and a little old.
    pub fn hear(&self, date: &str) {
        let Ok(date) = DateTime::parse_from_rfc2822(date) else {
            return;
        };
        let ahead = self.now() - date.to_utc();
        if (2020..3000).contains(&date.year()) && !(Span::zero()..SECOND * 2).contains(&ahead) {
            let local = date.to_utc() - Utc::now();
            // One late reply must not leave an offset on a clock that is right.
            let right = (-SECOND * 2..=Span::zero()).contains(&local);
            let offset = if right { 0 } else { local.num_milliseconds() };
            self.offset_ms.store(offset, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_follows_a_date_that_is_off_and_ignores_one_that_is_absurd() {
        let clock = Clock::default();
        let minutes_ahead = |date: Time| {
            clock.hear(&date.to_rfc2822());
            (clock.now() - Utc::now() + SECOND * 30).num_minutes()
        };
        assert_eq!(minutes_ahead(Utc::now() + Span::minutes(20)), 20);
        assert_eq!(minutes_ahead(Time::UNIX_EPOCH), 20);
        assert_eq!(minutes_ahead(Utc::now()), 0);
    }
}
