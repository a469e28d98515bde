//! All talk with the Kubernetes API server, through kube's typed `Api`.
//!
//! Nothing here decides anything: objects go in and come out as the plain values of `model`.

mod client;
mod clock;
mod collection;
mod connect;
mod convert;
mod events;
mod follow;
mod kubeconfig;
mod log;
mod login;
mod lookups;
mod objects;
mod observe;
mod plugin;
mod prove;
mod proxy;
mod references;
mod replies;
mod reports;
mod source;
mod subject;
mod watches;
mod write;

pub use client::Client;
pub use connect::connect;
pub use events::Notice;
pub use follow::Watches;
pub use kubeconfig::{ConnectError, Kubeconfig};
