//! Plain data, shared by the code that does I/O and the code that decides.
//!
//! Nothing here makes a request or reads a clock. Text from outside has been through [`text::clean`]
//! by the time that it is in one of these types. They are all imported from here, as `crate::model::Pod`.

mod aks;
mod background;
mod claim;
mod commands;
mod event;
mod failure;
mod finding;
mod install;
mod joins;
mod karpenter;
mod listed;
mod lookups;
mod node;
mod objects;
mod pending;
mod placement;
mod pool;
mod reason;
mod remark;
mod report;
mod settings;
mod snapshot;
mod stored;
mod subject;
pub mod text;
pub mod time;
mod token;
mod version;
mod write;

pub use self::{
    aks::*, background::*, claim::*, event::*, failure::*, finding::*, install::*, joins::*,
    karpenter::*, listed::*, lookups::*, node::*, objects::*, pending::*, placement::*, pool::*,
    reason::*, remark::*, report::*, settings::*, snapshot::*, stored::*, subject::*, token::*,
    version::*, write::*,
};
