//! Drives the real pass against a model of the cluster, through random faults, and checks the promises at every step.
//!
//! `SIMULATION_SEEDS=a..b` chooses the histories, and a failure names its seed.

mod model;
mod process;
mod promises;
mod years;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::sync::Mutex;
use std::thread;

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};

use crate::model::time::{DAY, HOUR, MINUTE, SECOND, Span};
use crate::model::{Mode, RestartMode, Settings, Source, StoredState, TokenValue};
use crate::scene::settings;
use model::Model;
use process::Process;

const STEPS: usize = 60;
const SOURCES: [Source; 3] = [Source::Auto, Source::Own, Source::Aks];
const SLOWNESS: [Span; 3] = [Span::zero(), Span::seconds(3), Span::minutes(4)];
/// For each thread.
const MOST_FAILURES: usize = 5;

/// Something that AKS, a person or another program does.
fn disturb(model: &mut Model, rng: &mut SmallRng) {
    let any_token = model.tokens.keys().choose(rng).cloned().unwrap_or_default();
    match rng.random_range(0..30) {
        0 => drop(model.add_aks_token()),
        1 | 2 => model.delete_token(&any_token),
        3 => model.delete_target(),
        // A value that is put back before anyone looks leaves no trace, so this one is always new.
        4 => {
            let value = if rng.random() {
                TokenValue::Token(model.add_aks_token().fingerprint().clone())
            } else {
                TokenValue::Malformed
            };
            model.change_target(|target| target.value = Some(value));
        }
        5 => model.change_target(|target| target.state = StoredState::default()),
        6 => model.change_target(|target| target.paused = !target.paused && rng.random()),
        7 => model.launching ^= true,
        8 => model.budget_blocks ^= true,
        9 => model.replace_node(rng.random_range(0..2)),
        10 => model.refuses_until = model.now + SECOND * rng.random_range(1..40),
        11 => model.crash(rng.random_range(0..2)),
        12 => model.cordoned ^= true,
        13 => model.pods_fail ^= true,
        14 => model.finalizers.extend(model.tokens.keys().cloned()),
        15 => model.remove_finalizers(),
        16 => model.back_up(),
        17 => model.restore(),
        18 => model.steal("zzaaaa"),
        19..=21 => model.launch_vm(rng.random_range(0..2)),
        22 => drop(model.vms.pop()),
        23 if !model.cordoned => model.drain(),
        24 => model.skew = MINUTE * rng.random_range(-5..=5),
        25 => model.slowness = *SLOWNESS.choose(rng).unwrap(),
        _ => {
            model.now += *[SECOND * 10, MINUTE * 20, HOUR * 2, DAY * 16]
                .choose(rng)
                .unwrap()
        }
    }
}

fn history(seed: u64) {
    let rng = &mut SmallRng::seed_from_u64(seed);
    let model = Rc::new(RefCell::new(Model::new(rng.random_range(1..=2))));
    model.borrow_mut().add_aks_token();
    model.borrow_mut().skew = MINUTE * rng.random_range(-5..=5);
    let mut settings = settings();
    settings.shared.source = *SOURCES.choose(rng).unwrap();
    settings.shared.restart = *[RestartMode::Evict, RestartMode::Force]
        .choose(rng)
        .unwrap();
    let mut processes: Vec<_> = (0..rng.random_range(1..=2))
        .map(|_| Process::start(settings.clone(), &model, rng.random()))
        .collect();

    // Half of the histories begin on a cluster at rest, so that a backup or a cordon finds something to spoil.
    if rng.random() {
        (0..12).for_each(|_| processes[0].step());
        model.borrow_mut().run_controllers();
        model.borrow_mut().back_up();
    }

    model.borrow_mut().slowness = *SLOWNESS.choose(rng).unwrap();
    model.borrow_mut().requests_fail = true;
    for _ in 0..STEPS {
        model.borrow_mut().now += SECOND / 3;
        let process = processes.iter_mut().choose(rng).unwrap();
        match rng.random_range(0..24) {
            // A kill, or a rolling upgrade: the other copy keeps the settings that it has.
            0 => {
                if rng.random_ratio(1, 4) {
                    settings.shared.source = *SOURCES.choose(rng).unwrap();
                }
                *process = Process::start(settings.clone(), &model, rng.random());
            }
            1 if settings.shared.source != Source::Aks => {
                let mode = Mode::Rotate {
                    revoke: rng.random(),
                    earlier: model.borrow().tokens.keys().cloned().collect(),
                };
                *process = Process::start(
                    Settings {
                        mode,
                        ..settings.clone()
                    },
                    &model,
                    rng.random(),
                );
            }
            1..=4 => disturb(&mut model.borrow_mut(), rng),
            5 if rng.random_ratio(1, 4) => process.freeze_watch_of_nodes(),
            5..=7 => model.borrow_mut().run_controllers(),
            _ => (0..rng.random_range(1..=2)).for_each(|_| process.step()),
        }
    }

    model.borrow_mut().end_faults();
    for process in processes.iter_mut().filter(|process| !process.is_operator) {
        *process = Process::start(settings.clone(), &model, rng.random());
    }
    come_to_rest(&model, &mut processes);
    promises::at_the_end(&model.borrow());
}

/// Runs until nothing has been written for longer than any wait, which is an hour.
fn come_to_rest(model: &RefCell<Model>, processes: &mut [Process]) {
    let mut calm_rounds = 0;
    for _ in 0..100 {
        let writes = model.borrow().writes;
        for process in processes.iter_mut() {
            process.step();
            process.step();
        }
        let mut model = model.borrow_mut();
        model.run_controllers();
        let idle = writes == model.writes && processes.iter().all(Process::is_between_passes);
        calm_rounds = if idle { calm_rounds + 1 } else { 0 };
        if calm_rounds == 4 {
            return;
        }
        model.now += if idle { MINUTE * 31 } else { SECOND };
    }
    panic!("promise 9: it does not come to rest");
}

#[test]
fn the_promises_hold_through_random_faults() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or("0..300".to_owned());
    let (first, end) = seeds
        .split_once("..")
        .expect("SIMULATION_SEEDS is like 0..1000000");
    play(first.parse().unwrap()..end.parse().unwrap());
}

#[test]
#[ignore = "run by cargo matrix"]
fn whole_matrix_of_histories() {
    play(0..2000);
}

fn play(seeds: Range<u64>) {
    let seeds = Mutex::new(seeds);
    let next = || seeds.lock().unwrap().next();
    let broken = Mutex::new(BTreeSet::new());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                let failing = std::iter::from_fn(next)
                    .filter(|&seed| catch_unwind(|| history(seed)).is_err());
                let failing: Vec<_> = failing.take(MOST_FAILURES).collect();
                broken.lock().unwrap().extend(failing);
            });
        }
    });
    let broken = broken.into_inner().unwrap();
    assert!(
        broken.is_empty(),
        "the histories of these seeds broke a promise: {broken:?}"
    );
}
