//! Chooses the proxy as kubectl does.
//!
//! kube applies `NO_PROXY` to a cluster's own `proxy-url` too, takes a domain in it for that one host, and sends
//! loopback through `HTTPS_PROXY`.

use std::env;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::Kubeconfig;

/// No proxy is used for these, whatever `NO_PROXY` says.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// The `proxy-url` of the current context's cluster.
pub fn of_cluster(kubeconfig: &Kubeconfig) -> Option<Uri> {
    let current = kubeconfig.current_context.as_ref()?;
    let mut contexts = kubeconfig.contexts.iter();
    let context = contexts.find(|named| named.name == *current)?;
    let name = &context.context.as_ref()?.cluster;
    let mut clusters = kubeconfig.clusters.iter();
    let cluster = clusters.find(|named| named.name == *name)?;
    cluster.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok()
}

/// Whether this server is reached without `HTTPS_PROXY`.
pub fn is_direct(server: &Uri) -> bool {
    let mut lists = ["NO_PROXY", "no_proxy"].into_iter().flat_map(env::var);
    let no_proxy = lists.find(|list| !list.is_empty()).unwrap_or_default();
    is_listed(server, LOOPBACK) || is_listed(server, &no_proxy)
}

fn is_listed(server: &Uri, list: &str) -> bool {
    // Only the list matters here, but a matcher needs some proxy to answer with.
    let matcher = Matcher::builder().all("proxy").no(list).build();
    matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_in_no_proxy_covers_its_subdomains_and_no_other_name() {
        let server = Uri::from_static("https://aks.hcp.eastus.azmk8s.io:443");
        for (no_proxy, listed) in [
            ("azmk8s.io", true),
            ("example.com, .AZMK8S.io", true),
            ("k8s.io", false),
            ("", false),
        ] {
            assert_eq!(is_listed(&server, no_proxy), listed, "{no_proxy}");
        }
    }

    #[test]
    fn loopback_is_known_by_name_and_by_address() {
        for (host, loopback) in [
            ("localhost", true),
            ("127.0.0.2", true),
            ("[::1]", true),
            ("10.0.0.1", false),
            ("localhost.example.com", false),
        ] {
            let server = format!("https://{host}:6443").parse().unwrap();
            assert_eq!(is_listed(&server, LOOPBACK), loopback, "{host}");
        }
    }
}
