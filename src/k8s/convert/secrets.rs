//! The target Secret, and the Secrets of bootstrap tokens. The labels and annotations here are stored data.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta};

use super::{annotation, label, time};
use crate::model::text::clean;
use crate::model::time::{Time, stamp};
use crate::model::{
    Flaw, ListMode, OWN_PREFIX, Origin, Owner, PAUSED, REVIEWED, Settings, StoredState, Target,
    Token, TokenSecret, TokenValue, Trigger, is_id,
};

pub const FIELD_MANAGER: &str = "joinkeeper";
pub const TOKEN_TYPE: &str = "bootstrap.kubernetes.io/token";
pub const TOKEN_PREFIX: &str = "bootstrap-token-";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const TARGET: &str = "joinkeeper/target";
pub const TRIGGER: &str = "joinkeeper/trigger";
pub const REPLACES: &str = "joinkeeper/replaces";
pub const REVOKES: &str = "joinkeeper/revokes";
pub const RETIRED: &str = "joinkeeper/retired";
pub const RENEWED: &str = "joinkeeper/renewed";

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
        entries
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }
    core::Secret {
        metadata: ObjectMeta {
            name: Some(format!("{TOKEN_PREFIX}{}", token.id())),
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
    secret
        .data
        .as_ref()
        .and_then(|data| data.get(key))
        .map_or(&[], |bytes| &bytes.0)
}

pub fn target(secret: &core::Secret, settings: &Settings) -> Target {
    let metadata = &secret.metadata;
    let owner = metadata
        .owner_references
        .iter()
        .flatten()
        .find(|owner| owner.controller == Some(true));
    Target {
        uid: metadata.uid.clone().unwrap_or_default(),
        version: metadata.resource_version.clone().unwrap_or_default(),
        value: TokenValue::read(field(secret, &settings.secret_key)),
        paused: annotation(metadata, PAUSED)
            .is_some_and(|paused| paused.eq_ignore_ascii_case("true")),
        reviewed: annotation(metadata, REVIEWED).and_then(|time| time.parse().ok()),
        immutable: secret.immutable == Some(true),
        controller: owner.map(|owner| clean(&format!("{} {}", owner.kind, owner.name))),
        writer: writer(metadata, &settings.secret_key),
        state: metadata
            .annotations
            .as_ref()
            .map(StoredState::read)
            .unwrap_or_default(),
    }
}

/// The manager that owns the key, else the latest: applying `stringData` takes no ownership of it.
fn writer(metadata: &ObjectMeta, key: &str) -> Option<String> {
    let others = metadata
        .managed_fields
        .iter()
        .flatten()
        .filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER));
    let owns = |entry: &meta::ManagedFieldsEntry| {
        let fields = entry.fields_v1.as_ref().map(|fields| &fields.0);
        fields.is_some_and(|fields| {
            ["f:data", "f:stringData"]
                .iter()
                .any(|part| fields[part].get(format!("f:{key}")).is_some())
        })
    };
    others
        .max_by_key(|entry| (owns(entry), time(entry.time.as_ref())))?
        .manager
        .as_deref()
        .map(clean)
}

/// `None` for a Secret that is no bootstrap token at all.
pub fn token(secret: &core::Secret, settings: &Settings, mode: ListMode) -> Option<TokenSecret> {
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
        Some(_) if minted => Owner::OtherInstall,
        _ => Owner::Aks,
    };
    Some(TokenSecret {
        // Someone may have named the Secret after the whole token.
        id: clean(id),
        uid: metadata.uid.clone().unwrap_or_default(),
        version: metadata.resource_version.clone().unwrap_or_default(),
        created: time(metadata.creation_timestamp.as_ref()),
        expires,
        groups,
        owner,
        token: if metadata.deletion_timestamp.is_some() {
            Err(Flaw::Terminating)
        } else {
            token
        },
        confirmed: mode == ListMode::Consistent,
    })
}

fn origin(metadata: &ObjectMeta) -> Origin {
    let trigger = annotation(metadata, TRIGGER).and_then(|name| name.parse().ok());
    Origin {
        trigger: trigger.unwrap_or(Trigger::Scheduled),
        replaces: annotation(metadata, REPLACES)
            .filter(|id| is_id(id))
            .map(str::to_owned),
        revokes: annotation(metadata, REVOKES)
            .unwrap_or_default()
            .split(',')
            .filter(|id| is_id(id))
            .map(str::to_owned)
            .collect(),
        retired: annotation(metadata, RETIRED).is_some(),
        renewed: annotation(metadata, RENEWED).is_some(),
    }
}
