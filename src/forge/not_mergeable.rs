//! The reasons why a pull request cannot merge, in the same words on every forge.

use crate::model::Mergeability::{self, No};

pub const NOT_OPEN: Mergeability = No("it is not open");
pub const DRAFT: Mergeability = No("it is a draft");
pub const CONFLICTS: Mergeability = No("it has conflicts");
pub const BEHIND: Mergeability = No("it is behind its base branch");
pub const APPROVAL: Mergeability = No("it lacks a required approval");
pub const CHANGES_REQUESTED: Mergeability = No("a reviewer has requested changes");
pub const DISCUSSIONS: Mergeability = No("it has unresolved threads");
pub const CHECK: Mergeability = No("a required check has not passed");
pub const OTHER_RULE: Mergeability = No("a rule of its base branch is not met");
