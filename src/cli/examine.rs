//! What `status` and `why` share: one read-only pass of the keeper, and one of the diagnosis.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::exit::Fatal;
use super::{Args, setup};
use crate::azure::Azure;
use crate::diagnose::attempts::attempts;
use crate::diagnose::{Attempt, Diagnosis, Input};
use crate::k8s::Client;
use crate::keep::memory::Recheck;
use crate::keep::report::report;
use crate::model::{Background, Failure, Location, Mode, Objects, Part, Report, Settings};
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
    /// The failure of the first read, unless the API server answered that with a refusal.
    pub fn outage(&self) -> Option<&Failure> {
        let failure = self.outcome.look.snapshot.target.as_ref().err();
        failure.filter(|it| !it.is_denial())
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
    let (mut reconciler, mut outcome) = keeper?;
    follow_up(&mut reconciler, &mut outcome, &background).await;
    let found_at = match reconciler.lookups.karpenters.as_deref() {
        Some([only]) if args.leaves_karpenter_open() => Some(only.clone()),
        _ => None,
    };
    if let Some(location) = &found_at {
        (reconciler, outcome) = assess(&args.pointed_at(location), client).await?;
        follow_up(&mut reconciler, &mut outcome, &background).await;
    }

    let snapshot = &outcome.look.snapshot;
    let settings = reconciler.settings.clone();
    let mut report = report(&reconciler.facts(&outcome));
    if snapshot.target.as_ref().is_err_and(Failure::is_denial) {
        match client.report(&settings, Part::Keeper).await {
            Ok(stored) => report = stored.for_reader(&settings),
            Err(failure) => report.unchecked.push(failure.to_string()),
        }
    }
    let mut examined = Examined {
        objects: objects.with_karpenter(snapshot),
        reconciler,
        outcome,
        report,
        found_at,
        attempts: Vec::new(),
    };
    examined.attempts = attempts(&examined.input(), &[]);
    // Karpenter's log comes by way of a kubelet, which may not answer. So it is read only if it may explain something.
    if examined.diagnosis().has_trouble() {
        let pods = examined.objects.karpenter_pods.all();
        examined.objects.log = client.karpenter_errors(&settings, pods).await;
    }
    Ok(examined)
}

/// The keeper's pass.
type Pass = (Reconciler<Live>, Outcome);

/// Only the pass finds the operator's recorded settings. It is repeated if they name other objects.
async fn assess(args: &Args, client: &Client) -> Result<Pass, Fatal> {
    let (mut reconciler, outcome) = assess_with(args.unrecorded(Mode::Status), client).await;
    let recorded = setup::recorded(&outcome.look.snapshot);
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

/// Gives a pass what was read beside it, and looks up what that raises.
async fn follow_up(
    reconciler: &mut Reconciler<Live>,
    outcome: &mut Outcome,
    background: &Background,
) {
    outcome.look.background = background.clone();
    outcome.plan = reconciler.replan(&outcome.look);
    reconciler.follow_up(outcome).await;
}
