//! The logins that are not left to kube: an exec plugin, and a `tokenFile`, whose last newline kube would send.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::Utc;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use kube::client::Body;
use kube::config::{AuthInfo, ExecConfig};
use tokio::sync::Mutex;
use tower::service_fn;

use super::plugin::{self, Credential};
use crate::model::text::clean;
use crate::model::time::Span;

/// A token is replaced this long before it expires, so that it does not expire on the way.
const MARGIN: Span = Span::seconds(10);

/// Each has the last that it gave.
pub enum Login {
    File(String, HeaderValue),
    Plugin(Box<ExecConfig>, Credential),
}

impl Login {
    /// `None` if all that remains in `user` is for kube to send. A certificate that a plugin prints goes there.
    pub async fn take_from(user: &mut AuthInfo) -> Result<Option<Self>, String> {
        let exec = user.exec.take();
        // As for kubectl, a file that exists wins over `token`, and any other login over a plugin.
        let wins = |path: &mut String| user.token.is_none() || Path::new(path).is_file();
        if let Some(path) = user.token_file.take_if(wins) {
            user.token = None;
            return read(&path).map(|header| Some(Self::File(path, header)));
        }
        let has_password = user.username.is_some() && user.password.is_some();
        let has_other = user.token.is_some() || user.auth_provider.is_some() || has_password;
        let (Some(exec), false) = (exec, has_other) else {
            return Ok(None);
        };
        let printed = plugin::run(&exec).await?;
        if let (Some(certificate), Some(key)) =
            (&printed.client_certificate_data, &printed.client_key_data)
        {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
            return Ok(None);
        }
        header_of(&printed)?;
        Ok(Some(Self::Plugin(Box::new(exec), printed)))
    }

    async fn header(&mut self) -> Result<HeaderValue, String> {
        match self {
            // Tokens are rotated. While the file is being replaced, the last one serves.
            Self::File(path, last) => {
                *last = read(path).unwrap_or(last.clone());
                Ok(last.clone())
            }
            Self::Plugin(exec, last) => {
                if last
                    .expiration_timestamp
                    .is_some_and(|end| end <= Utc::now() + MARGIN)
                {
                    *last = plugin::run(exec).await?;
                }
                header_of(last)
            }
        }
    }

    /// A client that sends through `inner`, with this login.
    pub fn around(self, inner: kube::Client) -> kube::Client {
        let namespace = inner.default_namespace().to_owned();
        // Requests take turns at the login, so that only one of them runs the plugin.
        let login = Arc::new(Mutex::new(self));
        let send = move |mut request: Request<Body>| {
            let (inner, login) = (inner.clone(), login.clone());
            async move {
                let header = login.lock().await.header().await;
                let header = header.map_err(|why| kube::Error::Service(why.into()))?;
                request.headers_mut().insert(AUTHORIZATION, header);
                inner.send(request).await
            }
        };
        kube::Client::new(service_fn(send), namespace)
    }
}

fn read(path: &str) -> Result<HeaderValue, String> {
    let text = fs::read_to_string(path).map_err(|error| error.to_string());
    text.and_then(|text| bearer(&text))
        .map_err(|why| clean(&format!("tokenFile {path} cannot be used: {why}")))
}

fn header_of(printed: &Credential) -> Result<HeaderValue, String> {
    bearer(printed.token.as_deref().unwrap_or_default())
        .map_err(|why| format!("the plugin's token cannot be used: {why}"))
}

/// The header for a token that may have white space around it.
fn bearer(text: &str) -> Result<HeaderValue, String> {
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() {
        return Err("it is empty".to_owned());
    }
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| "it must hold one token, on one line")?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::time::{HOUR, stamp};

    /// A user whose plugin prints `status`, with the number of its run in place of `RUN`.
    fn user(status: &Value) -> AuthInfo {
        let script = r#"echo >>"$RUNS"; printf %s "$0" | sed "s/RUN/$(grep -c '' "$RUNS")/""#;
        let runs = harness::process::scratch().join("runs");
        let exec = json!({
            "command": "sh",
            "args": ["-c", script, json!({"status": status}).to_string()],
            "env": [{"name": "RUNS", "value": runs}],
        });
        serde_json::from_value(json!({"exec": exec})).unwrap()
    }

    #[tokio::test]
    async fn a_plugin_runs_again_only_when_its_token_expires() {
        let now = Utc::now();
        for (expires, expected) in [
            (None, "Bearer run-1"),
            (Some(now + HOUR), "Bearer run-1"),
            (Some(now), "Bearer run-2"),
        ] {
            let status = json!({"token": "run-RUN\n", "expirationTimestamp": expires.map(stamp)});
            let plugin = Login::take_from(&mut user(&status)).await;
            let header = plugin.unwrap().unwrap().header().await.unwrap();
            assert_eq!(header, expected, "{expires:?}");
        }
    }

    #[tokio::test]
    async fn a_token_that_no_header_can_hold_is_refused_and_not_quoted() {
        for (status, why) in [
            (json!({"token": "very-secret\nmore"}), "on one line"),
            (json!({}), "it is empty"),
        ] {
            let plugin = Login::take_from(&mut user(&status)).await;
            let error = plugin.err().unwrap();
            assert!(error.contains(why) && !error.contains("secret"), "{error}");
        }
    }

    #[tokio::test]
    async fn a_token_in_the_kubeconfig_wins_over_a_plugin() {
        let mut user = user(&json!({"token": "printed"}));
        user.token = Some("written".into());
        assert!(Login::take_from(&mut user).await.unwrap().is_none());
    }
}
