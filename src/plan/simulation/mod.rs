//! Drives the planner against a model of the cluster through random faults, and checks the promises
//! at every step. `SIMULATION_SEEDS=a..b` chooses the histories, and a failure names its seed.

mod model;

use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};

use super::{Action, plan};
use crate::failure::{Kind, Read};
use crate::fixtures::{self, failure};
use crate::memory::{Answer, Memory, Role};
use crate::record::Notes;
use crate::settings::{Restart, Settings, Source};
use crate::snapshot::{Inventory, PoolNode, Snapshot};
use crate::time::{DAY, HOUR, MINUTE, SECOND};
use crate::token::{Trigger, Value};
use crate::view::View;
use model::Model;

const STEPS: usize = 60;
const SOURCES: [Source; 3] = [Source::Auto, Source::Own, Source::Aks];
/// For each thread.
const MOST_FAILURES: usize = 5;

/// One process. The world moves on between its look and its write.
struct Process {
    memory: Memory,
    settings: Settings,
    intent: Option<(Snapshot, Action)>,
    in_pass: bool,
    /// What its watch of Nodes last delivered, if that has gone silent.
    frozen_nodes: Option<Read<Inventory<PoolNode>>>,
}

impl Process {
    fn start(settings: &Settings, role: Role, model: &Model) -> Self {
        Self {
            memory: Memory::new(role, model.now),
            settings: settings.clone(),
            intent: None,
            in_pass: false,
            frozen_nodes: None,
        }
    }

    fn step(&mut self, model: &mut Model, rng: &mut SmallRng, faulty: bool) {
        let mut unlucky = || faulty && rng.random_ratio(1, 12);
        let mishaps = [unlucky(), unlucky(), unlucky(), unlucky()];
        let Some((seen, action)) = self.intent.take() else { return self.look(model, mishaps) };
        let [not_sent, reply_lost, ..] = mishaps;
        if let Action::Evict(pod) = &action {
            self.memory.last_evicted = Some(pod.uid.clone());
        }
        let outcome =
            if not_sent { Err(failure(Kind::Unavailable)) } else { model.apply(&action, &seen, &mut self.memory, rng) };
        match outcome.and(if reply_lost { Err(failure(Kind::Unavailable)) } else { Ok(()) }) {
            Ok(()) => self.memory.succeeded(action.job().unwrap()),
            Err(failure) => self.memory.failed(action.job().unwrap(), failure, model.now),
        }
    }

    fn look(&mut self, model: &Model, [no_target, no_tokens, no_pods, no_proof]: [bool; 4]) {
        if !std::mem::replace(&mut self.in_pass, true) {
            self.memory.begin_pass(true, MINUTE, model.now);
        }
        let (mut seen, unavailable) = (model.snapshot(), failure(Kind::Unavailable));
        seen.target = seen.target.and_then(|target| if no_target { Err(unavailable.clone()) } else { Ok(target) });
        seen.tokens = seen.tokens.and_then(|tokens| if no_tokens { Err(unavailable.clone()) } else { Ok(tokens) });
        seen.pods = seen.pods.and_then(|pods| if no_pods { Err(unavailable.clone()) } else { Ok(pods) });
        seen.surroundings.nodes = self.frozen_nodes.clone().unwrap_or(seen.surroundings.nodes);
        self.memory.saw(&seen, &self.settings.policy, model.now);
        for _ in 0..fixtures::MOST_PROOFS {
            let mut plan =
                plan(View { snapshot: &seen, memory: &self.memory, settings: &self.settings, now: model.now });
            match plan.actions.drain(..).next() {
                Some(Action::Prove(tokens)) => {
                    let answer = if no_proof { Answer::Failed(unavailable.clone()) } else { model.prove() };
                    for token in &tokens {
                        self.memory.proved(token.tag(), answer.clone(), model.now);
                    }
                }
                Some(action) => {
                    self.check(&action, &seen, model);
                    return self.intent = Some((seen, action));
                }
                None => {
                    self.in_pass = false;
                    return self.memory.end_pass(plan.baseline_current);
                }
            }
        }
        panic!("the plan asks for proof without end");
    }

    /// What must hold of a decision, at the moment of the look that it rests on.
    fn check(&self, action: &Action, seen: &Snapshot, model: &Model) {
        assert!(seen.target.is_ok() && seen.tokens.is_ok(), "promise 4: {action:?} after a failed read");
        assert!(!model.target.as_ref().is_some_and(|target| target.paused), "{action:?} while paused");
        let published = model.target.as_ref().and_then(|target| target.value.as_ref());
        let published_works = published.is_some_and(|value| model.works(value));
        match action {
            Action::Publish { token, .. } => {
                assert!(model.works(&Value::Token(token.tag().clone())), "promise 8: published a dead token");
                assert!(
                    matches!(self.memory.proofs[token.tag()].answer, Answer::Accepted { .. }),
                    "promise 3: published without proof"
                );
            }
            Action::Mint { origin, .. } => {
                assert_ne!(self.settings.policy.source, Source::Aks);
                let refused_for_long = self
                    .memory
                    .proofs
                    .values()
                    .any(|proof| proof.answer == Answer::Unauthenticated && proof.at - proof.since >= SECOND * 30);
                assert!(
                    origin.trigger != Trigger::Dead || !published_works || refused_for_long,
                    "promise 4: minted for a token that works"
                );
            }
            Action::Evict(_) | Action::DeletePod(_) | Action::Retire { .. } => {
                assert!(seen.pods.is_ok() && published_works, "promise 4: {action:?} with no working token to go to");
                assert!(
                    self.memory.notes.history.rounds.len() <= 2 * self.settings.max_restarts_per_hour,
                    "too many rounds"
                );
            }
            _ => {}
        }
    }
}

/// Something that AKS, a person or another program does.
fn disturb(model: &mut Model, rng: &mut SmallRng) {
    let any_token = model.tokens.keys().choose(rng).cloned().unwrap_or_default();
    match rng.random_range(0..14) {
        0 => drop(model.add_cluster_token()),
        1 | 2 => drop(model.tokens.remove(&any_token)),
        3 => model.target = None,
        // A value that is put back before anyone looks leaves no trace, so this one is always new.
        4 => {
            let value =
                if rng.random() { Value::Token(model.add_cluster_token().tag().clone()) } else { Value::Malformed };
            model.change_target(|target| target.value = Some(value));
        }
        5 => model.change_target(|target| target.notes = Notes::default()),
        6 => model.change_target(|target| target.paused = !target.paused && rng.random()),
        7 => model.launching ^= true,
        8 => model.budget_blocks ^= true,
        9 => (model.image, model.node_created) = (model.image + usize::from(rng.random::<bool>()), model.now),
        10 => model.refuses_until = model.now + SECOND * rng.random_range(1..40),
        11 => {
            // A container that restarts reads the Secret again.
            model.note_holders();
            model.pods.iter_mut().choose(rng).into_iter().for_each(|(_, held)| *held = None);
        }
        _ => model.now += *[SECOND * 10, MINUTE * 20, HOUR * 2, DAY * 16].choose(rng).unwrap(),
    }
}

fn history(seed: u64) {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let mut model = Model::new(rng.random_range(1..=2));
    model.add_cluster_token();
    let mut settings = fixtures::settings();
    settings.policy.source = *SOURCES.choose(rng).unwrap();
    settings.policy.restart = *[Restart::Evict, Restart::Force].choose(rng).unwrap();
    let mut processes: Vec<_> =
        (0..rng.random_range(1..=2)).map(|_| Process::start(&settings, Role::Operator, &model)).collect();

    for _ in 0..STEPS {
        model.now += SECOND / 3;
        let process = processes.iter_mut().choose(rng).unwrap();
        match rng.random_range(0..24) {
            0 => {
                // A rolling upgrade: the other copy keeps the settings that it has.
                if rng.random_ratio(1, 4) {
                    settings.policy.source = *SOURCES.choose(rng).unwrap();
                }
                *process = Process::start(&settings, Role::Operator, &model);
            }
            1 if settings.policy.source != Source::Aks => {
                let earlier: BTreeSet<_> = model.tokens.keys().cloned().collect();
                *process = Process::start(&settings, Role::Rotate { revoke: rng.random(), earlier }, &model);
            }
            1..=4 => disturb(&mut model, rng),
            5 if rng.random_ratio(1, 4) => process.frozen_nodes = Some(model.snapshot().surroundings.nodes),
            5..=7 => model.run_controllers(),
            _ => {
                process.step(&mut model, rng, true);
                if rng.random() {
                    process.step(&mut model, rng, true);
                }
            }
        }
    }

    // The faults end. The launch in progress may not, and the longest wait for it is an hour.
    (model.budget_blocks, model.refuses_until) = (false, model.now);
    model.change_target(|target| target.paused = false);
    model.add_cluster_token();
    for process in processes.iter_mut().filter(|process| process.memory.role != Role::Operator) {
        *process = Process::start(&settings, Role::Operator, &model);
    }
    let mut calm_rounds = 0;
    for round in 0.. {
        assert!(round < 100, "promise 9: it does not come to rest");
        let writes = model.writes;
        for process in &mut processes {
            process.step(&mut model, rng, false);
            process.step(&mut model, rng, false);
        }
        model.run_controllers();
        let idle = writes == model.writes && processes.iter().all(|process| process.intent.is_none());
        calm_rounds = if idle { calm_rounds + 1 } else { 0 };
        model.now += if idle { MINUTE * 31 } else { SECOND };
        if calm_rounds == 4 {
            model.now -= MINUTE * 31;
            break;
        }
    }
    let published = model.target.as_ref().and_then(|target| target.value.as_ref());
    assert!(published.is_some_and(|value| model.works(value)), "promise 1: the Secret has no working token");
    assert!(model.pods.iter().all(|(_, held)| held.as_ref() == published), "promise 1: a pod holds another token");
}

#[test]
fn the_promises_hold_through_random_faults() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or("0..2000".to_owned());
    let (first, end) = seeds.split_once("..").expect("SIMULATION_SEEDS is like 0..1000000");
    let seeds = Mutex::new(first.parse::<u64>().unwrap()..end.parse().unwrap());
    let next = || seeds.lock().unwrap().next();
    let broken = Mutex::new(BTreeSet::new());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                let failing = std::iter::from_fn(next).filter(|&seed| catch_unwind(|| history(seed)).is_err());
                let failing: Vec<_> = failing.take(MOST_FAILURES).collect();
                broken.lock().unwrap().extend(failing);
            });
        }
    });
    let broken = broken.into_inner().unwrap();
    assert!(broken.is_empty(), "the histories of these seeds broke a promise: {broken:?}");
}
