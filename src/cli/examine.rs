//! What `status` and `why` share: one read-only pass of the keeper, and one of the diagnosis.

use std::sync::Arc;
use std::time::Duration;

use itertools::{Itertools, chain};

use tokio::time::{Instant, sleep};

use super::exit::Fatal;
use super::{Args, setup};
use crate::azure::Azure;
use crate::diagnose::attempts::attempts;

use crate::diagnose::steps::{findings, unchecked};
use crate::diagnose::{Attempt, Diagnosis, Input};
use crate::k8s::Client;
use crate::keep::Facts;
use crate::keep::memory::Recheck;
use crate::keep::report::report;
use crate::model::{
    Background, Failure, Finding, Location, Mode, Objects, Part, Reason, Report, Settings, in_order,
};
use crate::operator::{Live, Outcome, Reconciler};

/// Long enough to outlast the refusals of a starting API server.
const SECOND_THOUGHTS: Duration = Duration::from_secs(1);

/// What has been found out about one cluster.
pub struct Examined {
    pub reconciler: Reconciler<Live>,
    pub outcome: Outcome,
    pub objects: Objects,
    /// The keeper's: this process's own, or the operator's for an account with no right to Secrets.
    pub report: Report,
    /// Where Karpenter was found, if it had to be looked for.
    pub found_at: Option<Location>,
    attempts: Vec<Attempt>,
}

impl Examined {
    pub fn facts(&self) -> Facts<'_> {
        self.reconciler.facts(&self.outcome)
    }

    /// The API server has answered, if only with a refusal.
    pub fn was_reached(&self) -> bool {
        let failure = self.outcome.look.snapshot.target.as_ref().err();
        failure.is_none_or(Failure::is_denial)
    }

    fn input(&self) -> Input<'_> {
        Input {
            objects: &self.objects,
            keeper: Some(&self.report),
            settings: &self.reconciler.settings,
            now: self.outcome.look.now,
        }
    }

    pub fn diagnosis(&self) -> Diagnosis<'_> {
        Diagnosis::new(self.input(), &self.attempts)
    }

    /// Both halves'. Where AKS runs Karpenter, its token is none of the keeper's business.
    pub fn findings(&self, diagnosis: &Diagnosis) -> Vec<Finding> {
        let still_counts = [
            Reason::RbacDisabled,
            Reason::ApiUnavailable,
            Reason::AzureUnavailable,
        ];
        let counts = |it: &&Finding| !diagnosis.is_managed() || still_counts.contains(&it.reason);
        in_order(chain(
            self.report.findings.iter().filter(counts).cloned(),
            findings(diagnosis),
        ))
    }

    pub fn unchecked(&self) -> Vec<String> {
        chain(self.report.unchecked.clone(), unchecked(&self.input()))
            .unique()
            .collect()
    }
}

/// Examines the Karpenter that the flags name, or the only one there is if they name none. With a namespace, only its
/// pods are read.
pub async fn examine(
    args: &Args,
    client: &Client,
    azure: Option<Azure>,
    namespace: Option<&str>,
) -> Result<Examined, Fatal> {
    // Over a slow link each round of requests shows, so all that can be asked at once is.
    let poll = async { Some(azure?.poll(client.now()).await) };
    let (objects, polled, keeper) =
        futures::join!(client.objects(namespace), poll, assess(args, client));
    let mut background = Background {
        claims: objects.claims.whole(),
        requests: objects.requests.whole(),
        ..Background::default()
    };
    if let Some(outcome) = polled {
        background.polled(outcome);
    }
    let first = conclude(keeper?, objects, background).await;
    let only = match first.reconciler.lookups.karpenters.as_deref() {
        Some([only]) if args.leaves_karpenter_open() => only.clone(),
        _ => return Ok(first),
    };
    let keeper = assess(&args.pointed_at(&only.namespace, &only.selector), client).await?;
    Ok(Examined {
        found_at: Some(only),
        ..conclude(keeper, first.objects, first.outcome.look.background).await
    })
}

/// The keeper's pass.
type Pass = (Reconciler<Live>, Outcome);

/// Only the pass finds the operator's recorded settings. It is repeated if they name other objects.
async fn assess(args: &Args, client: &Client) -> Result<Pass, Fatal> {
    let (mut reconciler, outcome) = assess_with(args.unrecorded(Mode::Status), client).await;
    let target = outcome.look.snapshot.target();
    let recorded = target.and_then(|it| it.state.settings.clone());
    let settings = setup::settings(args, Mode::Status, recorded)?;
    let guessed = &reconciler.settings;
    if settings.selector != guessed.selector || settings.secret_key != guessed.secret_key {
        return Ok(assess_with(settings, client).await);
    }
    reconciler.settings = settings;
    Ok((reconciler, outcome))
}

async fn assess_with(settings: Settings, client: &Client) -> Pass {
    let cluster = Live::new(client.clone(), Background::default);
    let mut reconciler = Reconciler::new(cluster, settings.clone());
    let (outcome, operator_pods) = futures::join!(
        patient_pass(&mut reconciler),
        client.operator_pods(&settings)
    );
    Arc::make_mut(&mut reconciler.lookups).operator_pods = operator_pods;
    (reconciler, outcome)
}

/// A pass, repeated for a moment if the API server refuses a token whose Secret is sound.
async fn patient_pass(reconciler: &mut Reconciler<Live>) -> Outcome {
    let began = Instant::now();
    loop {
        let outcome = reconciler.pass(Recheck::Troubled, |_| ()).await;
        if reconciler.assess(&outcome.look).doubted().is_none()
            || began.elapsed() >= SECOND_THOUGHTS
        {
            return outcome;
        }
        sleep(SECOND_THOUGHTS / 4).await;
    }
}

async fn conclude(
    (mut reconciler, mut outcome): Pass,
    objects: Objects,
    background: Background,
) -> Examined {
    outcome.look.background = background;
    outcome.plan = reconciler.replan(&outcome.look);
    reconciler.follow_up(&outcome).await;
    let mut report = report(&reconciler.facts(&outcome));
    let client = &reconciler.cluster.client;
    let settings = &reconciler.settings;
    if outcome
        .look
        .snapshot
        .target
        .as_ref()
        .is_err_and(Failure::is_denial)
    {
        match client.report(settings, Part::Keeper).await {
            Ok(stored) => report = stored.for_reader(settings),
            Err(failure) => report.unchecked.push(failure.to_string()),
        }
    }
    let objects = objects.with_karpenter(&outcome.look.snapshot);
    let mut examined = Examined {
        reconciler,
        outcome,
        objects,
        report,
        found_at: None,
        attempts: Vec::new(),
    };
    examined.attempts = attempts(&examined.input(), &[]);
    // Karpenter's log comes by way of a kubelet, which may not answer. So it is read only if it may explain something.
    if examined.diagnosis().has_trouble() {
        let Reconciler {
            cluster, settings, ..
        } = &examined.reconciler;
        let pods = examined.objects.karpenter_pods.all();
        examined.objects.log = cluster.client.karpenter_errors(settings, pods).await;
    }
    examined
}
