//! `joinkeeper why KIND/NAME`: the diagnosis, seen from one object.

use itertools::Itertools;

use super::args::Output;
use super::examine::examine;
use super::exit::Fatal;
use super::report::conclusion::Conclusion;
use super::report::{self, print};
use super::{Args, setup, values};
use crate::diagnose::why::{Question, example};
use crate::model::text::{clean_name, prefixed};
use crate::model::{Details, Failure, Health, Kind, Listed, Objects, Standing, Subject};

const MOST_NEAR: usize = 5;

pub async fn why(args: &Args, words: &[String], output: Output) -> Result<Health, Fatal> {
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
    let (needed_read, names) = of_its_kind(&examined.objects, kind);
    if let Some(failure) = examined.outage().or(needed_read) {
        let remedy = match subject.namespace {
            _ if !failure.is_denial() => "check that `kubectl get --raw /readyz` works",
            Some(_) => "it takes the role view, in that namespace",
            None => "it takes the role joinkeeper-viewer",
        };
        return Err(Fatal::CouldNotCheck(format!("{failure}; {remedy}")));
    }
    let Conclusion {
        diagnosis,
        findings,
        unchecked,
        ..
    } = &Conclusion::new(&examined);
    let pod = example(diagnosis, &subject);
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
    let question = Question {
        diagnosis,
        findings,
        subject: &subject,
        standing: &standing,
        details: &details,
    };
    let why = question.answer().ok_or_else(|| no_such(&subject, names))?;
    print(&match output {
        Output::Json => report::why::json(&question, &why, unchecked),
        Output::Text | Output::Wide => report::why::text(&question, &why, output),
    })?;
    Ok(why.health())
}

/// The failure of the one read without which nothing can be said, and the names of Karpenter's objects that it gave.
fn of_its_kind(objects: &Objects, kind: Kind) -> (Option<&Failure>, Vec<String>) {
    fn names<T>(all: &Listed<T>, name: fn(&T) -> String) -> (Option<&Failure>, Vec<String>) {
        (all.failure.as_ref(), all.all().map(name).collect())
    }
    match kind {
        Kind::NodePool => names(&objects.pools, |it| it.name.clone()),
        Kind::NodeClaim => names(&objects.claims, |it| it.name.clone()),
        Kind::Node => names(&objects.nodes, |it| it.name.clone()),
        _ => (objects.pods.failure.as_ref(), Vec::new()),
    }
}

fn no_such(subject: &Subject, mut others: Vec<String>) -> Fatal {
    let Subject { kind, name, .. } = subject;
    others.sort_by_cached_key(|it| (!it.starts_with(name), strsim::levenshtein(it, name)));
    let mut near = others.iter().take(MOST_NEAR).map(|it| clean_name(it));
    let place = prefixed(" in namespace ", subject.namespace.as_ref());
    let hint = match near.join(", ").as_str() {
        "" if kind.is_namespaced() => format!(", nor any other {kind}; name its namespace with -n"),
        "" => format!(", nor any other {kind}"),
        near => format!("; the nearest are {near}"),
    };
    Fatal::Usage(format!("there is no {subject}{place}{hint}"))
}
