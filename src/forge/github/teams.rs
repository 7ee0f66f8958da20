//! Who is in a GitHub team, or in one of the teams below it.

use serde::de::IgnoredAny;

use crate::forge::Result;
use crate::forge::rest::{Rest, encode, if_found, or_refuse};
use crate::model::User;

pub async fn is_member(api: &Rest, (org, name): (&str, &str), user: &User) -> Result<bool> {
    let slug = name.to_lowercase().replace(' ', "-");
    let team = api.at(&format!("/orgs/{}/teams/{}", encode(org), encode(&slug)));
    let ask = async {
        match if_found(team.get_field::<String>(&format!("/memberships/{}", encode(&user.login)), "state").await)? {
            Some(state) => Ok(state == "active"),
            // 404 means either that the user is no member or that furrow cannot see the team.
            None => team.get::<IgnoredAny>("").await.map(|_| false),
        }
    };
    or_refuse(ask.await, || {
        format!(
            "furrow cannot see the GitHub team {org}/{name}: check its name, and give furrow the organisation \
             permission Members (read), or a classic token the scope `read:org`"
        )
    })
}
