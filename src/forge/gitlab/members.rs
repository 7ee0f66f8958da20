//! Who belongs to a project or a group, directly or through a group above it.

use serde::de::IgnoredAny;

use super::wire::{self, Member};
use crate::forge::Result;
use crate::forge::rest::{Rest, encode, if_found, or_lacking};
use crate::model::User;

/// `place` is a project or a group.
pub async fn find(place: &Rest, user: &User) -> Result<Option<Member>> {
    if_found(place.get(&format!("/members/all/{}", user.id)).await)
}

/// A project that is not private may still keep its code to members, and an internal one is closed to external users.
pub async fn can_read(api: &Rest, path: &str, user: &User) -> Result<bool> {
    let project = api.at(&format!("/projects/{}", encode(path)));
    let wire::Visibility { visibility, repository_access_level } = project.get("").await?;
    if find(&project, user).await?.is_some_and(|member| member.can_read()) {
        return Ok(true);
    }
    match (visibility.as_deref(), repository_access_level.as_deref()) {
        (Some("public"), Some("enabled")) => Ok(true),
        (Some("internal"), Some("enabled")) => {
            let query = format!("/users?username={}&active=true&exclude_external=true", encode(&user.login));
            Ok(api.get::<Vec<wire::User>>(&query).await?.iter().any(|found| found.id == user.id))
        }
        _ => Ok(false),
    }
}

pub async fn is_in_group(api: &Rest, path: &str, user: &User) -> Result<bool> {
    let group = api.at(&format!("/groups/{}", encode(path.trim_matches('/'))));
    let ask = async {
        match find(&group, user).await? {
            Some(member) => Ok(member.is_active()),
            // A hidden group gives the same answer as a stranger.
            None => group.get::<IgnoredAny>("?with_projects=false").await.map(|_| false),
        }
    };
    or_lacking(ask.await, || {
        format!("GitLab shows furrow no group {path}: check its path, and make furrow's account a member of it")
    })
}
