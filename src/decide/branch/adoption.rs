//! Gives a standing project a record with its branch's code, where furrow has applied none.

use jiff::Timestamp;

use crate::decide::facts::ProjectTree;
use crate::decide::lifecycle::Environment;
use crate::decide::records::Writes;
use crate::model::{Digest, LocatedProject, Location, Subject};

pub struct Adoption<'a> {
    pub subject: &'a Subject,
    pub default: &'a ProjectTree,
    /// The branch that the project is applied from.
    pub tree: &'a ProjectTree,
    pub located: &'a LocatedProject,
    pub location: &'a Location,
}

impl Adoption<'_> {
    /// `known` is the state's record, if it has one. One that has code stays as it is.
    pub fn writes(&self, known: Option<Environment>, seed: &Digest, now: Timestamp) -> Writes {
        let Self { subject, default, tree, located, location } = *self;
        let new = || Environment::new(subject, located, location, default.rules_for(located), seed, now);
        let mut environment = known.unwrap_or_else(new);
        if environment.source.is_some() {
            return Writes::default();
        }
        environment.source = Some(tree.source(located, None));
        environment.depends_on = located.upstream.to_vec();
        environment.tracked = Some(tree.branch.clone());
        Writes { environments: vec![environment], checkouts: vec![tree.checkout(located)], ..Writes::default() }
    }
}
