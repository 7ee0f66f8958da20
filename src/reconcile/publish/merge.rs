//! Asks the forge for the merge that `automerge` calls for.

use anyhow::Result;
use jiff::Timestamp;

use super::Publisher;
use crate::forge::ForgeError;
use crate::model::Merge;
use crate::reconcile::repository::Repository;
use crate::report::markdown::code;

impl Publisher<'_> {
    /// Call once the statuses are posted, since the merge may need them. The answer is stored for the next pass to
    /// tell. Returns whether it is a new one.
    pub async fn merge(&self) -> Result<bool> {
        let Some((request, pull)) = self.decision.merge.as_ref().zip(self.seen.facts.pull()) else { return Ok(false) };
        let Repository { service, forge, repo, .. } = self.repository;
        let mut subject_state = service.store.subject_state(&self.lease.subject).await?;
        let Some(intended) = &mut subject_state.automerge else { return Ok(false) };
        intended.is_unanswered = true;
        service.store.remember(self.lease, &subject_state).await?;
        service.store.check(self.lease).await?;
        let answer = match forge.merge(repo, pull, request).await {
            Err(error @ (ForgeError::Refused(_) | ForgeError::NotFound(_))) => {
                Merge::Refused(format!("the forge said {}", code(&error.to_string())))
            }
            answer => answer?,
        };
        let Some(intended) = &mut subject_state.automerge else { return Ok(false) };
        let is_new = intended.answer.as_ref().is_none_or(|(known, _)| *known != answer);
        if is_new {
            intended.answer = Some((answer, Timestamp::now()));
        }
        intended.is_unanswered = false;
        service.store.remember(self.lease, &subject_state).await.map(|()| is_new)
    }
}
