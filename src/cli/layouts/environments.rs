//! Finds the var files and backend files that a root has one of for each environment.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::paths;

const EACH: &str = "{each}";
/// A var file of such a name holds what every environment shares.
const SHARED: [&str; 8] = ["common", "shared", "global", "globals", "base", "default", "defaults", "all"];
const SAMPLES: [&str; 4] = ["example", "sample", "template", "secrets"];
const BACKEND_EXTENSIONS: [&str; 7] = ["hcl", "conf", "config", "cfg", "tfvars", "backend", "tfbackend"];

/// The checkout's var files and backend files.
pub(super) struct Files<'a> {
    /// By the nearest root above them.
    by_root: HashMap<&'a str, Vec<&'a str>>,
    /// Those that are under no root, by their name without its extensions.
    by_stem: HashMap<&'a str, Vec<&'a str>>,
    outside: BTreeSet<&'a str>,
    has_one_root: bool,
}

/// Paths from the root's directory.
#[derive(Default)]
pub(super) struct Found {
    pub for_each: Option<Value>,
    /// These two have `{each}` in them.
    pub var_file: Option<String>,
    pub backend_file: Option<String>,
    pub shared_var_files: Vec<String>,
    /// A backend file that has no others like it.
    pub only_backend_file: Option<String>,
    /// Likewise, a var file. It says nothing of where the state is.
    pub only_var_file: Option<String>,
    /// It has var files that none of these names.
    pub has_other_var_files: bool,
}

/// A path with `{each}` in it, and what that stands for.
type Family = (String, BTreeSet<String>);

impl<'a> Files<'a> {
    pub fn new(files: &'a [String], roots: BTreeSet<&'a str>) -> Self {
        let files = files.iter().map(String::as_str).filter(|path| is_var_file(path) || is_backend_file(path));
        let (mut by_root, mut outside) = (HashMap::<_, Vec<_>>::new(), BTreeSet::new());
        for path in files {
            match paths::ancestors(paths::split(path).0).find_map(|dir| roots.get(dir)) {
                Some(root) => by_root.entry(*root).or_default().push(path),
                None => _ = outside.insert(path),
            }
        }
        Self {
            by_root,
            by_stem: outside.iter().copied().into_group_map_by(|path| stem(path)),
            outside,
            has_one_root: roots.len() == 1,
        }
    }

    pub fn environments_of(&self, dir: &str) -> Found {
        let basename = paths::split(dir).1;
        let inside = self.by_root.get(dir).into_iter().flatten().map(|path| paths::from(dir, path));
        // As in `variables/prod/network.tfvars`, for the root `network`.
        let named = self.by_stem.get(basename).into_iter().flatten().map(|path| {
            let (parent, name) = paths::split(path);
            paths::from(dir, &(paths::prefix(parent) + &name.replacen(basename, "{basename}", 1)))
        });
        let mut paths: Vec<String> = inside.chain(named).collect();
        // As in `envs/prod.tfvars`, beside the directory of the only root.
        if paths.is_empty() && self.has_one_root {
            paths.extend(self.outside.iter().map(|path| paths::from(dir, path)));
        }
        paths.retain(|path| !paths::is_loaded_by_itself(path));
        let real = paths.iter().filter(|path| !words(paths::split(path).1).any(|word| SAMPLES.contains(&word)));
        let (backends, others): (Vec<_>, Vec<_>) = real.cloned().partition(|path| is_backend_file(path));
        let (shared, own): (Vec<_>, Vec<_>) = others.into_iter().partition(|path| SHARED.contains(&stem(path)));

        let backend = largest_family(&backends).filter(|(_, names)| names.len() > 1);
        let covers = |(_, names): &Family| backend.as_ref().is_none_or(|(_, needed)| needed.is_subset(names));
        let variables = families(&own).filter(covers).max_by_key(rank).filter(|(_, names)| names.len() > 1);
        let only_var_file = own.iter().exactly_one().ok().filter(|_| backend.is_none()).cloned();
        let used = variables.as_ref().map_or(usize::from(only_var_file.is_some()), |(_, names)| names.len());
        let mut shared_var_files: Vec<String> = Vec::new();
        if let Some((pattern, names)) = &variables {
            let parent = paths::split(pattern).0;
            shared_var_files.extend(shared.into_iter().filter(|path| ["", parent].contains(&paths::split(path).0)));
            shared_var_files.extend(self.shared_in_each(dir, parent, names));
        }
        // A list, if the pattern would match other files too.
        let for_each = backend.as_ref().or(variables.as_ref()).map(|(pattern, names)| {
            let (before, after) = pattern.split_once(EACH).unwrap_or_default();
            let others = paths.iter().filter(|path| !shared_var_files.contains(path));
            let mut matched = others.filter_map(|path| path.strip_prefix(before)?.strip_suffix(after));
            if matched.all(|name| name.contains('/') || names.contains(name)) { json!(pattern) } else { json!(names) }
        });
        Found {
            for_each,
            only_var_file,
            has_other_var_files: used < own.len(),
            only_backend_file: backends.iter().exactly_one().ok().cloned(),
            backend_file: backend.map(|(pattern, _)| pattern),
            var_file: variables.map(|(pattern, _)| pattern),
            shared_var_files,
        }
    }

    /// The shared files that each environment's directory has, as in `variables/{each}/common.tfvars`.
    fn shared_in_each(&self, dir: &str, parent: &str, names: &BTreeSet<String>) -> Vec<String> {
        let exists = |path: &String| {
            self.outside.contains(path.as_str())
                || self.by_root.get(dir).is_some_and(|own| own.contains(&path.as_str()))
        };
        let in_each = |path: &String| {
            names.iter().all(|name| paths::join(dir, &path.replace(EACH, name)).is_some_and(|it| exists(&it)))
        };
        let candidates = SHARED.iter().map(|name| format!("{parent}/{name}.tfvars"));
        candidates.filter(|path| parent.contains(EACH) && in_each(path)).collect()
    }
}

fn largest_family(paths: &[String]) -> Option<Family> {
    families(paths).max_by_key(rank)
}

/// More members first, then an `{each}` that covers more of a name, as in `{each}.tfvars` for `eu-prod`, and then one
/// that is further on in the path.
fn rank((pattern, names): &Family) -> (usize, usize, Option<usize>) {
    (
        names.len(),
        usize::MAX - pattern.split('/').find(|part| part.contains(EACH)).map_or(0, str::len),
        pattern.find(EACH),
    )
}

/// Groups paths that differ in one place: their directory, or their name between a usual prefix and its extensions.
fn families(paths: &[String]) -> impl Iterator<Item = Family> {
    let mut families: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for path in paths {
        let (parent, name) = paths::split(path);
        let (above, last) = paths::split(parent);
        if !["", ".."].contains(&last) && (is_generic(stem(name)) || name.contains("{basename}")) {
            families.entry(format!("{}{EACH}/{name}", paths::prefix(above))).or_default().insert(last.to_owned());
        }
        let start = words(name).next().filter(|word| is_generic(word)).map_or(0, |word| word.len() + 1);
        let own = name.get(start..).map(stem).unwrap_or_default();
        let own = own.strip_suffix("-backend").or(own.strip_suffix("_backend")).unwrap_or(own);
        if !own.is_empty() && !own.contains('{') && !BACKEND_EXTENSIONS.contains(&own) && own != "json" {
            let pattern = format!("{}{}{EACH}{}", paths::prefix(parent), &name[..start], &name[start + own.len()..]);
            families.entry(pattern).or_default().insert(own.to_owned());
        }
    }
    families.into_iter()
}

/// Whether a word of a file's name says what it is, and not which environment it is for.
fn is_generic(word: &str) -> bool {
    ["backend", "terraform", "vars", "variables", "values", "inputs", "config", "env", "main", "state"].contains(&word)
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(['.', '-', '_'])
}

/// A file's name up to its first dot.
fn stem(path: &str) -> &str {
    paths::split(path).1.split('.').next().unwrap_or_default()
}

fn is_var_file(path: &str) -> bool {
    path.trim_end_matches(".json").ends_with(".tfvars")
}

fn is_backend_file(path: &str) -> bool {
    let (parent, name) = paths::split(path);
    let extension = name.rsplit('.').next().unwrap_or_default();
    let says_so = words(name).chain(words(paths::split(parent).1)).any(|word| word.trim_end_matches('s') == "backend");
    extension == "tfbackend" || (says_so && BACKEND_EXTENSIONS.contains(&extension) && !name.starts_with('.'))
}
