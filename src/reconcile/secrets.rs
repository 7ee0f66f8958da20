//! Learns secrets from each run as it ends, and hides them in what any run of the repository shows.
//!
//! What other runs have shown is hidden when something is read, and never in a stored result. So it
//! cannot change a plan's digest or id, and it does not matter which run ended first.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;

use super::{Service, blocking, materials};
use crate::config::ServerConfig;
use crate::engine::{RunDir, RunResult, credentials_in};
use crate::model::{Deployment, Purpose, Run, Subject};
use crate::plan::{Kind, Origin, Plan, Secrets};
use crate::store::Store;

const SECONDS_A_DAY: i64 = 24 * 3600;

/// What is known to be secret before a run's plan and state are read.
pub(super) struct KnownSecrets {
    /// By its source, its inputs or the plan that it applies.
    marked: Secrets,
    /// The server's, those of credential files, and guesses at files that do not parse. They are
    /// remembered only if a plan holds them, since that is read again after they have changed.
    transient: Secrets,
}

impl KnownSecrets {
    pub async fn at_end(config: &ServerConfig, store: &Store, run: &Run, dir: &RunDir) -> Result<Self> {
        let mut marked = materials::secrets(config, store, run).await?.without(&config.secrets);
        let (variables, repo) = (materials::variables(config, store, run).await?, store.repo(&run.subject.repo).await?);
        let own =
            config.repo(&repo.key.forge, &repo.path).map(|repo| repo.paths(&run.source.dir, run.source.ephemeral));
        let opened = own.unwrap_or_default().and(&config.paths).read;
        let (mut transient, run, dir) = (config.secrets.clone(), run.clone(), dir.clone());
        blocking(move || {
            let declared = dir.sensitive_values(&run, &variables);
            marked.merge(&declared.marked);
            transient.merge(&declared.guessed.without(&marked));
            transient.merge(&credentials_in(&opened));
            Ok(Self { marked, transient })
        })
        .await
    }

    pub fn all(&self) -> Secrets {
        let mut all = self.transient.clone();
        all.merge(&self.marked);
        all
    }

    /// Call it before the result is stored, so that whoever sees the result knows its secrets.
    pub async fn remember(self, store: &Store, run: &Run, result: RunResult) -> Result<RunResult> {
        let (shown, result) = blocking(move || {
            let mut shown = result.secrets.without(&self.transient);
            if let Some(json) = &result.plan_json {
                shown.merge(&self.transient.found_in_json(&String::from_utf8_lossy(json)));
            }
            Ok((shown, result))
        })
        .await?;
        let is_of_branch =
            run.as_plan().is_some_and(|operation| matches!(operation.purpose, Purpose::Drift | Purpose::CatchUp));
        let origin = Origin {
            subject: run.subject.to_string(),
            is_deployed: !run.source.ephemeral && (is_of_branch || run.as_apply().is_some()),
            is_whole: result.plan_json.is_some(),
            day: Timestamp::now().as_second() / SECONDS_A_DAY,
        };
        store.remember_secrets(run, &shown, &origin).await?;
        Ok(result)
    }
}

/// Leaves out those that are part of a name. Otherwise one pull request could hide from the
/// reviewers of another which resource or attribute it changes.
pub(super) fn except_names(remembered: &Secrets, names: impl IntoIterator<Item = impl AsRef<str>>) -> Secrets {
    let names: String = names.into_iter().map(|name| format!("{}\n", name.as_ref())).collect();
    remembered.without(&remembered.found_in(&names))
}

/// The addresses of a plan's blocks, and their resources' attributes. No value can be in either.
pub(super) fn names_in(plan: &Plan) -> BTreeSet<String> {
    let (mut names, mut types) = (BTreeSet::new(), BTreeSet::new());
    for change in plan.changes().iter().chain(plan.drift()) {
        names.insert(change.block_address());
        if change.kind != Kind::Output && types.insert(&change.type_name) {
            let values = change.values();
            names.extend(values.before.attributes().keys().chain(values.after.attributes().keys()).cloned());
        }
    }
    names
}

pub(super) async fn hide_in_message(service: &Service, subject: &Subject, text: &str) -> Result<String> {
    let mut secrets = service.store.secrets(&subject.repo, Some(subject)).await?;
    secrets.merge(&service.config.secrets);
    if secrets.redact(text) != text {
        let subject_state = service.store.subject_state(subject).await?;
        let projects = subject_state.view.into_iter().flat_map(|view| view.projects).map(|project| project.name);
        secrets = except_names(
            &secrets,
            projects.chain(subject_state.plan_set.map(|plan_set| plan_set.id.to_string())).chain(["furrow".into()]),
        );
    }
    Ok(secrets.redact(text))
}

/// Its URL is an output's value, and is left out if it holds a secret.
pub(super) async fn hide_in_deployment(
    service: &Service,
    subject: &Subject,
    deployment: &Deployment,
) -> Result<Deployment> {
    let url = match &deployment.url {
        Some(url) => Some(hide_in_message(service, subject, url).await?).filter(|shown| shown == url),
        None => None,
    };
    Ok(Deployment { url, ..deployment.clone() })
}
