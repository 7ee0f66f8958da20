//! The fix for a shift: `for_each`, and a `moved` block for each survivor.
//!
//! The keys are the list's items, which only the engine can work out. So a first trial adds a
//! resource that holds the list, and reads it from the plan, once for each instance of the module.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::counted::{Counted, add_followers};
use super::matching::Shift;
use super::rewrite::{self, Conversion, Key};
use crate::findings::address::Address;
use crate::findings::changes::{object_changes, with_action};
use crate::findings::hcl::quoted;
use crate::findings::leaves::is_a_name;
use crate::findings::moves::{self, Move};
use crate::findings::patch::Patch;
use crate::findings::prose::list;
use crate::findings::source::Module;
use crate::findings::{Lab, Source};
use crate::model::Fix;
use crate::plan::{Action, Plan, Value};

const PROBE: &str = "furrow_probe_";
/// If the fix for all lists fails, this many are tried alone.
const TRIED_ALONE: usize = 2;

/// The blocks of one module that count over one list.
struct Group<'a> {
    module: Module<'a>,
    list: String,
    blocks: BTreeMap<String, Counted>,
    /// By module instance.
    shifts: HashMap<&'a str, &'a Shift<'a>>,
}

/// What it takes to convert a group.
struct Keyed<'a> {
    group: &'a Group<'a>,
    key: Key,
    moves: Vec<Move>,
    /// The instances whose items are gone.
    leavers: Vec<String>,
}

pub fn prove(plan: &Plan, source: &Source, shifts: &[Shift], lab: &mut Lab) -> Option<Fix> {
    let groups = groups(source, shifts);
    let mut probes = Patch::new(source);
    for (number, group) in groups.iter().enumerate() {
        let input = format!("try({}, [])", group.list);
        let block = format!("resource \"terraform_data\" \"{PROBE}{number}\" {{\n  input = {input}\n}}\n");
        probes.append(&group.module.path("furrow_probe.tf"), &block);
    }
    let probed = lab.plan(&probes.finish()?, false)?;
    let indexes = existing_indexes(plan);
    let keyed: Vec<Keyed> = groups
        .iter()
        .enumerate()
        .filter_map(|(number, group)| group.keyed(&lists(&probed, number)?, &indexes))
        .collect();
    let alone = keyed.chunks(1).take(if keyed.len() > 1 { TRIED_ALONE } else { 0 });
    [keyed.as_slice()].into_iter().chain(alone).find_map(|chosen| try_converting(plan, source, chosen, lab))
}

fn groups<'a>(source: &'a Source, shifts: &'a [Shift]) -> Vec<Group<'a>> {
    let mut groups: BTreeMap<(String, String), Group> = BTreeMap::new();
    for shift in shifts {
        let address = Address::parse(shift.family.address);
        let Some((module, name)) = source.module_of(&address) else { continue };
        let Some(counted) = Counted::of(&module, name) else { continue };
        let list = counted.list.clone();
        let group = groups.entry((module.dir.clone(), list.clone())).or_insert_with(|| Group {
            module,
            list,
            blocks: BTreeMap::new(),
            shifts: HashMap::new(),
        });
        group.blocks.insert(name.to_owned(), counted);
        group.shifts.entry(address.module_prefix()).or_insert(shift);
    }
    groups.values_mut().for_each(|group| add_followers(&group.module, &group.list, &mut group.blocks));
    groups.into_values().collect()
}

/// The indexes that the state has, by the address that they follow.
fn existing_indexes(plan: &Plan) -> HashMap<&str, BTreeSet<usize>> {
    let mut indexes: HashMap<&str, BTreeSet<usize>> = HashMap::new();
    for address in plan.objects().iter().map(|object| Address::parse(&object.address)) {
        for (family, index, _) in address.indexes() {
            indexes.entry(family).or_default().insert(index);
        }
    }
    indexes
}

/// The items that a probe found, by module instance. `None` if they are unknown or sensitive.
fn lists(probed: &Plan, number: usize) -> Option<Vec<(&str, Vec<Value>)>> {
    let name = format!("{PROBE}{number}");
    let probes = object_changes(probed).filter(|change| change.name == name);
    probes
        .map(|probe| {
            let address = Address::parse(&probe.address);
            match probe.values().after.get("input") {
                Value::List(items) => Some((address.module_prefix(), items.clone())),
                _ => None,
            }
        })
        .collect()
}

/// The keys of the items, if each has one of its own that is not sensitive.
fn keys<'v>(items: &'v [Value], key: &Key) -> Option<Vec<&'v String>> {
    let of_item = |item: &'v Value| match (key, item) {
        (Key::Itself, Value::String(text)) | (Key::Number, Value::Number(text)) => Some(text),
        (Key::Attribute(name), _) => match item.get(name) {
            Value::String(text) | Value::Number(text) => Some(text),
            _ => None,
        },
        _ => None,
    };
    let keys: Vec<_> = items.iter().map(of_item).collect::<Option<_>>()?;
    (keys.iter().collect::<HashSet<_>>().len() == keys.len()).then_some(keys)
}

impl Group<'_> {
    fn keyed(&self, lists: &[(&str, Vec<Value>)], indexes: &HashMap<&str, BTreeSet<usize>>) -> Option<Keyed<'_>> {
        let sample = lists.iter().find_map(|(_, items)| items.first())?;
        let is_identifier = |name: &&String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let mut names: Vec<&String> = sample.attributes().keys().filter(is_identifier).collect();
        names.sort_by_key(|name| {
            (
                !matches!(name.as_str(), "name" | "key" | "id"),
                !is_a_name(name),
                !matches!(sample.get(name), Value::String(_)),
            )
        });
        let attributes = names.into_iter().map(|name| Key::Attribute(name.clone()));
        let mut candidates = [Key::Itself, Key::Number].into_iter().chain(attributes);
        let key = candidates.find(|key| lists.iter().all(|(_, items)| keys(items, key).is_some()))?;

        let (mut moves, mut leavers) = (Vec::new(), Vec::new());
        for (instance, items) in lists {
            let keys = keys(items, &key)?;
            for family in self.blocks.keys().map(|block| format!("{instance}{block}")) {
                for old in indexes.get(family.as_str()).into_iter().flatten() {
                    let new = self.shifts.get(instance).map_or(Some(old), |shift| shift.mapping.get(old));
                    let from = format!("{family}[{old}]");
                    match new.and_then(|new| keys.get(*new)) {
                        Some(key) => moves.push(Move { from, to: format!("{family}[{}]", quoted(key)) }),
                        None => leavers.push(from),
                    }
                }
            }
        }
        Some(Keyed { group: self, key, moves, leavers })
    }
}

fn try_converting(plan: &Plan, source: &Source, chosen: &[Keyed], lab: &mut Lab) -> Option<Fix> {
    let mut patch = Patch::new(source);
    // Groups are in the order of their modules.
    for together in chosen.chunk_by(|one, other| one.group.module.dir == other.group.module.dir) {
        let conversions = together.iter().flat_map(|Keyed { group, key, .. }| {
            let blocks = group.blocks.iter();
            blocks
                .map(|(address, counted)| (address.clone(), Conversion { counted: counted.clone(), key: key.clone() }))
        });
        rewrite::module(&together[0].group.module, &conversions.collect(), &mut patch);
    }
    let all: Vec<Move> = chosen.iter().flat_map(|keyed| keyed.moves.clone()).collect();
    moves::write(&all, "", source, &mut patch)?;

    let root = source.module(&[])?.dir;
    let is_shared = chosen.iter().any(|keyed| keyed.group.module.dir != root);
    let summary = say!(
        "Use `for_each` in {}, with a `moved` block for each instance that stays.{}",
        list(chosen.iter().flat_map(|keyed| keyed.group.blocks.keys())),
        say!(if is_shared {
            " Any other project or workspace that uses the module needs `moved` blocks of its own."
        } else {
            ""
        }),
    );
    let leavers: HashSet<&str> = chosen.iter().flat_map(|keyed| &keyed.leavers).map(String::as_str).collect();
    lab.prove(Some(plan), patch.finish()?, summary, |fixed| helps(plan, fixed, &leavers))
}

/// Only the leavers die that did not before, and the survivors are spared something.
fn helps(now: &Plan, fixed: &Plan, leavers: &HashSet<&str>) -> bool {
    let doomed: HashSet<&String> = with_action(now, Action::Delete).map(|change| &change.address).collect();
    let kills_only_leavers = with_action(fixed, Action::Delete).all(|change| {
        doomed.contains(&change.address)
            || Address::parse(&change.address).prefixes().any(|outer| leavers.contains(outer))
    });
    let (before, after) = (now.counts(), fixed.counts());
    let ends_with_as_many = before.create + after.delete == after.create + before.delete;
    let replaces_a_survivor =
        object_changes(fixed).any(|one| one.previous_address.is_some() && one.action.is_replacement());
    let spares = after.replace < before.replace || (after.replace == before.replace && !replaces_a_survivor);
    kills_only_leavers && (now.errored() || (ends_with_as_many && spares))
}
