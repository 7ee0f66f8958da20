//! `protected`: the engine refuses a plan that would destroy something with `prevent_destroy`.
//!
//! It has no fix. Each way out gives something up, and only the author can say which.

use std::collections::BTreeSet;

use super::changes::object_changes;
use super::prose::{agreeing, finding, list};
use super::{Explained, Lab, Scene};
use crate::model::{Finding, FindingKind};
use crate::plan::Step;

pub fn find(scene: &Scene, _: &mut Explained, _: &mut Lab) -> Option<Finding> {
    let refused: BTreeSet<&str> = scene.errors("Instance cannot be destroyed").filter_map(subject).collect();
    if refused.is_empty() {
        return None;
    }
    let changes = scene.plan.into_iter().flat_map(object_changes).filter(|one| refused.contains(one.address.as_str()));
    let forcing: BTreeSet<&String> = changes
        .flat_map(|change| &change.replace_paths)
        .filter_map(|path| match path.first()? {
            Step::Key(name) => Some(name),
            _ => None,
        })
        .collect();
    let it = || agreeing(refused.len(), "it", "them");
    let forget = "replace the block with a `removed` block that has `lifecycle { destroy = false }`";
    let (threat, way_out) = if scene.task.is_some_and(|task| task.destroy) {
        (say!("this is a destroy plan"), say!("To keep {}, {}, and apply that first", it(), say!(forget)))
    } else if forcing.is_empty() {
        (say!("the plan would destroy {}", it()), say!("To keep {}, undo the change, or {}", it(), say!(forget)))
    } else {
        (
            say!("the change to {} would replace {}", list(&forcing), it()),
            say!("To keep {}, undo that change, or list {} under `ignore_changes`", it(), list(&forcing)),
        )
    };
    let case = say!(
        "{} {} `prevent_destroy`, and {}. That fails the whole plan, so nothing in it can be applied.",
        list(&refused),
        agreeing(refused.len(), "has", "have"),
        threat,
    );
    let advice = say!("{}. To allow destroying {}, remove `prevent_destroy`.", way_out, it());
    finding(FindingKind::Protected, [case].into_iter(), advice)
}

/// The address in "Resource ADDRESS has lifecycle.prevent_destroy set", as each version words it.
fn subject(detail: &str) -> Option<&str> {
    let rest = detail.strip_prefix("Resource ")?;
    let (address, _) =
        rest.rsplit_once(" has lifecycle.prevent_destroy").or_else(|| rest.rsplit_once(" has prevent_destroy"))?;
    Some(address.strip_prefix("instance ").unwrap_or(address))
}
