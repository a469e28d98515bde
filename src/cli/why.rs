//! `joinkeeper why KIND/NAME`: the diagnosis, seen from one object.

use itertools::Itertools;

use super::args::Output;
use super::examine::{Examined, examine};
use super::exit::{Exit, Fatal};
use super::report::{self, print};
use super::{Args, setup, values};
use crate::diagnose::why::{Question, example};
use crate::model::text::{clean_name, prefixed};
use crate::model::{Details, Failure, Kind, Standing, Subject};

const MOST_NEAR: usize = 5;

pub async fn why(args: &Args, words: &[String], output: Output) -> Result<Exit, Fatal> {
    let (kind, name) = values::object(words).map_err(Fatal::Usage)?;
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
    let examined = examined?;
    if let Some(failure) = needed_read(&examined, kind) {
        return Err(Fatal::CouldNotCheck(format!(
            "{failure}; it takes the role {}",
            role_for(kind)
        )));
    }
    let diagnosis = examined.diagnosis();
    let pod = example(&diagnosis, &subject);
    let standing = match standing {
        Ok(Some(standing)) => standing,
        // Its pods say enough.
        _ if pod.is_some() => Standing::default(),
        Ok(None) => return Err(no_such(&subject, client.names_like(&subject).await)),
        Err(failure) => return Err(Fatal::CouldNotCheck(failure.to_string())),
    };
    let may_wait = kind.is_namespaced() && standing.phase.as_ref().is_none_or(|it| it == "Pending");
    let details = match (pod, examined.objects.pods.gap()) {
        (Some(pod), _) => client.details(pod).await,
        // It may be among those that were left out.
        (None, Some(gap)) if may_wait => return Err(Fatal::CouldNotCheck(gap.to_string())),
        (None, _) => Details::default(),
    };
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
    Fatal::Usage(match near.as_str() {
        "" if kind.is_namespaced() => format!(
            "there is no {subject}{place}, nor any other {kind}; name its namespace with -n"
        ),
        "" => format!("there is no {subject}, nor any other {kind}"),
        near => format!("there is no {subject}{place}; the nearest are {near}"),
    })
}
