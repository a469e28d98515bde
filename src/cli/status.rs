//! `joinkeeper status`: can new nodes join, for a person or a program.

use super::args::Output;
use super::examine::{Examined, examine};
use super::exit::{Exit, Fatal};
use super::report::conclusion::Conclusion;
use super::report::json::StatusReport;
use super::report::{self, print};
use super::{Args, setup};
use crate::k8s::Kubeconfig;

pub async fn status(args: &Args, output: Output) -> Result<Exit, Fatal> {
    let kubeconfig = Kubeconfig::read(args.kubeconfig.as_deref())?;
    let examined = match look(args, &kubeconfig).await {
        Ok(examined) => examined,
        Err(fatal) => return without_a_cluster(fatal, output),
    };
    let conclusion = Conclusion::new(&examined);
    print(&match output {
        Output::Json => report::json(&StatusReport::new(&conclusion)),
        Output::Text | Output::Wide => report::status::text(&conclusion, output),
    })?;
    Ok(conclusion.health(args).into())
}

pub async fn look(args: &Args, kubeconfig: &Kubeconfig) -> Result<Examined, Fatal> {
    let (client, azure) = setup::connect_with(args, kubeconfig).await?;
    examine(args, &client, azure, None).await
}

/// A program that asked for JSON gets JSON of the usual shape, even when there is no cluster to ask.
fn without_a_cluster(fatal: Fatal, output: Output) -> Result<Exit, Fatal> {
    let is_unreachable = matches!(fatal, Fatal::Unreachable(_));
    if output == Output::Json && fatal.exit() == Exit::CouldNotCheck {
        print(&report::json(&StatusReport::unreachable(&fatal.finding())))?;
    } else if is_unreachable {
        print(&report::status::unreachable(&fatal.finding()))?;
    }
    if is_unreachable {
        Ok(fatal.exit())
    } else {
        Err(fatal)
    }
}
