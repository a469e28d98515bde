//! Why a pod does not run, whoever's it is.

use k8s_openapi::api::core::v1::{ContainerStatus, PodCondition, PodStatus};

use super::{each, word};
use crate::model::{Hearsay, Trouble};

pub fn condition<'a>(status: &'a PodStatus, kind: &str) -> Option<&'a PodCondition> {
    each(&status.conditions).find(|it| it.type_ == kind)
}

pub fn has_ended(status: &PodStatus) -> bool {
    matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
}

/// `longest` bounds its message.
pub fn trouble(status: &PodStatus, longest: usize) -> Trouble {
    if let Some(refusal) = condition(status, "PodScheduled").filter(|it| it.status == "False") {
        return of_condition(refusal, longest);
    }
    let containers = each(&status.init_container_statuses).chain(each(&status.container_statuses));
    let unready = containers.filter(|container| !container.ready);
    let troubles = unready.filter_map(|container| of_container(container, longest));
    troubles.min_by_key(Trouble::is_routine).unwrap_or_default()
}

pub fn of_condition(condition: &PodCondition, longest: usize) -> Trouble {
    Trouble {
        reason: word(condition.reason.clone()),
        message: Hearsay::new(condition.message.as_deref().unwrap_or_default(), longest),
        container: String::new(),
    }
}

fn of_container(container: &ContainerStatus, longest: usize) -> Option<Trouble> {
    let state = container.state.clone()?;
    // Between two back-offs, a container that keeps crashing shows as terminated.
    let (reason, message) = match state.terminated {
        Some(end) if end.exit_code != 0 && container.restart_count > 0 => {
            (Some("CrashLoopBackOff".to_owned()), None)
        }
        _ => state.waiting.map(|it| (it.reason, it.message))?,
    };
    Some(Trouble {
        reason: word(reason),
        message: Hearsay::new(&message.unwrap_or_default(), longest),
        container: container.name.clone(),
    })
}
