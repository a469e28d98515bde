//! kube's typed `Api`, wrapped so that a request has the client's deadline, and an error names the missing right.

use std::fmt::Debug;

use itertools::Itertools;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::client::Client;
use crate::model::text::prefixed;
use crate::model::{ApiResult, Failure, FailureKind, Token};

pub const FIELD_MANAGER: &str = "joinkeeper";
/// Small, since a page is held whole while it is decoded.
const PAGE: u32 = 100;
/// Four times the nodes that AKS allows in a cluster.
pub const MOST_OBJECTS: usize = 20_000;

/// What kube asks of a type that is read or watched.
pub trait Object: Resource + Clone + Debug + DeserializeOwned + Send + 'static {}
impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Object for K {}

/// A kind that lives in namespaces.
pub trait Namespaced: Object<DynamicType = (), Scope = NamespaceResourceScope> {}
impl<K: Object<DynamicType = (), Scope = NamespaceResourceScope>> Namespaced for K {}

/// The objects of one kind, in one namespace or in all.
#[derive(Clone)]
pub struct Collection<K> {
    pub client: Client,
    /// For a watch or a subresource. A request through this has no deadline unless it is given one.
    pub api: Api<K>,
    /// As `kubectl auth can-i` has it, such as `deployments.apps in kube-system`.
    name: String,
    /// How they are listed. A watch takes only the selectors from this.
    pub selection: ListParams,
    /// A longer list is a failure.
    most: usize,
}

impl Client {
    pub(super) fn namespaced<K: Namespaced>(&self, namespace: &str) -> Collection<K> {
        self.collection(Api::namespaced(self.kube.clone(), namespace), &())
    }

    pub(super) fn all<K: Resource<DynamicType = ()>>(&self) -> Collection<K> {
        self.collection(Api::all(self.kube.clone()), &())
    }

    pub(super) fn collection<K: Resource>(
        &self,
        api: Api<K>,
        kind: &K::DynamicType,
    ) -> Collection<K> {
        let plural = format!("{}.{}", K::plural(kind), K::group(kind));
        Collection {
            client: self.clone(),
            name: plural.trim_end_matches('.').to_owned() + &prefixed(" in ", api.namespace()),
            api,
            selection: ListParams::default().limit(PAGE),
            most: MOST_OBJECTS,
        }
    }
}

impl<K: Object> Collection<K> {
    pub fn labels(mut self, selector: &str) -> Self {
        self.selection = self.selection.labels(selector);
        self
    }

    pub fn fields(mut self, selector: &str) -> Self {
        self.selection = self.selection.fields(selector);
        self
    }

    pub fn named(self, name: &str) -> Self {
        self.fields(&format!("metadata.name={name}"))
    }

    pub fn at_most(self, most: usize) -> Self {
        Self { most, ..self }
    }

    /// For the operator, which may list many kinds at once, and has more time than memory.
    pub fn in_small_pages(mut self) -> Self {
        self.selection.limit = Some(PAGE / 2);
        self
    }

    pub fn right(&self, verb: &str) -> String {
        format!("{verb} {}", self.name)
    }

    /// `None` if the API server says that the object does not exist. kube's `get_opt` would believe a proxy's 404 too.
    pub async fn find(&self, name: &str) -> ApiResult<Option<K>> {
        match self.call("get", None, self.api.get(name)).await {
            Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// Keeps only what `keep` makes of each object.
    pub async fn list<T>(&self, keep: impl Fn(K) -> Option<T>) -> ApiResult<Vec<T>> {
        let mut kept = Vec::new();
        self.for_each(|object| kept.extend(keep(object))).await?;
        Ok(kept)
    }

    /// Lists a page at a time, so that thousands of objects are never held at once. Returns the list's version.
    pub async fn for_each(&self, mut visit: impl FnMut(K)) -> ApiResult<String> {
        let mut params = self.selection.clone();
        let mut seen = 0;
        loop {
            let page = self.call("list", None, self.api.list(&params)).await?;
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            let is_last = params.continue_token.is_none();
            // An empty page counts as full, so that a list ends even if the server never says so.
            seen += match page.items.len() {
                0 if !is_last => PAGE as usize,
                length => length,
            };
            if seen > self.most {
                let selectors = params.label_selector.iter().chain(&params.field_selector);
                let which = selectors.map(|term| format!(" with {term}")).join("");
                let why = format!(
                    "there are more than joinkeeper's limit of {}{which}",
                    self.most
                );
                return Err(Failure::unavailable(&self.right("list"), &why));
            }
            page.items.into_iter().for_each(&mut visit);
            if is_last {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    pub async fn delete(&self, name: &str, params: &DeleteParams) -> ApiResult<()> {
        let request = self.api.delete(name, params);
        self.call("delete", None, request).await.map(drop)
    }

    pub async fn call<T>(
        &self,
        verb: &str,
        carried: Option<&Token>,
        request: impl Future<Output = kube::Result<T>>,
    ) -> ApiResult<T> {
        self.client.call(&self.right(verb), carried, request).await
    }
}

/// `carried` is the token that the object has in it, if any.
impl<K: Object + Serialize> Collection<K> {
    pub async fn create(&self, object: &K, carried: Option<&Token>) -> ApiResult<()> {
        let params = post_params();
        let request = self.api.create(&params, object);
        self.call("create", carried, request).await.map(drop)
    }

    /// A merge patch leaves other keys and annotations alone, and the `resourceVersion` in it makes it conditional.
    pub async fn patch(
        &self,
        name: &str,
        patch: &(impl Serialize + Debug),
        carried: Option<&Token>,
    ) -> ApiResult<()> {
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        let patch = Patch::Merge(patch);
        let request = self.api.patch(name, &params, &patch);
        self.call("patch", carried, request).await.map(drop)
    }
}

pub fn post_params() -> PostParams {
    PostParams {
        dry_run: false,
        field_manager: Some(FIELD_MANAGER.to_owned()),
    }
}
