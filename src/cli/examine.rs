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
    ApiResult, Background, Failure, Finding, Joins, Location, Lookups, Mode, Objects, Part,
    Problem, Reason, Report, in_order,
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

    /// It is read only when something is amiss.
    pub async fn read_karpenter_s_log(&mut self) {
        let (client, settings) = (&self.reconciler.cluster.client, &self.reconciler.settings);
        self.objects.log = client
            .karpenter_errors(settings, self.objects.karpenter_pods.all())
            .await;
    }
}

/// Examines the Karpenter that the flags name, or the only one there is if they name none. With a namespace, only its
/// pods are read. The inner error is the finding for a cluster that could not be asked at all.
pub async fn examine(
    args: &Args,
    client: &Client,
    azure: Option<Azure>,
    namespace: Option<&str>,
) -> Result<Result<Examined, Finding>, Fatal> {
    // Over a slow link each round of requests shows, so all that can be asked at once is.
    let poll = async { Some(azure?.poll(client.now()).await) };
    let reads = async { Ok(futures::join!(client.objects(namespace), poll)) };
    let ((objects, polled), keeper) = match futures::try_join!(reads, assess(args, client)) {
        Ok(both) => both,
        Err(failure) => return Ok(Err(unreachable(args, &failure))),
    };
    let mut background = Background {
        claims: objects.claims.whole(),
        joins: Joins {
            requests: objects.requests.whole(),
            ..Joins::default()
        },
        ..Background::default()
    };
    if let Some(outcome) = polled {
        background.polled(outcome);
    }
    let first = conclude(keeper?, objects, background).await;
    let (Some([only]), true) = (
        first.reconciler.lookups.karpenters.as_deref(),
        args.leaves_karpenter_open(),
    ) else {
        return Ok(Ok(first));
    };
    let found_at = Some(only.clone());
    match assess(&args.pointed_at(&only.namespace, &only.selector), client).await {
        Ok(keeper) => Ok(Ok(Examined {
            found_at,
            ..conclude(keeper?, first.objects, first.outcome.look.background).await
        })),
        Err(failure) => Ok(Err(unreachable(args, &failure))),
    }
}

fn unreachable(args: &Args, failure: &Failure) -> Finding {
    let problem = Problem::of_failed_request(&[failure], &args.unrecorded(Mode::Status));
    problem.unwrap_or_default().found_as(Reason::ApiUnavailable)
}

/// The end of the keeper's pass, and the operator's report if it takes that to know of the token.
type Assessed = (Reconciler<Live>, Outcome, Option<ApiResult<Report>>);

async fn assess(args: &Args, client: &Client) -> ApiResult<Result<Assessed, Fatal>> {
    let target = match client.target(&args.unrecorded(Mode::Status)).await {
        Err(failure) if !failure.is_denial() => return Err(failure),
        target => target,
    };
    let may_read_secrets = target.is_ok();
    let recorded = target
        .ok()
        .flatten()
        .and_then(|target| target.state.settings);
    let settings = match setup::settings(args, Mode::Status, recorded) {
        Ok(settings) => settings,
        Err(fatal) => return Ok(Err(fatal)),
    };
    let mut reconciler = Reconciler::new(
        Live::new(client.clone(), Background::default),
        settings.clone(),
    );
    let stored = async {
        if may_read_secrets {
            None
        } else {
            Some(client.report(&settings, Part::Keeper).await)
        }
    };
    let (outcome, operator_pods, stored) = futures::join!(
        patient_pass(&mut reconciler),
        client.operator_pods(&settings),
        stored
    );
    reconciler.lookups = Arc::new(Lookups {
        operator_pods,
        ..Lookups::default()
    });
    Ok(Ok((reconciler, outcome, stored)))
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
    (mut reconciler, mut outcome, stored): Assessed,
    objects: Objects,
    background: Background,
) -> Examined {
    outcome.look.background = background;
    outcome.plan = reconciler.replan(&outcome.look);
    reconciler.follow_up(&outcome).await;
    let mut own = report(&reconciler.facts(&outcome));
    let report = match stored {
        Some(Ok(stored)) => stored.for_reader(&reconciler.settings),
        other => {
            own.unchecked.extend(
                other
                    .and_then(Result::err)
                    .map(|failure| failure.to_string()),
            );
            own
        }
    };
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
    examined
}
