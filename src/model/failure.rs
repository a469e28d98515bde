//! A request to the API server that did not succeed, sorted by what comes next.
//!
//! `k8s::client` makes these. They are safe to show: nothing in one can be a credential.

use std::fmt;

use crate::model::text::clean;

pub type ApiResult<T> = Result<T, Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    /// The right that the request needs, such as `list secrets in kube-system`.
    pub request: String,
    /// Cleaned for display.
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// RBAC lacks a right: needs a person.
    Forbidden,
    /// Admission or a disruption budget said no: waits.
    Refused,
    /// The object changed since it was read: look again.
    Conflict,
    /// The API server says that the object does not exist.
    NotFound,
    /// A bare 404: the resource is not served, or a proxy answered. It says nothing about the object.
    NotServed,
    /// The credential was not accepted.
    Unauthenticated,
    /// No usable answer: retries.
    Unavailable,
    /// A watch has not delivered its list yet. This is no fault.
    Pending,
}

impl Failure {
    pub fn new(kind: FailureKind, request: &str, why: &str) -> Self {
        Self {
            kind,
            request: request.to_owned(),
            why: clean(why),
        }
    }

    /// Adds the API server's name after the cleaning, which would take parts of some for a token.
    pub fn at(mut self, server: &str) -> Self {
        self.why = format!("{} at {server}", self.why);
        self
    }

    /// Every look makes one, so it does without the cleaning.
    pub fn pending() -> Self {
        Self {
            kind: FailureKind::Pending,
            request: String::new(),
            why: "not read yet".to_owned(),
        }
    }

    pub fn unavailable(request: &str, why: &str) -> Self {
        Self::new(FailureKind::Unavailable, request, why)
    }

    /// Of a list: there is no such resource, as when a CRD is not installed.
    pub fn is_unserved(&self) -> bool {
        matches!(self.kind, FailureKind::NotFound | FailureKind::NotServed)
    }

    /// The server understood, and will say the same again.
    pub fn is_denial(&self) -> bool {
        matches!(self.kind, FailureKind::Forbidden | FailureKind::Refused)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            FailureKind::Forbidden => write!(f, "not allowed to {}", self.request),
            _ => write!(f, "could not {}: {}", self.request, self.why),
        }
    }
}
