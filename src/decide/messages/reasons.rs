//! Why a project is in the report.

use std::collections::BTreeSet;

use super::text::and_more;
use crate::decide::desired::{DesiredProject, Reason};
use crate::decide::facts::Facts;
use crate::model::LocatedProject;
use crate::report::markdown::cell;

const FILES_NAMED: usize = 2;

/// A clause that follows "because", escaped for a table cell.
pub fn why(facts: &Facts, desired: &DesiredProject) -> Option<String> {
    Some(match desired.reason.as_ref()? {
        Reason::Changed => {
            let (located, base) = (facts.merged_tree()?.named(&desired.name)?, facts.base.as_ref()?);
            base.counterpart(located)
                .or(base.named(&desired.name))
                .map_or_else(|| "it is new".into(), |old| changes(old, located))
        }
        Reason::AlreadyApplied => "this pull request applied it".into(),
        Reason::Joined | Reason::Requested => "a writer asked for it".into(),
        Reason::NeededBy(dependant) => format!("{} depends on it", cell(dependant)),
        Reason::TakesOutputsOf(upstream) => format!("it takes outputs from {}", cell(upstream)),
    })
}

fn changes(old: &LocatedProject, new: &LocatedProject) -> String {
    if old.entry.dir != new.entry.dir {
        return format!("it moved from {}", cell(&old.entry.dir));
    }
    let (before, after) = (&old.root.files, &new.root.files);
    let paths: BTreeSet<&String> =
        before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path)).collect();
    let named: Vec<String> = paths.iter().take(FILES_NAMED).map(|path| cell(path)).collect();
    match paths.len() {
        0 => "its settings changed".into(),
        1..=FILES_NAMED => format!("{} changed", named.join(" and ")),
        total => format!("{} changed", and_more(&named, total)),
    }
}
