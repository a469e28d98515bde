//! The diagnosis: can nodes join, and why does this pod wait? It is pure, and writes nothing.
//!
//! A node comes in five [steps](crate::model::Step). From the [`Input`], each of these builds on the one before:
//!
//! | Module | Says |
//! |---|---|
//! | [`attempts`] | How far each claim got, and how it ended |
//! | [`pools`] | Whether each pool is blocked, failing at a step, working or untried |
//! | [`workloads`] | Which claim or pool each waiting pod depends on. That completes the [`Diagnosis`] |
//! | [`steps`] | The findings, a file for each step |
//! | [`verdict`] | Yes, no or unknown |
//!
//! [`why`] is the same, seen from one object. `k8s/convert` turns Kubernetes' objects into the input, and
//! `cli/examine.rs` and [`Summary`] run the whole.

pub mod attempts;
mod compare;
pub mod diagnosis;
mod fit;
mod hints;
mod input;
pub mod known_faults;
pub mod pools;
pub mod rows;
pub mod steps;
mod summary;
pub mod verdict;
pub mod why;
mod workloads;

pub use attempts::Attempt;
pub use diagnosis::Diagnosis;
pub use input::{Input, Presence};
pub use summary::Summary;
