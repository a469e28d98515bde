//! `NodeClaim`s and pool Nodes, of which there may be thousands. Only what is needed is decoded and kept.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta};
use kube::Resource;
use kube::core::{ApiResource, DynamicResourceScope};
use regex_lite::Regex;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::api::{Cluster, Place};
use super::objects::time;
use crate::failure::{Kind, Read};
use crate::snapshot::{Claim, Inventory, MIXED_BACKEND_POOL, PoolNode, Progress};
use crate::text::clean;

/// Four times the nodes that AKS allows in a cluster.
pub const MOST_OBJECTS: usize = 20_000;
/// Newest first.
pub const KARPENTER_VERSIONS: [&str; 2] = ["karpenter.sh/v1", "karpenter.sh/v1beta1"];
const AGENT_POOL: &str = "kubernetes.azure.com/agentpool";
const IMAGE_VERSION: &str = "kubernetes.azure.com/node-image-version";
const NODE_POOL: &str = "karpenter.sh/nodepool";

/// An object of any kind, with slim metadata. `METADATA` asks the API server for nothing else.
#[derive(Clone, Debug, Deserialize)]
pub struct Slim<Spec, Status, const METADATA: bool> {
    #[serde(deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
    pub spec: Option<Spec>,
    pub status: Option<Status>,
}

pub type Stub = Slim<IgnoredAny, IgnoredAny, true>;
pub type NodeClaim = Slim<ClaimSpec, Conditions, false>;

fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Kept {
        name: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        creation_timestamp: Option<meta::Time>,
        deletion_timestamp: Option<meta::Time>,
        labels: Option<BTreeMap<String, String>>,
    }
    let Kept { name, uid, resource_version, creation_timestamp, deletion_timestamp, mut labels } =
        Kept::deserialize(deserializer)?;
    if let Some(labels) = &mut labels {
        labels.retain(|key, _| [AGENT_POOL, IMAGE_VERSION, NODE_POOL].contains(&key.as_str()));
    }
    Ok(ObjectMeta {
        name,
        uid,
        resource_version,
        creation_timestamp,
        deletion_timestamp,
        labels,
        ..ObjectMeta::default()
    })
}

impl<Spec, Status, const METADATA: bool> Resource for Slim<Spec, Status, METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }
    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }
    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }
    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }
    fn metadata_api() -> bool {
        METADATA
    }
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimSpec {
    node_class_ref: ClassReference,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ClassReference {
    kind: String,
}

impl ClaimSpec {
    /// `v1beta1` allows a reference by name alone.
    pub fn is_azure(&self) -> bool {
        matches!(self.node_class_ref.kind.as_str(), "AKSNodeClass" | "")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Conditions {
    #[serde(rename = "conditions")]
    all: Option<Vec<Condition>>,
    #[serde(rename = "providerID")]
    provider_id: String,
    #[serde(rename = "imageID")]
    image_id: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<meta::Time>,
}

impl Conditions {
    pub fn get(&self, wanted: &str) -> Option<&Condition> {
        self.all.iter().flatten().find(|condition| condition.r#type == wanted)
    }
}

fn label(metadata: &ObjectMeta, key: &str) -> Option<String> {
    metadata.labels.as_ref()?.get(key).cloned()
}

pub fn pool_nodes() -> Place {
    Place {
        metadata: true,
        ..Place::new("v1", "nodes").labelled(&format!("{AGENT_POOL},{IMAGE_VERSION},!{NODE_POOL}"))
    }
}

pub fn pool_node(node: &Stub) -> Option<PoolNode> {
    let metadata = &node.metadata;
    let image = label(metadata, IMAGE_VERSION).filter(|image| !image.is_empty())?;
    Some(PoolNode { pool: label(metadata, AGENT_POOL)?, image, created: time(metadata.creation_timestamp.as_ref()) })
}

/// `None` for another provider's claim, and for one that is being deleted.
pub fn claim(claim: &NodeClaim) -> Option<Claim> {
    let metadata = &claim.metadata;
    if metadata.deletion_timestamp.is_some() || !claim.spec.as_ref()?.is_azure() {
        return None;
    }
    let (none, created) = (Conditions::default(), time(metadata.creation_timestamp.as_ref()));
    let status = claim.status.as_ref().unwrap_or(&none);
    let since = |condition: &Condition| condition.last_transition_time.as_ref().map_or(created, |at| time(Some(at)));
    let progress = match (status.get("Registered"), status.get("Launched")) {
        (Some(registered), _) if registered.status == "True" => Progress::Registered { at: since(registered) },
        (_, Some(launched)) if launched.status == "True" => {
            Progress::Launched { at: since(launched), provider_id: provider_key(&status.provider_id) }
        }
        (_, Some(launched)) if !matches!(launched.reason.as_str(), "" | "AwaitingReconciliation") => {
            Progress::LaunchFailed {
                code: clean(error_code(&launched.message).unwrap_or(&launched.reason)),
                message: clean(&launched.message),
            }
        }
        _ => Progress::Launching,
    };
    // A gallery image's id is long; its last parts name the image and the version.
    let image = status.image_id.rsplit_once("/images/").map_or(status.image_id.as_str(), |(_, name)| name);
    Some(Claim {
        name: metadata.name.clone()?,
        pool: label(metadata, NODE_POOL).unwrap_or_default(),
        created,
        image: clean(image),
        progress,
    })
}

/// Azure's ids differ in letter case from one writer to the next.
pub fn provider_key(id: &str) -> String {
    id.chars().take(512).collect::<String>().to_ascii_lowercase()
}

/// Azure's error code, in any of the ways in which its Go SDKs print one.
fn error_code(message: &str) -> Option<&str> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:ERROR CODE: |\bCode=\\?"|"code\\?": ?\\?")(\w+)"#).expect("the pattern is a constant")
    });
    if message.contains(MIXED_BACKEND_POOL) {
        return Some(MIXED_BACKEND_POOL);
    }
    Some(CODE.captures(message)?.get(1)?.as_str())
}

impl Cluster {
    /// A missing CRD means no claims.
    pub async fn claims(&self) -> Read<Inventory<Claim>> {
        let keep = |object: NodeClaim| object.metadata.uid.clone().zip(claim(&object));
        Ok(Arc::new(self.list_karpenter("nodeclaims", keep).await?.into_iter().collect()))
    }

    pub(super) async fn list_karpenter<T: serde::de::DeserializeOwned, U>(
        &self,
        resource: &'static str,
        keep: impl Fn(T) -> Option<U>,
    ) -> Read<Vec<U>> {
        for version in KARPENTER_VERSIONS {
            match self.list(&Place::new(version, resource), false, MOST_OBJECTS, &keep).await {
                Err(failure) if matches!(failure.kind, Kind::NotFound | Kind::NotServed) => {}
                other => return other,
            }
        }
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_error_code_is_found_in_each_form(noise in "[a-z :\n/-]{0,200}", code in "[A-Z][A-Za-z]{3,40}") {
            for form in [format!("ERROR CODE: {code}\n"), format!(" Code=\"{code}\""), format!("{{\"code\": \"{code}\"}}"), format!("{{\\\"code\\\":\\\"{code}\\\"}}")] {
                let message = format!("{noise}{form}{noise}");
                prop_assert_eq!(error_code(&message), Some(code.as_str()));
            }
            prop_assert_eq!(error_code(&noise), None);
        }
    }
}
