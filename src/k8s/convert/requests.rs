//! Certificate signing requests (CSRs) for kubelets.

use itertools::Itertools;
use k8s_openapi::ByteString;
use serde::Deserialize;
use x509_parser::prelude::{FromDer, X509CertificationRequest, parse_x509_pem};

use super::status::{Condition, Status};
use super::{Slim, created, is_name};
use crate::model::text::clean_name;
use crate::model::{JoinRequest, JoinStage, NO_NODE, is_id};

/// Several times the size of a kubelet's request.
const LONGEST_REQUEST: usize = 16 * 1024;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CsrSpec {
    request: ByteString,
    /// The API server sets this to whoever made the request.
    username: String,
}

/// `None` for a renewal, which is made with the node's own certificate.
pub fn join_request(csr: Slim<CsrSpec, Status>) -> Option<JoinRequest> {
    let user = csr.spec.username;
    if user.starts_with("system:node:") {
        return None;
    }
    let token_id = user
        .strip_prefix("system:bootstrap:")
        .filter(|id| is_id(id));
    Some(JoinRequest {
        token_id: token_id.unwrap_or_default().to_owned(),
        node: requested_node(&csr.spec.request.0).unwrap_or_else(|| NO_NODE.to_owned()),
        created: created(&csr.metadata),
        stage: stage(&csr.status),
    })
}

fn stage(status: &Status) -> JoinStage {
    let is_refusal = |condition: &Condition| matches!(condition.kind.as_str(), "Denied" | "Failed");
    if status.certificate.is_some() {
        JoinStage::Issued
    } else if status.conditions().any(is_refusal) {
        JoinStage::CsrDenied
    } else {
        JoinStage::CsrPending
    }
}

/// The node that a PEM request names in its subject.
///
/// A kubelet sends one block with one common name. Of several, the signer might take another than this parser does,
/// and a thief could hide behind the name of a real VM. So such a request names no node.
fn requested_node(pem: &[u8]) -> Option<String> {
    if pem.len() > LONGEST_REQUEST || str::from_utf8(pem).ok()?.matches("-----BEGIN").count() != 1 {
        return None;
    }
    let (_, block) = parse_x509_pem(pem).ok()?;
    let (_, request) = X509CertificationRequest::from_der(&block.contents).ok()?;
    let subject = request.certification_request_info.subject;
    let name = subject.iter_common_name().exactly_one().ok()?;
    let node = name.as_str().ok()?.strip_prefix("system:node:")?;
    is_node_name(node).then(|| clean_name(node))
}

fn is_node_name(name: &str) -> bool {
    is_name(name) && !name.contains(char::is_uppercase)
}

#[cfg(test)]
mod tests;
