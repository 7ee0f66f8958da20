//! Who belongs to a project or a group.

use serde::de::IgnoredAny;

use super::wire::{self, Member};
use crate::forge::Result;
use crate::forge::rest::{Rest, encode, if_found, or_refuse};
use crate::model::User;

/// It includes those who are members through a group.
pub async fn find(project: &Rest, user: &User) -> Result<Option<Member>> {
    if_found(project.get(&format!("/members/all/{}", user.id)).await)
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

/// Only its own members count. Every member of `acme` is also an inherited one of `acme/sre`.
pub async fn is_in_group(api: &Rest, path: &str, user: &User) -> Result<bool> {
    let group = api.at(&format!("/groups/{}", encode(path.trim_matches('/'))));
    let ask = async {
        match if_found(group.get::<Member>(&format!("/members/{}", user.id)).await)? {
            Some(member) => Ok(member.is_active()),
            // 404 means either that the user is no member or that furrow cannot see the group.
            None => group.get::<IgnoredAny>("?with_projects=false").await.map(|_| false),
        }
    };
    or_refuse(ask.await, || {
        format!("furrow cannot see the GitLab group {path}: check its path, and make furrow's account a member of it")
    })
}
