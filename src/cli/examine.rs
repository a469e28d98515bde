//! What `status` and `why` share: one read-only pass of the keeper, and one of the diagnosis.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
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
    ApiResult, Background, Finding, Location, LogLine, Mode, Objects, Part, Problem, Reason,
    Report, in_order,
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
    let reads = async { Ok(futures::join!(client.objects(namespace), poll)) };
    let ((objects, polled), keeper) = futures::try_join!(reads, assess(args, client))?;
    let mut background = Background {
        claims: objects.claims.whole(),
        ..Background::default()
    };
    background.joins.requests = objects.requests.whole();
    if let Some(outcome) = polled {
        background.polled(outcome);
    }
    let first = conclude(keeper, objects, background).await;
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

/// What is read once it is known where Karpenter is.
struct Assessed {
    reconciler: Reconciler<Live>,
    outcome: Outcome,
    /// The operator's report, if it takes that to know of the token.
    stored: Option<ApiResult<Report>>,
    log: Vec<LogLine>,
}

async fn assess(args: &Args, client: &Client) -> Result<Assessed, Fatal> {
    let unrecorded = args.unrecorded(Mode::Status);
    let (recorded, may_read_secrets) = match client.target(&unrecorded).await {
        Ok(target) => (target.and_then(|it| it.state.settings), true),
        Err(failure) if failure.is_denial() => (None, false),
        Err(failure) => {
            let problem = Problem::of_failed_request(&[&failure], &unrecorded);
            return Err(Fatal::Unreachable(Box::new(problem.unwrap_or_default())));
        }
    };
    let settings = setup::settings(args, Mode::Status, recorded)?;
    let cluster = Live::new(client.clone(), Background::default);
    let mut reconciler = Reconciler::new(cluster, settings.clone());
    let stored = (!may_read_secrets).then(|| client.report(&settings, Part::Keeper));
    let (outcome, operator_pods, stored, log) = futures::join!(
        patient_pass(&mut reconciler),
        client.operator_pods(&settings),
        OptionFuture::from(stored),
        client.karpenter_errors(&settings)
    );
    Arc::make_mut(&mut reconciler.lookups).operator_pods = operator_pods;
    Ok(Assessed {
        reconciler,
        outcome,
        stored,
        log,
    })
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

async fn conclude(assessed: Assessed, objects: Objects, background: Background) -> Examined {
    let Assessed {
        mut reconciler,
        mut outcome,
        stored,
        log,
    } = assessed;
    outcome.look.background = background;
    outcome.plan = reconciler.replan(&outcome.look);
    reconciler.follow_up(&outcome).await;
    let mut own = report(&reconciler.facts(&outcome));
    let report = match stored {
        Some(Ok(stored)) => stored.for_reader(&reconciler.settings),
        Some(Err(failure)) => {
            own.unchecked.push(failure.to_string());
            own
        }
        None => own,
    };
    let objects = Objects {
        log,
        ..objects.with_karpenter(&outcome.look.snapshot)
    };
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
