//! The second step: a `NodePool` makes a claim.

use itertools::Itertools;

use super::launch;
use super::node::dead_nodes;
use super::words::{LONGEST_QUOTE, log_or, who_waits};
use crate::diagnose::diagnosis::{Cause, Diagnosis};
use crate::diagnose::hints::{at_its_source, or_ask_support, region};
use crate::diagnose::input::Presence;
use crate::diagnose::pools::{Block, JudgedPool, State};
use crate::model::text::{a_few, clean, prefixed, quoted};
use crate::model::{Finding, Problem, Reason};

pub fn none_for_pods(diagnosis: &Diagnosis) -> Option<Problem> {
    let waiting = who_waits(diagnosis, &diagnosis.waiting_for(Cause::NoPool))?;
    let mut problem = no_pool(diagnosis);
    if diagnosis.karpenter() == Presence::Unseen {
        problem.message += " No pod of Karpenter is in sight either.";
    }
    problem.message = format!("{}\nWaiting for one: {waiting}", problem.message);
    Some(problem.stops("New nodes cannot join: there is no NodePool."))
}

/// Once a pod waits, this is an error instead.
pub fn none_to_use(diagnosis: &Diagnosis) -> Option<Problem> {
    let has_none =
        diagnosis.pools.is_whole() && diagnosis.judged.iter().all(|it| it.state == State::Parked);
    let mut causes = diagnosis.waiting.iter().map(|it| it.cause);
    let is_an_error = causes.any(|cause| matches!(cause, Cause::NoPool | Cause::Full(_)));
    (has_none && diagnosis.has_karpenter() && !is_an_error).then(|| no_pool(diagnosis))
}

fn no_pool(diagnosis: &Diagnosis) -> Problem {
    let problem = match diagnosis.pools.all().next() {
        None => Problem::new(
            "There is no NodePool, so Karpenter makes no node.",
            "Create a NodePool and an AKSNodeClass. If they come from Git or Terraform, check that they were applied:",
        ),
        Some(_) => Problem::new(
            "Every NodePool has a limit of zero, so Karpenter makes no node.",
            "Unless that is meant, raise the limits of one:",
        ),
    };
    problem.with_command(diagnosis.settings.kubectl("get nodepools,aksnodeclasses"))
}

pub fn blocked(diagnosis: &Diagnosis, judged: &JudgedPool, block: Block) -> Option<Finding> {
    let pool = judged.pool?;
    let settings = diagnosis.settings;
    let class = &pool.class;
    let support = or_ask_support(diagnosis);
    let source = at_its_source(pool.spec.owner.as_ref());
    let describe = settings.kubectl_on("describe nodepool", &pool.name);
    let (why, remedy, command) = match block {
        Block::ClassMissing => {
            let others = diagnosis.classes.all().map(|it| &it.name).sorted();
            let others = Some(a_few(others)).filter(|names| !names.is_empty());
            let others = prefixed(". These do: ", others);
            (
                format!("its AKSNodeClass {class} does not exist{others}"),
                format!(
                    "Create that AKSNodeClass, or correct the NodePool's nodeClassRef.{source}"
                ),
                settings.kubectl_on("edit nodepool", &pool.name),
            )
        }
        Block::ClassNotReady(unready) if unready.is_false => (
            format!("AKSNodeClass {class} is not ready: {unready}"),
            format!(
                "Correct that, or point the NodePool at another AKSNodeClass.{}",
                at_its_source(judged.class?.spec.owner.as_ref())
            ),
            settings.kubectl_on("describe aksnodeclass", class),
        ),
        Block::ClassNotReady(unready) => (
            format!(
                "AKSNodeClass {class} has not been ready {}: {unready}",
                diagnosis.since(unready.since)
            ),
            format!(
                "Check that what the condition names exists, and that Karpenter's identity may read it.{support}"
            ),
            log_or(
                diagnosis,
                &format!("describe aksnodeclass {}", quoted(class)),
            ),
        ),
        Block::NotReady(unready) => (
            format!("it is not ready: {unready}"),
            format!("Correct what the condition names.{source}"),
            describe,
        ),
        Block::BelowItsSize => (
            format!(
                "of something that Karpenter does not report. It is static, with {} of {} nodes",
                judged.live.len(),
                pool.replicas?
            ),
            format!(
                "Check that Karpenter's feature gate staticCapacity is on, and that limits.nodes is not below replicas.{support}"
            ),
            describe,
        ),
        Block::NoSize(event) => {
            let words = event.message.quote(LONGEST_QUOTE);
            let why = format!("Karpenter finds no VM size for it: {words}");
            // Karpenter sets aside the sizes that Azure lacks, and then says just what it says of a misspelt one.
            match judged.attempts.iter().find(|it| it.is_shortage()) {
                Some(shortage) => {
                    let launch = launch::failed(diagnosis, judged, &[shortage])?.problem;
                    let when = diagnosis.when(shortage.began);
                    let why = format!(
                        "{why}. It avoids sizes that Azure lacked, and {when} {}",
                        launch.message
                    );
                    (why, launch.remedy, launch.command?)
                }
                None => (
                    format!(
                        "{why}. No launch is known to have failed. It allows {}",
                        clean(&pool.allows())
                    ),
                    format!(
                        "Check its requirements against the sizes that Azure offers. A size may also be newer than Karpenter, or not suit the image family.{source}{support}"
                    ),
                    format!(
                        "az vm list-skus --location {} --output table",
                        region(diagnosis)
                    ),
                ),
            }
        }
    };
    let why = why.trim_end_matches('.');
    let message = format!("it makes no NodeClaim, because {why}.");
    let problem = Problem::new(message, remedy).with_command(command);
    let headline = "New nodes cannot join: Karpenter has no usable NodePool for them.";
    Some(problem.stops(headline).found_as(Reason::NodePoolBlocked))
}

/// A limit is a fault only where pods wait for it. Dead nodes count against it, and then they are the thing to mend.
pub fn at_its_limit(diagnosis: &Diagnosis, judged: &JudgedPool) -> Option<Finding> {
    if !diagnosis.is_waited_for(Cause::Full(judged.name)) {
        return None;
    }
    let pool = judged.pool?;
    let uses = pool.limits.iter().join(", ");
    let message = format!("its limits allow no further node. It uses {uses}.");
    let problem = if let Some(mut dead) = dead_nodes(diagnosis, judged) {
        dead.message = format!("{message} That counts {}", dead.message);
        dead
    } else {
        let source = at_its_source(pool.spec.owner.as_ref());
        let remedy = format!("Raise its spec.limits, or run fewer pods.{source}");
        let edit = diagnosis.settings.kubectl_on("edit nodepool", &pool.name);
        Problem::new(message, remedy).with_command(edit)
    };
    let headline = "New nodes cannot join: pods wait for a NodePool that is at its limit.";
    Some(problem.stops(headline).found_as(Reason::NodePoolAtLimit))
}
