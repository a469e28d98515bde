//! Follows one collection, and recovers.
//!
//! # Recovery
//!
//! A watch whose connection drops is resumed from the last version that it delivered. After any other failure the
//! objects are listed again, after a pause that grows. Until that list is in, an inventory says that it is unknown.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::StreamExt;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::k8s::client::{Client, describe, refusal};
use crate::k8s::collection::{Collection, Object, PAGE};
use crate::model::{ApiResult, Background, Failure};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// AKS's load balancer silently drops a connection that is idle for 240 s, and kube cannot be given a TCP keepalive.
const LONGEST_WATCH: Duration = Duration::from_secs(220);

#[derive(Clone)]
pub struct Watches {
    pub client: Client,
    /// The pause after a failure grows to this, and a silent watch is replaced after five of these.
    pub recheck: Duration,
    /// Told when a token, the target Secret or Karpenter changes.
    pub urgent: Arc<Notify>,
    pub background: watch::Sender<Background>,
}

impl Watches {
    /// A pass reports its own failed reads, so a failure here only costs time until the next recheck.
    pub(super) fn wake_on<K>(
        &self,
        tasks: &mut JoinSet<()>,
        collection: Collection<PartialObjectMeta<K>>,
    ) where
        PartialObjectMeta<K>: Object,
    {
        let (watches, notify) = (self.clone(), self.urgent.clone());
        let wake = move |event| {
            if !matches!(event, Event::Init | Event::InitApply(_)) {
                notify.notify_one();
            }
            Ok(())
        };
        tasks.spawn(async move {
            let mut pauses = Pauses::new(watches.recheck);
            loop {
                let failure = watches.follow(&collection, &wake).await;
                tracing::debug!("watch ended: {failure}");
                pauses.wait().await;
            }
        });
    }

    /// Lists and watches, until there is a failure that takes a new list.
    pub(super) async fn follow<K: Object>(
        &self,
        collection: &Collection<K>,
        mut on: impl FnMut(Event<K>) -> ApiResult<()>,
    ) -> Failure {
        let config = watcher::Config {
            label_selector: collection.selection.label_selector.clone(),
            field_selector: collection.selection.field_selector.clone(),
            timeout: u32::try_from(lifetime(self.recheck).as_secs()).ok(),
            page_size: Some(PAGE),
            ..watcher::Config::default()
        };
        let mut events = pin!(watcher::watcher(collection.api.clone(), config));
        let mut listing = true;
        let mut resumed: Option<Instant> = None;
        let mut has_retried_start = false;
        loop {
            // kube gives a list no deadline. A quiet watch it reopens by itself.
            let (right, patience) = if listing {
                (collection.right("list"), self.client.deadline * 3)
            } else {
                (collection.right("watch"), Duration::MAX)
            };
            match timeout(patience, events.next()).await {
                Ok(Some(Ok(event))) => {
                    has_retried_start = false;
                    listing = matches!(event, Event::Init | Event::InitApply(_));
                    if let Err(failure) = on(event) {
                        return failure;
                    }
                }
                // Polled again, the watcher resumes. If it breaks again at once, an event in it cannot be read.
                Ok(Some(Err(watcher::Error::WatchFailed(kube::Error::ReadEvents(_)))))
                    if resumed.is_none_or(|at| at.elapsed() > FIRST_PAUSE * 4) =>
                {
                    resumed = Some(Instant::now());
                    has_retried_start = false;
                }
                // What cut a watch may have cut the idle connections too, and the pool needs a moment to notice.
                Ok(Some(Err(watcher::Error::WatchStartFailed(error))))
                    if !has_retried_start && !matches!(error, kube::Error::Api(_)) =>
                {
                    has_retried_start = true;
                    sleep(FIRST_PAUSE).await;
                }
                Ok(Some(Err(error))) => return watch_failure(&right, &error),
                Ok(None) | Err(_) => return Failure::unavailable(&right, "no answer in time"),
            }
        }
    }
}

/// How long one request for a watch lasts.
fn lifetime(recheck: Duration) -> Duration {
    (recheck * 5).clamp(Duration::from_secs(5), LONGEST_WATCH)
}

/// The pauses between lists. The watcher's own backoff is of no use: it never grows while a list fails.
pub(super) struct Pauses {
    longest: Duration,
    growing: ExponentialBackoff,
    ended: Instant,
}

impl Pauses {
    pub(super) fn new(longest: Duration) -> Self {
        // The jitter adds up to as much again.
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_delay(longest / 2)
            .with_jitter();
        Self {
            longest,
            growing: backoff.without_max_times().build(),
            ended: Instant::now(),
        }
    }

    pub(super) async fn wait(&mut self) {
        // The watch lived for a while, so this is a new trouble.
        if self.ended.elapsed() > self.longest {
            *self = Self::new(self.longest);
        }
        sleep(self.growing.next().unwrap_or(self.longest)).await;
        self.ended = Instant::now();
    }
}

fn watch_failure(right: &str, error: &watcher::Error) -> Failure {
    use watcher::Error::{
        InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed,
    };
    match error {
        WatchError(status) if status.code == 410 => Failure::pending(),
        WatchError(status)
        | InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status)) => refusal(right, status, None),
        InitialListFailed(error) | WatchStartFailed(error) => {
            Failure::unavailable(right, &describe(error))
        }
        // The list that follows tells whether the server is there.
        WatchFailed(_) | NoResourceVersion => Failure::pending(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_watch_ends_before_aks_would_drop_it() {
        for recheck in [Duration::from_mins(1), Duration::from_hours(24)] {
            assert!(lifetime(recheck) < Duration::from_mins(4), "{recheck:?}");
        }
    }
}
