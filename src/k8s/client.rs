//! A thin wrapper around kube's client. It gives each request a deadline, and an error that is safe to show.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{ApiResource, ListParams};
use kube::client::AuthError;
use kube::core::Status;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use super::clock::Clock;
use crate::model::text::{clean, with_causes};
use crate::model::time::Time;
use crate::model::{ApiResult, Failure, FailureKind, Token};

/// Small, since a page is held whole while it is decoded.
pub const PAGE: u32 = 250;
/// Four times the nodes that AKS allows in a cluster.
pub const MOST_OBJECTS: usize = 20_000;

#[derive(Clone)]
pub struct Client {
    pub(super) kube: kube::Client,
    /// Carries no credential of its own, so that a proof shows what the token alone can do.
    pub(super) anonymous: kube::Client,
    pub(super) clock: Clock,
    pub(super) deadline: Duration,
    /// The API server's host and port.
    pub server: String,
    /// The credential is the pod's own, and not a kubeconfig's.
    pub in_cluster: bool,
}

/// What kube asks of a type that is read or watched.
pub trait Object: Resource + Clone + Debug + DeserializeOwned + Send + 'static {}
impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Object for K {}

/// An `Api`, with its name as `kubectl auth can-i` has it, so that an error can say which right is missing.
#[derive(Clone)]
pub struct Collection<K> {
    pub api: Api<K>,
    /// Such as `deployments.apps in kube-system`.
    pub name: String,
}

impl<K: Resource> Collection<K> {
    fn new(api: Api<K>, kind: &K::DynamicType) -> Self {
        let name = format!("{}.{}", K::plural(kind), K::group(kind));
        let place = api
            .namespace()
            .map(|namespace| format!(" in {namespace}"))
            .unwrap_or_default();
        Self {
            name: format!("{}{place}", name.trim_end_matches('.')),
            api,
        }
    }

    pub fn right(&self, verb: &str) -> String {
        format!("{verb} {}", self.name)
    }
}

impl Client {
    /// The API server's time.
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub(super) fn namespaced<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
        &self,
        namespace: &str,
    ) -> Collection<K> {
        Collection::new(Api::namespaced(self.kube.clone(), namespace), &())
    }

    pub(super) fn all<K: Resource<DynamicType = ()>>(&self) -> Collection<K> {
        Collection::new(Api::all(self.kube.clone()), &())
    }

    /// For a kind that has no type in k8s-openapi, or of which only a part is decoded.
    pub(super) fn all_of<K: Resource<DynamicType = ApiResource>>(
        &self,
        kind: &ApiResource,
    ) -> Collection<K> {
        Collection::new(Api::all_with(self.kube.clone(), kind), kind)
    }

    /// Every request goes through here, since kube has no deadline of its own.
    pub(super) async fn call<T>(
        &self,
        right: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> ApiResult<T> {
        self.call_carrying(None, right, request).await
    }

    /// For a request with a token in it, which a webhook may quote in its refusal.
    pub(super) async fn call_carrying<T>(
        &self,
        token: Option<&Token>,
        right: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> ApiResult<T> {
        let unavailable =
            |why: &str| Failure::new(FailureKind::Unavailable, right, why).at(&self.server);
        match tokio::time::timeout(self.deadline, request).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => Err(refusal(right, &status, token)),
            Ok(Err(error)) => Err(unavailable(&describe(&error))),
            Err(_) => Err(unavailable(&format!(
                "no answer within {} s",
                self.deadline.as_secs()
            ))),
        }
    }

    /// `None` if the API server says that the object does not exist. kube's `get_opt` would believe a proxy's 404 too.
    pub(super) async fn find<K: Object>(
        &self,
        collection: &Collection<K>,
        name: &str,
    ) -> ApiResult<Option<K>> {
        match self
            .call(&collection.right("get"), collection.api.get(name))
            .await
        {
            Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    /// Lists up to `most` objects, a page at a time, and keeps only what `keep` makes of each.
    pub(super) async fn list<K: Object, T>(
        &self,
        collection: &Collection<K>,
        mut params: ListParams,
        most: usize,
        mut keep: impl FnMut(K) -> Option<T>,
    ) -> ApiResult<Vec<T>> {
        // The API server's cache gives no pages.
        if params.resource_version.is_none() {
            params = params.limit(PAGE);
        }
        let (right, mut kept, mut seen) = (collection.right("list"), Vec::new(), 0);
        loop {
            let page = self.call(&right, collection.api.list(&params)).await?;
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            // An empty page counts as full, so that a list ends even if the server never says so.
            seen += page.items.len().max(if params.continue_token.is_some() {
                PAGE as usize
            } else {
                0
            });
            if seen > most {
                let selectors = params
                    .label_selector
                    .iter()
                    .chain(&params.field_selector)
                    .map(|it| format!(" with {it}"));
                return Err(too_many(
                    &right,
                    &format!("{most}{}", selectors.collect::<Vec<_>>().concat()),
                ));
            }
            kept.extend(page.items.into_iter().filter_map(&mut keep));
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }
}

pub fn named(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

pub fn too_many(right: &str, limit: &str) -> Failure {
    Failure::new(
        FailureKind::Unavailable,
        right,
        &format!("there are more than joinkeeper's limit of {limit}"),
    )
}

/// Sorts an error reply by what comes next.
pub fn refusal(right: &str, status: &Status, carried: Option<&Token>) -> Failure {
    // kube makes up a `Status` for a reply that is none, with the whole body as its message.
    if !status.is_failure() || status.reason == "Failed to parse error data" {
        let kind = if status.code == 404 {
            FailureKind::NotServed
        } else {
            FailureKind::Unavailable
        };
        return Failure::new(kind, right, &format!("HTTP {}", status.code));
    }
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    let budget = causes.find(|cause| cause.reason == "DisruptionBudget");
    let kind = match status.code {
        401 => FailureKind::Unauthenticated,
        // Admission answers 403 too, but only the authorizer says who cannot do what.
        403 if status.message.contains("\" cannot ") => FailureKind::Forbidden,
        400 | 403 | 422 => FailureKind::Refused,
        404 => FailureKind::NotFound,
        409 => FailureKind::Conflict,
        _ if budget.is_some() || status.message.contains("more than one PodDisruptionBudget") => {
            FailureKind::Refused
        }
        _ => FailureKind::Unavailable,
    };
    let why = budget.map_or(&status.message, |cause| &cause.message);
    Failure::new(
        kind,
        right,
        &carried.map_or_else(|| why.clone(), |token| token.scrub(why)),
    )
}

/// A client error in words that cannot hold a credential. kube's own quote the reply, or what a plugin printed.
pub fn describe(error: &kube::Error) -> String {
    let auth = match error {
        kube::Error::Auth(auth) => Some(auth),
        kube::Error::Service(cause) => cause.downcast_ref(),
        _ => None,
    };
    match (auth, error) {
        (Some(AuthError::AuthExecStart(cause)), _) => {
            format!(
                "the kubeconfig's exec plugin did not start ({cause}); for AKS, install kubelogin"
            )
        }
        (Some(AuthError::AuthExecRun { out, .. }), _) => clean(&format!(
            "the kubeconfig's exec plugin failed ({}) {}",
            out.status,
            String::from_utf8_lossy(&out.stderr)
        )),
        (Some(AuthError::AuthExecParse(_)), _) => {
            "the kubeconfig's exec plugin did not print an ExecCredential".to_owned()
        }
        (_, kube::Error::SerdeError(_)) => {
            "the reply is not what a Kubernetes API server sends".to_owned()
        }
        (_, kube::Error::Service(cause)) => clean(&with_causes(cause.as_ref())),
        _ => clean(&with_causes(error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_reply_is_sorted_by_what_comes_next() {
        for (name, code, reason, message, kind) in [
            (
                "RBAC",
                403,
                "Forbidden",
                r#"User "me" cannot list"#,
                FailureKind::Forbidden,
            ),
            (
                "admission",
                403,
                "Forbidden",
                "denied by a webhook",
                FailureKind::Refused,
            ),
            (
                "two budgets",
                500,
                "",
                "more than one PodDisruptionBudget",
                FailureKind::Refused,
            ),
            (
                "throttling",
                429,
                "TooManyRequests",
                "",
                FailureKind::Unavailable,
            ),
            (
                "a missing object",
                404,
                "NotFound",
                "",
                FailureKind::NotFound,
            ),
            (
                "a proxy's page",
                404,
                "Failed to parse error data",
                "<html>",
                FailureKind::NotServed,
            ),
            (
                "a proxy's refusal",
                403,
                "Failed to parse error data",
                "<html>",
                FailureKind::Unavailable,
            ),
        ] {
            let failure = refusal("", &Status::failure(message, reason).with_code(code), None);
            assert_eq!(
                (failure.kind, failure.why.contains('<')),
                (kind, false),
                "{name}"
            );
        }
    }
}
