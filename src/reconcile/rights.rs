//! Asks the forge who may do what: write access, groups, reviews and mergeability.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::repository::Repository;
use super::snapshot_cache::Freshness;
use crate::command::Verb;
use crate::decide::{Facts, PendingCommand, Records, Review};
use crate::forge::{self, ForgeError, or_default};
use crate::model::{Hook, Mergeability, Pull, PullState, Rules, User};

/// In seconds. A forge starts to work out whether a new head can merge only when it is asked, so an approval waits.
const MERGEABILITY_PAUSES: [u64; 5] = [1, 1, 2, 4, 7];

/// Reads the write access and group memberships of the authors of unanswered commands.
pub(super) async fn of_authors(repository: &Repository<'_>, facts: &mut Facts, records: &Records) -> Result<()> {
    let mut asked = BTreeSet::new();
    let authors: Vec<User> = facts.commands.iter().map(|pending| pending.request.author.clone()).collect();
    for author in authors.iter().filter(|author| asked.insert(author.id)) {
        if !can_write(repository, author, &mut facts.rights_unread).await? {
            continue;
        }
        facts.writers.insert(author.id);
        for group in groups_that_matter(facts, records, author) {
            let answer = repository.forge.is_member(&repository.repo, &group, author).await;
            if yes_or_no(answer, &mut facts.rights_unread)? {
                facts.memberships.insert((author.id, group));
            }
        }
    }
    Ok(())
}

fn groups_that_matter(facts: &Facts, records: &Records, user: &User) -> BTreeSet<String> {
    let own = facts.commands.iter().filter(|pending| pending.request.author.id == user.id);
    let mut lists = Vec::new();
    for verb in own.filter_map(PendingCommand::verb) {
        match verb {
            Verb::Apply { .. } | Verb::Why => {
                let recorded = records.environments.values().map(|environment| &environment.rules);
                lists.extend(facts.all_rules().chain(recorded).map(|rules| &rules.appliers));
                lists.push(&facts.settings.appliers);
            }
            Verb::Override(_) => lists.push(&facts.settings.policy_approvers),
            _ => {}
        }
    }
    let lacking = lists.into_iter().filter(|people| !people.include(user, |_| false));
    lacking.flat_map(|people| people.groups()).map(str::to_owned).collect()
}

pub(super) async fn is_trusted(repository: &Repository<'_>, pull: &Pull, unread: &mut Option<String>) -> Result<bool> {
    let Some(author) = pull.author.as_ref().filter(|_| !pull.foreign) else {
        return Ok(false);
    };
    is_trusted_user(repository, author, unread).await
}

pub(super) async fn is_trusted_user(
    repository: &Repository<'_>,
    user: &User,
    unread: &mut Option<String>,
) -> Result<bool> {
    let is_listed =
        repository.config.settings.trusted_authors.iter().any(|login| login.eq_ignore_ascii_case(&user.login));
    Ok(is_listed || can_write(repository, user, unread).await?)
}

async fn can_write(repository: &Repository<'_>, user: &User, unread: &mut Option<String>) -> Result<bool> {
    yes_or_no(repository.forge.can_write(&repository.repo, user).await, unread)
}

/// Treats the forge's refusal to answer as a no, and puts its reason in `unread`.
fn yes_or_no(answer: forge::Result<bool>, unread: &mut Option<String>) -> Result<bool> {
    if let Err(ForgeError::Refused(why)) = &answer {
        *unread = Some(why.clone());
    }
    or_default(answer)
}

/// Reading reviews costs API calls, so it is done only if some rule has a requirement and there is a run, or
/// if a workflow's steps are told of them.
pub(super) fn may_need_review(facts: &Facts, records: &Records, freshness: Freshness) -> bool {
    let is_named = !facts.settings.require.is_empty()
        || !facts.settings.require_ephemeral.is_empty()
        || facts.all_rules().any(|rules| !rules.require.is_empty() || !rules.require_for_edits.is_empty())
        || records.environments.values().any(|environment| !environment.rules.require.is_empty());
    let tells_a_step = |rules: &Rules| rules.workflow.is_some() && rules.steps.iter().any(Hook::runs_a_command);
    (freshness == Freshness::Fresh && is_named && !records.runs.is_empty())
        || (freshness != Freshness::Cached && facts.all_rules().any(tells_a_step))
}

pub(super) async fn review(repository: &Repository<'_>, pull: &Pull, facts: &mut Facts) -> Result<Review> {
    let own = facts.own_statuses();
    let (has_approval, unread) = (facts.commands.iter().any(PendingCommand::is_apply), &mut facts.rights_unread);
    let Repository { forge, repo, bot, .. } = repository;
    let mut review = Review::UNREAD;
    for approver in or_default(forge.approvers(repo, pull, &pull.head).await)? {
        let is_another = approver.id != bot.id && pull.author.as_ref().is_none_or(|author| author.id != approver.id);
        review.approved = review.approved || (is_another && can_write(repository, &approver, unread).await?);
    }
    if let Some(base) = facts.base.as_ref().filter(|_| pull.state == PullState::Open) {
        let own = Vec::from_iter(own.iter().map(String::as_str));
        let mut pauses = MERGEABILITY_PAUSES.into_iter().filter(|_| has_approval);
        review.mergeability = loop {
            match (forge.mergeability(repo, pull, &own).await, pauses.next()) {
                (Ok(Mergeability::Unknown), Some(seconds)) => sleep(Duration::from_secs(seconds)).await,
                (Err(error @ (ForgeError::Refused(_) | ForgeError::NotFound(_))), _) => {
                    *unread = Some(error.to_string());
                    break Mergeability::No("the forge does not let furrow read what a merge needs");
                }
                (answer, _) => break answer?,
            }
        };
        review.up_to_date = repository.is_ancestor(&base.commit, &pull.head).await?;
    }
    Ok(review)
}
