//! The screen of `joinkeeper status`: the verdict first, and the next step last.

use itertools::{Itertools, chain};

use super::conclusion::Conclusion;
use super::screen::{Screen, or_dash};
use super::tokens;
use crate::cli::args::Output;
use crate::diagnose::Diagnosis;
use crate::diagnose::rows::{PoolRow, WaitingRow};
use crate::model::text::{a_few, count, prefixed};
use crate::model::time::{brief, relative, stamp};
use crate::model::{Finding, Health, Holds, Limit, OperatorPod, Reason};

const MOST_ROWS: usize = 8;

pub fn text(conclusion: &Conclusion, output: Output) -> String {
    let Conclusion {
        examined,
        facts,
        diagnosis,
        findings,
        ..
    } = conclusion;
    let most_rows = if output == Output::Wide {
        usize::MAX
    } else {
        MOST_ROWS
    };
    let mut screen = Screen::default();
    screen.headline(Health::of(findings), &conclusion.headline);
    screen.line(&format!(
        "Cluster {}{}{}, at {}, by joinkeeper {}",
        examined.reconciler.cluster.client.name,
        prefixed(", Kubernetes ", diagnosis.kubernetes_version()),
        prefixed(", Karpenter ", diagnosis.provider_version()),
        stamp(facts.now),
        env!("CARGO_PKG_VERSION")
    ));
    if let Some(location) = &examined.found_at {
        screen.paragraph(&location.to_string());
    }
    screen.findings(findings);
    waiting(&mut screen, diagnosis, most_rows);
    let is_quiet = output != Output::Wide && findings.is_empty() && diagnosis.waiting.is_empty();
    pools(&mut screen, diagnosis, most_rows, is_quiet);
    let about_the_token = Reason::RestartBlocked..=Reason::NoUsableToken;
    let is_at_fault = |it: &Finding| {
        about_the_token.contains(&it.reason)
            || [Reason::KarpenterStale, Reason::TokenExpiring].contains(&it.reason)
    };
    if output == Output::Wide || (findings.iter().any(is_at_fault) && facts.snapshot.tokens.is_ok())
    {
        tokens::tables(&mut screen, facts);
    }
    let lines = chain(token_line(conclusion), operator_line(conclusion)).collect_vec();
    if !lines.is_empty() {
        screen.line("");
        screen.paragraph(&lines.join("\n"));
    }
    screen.section("Not checked", conclusion.unchecked.clone());
    screen.heading(&conclusion.last_line());
    screen.finish()
}

fn waiting(screen: &mut Screen, diagnosis: &Diagnosis, most: usize) {
    let row = |it: WaitingRow| {
        [
            format!("{}/{}", it.namespace, it.workload),
            it.pods.to_string(),
            brief(diagnosis.now - it.since),
            or_dash(it.step),
            it.why,
        ]
    };
    screen.table(
        "Waiting pods (a node's steps are karpenter, nodepool, launch, join and node)",
        ["WORKLOAD", "PODS", "FOR", "STEP", "WHY"],
        diagnosis.waiting_rows().into_iter().take(most).map(row),
    );
    if let Some(rest @ [_, ..]) = diagnosis.waiting.get(most..) {
        let pods = count(rest.iter().map(|it| it.pods.len()).sum(), "more pod");
        screen.item(&format!("and {pods}, which -o wide lists"));
    }
}

/// A cluster that `is_quiet` fits a few lines, however many pools it has.
fn pools(screen: &mut Screen, diagnosis: &Diagnosis, most: usize, is_quiet: bool) {
    let mut rows = diagnosis.pool_rows();
    if is_quiet && rows.len() > 2 && rows.iter().all(|it| it.usable) {
        let names = a_few(rows.iter().map(|it| &it.name));
        let nodes = count(rows.iter().map(|it| it.ready_nodes).sum(), "ready node");
        let line = format!("{names} are usable, with {nodes}; -o wide lists them");
        return screen.section("NodePools", [line]);
    }
    let limit = |it: &Limit| format!("{} {}/{}", it.resource, it.used, it.allowed);
    let row = |it: &PoolRow| {
        let limits = it.limits.iter().map(limit).join(", ");
        [
            it.name.clone(),
            format!("{}/{}", it.ready_nodes, it.nodes),
            if limits.is_empty() {
                "none".to_owned()
            } else {
                limits
            },
            or_dash(it.last_join.map(|at| relative(at, diagnosis.now))),
            it.state.clone(),
        ]
    };
    rows.sort_by_key(|it| (it.usable, it.state == "usable"));
    let header = ["NAME", "READY", "LIMITS", "LAST JOIN", "STATE"];
    screen.table("NodePools", header, rows.iter().take(most).map(row));
    if let Some(rest @ [_, ..]) = rows.get(most..) {
        let pools = count(rest.len(), "more NodePool");
        screen.item(&format!("and {pools}, which -o wide lists"));
    }
}

/// A token that works takes one line.
fn token_line(conclusion: &Conclusion) -> Option<String> {
    let Holds::Working(ids) = conclusion.diagnosis.holds() else {
        return None;
    };
    let facts = &conclusion.facts;
    let when = |time| relative(time, facts.now);
    let expires = facts.first_expiry(&facts.held).map(when);
    let joined = facts.audit.last_join(facts).map(when);
    Some(format!(
        "Token: Karpenter holds {}, which works{}{}.",
        ids.join(" or "),
        prefixed(" and expires ", expires),
        prefixed(". A node last joined with it ", joined)
    ))
}

fn operator_line(conclusion: &Conclusion) -> Option<String> {
    let pods = conclusion.facts.lookups.operator_pods.iter().flatten();
    let state = |pod: &OperatorPod| {
        let readiness = if pod.ready { "ready" } else { "not ready" };
        let state = pod.trouble.as_deref().unwrap_or(readiness);
        let half = if pod.keeps { "keeper" } else { "diagnosis" };
        format!("{half}{} {state}", prefixed(" ", pod.version.as_ref()))
    };
    let alike = pods.map(state).dedup_with_count();
    let words = a_few(alike.map(|(number, state)| format!("{state} ({})", count(number, "pod"))));
    (!words.is_empty()).then(|| format!("Operator: {words}."))
}
