//! Works out who may read or push to a Gitea repository, and who is in a team.
//!
//! Gitea tells a user's rights only to a repository's admins. A bot that is just a writer deduces
//! the answer, and gives an error rather than a guess where it cannot.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use serde::Deserialize;

use crate::forge::github_like::{RepoApi, wire};
use crate::forge::rest::{Rest, encode, if_allowed, or_refuse};
use crate::forge::{ForgeError, Result};
use crate::model::{Repo, RepoId, User};

const CODE: &str = "repo.code";
const PULLS: &str = "repo.pulls";

#[derive(Default)]
pub struct Writers {
    /// The repositories where Gitea last refused to show permissions, so that it is not asked each time.
    refused: Mutex<HashSet<RepoId>>,
}

impl Writers {
    pub async fn include(&self, api: &Rest, repo: &Repo, user: &User) -> Result<bool> {
        let here = RepoApi::new(api, &repo.path);
        let was_refused = self.refused.lock().contains(&repo.id);
        if was_refused {
            match deduce(api, &here.rest, user).await {
                // The account may have become an admin since.
                Err(ForgeError::Refused(_)) => self.refused.lock().remove(&repo.id),
                settled => return settled,
            };
        }
        match here.can_write(user).await {
            Err(ForgeError::Refused(_)) => {
                self.refused.lock().insert(repo.id);
                deduce(api, &here.rest, user).await
            }
            settled => settled,
        }
    }
}

/// Whether an account that is not an admin can work out who may write.
pub async fn is_deducible(repo: &Rest) -> Result<bool> {
    Ok(teams(repo).await?.iter().all(Team::can_write))
}

/// Goes by the list of possible assignees. It has every writer, but also the members of read-only teams.
async fn deduce(api: &Rest, repo: &Rest, user: &User) -> Result<bool> {
    if !includes(&repo.list("/assignees").await?, user) {
        return Ok(false);
    }
    let (writing, reading): (Vec<_>, Vec<_>) = teams(repo).await?.into_iter().partition(Team::can_write);
    let Some(readers) = reading.first() else {
        return Ok(true);
    };
    for team in writing {
        // Only a team's own members may list it.
        if if_allowed(team.has(api, user).await)? == Some(true) {
            return Ok(true);
        }
    }
    Err(ForgeError::Refused(format!(
        "Gitea does not say whether {} can write, or only reads through the team {}: \
         make furrow's account an admin of the repository",
        user.login, readers.name
    )))
}

/// Every collaborator can read the code. A team may have access to a repository without that right.
pub async fn can_read(api: &Rest, path: &str, user: &User) -> Result<bool> {
    let repo = RepoApi::new(api, path);
    let Visibility { private, internal, owner } = repo.rest.get("").await?;
    if owner.is(user) || includes(&repo.rest.list("/collaborators").await?, user) {
        return Ok(true);
    }
    if !private && !internal {
        // A restricted account sees only what it was given access to.
        let restricted = api.get_field(&format!("/users/{}", encode(&user.login)), "restricted").await;
        if if_allowed(restricted)? == Some(false) {
            return Ok(true);
        }
    }
    let permission = if_allowed(repo.permission(user).await)?.flatten();
    if permission.as_ref().is_some_and(|permission| permission.is_admin(user)) {
        return Ok(true);
    }
    let (reading, others): (Vec<_>, Vec<_>) = teams(&repo.rest).await?.into_iter().partition(|team| team.reads(CODE));
    let has_some_access = permission.is_some_and(|permission| permission.lets_read(user))
        || includes(&repo.rest.list("/assignees").await?, user);
    if has_some_access && others.is_empty() {
        return Ok(true);
    }
    let mut unlisted = None;
    // The members of a team that reads pull requests are all assignees, so a user with no access is not among them.
    for team in reading.iter().filter(|team| has_some_access || !team.reads(PULLS)) {
        match if_allowed(team.has(api, user).await)? {
            Some(true) => return Ok(true),
            Some(false) => {}
            None => unlisted = Some(&team.name),
        }
    }
    unlisted.map_or(Ok(false), |team| {
        Err(ForgeError::Refused(format!(
            "Gitea does not say whether {} is in a team that reads {path}, such as {team}: add furrow's account to \
             that team, or make {0} a collaborator",
            user.login
        )))
    })
}

pub async fn is_member(api: &Rest, (org, name): (&str, &str), user: &User) -> Result<bool> {
    let ask = async {
        let teams: Vec<Team> = api.list(&format!("/orgs/{}/teams", encode(org))).await?;
        let team = teams.into_iter().find(|team| team.name.eq_ignore_ascii_case(name));
        team.ok_or_else(|| ForgeError::NotFound(format!("{org}/{name}")))?.has(api, user).await
    };
    or_refuse(ask.await, || {
        format!(
            "furrow cannot see the Gitea team {org}/{name}: check its name, add furrow's account to the team, \
             and give its token the scope `read:organization`"
        )
    })
}

async fn teams(repo: &Rest) -> Result<Vec<Team>> {
    match repo.list("/teams").await {
        Err(ForgeError::Refused(why)) if why.contains("not owned by an organization") => Ok(Vec::new()),
        teams => teams,
    }
}

fn includes(users: &[wire::User], user: &User) -> bool {
    users.iter().any(|candidate| candidate.is(user))
}

#[derive(Deserialize)]
struct Visibility {
    private: bool,
    /// Public, but in a private organisation.
    internal: bool,
    owner: wire::User,
}

#[derive(Deserialize)]
struct Team {
    id: u64,
    name: String,
    units_map: Option<HashMap<String, String>>,
}

impl Team {
    async fn has(&self, api: &Rest, user: &User) -> Result<bool> {
        Ok(includes(&api.list(&format!("/teams/{}/members", self.id)).await?, user))
    }

    fn can_write(&self) -> bool {
        ["write", "admin", "owner"].contains(&self.access_to(CODE))
    }

    fn reads(&self, unit: &str) -> bool {
        ["read", "write", "admin", "owner"].contains(&self.access_to(unit))
    }

    fn access_to(&self, unit: &str) -> &str {
        self.units_map.as_ref().and_then(|map| map.get(unit)).map_or("none", String::as_str)
    }
}
