//! joinkeeper keeps self-hosted Karpenter on AKS holding a bootstrap token that nodes can join with.
//!
//! Each module imports only those below it in this list. `docs/architecture.md` has a reading order.
//!
//! | Module | Job |
//! |---|---|
//! | [`cli`] | Arguments, one file for each command, and rendering |
//! | [`operator`] | The keeper's loop, the diagnosis's loop, and when to wake |
//! | [`telemetry`] | Logs, Events, metrics and probes |
//! | [`k8s`], [`azure`] | I/O. They import only `model` |
//! | [`diagnose`] | Can nodes join, and why does this pod wait? It imports only `model`. No I/O, and no clock |
//! | [`keep`] | Does Karpenter hold a working token, and what is the next write? No I/O, and no clock |
//! | [`model`] | Plain data |

mod azure;
mod cli;
mod diagnose;
mod k8s;
mod keep;
mod model;
mod operator;
#[cfg(test)]
mod scene;
mod telemetry;

fn main() -> std::process::ExitCode {
    cli::main()
}
