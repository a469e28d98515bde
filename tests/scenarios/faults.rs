//! Faults at each write of the main scenarios. The writes are counted in a clean run.
//! A faulty run must reach the same end, with at most one more token and one more round, and stay still.
//!
//! In `cargo test` each write meets one fault. In `cargo matrix` it meets them all.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use harness::http::Request;
use harness::karpenter::Karpenter;
use harness::process::Process;
use harness::proxy::Fault;
use harness::until;
use harness::world::World;

use crate::{NEW_IMAGE, OLD_IMAGE, world};

/// A short recheck is a short deadline, which a hang must run into.
const FLAGS: [&str; 4] = ["--recheck-interval", "2s", "--max-restart-delay", "0s"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scenario {
    FirstInstall,
    Rotation,
    DeadToken,
    ClusterEvent,
    Revoke,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Kill,
    LostReply,
    Code(u16),
    Hang,
}

const MISHAPS: [Mishap; 6] = [
    Mishap::Kill,
    Mishap::Code(409),
    Mishap::LostReply,
    Mishap::Code(429),
    Mishap::Hang,
    Mishap::Code(500),
];

/// Events go out beside the loop, in no fixed order with the other writes, so they are numbered apart.
#[derive(Clone, Copy, Debug)]
enum Write {
    Object(usize),
    Event(usize),
    EveryEvent,
}

#[derive(Debug, PartialEq)]
struct End {
    old_token_works: bool,
    old_token_retired: bool,
    cluster_events: usize,
}

#[derive(Debug)]
struct Outcome {
    end: End,
    writes: usize,
    events: usize,
    mints: usize,
    restarts: usize,
}

/// Sets the scene, up to the change that joinkeeper must answer. Returns the token that is to go.
fn prepare(world: &World, scenario: Scenario) -> String {
    world.add_pool_node("system", OLD_IMAGE);
    if scenario == Scenario::FirstInstall {
        world.overwrite(&world.add_token());
    } else {
        world.cli(&["sync"]).exits(0);
    }
    world.start_karpenter(Karpenter::wired());
    let old = world.held();
    match scenario {
        Scenario::DeadToken => world.delete_token(&old),
        Scenario::ClusterEvent => drop(world.add_pool_node("system", NEW_IMAGE)),
        Scenario::FirstInstall | Scenario::Rotation | Scenario::Revoke => {}
    }
    old
}

/// Returns whether the fault has struck. The process is only known once it has started, and this must come first.
fn arm(
    world: &World,
    (mishap, write): (Mishap, Write),
    victim: Arc<OnceLock<Arc<Process>>>,
) -> Arc<AtomicBool> {
    let struck = Arc::new(AtomicBool::new(false));
    let (flag, mut number) = (struck.clone(), 0..);
    world.proxy.inject(move |request| {
        let strikes = match write {
            Write::Object(wanted) => request.is_step() && number.next() == Some(wanted),
            Write::Event(wanted) => request.is_event() && number.next() == Some(wanted),
            Write::EveryEvent => request.is_event(),
        };
        flag.fetch_or(strikes, Ordering::SeqCst);
        let victim = victim.clone();
        match mishap {
            _ if !strikes => Fault::None,
            Mishap::Kill => Fault::Then(Box::new(move || victim.wait().kill())),
            Mishap::LostReply => Fault::LoseReply,
            Mishap::Code(code) => Fault::Fail(code),
            Mishap::Hang => Fault::Hang,
        }
    });
    struck
}

fn has_made_its_notes(world: &World) -> bool {
    let changes = world.note("changes");
    let last = changes["tokens"]
        .as_array()
        .and_then(|tokens| tokens.last());
    // A pod that has stopped stays among the holders until it is gone, and a successor may have yet to see that.
    let holders = world.note("holders");
    let has_one_holder = holders["next"]
        .as_object()
        .is_some_and(|pods| pods.len() == 1);
    world.note("settings").is_object()
        && has_one_holder
        && world.note("baseline").is_object()
        && last.is_some_and(|last| last["heldAt"].is_string())
}

fn play(scenario: Scenario, fault: Option<(Mishap, Write)>) -> Outcome {
    let world = world();
    let old = prepare(&world, scenario);
    let before = (
        world.writes(),
        world.proxy.count(Request::is_event),
        world.mints(),
    );
    let victim = Arc::new(OnceLock::new());
    let struck = fault.map(|fault| arm(&world, fault, victim.clone()));
    let command: &[&str] = match scenario {
        Scenario::Rotation => &["rotate"],
        Scenario::Revoke => &["rotate", "--revoke"],
        _ => &["run"],
    };
    let first = world.start(&mut world.command(&[command, &FLAGS].concat()));
    let _ = victim.set(first.process.clone());

    // A command that ends by itself must have done the whole job. After a kill, an operator takes over.
    let has_done_its_part = || {
        let (running, Some(token)) = (world.kubelet().running(), world.published()) else {
            return false;
        };
        token != old
            && !running.is_empty()
            && running.iter().all(|life| life.token == token)
            && world
                .own_tokens()
                .iter()
                .all(|own| *own == token || world.is_retired(own))
            && world.note("history")["holdsDead"] == false
    };
    let is_done = || has_done_its_part() && world.at_rest().is_some();
    // A cluster event restarts nothing, so Karpenter takes the new token only when the upgrade drains it.
    let mut awaits_drain = scenario == Scenario::ClusterEvent;
    let mut drain_once_published = || {
        let record = world.note("record");
        if awaits_drain && record["seal"].is_object() && record["token"]["id"] != old[..6] {
            assert!(!world.is_retired(&old), "it is retired while it is held");
            world.drain_karpenter();
            awaits_drain = false;
        }
    };
    until("it ends or is done", || {
        drain_once_published();
        first.exit_status().is_some() || (command == ["run"] && is_done())
    });
    let (writes, events) = (
        world.writes() - before.0,
        world.proxy.count(Request::is_event) - before.1,
    );
    world.proxy.heal();
    let struck = struck.is_some_and(|struck| struck.load(Ordering::SeqCst));
    // Which bookkeeping shares a write depends on timing, so a run may have fewer writes than the clean one.
    let never_made = |write| match write {
        Write::Object(number) => number >= writes,
        Write::Event(number) => number >= events,
        Write::EveryEvent => false,
    };
    assert!(
        fault.is_none_or(|(_, write)| struck || never_made(write)),
        "{fault:?} never struck"
    );
    let killed = struck && matches!(fault, Some((Mishap::Kill, _)));
    until("the kill has taken effect", || {
        !killed || first.exit_status().is_some()
    });
    assert!(
        killed
            || first
                .exit_status()
                .is_none_or(|status| status.success() && has_done_its_part()),
        "{scenario:?} with {fault:?} was left undone"
    );
    let _operator = first.exit_status().map(|_| world.run(&FLAGS));
    until(&format!("{scenario:?} with {fault:?} is done"), || {
        drain_once_published();
        is_done()
    });
    until("the operator has made its notes", || {
        has_made_its_notes(&world)
    });
    assert!(world.joins(&world.held()));
    world.assert_still();
    let end = End {
        old_token_works: world.token(&old).is_some(),
        old_token_retired: world.is_retired(&old),
        cluster_events: world.note("baseline")["events"]
            .as_array()
            .map_or(0, Vec::len),
    };
    Outcome {
        end,
        writes,
        events,
        mints: world.mints() - before.2,
        restarts: world.restarts(),
    }
}

fn clean_run(scenario: Scenario) -> Arc<Outcome> {
    static CLEAN: Mutex<Vec<(Scenario, Arc<Outcome>)>> = Mutex::new(Vec::new());
    let known = CLEAN
        .lock()
        .unwrap()
        .iter()
        .find(|(known, _)| *known == scenario)
        .map(|(_, clean)| clean.clone());
    let clean = known.unwrap_or_else(|| Arc::new(play(scenario, None)));
    CLEAN.lock().unwrap().push((scenario, clean.clone()));
    let restarts = usize::from(scenario != Scenario::ClusterEvent);
    assert!(
        clean.writes >= 5 && clean.events >= 3 && (clean.mints, clean.restarts) == (1, restarts),
        "{clean:?}"
    );
    clean
}

fn survives(scenario: Scenario, mishap: Mishap, write: Write) {
    let (clean, faulty) = (clean_run(scenario), play(scenario, Some((mishap, write))));
    // Where a clean run restarts nothing, no fault is a reason to.
    let alike = faulty.end == clean.end
        && faulty.mints <= clean.mints + 1
        && faulty.restarts <= clean.restarts * 2;
    assert!(
        alike,
        "{mishap:?} at {write:?} of {scenario:?}: {faulty:?}, but clean: {clean:?}"
    );
}

/// Nothing waits for an Event or repeats it, so short of a kill they can all fail in one run.
fn event_writes(clean: &Outcome, mishap: Mishap) -> Vec<Write> {
    if mishap == Mishap::Kill {
        (0..clean.events).map(Write::Event).collect()
    } else {
        vec![Write::EveryEvent]
    }
}

/// The writes take the mishaps in turn, and then the Events take one. That is at least six, so each mishap is played.
/// Each scenario starts with another, so that a kind of write does not always meet the same.
fn survives_one_at_each_write(scenario: Scenario) {
    let clean = clean_run(scenario);
    let mishap = |number: usize| MISHAPS[(scenario as usize + number) % MISHAPS.len()];
    for number in 0..clean.writes {
        survives(scenario, mishap(number), Write::Object(number));
    }
    let last = mishap(clean.writes);
    survives(scenario, last, event_writes(&clean, last)[0]);
}

fn survives_at_each_write(scenario: Scenario, wanted: fn(&Mishap) -> bool) {
    let clean = clean_run(scenario);
    for mishap in MISHAPS.into_iter().filter(wanted) {
        let objects = (0..clean.writes).map(Write::Object);
        for write in objects.chain(event_writes(&clean, mishap)) {
            survives(scenario, mishap, write);
        }
    }
}

macro_rules! scenarios {
    ($($name:ident: $scenario:ident,)*) => {$(
        mod $name {
            use super::{Mishap, Scenario, survives_at_each_write, survives_one_at_each_write};

            #[test]
            fn survives_one_fault_at_each_write() {
                survives_one_at_each_write(Scenario::$scenario);
            }

            #[test]
            #[ignore = "run by cargo matrix"]
            fn whole_matrix_of_kills_lost_replies_and_hangs() {
                survives_at_each_write(Scenario::$scenario, |it| !matches!(it, Mishap::Code(_)));
            }

            #[test]
            #[ignore = "run by cargo matrix"]
            fn whole_matrix_of_409_429_and_500() {
                survives_at_each_write(Scenario::$scenario, |it| matches!(it, Mishap::Code(_)));
            }
        }
    )*};
}

scenarios! {
    first_install: FirstInstall,
    rotation: Rotation,
    dead_token: DeadToken,
    cluster_event: ClusterEvent,
    revoke: Revoke,
}
