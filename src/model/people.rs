//! Lists of users, teams and groups, as `appliers` and `policy_approvers` name them.

use serde::{Deserialize, Serialize};

use super::User;

/// Each item is a login, or else a team or group: `org/team`, or `group:NAME` for one without a slash.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct People(pub Vec<String>);

impl People {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|item| item.trim().trim_start_matches('@'))
    }

    /// As `Forge::is_member` takes them.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.names().filter_map(as_group)
    }

    pub fn include(&self, user: &User, is_member: impl Fn(&str) -> bool) -> bool {
        self.names().any(|name| as_group(name).map_or_else(|| name.eq_ignore_ascii_case(&user.login), &is_member))
    }
}

fn as_group(name: &str) -> Option<&str> {
    match name.split_once(':') {
        Some((kind, path)) if ["group", "team"].contains(&kind.to_lowercase().as_str()) => Some(path.trim()),
        _ => name.contains('/').then_some(name),
    }
}
