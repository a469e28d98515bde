//! One kind of object, read one way into one type, by a list or by a watch.
//!
//! Each object is decoded by itself and only its plain value is kept, so no object can spoil the read of the others.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::{DynamicResourceScope, GroupVersionKind};
use kube::{Api, Resource};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::client::Client;
use super::collection::{Collection, MOST_OBJECTS};
use crate::model::{Failure, Inventory, Listed};

/// Decoding a larger object could take many megabytes. A pod is seldom a tenth of this.
const LARGEST_OBJECT: usize = 256 << 10;
/// A list goes on past what is kept, since the namespaces that follow a flooded one still have room.
const LONGEST_LIST: usize = MOST_OBJECTS * 10;

/// An object that is not decoded yet.
#[derive(Clone, Debug)]
pub struct Raw {
    /// Only what the API server sets.
    metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl Raw {
    pub fn decode<K: DeserializeOwned>(&self) -> Option<K> {
        serde_json::from_str(self.json.get()).ok()
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Head { metadata } = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let metadata = ObjectMeta {
            name: metadata.name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            ..ObjectMeta::default()
        };
        Ok(Self { metadata, json })
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(kind: &ApiResource) -> Cow<'_, str> {
        Cow::from(&kind.kind)
    }

    fn group(kind: &ApiResource) -> Cow<'_, str> {
        Cow::from(&kind.group)
    }

    fn version(kind: &ApiResource) -> Cow<'_, str> {
        Cow::from(&kind.version)
    }

    fn plural(kind: &ApiResource) -> Cow<'_, str> {
        Cow::from(&kind.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl Client {
    /// The objects of a built-in kind, in one namespace or in all.
    pub(super) fn raw<K: Resource<DynamicType = ()>>(
        &self,
        namespace: Option<&str>,
    ) -> Collection<Raw> {
        self.raw_at(&K::group(&()), &K::version(&()), &K::plural(&()), namespace)
    }

    /// The same for any kind, by the parts of its URL.
    pub(super) fn raw_at(
        &self,
        group: &str,
        version: &str,
        plural: &str,
        namespace: Option<&str>,
    ) -> Collection<Raw> {
        let kind =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural);
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(self.kube.clone(), namespace, &kind),
            None => Api::all_with(self.kube.clone(), &kind),
        };
        self.collection(api, &kind).at_most(LONGEST_LIST)
    }
}

/// What becomes of an object.
enum Converted<T> {
    Kept(T),
    Irrelevant,
    Unreadable,
}

type Convert<T> = Box<dyn Fn(&Raw) -> Converted<T> + Send + Sync>;

pub struct Source<T> {
    /// The first that is served counts. Where none is, as without Karpenter's CRDs, there are no such objects.
    pub versions: Vec<Collection<Raw>>,
    convert: Convert<T>,
    most_in_a_namespace: usize,
}

impl<T: Clone + PartialEq> Source<T> {
    pub fn new<K: DeserializeOwned>(
        versions: impl Into<Vec<Collection<Raw>>>,
        convert: impl Fn(K) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        let convert = move |raw: &Raw| {
            let fits = raw.json.get().len() <= LARGEST_OBJECT;
            match fits.then(|| raw.decode()).flatten() {
                Some(object) => convert(object).map_or(Converted::Irrelevant, Converted::Kept),
                None => Converted::Unreadable,
            }
        };
        Self {
            versions: versions.into(),
            convert: Box::new(convert),
            most_in_a_namespace: MOST_OBJECTS,
        }
    }

    /// So that one tenant cannot crowd out the others.
    pub fn at_most_in_a_namespace(mut self, most: usize) -> Self {
        self.most_in_a_namespace = most;
        self
    }

    /// Lists once. A list that takes too long gives what it has.
    pub async fn list(self) -> Listed<T> {
        for collection in &self.versions {
            let mut index = Index::of(collection);
            let listing = collection.for_each(|raw| _ = index.set(&raw, &self));
            let patience = collection.client.deadline * 2;
            let outcome = tokio::time::timeout(patience, listing).await;
            let mut listed = index.listed();
            match outcome {
                Ok(Ok(_)) => {}
                Ok(Err(failure)) if failure.is_unserved() => continue,
                Ok(Err(failure)) => listed.failure = Some(failure),
                Err(_) => {
                    let why = format!(
                        "only {} were read in {} s",
                        listed.items.len(),
                        patience.as_secs()
                    );
                    let failure = Failure::unavailable(&collection.right("list all"), &why);
                    let namespace = collection.api.namespace().map(str::to_owned);
                    listed.left_out.insert(namespace, failure);
                }
            }
            return listed;
        }
        Ok(Inventory::default()).into()
    }
}

/// What is kept of a source's objects.
pub struct Index<T> {
    items: Inventory<T>,
    in_namespace: BTreeMap<Option<String>, usize>,
    /// By UID, the namespaces of the objects that are not kept although they may matter.
    skipped: BTreeMap<String, Option<String>>,
    /// What could not be done if any are skipped, such as `read all pods`.
    request: String,
    /// Why it may be out of date.
    pub failure: Option<Failure>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self {
            items: Arc::default(),
            in_namespace: BTreeMap::new(),
            skipped: BTreeMap::new(),
            request: String::new(),
            failure: None,
        }
    }
}

impl<T: Clone + PartialEq> Index<T> {
    pub fn of(collection: &Collection<Raw>) -> Self {
        Self {
            request: collection.right("read all"),
            ..Self::default()
        }
    }

    /// Says whether that changed what is kept, which a Node's heartbeat does not.
    pub fn set(&mut self, raw: &Raw, source: &Source<T>) -> bool {
        let uid = raw.metadata.uid.clone().unwrap_or_default();
        let was_skipped = self.skipped.contains_key(&uid);
        let before = self.remove(raw);
        let namespace = &raw.metadata.namespace;
        let neighbours = self.in_namespace.get(namespace).copied().unwrap_or(0);
        let has_room = self.items.len() < MOST_OBJECTS && neighbours < source.most_in_a_namespace;
        match (source.convert)(raw) {
            Converted::Kept(item) if has_room => {
                let is_news = before.as_deref() != Some(&item);
                self.in_namespace.insert(namespace.clone(), neighbours + 1);
                Arc::make_mut(&mut self.items).insert(uid, Arc::new(item));
                is_news
            }
            Converted::Kept(_) | Converted::Unreadable => {
                let is_counted = self.skipped.len() < MOST_OBJECTS;
                if is_counted {
                    self.skipped.insert(uid, namespace.clone());
                }
                before.is_some() || (is_counted && !was_skipped)
            }
            Converted::Irrelevant => before.is_some() || was_skipped,
        }
    }

    /// So that a list of what is known already takes no memory.
    pub fn share_with(&mut self, earlier: &Self, raw: &Raw) {
        if let Some(uid) = &raw.metadata.uid
            && let Some(known) = earlier.items.get(uid)
            && self.items.get(uid) == Some(known)
        {
            Arc::make_mut(&mut self.items).insert(uid.clone(), known.clone());
        }
    }

    pub fn remove(&mut self, raw: &Raw) -> Option<Arc<T>> {
        let uid = raw.metadata.uid.as_ref()?;
        self.skipped.remove(uid);
        self.items.get(uid)?;
        let namespace = &raw.metadata.namespace;
        if let Some(count @ 2..) = self.in_namespace.remove(namespace) {
            self.in_namespace.insert(namespace.clone(), count - 1);
        }
        Arc::make_mut(&mut self.items).remove(uid)
    }

    pub fn listed(&self) -> Listed<T> {
        let why = format!(
            "{} did not decode, or are past joinkeeper's limits, and are left out",
            self.skipped.len()
        );
        let failure = Failure::unavailable(&self.request, &why);
        let is_uncounted = self.skipped.len() >= MOST_OBJECTS;
        let namespaces = self.skipped.values().unique().cloned();
        let namespaces = namespaces.chain(is_uncounted.then_some(None));
        Listed {
            items: self.items.clone(),
            failure: self.failure.clone(),
            left_out: namespaces.map(|it| (it, failure.clone())).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skipped_object_is_news_only_while_those_are_counted() {
        let unreadable = Source::new([], |number: u8| Some(number));
        let mut index = Index::default();
        let mut is_news = |uid: usize| {
            let json = format!(r#"{{"metadata": {{"uid": "{uid}"}}}}"#);
            index.set(&serde_json::from_str(&json).unwrap(), &unreadable)
        };
        assert!((0..MOST_OBJECTS).all(&mut is_news));
        assert!(!is_news(0) && !is_news(MOST_OBJECTS));
    }
}
