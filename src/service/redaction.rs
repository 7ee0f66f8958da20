//! Redacts, in messages and pages, the secrets that any of a repository's runs have revealed.
//!
//! They are redacted when something is shown, never in a stored result. So they cannot change a plan's digest or id,
//! and it does not matter which run ended first.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Service;
use crate::model::Subject;
use crate::plan::{Kind, Plan, Secrets};

/// Drops the secrets that are part of one of `names`. Otherwise one pull request could declare a name secret, and so
/// hide from the reviewers of another which resource or attribute it changes.
pub fn except_names(remembered: &Secrets, names: impl IntoIterator<Item = impl AsRef<str>>) -> Secrets {
    let names: String = names.into_iter().map(|name| format!("{}\n", name.as_ref())).collect();
    remembered.without(&remembered.found_in(&names))
}

/// The addresses of a plan's blocks, and their resources' attributes. No value can be in either.
pub fn names_in(plan: &Plan) -> BTreeSet<String> {
    let (mut names, mut types) = (BTreeSet::new(), BTreeSet::new());
    for change in plan.changes.iter().chain(plan.drift.iter()).chain(plan.filled_in.iter()) {
        names.insert(change.block_address());
        if change.kind != Kind::Output && types.insert(&change.type_name) {
            let values = change.values();
            names.extend(values.before.attributes().keys().chain(values.after.attributes().keys()).map(str::to_owned));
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
        let plan_id = subject_state.plan_set.map(|plan_set| plan_set.id.to_string());
        secrets = except_names(&secrets, projects.chain(plan_id).chain(["furrow".into()]));
    }
    Ok(secrets.redact(text))
}
