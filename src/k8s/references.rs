//! Follows Karpenter's token to another Secret or a `ConfigMap`, as the kubelet would. It only reads.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::client::Client;
use super::convert::{created, each, time};
use crate::model::time::Time;
use crate::model::{
    ApiResult, Failure, KarpenterSpec, Reference, ReferenceKind, TokenValue, Wiring,
};

const MOST_REFERENCES: usize = 8;

impl Client {
    /// Gives the reads that failed. Where one did, the wiring stays as the spec alone shows it.
    pub(super) async fn follow_references(
        &self,
        namespace: &str,
        specs: Vec<&mut KarpenterSpec>,
    ) -> Vec<Failure> {
        let places: BTreeSet<_> = specs
            .iter()
            .flat_map(|spec| spec.references.clone())
            .collect();
        let reads = places.into_iter().take(MOST_REFERENCES).map(async |place| {
            let found = self.read_reference(namespace, &place).await;
            (place, found)
        });
        let read: BTreeMap<_, _> = join_all(reads).await.into_iter().collect();
        for spec in specs.into_iter().filter(|spec| !spec.references.is_empty()) {
            let mut answers = spec.references.iter().map(|place| read.get(place));
            match (
                answers.find(|answer| !matches!(answer, Some(Ok(None)))),
                &mut spec.wiring,
            ) {
                (Some(Some(Ok(Some(found)))), wiring) => *wiring = found.clone(),
                (Some(_), Wiring::Elsewhere(place)) => place.push_str(", which could not be read"),
                (None, Wiring::Elsewhere(place)) => place.push_str(", where there is none"),
                _ => {}
            }
        }
        read.into_values().filter_map(Result::err).collect()
    }

    /// `None` if the object or the key is not there.
    async fn read_reference(
        &self,
        namespace: &str,
        place: &Reference,
    ) -> ApiResult<Option<Wiring>> {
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
        Ok(found.and_then(|(bytes, metadata)| {
            Some(Wiring::Referenced {
                source: place.clone(),
                value: TokenValue::read(&bytes)?,
                written: last_write(&metadata),
            })
        }))
    }
}

fn last_write(metadata: &ObjectMeta) -> Time {
    let writes = each(&metadata.managed_fields).map(|entry| time(entry.time.as_ref()));
    writes.fold(created(metadata), Time::max)
}
