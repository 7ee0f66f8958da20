//! `protected`: the engine refuses a plan that would destroy something with `prevent_destroy`.
//!
//! There is no automatic fix: each remedy gives something up, and only the author can choose.

use std::collections::BTreeSet;

use crate::findings::changes::object_changes;
use crate::findings::sentences::{finding, list, plural};
use crate::findings::{Evidence, Explained, Prover};
use crate::model::{Finding, FindingKind};

pub fn find(evidence: &Evidence, _: &mut Explained, _: &mut Prover) -> Option<Finding> {
    let refused: BTreeSet<&str> =
        evidence.errors("Instance cannot be destroyed").filter_map(protected_address).collect();
    if refused.is_empty() {
        return None;
    }
    let changes = evidence.plan.iter().flat_map(object_changes).filter(|one| refused.contains(one.address.as_str()));
    let paths = changes.flat_map(|change| &change.replace_paths);
    let forcing: BTreeSet<&String> = paths.filter_map(|path| path.first()?.try_as_key_ref()).collect();
    let it = || plural(refused.len(), "it", "them");
    let forget = "replace the block with a `removed` block that has `lifecycle { destroy = false }`";
    let (cause, remedy) = if evidence.operation.destroy {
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
        plural(refused.len(), "has", "have"),
        cause,
    );
    let advice = say!("{}. To allow destroying {}, remove `prevent_destroy`.", remedy, it());
    finding(FindingKind::Protected, [case].into_iter(), advice)
}

/// The address in "Resource ADDRESS has lifecycle.prevent_destroy set". The wording varies by engine and version.
fn protected_address(detail: &str) -> Option<&str> {
    let rest = detail.strip_prefix("Resource ")?;
    let (address, _) =
        rest.rsplit_once(" has lifecycle.prevent_destroy").or_else(|| rest.rsplit_once(" has prevent_destroy"))?;
    Some(address.strip_prefix("instance ").unwrap_or(address))
}
