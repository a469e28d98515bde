//! `joinkeeper why KIND/NAME`: the diagnosis, seen from one object.

use itertools::Itertools;

use super::args::Output;
use super::examine::{Examined, examine};
use super::exit::{Exit, Fatal};
use super::report::{self, print};
use super::{Args, setup, values};
use crate::diagnose::why::{Question, example};
use crate::k8s::Client;
use crate::model::text::{clean_name, prefixed};
use crate::model::{Details, Failure, Kind, PendingPod, Standing, Subject};

const MOST_NEAR: usize = 5;

pub async fn why(args: &Args, words: &[String], output: Output) -> Result<Exit, Fatal> {
    let (kind, name) = values::object(words).map_err(Fatal::usage)?;
    let (client, azure) = setup::connect(args).await?;
    let namespace = args
        .object_namespace
        .as_deref()
        .unwrap_or(client.default_namespace());
    let subject = Subject {
        kind,
        name,
        namespace: kind.is_namespaced().then(|| namespace.to_owned()),
    };
    let standing = async {
        if kind.is_namespaced() {
            client.standing(&subject).await
        } else {
            Ok(Some(Standing::default()))
        }
    };
    let (examined, standing) = futures::join!(
        examine(args, &client, azure, subject.namespace.as_deref()),
        standing
    );
    let mut examined =
        examined?.map_err(|finding| Fatal::could_not_check(finding.problem.message))?;
    if let Some(failure) = needed_read(&examined, kind) {
        return Err(Fatal::could_not_check(format!(
            "{failure}; it takes the role {}",
            role_for(kind)
        )));
    }
    let pod = example(&examined.diagnosis(), &subject).cloned();
    let standing = match standing {
        Ok(Some(standing)) => standing,
        // Its pods say enough.
        _ if pod.is_some() => Standing::default(),
        Ok(None) => return Err(no_such(&subject, client.names_like(&subject).await)),
        Err(failure) => return Err(Fatal::could_not_check(failure.to_string())),
    };
    let details = read_details(&client, &mut examined, &subject, pod.as_ref()).await;
    let diagnosis = examined.diagnosis();
    let findings = &examined.findings(&diagnosis);
    let question = Question {
        diagnosis: &diagnosis,
        findings,
        subject: &subject,
        standing: &standing,
        details: &details,
    };
    let why = question
        .answer()
        .ok_or_else(|| no_such(&subject, names_in(&examined, kind)))?;
    print(&match output {
        Output::Json => report::why::json(&question, &why, &examined),
        Output::Text | Output::Wide => report::why::text(&question, &why, output),
    })?;
    Ok(if why.held_up {
        Exit::Unhealthy
    } else {
        Exit::Healthy
    })
}

async fn read_details(
    client: &Client,
    examined: &mut Examined,
    subject: &Subject,
    pod: Option<&PendingPod>,
) -> Details {
    match pod {
        Some(pod) => futures::join!(client.details(pod), examined.read_karpenter_s_log()).0,
        None if subject.kind.is_namespaced() => Details::default(),
        None => {
            examined.read_karpenter_s_log().await;
            Details::default()
        }
    }
}

/// The failure of the one read without which nothing can be said.
fn needed_read(examined: &Examined, kind: Kind) -> Option<&Failure> {
    let objects = &examined.objects;
    match kind {
        Kind::NodePool => objects.pools.failure.as_ref(),
        Kind::NodeClaim => objects.claims.failure.as_ref(),
        Kind::Node => objects.nodes.failure.as_ref(),
        _ => objects.pods.failure.as_ref(),
    }
}

fn role_for(kind: Kind) -> &'static str {
    if kind.is_namespaced() {
        "view, in that namespace"
    } else {
        "joinkeeper-viewer"
    }
}

fn names_in(examined: &Examined, kind: Kind) -> Vec<String> {
    let objects = &examined.objects;
    match kind {
        Kind::NodePool => objects.pools.all().map(|it| it.name.clone()).collect(),
        Kind::NodeClaim => objects.claims.all().map(|it| it.name.clone()).collect(),
        _ => objects.nodes.all().map(|it| it.name.clone()).collect(),
    }
}

fn no_such(subject: &Subject, others: Vec<String>) -> Fatal {
    let distance = |other: &String| {
        (
            !other.starts_with(&subject.name),
            strsim::levenshtein(other, &subject.name),
        )
    };
    let near = others
        .into_iter()
        .sorted_by_key(distance)
        .take(MOST_NEAR)
        .map(|name| clean_name(&name))
        .join(", ");
    let place = prefixed(" in namespace ", subject.namespace.as_ref());
    let kind = subject.kind;
    Fatal::usage(match near.as_str() {
        "" if kind.is_namespaced() => format!(
            "there is no {subject}{place}, nor any other {kind}; name its namespace with -n"
        ),
        "" => format!("there is no {subject}, nor any other {kind}"),
        near => format!("there is no {subject}{place}; the nearest are {near}"),
    })
}
