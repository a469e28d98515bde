//! The operator's two loops: the [`Keeper`], which `sync` and `rotate` share, and [the diagnosis's](start_diagnosis).
//!
//! kube's `Controller` is not used. It reconciles each object of one kind, and here there is one subject, the target
//! Secret, which may not exist yet. A `Controller` also runs until it is stopped, where `sync` must look at each
//! pass and decide whether it is finished.

mod cluster;
mod diagnoser;
mod dry_run;
mod keeper;
mod lookups;
mod pass;
mod schedule;
#[cfg(test)]
mod simulation;
mod tasks;

pub use cluster::Live;
pub use diagnoser::start_diagnosis;
pub use dry_run::forecast;
pub use keeper::Keeper;
pub use pass::{Outcome, Reconciler};
pub use tasks::supervised;
