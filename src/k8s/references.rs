//! Follows Karpenter's token and provision mode to another Secret or a `ConfigMap`, as the kubelet would. It only reads.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::client::Client;
use super::convert::wiring::ignores_token;
use super::convert::{created, last_write};
use crate::model::time::{SECOND, Time};
use crate::model::{
    ApiResult, Failure, KarpenterSpec, Reference, ReferenceKind, TokenValue, Wiring,
};
use kube::api::ObjectMeta;

const MOST_REFERENCES: usize = 16;

/// The value of a key, and the last time that its object changed.
type Value = (Vec<u8>, Time);

impl Client {
    /// Gives the reads that failed. Where one did, the wiring stays as the spec alone shows it.
    pub(super) async fn follow_references(
        &self,
        namespace: &str,
        specs: Vec<&mut KarpenterSpec>,
    ) -> Vec<Failure> {
        let of_spec = |spec: &&mut KarpenterSpec| {
            [spec.references.clone(), spec.mode_references.clone()].concat()
        };
        let places: BTreeSet<_> = specs.iter().flat_map(of_spec).collect();
        let reads = places.into_iter().take(MOST_REFERENCES).map(async |place| {
            let found = self.read_reference(namespace, &place).await;
            (place, found)
        });
        let read: BTreeMap<_, _> = join_all(reads).await.into_iter().collect();
        for spec in specs {
            follow_token(spec, &read);
            let mut modes = spec.mode_references.iter().map(|place| read.get(place));
            if let Some(Some(Ok(Some((mode, _))))) =
                modes.find(|answer| !matches!(answer, Some(Ok(None))))
                && ignores_token(&String::from_utf8_lossy(mode))
            {
                (spec.wiring, spec.aks_bootstraps) = (Wiring::Unused, true);
            }
        }
        read.into_values().filter_map(Result::err).collect()
    }

    /// `None` if the object or the key is not there.
    async fn read_reference(&self, namespace: &str, place: &Reference) -> ApiResult<Option<Value>> {
        let Reference { kind, name, key } = place;
        let found = match kind {
            ReferenceKind::Secret => {
                let secret = self.namespaced::<Secret>(namespace).find(name).await?;
                secret.and_then(|secret| Some((secret.data?.remove(key)?.0, secret.metadata)))
            }
            ReferenceKind::ConfigMap => {
                let map = self.namespaced::<ConfigMap>(namespace).find(name).await?;
                map.and_then(|map| Some((map.data?.remove(key)?.into_bytes(), map.metadata)))
            }
        };
        Ok(found.map(|(bytes, metadata)| (bytes, last_change(&metadata))))
    }
}

/// Times are in whole seconds, and a pod that was made in the same one as an object that never changed has its value.
fn last_change(metadata: &ObjectMeta) -> Time {
    match last_write(metadata) {
        at if at == created(metadata) => at - SECOND,
        at => at,
    }
}

fn follow_token(spec: &mut KarpenterSpec, read: &BTreeMap<Reference, ApiResult<Option<Value>>>) {
    let mut remark = ", where there is none";
    for place in &spec.references {
        let Some(Ok(found)) = read.get(place) else {
            remark = ", which could not be read";
            break;
        };
        if let Some((bytes, written)) = found
            && let Some(value) = TokenValue::read(bytes)
        {
            spec.wiring = Wiring::Referenced {
                source: place.clone(),
                value,
                written: *written,
            };
            return;
        }
    }
    if let Wiring::Elsewhere(place) = &mut spec.wiring
        && !spec.references.is_empty()
    {
        place.push_str(remark);
    }
}
