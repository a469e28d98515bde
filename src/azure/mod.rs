//! Reads the managed cluster from Azure Resource Manager (ARM). This is optional, and nothing waits for it.
//!
//! No other module names an Azure crate. Only the SDK's credentials and a few of its models are used: its client
//! pins a retired API version, and rejects some real replies.

mod credential;
mod reply;
mod resource_id;
mod transport;

use std::time::Duration;

use reqwest::Url;

use crate::model::text::{REDACTED, quoted};
use crate::model::time::Time;
use crate::model::{AzureFailure, ManagedCluster};
use credential::Credential;
use transport::{Transport, failure};

pub use credential::CredentialKind;
pub use resource_id::ClusterId;

/// The longest pause after a failure, whatever `Retry-After` asks for.
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

#[derive(Clone, Debug)]
pub struct AzureSettings {
    pub cluster: ClusterId,
    pub credential: CredentialKind,
    pub endpoint: Url,
    pub api_version: String,
    pub poll_interval: Duration,
}

/// One cluster's poller.
pub struct Azure {
    /// Polls that have failed in a row.
    failures: u32,
    /// The pause that the last reply asked for.
    asked: Option<Duration>,
    settings: AzureSettings,
    transport: Transport,
    credential: Credential,
}

impl Azure {
    /// Fails on settings that can never work. Nothing is sent yet.
    pub fn new(settings: AzureSettings) -> Result<Self, String> {
        let transport = Transport::https()?;
        let credential = Credential::new(
            settings.credential,
            &settings.endpoint,
            settings.cluster.subscription(),
            &transport,
        )?;

        Ok(Self {
            settings,
            transport,
            credential,
            failures: 0,
            asked: None,
        })
    }

    /// How long to wait before the next poll.
    pub fn next_pause(&self) -> Duration {
        let asked = if self.failures > 0 { self.asked } else { None };
        let jitter = rand::random_range(1.0..1.2);
        pause(self.settings.poll_interval, self.failures, asked).mul_f64(jitter)
    }

    pub async fn poll(&mut self, now: Time) -> Result<ManagedCluster, AzureFailure> {
        let interval = self.settings.poll_interval;
        let deadline = interval.clamp(Duration::from_secs(5), Duration::from_secs(20));
        let late = format!("no answer within {} s", deadline.as_secs());
        let outcome = tokio::time::timeout(deadline, self.get(now)).await;
        let latest = self.transport.take_latest();
        let outage = outcome.is_err() || latest.outage;
        let outcome = outcome.unwrap_or(Err(failure(&late, REACH)));
        self.failures = match outcome {
            Ok(_) => 0,
            Err(_) => self.failures.saturating_add(1),
        };
        self.asked = latest.retry_after;
        outcome.map_err(|failure| AzureFailure { outage, ..failure })
    }

    async fn get(&mut self, now: Time) -> Result<ManagedCluster, AzureFailure> {
        let cluster = &self.settings.cluster;
        let mut url = self.settings.endpoint.clone();
        url.set_path(cluster.path());
        url.query_pairs_mut()
            .append_pair("api-version", &self.settings.api_version);
        let bearer = self.credential.bearer().await?;
        let reply = self.transport.get(url, &bearer).await;
        let (status, body) = reply.map_err(|why| failure(&why, REACH))?;
        if status == 200 {
            let remedy = "Check --azure-endpoint, and any proxy on the way to it.";
            let mut found = reply::managed_cluster(&body, now)
                .ok_or_else(|| failure("the reply does not describe a managed cluster", remedy))?;
            found.facts.name = cluster.name();
            return Ok(found);
        }
        if status == 401 {
            self.credential.forget();
        }
        let remedy = match status {
            401 => "Check that the identity is of the cluster's tenant, and that --azure-endpoint and AZURE_AUTHORITY_HOST are of one cloud.".to_owned(),
            403 => format!(
                "Grant the identity the role Reader on the cluster:\n  az role assignment create --role Reader --assignee CLIENT_ID --scope {}",
                quoted(cluster.path())
            ),
            404 => "Check --azure-cluster-id against `az aks show --query id`.".to_owned(),
            400 => "Check --azure-cluster-id and --azure-api-version; a sovereign cloud may need an older version.".to_owned(),
            429 => "joinkeeper waits as long as Azure asks. If this lasts, raise --azure-poll-interval.".to_owned(),
            300..400 => "joinkeeper follows no redirect. Set --azure-endpoint to Resource Manager itself.".to_owned(),
            _ => "joinkeeper tries again by itself. If this lasts, see Azure's service health.".to_owned(),
        };
        let why = reply::error(&body).replace(&bearer, REDACTED);
        Err(failure(&format!("HTTP {status} {why}"), &remedy))
    }
}

const REACH: &str = "Check that Entra and --azure-endpoint can be reached from here: DNS, firewall, HTTPS_PROXY and SSL_CERT_FILE.";

/// By hand, because `backon` cannot take a `Retry-After`.
fn pause(interval: Duration, failures: u32, asked: Option<Duration>) -> Duration {
    let backoff = interval.saturating_mul(1 << failures.saturating_sub(1).min(16));
    let wanted = backoff.max(asked.unwrap_or_default());
    wanted.min(LONGEST_PAUSE).max(interval)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_and_obeys_retry_after_up_to_the_cap() {
        let minutes = |failures, asked: Option<u64>| {
            pause(
                Duration::from_mins(1),
                failures,
                asked.map(Duration::from_mins),
            )
            .as_secs()
                / 60
        };
        assert_eq!(
            [0, 1, 2, 3, 4, 5, u32::MAX].map(|failures| minutes(failures, None)),
            [1, 1, 2, 4, 8, 10, 10]
        );
        assert_eq!(
            [0, 7, 9999].map(|asked| minutes(1, Some(asked))),
            [1, 7, 10]
        );
    }
}
