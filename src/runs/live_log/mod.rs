//! The log of a run that is still going. It never shows what the finished log would hide.
//!
//! Each time, the end of the run's output is read and redacted afresh, so it does not matter where a read ends, or
//! whether the run has started again. `disclosure` decides what may be shown yet, and `render` words it.

pub(super) mod disclosure;
pub(super) mod render;

use anyhow::Result;

use super::executor::Executor;
use super::handle::RunHandle;
use crate::model::{Operation, Printed};
use crate::plan::Secrets;
use crate::runtime::blocking;
use disclosure::Disclosure;

#[derive(Default)]
pub struct LiveLog {
    disclosure: Option<Disclosure>,
    /// It only grows, since a credential file may be replaced during the run.
    secrets: Secrets,
    printed: Vec<Printed>,
}

impl LiveLog {
    /// The log's last lines, if the run has printed more.
    pub async fn follow(&mut self, handle: &RunHandle, executor: &dyn Executor) -> Result<Option<Vec<String>>> {
        // A proof's trials are not part of its log.
        if matches!(handle.spec.operation, Operation::Prove { .. }) {
            return Ok(None);
        }
        let printed = executor.printed().await?;
        if printed == self.printed {
            return Ok(None);
        }
        let disclosure = match self.disclosure {
            Some(known) => known,
            None => *self.disclosure.insert(disclosure_of(handle).await?),
        };
        // Searching the source is slow, and finds something new only after another program has run.
        let must_search = disclosure.shows_text() && !is_same_programs(&printed, &self.printed);
        // After the output was read, so that none of that is newer than these.
        self.secrets.merge(&executor.given_secrets().await?);
        if must_search {
            self.secrets.merge(&executor.found_secrets().await?);
        }
        let secrets = self.secrets.clone();
        let lines;
        (lines, self.printed) = blocking(move || Ok((render::lines(&printed, disclosure, &secrets), printed))).await?;
        Ok(Some(lines))
    }
}

fn is_same_programs(now: &[Printed], before: &[Printed]) -> bool {
    now.iter().map(|printed| printed.stream).eq(before.iter().map(|printed| printed.stream))
}

async fn disclosure_of(handle: &RunHandle) -> Result<Disclosure> {
    let Some(apply) = handle.spec.operation.as_apply() else { return Ok(Disclosure::Blocks) };
    let (plan, renews_login) = (handle.runs.store.blob(&apply.plan.plan_json()).await?, apply.renews_login);
    let spec = handle.spec.clone();
    // A renewed plan reads a login that the stored one does not have.
    let plan = plan.filter(|_| !renews_login);
    blocking(move || Ok(Disclosure::of_apply(plan.as_deref(), &spec.source.steps, spec.source.unit.is_some()))).await
}
