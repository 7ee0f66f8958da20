//! Lists the commands that an apply runs with write credentials, which no diff shows: provisioners, and `external` data
//! sources that are read at apply.
//!
//! Plan JSON lists them. The source, if furrow has it, adds when each runs and its text as written.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::Source;
use super::changes::destroys;
use super::hcl::{Block, File};
use crate::model::{ApplyCommand, Trigger};
use crate::plan::{Action, Address, Change, Kind, Plan, Provisioner, Reason, Secrets};

/// The arguments that hold the command, in the built-in provisioners and the `external` data source.
const COMMAND_ARGUMENTS: [&str; 7] =
    ["interpreter", "command", "inline", "script", "scripts", "destination", "program"];
const TEXT_LIMIT: usize = 2_000;

struct Program {
    kind: String,
    text: Option<String>,
    trigger: Trigger,
}

/// Whether the plan has a provisioner or an `external` data source.
pub(super) fn may_run_any(plan: &Plan) -> bool {
    plan.changes.iter().any(|change| !change.provisioners().is_empty() || is_external(change))
}

/// The commands, and the blocks whose new objects have a destroy-time provisioner.
pub(super) fn of(plan: &Plan, source: Option<&Source>, secrets: &Secrets) -> (Vec<ApplyCommand>, BTreeSet<String>) {
    let (mut commands, mut with_destroy_command) = (Vec::new(), BTreeSet::new());
    let removed = source.map(of_removed_blocks).unwrap_or_default();
    let changes = plan.changes.iter().filter(|change| change.kind == Kind::Resource || is_external(change));
    for (block, changes) in BTreeMap::from_iter(changes.into_group_map_by(|change| change.block_address())) {
        let own = programs(&block, changes[0], source);
        for program in own.iter().chain(removed.get(&block).into_iter().flatten()) {
            let count = runs(&changes, program.trigger);
            if runs(&changes, Trigger::Create) > 0 && matches!(program.trigger, Trigger::Destroy | Trigger::Either) {
                with_destroy_command.insert(block.clone());
            }
            commands.extend((count > 0).then(|| ApplyCommand {
                block: secrets.redact(&block),
                instances: count,
                kind: secrets.redact(&program.kind),
                text: program.text.as_ref().map(|text| secrets.redact(text).chars().take(TEXT_LIMIT).collect()),
                trigger: program.trigger,
            }));
        }
    }
    (commands, with_destroy_command)
}

fn is_external(change: &Change) -> bool {
    change.kind == Kind::DataSource && change.type_name == "external"
}

/// How often a program with this trigger runs, given the changes to the instances of its block.
fn runs(changes: &[&Change], trigger: Trigger) -> usize {
    let count = |test: fn(&Change) -> bool| changes.iter().filter(|change| test(change)).count();
    match trigger {
        Trigger::Create => count(|one| one.action == Action::Create || one.action.is_replacement()),
        // The engine runs no provisioner for a tainted or deposed object.
        Trigger::Destroy => {
            count(|one| destroys(one) && one.deposed.is_none() && one.reason != Some(Reason::ReplaceBecauseTainted))
        }
        Trigger::Either => runs(changes, Trigger::Create).max(runs(changes, Trigger::Destroy)),
        Trigger::Read => count(|one| one.action == Action::Read),
    }
}

fn programs(block: &str, change: &Change, source: Option<&Source>) -> Vec<Program> {
    let planned = change.provisioners();
    if planned.is_empty() && !is_external(change) {
        return Vec::new();
    }
    let module = source.and_then(|source| source.module_of(&Address::parse(block)));
    let definitions = module.iter().flat_map(|(module, name)| module.definitions(name));
    if is_external(change) {
        let text = definitions.filter_map(|(file, block)| command_text(file, block)).last();
        let text = text.or_else(|| planned_program(change));
        return vec![Program { kind: change.type_name.clone(), text, trigger: Trigger::Read }];
    }
    // An override replaces all of a block's provisioners.
    let written = definitions.map(|(file, block)| provisioners(file, block)).filter(|all| !all.is_empty()).last();
    let agrees = |written: &Vec<Program>| written.iter().map(|one| &one.kind).eq(planned.iter().map(|one| &one.kind));
    written.filter(agrees).unwrap_or_else(|| planned.iter().map(from_plan).collect())
}

/// A `removed` block can hold destroy-time provisioners, of which plan JSON says nothing.
fn of_removed_blocks(source: &Source) -> BTreeMap<String, Vec<Program>> {
    let modules =
        if source.mentions("removed") && source.mentions("provisioner") { source.modules() } else { Vec::new() };
    let mut found = BTreeMap::new();
    for (calls, module) in modules {
        for (file, block) in module.blocks("removed") {
            let Some(from) = block.attribute("from") else { continue };
            let name = from.value.text().unwrap_or(file.at(&from.value.span));
            found.insert(calls.iter().map(String::as_str).chain([name.trim()]).join("."), provisioners(file, block));
        }
    }
    found
}

fn provisioners(file: &File, resource: &Block) -> Vec<Program> {
    let program = |block: &Block| {
        let when = block.attribute("when").map(|when| when.value.text().unwrap_or(file.at(&when.value.span)));
        Program {
            kind: block.labels.join(" "),
            text: command_text(file, block),
            trigger: if when.map(str::trim) == Some("destroy") { Trigger::Destroy } else { Trigger::Create },
        }
    };
    resource.blocks.iter().filter(|block| block.kind == "provisioner").map(program).collect()
}

fn command_text(file: &File, block: &Block) -> Option<String> {
    let text = |name: &&str| {
        let value = &block.attribute(name)?.value;
        let written = file.at(&value.span).trim();
        let unquoted = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(written);
        Some(value.text().unwrap_or(unquoted).to_owned())
    };
    joined(COMMAND_ARGUMENTS.iter().filter_map(text))
}

fn from_plan(provisioner: &Provisioner) -> Program {
    let constants = COMMAND_ARGUMENTS.iter().filter_map(|name| provisioner.constant(name));
    let text = joined(constants.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    Program { kind: provisioner.kind.clone(), text, trigger: Trigger::Either }
}

fn planned_program(change: &Change) -> Option<String> {
    let values = change.values();
    let words = values.after.get("program").try_as_list_ref()?;
    joined(words.iter().map(|word| word.try_as_string_ref().map_or("…", |word| word).to_owned()))
}

fn joined(mut parts: impl Iterator<Item = String>) -> Option<String> {
    Some(parts.join(" ")).filter(|text| !text.trim().is_empty())
}
