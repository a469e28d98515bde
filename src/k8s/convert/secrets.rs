//! The target Secret, and the Secrets of bootstrap tokens. The labels and annotations here are stored data.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, ObjectMeta};
use kube::ResourceExt;

use super::{annotation, created, label, last_write, time};
use crate::k8s::collection::FIELD_MANAGER;
use crate::model::text::{clean, clean_name};
use crate::model::time::{Time, stamp};
use crate::model::{
    Flaw, OWN_PREFIX, Origin, Owner, PAUSED, REVIEWED, Settings, StoredState, Target, Token,
    TokenSecret, TokenValue, is_id,
};

pub const TOKEN_TYPE: &str = "bootstrap.kubernetes.io/token";
const TOKEN_PREFIX: &str = "bootstrap-token-";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const TARGET: &str = "joinkeeper/target";
pub const TRIGGER: &str = "joinkeeper/trigger";
pub const REPLACES: &str = "joinkeeper/replaces";
pub const REVOKES: &str = "joinkeeper/revokes";
pub const RETIRED: &str = "joinkeeper/retired";
pub const RENEWED: &str = "joinkeeper/renewed";

pub fn token_name(id: &str) -> String {
    format!("{TOKEN_PREFIX}{id}")
}

/// A Secret's data, with one key.
pub fn data(key: &str, value: String) -> BTreeMap<String, ByteString> {
    [(key.to_owned(), ByteString(value.into_bytes()))].into()
}

/// The Secret of a new own token. It only authenticates, and always expires.
pub fn own_token(
    token: &Token,
    origin: &Origin,
    expires: Time,
    settings: &Settings,
) -> core::Secret {
    fn without_empty<const N: usize>(entries: [(&str, String); N]) -> BTreeMap<String, String> {
        let set = entries.into_iter().filter(|(_, value)| !value.is_empty());
        set.map(|(key, value)| (key.to_owned(), value)).collect()
    }
    core::Secret {
        metadata: ObjectMeta {
            name: Some(token_name(token.id())),
            labels: Some([(MANAGED_BY.to_owned(), FIELD_MANAGER.to_owned())].into()),
            annotations: Some(without_empty([
                (TARGET, settings.target()),
                (TRIGGER, origin.trigger.to_string()),
                (REPLACES, origin.replaces.clone().unwrap_or_default()),
                (REVOKES, origin.revokes.join(",")),
            ])),
            ..ObjectMeta::default()
        },
        type_: Some(TOKEN_TYPE.to_owned()),
        string_data: Some(without_empty([
            ("token-id", token.id().to_owned()),
            ("token-secret", token.expose_secret_half().to_owned()),
            ("usage-bootstrap-authentication", "true".to_owned()),
            ("expiration", stamp(expires)),
            ("auth-extra-groups", settings.shared.token_groups.join(",")),
        ])),
        ..core::Secret::default()
    }
}

fn field<'a>(secret: &'a core::Secret, key: &str) -> &'a [u8] {
    let bytes = secret.data.as_ref().and_then(|data| data.get(key));
    bytes.map_or(&[], |bytes| &bytes.0)
}

pub fn target(secret: &core::Secret, settings: &Settings) -> Target {
    let metadata = &secret.metadata;
    let mut owners = secret.owner_references().iter();
    let owner = owners.find(|owner| owner.controller == Some(true));
    Target {
        uid: secret.uid().unwrap_or_default(),
        version: secret.resource_version().unwrap_or_default(),
        value: TokenValue::read(field(secret, &settings.secret_key)),
        paused: annotation(metadata, PAUSED)
            .is_some_and(|value| value.eq_ignore_ascii_case("true")),
        reviewed: annotation(metadata, REVIEWED).and_then(|time| time.parse().ok()),
        immutable: secret.immutable == Some(true),
        controller: owner.map(|owner| clean(&format!("{} {}", owner.kind, owner.name))),
        writer: writer(secret, &settings.secret_key),
        foreign_write: foreign_write(secret, &settings.secret_key),
        last_write: (!secret.managed_fields().is_empty()).then(|| last_write(metadata)),
        state: StoredState::read(secret.annotations()),
    }
}

fn other_managers(secret: &core::Secret) -> impl Iterator<Item = &ManagedFieldsEntry> {
    let entries = secret.managed_fields().iter();
    entries.filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER))
}

fn owns(entry: &ManagedFieldsEntry, key: &str) -> bool {
    let Some(FieldsV1(fields)) = &entry.fields_v1 else {
        return false;
    };
    let has_key = |part| fields[part].get(format!("f:{key}")).is_some();
    has_key("f:data") || has_key("f:stringData")
}

/// The manager that owns the key, else the latest: applying `stringData` takes no ownership of it.
fn writer(secret: &core::Secret, key: &str) -> Option<String> {
    let last = other_managers(secret).max_by_key(|entry| (owns(entry, key), time(&entry.time)))?;
    last.manager.as_deref().map(clean)
}

/// Creating the Secret changes no value.
fn foreign_write(secret: &core::Secret, key: &str) -> Option<Time> {
    let owners = other_managers(secret).filter(|entry| owns(entry, key));
    let times = owners.filter_map(|entry| time(&entry.time));
    times.filter(|&at| at > created(&secret.metadata)).max()
}

/// `None` for a Secret that is no bootstrap token at all.
pub fn token(secret: &core::Secret, settings: &Settings) -> Option<TokenSecret> {
    if secret.type_.as_deref() != Some(TOKEN_TYPE) {
        return None;
    }
    let metadata = &secret.metadata;
    let id = metadata.name.as_deref()?.strip_prefix(TOKEN_PREFIX)?;
    let (token, expires, groups) = TokenSecret::read_data(id, |key| field(secret, key));
    let minted = label(metadata, MANAGED_BY) == Some(FIELD_MANAGER)
        && id.starts_with(OWN_PREFIX)
        && is_id(id);
    let owner = match annotation(metadata, TARGET) {
        Some(target) if minted && target == settings.target() => Owner::Own(origin(metadata)),
        Some(target) if minted => Owner::OtherInstall(clean_name(target)),
        _ => Owner::Aks,
    };
    Some(TokenSecret {
        // Someone may have named the Secret after the whole token.
        id: clean(id),
        uid: secret.uid().unwrap_or_default(),
        version: secret.resource_version().unwrap_or_default(),
        created: created(metadata),
        expires,
        groups,
        owner,
        token: match metadata.deletion_timestamp {
            Some(_) => Err(Flaw::Terminating),
            None => token,
        },
    })
}

fn origin(metadata: &ObjectMeta) -> Origin {
    let text = |key| annotation(metadata, key).unwrap_or_default();
    let id = |text: &str| is_id(text).then(|| text.to_owned());
    Origin {
        trigger: text(TRIGGER).parse().unwrap_or_default(),
        replaces: id(text(REPLACES)),
        revokes: text(REVOKES).split(',').filter_map(id).collect(),
        retired: annotation(metadata, RETIRED).is_some(),
        renewed: annotation(metadata, RENEWED).is_some(),
    }
}
