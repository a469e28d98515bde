//! Reads kubeconfigs as kubectl does, where kube alone would refuse one, misread it or panic.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use http::{HeaderValue, Uri};
use itertools::Itertools;
use kube::Config;
use kube::config::{AuthInfo, Kubeconfig as Content, KubeconfigError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::proxy;
use crate::model::text::{clean, clean_name, with_causes};

/// kube panics if the server and a request's path are together too long for a URL.
const LONGEST_SERVER: usize = 2048;

/// The files that kubectl would read, merged.
#[derive(Clone)]
pub struct Kubeconfig {
    /// For messages.
    paths: String,
    /// `None` if there is no file.
    content: Option<Content>,
}

impl Kubeconfig {
    /// A file that `--kubeconfig` names must exist. Like kubectl, this skips any other that does not.
    pub fn read(named: Option<&Path>) -> Result<Self, ConnectError> {
        let paths = named.map_or_else(usual_paths, |path| vec![path.to_owned()]);
        let mut content: Option<Content> = None;
        for path in paths.iter().filter(|path| named.is_some() || path.exists()) {
            let merged = add_file(content.unwrap_or_default(), path);
            content = Some(merged.map_err(|why| ConnectError::BadKubeconfig {
                path: clean_name(&path.display().to_string()),
                why,
            })?);
        }
        Ok(Self {
            paths: clean_name(&paths.iter().map(|path| path.display()).join(", ")),
            content,
        })
    }

    /// The names of the contexts, of which there is at least one.
    pub fn contexts(&self) -> Result<BTreeSet<String>, ConnectError> {
        let contexts = self.with_contexts()?.contexts.iter();
        Ok(contexts.map(|named| named.name.clone()).collect())
    }

    fn with_contexts(&self) -> Result<&Content, ConnectError> {
        let content = self.content.as_ref().ok_or_else(|| self.missing())?;
        if content.contexts.is_empty() {
            return Err(self.unusable("it has no contexts"));
        }
        Ok(content)
    }

    pub(super) fn context_name(&self, named: Option<&str>) -> Option<String> {
        named
            .or(self.content.as_ref()?.current_context.as_deref())
            .map(clean_name)
    }

    pub(super) fn is_missing(&self) -> bool {
        self.content.is_none()
    }

    /// The configuration of this context, or else of the current one.
    pub(super) fn select(&self, context: Option<String>) -> Result<Config, ConnectError> {
        let mut merged = self.with_contexts()?.clone();
        merged.current_context = context.or(merged.current_context);
        let own_proxy = proxy::of_cluster(&merged);
        let mut config =
            Config::try_from(merged).map_err(|error| self.unusable(&kubeconfig_fault(&error)))?;
        // A server with neither a scheme nor settings for TLS is plain HTTP, as of `kubectl proxy`.
        if config.root_cert.is_some() || config.accept_invalid_certs {
            config.cluster_url = with_scheme(config.cluster_url, "https");
        } else if config.cluster_url.scheme().is_none() {
            config.cluster_url = with_scheme(config.cluster_url, "http");
            config.auth_info = AuthInfo::default();
        }
        let server = &config.cluster_url;
        if !matches!(server.scheme_str(), Some("http" | "https"))
            || server.to_string().len() > LONGEST_SERVER
        {
            return Err(self.unusable("its server must be a URL such as https://example.com:443"));
        }
        if !token_fits_a_header(&config.auth_info) {
            return Err(self.unusable("its token has a line break or a control character in it"));
        }
        // kube would run its command, and could panic on what that prints.
        if matches!(&config.auth_info.auth_provider, Some(provider) if provider.name == "gcp") {
            return Err(
                self.unusable("kubectl has dropped the gcp auth-provider; use an exec plugin")
            );
        }
        if proxy::is_direct(server) {
            config.proxy_url = None;
        }
        let proxy = own_proxy.or(config.proxy_url);
        config.proxy_url = proxy.map(|proxy| with_scheme(proxy, "http"));
        Ok(config)
    }

    pub(super) fn missing(&self) -> ConnectError {
        ConnectError::NoKubeconfig(self.paths.clone())
    }

    fn unusable(&self, why: &str) -> ConnectError {
        ConnectError::BadKubeconfig {
            path: self.paths.clone(),
            why: why.to_owned(),
        }
    }
}

fn usual_paths() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list)
            .filter(|path| !path.as_os_str().is_empty())
            .collect(),
        None => vec![
            env::home_dir()
                .unwrap_or_default()
                .join(".kube")
                .join("config"),
        ],
    }
}

fn add_file(earlier: Content, path: &Path) -> Result<Content, String> {
    let bytes = fs::read(path).map_err(|error| error.to_string())?;
    // A byte order mark makes this UTF-16. kube's own `read_from` panics on half a character of that.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut next = Content::from_yaml(&text).map_err(|error| kubeconfig_fault(&error))?;
    let folder = path.parent().unwrap_or(path);
    for named in &mut next.clusters {
        tidy(&mut named.cluster, folder);
    }
    for named in &mut next.auth_infos {
        tidy(&mut named.auth_info, folder);
    }
    // kubectl writes an empty one, which must not hide that of a later file.
    next.current_context.take_if(|name| name.is_empty());
    earlier
        .merge(next)
        .map_err(|error| kubeconfig_fault(&error))
}

/// Reads a cluster or a user as kubectl does: an empty field is unset, base64 may be wrapped,
/// a pasted value may end in a newline, and a path starts at the file's folder.
fn tidy<T: Serialize + DeserializeOwned>(entry: &mut T, folder: &Path) {
    let Value::Object(mut fields) = json!(entry) else {
        return;
    };
    fields.retain(|_, value| value != "");
    let in_folder = |path: &str| json!(folder.join(path).to_string_lossy());
    for (name, value) in &mut fields {
        *value = match (name.as_str(), value.as_str()) {
            ("token", Some(token)) => json!(token.trim()),
            ("server", Some(server)) => json!(server.trim().trim_end_matches('/')),
            (
                "certificate-authority" | "client-certificate" | "client-key" | "tokenFile",
                Some(path),
            ) => in_folder(path),
            (name, Some(base64)) if name.ends_with("-data") => {
                json!(base64.replace(char::is_whitespace, ""))
            }
            _ => continue,
        };
    }
    // A bare command is looked for on the PATH.
    if let Some(Value::String(command)) = fields.get("exec").map(|exec| &exec["command"])
        && command.contains(std::path::is_separator)
    {
        fields["exec"]["command"] = in_folder(command);
    }
    if let Ok(tidied) = serde_json::from_value(fields.into()) {
        *entry = tidied;
    }
}

/// A server or a proxy may be just a host and a port.
fn with_scheme(address: Uri, usual: &str) -> Uri {
    match address.scheme() {
        Some(_) => address,
        None => format!("{usual}://{address}").parse().unwrap_or(address),
    }
}

/// kube panics on a token that does not.
fn token_fits_a_header(user: &AuthInfo) -> bool {
    let user = json!(user);
    [&user["token"], &user["auth-provider"]["config"]["id-token"]]
        .into_iter()
        .filter_map(Value::as_str)
        .all(|token| HeaderValue::from_str(token).is_ok())
}

fn kubeconfig_fault(error: &KubeconfigError) -> String {
    match error {
        // The parser's message quotes the file, credentials and all.
        KubeconfigError::Parse(error) => match error.location() {
            Some(place) => format!(
                "it is not a valid kubeconfig near line {}; look for a tab, a non-breaking space, a repeated key or text that is not YAML",
                place.line()
            ),
            None => "it is not a valid kubeconfig".to_owned(),
        },
        KubeconfigError::CurrentContextNotSet => {
            "it has no current-context, and --context is not set".to_owned()
        }
        KubeconfigError::LoadContext(name) => {
            format!("it has no context named {}", clean_name(name))
        }
        KubeconfigError::LoadClusterOfContext(name) => {
            format!("it has no cluster named {}", clean_name(name))
        }
        _ => clean(&with_causes(error)),
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(
        "no kubeconfig at {0}, and this is not a pod; pass --kubeconfig, set KUBECONFIG, or run `az aks get-credentials`"
    )]
    NoKubeconfig(String),
    #[error("kubeconfig {path} cannot be used: {why}; check it with `kubectl config view`")]
    BadKubeconfig { path: String, why: String },
    #[error("cannot log in to the cluster: {0}; check that `kubectl get --raw /readyz` works")]
    Login(String),
}
