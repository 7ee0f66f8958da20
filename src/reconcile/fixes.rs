//! Pushes the commits of the `furrow fix` commands that have been allowed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::observe::Observation;
use super::repository::Repository;
use crate::decide::PendingCommand;
use crate::forge::or_default;
use crate::model::{CommandState, CommentId, PullState, Pushed};
use crate::source::Commit;
use crate::store::Lease;

pub(super) async fn push(
    repository: &Repository<'_>,
    lease: &Lease,
    seen: &Observation,
) -> Result<BTreeMap<CommentId, Pushed>> {
    let mut results = BTreeMap::new();
    for PendingCommand { request, .. } in &seen.facts.commands {
        let (CommandState::Fixing { head, fixes }, Some(facts)) = (&request.state, &seen.facts.pull) else { continue };
        if facts.pull.state != PullState::Open || !seen.facts.writers.contains(&request.author.id) {
            results.insert(request.id, Pushed::HeadMoved);
            continue;
        }
        let is_open = repository.forge.is_protected(&repository.repo, &facts.pull.head_branch).await.map(|is| !is);
        if !or_default(is_open)? {
            results.insert(request.id, Pushed::Protected);
            continue;
        }
        let names: BTreeSet<&str> = fixes.iter().map(|(kind, _)| kind.name()).collect();
        let commit = Commit {
            branch: facts.pull.head_branch.clone(),
            parent: head.clone(),
            edits: fixes.iter().flat_map(|(_, fix)| fix.edits.clone()).collect(),
            message: format!(
                "Fix {}\n\nfurrow planned this change before it offered it. {} asked for the commit.",
                Vec::from_iter(names).join(", "),
                request.author.login
            ),
            author: repository.bot.login.clone(),
            at: request.written_at,
        };
        let remote = repository.forge.git_remote(&repository.repo).await?;
        repository.service.store.check(lease).await?;
        results.insert(request.id, repository.git(move |mirror| mirror.push(&remote, &commit)).await?);
    }
    Ok(results)
}
