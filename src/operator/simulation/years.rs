//! Whole years with default settings and no fault: how often Karpenter is restarted, and whether each VM can rejoin.

use std::cell::RefCell;
use std::rc::Rc;

use super::model::Model;
use super::process::Process;
use crate::model::time::{DAY, HOUR, MINUTE, SECOND, Span};
use crate::scene::{START, settings};

/// What a year came to.
struct Year {
    restarts: usize,
    minted: usize,
    most_live_tokens: usize,
}

/// A VM is launched every day, and lives for `vm_life`. `each_day` is given the day's number.
fn year(vm_life: Span, each_day: impl Fn(i32, &Rc<RefCell<Model>>, &mut Process)) -> Year {
    let model = Rc::new(RefCell::new(Model::new(1)));
    let mut process = Process::start(settings(), &model, 0);
    let mut most_live_tokens = 0;
    settle(&model, &mut process);
    model.borrow_mut().stopped = 0;
    for day in 1..=365 {
        for hours in [0, 8, 16] {
            model.borrow_mut().now = START + DAY * day + HOUR * hours;
            if hours == 0 {
                each_day(day, &model, &mut process);
            }
            settle(&model, &mut process);

            let mut model = model.borrow_mut();
            let now = model.now;
            if hours == 8 {
                model.launch_vm(0);
            }
            model.vms.retain(|(claim, _)| now - claim.created < vm_life);
            assert!(
                model.knowable_holdings().all(|held| model.works(held)),
                "a VM is lost on day {day}"
            );
            let live = model
                .tokens
                .values()
                .filter(|secret| secret.is_live_own(now));
            most_live_tokens = most_live_tokens.max(live.count());
        }
    }
    let model = model.borrow();
    Year {
        restarts: model.stopped,
        minted: model.ever_minted.len(),
        most_live_tokens,
    }
}

/// Runs the loop until it has nothing to write. A new pod takes a minute.
fn settle(model: &RefCell<Model>, process: &mut Process) {
    loop {
        let writes = model.borrow().writes;
        process.step();
        while !process.is_between_passes() {
            model.borrow_mut().now += SECOND;
            process.step();
        }
        let mut model = model.borrow_mut();
        if model.writes == writes {
            return;
        }
        model.now += MINUTE;
        model.run_controllers();
    }
}

#[test]
fn a_year_of_weekly_upgrades_has_no_eviction_and_loses_no_vm() {
    let year = year(DAY * 60, |day, model, process| {
        if day % 7 == 0 {
            model.borrow_mut().replace_node(1);
            settle(model, process);
            model.borrow_mut().drain();
        }
    });
    assert_eq!((year.restarts, year.minted), (0, 53));
    // One for each week of a VM's life, and the two at its ends.
    assert!(year.most_live_tokens <= 11, "{}", year.most_live_tokens);
}

#[test]
fn a_year_of_upgrades_that_rotate_the_token_while_karpenter_starts_has_no_eviction() {
    for minutes_ahead in [-5, 0, 5] {
        let year = year(DAY * 14, |day, model, process| {
            if day % 7 == 0 {
                let mut cluster = model.borrow_mut();
                (cluster.slowness, cluster.skew) = (MINUTE * 3, MINUTE * minutes_ahead);
                cluster.drain();
                cluster.replace_node(1);
                drop(cluster);
                settle(model, process);
            }
        });
        assert_eq!((year.restarts, year.minted), (0, 53), "{minutes_ahead}");
    }
}

#[test]
fn a_token_that_a_container_read_in_a_restart_that_was_reported_late_lives_on() {
    let year = year(DAY * 14, |day, model, process| {
        // The token is replaced on day 15, and again by this upgrade.
        if day == 20 {
            let mut cluster = model.borrow_mut();
            cluster.slowness = MINUTE * 3;
            cluster.crash(0);
            cluster.run_controllers();
            cluster.replace_node(1);
            drop(cluster);
            settle(model, process);
            model.borrow_mut().now += MINUTE * 6;
        }
    });
    assert!((5..=6).contains(&year.restarts), "{}", year.restarts);
}

#[test]
fn a_year_without_a_drain_has_five_or_six_restarts_and_loses_no_vm() {
    let year = year(DAY * 14, |_, _, _| ());
    assert!((5..=6).contains(&year.restarts), "{}", year.restarts);
    // The VMs' token, Karpenter's, and the published one.
    assert_eq!(year.most_live_tokens, 3);
}

#[test]
fn a_cluster_that_is_stopped_every_night_keeps_only_the_tokens_that_are_held() {
    let year = year(DAY * 3, |day, model, process| {
        model.borrow_mut().replace_node(0);
        model.borrow_mut().drain();
        model.borrow_mut().now += MINUTE;
        *process = Process::start(settings(), model, day.unsigned_abs().into());
    });
    assert_eq!((year.restarts, year.minted), (0, 366));
    assert!(year.most_live_tokens <= 6, "{}", year.most_live_tokens);
}
