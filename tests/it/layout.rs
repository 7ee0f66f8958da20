//! Holds `src/` to the rules of ARCHITECTURE.md.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// A path from the crate's root, such as `["decide", "gate"]`.
type Module = Vec<String>;

/// Each may import only those before it.
const STAGES: [&str; 9] =
    ["facts", "lifecycle", "gate", "records", "pass_state", "desired", "scheduling", "commands", "messages"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn folders(dir: &Path) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let entries = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let (dirs, files): (Vec<_>, Vec<_>) = entries.partition(|path| path.is_dir());
    dirs.iter().flat_map(|dir| folders(dir)).chain([(dir.to_owned(), files)]).collect()
}

/// Each file's code, without its tests.
fn modules() -> BTreeMap<Module, String> {
    let src = root().join("src");
    let files = folders(&src).into_iter().flat_map(|(_, files)| files);
    let read = |path: PathBuf| {
        let name = path.strip_prefix(&src).ok()?.to_str()?.strip_suffix(".rs")?;
        let module: Module = name.split('/').filter(|part| !["mod", "lib"].contains(part)).map(String::from).collect();
        let code = std::fs::read_to_string(&path).ok()?.split("#[cfg(test)]\nmod tests {").next()?.to_owned();
        module.iter().all(|part| part != "tests").then_some((module, code))
    };
    files.filter_map(read).collect()
}

/// `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn expand(tree: &str) -> Vec<String> {
    let Some((prefix, rest)) = tree.split_once('{') else { return vec![tree.trim().to_owned()] };
    let mut depth = 0;
    let items = rest.trim_end().strip_suffix('}').unwrap().split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    items.filter(|item| !item.trim().is_empty()).flat_map(|item| expand(&format!("{prefix}{}", item.trim()))).collect()
}

/// The files that define what each file imports, but for its own ancestors and descendants.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let modules = modules();
    let definer = |from: &Module, path: &str| {
        let mut at = from.clone();
        for (index, part) in path.split(" as ").next()?.split("::").enumerate() {
            let child = [&at[..], &[part.to_owned()]].concat();
            match part {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if modules.contains_key(&child) => at = child,
                _ if index == 0 => return None,
                _ => {
                    let defines = |code: &str| {
                        let mut public = code.lines().filter(|line| line.starts_with("pub") && !line.contains(" use "));
                        public.any(|line| {
                            line.split([':', '(', '<', '{', ';', '='])
                                .any(|it| it.trim().ends_with(&format!(" {part}")))
                        })
                    };
                    let found = modules.iter().find(|(module, code)| module.starts_with(&at) && defines(code));
                    return Some(found.map_or(at, |(module, _)| module.clone()));
                }
            }
        }
        Some(at)
    };
    let of_file = |(module, code): (&Module, &String)| {
        let paths = code.split("\nuse ").skip(1).flat_map(|rest| expand(rest.split(';').next().unwrap()));
        let others = paths.filter_map(|path| definer(module, &path));
        (module.clone(), others.filter(|other| !module.starts_with(other) && !other.starts_with(module)).collect())
    };
    modules.iter().map(of_file).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = imports();
    for (start, direct) in &imports {
        let (mut seen, mut pending) = (BTreeSet::new(), Vec::from_iter(direct));
        while let Some(next) = pending.pop() {
            assert_ne!(next, start, "it comes back to itself by way of one of {direct:?}");
            pending.extend(seen.insert(next).then(|| &imports[next]).into_iter().flatten());
        }
    }
}

#[test]
fn each_stage_of_a_decision_imports_only_those_before_it() {
    let stage = |module: &Module| match &module[..] {
        [top, name, ..] if top == "decide" => STAGES.iter().position(|stage| stage == name),
        _ => None,
    };
    let mut stages_that_import = BTreeSet::new();
    for (module, imported) in imports() {
        for (own, other) in imported.iter().filter_map(|other| Some((stage(&module)?, other))) {
            assert!(stage(other) <= Some(own), "{module:?} imports {other:?}");
            stages_that_import.insert(own);
        }
    }
    assert_eq!(stages_that_import.len(), STAGES.len());
}

#[test]
fn no_folder_has_over_twenty_five_files() {
    for (dir, files) in folders(&root().join("src")) {
        assert!(files.len() <= 25, "{dir:?}");
    }
}

#[test]
fn every_path_that_the_architecture_names_exists() {
    let text = std::fs::read_to_string(root().join("ARCHITECTURE.md")).unwrap();
    let spans = text.split('`').skip(1).step_by(2);
    for path in spans.filter(|span| !span.contains(' ') && (span.ends_with(".rs") || span.ends_with('/'))) {
        assert!(["", "src", "src/decide"].iter().any(|base| root().join(base).join(path).exists()), "{path}");
    }
}
