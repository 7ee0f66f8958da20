//! Reads what `terragrunt render` says of a unit.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::model::{ALL, Backend, Dependency, Links, UnitSource, unit_dir};
use crate::paths;
use crate::source::backend_in_text;

/// Each output's value, by its name.
pub type Outputs = BTreeMap<String, Value>;

#[derive(Default, Deserialize)]
pub struct Rendered {
    dependency: Option<BTreeMap<String, Dependency>>,
    dependencies: Option<Dependencies>,
    exclude: Option<Exclude>,
    remote_state: Option<RemoteState>,
    generate: Option<BTreeMap<String, Generated>>,
    #[serde(default)]
    terraform: Value,
}

#[derive(Deserialize)]
struct Dependencies {
    paths: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Exclude {
    #[serde(rename = "if")]
    applies: bool,
    actions: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct RemoteState {
    backend: String,
    config: Value,
}

#[derive(Deserialize)]
struct Generated {
    contents: String,
    disable: Option<bool>,
}

/// Where the unit is: its checkout's path, and its directory in that.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub top: &'a str,
    pub dir: &'a str,
}

impl Place<'_> {
    /// The unit that a path names. `None` if it is outside the checkout.
    pub fn unit(self, path: &str) -> Option<String> {
        let inside = path.strip_prefix(self.top).map(|rest| paths::join("", rest.trim_start_matches('/')));
        Some(unit_dir(&inside.unwrap_or_else(|| paths::join(self.dir, path))?))
    }
}

impl Rendered {
    pub fn links(&self, place: Place) -> Links {
        let enabled = self.dependency.iter().flat_map(BTreeMap::values).filter(|it| it.enabled != Some(false));
        let (read, skipped): (Vec<_>, Vec<_>) = enabled.partition(|it| it.is_read());
        let listed = self.dependencies.iter().flat_map(|it| it.paths.iter().flatten());
        let follows = skipped.into_iter().flat_map(|it| &it.config_path).chain(listed);
        Links {
            reads: read.into_iter().flat_map(|it| &it.config_path).filter_map(|path| place.unit(path)).collect(),
            follows: follows.filter_map(|path| place.unit(path)).collect(),
        }
    }

    /// Whether `run --all` would skip the unit.
    pub fn is_excluded(&self, destroys: bool) -> bool {
        let actions = self.exclude.iter().filter(|it| it.applies).flat_map(|it| it.actions.iter().flatten());
        let covers = |action: &String| {
            matches!(action.as_str(), "all" | "all_except_output" | "plan" | "apply")
                || (destroys && action == "destroy")
        };
        actions.into_iter().any(covers)
    }

    /// `None` if it takes an `init` to tell.
    pub fn backend(&self) -> Option<Backend> {
        if self.terraform["extra_arguments"].to_string().contains("-backend-config") {
            return None;
        }
        let declared = self.remote_state.as_ref().map(|it| Backend::from_json(&it.backend, &it.config));
        let mut files = self.generate.iter().flat_map(BTreeMap::values).filter(|it| it.disable != Some(true));
        declared
            .or_else(|| files.find_map(|file| backend_in_text(&file.contents)))
            .filter(|it| it.missing_settings().is_empty())
    }

    /// The dependencies from which the unit has taken a mock output. Terragrunt says so only for some, and a plan never.
    ///
    /// `given` are the real outputs of each unit that Terragrunt asked for.
    pub fn mocked(&self, place: Place, given: &BTreeMap<String, Outputs>, unit: &UnitSource) -> Vec<String> {
        let (none, own) = (Outputs::new(), self.links(place).reads);
        let others = Vec::from_iter(given.iter().filter(|(dir, _)| !own.contains(*dir)));
        let takes_a_mock = |(name, block): &(&String, &Dependency)| {
            let used = unit.used_outputs.iter().filter(|(own, _)| own == *name || own == ALL);
            let used = Vec::from_iter(used.map(|(_, output)| output.as_str()));
            let candidates: Vec<&Outputs> = match &block.config_path {
                _ if !block.is_read() => Vec::new(),
                Some(path) => Vec::from_iter(place.unit(path).and_then(|dir| given.get(&dir))),
                None => others.iter().map(|(_, real)| *real).collect(),
            };
            let mut candidates = candidates.iter().copied().chain(candidates.is_empty().then_some(&none));
            candidates.any(|real| fills_in(block, real, &used))
        };
        let indirect = unit.other_dependencies.iter().map(|(name, block)| (name, block));
        let mocked = self.dependency.iter().flatten().chain(indirect).filter(takes_a_mock).map(|(name, _)| name);
        // Terragrunt went on without outputs, so it had mocks, from a file that furrow has not read.
        let is_unread = unit.used_outputs.contains(&(ALL.to_owned(), ALL.to_owned()));
        let unexplained = others.iter().filter(|(_, real)| is_unread && real.is_empty()).map(|(dir, _)| *dir);
        mocked.chain(unexplained).cloned().sorted().dedup().collect()
    }
}

/// Whether a dependency's mocks stand in for any of the `used` outputs.
fn fills_in(block: &Dependency, real: &Outputs, used: &[&str]) -> bool {
    let strategy = block.mock_outputs_merge_strategy_with_state.as_deref().unwrap_or("no_merge");
    let merges = strategy != "no_merge" || block.mock_outputs_merge_with_state == Some(true);
    let stands_in = |(key, mock): (&String, &Value)| match key.as_str() {
        ALL => used.iter().any(|output| !real.contains_key(*output)),
        key => {
            (used.contains(&key) || used.contains(&ALL))
                && real.get(key).is_none_or(|real| strategy.starts_with("deep") && adds_to(mock, real))
        }
    };
    // Without a merge, a missing output is an error and no mock.
    (real.is_empty() || merges) && block.mock_outputs.iter().flatten().any(stands_in)
}

/// Whether a deep merge would take anything from the mock.
fn adds_to(mock: &Value, real: &Value) -> bool {
    let (Some(mock), Some(real)) = (mock.as_object(), real.as_object()) else { return false };
    mock.iter().any(|(key, mock)| real.get(key).is_none_or(|real| adds_to(mock, real)))
}
