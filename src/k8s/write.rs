//! Every write that joinkeeper makes. Each is conditional on what the plan saw, which is why two copies can run at once.

use k8s_openapi::api::core::v1::{self as core, Event, EventSource, ObjectReference, Secret};
use kube::api::{
    DeleteParams, EvictParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions,
};

use super::client::{Client, Collection};
use super::convert::meta_time;
use super::convert::secrets::{self, FIELD_MANAGER, RENEWED, RETIRED, TOKEN_PREFIX};
use crate::model::text::checksum;
use crate::model::time::{Time, stamp};
use crate::model::{
    ApiResult, Failure, FailureKind, Pod, RestartMode, Settings, StoredState, Target, Token,
    TokenSecret, Write,
};

/// The API server's limit for Events of the newer API.
const LONGEST_EVENT: usize = 1024;

/// What a Kubernetes Event on the target Secret is to say.
#[derive(Clone, Debug)]
pub struct Notice {
    pub reason: &'static str,
    pub warning: bool,
    pub message: String,
    /// Names the change. Copies that report one change use one key, so it is stored once.
    pub key: String,
    pub secret_uid: Option<String>,
}

fn post_params() -> PostParams {
    PostParams {
        dry_run: false,
        field_manager: Some(FIELD_MANAGER.to_owned()),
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
        if matches!(
            write,
            Write::Evict(_) | Write::DeletePod(_) | Write::Retire(..)
        ) {
            self.confirm_unchanged(settings, target).await?;
        }
        match write {
            Write::Mint { origin, expires } => {
                self.create_secret(
                    &self.token_secrets(),
                    &secrets::own_token(minted, origin, *expires, settings),
                    Some(minted),
                )
                .await
            }
            Write::Publish { token, state } => {
                self.write_target(settings, target, Some(token), state)
                    .await
            }
            Write::RecordStalePods(state) => {
                self.record_stale_pods(settings, target, state.clone())
                    .await
            }
            Write::UpdateState(state) => self.write_target(settings, target, None, state).await,
            Write::Evict(pod) => self.evict(settings, pod, post_params()).await,
            Write::DeletePod(pod) => {
                self.delete_pod(settings, pod, only_if(&pod.uid, None))
                    .await
            }
            Write::Renew(token, expires) => self.move_expiry(token, *expires, RENEWED).await,
            Write::Retire(token, expires) => self.move_expiry(token, *expires, RETIRED).await,
            Write::Revoke(token) | Write::DeleteExpired(token) => {
                let (tokens, name) = (self.token_secrets(), format!("{TOKEN_PREFIX}{}", token.id));
                let params = only_if(&token.uid, Some(&token.version));
                self.call(&tokens.right("delete"), tokens.api.delete(&name, &params))
                    .await
                    .map(drop)
            }
        }
    }

    /// A dry run meets the same admission and the same disruption budget, and does not spend it.
    pub async fn try_restart(&self, settings: &Settings, pod: &Pod) -> ApiResult<()> {
        match self
            .evict(
                settings,
                pod,
                PostParams {
                    dry_run: true,
                    ..post_params()
                },
            )
            .await
        {
            Err(failure)
                if failure.kind == FailureKind::Refused
                    && settings.shared.restart == RestartMode::Force =>
            {
                self.delete_pod(settings, pod, only_if(&pod.uid, None).dry_run())
                    .await
            }
            outcome => outcome,
        }
    }

    /// A write cannot be conditional on another object, so this is the next best thing. A pod that is stopped while its
    /// Secret is gone takes Karpenter down, and a token that another copy has just published again must not be retired.
    async fn confirm_unchanged(&self, settings: &Settings, seen: Option<&Target>) -> ApiResult<()> {
        match (self.target(settings).await?, seen) {
            (Some(now), Some(seen)) if now.version == seen.version => Ok(()),
            _ => Err(Failure::new(
                FailureKind::Conflict,
                "act on the plan",
                "the Secret has changed",
            )),
        }
    }

    /// The pods are listed here, and not taken from the snapshot, because the list must follow the value.
    async fn record_stale_pods(
        &self,
        settings: &Settings,
        target: Option<&Target>,
        state: StoredState,
    ) -> ApiResult<()> {
        let pods = self
            .pods(settings)
            .await?
            .into_iter()
            .map(|pod| pod.uid)
            .collect();
        let state =
            state.with_stale_pods(target.map_or("", |target| &target.uid), pods, self.now());
        self.write_target(settings, target, None, &state).await
    }

    async fn write_target(
        &self,
        settings: &Settings,
        seen: Option<&Target>,
        token: Option<&Token>,
        state: &StoredState,
    ) -> ApiResult<()> {
        let collection = self.namespaced(&settings.namespace);
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(settings.secret_name.clone()),
                resource_version: seen.map(|target| target.version.clone()),
                annotations: Some(state.annotations()),
                ..ObjectMeta::default()
            },
            data: token.map(|token| secrets::data(&settings.secret_key, token.expose())),
            ..Secret::default()
        };
        match seen {
            Some(_) => {
                self.patch_secret(&collection, &settings.secret_name, &secret, token)
                    .await
            }
            None => self.create_secret(&collection, &secret, token).await,
        }
    }

    async fn move_expiry(
        &self,
        token: &TokenSecret,
        expires: Time,
        annotation: &str,
    ) -> ApiResult<()> {
        let patch = Secret {
            metadata: ObjectMeta {
                resource_version: Some(token.version.clone()),
                annotations: Some([(annotation.to_owned(), stamp(self.now()))].into()),
                ..ObjectMeta::default()
            },
            data: Some(secrets::data("expiration", stamp(expires))),
            ..Secret::default()
        };
        self.patch_secret(
            &self.token_secrets(),
            &format!("{TOKEN_PREFIX}{}", token.id),
            &patch,
            None,
        )
        .await
    }

    async fn create_secret(
        &self,
        collection: &Collection<Secret>,
        secret: &Secret,
        carried: Option<&Token>,
    ) -> ApiResult<()> {
        self.call_carrying(
            carried,
            &collection.right("create"),
            collection.api.create(&post_params(), secret),
        )
        .await
        .map(drop)
    }

    /// A merge patch leaves other keys and annotations alone, and the `resourceVersion` in it makes it conditional.
    async fn patch_secret(
        &self,
        collection: &Collection<Secret>,
        name: &str,
        patch: &Secret,
        carried: Option<&Token>,
    ) -> ApiResult<()> {
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PatchParams::default()
        };
        self.call_carrying(
            carried,
            &collection.right("patch"),
            collection.api.patch(name, &params, &Patch::Merge(patch)),
        )
        .await
        .map(drop)
    }

    async fn evict(
        &self,
        settings: &Settings,
        pod: &Pod,
        post_options: PostParams,
    ) -> ApiResult<()> {
        let pods = self.namespaced::<core::Pod>(&settings.namespace);
        let params = EvictParams {
            delete_options: Some(only_if(&pod.uid, None)),
            post_options,
        };
        self.call(
            &format!("create pods/eviction in {}", settings.namespace),
            pods.api.evict(&pod.name, &params),
        )
        .await
        .map(drop)
    }

    async fn delete_pod(
        &self,
        settings: &Settings,
        pod: &Pod,
        params: DeleteParams,
    ) -> ApiResult<()> {
        let pods = self.namespaced::<core::Pod>(&settings.namespace);
        self.call(&pods.right("delete"), pods.api.delete(&pod.name, &params))
            .await
            .map(drop)
    }

    /// kube's `Recorder` is not used: it merges repeats of a reason and keeps the first message.
    pub async fn record_event(&self, settings: &Settings, notice: Notice) -> ApiResult<()> {
        let suffix = checksum(
            &format!("{} {} {}", settings.secret_name, notice.reason, notice.key),
            8,
        );
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("joinkeeper.{suffix}")),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some("v1".to_owned()),
                kind: Some("Secret".to_owned()),
                namespace: Some(settings.namespace.clone()),
                name: Some(settings.secret_name.clone()),
                uid: notice.secret_uid,
                ..ObjectReference::default()
            },
            type_: Some(if notice.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(notice.reason.to_owned()),
            message: Some(
                notice.message[..notice.message.floor_char_boundary(LONGEST_EVENT)].to_owned(),
            ),
            source: Some(EventSource {
                component: Some(FIELD_MANAGER.to_owned()),
                host: None,
            }),
            first_timestamp: meta_time(self.now()),
            last_timestamp: meta_time(self.now()),
            count: Some(1),
            ..Event::default()
        };
        let events = self.namespaced(&settings.namespace);
        match self
            .call(
                &events.right("create"),
                events.api.create(&post_params(), &event),
            )
            .await
        {
            Err(failure) if failure.kind == FailureKind::Conflict => Ok(()),
            other => other.map(drop),
        }
    }
}
