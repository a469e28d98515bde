//! Runs an exec plugin, such as kubelogin.
//!
//! kube's own runs the plugin three times for one login, and panics on a token that ends in a newline.

use std::process::Stdio;

use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use crate::model::text::clean;
use crate::model::time::Time;

#[derive(Deserialize)]
struct ExecCredential {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    pub token: Option<String>,
    pub expiration_timestamp: Option<Time>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
}

/// An error never quotes the plugin's standard output, which may be a credential.
pub async fn run(exec: &ExecConfig) -> Result<Credential, String> {
    let failed = |what: String| clean(&format!("the kubeconfig's exec plugin {what}"));
    let program = exec.command.as_deref().unwrap_or_default();
    let interactive = exec.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut request = json!({
        "apiVersion": exec.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": interactive},
    });
    if let Some(cluster) = &exec.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = exec.env.iter().flatten();
    let mut command = Command::new(program);
    command
        .args(exec.args.iter().flatten())
        .envs(variables.filter_map(|variable| variable.get("name").zip(variable.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdout(Stdio::piped());
    if !interactive {
        command.stdin(Stdio::null()).stderr(Stdio::piped());
    }
    // tokio's `output` would capture stderr, and so hide a prompt.
    let output = async { command.spawn()?.wait_with_output().await };
    let output = output.await.map_err(|cause| {
        failed(format!(
            "did not start ({cause}); for AKS, install kubelogin"
        ))
    })?;
    if !output.status.success() {
        let words = String::from_utf8_lossy(&output.stderr);
        return Err(failed(format!("failed ({}) {words}", output.status)));
    }
    serde_saphyr::from_slice::<ExecCredential>(&output.stdout)
        .map(|printed| printed.status)
        .map_err(|_| failed("did not print an ExecCredential".to_owned()))
}
