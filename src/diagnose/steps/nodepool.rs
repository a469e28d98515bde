//! The second step: a `NodePool` makes a claim.

use itertools::Itertools;

use super::node::dead_nodes;
use super::words::{LONGEST_QUOTE, log_or, who_waits};
use crate::diagnose::hints::{at_its_source, for_a_launch, or_ask_support, region};
use crate::diagnose::input::Presence;
use crate::diagnose::pools::{Block, JudgedPool, State};
use crate::diagnose::workloads::{Cause, Diagnosis};
use crate::model::text::{a_few, clean, count, quoted};
use crate::model::{Event, NODE_POOL, Pool, Problem};

const CREATE_A_POOL: &str = "Create a NodePool and an AKSNodeClass. If they come from Git or Terraform, check that they were applied:";

pub fn none_for_pods(diagnosis: &Diagnosis) -> Option<Problem> {
    let waiting = who_waits(diagnosis, &diagnosis.waiting_for(Cause::NoPool))?;
    let unseen = if diagnosis.karpenter() == Presence::Unseen {
        " No pod of Karpenter is in sight either."
    } else {
        ""
    };
    let message = format!(
        "There is no NodePool, so Karpenter makes no node.{unseen}\nWaiting for one: {waiting}"
    );
    let problem = Problem::new(message, CREATE_A_POOL)
        .with_command(diagnosis.settings.kubectl("get nodepools,aksnodeclasses"));
    Some(problem.stops("New nodes cannot join: there is no NodePool."))
}

/// Once a pod waits, this is an error instead. A cluster with no Karpenter needs no pool.
pub fn none_to_use(diagnosis: &Diagnosis) -> Option<Problem> {
    let has_karpenter = diagnosis.karpenter() != Presence::Unseen || diagnosis.is_managed();
    let has_none =
        diagnosis.pools.is_whole() && diagnosis.judged.iter().all(|it| it.state == State::Parked);
    let is_an_error = diagnosis
        .waiting
        .iter()
        .any(|it| matches!(it.cause, Cause::NoPool | Cause::Full(_)));
    let problem = match diagnosis.judged[..] {
        _ if !has_karpenter || !has_none || is_an_error => return None,
        [] => Problem::new(
            "There is no NodePool, so Karpenter will make no node.",
            CREATE_A_POOL,
        ),
        _ => Problem::new(
            "Every NodePool has a limit of zero, so Karpenter will make no node.",
            "Unless that is meant, raise the limits of one:",
        ),
    };
    Some(problem.with_command(diagnosis.settings.kubectl("get nodepools,aksnodeclasses")))
}

pub fn blocked(diagnosis: &Diagnosis, judged: &JudgedPool, block: Block) -> Option<Problem> {
    let pool = judged.pool?;
    let (class, support) = (&pool.class, or_ask_support(diagnosis));
    let kubectl = |verb: &str, name: &str| {
        diagnosis
            .settings
            .kubectl(&format!("{verb} {}", quoted(name)))
    };
    let pool_s_source = at_its_source(pool.spec.owner.as_ref());
    let class_s_source =
        at_its_source(diagnosis.class(class).and_then(|it| it.spec.owner.as_ref()));
    let (why, remedy, command) = match block {
        Block::ClassMissing => (
            match a_few(diagnosis.classes.all().map(|it| it.name.as_str()).sorted()).as_str() {
                "" => format!("its AKSNodeClass {class} does not exist. Nor does any other"),
                names => format!("its AKSNodeClass {class} does not exist. These do: {names}"),
            },
            format!("Create that AKSNodeClass, or correct the NodePool's nodeClassRef.{pool_s_source}"),
            kubectl("edit nodepool", &pool.name),
        ),
        Block::ClassDeleting => (
            format!("its AKSNodeClass {class} is being deleted. That lasts until its last NodeClaim is gone"),
            "Copy that AKSNodeClass under another name, and point the NodePool's nodeClassRef at the copy.".to_owned(),
            kubectl("get -o yaml aksnodeclass", class),
        ),
        Block::ClassNotReady(unready) if unready.failed => (
            format!("AKSNodeClass {class} is not ready. {}", unready.message),
            format!("Correct what the condition names.{class_s_source}"),
            kubectl("describe aksnodeclass", class),
        ),
        Block::ClassNotReady(unready) => (
            format!("AKSNodeClass {class} has not been ready {}. {}", diagnosis.since(unready.since), unready.message),
            format!("Check that what the condition names exists, and that Karpenter's identity may read it.{support}"),
            log_or(diagnosis, &format!("describe aksnodeclass {}", quoted(class))),
        ),
        Block::NotReady(unready) => (
            format!("it is not ready. {}", unready.message),
            format!("Correct what the condition names.{pool_s_source}"),
            kubectl("describe nodepool", &pool.name),
        ),
        Block::BelowItsSize => (
            format!("of something that Karpenter does not report. It is static, with {} of {}", judged.live.len(), count(pool.replicas?, "node")),
            format!("Check that Karpenter's feature gate staticCapacity is on, and that limits.nodes is not below replicas.{support}"),
            kubectl("describe nodepool", &pool.name),
        ),
        Block::NoSize(event) => no_size(diagnosis, judged, pool, event),
    };
    let message = format!(
        "it makes no NodeClaim, because {}.",
        why.trim_end_matches('.')
    );
    Some(Problem::new(message, remedy).with_command(command))
}

/// Karpenter sets aside the sizes that Azure lacks, and then says just what it says of a misspelt one.
fn no_size(
    diagnosis: &Diagnosis,
    judged: &JudgedPool,
    pool: &Pool,
    event: &Event,
) -> (String, String, String) {
    let (region, support) = (region(diagnosis), or_ask_support(diagnosis));
    let source = at_its_source(pool.spec.owner.as_ref());
    let lead = format!(
        "Karpenter finds no VM size for it: {}",
        event.message.quote(LONGEST_QUOTE)
    );
    let shortage = judged.attempts.iter().find(|it| it.is_shortage());
    if let Some((claim, error)) = shortage.and_then(|claim| Some((claim, claim.launch_error()?))) {
        return (
            format!(
                "{lead}. It avoids sizes that Azure lacked, and {} failed {} with {error}",
                claim.name,
                diagnosis.when(claim.began)
            ),
            format!("{}{support}", for_a_launch(error)),
            format!("az vm list-usage --location {region} --output table"),
        );
    }
    let about_sizes = pool
        .requirements
        .iter()
        .filter(|it| it.key != NODE_POOL && it.key.contains('/'));
    let requirements = clean(&about_sizes.map(ToString::to_string).join("; "));
    (
        format!(
            "{lead}. No launch is known to have failed. It requires {}",
            if requirements.is_empty() {
                "nothing"
            } else {
                &requirements
            }
        ),
        format!(
            "Check its requirements against the sizes that Azure offers. A size may also be newer than Karpenter, or not suit the image family.{source}{support}"
        ),
        format!("az vm list-skus --location {region} --output table"),
    )
}

/// Dead nodes count against a limit, and then they are the thing to mend.
pub fn at_its_limit(diagnosis: &Diagnosis, pool: &JudgedPool) -> Problem {
    let uses = pool.pool.iter().flat_map(|pool| &pool.limits).join(", ");
    let message = format!("its limits allow no further node. It uses {uses}.");
    if let Some(dead) = dead_nodes(diagnosis, pool) {
        return Problem {
            message: format!("{message} That counts {}", dead.message),
            ..dead
        };
    }
    let source = at_its_source(pool.pool.and_then(|it| it.spec.owner.as_ref()));
    let edit = diagnosis
        .settings
        .kubectl(&format!("edit nodepool {}", quoted(pool.name)));
    Problem::new(
        message,
        format!("Raise its spec.limits, or run fewer pods.{source}"),
    )
    .with_command(edit)
}
