//! Finds the cluster as kubectl does, and builds the clients.

use std::time::Duration;

use http::header::{HeaderValue, USER_AGENT};
use kube::Config;
use kube::config::AuthInfo;

use super::client::{Client, describe};
use super::clock::Clock;
use super::kubeconfig::{ConnectError, Kubeconfig};
use super::login::Login;
use super::replies::checked;
use crate::model::text::{host_of, prefixed};

/// `deadline` is for each request. Logging in has none, since an exec plugin may be waiting for a person.
pub async fn connect(
    kubeconfig: &Kubeconfig,
    context: Option<&str>,
    deadline: Duration,
) -> Result<Client, ConnectError> {
    let in_cluster = kubeconfig.is_missing() && context.is_none();
    let mut config = if in_cluster {
        Config::incluster().map_err(|_| kubeconfig.missing())?
    } else {
        kubeconfig.select(context.map(str::to_owned))?
    };
    let login = Login::take_from(&mut config.auth_info).await;
    let login = login.map_err(ConnectError::Login)?;
    // kube's own retry repeats a POST, and can hold one call for minutes.
    config.default_retry = false;
    config.connect_timeout = Some(deadline);
    let agent = HeaderValue::from_static(concat!("joinkeeper/", env!("CARGO_PKG_VERSION")));
    config.headers.push((USER_AGENT, agent));
    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();

    let clock = Clock::default();
    let host = host_of(&config.cluster_url.to_string()).unwrap_or_default();
    let server = host + &prefixed(":", config.cluster_url.port_u16());
    let kube = match login {
        Some(login) => login.around(build(config).await?),
        None => build(config).await?,
    };
    Ok(Client {
        kube: checked(kube, clock.clone(), deadline),
        anonymous: checked(build(anonymous).await?, clock.clone(), deadline),
        clock,
        deadline,
        name: kubeconfig.context_name(context).unwrap_or(server.clone()),
        server,
        in_cluster,
    })
}

/// On a thread of its own: kube blocks while it reads certificates, and a panic of its must not end `--all-contexts`.
async fn build(config: Config) -> Result<kube::Client, ConnectError> {
    let build = || kube::Client::try_from(config).map_err(|error| describe(&error));
    tokio::task::spawn_blocking(build)
        .await
        .unwrap_or_else(|_| Err("the credentials cannot be used".to_owned()))
        .map_err(ConnectError::Login)
}
