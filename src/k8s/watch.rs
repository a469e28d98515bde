//! Watches. Those of small things only wake the loop, and those of Nodes, claims and CSRs keep an inventory.
//!
//! kube's `reflector` is not used, because it keeps whole objects: for 5,000 Nodes, many times joinkeeper's memory.
//!
//! # Recovery
//!
//! A watch whose connection drops is resumed from the last version that it delivered. After any other failure the
//! objects are listed again, after a pause that grows. Until that list is in, an inventory says that it is unknown.

mod joins;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::api::{ListParams, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::client::{
    Client, Collection, MOST_OBJECTS, Object, PAGE, describe, named, refusal, too_many,
};
use super::convert::{claims, workloads};
use super::observe::{TOKEN_NAMESPACE, karpenter_s, of_token_type};
use crate::model::{ApiResult, Background, Failure, FailureKind, Inventory, Mode, Settings};

const FIRST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Watches {
    pub client: Client,
    /// The pause after a failure grows to this, and a silent watch is replaced after five of these.
    pub recheck: Duration,
    /// Told when the target Secret or Karpenter changes.
    pub urgent: Arc<Notify>,
    /// Told when a bootstrap token changes. It may be `urgent` itself.
    pub token_changed: Arc<Notify>,
    pub background: watch::Sender<Background>,
}

/// Where in the background an inventory is kept.
type Slot<T> = fn(&mut Background) -> &mut ApiResult<Inventory<T>>;

/// Is told each event of a watch, and `Event::Init` as soon as the watch ends.
type Listener<K> = fn(&Watches, &Event<K>);

impl Watches {
    pub fn start(&self, settings: &Settings) {
        let (client, namespace) = (&self.client, &settings.namespace);
        tokio::spawn(self.clone().wake_on::<Secret>(
            client.namespaced(TOKEN_NAMESPACE),
            of_token_type(),
            self.token_changed.clone(),
        ));
        tokio::spawn(self.clone().wake_on::<Secret>(
            client.namespaced(namespace),
            named(&settings.secret_name),
            self.urgent.clone(),
        ));
        tokio::spawn(self.clone().wake_on::<Pod>(
            client.namespaced(namespace),
            karpenter_s(settings),
            self.urgent.clone(),
        ));
        tokio::spawn(self.clone().wake_on::<Deployment>(
            client.namespaced(namespace),
            karpenter_s(settings),
            self.urgent.clone(),
        ));

        let claims = claims::versions_of("nodeclaims")
            .map(|kind| client.all_of(&kind))
            .to_vec();
        tokio::spawn(self.clone().keep(
            claims,
            ListParams::default(),
            claims::claim,
            |it| &mut it.claims,
            Self::note_departure,
        ));
        let nodes = vec![client.all::<PartialObjectMeta<Node>>()];
        tokio::spawn(self.clone().keep(
            nodes,
            workloads::of_agent_pools(),
            workloads::pool_node,
            |it| &mut it.nodes,
            |_, _| (),
        ));
        if settings.mode == Mode::Operator {
            tokio::spawn(self.clone().keep_requests());
        }
    }

    /// A pass reports its own failed reads, so a failure here only costs time until the next recheck.
    async fn wake_on<K>(
        self,
        collection: Collection<PartialObjectMeta<K>>,
        params: ListParams,
        notify: Arc<Notify>,
    ) where
        PartialObjectMeta<K>: Object,
    {
        let mut pauses = Pauses::new(self.recheck);
        loop {
            let wake = |event| {
                if !matches!(event, Event::Init | Event::InitApply(_)) {
                    notify.notify_one();
                }
                Ok(())
            };
            let failure = self.follow(&collection, &params, wake).await;
            tracing::debug!("watch ended: {failure}");
            pauses.wait().await;
        }
    }

    /// Keeps the inventory of the first of `versions` that is served. Where none is, the inventory is empty.
    async fn keep<K: Object, T: Clone + PartialEq>(
        self,
        versions: Vec<Collection<K>>,
        params: ListParams,
        convert: fn(&K) -> Option<T>,
        slot: Slot<T>,
        listener: Listener<K>,
    ) {
        let mut pauses = Pauses::new(self.recheck);
        loop {
            let mut outcome = Ok(Inventory::default());
            for collection in &versions {
                let failure = self
                    .fill(collection, &params, convert, slot, listener)
                    .await;
                if !matches!(failure.kind, FailureKind::NotFound | FailureKind::NotServed) {
                    outcome = Err(failure);
                    break;
                }
            }
            // A watch that is merely too old says nothing against what it delivered.
            if !outcome
                .as_ref()
                .is_err_and(|failure| failure.kind == FailureKind::Pending)
            {
                replace(&self.background, slot, outcome);
            }
            pauses.wait().await;
        }
    }

    /// Keeps an inventory up to date, until there is a failure that takes a new list.
    async fn fill<K: Object, T: Clone + PartialEq>(
        &self,
        collection: &Collection<K>,
        params: &ListParams,
        convert: fn(&K) -> Option<T>,
        slot: Slot<T>,
        listener: Listener<K>,
    ) -> Failure {
        let mut index = Index {
            background: &self.background,
            slot,
            listed: BTreeMap::new(),
        };
        let apply = |event| {
            listener(self, &event);
            match index.apply(event, convert) {
                0..=MOST_OBJECTS => Ok(()),
                _ => Err(too_many(
                    &collection.right("list"),
                    &MOST_OBJECTS.to_string(),
                )),
            }
        };
        let failure = self.follow(collection, params, apply).await;
        listener(self, &Event::Init);
        failure
    }

    /// Lists and watches, until there is a failure that takes a new list.
    async fn follow<K: Object>(
        &self,
        collection: &Collection<K>,
        params: &ListParams,
        mut on: impl FnMut(Event<K>) -> ApiResult<()>,
    ) -> Failure {
        let lifetime = (self.recheck * 5).clamp(Duration::from_secs(5), Duration::from_secs(290));
        let config = watcher::Config {
            label_selector: params.label_selector.clone(),
            field_selector: params.field_selector.clone(),
            timeout: u32::try_from(lifetime.as_secs()).ok(),
            page_size: Some(PAGE),
            ..watcher::Config::default()
        };
        let mut events = pin!(watcher::watcher(collection.api.clone(), config));
        let mut listing = true;
        let mut resumed: Option<Instant> = None;
        let mut has_retried_start = false;
        loop {
            // kube gives a list no deadline. A quiet watch it reopens by itself.
            let patience = if listing {
                self.client.deadline * 3
            } else {
                Duration::MAX
            };
            let right = collection.right(if listing { "list" } else { "watch" });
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
                Ok(None) | Err(_) => {
                    return Failure::new(FailureKind::Unavailable, &right, "no answer in time");
                }
            }
        }
    }
}

/// The pauses between lists. The watcher's own backoff is of no use: it never grows while a list fails.
struct Pauses {
    longest: Duration,
    growing: ExponentialBackoff,
    ended: Instant,
}

impl Pauses {
    fn new(longest: Duration) -> Self {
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

    async fn wait(&mut self) {
        // The watch lived for a while, so this is a new trouble.
        if self.ended.elapsed() > self.longest {
            *self = Self::new(self.longest);
        }
        sleep(self.growing.next().unwrap_or(self.longest)).await;
        self.ended = Instant::now();
    }
}

/// Turns the events of one watch into an inventory.
struct Index<'a, T> {
    background: &'a watch::Sender<Background>,
    slot: Slot<T>,
    /// A list in progress. The inventory stays as it is until that is whole.
    listed: BTreeMap<String, T>,
}

impl<T: Clone + PartialEq> Index<'_, T> {
    /// Returns how many objects are kept.
    fn apply<K: Object>(&mut self, event: Event<K>, convert: fn(&K) -> Option<T>) -> usize {
        let uid = |object: &K| object.meta().uid.clone().unwrap_or_default();
        match event {
            Event::Init => self.listed.clear(),
            Event::InitApply(object) => self
                .listed
                .extend(convert(&object).map(|item| (uid(&object), item))),
            Event::InitDone => replace(
                self.background,
                self.slot,
                Ok(Arc::new(std::mem::take(&mut self.listed))),
            ),
            Event::Apply(object) => return self.set(uid(&object), convert(&object)),
            Event::Delete(object) => return self.set(uid(&object), None),
        }
        self.listed.len()
    }

    /// The loop is woken only by a change to what is kept, and not by each heartbeat of a Node.
    fn set(&self, uid: String, item: Option<T>) -> usize {
        let mut size = 0;
        self.background
            .send_if_modified(|background| match (self.slot)(background) {
                Ok(inventory) if inventory.get(&uid) != item.as_ref() => {
                    match item {
                        Some(item) => Arc::make_mut(inventory).insert(uid, item),
                        None => Arc::make_mut(inventory).remove(&uid),
                    };
                    size = inventory.len();
                    true
                }
                _ => false,
            });
        size
    }
}

fn replace<T: PartialEq>(
    background: &watch::Sender<Background>,
    slot: Slot<T>,
    inventory: ApiResult<Inventory<T>>,
) {
    background.send_if_modified(|background| {
        std::mem::replace(slot(background), inventory) != *slot(background)
    });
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
            Failure::new(FailureKind::Unavailable, right, &describe(error))
        }
        // The list that follows tells whether the server is there.
        WatchFailed(_) | NoResourceVersion => Failure::pending(),
    }
}
