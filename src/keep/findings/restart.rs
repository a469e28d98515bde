//! Findings about a restart that is due, blocked, or would be.

use super::facts::Facts;
use crate::keep::AssessedPod;
use crate::keep::plan::restart::{BadMoment, Obstacle, Wait, next_pod, obstacle};
use crate::model::Blocked;
use crate::model::Problem;
use crate::model::text::{a_few, clean, prefixed, quoted};
use crate::model::time::{Span, happened_within};

/// A rolling restart that takes no longer than this is no news.
const RESTART_TAKES: Span = Span::minutes(2);

pub fn stale(facts: &Facts) -> Option<Problem> {
    let published = facts.published?;
    let pods = a_few(facts.stale_pods().map(|pod| pod.name.as_str()));
    let why = facts.stale_pods().find_map(|pod| pod.restart)?.why;
    let message = format!(
        "Karpenter ({pods}) must be restarted, because {why}. It reads the Secret, which has {published}, only at start."
    );
    let problem = |remedy: &str| Problem::new(message, remedy);
    let mut problem = match (&facts.plan.wait, next_pod(facts)) {
        _ if !facts.ownership.may_write => problem(
            "joinkeeper cannot restart it while it may not write the Secret; see Paused or SecretContested.",
        ),
        (Some(Wait::Token) | None, _) => problem("A running joinkeeper restarts it. Without one:")
            .with_command(facts.settings.sync()),
        (Some(_), None) => problem("None is needed: the old pod is stopping."),
        (Some(wait @ Wait::BadMoment(BadMoment::AzureDown | BadMoment::Disruptions(_), _)), _) => {
            problem(&format!(
                "None is needed: its token still works, and joinkeeper waits for {wait}."
            ))
        }
        (Some(wait), Some(pod)) => {
            problem(&format!("joinkeeper waits for {wait}.")).with_restart(facts, pod)
        }
    };
    let last_round = facts.stored.history.rounds.last().copied();
    if happened_within(RESTART_TAKES, last_round, facts.now)
        && facts
            .plan
            .wait
            .as_ref()
            .is_some_and(Wait::is_for_a_replacement)
    {
        problem.report_after = RESTART_TAKES;
    }
    Some(problem)
}

impl Problem {
    /// Ends the advice with the restart of `pod`, or, where that could take Karpenter down, with what is in the way.
    fn with_restart(mut self, facts: &Facts, pod: &AssessedPod) -> Self {
        let settings = facts.settings;
        let leave = format!(
            "Leave {} running: it may still hold a token that works",
            pod.name
        );
        let (advice, command) = match obstacle(facts, pod) {
            None => (
                "To restart it now:".to_owned(),
                settings.kubectl_here(&format!("delete pod {}", quoted(&pod.name))),
            ),
            Some(Obstacle::Node { name, .. }) => (
                format!(
                    "{leave}, and its replacement might have nowhere to go. Unless a drain is about to move it, make {name} fit for it again:"
                ),
                settings.kubectl_on("describe node", &name),
            ),
            Some(Obstacle::UnreadyPeer(name)) => (
                format!("{leave}. See why {name} is not ready:"),
                settings.kubectl_here(&format!("describe pod {}", quoted(&name))),
            ),
            Some(Obstacle::MissingPeer) => (
                format!("{leave}. See why a replica is missing:"),
                settings.kubectl_here(&settings.selecting("describe replicasets")),
            ),
        };
        if !self.remedy.is_empty() {
            self.remedy.push(' ');
        }
        self.remedy += &advice;
        self.with_command(command)
    }
}

pub fn blocked(facts: &Facts) -> Option<Problem> {
    let settings = facts.settings;
    match &facts.plan.wait {
        Some(wait @ Wait::RoundLimit(_)) => {
            let limit = settings.max_restarts_per_hour;
            let message = format!(
                "Karpenter has had its {limit} restarts for this hour, so joinkeeper waits for {wait}."
            );
            let remedy = "Find what keeps changing the token or the Secret:";
            let command = settings.kubectl_here("get events --field-selector source=joinkeeper");
            Some(Problem::new(message, remedy).with_command(command))
        }
        Some(wait @ Wait::Unsafe(_))
            if let Some(pod) = next_pod(facts)
                && let Some(due) = pod.restart
                && facts.now - due.from >= settings.max_restart_delay =>
        {
            let message = format!(
                "Karpenter's restart has been due {}. joinkeeper waits for {wait}.",
                settings.since(due.from, facts.now)
            );
            Some(Problem::new(message, "").with_restart(facts, pod))
        }
        _ => refused(facts),
    }
}

/// A real eviction, or else the dry run that stands for the next repair's.
fn refused(facts: &Facts) -> Option<Problem> {
    let settings = facts.settings;
    let history = &facts.plan.history;
    let of_a_pod = |it: &&Blocked| facts.pod(&it.pod).is_some();
    let real = history.blocked.as_ref().filter(of_a_pod);
    let Blocked { pod, why } = real.or(history.dry_run_blocked.as_ref())?;
    let pod = facts.pod(pod)?;
    let unready = facts.pods.iter().filter(|pod| !pod.ready);
    let unready = Some(a_few(unready.map(|pod| &pod.name))).filter(|it| !it.is_empty());
    let in_the_way = prefixed(". Not ready, and so in the way: ", unready);
    let refusal = format!("{}{in_the_way}.", clean(why).trim_end_matches('.'));
    if real.is_some() {
        let message = format!("The eviction of {} is refused: {refusal}", pod.name);
        return Some(Problem::new(message, way_past(why)).with_restart(facts, pod));
    }
    let message = format!(
        "The next repair would be refused. A dry run of the eviction of {} got: {refusal}",
        pod.name
    );
    let command = settings.kubectl_here(&settings.selecting("get pods,poddisruptionbudgets"));
    Some(Problem::new(message, format!("{} To look:", way_past(why))).with_command(command))
}

fn way_past(why: &str) -> &'static str {
    if why.to_lowercase().contains("admission") {
        "Change the policy or webhook that it names. joinkeeper's own allows the pods of the Deployment in its chart's karpenter.name."
    } else if why.starts_with("not allowed to") {
        "Grant that right; joinkeeper's chart does."
    } else {
        "Make the other pods ready or loosen the PodDisruptionBudget; --restart force overrides it when the token is dead."
    }
}
