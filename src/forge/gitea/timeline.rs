//! Reads a pull request's timeline, whose pages have no links.

use std::collections::BTreeMap;

use crate::forge::Result;
use crate::forge::github_like::wire::LabelEvent;
use crate::forge::rest::Rest;
use crate::model::PullNumber;

/// Asked for no page, Gitea 1.25 sends it all. In case another version sends only the first, pages are read until one
/// has nothing new.
pub async fn read(repo: &Rest, number: PullNumber) -> Result<Vec<LabelEvent>> {
    let mut by_id = BTreeMap::new();
    for page in 1.. {
        let query = if page == 1 { String::new() } else { format!("?page={page}") };
        let events: Option<Vec<LabelEvent>> = repo.get(&format!("/issues/{number}/timeline{query}")).await?;
        let known = by_id.len();
        by_id.extend(events.into_iter().flatten().map(|event| (event.id, event)));
        if by_id.len() == known {
            break;
        }
    }
    Ok(by_id.into_values().collect())
}
