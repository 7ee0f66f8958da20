//! Carries out the operator's commands in the operator's own process, with or without a service.

use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail, ensure};
use jiff::Timestamp;

use super::whole_report;
use crate::decide::{OperatorContext, Writes};
use crate::model::{Analysis, Leak, Operation, PlanId, ProjectView, ReportView, Run, StateId, StateStorage};
use crate::report::Report;
use crate::runner::{self, StateVersion};
use crate::runs::Runs;
use crate::runtime::{POLL, random_seed};
use crate::store::{Claim, Conflict};

/// How long the cleanup waits for a run of the service.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Operator {
    pub runs: Runs,
    pub state_id: StateId,
}

impl Operator {
    /// Plans a destroy, has `confirm` read it and give back its id, applies it, and drops the record.
    pub async fn destroy(&self, confirm: impl FnOnce(&Report, &PlanId) -> Result<PlanId>) -> Result<()> {
        let context = self.context().await?;
        if context.needs_a_plan() {
            let plan = self.succeed(&context, context.plan_destroy()?, "the destroy plan").await?;
            ensure!(
                !plan.state().is_some_and(|seen| context.environment.is_state_lost(seen)),
                "the state is lost: it is not the one in which resources were recorded; restore it, or use \
                 `furrow envs forget`"
            );
            if plan.state().is_none_or(|seen| seen.resource_count > 0) {
                self.apply(&plan, confirm).await?;
            }
        }
        // A running service may be quicker to clean up, and an open pull request then begins a new record.
        let (began, deadline) = (context.environment.created_at, Instant::now() + PATIENCE);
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
                Ok(Some((run, _))) if run.state().is_some_and(|state| state.resource_count > 0) => {
                    bail!(
                        "the state holds resources that furrow had not recorded; run this again to plan their \
                         destruction"
                    )
                }
                Ok(Some((ref run, _)))
                    if let Some(leaks @ [_, ..]) = run.outcome.as_ref().and_then(|it| it.leaks.as_deref()) =>
                {
                    bail!(
                        "the state is empty, but an apply left objects outside it, so the record stays:\n{}\nImport each \
                         with `furrow envs exec ENV -- import ADDRESS ID` and run this again, or remove them by hand \
                         and run `furrow envs forget`",
                        self.listed(run, leaks).await?
                    )
                }
                Ok(Some((run, _))) if !run.succeeded() => return Err(failure("the cleanup", &run)),
                other => drop(other?),
            }
        }
        Ok(())
    }

    /// A leak of an apply that left no result was never redacted, and an instance's key may be a secret.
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
        let typed =
            confirm(&whole_report::load(&self.runs.config, &self.runs.store, &plan.subject, &view).await?, &id)?;
        let context = self.context().await?;
        let mut writes = Writes::default();
        if let Err(refusal) = context.apply(plan, &id, typed, &mut writes) {
            self.runs.store.commit_for_operator(&context.subject(), &writes).await?;
            bail!(refusal);
        }
        self.succeed(&context, writes, "the destroy").await.map(drop)
    }

    pub async fn unlock(&self) -> Result<()> {
        self.abandon_silent_writer().await?;
        let context = self.context().await?;
        self.run(&context, context.unlock()?).await.map(drop)
    }

    /// Not every run has a pull request on which a writer could say `unlock`.
    async fn abandon_silent_writer(&self) -> Result<()> {
        let context = self.context().await?;
        let silent = self.runs.store.unreachable_runs(&context.environment.repo).await?;
        let Some(writes) = context.abandon(&silent) else { return Ok(()) };
        self.run(&context, writes).await?;
        self.runs.end_abandoned().await.map(drop)
    }

    pub async fn forget(&self) -> Result<()> {
        let context = self.context().await?;
        self.run(&context, context.forget()?).await.map(drop)
    }

    /// The earlier versions of a state that furrow keeps, newest first.
    pub async fn versions(&self) -> Result<Vec<StateVersion>> {
        let context = self.context().await?;
        let source = context.source()?;
        ensure!(
            source.storage == StateStorage::Local,
            "its state is in a backend, so furrow has no versions of it; use the backend's own"
        );
        Ok(runner::state_versions(&self.runs.config.data_dir, &context.environment.repo, source))
    }

    /// Puts one of [`Self::versions`] in force. The state that it replaces becomes a version.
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
        ensure!(run.succeeded(), failure(what, &run));
        Ok(run)
    }

    async fn run(&self, context: &OperatorContext, mut writes: Writes) -> Result<Option<(Run, Vec<u8>)>> {
        self.runs
            .store
            .commit_for_operator(&context.subject(), &writes)
            .await
            .context("another run is at work on this environment; try again, with the service running")?;
        match writes.runs.pop() {
            Some(run) => self.runs.carry_out(Claim::of_operator(run)).await.map(Some),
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

fn failure(what: &str, run: &Run) -> Error {
    Error::msg(format!("{what} did not succeed, and the record stays{}", errors(run)))
}

fn errors(run: &Run) -> String {
    let errors: Vec<String> = run
        .diagnostics()
        .iter()
        .map(|diagnostic| format!("\n\n{}\n{}", diagnostic.summary, diagnostic.detail))
        .collect();
    errors.concat().trim_end().to_owned()
}
