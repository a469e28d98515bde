//! Time arithmetic for the pure core. Nothing here reads a clock.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

pub type Time = DateTime<Utc>;
pub type Span = TimeDelta;

pub const SECOND: Span = Span::seconds(1);
pub const MINUTE: Span = Span::minutes(1);
pub const HOUR: Span = Span::hours(1);
pub const DAY: Span = Span::days(1);
/// More than the error in joinkeeper's idea of the API server's time.
pub const CLOCK_MARGIN: Span = Span::seconds(2);

/// `time + span`, which cannot overflow even when `time` came from a garbled annotation.
pub fn after(time: Time, span: Span) -> Time {
    time.checked_add_signed(span).unwrap_or(time)
}

/// Whether `time` lies in the last `span`. The far future does not, or it would count for ever.
pub fn within(span: Span, time: Time, now: Time) -> bool {
    (-MINUTE..span).contains(&(now - time))
}

pub fn happened_within(span: Span, time: Option<Time>, now: Time) -> bool {
    time.is_some_and(|time| within(span, time, now))
}

/// The least of those that are given. `Option`'s own order would put `None` first.
pub fn earliest<T: Ord>(times: impl IntoIterator<Item = Option<T>>) -> Option<T> {
    times.into_iter().flatten().min()
}

/// The first of these that is still to come.
pub fn next_after(now: Time, times: impl Iterator<Item = Time>) -> Option<Time> {
    times.filter(|&time| time > now).min()
}

/// Puts `time` under `key`, unless a later one is there.
pub fn keep_latest<K: Ord>(times: &mut BTreeMap<K, Time>, key: K, time: Time) {
    let latest = times.entry(key).or_insert(time);
    *latest = time.max(*latest);
}

/// When to try again. The wait grows with the age of the trouble, so it needs no counter.
pub fn backoff(since: Time, last: Time, shortest: Span, longest: Span) -> Time {
    after(last, ((last - since) / 2).min(longest).max(shortest))
}

pub fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// A span in at most two units, such as `29d23h` or `45s`.
pub fn brief(span: Span) -> String {
    let total = span.num_seconds().abs();
    let units = [(86_400, 'd'), (3_600, 'h'), (60, 'm'), (1, 's')];
    for (&(size, unit), &(next_size, next_unit)) in units.iter().zip(&units[1..]) {
        match (total / size, total % size / next_size) {
            (0, _) => {}
            (count, 0) => return format!("{count}{unit}"),
            (count, rest) => return format!("{count}{unit}{rest}{next_unit}"),
        }
    }
    format!("{total}s")
}

/// `in 3h` or `5m ago`.
pub fn relative(time: Time, now: Time) -> String {
    if time > now {
        format!("in {}", brief(time - now))
    } else {
        format!("{} ago", brief(now - time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_in_two_units() {
        let spans =
            [0, 59, 60, 5_430, 86_400, 2_591_999].map(|seconds| brief(Span::seconds(seconds)));
        assert_eq!(spans, ["0s", "59s", "1m", "1h30m", "1d", "29d23h"]);
    }

    #[test]
    fn backoff_grows_with_the_trouble_up_to_its_cap() {
        let since = Time::UNIX_EPOCH;
        let wait = |age: Span| backoff(since, since + age, SECOND, MINUTE) - (since + age);
        assert_eq!(
            [wait(Span::zero()), wait(MINUTE), wait(DAY)],
            [SECOND, SECOND * 30, MINUTE]
        );
    }
}
