//! Follows one collection, and recovers.
//!
//! A watch that ends or whose connection drops is resumed from the last version that it delivered. After any other
//! failure the objects are listed again, after a pause that grows. Until that list is in, the failure stands beside them.
//!
//! kube's `watcher` is not used: it lists again whenever a quiet watch of Events has fallen behind etcd's compaction.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::{PartialObjectMeta, WatchEvent, WatchParams};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::client::{Client, refusal};
use super::collection::{Collection, Object};
use super::source::{Index, Source};
use crate::model::{ApiResult, Failure, FailureKind, Listed, Settings};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// AKS's load balancer silently drops a connection that is idle for 240 s, and kube cannot be given a TCP keepalive.
const LONGEST_WATCH: Duration = Duration::from_secs(220);

/// Starts watches, as tasks that run for ever.
pub struct Watches<'a> {
    pub(super) client: &'a Client,
    tasks: &'a mut JoinSet<()>,
    /// The pause after a failure grows to this, and a silent watch is replaced after five of these.
    recheck: Duration,
    /// Told when one of the few small objects changes.
    urgent: Arc<Notify>,
    /// Told when an inventory changes.
    pub background: Arc<Notify>,
}

enum Change<K> {
    Listed(K),
    ListEnded,
    Applied(K),
    Deleted(K),
}

/// What the watch of an inventory tells, beyond the objects that are there.
pub enum News<T> {
    Began,
    Gone(Arc<T>),
    Ended,
}

impl<'a> Watches<'a> {
    /// Any change rings `changed`.
    pub fn new(
        client: &'a Client,
        tasks: &'a mut JoinSet<()>,
        settings: &Settings,
        changed: &Arc<Notify>,
    ) -> Self {
        Self {
            client,
            tasks,
            recheck: settings.recheck(),
            urgent: changed.clone(),
            background: changed.clone(),
        }
    }

    /// A pass reports its own failed reads, so a failure here only costs time until the next recheck.
    pub(super) fn wake_on<K>(&mut self, collection: Collection<PartialObjectMeta<K>>)
    where
        PartialObjectMeta<K>: Object + Sync,
    {
        let (recheck, urgent) = (self.recheck, self.urgent.clone());
        self.tasks.spawn(async move {
            let wake = |change| {
                if !matches!(change, Change::Listed(_)) {
                    urgent.notify_one();
                }
            };
            let attempt = || async {
                let Err(failure) = follow(&collection, recheck, wake).await;
                tracing::debug!("watch ended: {failure}");
            };
            for_ever(recheck, attempt).await;
        });
    }

    /// Keeps the source's objects up to date, and returns the way to ask for them.
    pub(super) fn keep<T, Tell>(
        &mut self,
        source: Source<T>,
        tell: Tell,
    ) -> impl Fn() -> Listed<T> + use<T, Tell>
    where
        T: Clone + PartialEq + Send + Sync + 'static,
        Tell: Fn(News<T>) + Send + Sync + 'static,
    {
        let (kept, latest) = watch::channel(Index::default());
        kept.send_modify(|index| index.failure = Some(Failure::pending()));
        let inventory = Inventory {
            source,
            kept,
            tell,
            changed: self.background.clone(),
        };
        self.tasks.spawn(inventory.keep(self.recheck));
        move || latest.borrow().listed()
    }
}

struct Inventory<T, Tell> {
    source: Source<T>,
    kept: watch::Sender<Index<T>>,
    tell: Tell,
    changed: Arc<Notify>,
}

impl<T: Clone + PartialEq, Tell: Fn(News<T>)> Inventory<T, Tell> {
    async fn keep(self, recheck: Duration) {
        let attempt = || async {
            match self.follow_the_served_version(recheck).await {
                // A watch that is merely too old says nothing against what it delivered.
                Some(failure) if failure.kind == FailureKind::Pending => {}
                Some(failure) => {
                    self.update(|index| index.failure.replace(failure) != index.failure)
                }
                None => self.update(|index| std::mem::take(index).failure.is_some()),
            }
        };
        for_ever(recheck, attempt).await;
    }

    /// `None` if no version is served.
    async fn follow_the_served_version(&self, recheck: Duration) -> Option<Failure> {
        for collection in &self.source.versions {
            // The inventory stays as it is until the list is whole.
            let mut listing = Index::of(collection);
            let apply = |change| match change {
                Change::Listed(raw) => {
                    listing.set(&raw, &self.source);
                    listing.share_with(&self.kept.borrow(), &raw);
                }
                Change::ListEnded => {
                    self.kept.send_replace(std::mem::take(&mut listing));
                    (self.tell)(News::Began);
                    self.changed.notify_one();
                }
                Change::Applied(raw) => self.update(|index| index.set(&raw, &self.source)),
                Change::Deleted(raw) => self
                    .update(|index| index.remove(&raw).map(News::Gone).map(&self.tell).is_some()),
            };
            let Err(failure) = follow(collection, recheck, apply).await;
            (self.tell)(News::Ended);
            if !failure.is_unserved() {
                return Some(failure);
            }
        }
        None
    }

    fn update(&self, change: impl FnOnce(&mut Index<T>) -> bool) {
        if self.kept.send_if_modified(change) {
            self.changed.notify_one();
        }
    }
}

/// Lists and watches, until there is a failure that takes a new list.
async fn follow<K: Object>(
    collection: &Collection<K>,
    recheck: Duration,
    mut on: impl FnMut(Change<K>),
) -> ApiResult<std::convert::Infallible> {
    let listing = collection.clone().in_small_pages();
    let mut version = listing
        .for_each(|object| on(Change::Listed(object)))
        .await?;
    on(Change::ListEnded);
    let mut has_just_broken = false;
    loop {
        let began = Instant::now();
        let failure = match watch_once(collection, lifetime(recheck), &mut version, &mut on).await {
            Ok(()) if began.elapsed() > FIRST_PAUSE * 4 => {
                has_just_broken = false;
                continue;
            }
            // The list that follows tells whether the server is there.
            Ok(()) => Failure::pending(),
            Err(failure) if failure.kind == FailureKind::Unavailable => failure,
            Err(failure) => return Err(failure),
        };
        if std::mem::replace(&mut has_just_broken, true) {
            return Err(failure);
        }
        // What cut a watch may have cut the idle connections too, and the pool needs a moment to notice.
        sleep(FIRST_PAUSE).await;
    }
}

/// One request, which moves `version` on.
async fn watch_once<K: Object>(
    collection: &Collection<K>,
    lifetime: Duration,
    version: &mut String,
    on: &mut impl FnMut(Change<K>),
) -> ApiResult<()> {
    let params = WatchParams {
        label_selector: collection.selection.label_selector.clone(),
        field_selector: collection.selection.field_selector.clone(),
        timeout: u32::try_from(lifetime.as_secs()).ok(),
        ..WatchParams::default()
    };
    let (from, present) = (version.clone(), present_version(collection).await?);
    let end = Instant::now() + lifetime;
    let request = collection.api.watch(&params, &from);
    let mut events = pin!(collection.call("watch", None, request).await?);
    loop {
        let event = match timeout_at(end + FIRST_PAUSE * 20, events.next()).await {
            Ok(Some(Ok(event))) => event,
            Ok(Some(Err(kube::Error::Api(status)))) => WatchEvent::Error(status),
            Ok(None) => break,
            Ok(Some(Err(_))) | Err(_) => return Ok(()),
        };
        let (object, change): (K, fn(K) -> Change<K>) = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, Change::Applied),
            WatchEvent::Deleted(object) => (object, Change::Deleted),
            WatchEvent::Bookmark(mark) => {
                *version = mark.metadata.resource_version;
                continue;
            }
            WatchEvent::Error(status) if status.code == 410 => return Err(Failure::pending()),
            WatchEvent::Error(status) => {
                return Err(refusal(&collection.right("watch"), &status, None));
            }
        };
        *version = object.resource_version().unwrap_or_default();
        on(change(object));
    }
    // It has run its course in silence, so nothing had happened by the time that it began.
    if let Some(present) = present
        && *version == from
        && Instant::now() >= end
    {
        *version = present;
    }
    Ok(())
}

/// Events have no watch cache, and so no bookmarks. Asking for one by name gives their version, and scans nothing.
async fn present_version<K: Object>(collection: &Collection<K>) -> ApiResult<Option<String>> {
    if !collection.api.resource_url().ends_with("/events") {
        return Ok(None);
    }
    let events = collection.client.namespaced::<Event>("default");
    events.named("joinkeeper").for_each(drop).await.map(Some)
}

/// How long one request for a watch lasts.
fn lifetime(recheck: Duration) -> Duration {
    (recheck * 5).clamp(Duration::from_secs(5), LONGEST_WATCH)
}

/// Tries again whenever `attempt` ends, after a pause that grows to `longest`.
async fn for_ever<F: Future>(longest: Duration, attempt: impl Fn() -> F) {
    let mut pause = FIRST_PAUSE;
    loop {
        let began = Instant::now();
        attempt().await;
        // The watch lived for a while, so this is a new trouble.
        if began.elapsed() > longest {
            pause = FIRST_PAUSE;
        }
        sleep(pause.mul_f64(rand::random_range(1.0..2.0))).await;
        pause = (pause * 2).min(longest / 2);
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
