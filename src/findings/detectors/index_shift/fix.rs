//! The fix for an index shift: `for_each`, and a `moved` block for each instance that stays.
//!
//! The keys are the list's items, which only the engine can evaluate. So a first trial adds a *probe*, a
//! `terraform_data` resource that holds the list, and reads its planned value in each instance of the module.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::count_list::{CountList, add_followers};
use super::matching::Shift;
use super::rewrite::{self, Conversion};
use crate::findings::changes::{object_changes, with_action};
use crate::findings::flat_values::is_a_name;
use crate::findings::moves::{self, Move};
use crate::findings::patch::Patch;
use crate::findings::sentences::list;
use crate::findings::source::Module;
use crate::findings::{Prover, Source};
use crate::model::{FileEdit, Fix, ItemKey, Obstacle, Rekey};
use crate::plan::{Action, Address, Plan, Value, quoted};

const PROBE: &str = "furrow_probe_";
/// If converting all lists at once fails, this many are tried one at a time.
const TRIED_ALONE: usize = 2;

/// The blocks of one module that count over one list.
struct Group<'a> {
    module: Module<'a>,
    list: String,
    blocks: BTreeMap<String, CountList>,
    /// By module instance.
    shifts: HashMap<&'a str, &'a Shift<'a>>,
}

/// The key and the moves that convert one group to `for_each`.
struct GroupFix<'a> {
    group: &'a Group<'a>,
    key: ItemKey,
    moves: Vec<Move>,
    /// The addresses of the instances whose items were removed from the list.
    removed: Vec<String>,
}

pub fn prove(plan: &Plan, source: &Source, shifts: &[Shift], prover: &mut Prover) -> Option<Fix> {
    let groups = groups(source, shifts);
    let probed = prover.plan(&probes(source, &groups)?, false)?;
    let indexes = existing_indexes(plan);
    let fixes: Vec<GroupFix> =
        groups.iter().enumerate().filter_map(|(number, group)| group.fix(&lists(&probed, number)?, &indexes)).collect();
    let alone = fixes.chunks(1).take(if fixes.len() > 1 { TRIED_ALONE } else { 0 });
    [fixes.as_slice()].into_iter().chain(alone).find_map(|chosen| try_converting(plan, source, chosen, prover))
}

/// For another caller of the converted modules: the moves that its state needs, and the instances whose items it has
/// removed. `source` is from before the conversion.
pub fn follow(
    plan: &Plan,
    source: &Source,
    shifts: &[Shift],
    rekeys: &[Rekey],
    prover: &mut Prover,
) -> Result<(Vec<Move>, Vec<String>), Obstacle> {
    let (modules, shifted) = (source.modules(), groups(source, shifts));
    let called = rekeys.iter().filter_map(|Rekey { dir, list, blocks, key }| {
        let module = modules.iter().find(|(_, module)| module.dir == *dir)?.1.clone();
        let blocks = blocks.iter().filter_map(|name| Some((name.clone(), CountList::of(&module, name)?))).collect();
        let own = shifted.iter().find(|group| group.module.dir == *dir && group.list == *list);
        let shifts = own.map(|group| group.shifts.clone()).unwrap_or_default();
        Some((Group { module, list: list.clone(), blocks, shifts }, key))
    });
    let (groups, keys): (Vec<_>, Vec<_>) = called.unzip();
    let Some(probes) = probes(source, &groups) else { return Ok(Default::default()) };
    let probed = prover.plan(&probes, false).ok_or_else(|| Obstacle::PlanFails(prover.last_error()))?;
    let indexes = existing_indexes(plan);
    let (mut moves, mut removed) = (Vec::new(), Vec::new());
    for (number, (group, key)) in groups.iter().zip(keys).enumerate() {
        let fix = lists(&probed, number).and_then(|lists| group.fix_by(key.clone(), &lists, &indexes));
        let fix = fix.ok_or(Obstacle::NoKeys)?;
        moves.extend(fix.moves);
        removed.extend(fix.removed);
    }
    // A secret need not be marked in this list.
    let has_secret = moves.iter().any(|one| prover.secrets.redact(&one.to) != one.to);
    if has_secret { Err(Obstacle::NoKeys) } else { Ok((moves, removed)) }
}

/// The blocks that shift along with another, although the plan does not show it, such as each subnet's route.
pub fn followers<'a>(plan: &Plan, source: &'a Source, shifts: &'a [Shift]) -> BTreeMap<String, &'a Shift<'a>> {
    let indexes = existing_indexes(plan);
    let shifted: HashSet<&str> = shifts.iter().map(|shift| shift.block.address).collect();
    let mut followers = BTreeMap::new();
    for group in groups(source, shifts) {
        for ((instance, shift), name) in group.shifts.iter().cartesian_product(group.blocks.keys()) {
            let block = format!("{instance}{name}");
            if !shifted.contains(&*block) && indexes.get(&*block) == indexes.get(shift.block.address) {
                followers.insert(block, *shift);
            }
        }
    }
    followers
}

fn probes(source: &Source, groups: &[Group]) -> Option<Vec<FileEdit>> {
    let mut probes = Patch::new(source);
    for (number, group) in groups.iter().enumerate() {
        let input = format!("try({}, [])", group.list);
        let block = format!("resource \"terraform_data\" \"{PROBE}{number}\" {{\n  input = {input}\n}}\n");
        probes.append(&group.module.path("furrow_probe.tf"), &block);
    }
    probes.finish()
}

fn groups<'a>(source: &'a Source, shifts: &'a [Shift]) -> Vec<Group<'a>> {
    let mut groups: BTreeMap<(String, String), Group> = BTreeMap::new();
    for shift in shifts {
        let address = Address::parse(shift.block.address);
        let Some((module, name)) = source.module_of(&address) else { continue };
        let Some(counted) = CountList::of(&module, name) else { continue };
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

/// The indexes in the state, by the address of the counted block.
fn existing_indexes(plan: &Plan) -> HashMap<&str, BTreeSet<usize>> {
    let addresses: Vec<_> = plan.objects.iter().map(|object| Address::parse(&object.address)).collect();
    addresses.iter().flat_map(Address::indexes).map(|(block, index, _)| (block, index)).into_grouping_map().collect()
}

/// The items that a probe found, by module instance. `None` if they are unknown or sensitive.
fn lists(probed: &Plan, number: usize) -> Option<Vec<(&str, Vec<Value<'_>>)>> {
    let name = format!("{PROBE}{number}");
    let probes = object_changes(probed).filter(|change| change.name == name);
    let lists = probes.map(|probe| {
        let items = probe.values().after.get("input").try_as_list_ref()?.clone();
        Some((Address::parse(&probe.address).module_prefix(), items))
    });
    lists.collect()
}

/// The keys of the items, if each has one of its own that is not sensitive.
fn keys<'v>(items: &'v [Value], key: &ItemKey) -> Option<Vec<&'v str>> {
    let of_item = |item: &'v Value| match (key, item) {
        (ItemKey::Itself, Value::String(text)) => Some(&**text),
        (ItemKey::Number, Value::Number(digits)) => Some(*digits),
        (ItemKey::Attribute(name), _) => match item.get(name) {
            Value::String(text) => Some(&**text),
            Value::Number(digits) => Some(*digits),
            _ => None,
        },
        _ => None,
    };
    let keys: Vec<_> = items.iter().map(of_item).collect::<Option<_>>()?;
    keys.iter().all_unique().then_some(keys)
}

impl Group<'_> {
    fn fix(&self, lists: &[(&str, Vec<Value>)], indexes: &HashMap<&str, BTreeSet<usize>>) -> Option<GroupFix<'_>> {
        let sample = lists.iter().find_map(|(_, items)| items.first())?;
        let is_identifier = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let names = sample.attributes().keys().filter(is_identifier).sorted_by_key(|name| {
            (!matches!(*name, "name" | "key" | "id"), !is_a_name(name), !matches!(sample.get(name), Value::String(_)))
        });
        let attributes = names.map(|name| ItemKey::Attribute(name.to_owned()));
        let mut candidates = [ItemKey::Itself, ItemKey::Number].into_iter().chain(attributes);
        let key = candidates.find(|key| lists.iter().all(|(_, items)| keys(items, key).is_some()))?;
        self.fix_by(key, lists, indexes)
    }

    fn fix_by(
        &self,
        key: ItemKey,
        lists: &[(&str, Vec<Value>)],
        indexes: &HashMap<&str, BTreeSet<usize>>,
    ) -> Option<GroupFix<'_>> {
        let (mut moves, mut removed) = (Vec::new(), Vec::new());
        for (instance, items) in lists {
            let keys = keys(items, &key)?;
            for counted in self.blocks.keys().map(|block| format!("{instance}{block}")) {
                for old in indexes.get(counted.as_str()).into_iter().flatten() {
                    let new = self.shifts.get(instance).map_or(Some(old), |shift| shift.mapping.get(old));
                    let from = format!("{counted}[{old}]");
                    match new.and_then(|new| keys.get(*new)) {
                        Some(key) => moves.push(Move { from, to: format!("{counted}[{}]", quoted(key)) }),
                        None => removed.push(from),
                    }
                }
            }
        }
        Some(GroupFix { group: self, key, moves, removed })
    }
}

fn try_converting(plan: &Plan, source: &Source, chosen: &[GroupFix], prover: &mut Prover) -> Option<Fix> {
    let mut patch = Patch::new(source);
    // Groups are in the order of their modules.
    for together in chosen.chunk_by(|one, other| one.group.module.dir == other.group.module.dir) {
        let conversions = together.iter().flat_map(|GroupFix { group, key, .. }| {
            let blocks = group.blocks.iter();
            blocks
                .map(|(address, counted)| (address.clone(), Conversion { counted: counted.clone(), key: key.clone() }))
        });
        rewrite::module(&together[0].group.module, &conversions.collect(), &mut patch);
    }
    let all: Vec<Move> = chosen.iter().flat_map(|fix| fix.moves.clone()).collect();
    let edits = moves::write(&all, "", patch)?;

    let summary = say!(
        "Use `for_each` in {}, with a `moved` block for each instance that stays.",
        list(chosen.iter().flat_map(|fix| fix.group.blocks.keys())),
    );
    let removed: HashSet<&str> = chosen.iter().flat_map(|fix| &fix.removed).map(String::as_str).collect();
    let fix = prover.prove(edits, summary, |fixed| helps(plan, fixed, &removed))?;
    let rekeys = chosen.iter().map(|GroupFix { group, key, .. }| Rekey {
        dir: group.module.dir.clone(),
        list: group.list.clone(),
        blocks: group.blocks.keys().cloned().collect(),
        key: key.clone(),
    });
    prover.rekeys = rekeys.collect();
    Some(fix)
}

/// Whether the fix helps: it adds no deletion except of removed items, and replaces fewer of the instances that stay.
fn helps(now: &Plan, fixed: &Plan, removed: &HashSet<&str>) -> bool {
    let destroyed: HashSet<&String> = with_action(now, Action::Delete).map(|change| &change.address).collect();
    let deletes_only_removed = with_action(fixed, Action::Delete).all(|change| {
        destroyed.contains(&change.address)
            || Address::parse(&change.address).prefixes().any(|outer| removed.contains(outer))
    });
    let (before, after) = (now.counts(), fixed.counts());
    let ends_with_as_many = before.create + after.delete == after.create + before.delete;
    let replaces_a_moved_one =
        object_changes(fixed).any(|one| one.previous_address.is_some() && one.action.is_replacement());
    let spares = after.replace < before.replace || (after.replace == before.replace && !replaces_a_moved_one);
    deletes_only_removed && (now.errored || (ends_with_as_many && spares))
}
