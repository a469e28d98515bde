//! What a user sees, with the real binary against a real API server, under the chart's RBAC and policy.

mod audit;
mod azure;
mod bad_input;
mod causes;
mod chart;
mod cluster_events;
mod commands;
mod docs;
mod faults;
mod first_aid;
mod fleet;
mod guards;
mod held_tokens;
mod installs;
mod joins;
mod kube_traps;
mod kubeconfig;
mod limits;
mod monitoring;
mod no_harm;
mod other_writers;
mod outages;
mod partial_sight;
mod promises;
mod real_node;
mod restarts;
mod safe_repairs;
mod sources;
mod split;
mod stage;
mod stored_data;
mod tenants;
mod token_life;
mod true_verdict;
mod upgrades;
mod verdicts;
mod watched;
mod why;

use harness::world::World;

const BINARY: &str = env!("CARGO_BIN_EXE_joinkeeper");
const OLD_IMAGE: &str = "AKSUbuntu-2204gen2containerd-202607.08.0";
const NEW_IMAGE: &str = "AKSUbuntu-2204gen2containerd-202608.12.0";

fn world() -> World {
    World::new(std::env::var_os("HARNESS_BINARY").unwrap_or(BINARY.into()))
}
