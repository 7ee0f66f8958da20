//! Reads a unit's `dependency` and `dependencies` blocks.

use serde_json::Value;

use super::config::Layers;
use super::files::{place, way};
use super::scope::Evaluator;
use crate::model::{ALL, Dependency, Term, UnitSource, unit_dir};

impl Evaluator<'_, '_> {
    pub(super) fn add_links(&mut self, layers: &Layers, unit: &mut UnitSource) {
        let own = self.unit_dir.clone();
        let apart = layers.apart.iter().filter_map(|layer| layer.setting("dependency").as_map().cloned()).flatten();
        let mut others = self.trace.other_dependencies.clone();
        others.extend(apart.map(|(label, block)| (own.clone(), label, block)));
        unit.other_dependencies =
            others.iter().map(|(from, label, it)| (label.clone(), outline(&own, from, it))).collect();

        let merged = layers.labelled("dependency").into_iter().map(|(label, block)| (own.clone(), label, block));
        for (from, _, block) in merged.chain(others) {
            match (
                flag(&block, "enabled", true),
                flag(&block, "skip_outputs", false),
                unit_at(&from, &block.setting("config_path")),
            ) {
                (Some(false), ..) => {}
                (Some(true), Some(true), Some(dir)) => drop(unit.links.follows.insert(dir)),
                (Some(true), _, Some(dir)) => drop(unit.links.reads.insert(dir)),
                _ => self.trace.is_incomplete = true,
            }
        }
        for paths in layers.each(&["dependencies", "paths"]) {
            let dirs: Option<Vec<_>> = paths.as_list().and_then(|all| all.iter().map(|it| unit_at(&own, it)).collect());
            self.trace.is_incomplete |= dirs.is_none();
            unit.links.follows.extend(dirs.unwrap_or_default());
        }
    }
}

/// `None` if it is not known.
fn flag(block: &Term, key: &str, default: bool) -> Option<bool> {
    Some(block.setting(key)).filter(|it| *it != Term::Null).map_or(Some(default), |it| it.as_bool())
}

fn unit_at(from: &str, path: &Term) -> Option<String> {
    Some(unit_dir(&place(from, path.as_text()?)?))
}

/// A block in the directory `from`, as the unit in `own` would have it. What is not known is taken to allow a mock.
fn outline(own: &str, from: &str, block: &Term) -> Dependency {
    fn keys(term: &Term) -> Value {
        term.as_map().map_or(Value::Null, |members| members.iter().map(|(key, it)| (key.clone(), keys(it))).collect())
    }
    let (mocks, strategy) = (block.setting("mock_outputs"), block.setting("mock_outputs_merge_strategy_with_state"));
    let known = mocks.as_map().map(|members| members.iter().map(|(key, it)| (key.clone(), keys(it))).collect());
    Dependency {
        config_path: unit_at(from, &block.setting("config_path"))
            .and_then(|dir| Some(way(own, &dir).as_text()?.to_owned())),
        enabled: flag(block, "enabled", true),
        skip: flag(block, "skip_outputs", false),
        mock_outputs: known.or((mocks != Term::Null).then(|| [(ALL.to_owned(), Value::Null)].into())),
        mock_outputs_merge_strategy_with_state: (strategy != Term::Null)
            .then(|| strategy.as_text().unwrap_or("deep").into()),
        mock_outputs_merge_with_state: flag(block, "mock_outputs_merge_with_state", false).or(Some(true)),
    }
}
