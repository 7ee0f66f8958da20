//! Who may apply what, and how: the server's part and the default branch's part.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Period, keyword};

/// The rules of one `[[repo]]` table.
#[derive(Debug, Clone)]
pub struct Policy {
    pub engine: Engine,
    pub apply: bool,
    pub apply_status: bool,
    pub require: BTreeSet<Requirement>,
    pub require_ephemeral: BTreeSet<Requirement>,
    pub require_plan_id: RequirePlanId,
    pub trusted_authors: Vec<String>,
    pub max_environments: Option<usize>,
    pub drift_interval: Option<Period>,
}

/// The settings of a project that count only once they are on the default branch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub approve: Approve,
    pub approve_teardown: Approve,
    /// `None` is the default branch.
    pub branch: Option<String>,
    pub on_delete: OnDelete,
    pub delete_state: bool,
    pub ttl: Option<Period>,
    pub require: BTreeSet<Requirement>,
}

impl Rules {
    pub fn defaults(ephemeral: bool) -> Self {
        Self {
            approve: Approve::Manual,
            approve_teardown: Approve::Manual,
            branch: None,
            on_delete: if ephemeral { OnDelete::Destroy } else { OnDelete::Keep },
            delete_state: ephemeral,
            ttl: None,
            require: BTreeSet::new(),
        }
    }

    /// The keys whose values differ.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        [
            ("approve", self.approve != other.approve),
            ("approve_teardown", self.approve_teardown != other.approve_teardown),
            ("branch", self.branch != other.branch),
            ("on_delete", self.on_delete != other.on_delete),
            ("delete_state", self.delete_state != other.delete_state),
            ("ttl", self.ttl != other.ttl),
            ("require", self.require != other.require),
        ]
        .into_iter()
        .filter_map(|(key, differs)| differs.then_some(key))
        .collect()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Engine {
    #[default]
    #[serde(alias = "opentofu")]
    Tofu,
    Terraform,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tofu => "tofu",
            Self::Terraform => "terraform",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Approve {
    Manual,
    Auto,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum OnDelete {
    Keep,
    Destroy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Requirement {
    Approved,
    Mergeable,
    UpToDate,
    NotAuthor,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum RequirePlanId {
    Always,
    #[default]
    Destructive,
    Never,
}

keyword!(Engine, Approve, OnDelete, Requirement, RequirePlanId);
