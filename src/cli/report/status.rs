//! The screen of `joinkeeper status`: the verdict first, and the next step last.

use itertools::Itertools;

use super::conclusion::Conclusion;
use super::{Screen, tokens};
use crate::cli::args::Output;
use crate::diagnose::Diagnosis;
use crate::diagnose::rows::{PoolRow, WaitingRow};
use crate::diagnose::verdict::COULD_NOT_CHECK;
use crate::model::text::{a_few, count, prefixed};
use crate::model::time::{brief, relative, stamp};
use crate::model::{Finding, Health, Holds, OperatorPod, Reason};

const MOST_ROWS: usize = 8;
const MOST_OPERATOR_PODS: usize = 4;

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
    screen.headline(Health::of(findings), &conclusion.headline());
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
    // A healthy cluster fits a few lines, however many pools it has.
    let is_quiet = output != Output::Wide && findings.is_empty() && diagnosis.waiting.is_empty();
    match usable_pools(diagnosis).filter(|_| is_quiet) {
        Some(line) => screen.section("NodePools", [line]),
        None => pools(&mut screen, diagnosis, most_rows),
    }
    let about_the_token = Reason::RestartBlocked..=Reason::NoUsableToken;
    let is_at_fault = |it: &Finding| {
        about_the_token.contains(&it.reason)
            || [Reason::KarpenterStale, Reason::TokenExpiring].contains(&it.reason)
    };
    if output == Output::Wide || (findings.iter().any(is_at_fault) && facts.snapshot.tokens.is_ok())
    {
        tokens::tables(&mut screen, facts);
    }
    let lines = token_line(conclusion)
        .into_iter()
        .chain(operator_line(conclusion))
        .collect_vec();
    if !lines.is_empty() {
        screen.line("");
        screen.paragraph(&lines.join("\n"));
    }
    screen.section("Not checked", examined.unchecked());
    screen.heading(&conclusion.last_line());
    screen.finish()
}

/// For a cluster that could not be asked at all.
pub fn unreachable(finding: &Finding) -> String {
    let mut screen = Screen::default();
    screen.headline(Health::CouldNotCheck, COULD_NOT_CHECK);
    screen.findings(std::slice::from_ref(finding));
    screen.finish()
}

fn waiting(screen: &mut Screen, diagnosis: &Diagnosis, most: usize) {
    let row = |row: WaitingRow| {
        let step = row.step.map_or("-".to_owned(), |step| step.to_string());
        [
            format!("{}/{}", row.namespace, row.workload),
            row.pods.to_string(),
            brief(diagnosis.now - row.since),
            step,
            row.why,
        ]
    };
    if !diagnosis.waiting.is_empty() {
        screen.heading(
            "Waiting pods (a node's steps are karpenter, nodepool, launch, join and node)",
        );
        screen.table(
            ["WORKLOAD", "PODS", "FOR", "STEP", "WHY"],
            diagnosis
                .waiting_rows()
                .into_iter()
                .take(most)
                .map(row)
                .collect(),
        );
    }
    if let Some(rest @ [_, ..]) = diagnosis.waiting.get(most..) {
        let pods = count(rest.iter().map(|it| it.pods.len()).sum(), "more pod");
        screen.item(&format!("and {pods}, which -o wide lists"));
    }
}

/// `None` if they are few, or one is not usable.
fn usable_pools(diagnosis: &Diagnosis) -> Option<String> {
    let rows = diagnosis.pool_rows();
    let names = a_few(rows.iter().map(|it| it.name.as_str()));
    let nodes = count(rows.iter().map(|it| it.ready_nodes).sum(), "ready node");
    (rows.len() > 2 && rows.iter().all(|it| it.usable))
        .then(|| format!("{names} are usable, with {nodes}; -o wide lists them"))
}

fn pools(screen: &mut Screen, diagnosis: &Diagnosis, most: usize) {
    let row = |it: PoolRow| {
        let limits = it
            .limits
            .iter()
            .map(|limit| format!("{} {}/{}", limit.resource, limit.used, limit.allowed))
            .join(", ");
        [
            it.name,
            format!("{}/{}", it.ready_nodes, it.nodes),
            if limits.is_empty() {
                "none".to_owned()
            } else {
                limits
            },
            it.last_join
                .map_or("-".to_owned(), |at| relative(at, diagnosis.now)),
            it.state,
        ]
    };
    let rows = diagnosis.pool_rows().into_iter();
    let worst_first = rows.sorted_by_key(|it| (it.usable, it.state == "usable"));
    if !diagnosis.judged.is_empty() {
        screen.heading("NodePools");
        screen.table(
            ["NAME", "READY", "LIMITS", "LAST JOIN", "STATE"],
            worst_first.take(most).map(row).collect(),
        );
    }
    if let Some(rest @ [_, ..]) = diagnosis.judged.get(most..) {
        screen.item(&format!(
            "and {}, which -o wide lists",
            count(rest.len(), "more NodePool")
        ));
    }
}

/// A token that works takes one line.
fn token_line(
    Conclusion {
        facts, diagnosis, ..
    }: &Conclusion,
) -> Option<String> {
    let Holds::Working(ids) = diagnosis.holds() else {
        return None;
    };
    let expires = facts
        .first_expiry(&facts.held)
        .map(|time| relative(time, facts.now));
    let joined = facts
        .audit
        .last_join(facts)
        .map(|time| relative(time, facts.now));
    Some(format!(
        "Token: Karpenter holds {}, which works{}.{}",
        ids.join(" or "),
        prefixed(" and expires ", expires),
        prefixed(
            " A node last joined with it ",
            joined.map(|when| when + ".")
        )
    ))
}

fn operator_line(conclusion: &Conclusion) -> Option<String> {
    let pods = conclusion
        .facts
        .lookups
        .operator_pods
        .as_ref()
        .filter(|pods| !pods.is_empty())?;
    let state = |pod: &OperatorPod| {
        let state = pod
            .trouble
            .as_deref()
            .unwrap_or(if pod.ready { "ready" } else { "not ready" });
        let half = if pod.keeps { "keeper" } else { "diagnosis" };
        format!("{half}{} {state}", prefixed(" ", pod.version.as_ref()))
    };
    let alike = pods
        .iter()
        .map(state)
        .dedup_with_count()
        .take(MOST_OPERATOR_PODS);
    let mut words = alike.map(|(number, state)| format!("{state} ({})", count(number, "pod")));
    Some(format!("Operator: {}.", words.join(", ")))
}
