//! `joinkeeper sync` and `joinkeeper rotate`: the operator's loop, until there is nothing to wait for.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::args::NOTHING_TO_ROTATE;
use super::exit::Fatal;
use super::report::{Screen, print};
use super::setup::recorded;
use super::{Args, Command, setup};
use crate::diagnose::{Input, steps};
use crate::k8s::Client;
use crate::keep::Facts;
use crate::keep::findings::{findings, list_of};
use crate::keep::progress::{SyncOutcome, SyncProgress};
use crate::keep::revoked::certificates;
use crate::model::{
    Finding, Health, Location, Lookups, Mode, Objects, Reason, Settings, Snapshot, Source,
    USUAL_NAMESPACE, in_order,
};
use crate::operator::{Keeper, forecast, supervised};

/// How long a cluster that has never answered is given.
const FIRST_CONTACT: Duration = Duration::from_secs(10);
/// Without the right to watch, a command still moves on at this pace.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub async fn sync(args: &Args) -> Result<Health, Fatal> {
    let deadline = Instant::now() + args.timeout;
    let (client, azure) = setup::connect(args).await?;
    let mut first = first_look(args, &client, deadline).await?;
    let karpenters = search(args, &client, &first).await;
    let found_at = choose(args, karpenters.as_deref().unwrap_or_default())?;
    let mut args = args.clone();
    if let Some(location) = &found_at {
        // Before any write, since the summary may be minutes away.
        print(&format!("{location}\n"))?;
        args = args.pointed_at(location);
        first = first_look(&args, &client, deadline).await?;
    }
    let mut settings = settings_for(&args, &first)?;
    let operator_pods = client.operator_pods(&settings).await;
    let lookups = Lookups {
        karpenters,
        operator_pods,
        ..Lookups::default()
    };
    settings.unattended = lookups.is_unattended(recorded(&first));
    let (mut tasks, polls_azure) = (JoinSet::new(), azure.is_some());
    let mut operator = Keeper::start(&mut tasks, client.clone(), settings, azure);
    operator.reconciler.lookups = Arc::new(lookups);
    let mut progress = SyncProgress::default();
    let mut said = None;
    let (mut outcome, waiting) = loop {
        let outcome = supervised(&mut tasks, operator.reconcile_once()).await;
        let outcome = outcome.map_err(Fatal::Failed)?;
        let facts = operator.reconciler.facts(&outcome);
        progress.restarting |= operator.has_restarted;
        progress.note(&facts);
        let waiting = progress.waiting_for(&facts, &with_karpenter_s(&facts));
        // Nodes, claims and Azure are read beside the loop, and may give it more to do.
        let has_read_all = facts.background.watches_have_answered()
            && (!polls_azure || facts.background.azure_has_answered());
        if (waiting.is_none() && has_read_all) || Instant::now() >= deadline {
            break (outcome, waiting);
        }
        if let Some(what) = &waiting
            && waiting != said
        {
            tracing::info!("waiting for {what}");
        }
        said = waiting;
        let _ = timeout_at(deadline, timeout(LONGEST_WAIT, operator.schedule.wait())).await;
    };

    let reconciler = &mut operator.reconciler;
    let mut revoked = None;
    if let Mode::Rotate {
        revoke: true,
        earlier,
    } = reconciler.settings.mode.clone()
        && !args.dry_run
    {
        // The certificate requests come last, so that they do not delay a revocation.
        outcome.look.background.requests = client.requests().list().await.whole();
        reconciler.follow_up(&outcome).await;
        revoked = Some(certificates(&reconciler.facts(&outcome), &earlier));
    }
    let facts = reconciler.facts(&outcome);
    let findings = with_karpenter_s(&facts);
    let outcome = if args.dry_run {
        SyncOutcome::of_dry_run(&facts, &forecast(reconciler, &outcome.look).await)
    } else {
        SyncOutcome::new(&facts, &findings, waiting.as_deref())
    };
    let mut screen = Screen::default();
    let colour = if outcome.is_incomplete {
        Health::Unhealthy
    } else {
        outcome.health
    };
    screen.headline(colour, &outcome.headline);
    for note in outcome.notes.iter().chain(&revoked) {
        screen.paragraph(note);
    }
    screen.findings(&findings);
    let printed = print(&screen.finish());
    operator.reporter.reporter.flush().await;
    printed?;
    Ok(outcome.health)
}

/// The keeper's findings, and the one of the diagnosis that says not to wait for Karpenter.
fn with_karpenter_s(facts: &Facts) -> Vec<Finding> {
    let objects = &Objects::default().with_karpenter(facts.snapshot);
    let down = steps::down(&Input {
        objects,
        keeper: None,
        settings: facts.settings,
        now: facts.now,
    });
    in_order(
        findings(facts)
            .into_iter()
            .chain(down.map(|it| it.found_as(Reason::KarpenterDown))),
    )
}

/// Looks for Karpenter if nothing has the usual labels, and no operator has recorded others.
async fn search(args: &Args, client: &Client, first: &Snapshot) -> Option<Vec<Location>> {
    let is_missing = recorded(first).is_none_or(|shared| shared.selector.is_none())
        && first.pods.as_ref().is_ok_and(Vec::is_empty)
        && first.deployments.as_ref().is_ok_and(Vec::is_empty);
    if !is_missing {
        return None;
    }
    match client.find_karpenters(None).await {
        // An account that may not look everywhere may still see the usual place.
        Err(_) if args.namespace() != USUAL_NAMESPACE => {
            let found = client.find_karpenters(Some(USUAL_NAMESPACE)).await;
            found.ok().filter(|found| !found.is_empty())
        }
        found => found.ok(),
    }
}

/// The Karpenter to act on in place of the one that the flags name, if they name none.
fn choose(args: &Args, karpenters: &[Location]) -> Result<Option<Location>, Fatal> {
    let namespace = args.namespace();
    let is_open = args.leaves_karpenter_open();
    match karpenters {
        [] => Ok(None),
        [only] if is_open => Ok(Some(only.clone())),
        several if is_open => Err(Fatal::Usage(
            list_of(several) + "\nChoose one with those flags.",
        )),
        found if found.iter().any(|it| it.namespace == namespace) => Ok(None),
        // A token lets its holder act as a node, and `-n` is easily taken for the namespace of the pods that wait.
        elsewhere => Err(Fatal::Usage(format!(
            "Karpenter does not run in namespace {namespace}, so no token is put there. --namespace is Karpenter's.\n{}",
            list_of(elsewhere)
        ))),
    }
}

fn settings_for(args: &Args, first: &Snapshot) -> Result<Settings, Fatal> {
    if first.namespace_missing {
        let name = args.namespace();
        let message = format!("namespace {name} does not exist; set --namespace to Karpenter's");
        return Err(Fatal::CouldNotCheck(message));
    }
    let own = first
        .tokens
        .iter()
        .flatten()
        .filter(|(_, secret)| secret.is_own());
    let mode = match args.command {
        Command::Rotate { revoke } => Mode::Rotate {
            revoke,
            earlier: own.map(|(id, _)| id.clone()).collect(),
        },
        _ => Mode::Sync,
    };
    let settings = setup::settings(args, mode, recorded(first))?;
    if settings.mode.is_rotate() && settings.shared.source == Source::Aks {
        return Err(Fatal::Usage(NOTHING_TO_ROTATE.to_owned()));
    }
    if let Some(recorded) = recorded(first).map(|shared| shared.source)
        && recorded != settings.shared.source
    {
        tracing::warn!(
            "`joinkeeper run` has recorded --source {recorded}; if it is still running, it keeps to that"
        );
    }
    Ok(settings)
}

/// The recorded settings must be known before anything is written with the wrong ones.
async fn first_look(args: &Args, client: &Client, deadline: Instant) -> Result<Snapshot, Fatal> {
    let deadline = deadline.min(Instant::now() + FIRST_CONTACT);
    let settings = args.unrecorded(Mode::Sync);
    let mut said = false;
    loop {
        let snapshot = client.observe(&settings).await;
        let unread_target = snapshot.target.as_ref().err();
        let Some(failure) = unread_target.or(snapshot.tokens.as_ref().err()) else {
            return Ok(snapshot);
        };
        let give_up = |remedy| Err(Fatal::CouldNotCheck(format!("{failure}; {remedy}")));
        if failure.is_denial() {
            return give_up("use an account with that right");
        }
        if Instant::now() >= deadline {
            return give_up("check that `kubectl get --raw /readyz` works");
        }
        if !std::mem::replace(&mut said, true) {
            tracing::info!("waiting for the API server: {failure}");
        }
        sleep(Duration::from_millis(500)).await;
    }
}
