//! A thin wrapper around kube's client. It gives each request a deadline, and an error that is safe to show.

use std::time::Duration;

use kube::core::Status;

use super::clock::Clock;
use crate::model::text::{clean, with_causes};
use crate::model::time::Time;
use crate::model::{ApiResult, Failure, FailureKind, Token};

/// The connection to one cluster. The other files here add to it what joinkeeper reads and writes.
#[derive(Clone)]
pub struct Client {
    pub(super) kube: kube::Client,
    /// Carries no credential of its own, so that a proof shows what the token alone can do.
    pub(super) anonymous: kube::Client,
    pub(super) clock: Clock,
    pub(super) deadline: Duration,
    /// The API server's host and port.
    pub server: String,
    /// The context's name, or in a pod the server's.
    pub name: String,
    /// The credential is the pod's own, and not a kubeconfig's.
    pub in_cluster: bool,
}

impl Client {
    /// The API server's time.
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// Every request goes through here, since kube has no deadline of its own.
    /// `carried` is a token in the request, which a webhook may quote in its refusal.
    pub(super) async fn call<T>(
        &self,
        right: &str,
        carried: Option<&Token>,
        request: impl Future<Output = kube::Result<T>>,
    ) -> ApiResult<T> {
        let why = match tokio::time::timeout(self.deadline, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) => return Err(refusal(right, &status, carried)),
            Ok(Err(error)) => describe(&error),
            Err(_) => format!("no answer within {} s", self.deadline.as_secs()),
        };
        Err(Failure::unavailable(right, &why).at(&self.server))
    }
}

/// Sorts an error reply by what comes next.
pub fn refusal(right: &str, status: &Status, carried: Option<&Token>) -> Failure {
    // kube makes up a `Status` for a reply that is none, with the whole body as its message.
    if !status.is_failure() || status.reason == "Failed to parse error data" {
        let kind = match status.code {
            404 => FailureKind::NotServed,
            _ => FailureKind::Unavailable,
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
    let scrubbed = carried.map(|token| token.scrub(why));
    Failure::new(kind, right, scrubbed.as_ref().unwrap_or(why))
}

/// A client error in words that cannot hold a credential. kube's own quote the reply.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::SerdeError(_) => {
            "the reply is not what a Kubernetes API server sends".to_owned()
        }
        kube::Error::Service(cause) => clean(&with_causes(cause.as_ref())),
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
