//! `joinkeeper status`: can new nodes join, in one cluster or in each context of the kubeconfig?

use futures::{StreamExt, stream};
use tokio::time::timeout;

use super::args::Output;
use super::examine::{Examined, examine};
use super::exit::Fatal;
use super::report::conclusion::Conclusion;
use super::report::fleet::{Row, health};
use super::report::json::StatusReport;
use super::report::{self, print};
use super::{Args, setup};
use crate::k8s::Kubeconfig;
use crate::model::Health;

/// Each cluster takes several connections, and macOS allows a process 256 open files.
const AT_ONCE: usize = 16;

pub async fn status(args: &Args, output: Output, all_contexts: bool) -> Result<Health, Fatal> {
    let kubeconfig = Kubeconfig::read(args.kubeconfig.as_deref())?;
    let outcome = if all_contexts {
        of_all(args, &kubeconfig, output).await
    } else {
        of_one(args, &kubeconfig, output).await
    };
    // A program that asked for JSON gets JSON of the usual shape, even when there is no cluster to ask.
    if let (Err(Fatal::CouldNotCheck(why)), Output::Json) = (&outcome, output) {
        let only = StatusReport::without_a_cluster(why);
        print(&if all_contexts {
            report::json(&[only])
        } else {
            report::json(&only)
        })?;
    }
    outcome
}

async fn of_one(args: &Args, kubeconfig: &Kubeconfig, output: Output) -> Result<Health, Fatal> {
    let examined = look(args, kubeconfig).await?;
    let conclusion = Conclusion::new(&examined);
    print(&match output {
        Output::Json => report::json(&StatusReport::new(&conclusion)),
        Output::Text | Output::Wide => report::status::text(&conclusion, output),
    })?;
    Ok(conclusion.health(args))
}

async fn of_all(args: &Args, kubeconfig: &Kubeconfig, output: Output) -> Result<Health, Fatal> {
    args.check_no_cluster_is_named().map_err(Fatal::Usage)?;
    let mut rows: Vec<Row> = stream::iter(kubeconfig.contexts()?)
        .map(|context| row(args, kubeconfig, context))
        .buffer_unordered(AT_ONCE)
        .collect()
        .await;
    rows.sort_by(|one, other| one.context.cmp(&other.context));
    print(&match output {
        Output::Json => report::json(&rows),
        Output::Text | Output::Wide => report::fleet::text(&rows, args),
    })?;
    Ok(health(&rows))
}

/// Whatever would end `status` for this context is the finding of its row.
async fn row(args: &Args, kubeconfig: &Kubeconfig, context: String) -> Row {
    let args = args.for_context(&context);
    // Each request has a deadline, but an exec plugin has none.
    let why = match timeout(args.timeout, look(&args, kubeconfig)).await {
        Ok(Ok(examined)) => return Row::new(context, &args, &Conclusion::new(&examined)),
        Ok(Err(fatal)) => fatal.to_string(),
        Err(_) => format!(
            "logging in and reading took more than {}, which is --timeout",
            humantime::format_duration(args.timeout)
        ),
    };
    Row::without_a_cluster(context, &why)
}

async fn look(args: &Args, kubeconfig: &Kubeconfig) -> Result<Examined, Fatal> {
    let (client, azure) = setup::connect_with(args, kubeconfig).await?;
    examine(args, &client, azure, None).await
}
