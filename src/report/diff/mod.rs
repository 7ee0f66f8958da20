//! The diff of one change, in the engine's layout, redacted and ready for a `diff` fence.

mod align;
mod collections;
mod literal;
mod values;
mod writer;

use std::collections::BTreeSet;

use itertools::Itertools;

use self::literal::UNKNOWN;
use self::writer::{DiffWriter, FORCES, Line, Mark, Shape, Slot};
use super::markdown::{escape, one_line};
use super::wording;
use crate::plan::{Action, Attributes, Change, Drift, Kind, PathStep, Secrets, Value, Values};

/// Up to this many computed attributes are listed like any other. More are summed up in one line.
const FEW_UNKNOWNS: usize = 3;
const NAMES_WIDTH: usize = 80;

/// The diff of a planned change. `drift` is what happened to the same object outside the code.
pub fn planned(change: &Change, drift: Option<&Change>, secrets: &Secrets) -> String {
    let mut remarks = wording::remarks(change, secrets);
    if drift.is_some_and(|drift| drift.action == Action::Delete) {
        remarks.push("it was deleted outside the code".to_owned());
    }
    let values = change.values();
    let notes = drift.map(|drift| drift_notes(&drift.values(), &values.after)).unwrap_or_default();
    let lines = write_lines(change, values, &notes, secrets);
    assemble(change, wording::outcome(change), &remarks, &lines, secrets)
}

/// The diff of what a refresh found.
pub fn drifted(drift: &Change, secrets: &Secrets) -> String {
    let mut values = drift.values();
    let outcome = match (&drift.action, drift.drift) {
        (Action::Delete, _) => {
            values.after = values.before.clone();
            "has been deleted"
        }
        (Action::NoOp, _) => "has moved",
        (_, Some(Drift::FilledIn)) => "has values that the state lacks",
        (_, Some(Drift::Recorded)) => "differs from the state",
        _ => "has changed",
    };
    let origin = drift.previous_address.iter().filter(|_| drift.drift == Some(Drift::Recorded));
    let remarks = Vec::from_iter(origin.map(|from| format!("moved from {}", secrets.redact(from))));
    assemble(drift, outcome, &remarks, &write_lines(drift, values, &[], secrets), secrets)
}

/// The symbol and the address, shown when there is no room for the diff.
pub fn address_line(change: &Change, secrets: &Secrets) -> String {
    format!("{} {}\n", gutter(&change.action), one_line(&wording::subject(change, secrets)))
}

/// The names, not redacted, of the attributes that differ between the two sides.
pub fn differing_attributes(Values { before, after }: &Values) -> Vec<String> {
    let names: BTreeSet<&str> = before.attributes().keys().chain(after.attributes().keys()).collect();
    names.into_iter().filter(|name| before.get(name) != after.get(name)).map(str::to_owned).collect()
}

/// Notes for the drifted attributes, which say whether the plan only reverts the drift.
fn drift_notes(drift: &Values, planned: &Value) -> Vec<(String, &'static str)> {
    let planned = planned.without_blanks();
    let note = |name: String| {
        if planned.get(&name) == drift.before.get(&name) {
            (name, "undoes a change made outside the code")
        } else {
            (name, "also changed outside the code")
        }
    };
    if drift.after.is_null() { Vec::new() } else { differing_attributes(drift).into_iter().map(note).collect() }
}

/// The action's symbol, behind a first column that a forge colours.
fn gutter(action: &Action) -> String {
    match action.symbol() {
        symbol @ ("" | "+" | "-" | "-/+" | "+/-") => format!("{symbol:3}"),
        "<=" => " <=".to_owned(),
        symbol => format!("! {symbol}"),
    }
}

fn assemble(change: &Change, outcome: &str, remarks: &[String], lines: &[Line], secrets: &Secrets) -> String {
    let mut text = String::new();
    let keyword = match change.kind {
        Kind::Output => {
            lines.iter().for_each(|line| line.write(&mut text));
            return text;
        }
        Kind::Resource => "resource",
        Kind::DataSource => "data",
        Kind::Invocation => "action",
    };
    let [type_name, name] = [&change.type_name, &change.name].map(|name| literal::quote(&secrets.redact(name)));
    let mut head = vec![format!("    # {} {outcome}", wording::subject(change, secrets))];
    head.extend(remarks.iter().map(|remark| format!("    # ({remark})")));
    head.push(format!("{} {keyword} {type_name} {name} {{", gutter(&change.action)));
    for line in head {
        text = text + &escape(&line) + "\n";
    }
    lines.iter().for_each(|line| line.write(&mut text));
    text += match change.action {
        Action::Create => "+   }\n",
        Action::Delete => "-   }\n",
        _ => "    }\n",
    };
    text.shrink_to_fit();
    text
}

fn write_lines(change: &Change, mut values: Values, notes: &[(String, &'static str)], secrets: &Secrets) -> Vec<Line> {
    let mut writer = DiffWriter { secrets, lines: Vec::new() };
    let root = Slot { forcing: change.replace_paths.iter().map(Vec::as_slice).collect(), ..Slot::default() };
    if change.action == Action::Forget {
        values.after = values.before.clone();
    }
    let is_block = |value: &Value| value.is_null() || matches!(value, Value::Object(_));
    if change.kind == Kind::Output || !is_block(&values.before) || !is_block(&values.after) {
        let slot = match change.kind {
            Kind::Output => {
                Slot { label: format!("output {} = ", literal::quote(&secrets.redact(&change.name))), ..root }
            }
            _ => Slot { depth: 1, ..root },
        };
        let before = Some(&values.before).filter(|_| change.action != Action::Create);
        writer.diff(&slot, before, Some(&values.after).filter(|_| change.action != Action::Delete));
        return writer.lines;
    }

    let [mut before, mut after] = [values.before, values.after].map(|side| match side {
        Value::Object(attributes) => attributes,
        _ => Attributes::new(),
    });
    // `terraform_data` has no blocks, and whatever is empty in it was meant to be.
    let has_blocks = change.type_name != "terraform_data";
    if change.action.is_replacement() && has_blocks {
        drop_blank_differences(change, &mut before, &mut after);
    }
    let computed = take_computed(change, &mut before, &mut after, secrets);
    let shape =
        Shape { has_blocks, is_list_item: false, shows_unchanged: change.import_id.is_some(), notes, ..Shape::BLOCK };
    if writer.attributes(&root, shape, &before, &after) {
        writer.line(Mark::Change, 1, "(the object as a whole)".to_owned());
        writer.note(writer.lines.len() - 1, FORCES);
    }
    computed.into_iter().for_each(|comment| writer.line(Mark::Same, 1, comment));
    writer.lines
}

fn forces(change: &Change, attribute: &str) -> bool {
    change.replace_paths.iter().any(|path| matches!(path.first(), Some(PathStep::Key(name)) if name == attribute))
}

/// A provider stores an unset argument as empty, and plans it for the new object as null.
fn drop_blank_differences<'a>(change: &Change, before: &mut Attributes<'a>, after: &mut Attributes<'a>) {
    for (name, old) in before.iter() {
        if let Some(new) = after.get_mut(name).filter(|new| new.is_blank() && old.is_blank() && !forces(change, name)) {
            new.clone_from(old);
        }
    }
}

/// Takes out the "(known after apply)" attributes of a new object, which would bury the ones that matter. Returns the
/// comments that stand in for them.
fn take_computed(change: &Change, before: &mut Attributes, after: &mut Attributes, secrets: &Secrets) -> Vec<String> {
    let is_computed = |name: &str, value: &Value| {
        *value.unmarked() == Value::Unknown && name != "id" && !change.sets(name) && !forces(change, name)
    };
    let is_new = change.action.is_replacement() || matches!(change.action, Action::Create | Action::Read);
    let number = after.iter().filter(|(name, value)| is_computed(name, value)).count();
    if !is_new || number <= FEW_UNKNOWNS {
        return Vec::new();
    }
    let becomes_computed = |name: &str| after.get(name).is_some_and(|value| is_computed(name, value));
    let had_values = before.iter().filter(|(name, old)| becomes_computed(name) && !old.is_blank());
    let names = had_values.map(|(name, _)| literal::key(name, secrets)).join(", ");
    before.retain(|name, _| !becomes_computed(name));
    after.retain(|name, value| !is_computed(name, value));
    let lead_in = if names.is_empty() { "" } else { "; these have a value now, which may change:" };
    let mut comments = vec![format!("# {number} more attributes {UNKNOWN}{lead_in}")];
    comments.extend(wording::wrap(&names, NAMES_WIDTH).lines().map(|line| format!("#   {line}")));
    comments
}
