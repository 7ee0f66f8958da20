//! Retries a command that failed only because another engine was setting up the same backend.
//!
//! The `pg` backend creates its tables without a lock. It creates workspaces under one lock for the whole database, and
//! `workspace select` has no option to wait for that.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use crate::runner::files::read;
use crate::runner::invocation::Invocation;
use crate::runner::session::Runner;

const RETRY_FOR: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(250);

/// As [`Runner::engine`], for a command that is safe to repeat. Only the last attempt's output remains.
pub async fn run_with_retries(runner: &mut Runner<'_>, invocation: &Invocation) -> Result<bool> {
    let [output, errors] = ["out", "err"].map(|extension| invocation.stage.file(runner.control, extension));
    let deadline = Instant::now() + RETRY_FOR;
    while !runner.engine(invocation).await? {
        let collided = is_collision(&String::from_utf8_lossy(&read(&errors)));
        if !collided || Instant::now() > deadline || runner.unless_stopped(sleep(PAUSE)).await.is_none() {
            return Ok(false);
        }
        [&output, &errors].into_iter().try_for_each(std::fs::remove_file)?;
    }
    Ok(true)
}

fn is_collision(errors: &str) -> bool {
    // The engine wraps its messages.
    let errors = errors.split_whitespace().collect::<Vec<_>>().join(" ");
    errors.contains("locked for workspace creation")
        || errors.contains("pq: duplicate key value violates unique constraint \"pg_")
        || (errors.contains("pq: ") && errors.contains("\" already exists"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_state_or_a_refused_login_is_no_collision() {
        assert!(is_collision(
            "Error: pq: duplicate key value violates unique\nconstraint \"pg_type_typname_nsp_index\""
        ));
        assert!(is_collision("Error: pq: relation \"states\" already exists"));
        assert!(is_collision("Error message: Cannot lock workspace; already locked for workspace\ncreation: pr-1"));
        assert!(!is_collision("Error message: Workspace is already locked: pr-1"));
        assert!(!is_collision("Error: pq: password authentication failed for user \"admin\""));
    }
}
