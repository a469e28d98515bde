//! The tasks beside a loop. Each runs for ever, and the loop cannot be trusted without it.

use tokio::task::JoinSet;

/// Runs `work` for as long as every task does. A watch that has died would leave its inventory frozen.
pub async fn supervised<T>(
    tasks: &mut JoinSet<()>,
    work: impl Future<Output = T>,
) -> Result<T, String> {
    tokio::select! {
        biased;
        Some(ended) = tasks.join_next() => {
            let why = ended.map_or_else(|panic| panic.to_string(), |()| "it returned".to_owned());
            Err(format!("a task has stopped, so what joinkeeper knows may be out of date: {why}"))
        }
        done = work => Ok(done),
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_or_returns_ends_the_loop() {
        let mut tasks = JoinSet::new();
        tasks.spawn(pending());
        assert_eq!(supervised(&mut tasks, async { 7 }).await.unwrap(), 7);

        tasks.spawn(async { panic!("a watch broke") });
        let ended = supervised(&mut tasks, pending::<()>()).await.unwrap_err();
        assert!(ended.contains("a watch broke"), "{ended}");

        tasks.spawn(async {});
        let ended = supervised(&mut tasks, pending::<()>()).await.unwrap_err();
        assert!(ended.ends_with("it returned"), "{ended}");
    }
}
