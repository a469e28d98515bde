//! Reads a pod spec as the kubelet and Karpenter would, to find its settings and where it gets its token from.

use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVar, EnvVarSource, PodSpec};

use super::each;
use crate::model::text::{clean, host_of};
use crate::model::{
    ClusterName, KarpenterSpec, Network, Reference, ReferenceKind, Settings, TOKEN_VARIABLE,
    TokenValue, Version, Wiring,
};

const FLAG: &str = "kubelet-bootstrap-token";
const MODE: &str = "PROVISION_MODE";

pub fn karpenter_spec(
    spec: &PodSpec,
    labelled_version: Option<&str>,
    settings: &Settings,
) -> KarpenterSpec {
    let Some(container) = controller(spec, settings) else {
        return KarpenterSpec::default();
    };
    let given = |name| setting(container, name, "").filter(|value| !value.is_empty());
    let network =
        |name, default| setting(container, name, default).map(|value| value.to_lowercase());
    let (wiring, references) = wiring(container, settings);
    KarpenterSpec {
        container: container.name.clone(),
        wiring,
        references,
        mode_references: match setting(container, MODE, "") {
            Some(_) => Vec::new(),
            None => places_of(container, MODE),
        },
        version: version(container, labelled_version),
        aks_bootstraps: given(MODE).is_some_and(|mode| mode != "aksscriptless"),
        endpoint_host: literal(container, "CLUSTER_ENDPOINT").and_then(host_of),
        cluster_name: given("ARM_RESOURCE_GROUP").zip(given("CLUSTER_NAME")).map(
            |(resource_group, name)| ClusterName {
                resource_group,
                name,
            },
        ),
        region: given("LOCATION"),
        network: Network {
            plugin: network("NETWORK_PLUGIN", "azure"),
            plugin_mode: network("NETWORK_PLUGIN_MODE", "overlay"),
            dataplane: network("NETWORK_DATAPLANE", "cilium"),
        },
        network_policy: network("NETWORK_POLICY", ""),
        kubelet_client_id: given("KUBELET_IDENTITY_CLIENT_ID"),
        leader_election_off: switch_is_on(container, "DISABLE_LEADER_ELECTION"),
    }
}

/// One of Karpenter's settings, each of which is both a flag and a variable. `None` if the spec alone does not tell.
fn setting(container: &Container, name: &str, default: &str) -> Option<String> {
    let by_flag = flag(container, &name.to_lowercase().replace('_', "-"));
    let value = match (by_flag, variable(container, name)) {
        (Some(value), _) => value,
        (None, Some(variable)) if variable.value_from.is_none() => {
            variable.value.as_deref().unwrap_or_default()
        }
        (None, None) if each(&container.env_from).next().is_none() => default,
        _ => return None,
    };
    (!value.contains("$(")).then(|| clean(value))
}

/// A setting of Karpenter's that is true or false. Its flag takes a value only after `=`.
fn switch_is_on(container: &Container, name: &str) -> bool {
    let flag = name.to_lowercase().replace('_', "-");
    let values = words(container).filter_map(|word| {
        match word.trim_start_matches('-').strip_prefix(&flag)? {
            "" => Some("true"),
            rest => rest.strip_prefix('='),
        }
    });
    let value = values.last().or(literal(container, name));
    // As Go's `strconv.ParseBool` has it.
    value.is_some_and(|value| ["1", "t", "T", "true", "True", "TRUE"].contains(&value))
}

/// A digest decides what runs, and the chart pins that of its own version. A tag that names another was either
/// changed in vain or along with the digest, and nothing shows which.
fn version(container: &Container, labelled: Option<&str>) -> Option<Version> {
    let is_pinned = image(container).contains('@');
    match image_tag(container) {
        None => release(labelled),
        tag if is_pinned && release(tag) != release(labelled) => None,
        tag => release(tag),
    }
}

pub fn ignores_token(provision_mode: &str) -> bool {
    provision_mode.starts_with("aksmachineapi")
}

/// The Secrets and `ConfigMap`s that may give the variable, unless the spec itself does. The first that has it wins.
fn places_of(container: &Container, name: &str) -> Vec<Reference> {
    match variable(container, name) {
        Some(variable) => variable.value_from.iter().filter_map(from_value).collect(),
        None => each(&container.env_from)
            .rev()
            .filter_map(|source| from_all_keys(source, name))
            .collect(),
    }
}

fn image(container: &Container) -> &str {
    container.image.as_deref().unwrap_or_default()
}

pub fn image_tag(container: &Container) -> Option<&str> {
    let without_digest = image(container).split('@').next()?;
    // A registry's port has a colon too.
    Some(without_digest.rsplit('/').next()?.split_once(':')?.1)
}

/// `None` for anything but a release, such as `latest` or a snapshot's `0.0.0-<commit>`.
fn release(tag: Option<&str>) -> Option<Version> {
    let version: Version = tag?.parse().ok()?;
    (version.patch.is_some() && version >= Version::minor(0, 1)).then_some(version)
}

/// Whether this is Karpenter's own container, whatever its pod is labelled.
pub fn is_karpenter(container: &Container) -> bool {
    (container.name == "controller" && image(container).contains("karpenter"))
        || variable(container, TOKEN_VARIABLE).is_some()
        || flag(container, FLAG).is_some()
}

/// The container that runs Karpenter.
fn controller<'a>(spec: &'a PodSpec, settings: &Settings) -> Option<&'a Container> {
    let containers = || spec.containers.iter();
    containers()
        .find(|container| container.name == "controller")
        .or_else(|| containers().find(|container| wiring(container, settings).0 != Wiring::Unset))
        .or(containers().next())
}

/// Whether this container is a `joinkeeper run` that writes this Secret. What its flags do not say is taken to fit.
pub fn is_operator(container: &Container, settings: &Settings) -> bool {
    let fits = |name, wanted| {
        flag(container, name).is_none_or(|value| value == wanted || value.contains("$("))
    };
    let is_one_off = |word: &str| ["sync", "rotate", "status", "why"].contains(&word);
    (container.name == "joinkeeper" || image(container).contains("joinkeeper"))
        && !words(container).any(is_one_off)
        && !switch_is_on(container, "DRY_RUN")
        && fits("namespace", &settings.namespace)
        && fits("secret-name", &settings.secret_name)
}

/// Whether that operator is not the diagnosis alone.
pub fn is_keeper(container: &Container) -> bool {
    let only = flag(container, "only").or(literal(container, "JOINKEEPER_ONLY"));
    only.is_none_or(|part| !part.eq_ignore_ascii_case("diagnosis"))
}

/// Karpenter prefers the flag to the variable, and Kubernetes prefers `env` to `envFrom`.
///
/// Also gives the places that would overrule the answer if they have the token; the first wins.
fn wiring(container: &Container, settings: &Settings) -> (Wiring, Vec<Reference>) {
    let certain = |wiring| (wiring, Vec::new());
    if setting(container, MODE, "").is_some_and(|mode| ignores_token(&mode)) {
        return certain(Wiring::Unused);
    }
    let mut name = TOKEN_VARIABLE;
    if let Some(argument) = flag(container, FLAG) {
        let expanded = argument.strip_prefix("$(");
        match expanded.and_then(|rest| rest.strip_suffix(')')) {
            Some(reference) => name = reference,
            None => return certain(from_literal(argument, true)),
        }
    }
    let variable = variable(container, name);
    if let Some(variable) = variable.filter(|it| it.value_from.is_none()) {
        return certain(from_literal(
            variable.value.as_deref().unwrap_or_default(),
            false,
        ));
    }
    let mut places = places_of(container, name);
    let target = reference(
        ReferenceKind::Secret,
        &settings.secret_name,
        &settings.secret_key,
    );
    let wiring = match (places.iter().position(|it| *it == target), &places[..]) {
        (Some(index), _) => {
            places.truncate(index);
            Wiring::Wired
        }
        (None, []) if variable.is_some() => {
            Wiring::Elsewhere("a field or a file of its pod".to_owned())
        }
        (None, []) => Wiring::Unset,
        (None, [place]) => Wiring::Elsewhere(place.to_string()),
        (None, _) => Wiring::Elsewhere("an envFrom source".to_owned()),
    };
    (wiring, places)
}

/// The API server allows only plain characters in these names and keys.
fn reference(kind: ReferenceKind, name: &str, key: &str) -> Reference {
    Reference {
        kind,
        name: name.to_owned(),
        key: key.to_owned(),
    }
}

fn from_value(source: &EnvVarSource) -> Option<Reference> {
    match (&source.secret_key_ref, &source.config_map_key_ref) {
        (Some(it), _) => Some(reference(ReferenceKind::Secret, &it.name, &it.key)),
        (_, Some(it)) => Some(reference(ReferenceKind::ConfigMap, &it.name, &it.key)),
        _ => None,
    }
}

fn from_all_keys(source: &EnvFromSource, variable: &str) -> Option<Reference> {
    let key = clean(variable.strip_prefix(source.prefix.as_deref().unwrap_or_default())?);
    match (&source.secret_ref, &source.config_map_ref) {
        (Some(it), _) => Some(reference(ReferenceKind::Secret, &it.name, &key)),
        (_, Some(it)) => Some(reference(ReferenceKind::ConfigMap, &it.name, &key)),
        _ => None,
    }
}

fn from_literal(text: &str, in_flag: bool) -> Wiring {
    if text.contains("$(") {
        return Wiring::Elsewhere("another variable".to_owned());
    }
    TokenValue::read(text.as_bytes())
        .map_or(Wiring::Unset, |value| Wiring::Literal { value, in_flag })
}

/// The last definition wins.
fn variable<'a>(container: &'a Container, name: &str) -> Option<&'a EnvVar> {
    each(&container.env).rfind(|variable| variable.name == name)
}

fn literal<'a>(container: &'a Container, name: &str) -> Option<&'a str> {
    variable(container, name)?.value.as_deref()
}

fn words(container: &Container) -> impl Iterator<Item = &str> {
    each(&container.command)
        .chain(each(&container.args))
        .map(String::as_str)
}

/// Go's flags take one dash or two, and the value after `=` or as the next word.
fn flag<'a>(container: &'a Container, name: &str) -> Option<&'a str> {
    let mut words = words(container);
    let mut found = None;
    while let Some(word) = words.next() {
        let undashed = word
            .strip_prefix('-')
            .map(|rest| rest.trim_start_matches('-'));
        match undashed.and_then(|word| word.strip_prefix(name)) {
            Some("") => found = words.next(),
            Some(rest) => found = rest.strip_prefix('=').or(found),
            None => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::scene::{seeded, settings};

    const TOKEN: &str = "abcdef.0123456789abcdef";

    fn read(containers: serde_json::Value) -> Wiring {
        let mut spec = json!({});
        spec["containers"] = containers;
        let settings = Settings {
            secret_key: "TOKEN".into(),
            ..settings()
        };
        karpenter_spec(&serde_json::from_value(spec).unwrap(), None, &settings).wiring
    }

    fn token(in_flag: bool) -> Wiring {
        Wiring::Literal {
            value: TokenValue::read(TOKEN.as_bytes()).unwrap(),
            in_flag,
        }
    }

    #[test]
    fn the_flag_beats_env_and_env_beats_env_from() {
        let wired = json!({"name": TOKEN_VARIABLE, "valueFrom": {"secretKeyRef": {"name": "target", "key": "TOKEN"}}});
        let other = json!({"name": TOKEN_VARIABLE, "valueFrom": {"secretKeyRef": {"name": "target", "key": "x"}}});
        let typed = json!({"name": TOKEN_VARIABLE, "value": TOKEN});
        let from = json!([{"prefix": "KUBELET_BOOTSTRAP_", "secretRef": {"name": "target"}}]);
        for (container, expected) in [
            (json!({}), Wiring::Unset),
            (json!({"env": [wired]}), Wiring::Wired),
            (
                json!({"env": [other]}),
                Wiring::Elsewhere("key x of Secret target".into()),
            ),
            (json!({"env": [wired, typed]}), token(false)),
            (json!({"envFrom": from}), Wiring::Wired),
            (
                json!({"envFrom": [{"secretRef": {"name": "target"}}]}),
                Wiring::Elsewhere(format!("key {TOKEN_VARIABLE} of Secret target")),
            ),
            (json!({"envFrom": from, "env": [typed]}), token(false)),
            (
                json!({"env": [wired], "args": [format!("--{FLAG}=$({TOKEN_VARIABLE})")]}),
                Wiring::Wired,
            ),
            (
                json!({"env": [wired], "args": [format!("--{FLAG}"), TOKEN]}),
                token(true),
            ),
            (
                json!({"env": [typed, {"name": "PROVISION_MODE", "value": "aksmachineapi"}]}),
                Wiring::Unused,
            ),
        ] {
            assert_eq!(
                read(json!([{"name": "sidecar"}, container])),
                expected,
                "{container}"
            );
        }
    }

    #[test]
    #[rustfmt::skip]
    fn the_version_is_the_image_s_tag_or_without_one_the_label() {
        for (name, image, version) in [
            ("the chart's tag and digest", "registry.test:5000/controller:1.2.3@sha256:ab", Some("1.2.3")),
            ("another tag beside a digest", "registry.test:5000/controller:1.6.5@sha256:ab", None),
            ("a tag with a suffix", "controller:v1.6.5-aks", Some("1.6.5")),
            ("only a digest", "registry.test:5000/controller@sha256:ab", Some("1.2.3")),
            ("a build of one's own", "controller:dev", None),
            ("a snapshot", "controller:0.0.0-88fbdd79", None),
        ] {
            let spec = serde_json::from_value(json!({"containers": [{"name": "controller", "image": image}]})).unwrap();
            let found = karpenter_spec(&spec, Some("1.2.3"), &settings()).version;
            assert_eq!(found.map(|it| it.to_string()).as_deref(), version, "{name}");
        }
    }

    #[test]
    #[rustfmt::skip]
    fn a_setting_has_its_default_only_where_nothing_could_give_it() {
        for (name, container, dataplane) in [
            ("not set", json!({}), Some("cilium")),
            ("empty", json!({"env": [{"name": "NETWORK_DATAPLANE"}]}), Some("")),
            ("a flag", json!({"args": ["--network-dataplane=Azure"], "env": [{"name": "NETWORK_DATAPLANE"}]}), Some("azure")),
            ("a reference", json!({"env": [{"name": "NETWORK_DATAPLANE", "valueFrom": {}}]}), None),
            ("perhaps in envFrom", json!({"envFrom": [{"configMapRef": {"name": "all"}}]}), None),
        ] {
            let spec = serde_json::from_value(json!({"containers": [container]})).unwrap();
            assert_eq!(karpenter_spec(&spec, None, &settings()).network.dataplane.as_deref(), dataplane, "{name}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_flag_is_found_among_any_others(before in prop::collection::vec("-{0,2}[a-z=$()-]{0,9}", 0..4), dashes in "--?") {
            let args: Vec<_> = before.into_iter().chain([format!("{dashes}{FLAG}={TOKEN}"), format!("--{FLAG}-file=x")]).collect();
            prop_assert_eq!(read(json!([{"name": "controller", "args": args}])), token(true));
        }
    }
}
