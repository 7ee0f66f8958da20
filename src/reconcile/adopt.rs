//! Records a standing project that furrow has never applied, so that the operator can run the engine on its state.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::Reconciler;
use super::repository::{Repository, View};
use crate::decide::{self, ProjectTree};
use crate::model::{LocateError, RepoKey, StateId, Topic};
use crate::runtime::random_seed;
use crate::suggest::nearest;

/// Each repository that is searched is fetched.
const MOST_SEARCHED: usize = 20;

/// `name` is a project's, perhaps after `OWNER/REPOSITORY:`. `within` is its repository, if that is known.
pub async fn adopt(service: &Reconciler, name: &str, within: Option<&RepoKey>) -> Result<StateId> {
    let mut repos = service.store.repos().await?;
    let qualified = name.split_once(':').filter(|(path, _)| repos.iter().any(|it| it.path.eq_ignore_ascii_case(path)));
    repos.retain(|repo| {
        within.is_none_or(|key| *key == repo.key)
            && qualified.is_none_or(|(path, _)| repo.path.eq_ignore_ascii_case(path))
    });
    let name = qualified.map_or(name, |(_, name)| name);
    ensure!(
        repos.len() <= MOST_SEARCHED,
        "no environment is named {name:?}; for a project, write OWNER/REPOSITORY:{name}"
    );

    let (mut found, mut names) = (Vec::new(), Vec::new());
    for known in &repos {
        let Some(repository) = Repository::open(service, &known.key, None).await? else { continue };
        let refs = repository.fetch(None).await?;
        let Some(default) = repository.default_tree(&refs, None).await? else { continue };
        names.extend(default.located.iter().filter(|it| !it.entry.ephemeral).map(|it| it.entry.name.clone()));
        let Some(located) = default.named(name).filter(|located| !located.entry.ephemeral) else { continue };
        let branch = default.branch_of(&located.entry.rules);
        let own = match refs.branches.get(branch).filter(|_| branch != default.branch) {
            Some(commit) => Some(
                repository.tree(branch, commit, View { pull: None, default: Some(&default), records: None }).await?,
            ),
            None => None,
        };
        found.push((repository, default, own));
    }
    match (&found[..], nearest(name, names.iter().map(String::as_str))) {
        ([(repository, default, own)], _) => record(repository, default, own.as_ref().unwrap_or(default), name).await,
        ([], Some(meant)) => bail!("no environment or standing project is named {name:?}; did you mean {meant:?}?"),
        ([], None) => bail!(
            "no environment is named {name:?}, and no standing project on a default branch; `furrow envs` and \
             `furrow validate` list them"
        ),
        _ => bail!("several repositories have a project named {name:?}; write OWNER/REPOSITORY:{name}"),
    }
}

/// `tree` is the branch that the project is applied from.
async fn record(repository: &Repository<'_>, default: &ProjectTree, tree: &ProjectTree, name: &str) -> Result<StateId> {
    let Some(located) = tree.named(name) else { bail!("its branch, {:?}, does not have {name:?}", tree.branch) };
    let location = match &located.location {
        Ok(location) => location,
        Err(LocateError::NotYet { failure: None }) => {
            bail!(
                "only `init` can tell where its state is; a running service is about to ask, so try again in a minute"
            )
        }
        Err(error) => bail!("its state cannot be located: {}", decide::unlocated(error)),
    };
    let store = &repository.service.store;
    let subject = repository.known.key.subject(Topic::Branch(tree.branch.clone()));
    let known = store.environments().await?.into_iter().find(|known| known.state_id == location.state_id);
    if let Some(known) = &known {
        ensure!(known.repo == subject.repo && !known.is_ephemeral(), "its state is that of {:?}", known.label());
    }
    let place = decide::branch::Adoption { subject: &subject, default, tree, located, location };
    let writes = place.writes(known, &random_seed()?, Timestamp::now());
    repository.store_sources(&writes.checkouts).await?;
    store.commit_for_operator(&subject, &writes).await.map(|()| location.state_id.clone())
}
