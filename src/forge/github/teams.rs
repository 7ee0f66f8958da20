//! Who is in a GitHub team, or in one of the teams below it.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::forge::Result;
use crate::forge::github_like::TeamName;
use crate::forge::rest::{Rest, encode, if_found, or_refuse};
use crate::model::User;

#[derive(Deserialize)]
struct Membership {
    state: String,
}

pub async fn is_member(api: &Rest, name: TeamName<'_>, user: &User) -> Result<bool> {
    let slug = name.team.to_lowercase().replace(' ', "-");
    let team = api.at(&format!("/orgs/{}/teams/{}", encode(name.org), encode(&slug)));
    let ask = async {
        match if_found(team.get::<Membership>(&format!("/memberships/{}", encode(&user.login))).await)? {
            Some(membership) => Ok(membership.state == "active"),
            // 404 means either that the user is no member or that furrow cannot see the team.
            None => team.get::<IgnoredAny>("").await.map(|_| false),
        }
    };
    or_refuse(ask.await, || {
        format!(
            "furrow cannot see the GitHub team {name}: check its name, and give furrow the organisation \
             permission Members (read), or a classic token the scope `read:org`"
        )
    })
}
