//! `joinkeeper status --all-contexts`: `status` for each context of the kubeconfig, side by side.

use futures::{StreamExt, stream};
use tokio::time::timeout;

use super::Args;
use super::args::Output;
use super::exit::{Exit, Fatal};
use super::report::conclusion::Conclusion;
use super::report::fleet::{Row, health};
use super::report::json::StatusReport;
use super::report::{self, print};
use super::status::look;
use crate::k8s::Kubeconfig;
use crate::model::time::brief;

/// Each cluster takes several connections, and macOS allows a process 256 open files.
const AT_ONCE: usize = 16;

pub async fn status(args: &Args, output: Output) -> Result<Exit, Fatal> {
    args.check_no_cluster_is_named().map_err(Fatal::Usage)?;
    args.check_shared_flags().map_err(Fatal::Usage)?;
    let kubeconfig = Kubeconfig::read(args.kubeconfig.as_deref())?;
    let contexts = kubeconfig.contexts().map_err(Fatal::from);
    if let (Err(fatal @ Fatal::CouldNotCheck(_)), Output::Json) = (&contexts, output) {
        print(&report::json(&[StatusReport::unreachable(
            &fatal.finding(),
        )]))?;
    }
    let mut rows: Vec<Row> = stream::iter(contexts?)
        .map(|context| row(args, &kubeconfig, context))
        .buffer_unordered(AT_ONCE)
        .collect()
        .await;
    rows.sort_by(|one, other| one.context.cmp(&other.context));
    let exit = health(&rows).into();
    print(&match output {
        Output::Text | Output::Wide => report::fleet::text(&rows),
        Output::Json => report::json(&rows),
    })?;
    Ok(exit)
}

/// Whatever would end `status` for this context is the finding of its row.
async fn row(args: &Args, kubeconfig: &Kubeconfig, context: String) -> Row {
    let args = args.for_context(&context);
    // Each request has a deadline, but an exec plugin has none.
    let patience = args.timeout.to_std().unwrap_or_default();
    let fatal = match timeout(patience, look(&args, kubeconfig)).await {
        Ok(Ok(examined)) => return Row::new(context, &args, &Conclusion::new(&examined)),
        Ok(Err(fatal)) => fatal,
        Err(_) => Fatal::CouldNotCheck(format!(
            "logging in and reading took more than {}, which is --timeout",
            brief(args.timeout)
        )),
    };
    Row::unreachable(context, &args, &fatal.finding())
}
