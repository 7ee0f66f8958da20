//! Posts a check run for each project whose part of the report has changed.

use anyhow::Result;

use super::Publisher;
use crate::forge::{CheckRun, or_default};
use crate::model::{Digest, ProjectCheck, SubjectState};
use crate::reconcile::repository::Repository;
use crate::service::links;

impl Publisher<'_> {
    pub(super) async fn check_runs(&self, subject_state: &mut SubjectState) -> Result<()> {
        let (Repository { service, forge, repo, config, .. }, subject) = (self.repository, &self.lease.subject);
        let (Some(runs), Some(pull), Some(view)) =
            (forge.check_runs(), self.seen.facts.pull(), &self.decision.subject_state.view)
        else {
            return Ok(());
        };
        let digest = |check: &ProjectCheck| {
            Digest::of(&(&pull.head, check, view.projects.iter().find(|project| project.name == check.project)))
        };
        let mut changed = self.decision.checks.clone();
        changed.retain(|check| subject_state.check_runs.get(&check.project) != Some(&digest(check)));
        if changed.is_empty() {
            return Ok(());
        }
        let texts = service.check_texts(subject, view, changed.clone(), runs.text_limit()).await?;
        let url = links::of_status(service, subject, Some(view), &[]).await?;
        for (check, text) in changed.iter().zip(texts.into_iter().flatten()) {
            service.store.check(self.lease).await?;
            let name = format!("{}: {}", config.settings.status_prefix, check.project);
            // An App that may only read checks is refused, and does without them.
            or_default(runs.create(repo, pull, &CheckRun { name, check, text, url: url.as_deref() }).await)?;
            subject_state.check_runs.insert(check.project.clone(), digest(check));
            service.store.remember(self.lease, subject_state).await?;
        }
        Ok(())
    }
}
