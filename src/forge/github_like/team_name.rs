//! A team as people name it: `org/team`, or a bare `team` of the repository's owner.

use std::fmt;

use crate::model::Repo;

#[derive(Clone, Copy)]
pub struct TeamName<'a> {
    pub org: &'a str,
    pub team: &'a str,
}

impl<'a> TeamName<'a> {
    pub fn new(repo: &'a Repo, name: &'a str) -> Self {
        let (owner, _) = repo.path.split_once('/').unwrap_or_default();
        let (org, team) = name.split_once('/').unwrap_or((owner, name));
        Self { org: org.trim(), team: team.trim() }
    }
}

impl fmt::Display for TeamName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.org, self.team)
    }
}
