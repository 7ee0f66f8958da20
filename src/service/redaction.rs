//! Hides the secrets that any of a repository's runs have shown, in messages and pages.
//!
//! They are hidden when something is read, and never in a stored result. So they cannot change a plan's digest or id,
//! and it does not matter which run ended first.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Service;
use crate::model::{Deployment, Subject};
use crate::plan::{Kind, Plan, Secrets};

/// Leaves out those that are part of a name. Otherwise one pull request could hide from the
/// reviewers of another which resource or attribute it changes.
pub fn except_names(remembered: &Secrets, names: impl IntoIterator<Item = impl AsRef<str>>) -> Secrets {
    let names: String = names.into_iter().map(|name| format!("{}\n", name.as_ref())).collect();
    remembered.without(&remembered.found_in(&names))
}

/// The addresses of a plan's blocks, and their resources' attributes. No value can be in either.
pub fn names_in(plan: &Plan) -> BTreeSet<String> {
    let (mut names, mut types) = (BTreeSet::new(), BTreeSet::new());
    for change in plan.changes.iter().chain(plan.drift.iter()) {
        names.insert(change.block_address());
        if change.kind != Kind::Output && types.insert(&change.type_name) {
            let values = change.values();
            names.extend(values.before.attributes().keys().chain(values.after.attributes().keys()).cloned());
        }
    }
    names
}

pub async fn hide_in_message(service: &Service, subject: &Subject, text: &str) -> Result<String> {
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
pub async fn hide_in_deployment(service: &Service, subject: &Subject, deployment: &Deployment) -> Result<Deployment> {
    let url = match &deployment.url {
        Some(url) => Some(hide_in_message(service, subject, url).await?).filter(|shown| shown == url),
        None => None,
    };
    Ok(Deployment { url, ..deployment.clone() })
}
