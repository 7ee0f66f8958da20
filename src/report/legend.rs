//! Explains the symbols that a report uses, and no others.

use std::collections::HashSet;

use super::Report;
use super::fit::{Node, Priority};
use super::page::{Writer, item};

const MEANINGS: [(&str, &str); 9] = [
    ("+", "create"),
    ("~", "update in place"),
    ("-", "delete for good, with no replacement"),
    ("-/+", "replace: destroy, then create. The resource is unavailable in between"),
    ("+/-", "replace: create, then destroy. The old and the new resource overlap"),
    ("<=", "read during the apply"),
    (".", "forget: remove from the state without destroying it"),
    ("*", "invoke an action"),
    ("?", "an action that furrow does not know, treated as destructive"),
];

pub fn of<'a>(report: &Report, writer: &mut Writer) -> Node<'a> {
    let style = writer.style;
    let pending = report.plans().filter(|(project, _)| !project.done);
    let used: HashSet<&str> =
        pending.flat_map(|(_, plan)| plan.changes.iter()).map(|change| change.action.symbol()).collect();
    let explained = MEANINGS.iter().filter(|(symbol, _)| used.contains(symbol));
    let mut items: String =
        explained.map(|(symbol, meaning)| item(&format!("{} {meaning}", style.code(symbol)), false)).collect();
    if items.is_empty() {
        return items.into();
    }
    if ["~", "-/+", "+/-", ".", "*", "?"].iter().any(|symbol| used.contains(symbol)) {
        items += &item(
            &format!("{} in the first column marks a changed line, and is not an action", style.code("!")),
            false,
        );
    }
    let [open, close] = style.collapsible("Legend", false);
    writer.parts.optional(Priority::Legend, None, format!("{open}{items}\n{close}"))
}
