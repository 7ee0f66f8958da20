//! Asks the forge about what starts a plan: who put a label on, and how the head's checks stand.

use anyhow::Result;

use crate::decide::{Facts, Labeller};
use crate::forge::ForgeError;
use crate::model::SubjectState;
use crate::reconcile::repository::Repository;
use crate::reconcile::rights;

/// It asks only about what the last pass did not know.
pub(super) async fn read(repository: &Repository<'_>, facts: &mut Facts, known: &SubjectState) -> Result<()> {
    let Repository { forge, repo, .. } = repository;
    let Some(pull) = facts.pull().filter(|_| facts.is_open()).cloned() else { return Ok(()) };
    let has_passed = |name: &String| known.head.as_ref() == Some(&pull.head) && known.passed_checks.contains(name);
    if !facts.awaited_checks().into_iter().all(has_passed) {
        facts.checks = unless_refused(forge.checks(repo, &pull).await, &mut facts.rights_unread)?;
    }
    for label in &facts.preview_labels() - &known.labels {
        let labeller = match unless_refused(forge.labeller(repo, pull.number, &label).await, &mut facts.rights_unread)?
        {
            Some(user) if rights::is_trusted_user(repository, &user, &mut facts.rights_unread).await? => {
                Labeller::Writer(user)
            }
            other => Labeller::Other(other),
        };
        facts.labellers.insert(label, labeller);
    }
    Ok(())
}

fn unless_refused<T: Default>(answer: Result<T, ForgeError>, unread: &mut Option<String>) -> Result<T> {
    match answer {
        Err(error @ (ForgeError::Refused(_) | ForgeError::NotFound(_))) => {
            *unread = Some(error.to_string());
            Ok(T::default())
        }
        answer => Ok(answer?),
    }
}
