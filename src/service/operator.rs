//! Executes `furrow envs` commands in the operator's own process, whether or not the service is running.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::reports::Reports;
use crate::decide::{OperatorContext, Writes};
use crate::model::{Analysis, Leak, Operation, PlanId, ProjectView, ReportView, Run, StateId, StateStorage};
use crate::report::Report;
use crate::runner::{self, StateVersion};
use crate::runs::Runs;
use crate::runtime::{POLL, random_seed};
use crate::store::{Claim, Conflict};

/// How long the cleanup waits for a run of the service on the same environment.
const CLEANUP_WAIT: Duration = Duration::from_secs(120);

pub struct Operator {
    pub runs: Runs,
    pub state_id: StateId,
}

impl Operator {
    /// Plans a destroy, applies it if `confirm` returns the plan's id, and drops the environment's record.
    pub async fn destroy(&self, confirm: impl FnOnce(&Report, &PlanId) -> Result<PlanId>) -> Result<()> {
        let context = self.context().await?;
        if context.needs_a_plan() {
            let plan = self.succeed(&context, context.plan_destroy()?, "the destroy plan").await?;
            ensure!(
                !plan.state().is_some_and(|seen| context.environment.is_state_lost(seen)),
                "the state is lost: it is not the one in which resources were recorded; restore it, or use \
                 `furrow envs forget`"
            );
            context.check_lineage(&plan)?;
            if plan.state().is_none_or(|seen| seen.resource_count > 0) {
                self.apply(&plan, confirm).await?;
            }
        }
        // A running service may clean up first, and an open pull request then creates a new record, which must stay.
        let (began, deadline) = (context.environment.created_at, Instant::now() + CLEANUP_WAIT);
        while let Some(context) = self.context_if_any().await?.filter(|context| context.environment.created_at == began)
        {
            ensure!(
                Instant::now() < deadline,
                "another run on this environment has not ended; if the service is stopped, start it to collect the \
                 result"
            );
            if context.environment.writer.is_some() {
                tokio::time::sleep(POLL).await;
                continue;
            }
            match self.run(&context, context.clean_up()?).await {
                Err(error) if error.is::<Conflict>() => tokio::time::sleep(POLL).await,
                Ok(Some((run, _))) => self.check_cleanup(&run).await?,
                other => drop(other?),
            }
        }
        Ok(())
    }

    async fn check_cleanup(&self, run: &Run) -> Result<()> {
        ensure!(
            run.state().is_none_or(|state| state.resource_count == 0),
            "the state holds resources that furrow had not recorded; run this again to plan their destruction"
        );
        let leaks = run.outcome.as_ref().and_then(|outcome| outcome.leaks.as_deref()).unwrap_or_default();
        ensure!(
            leaks.is_empty(),
            "the state is empty, but an apply left objects outside it, so the record stays:\n{}\nImport each with \
             `furrow envs exec ENV -- import ADDRESS ID` and run this again, or remove them by hand and run \
             `furrow envs forget`",
            self.listed(run, leaks).await?
        );
        ensure_success("the cleanup", run)
    }

    /// Lists leaks, redacted: those of an apply that left no result never were, and an instance's key may be a secret.
    async fn listed(&self, run: &Run, leaks: &[Leak]) -> Result<String> {
        let mut secrets = self.runs.store.secrets(&run.subject.repo, Some(&run.subject)).await?;
        secrets.merge(&self.runs.config.secrets);
        let line = |Leak { shown: (address, id), .. }: &Leak| {
            let id = id.as_ref().map_or("not known".to_owned(), |id| format!("{:?}", secrets.redact(id)));
            format!("  {:?}, id {id}\n", secrets.redact(address))
        };
        Ok(leaks.iter().map(line).collect())
    }

    async fn apply(&self, plan: &Run, confirm: impl FnOnce(&Report, &PlanId) -> Result<PlanId>) -> Result<()> {
        let id = PlanId(random_seed()?.prefix(8));
        let analysis = Analysis { commands: plan.commands().to_vec(), ..Analysis::default() };
        let project =
            ProjectView { name: plan.project.clone(), plan: Some(plan.id.clone()), analysis, ..ProjectView::default() };
        let view =
            ReportView { title: format!("Destroy plan `{id}`"), projects: vec![project], ..ReportView::default() };
        let reports = Reports { config: &self.runs.config, store: &self.runs.store, subject: &plan.subject };
        let typed = confirm(&reports.load(&view).await?, &id)?;
        let context = self.context().await?;
        let mut writes = Writes::default();
        if let Err(refusal) = context.apply(plan, &id, typed, &mut writes) {
            self.runs.store.commit_for_operator(&context.subject(), &writes).await?;
            bail!(refusal);
        }
        self.succeed(&context, writes, "the destroy").await.map(drop)
    }

    pub async fn unlock(&self) -> Result<()> {
        self.abandon_unreachable_run().await?;
        let context = self.context().await?;
        self.run(&context, context.unlock()?).await.map(drop)
    }

    /// Abandons a run whose replica is unreachable. Not every run has a pull request on which to comment `unlock`.
    async fn abandon_unreachable_run(&self) -> Result<()> {
        let context = self.context().await?;
        let unreachable = self.runs.store.unreachable_runs(&context.environment.repo).await?;
        let Some(writes) = context.abandon(&unreachable) else { return Ok(()) };
        self.run(&context, writes).await?;
        self.runs.end_abandoned().await.map(drop)
    }

    pub async fn forget(&self) -> Result<()> {
        let context = self.context().await?;
        self.run(&context, context.forget()?).await.map(drop)
    }

    /// The earlier versions of a local state, newest first.
    pub async fn versions(&self) -> Result<Vec<StateVersion>> {
        let context = self.context().await?;
        let source = context.source()?;
        ensure!(
            source.storage == StateStorage::Local,
            "its state is in a backend, so furrow has no versions of it; use the backend's own"
        );
        Ok(runner::state_versions(&self.runs.config.data_dir, &context.environment.repo, source))
    }

    /// Makes one of [`Self::versions`] the current state. The state that it replaces becomes a version.
    pub async fn restore(&self, version: &str) -> Result<()> {
        let is_known = self.versions().await?.iter().any(|known| known.name == version);
        ensure!(is_known, "it has no version {version:?}; leave the version out to list them");
        let context = self.context().await?;
        self.succeed(&context, context.maintain(Operation::Restore(version.to_owned()))?, "the restore").await.map(drop)
    }

    /// Returns what the engine printed.
    pub async fn exec(&self, args: Vec<String>) -> Result<Vec<u8>> {
        let context = self.context().await?;
        let (run, printed) = self.run(&context, context.exec(args)?).await?.context("nothing ran")?;
        ensure!(run.succeeded(), "the command failed{}", errors(&run));
        Ok(printed)
    }

    async fn succeed(&self, context: &OperatorContext, writes: Writes, what: &str) -> Result<Run> {
        let (run, _) = self.run(context, writes).await?.context("nothing ran")?;
        ensure_success(what, &run).map(|()| run)
    }

    async fn run(&self, context: &OperatorContext, mut writes: Writes) -> Result<Option<(Run, Vec<u8>)>> {
        let committed = self.runs.store.commit_for_operator(&context.subject(), &writes).await;
        committed.context("another run is using this environment; try again, with the service running")?;
        match writes.runs.pop() {
            Some(run) => self.runs.execute(Claim::of_operator(run)).await.map(Some),
            None => Ok(None),
        }
    }

    async fn context(&self) -> Result<OperatorContext> {
        self.context_if_any().await?.context("the environment's record has just been dropped")
    }

    async fn context_if_any(&self) -> Result<Option<OperatorContext>> {
        let others = self.runs.store.environments().await?;
        let Some(environment) = others.iter().find(|environment| environment.state_id == self.state_id).cloned() else {
            return Ok(None);
        };
        let repo = self.runs.store.repo(&environment.repo).await?;
        let rules = self.runs.config.repo(&repo.key.forge, &repo.path);
        Ok(Some(OperatorContext {
            environment,
            others,
            applies_allowed: rules.is_none_or(|rules| rules.settings.apply),
            now: Timestamp::now(),
            seed: random_seed()?,
        }))
    }
}

fn ensure_success(what: &str, run: &Run) -> Result<()> {
    ensure!(run.succeeded(), "{what} did not succeed, and the record stays{}", errors(run));
    Ok(())
}

fn errors(run: &Run) -> String {
    let errors = run.diagnostics().iter().map(|error| format!("\n\n{}\n{}", error.summary, error.detail));
    errors.collect::<String>().trim_end().to_owned()
}
