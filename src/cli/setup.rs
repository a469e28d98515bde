//! What each command makes of its arguments before it begins: the clients and the settings.

use std::time::Duration;

use super::args::Args;
use super::exit::Fatal;
use crate::azure::Azure;
use crate::k8s::{Client, Kubeconfig};
use crate::model::time::MINUTE;
use crate::model::{Mode, Settings, SharedSettings, Snapshot};

pub async fn connect(args: &Args) -> Result<(Client, Option<Azure>), Fatal> {
    connect_with(args, &Kubeconfig::read(args.kubeconfig.as_deref())?).await
}

pub async fn connect_with(
    args: &Args,
    kubeconfig: &Kubeconfig,
) -> Result<(Client, Option<Azure>), Fatal> {
    let azure = args.azure().map(Azure::new).transpose();
    let azure = azure.map_err(Fatal::Usage)?;
    // A request does not outlast the time between two passes.
    let deadline = args
        .recheck_interval
        .clamp(Duration::from_secs(2), Duration::from_secs(10));
    let client = crate::k8s::connect(kubeconfig, args.context.as_deref(), deadline).await?;
    Ok((client, azure))
}

/// The settings that `run` has recorded.
pub fn recorded(snapshot: &Snapshot) -> Option<&SharedSettings> {
    snapshot.target()?.state.settings.as_ref()
}

/// `recorded` gives the defaults that flags may override.
pub fn settings(
    args: &Args,
    mode: Mode,
    recorded: Option<&SharedSettings>,
) -> Result<Settings, Fatal> {
    let settings = args.settings(mode, recorded.cloned().unwrap_or_default());
    settings.shared.validate().map_err(Fatal::Usage)?;
    if args.overlap.is_some_and(|overlap| overlap < MINUTE * 20) {
        tracing::warn!(
            "--overlap is below 20m: a VM that is slow to boot may find its token expired"
        );
    }
    Ok(settings)
}
