//! The messages about how far a failed apply got, and the objects that it left outside the state.

use itertools::Itertools;

use super::text::and_more;
use crate::decide::lifecycle::Environment;
use crate::model::{Leak, LeakKind, Listing, Run, Verdict};
use crate::plan::quoted;
use crate::report::markdown::{code, fence};

/// In characters, for each list and for the `import` blocks.
const LIST_LIMIT: usize = 6_000;

/// The objects of a failed apply, by how far it got with each. Every list gets a part of `limit`.
pub fn breakdown(apply: &Run, limit: usize) -> Option<String> {
    let parts = apply.apply_result().filter(|result| !result.changed_nothing)?.breakdown.as_ref()?;
    let line = |(label, listing): (&str, &Listing)| match listing.count {
        0 => format!("- {label}: nothing"),
        count => format!("- {label}: {}", within(listing.names.iter().map(|name| code(name)), count, limit / 3)),
    };
    let unknown = (parts.unknown.count > 0).then_some(("Outcome not known", &parts.unknown));
    // The engine reports what it interrupts as an error like any other.
    let failed = if apply.verdict() == Some(Verdict::Cancelled) { "Did not finish" } else { "Failed" };
    let lists = [("Finished", &parts.finished), (failed, &parts.failed)].into_iter().chain(unknown);
    Some(lists.chain([("Never began", &parts.never_began)]).map(line).join("\n"))
}

/// The leaks, and how to deal with them. Empty if there are none.
pub fn of(environment: &Environment) -> Vec<String> {
    let mut parts = lists(&environment.leaks);
    if parts.is_empty() {
        return parts;
    }
    let importable = || environment.leaks.iter().filter(|leak| leak.kind != LeakKind::Tainted);
    if importable().next().is_some() {
        let exec = code(&format!("furrow envs exec {} -- import ADDRESS ID", environment.label()));
        parts.push(match environment.teardown() {
            Some(_) => format!(
                "To have them destroyed, bring them into the state: the operator can run {exec} for each, or reopen \
                 this pull request, comment `furrow up` and apply these blocks. Then comment `furrow destroy`."
            ),
            None => "To bring them into the state, add these `import` blocks and apply. Otherwise an apply may create \
                them again."
                .into(),
        });
        let blocks = importable().map(import_block).scan(0, |size, block| {
            *size += block.len();
            (*size <= LIST_LIMIT).then_some(block)
        });
        parts.push(fence("hcl", &blocks.collect::<String>()));
    }
    parts.push("Once you have checked them and removed by hand any that exist, comment `furrow forget`.".into());
    parts
}

/// As [`of`], unless that would take more than `limit` characters.
pub fn within_reply(environment: &Environment, limit: usize) -> Vec<String> {
    let parts = of(environment);
    match parts.iter().map(String::len).sum::<usize>() <= limit {
        true => parts,
        false => vec!["**Objects were left outside the state.** The report names them.".to_owned()],
    }
}

/// A paragraph for each kind of leak.
pub fn lists(leaks: &[Leak]) -> Vec<String> {
    let kinds = [
        (LeakKind::Unsaved, "**Created and never saved** in the state, so no destroy removes these objects:"),
        (LeakKind::Unfinished, "**Perhaps created, and not in the state,** since the apply was cut off:"),
        (
            LeakKind::Tainted,
            "**Tainted while a provisioner ran,** so the engine skips their destroy-time provisioners:",
        ),
    ];
    let name = |leak: &Leak| match &leak.shown {
        (address, Some(id)) => format!("{} (id {})", code(address), code(id)),
        (address, None) => code(address),
    };
    let paragraph = |(kind, lead): (LeakKind, &str)| {
        let those = || leaks.iter().filter(move |leak| leak.kind == kind);
        let count = those().count();
        (count > 0).then(|| format!("{lead} {}.", within(those().map(name), count, LIST_LIMIT)))
    };
    kinds.into_iter().filter_map(paragraph).collect()
}

fn import_block(leak: &Leak) -> String {
    let (address, id) = &leak.shown;
    let id = id.as_deref().map_or("\"\" # not reported: look it up".to_owned(), quoted);
    format!("import {{\n  to = {address}\n  id = {id}\n}}\n")
}

/// As many of `total` names as fit in `limit` characters, and at least one.
fn within(names: impl Iterator<Item = String>, total: usize, limit: usize) -> String {
    let (mut shown, mut size) = (Vec::new(), 0);
    for name in names {
        size += name.len() + ", ".len();
        if size > limit && !shown.is_empty() {
            break;
        }
        shown.push(name);
    }
    and_more(&shown, total)
}
