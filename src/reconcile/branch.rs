//! One pass over a base branch: which merges and pushes has it had since it was last seen?

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::repository::{Repository, View};
use super::snapshot::{self, BRANCH_GRACE};
use super::sweep::OVERLAP;
use crate::decide::ProjectTree;
use crate::decide::branch::{self, Advance, BranchFacts, Merge};
use crate::forge::PullFilter;
use crate::model::{OverLimit, PullState, SeenTip, Sha, SubjectState, Topic};
use crate::runtime::random_seed;
use crate::store::{Index, Lease};

/// A forge moves the branch a moment before it marks the pull request as merged.
const MERGE_LAG: Duration = Duration::from_secs(4);

pub(super) async fn pass(repository: &Repository<'_>, lease: &Lease, name: &str) -> Result<Option<Timestamp>> {
    let (store, key) = (&repository.service.store, &repository.known.key);
    let now = Timestamp::now();
    let refs = repository.fetch(None).await?;
    let (mut records, _) = store.records(&lease.subject).await?;
    let (Some(commit), Some(default)) = (refs.branches.get(name), repository.default_tree(&refs, None).await?) else {
        // Keep the last seen commit until the branch is confirmed gone, or merges since then would go unnoticed.
        if records.subject_state.tip.is_some() && !snapshot::is_gone(repository, lease).await? {
            return Ok(Some(Timestamp::now() + BRANCH_GRACE));
        }
        return store.remember(lease, &SubjectState::default()).await.map(|()| None);
    };
    let seen = match &records.subject_state.tip {
        Some(seen) if repository.has(&seen.commit).await? => Some(seen),
        _ => None,
    };
    let view =
        View { pull: None, default: Some(&default).filter(|default| default.branch != name), records: Some(&records) };
    let before = match seen {
        Some(seen) => past_tree(repository, name, &seen.commit, view).await?,
        None => None,
    };
    let advances = advances(repository, name, seen, before.as_ref(), commit, view).await?;
    records.foreign =
        repository.foreign(before.iter().chain(advances.iter().map(|advance| &advance.tree)), &records).await?;
    let facts = BranchFacts {
        now,
        seed: random_seed()?,
        repo: key.clone(),
        settings: repository.config.settings.clone(),
        default,
        before,
        steps: advances,
    };
    let mut decision = branch::decide(&facts, &records);

    let unexplained_since = records.subject_state.unexplained_since.unwrap_or(now);
    if decision.blames_a_push && now < unexplained_since + MERGE_LAG {
        store
            .remember(lease, &SubjectState { unexplained_since: Some(unexplained_since), ..records.subject_state })
            .await?;
        return Ok(Some(unexplained_since + MERGE_LAG));
    }
    if !decision.is_waiting {
        if seen.is_none_or(|seen| seen.commit != *commit) {
            decision.writes.outdated = store.pulls_into(key, name).await?;
        }
        decision.writes.subject_state =
            Some(SubjectState { tip: Some(SeenTip { commit: commit.clone(), at: now }), ..SubjectState::default() });
    }
    repository.store_sources(&decision.writes.checkouts).await?;
    store.commit(lease, &Index::default(), &decision.writes).await?;
    repository.service.wake_loops();
    Ok(None)
}

/// One advance for each pull request that was merged on the way to `tip`, and one for any commits after them.
async fn advances(
    repository: &Repository<'_>,
    name: &str,
    seen: Option<&SeenTip>,
    before: Option<&ProjectTree>,
    tip: &Sha,
    view: View<'_>,
) -> Result<Vec<Advance>> {
    let mut advances: Vec<Advance> = Vec::new();
    if let Some(seen) = seen.filter(|seen| seen.commit != *tip) {
        let pulls = repository.forge.pulls(&repository.repo, PullFilter::UpdatedSince(seen.at - OVERLAP)).await?;
        let (from, to) = (seen.commit.clone(), tip.clone());
        let commits = repository.git(move |mirror| mirror.steps(&from, &to)).await?;
        for (index, commit) in commits.iter().enumerate() {
            let merged_here = pulls.iter().find(|pull| match &pull.state {
                PullState::Merged { commit: merged } => {
                    pull.base_branch == name && merged.as_ref().unwrap_or(&pull.head) == commit
                }
                _ => false,
            });
            let Some(pull) = merged_here else { continue };
            let parent = match index.checked_sub(1) {
                Some(earlier) => past_tree(repository, name, &commits[earlier], view).await?,
                None => before.cloned(),
            };
            let planned =
                repository.service.store.planned_by(&repository.known.key.subject(Topic::Pull(pull.number))).await?;
            let merge = Some(Merge { pull: pull.number, parent, planned });
            advances.extend(past_tree(repository, name, commit, view).await?.map(|tree| Advance { tree, merge }));
        }
    }
    if advances.last().is_none_or(|advance| advance.tree.commit != *tip) {
        advances.push(Advance { tree: repository.tree(name, tip, view).await?, merge: None });
    }
    Ok(advances)
}

/// `None` if the commit is over a limit, which must not stop the branch once a later one is within it.
async fn past_tree(
    repository: &Repository<'_>,
    name: &str,
    commit: &Sha,
    view: View<'_>,
) -> Result<Option<ProjectTree>> {
    match repository.tree(name, commit, view).await {
        Err(error) if error.is::<OverLimit>() => Ok(None),
        tree => tree.map(Some),
    }
}
