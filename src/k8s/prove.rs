//! Proof: asks the API server, with a token and no other credential, what a kubelet could do. It stores nothing.

use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use serde::Serialize;

use super::client::Client;
use super::collection::Object;
use crate::model::{ApiResult, Approval, Failure, FailureKind, ProofAnswer, Token};

const SOMEONE_ELSE: &str =
    "the API server took the caller for someone else; a proxy on the way may replace credentials";

impl Client {
    pub async fn prove(&self, token: &Token) -> ProofAnswer {
        // A failure here is about the token's rights or the way there, never about joinkeeper's account.
        let id = token.id();
        let failed = |why| {
            ProofAnswer::Failed(Failure {
                kind: FailureKind::Unavailable,
                request: format!("check token {id}"),
                why,
            })
        };
        match futures::try_join!(
            self.username(token),
            self.may_create_csrs(token, ""),
            self.may_create_csrs(token, "nodeclient")
        ) {
            Err(failure) if failure.kind == FailureKind::Unauthenticated => {
                ProofAnswer::Unauthenticated
            }
            Err(failure) => failed(failure.why),
            Ok((name, ..)) if name != Some(format!("system:bootstrap:{id}")) => {
                failed(SOMEONE_ELSE.to_owned())
            }
            Ok((_, false, _)) => ProofAnswer::CsrForbidden,
            Ok((_, true, true)) => ProofAnswer::Accepted(Approval::Automatic),
            Ok((_, true, false)) => ProofAnswer::Accepted(Approval::Manual),
        }
    }

    async fn username(&self, token: &Token) -> ApiResult<Option<String>> {
        let review = self.create_as(token, &SelfSubjectReview::default()).await?;
        Ok(review.status.and_then(|status| status.user_info?.username))
    }

    /// The controller manager approves a kubelet's request if its maker may create the subresource `nodeclient`.
    async fn may_create_csrs(&self, token: &Token, subresource: &str) -> ApiResult<bool> {
        let mut question = SelfSubjectAccessReview::default();
        question.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some("create".to_owned()),
            group: Some("certificates.k8s.io".to_owned()),
            resource: Some("certificatesigningrequests".to_owned()),
            subresource: Some(subresource.to_owned()),
            ..Default::default()
        });
        let review = self.create_as(token, &question).await?;
        let answer = review.status.map(|status| status.allowed);
        answer.ok_or_else(|| Failure::unavailable("check a token", "the reply has no answer"))
    }

    /// `Api` cannot give one request another credential, so this one is built a level below it.
    async fn create_as<K: Object<DynamicType = ()> + Serialize>(
        &self,
        token: &Token,
        review: &K,
    ) -> ApiResult<K> {
        let request = async {
            let body = serde_json::to_vec(review).map_err(kube::Error::SerdeError)?;
            let request = Request::post(K::url_path(&(), None))
                .header(AUTHORIZATION, format!("Bearer {}", token.expose()))
                .header(CONTENT_TYPE, "application/json")
                .body(body)
                .map_err(kube::Error::HttpError)?;
            self.anonymous.request(request).await
        };
        self.call("check a token", Some(token), request).await
    }
}
