//! Gathers what a run starts from, and what must be hidden in what it leaves.

use anyhow::{Context, Result};

use super::{modules, whole_report};
use crate::config::{ServerConfig, inherited_variables};
use crate::engine::{Materials, Setup, Variables};
use crate::model::{Run, SOURCE_LIMIT, StateStorage};
use crate::plan::Secrets;
use crate::store::Store;

pub(super) async fn materials(config: &ServerConfig, store: &Store, run: &Run) -> Result<Materials> {
    let too_large = || {
        format!(
            "the files that this project needs are over the limit of {} MB; move large ones out of its reach",
            SOURCE_LIMIT >> 20
        )
    };
    let bundle = match &run.source.bundle {
        Some(id) => Some(store.needed_blob(id).await?),
        None => None,
    };
    let policies = match run.as_plan().and_then(|operation| operation.policies.as_ref()?.source.as_ref()) {
        Some(id) => store.blob(id).await?,
        None => None,
    };
    let plan_json = match run.as_apply().filter(|_| !run.source.steps.is_empty()) {
        Some(apply) => store.blob(&apply.plan.plan_json()).await?,
        None => None,
    };
    let known = store.repo(&run.subject.repo).await?;
    let repo = config.repo(&known.key.forge, &known.path);
    let variables = Variables::for_run(run, config, repo, inherited_variables());
    let module_proxy = match (config.forges.iter().find(|forge| forge.name == known.key.forge), repo) {
        (Some(forge), Some(repo)) => Some(modules::open(config, store, run, forge, repo, known).await?),
        _ => None,
    };
    Ok(Materials {
        source: store.blob(&run.source.archive).await?.with_context(too_large)?,
        bundle,
        plan_json,
        policies,
        setup: Setup::for_run(run, config, repo, &variables)?,
        variables,
        module_proxy,
    })
}

pub(super) async fn variables(config: &ServerConfig, store: &Store, run: &Run) -> Result<Variables> {
    let repo = store.repo(&run.subject.repo).await?;

    Ok(Variables::for_run(run, config, config.repo(&repo.key.forge, &repo.path), inherited_variables()))
}

/// An apply's own output does not say which values are sensitive, but its plan does.
pub(super) async fn secrets(config: &ServerConfig, store: &Store, run: &Run) -> Result<Secrets> {
    let plan = whole_report::plan(config, store, run.as_apply().map(|apply| &apply.plan)).await?;
    let mut secrets = plan.map_or_else(|| config.secrets.clone(), |plan| plan.secrets().clone());
    if let StateStorage::Http { password, .. } = &run.source.storage {
        secrets.merge(&Secrets::new(password.clone()));
    }
    for input in run.source.inputs.values().filter(|input| input.sensitive) {
        secrets.add_json(&input.json);
    }
    Ok(secrets)
}
