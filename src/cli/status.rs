//! `joinkeeper status`: can new nodes join, for a person or a program.

use super::args::{Command, Output};
use super::examine::{Examined, examine};
use super::exit::{Exit, Fatal};
use super::report::conclusion::Conclusion;
use super::report::json::StatusReport;
use super::report::{self, print};
use super::{Args, setup};
use crate::k8s::Kubeconfig;
use crate::model::{Effect, Finding, Part, Problem, Reason};

pub async fn status(args: &Args, output: Output) -> Result<Exit, Fatal> {
    let examined = match look(args, &Kubeconfig::read(args.kubeconfig.as_deref())?).await? {
        Ok(examined) => examined,
        Err(finding) => {
            print(&match output {
                Output::Json => report::json(&StatusReport::unreachable(&finding)),
                Output::Text | Output::Wide => report::status::unreachable(&finding),
            })?;
            return Ok(Exit::CouldNotCheck);
        }
    };
    let conclusion = Conclusion::new(&examined);
    print(&match output {
        Output::Json => report::json(&StatusReport::new(&conclusion)),
        Output::Text | Output::Wide => report::status::text(&conclusion, output),
    })?;
    Ok(conclusion.health(args).into())
}

/// The inner error is the finding for a cluster that could not be asked at all.
pub async fn look(
    args: &Args,
    kubeconfig: &Kubeconfig,
) -> Result<Result<Examined, Finding>, Fatal> {
    let (client, azure) = setup::connect_with(args, kubeconfig).await?;
    let mut looked = examine(args, &client, azure, None).await?;
    if let Ok(examined) = &mut looked {
        let is_karpenter_s =
            |it: &Finding| it.effect != Effect::None && !it.reason.comes_from(Part::Keeper);
        if examined
            .findings(&examined.diagnosis())
            .iter()
            .any(is_karpenter_s)
        {
            examined.read_karpenter_s_log().await;
        }
    }
    Ok(looked)
}

/// The finding for an error that came before any request.
pub fn no_connection(why: &str) -> Finding {
    Problem::new(why, "Check that kubectl can reach the cluster.").found_as(Reason::ApiUnavailable)
}

/// A program that asked for JSON gets JSON of the usual shape, even when there is no cluster to ask.
pub fn unreachable_json(command: &Command, why: &str) -> Option<String> {
    let Command::Status {
        output: Output::Json,
        all_contexts,
        ..
    } = *command
    else {
        return None;
    };
    let status = StatusReport::unreachable(&no_connection(why));
    Some(if all_contexts {
        report::json(&[status])
    } else {
        report::json(&status)
    })
}
