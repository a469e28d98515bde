//! Every write that the keeper plans. Each is conditional on what the plan saw, which is why two copies can run at once.

use k8s_openapi::api::core::v1::{self as core, Secret};
use kube::api::{DeleteParams, EvictParams, PostParams, Preconditions};
use serde_json::json;

use super::client::Client;
use super::collection::post_params;
use super::convert::secrets::{self, RENEWED, RETIRED, token_name};
use crate::model::time::{Time, stamp};
use crate::model::{
    ApiResult, Failure, FailureKind, Pod, Settings, Stop, StoredState, Target, Token, TokenSecret,
    Write,
};

fn dry_run() -> PostParams {
    PostParams {
        dry_run: true,
        ..post_params()
    }
}

/// A name can come to mean another object. A UID cannot.
fn only_if(uid: &str, version: Option<&str>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid: Some(uid.to_owned()),
        resource_version: version.map(str::to_owned),
    })
}

impl Client {
    /// `target` is the Secret as the plan saw it, and `minted` the token for a `Write::Mint`.
    pub async fn write(
        &self,
        settings: &Settings,
        target: Option<&Target>,
        write: &Write,
        minted: &Token,
    ) -> ApiResult<()> {
        if write.stops_a_pod() || matches!(write, Write::Retire(..)) {
            self.confirm_unchanged(settings, target).await?;
        }
        let store = |token, state| self.write_target(settings, target, token, state);
        match write {
            Write::Mint { origin, expires } => {
                let secret = secrets::own_token(minted, origin, *expires, settings);
                self.token_secrets().create(&secret, Some(minted)).await
            }
            Write::Publish { token, state } => store(Some(token), state.clone()).await,
            Write::RecordStalePods(state) => {
                // The pods are listed here, and not taken from the snapshot, because the list must follow the value.
                let pods = self.pods(settings).await?;
                let uid = target.map_or("", |target| &target.uid);
                let state = state.clone().with_stale_pods(uid, &pods, self.now());
                store(None, state).await
            }
            Write::UpdateState(state) => store(None, state.clone()).await,
            Write::Evict(pod) => self.stop(settings, pod, Stop::Evict, post_params()).await,
            Write::DeletePod(pod) => self.stop(settings, pod, Stop::Delete, post_params()).await,
            Write::Renew(token, expires) => self.move_expiry(token, *expires, RENEWED).await,
            Write::Retire(token, expires) => self.move_expiry(token, *expires, RETIRED).await,
            Write::Revoke(token) | Write::DeleteExpired(token) => {
                let params = only_if(&token.uid, Some(&token.version));
                let tokens = self.token_secrets::<Secret>();
                tokens.delete(&token_name(&token.id), &params).await
            }
        }
    }

    /// A dry run meets the same admission and the same disruption budget, and does not spend it.
    pub async fn try_stop(&self, settings: &Settings, pod: &Pod, how: Stop) -> ApiResult<()> {
        self.stop(settings, pod, how, dry_run()).await
    }

    /// Tries, as a dry run, a write that RBAC must allow and that only the admission policy refuses.
    pub(super) async fn may_create_any_secret(&self, settings: &Settings) -> ApiResult<bool> {
        let mut stray = Secret::default();
        stray.metadata.generate_name = Some("joinkeeper-policy-check-".to_owned());
        let params = dry_run();
        let secrets = self.namespaced(&settings.namespace);
        let request = secrets.api.create(&params, &stray);
        match secrets.call("create", None, request).await {
            Ok(_) => Ok(true),
            Err(failure) if failure.is_denial() || failure.kind == FailureKind::NotFound => {
                Ok(false)
            }
            Err(failure) => Err(failure),
        }
    }

    /// A write cannot be conditional on another object, so this is the next best thing. A pod that is stopped while its
    /// Secret is gone takes Karpenter down, and a token that another copy has just published again must not be retired.
    async fn confirm_unchanged(&self, settings: &Settings, seen: Option<&Target>) -> ApiResult<()> {
        let why = "the Secret has changed";
        match (self.target(settings).await?, seen) {
            (Some(now), Some(seen)) if now.version == seen.version => Ok(()),
            _ => Err(Failure::new(FailureKind::Conflict, "act on the plan", why)),
        }
    }

    async fn write_target(
        &self,
        settings: &Settings,
        seen: Option<&Target>,
        token: Option<&Token>,
        state: StoredState,
    ) -> ApiResult<()> {
        let secrets = self.namespaced(&settings.namespace);
        let name = &settings.secret_name;
        let mut secret = Secret::default();
        secret.metadata.name = Some(name.clone());
        secret.metadata.resource_version = seen.map(|target| target.version.clone());
        secret.metadata.annotations = Some(state.annotations());
        secret.data = token.map(|token| secrets::data(&settings.secret_key, token.expose()));
        match seen {
            Some(_) => secrets.patch(name, &secret, token).await,
            None => secrets.create(&secret, token).await,
        }
    }

    /// `mark` is the annotation that says why, with the time.
    async fn move_expiry(&self, token: &TokenSecret, expires: Time, mark: &str) -> ApiResult<()> {
        let mut marks = json!({RETIRED: null});
        marks[mark] = json!(stamp(self.now()));
        let patch = json!({
            "metadata": {"resourceVersion": token.version, "annotations": marks},
            "data": secrets::data("expiration", stamp(expires)),
        });
        let tokens = self.token_secrets::<Secret>();
        let name = token_name(&token.id);
        tokens.patch(&name, &patch, None).await
    }

    async fn stop(
        &self,
        settings: &Settings,
        pod: &Pod,
        how: Stop,
        post: PostParams,
    ) -> ApiResult<()> {
        let pods = self.namespaced::<core::Pod>(&settings.namespace);
        let mut delete = only_if(&pod.uid, None);
        if how == Stop::Delete {
            delete.dry_run = post.dry_run;
            return pods.delete(&pod.name, &delete).await;
        }
        let params = EvictParams {
            delete_options: Some(delete),
            post_options: post,
        };
        let right = format!("create pods/eviction in {}", settings.namespace);
        let request = pods.api.evict(&pod.name, &params);
        self.call(&right, None, request).await.map(drop)
    }
}
