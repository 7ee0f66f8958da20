//! What all forges share about commit statuses and checks.

use std::collections::BTreeMap;

use reqwest::Url;

use crate::model::{CheckState, Status};

/// Whether a status is one of furrow's `own`, or that of a preview under the same prefix.
pub fn is_own(own: &[&str], name: &str) -> bool {
    let is_preview = |prefix: &str| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with("/preview/"));
    own.contains(&name) || own.iter().filter_map(|own| own.strip_suffix("/plan")).any(is_preview)
}

/// The status's link, if a forge will take it. A preview's comes from an output, which can hold anything, and a
/// forge refuses the whole status for a bad link.
pub fn link(status: &Status) -> Option<String> {
    let text = status.target_url.as_ref()?;
    let url =
        Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())?;
    Some(if url.as_str().strip_suffix('/') == Some(text) { text.clone() } else { url.into() })
}

/// Where several checks share a name, the worst counts.
pub fn worst_by_name(checks: impl IntoIterator<Item = (String, CheckState)>) -> BTreeMap<String, CheckState> {
    let mut worst = BTreeMap::new();
    for (name, state) in checks {
        let known = worst.entry(name).or_insert(state);
        if *known == CheckState::Passed || state == CheckState::Failed {
            *known = state;
        }
    }
    worst
}
