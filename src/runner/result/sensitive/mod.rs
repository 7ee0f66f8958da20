//! Finds the values that a run's source declares sensitive, without the engine.
//!
//! A plan that fails early leaves no plan file to say which they are, yet its errors quote source
//! lines and values. Nothing is evaluated: only literals are found.

mod file;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::plan::Secrets;
use crate::runner::files::{entries, read_text};
use crate::runner::init::needs::MODULES_FILE;
use crate::runner::invocation::Stage;
use crate::runner::run_dir::RunDir;
use crate::runner::spec::{RunSpec, Variables};
use file::{Declarations, Literals};

const DEEPEST_CALL: usize = 32;
const MOST_MODULES: usize = 2_000;

#[derive(Default)]
pub struct SensitiveValues {
    pub marked: Secrets,
    /// What may be part of a sensitive value. Only a plan that failed has any.
    pub guessed: Secrets,
}

/// The engine's list of the modules that it has installed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Installed {
    modules: Vec<Installed>,
    key: String,
    dir: PathBuf,
}

struct Search {
    /// No file outside this is read.
    top: PathBuf,
    /// Each installed module's directory, by the names of the calls that lead to it.
    installed: BTreeMap<String, PathBuf>,
    /// The sensitive variables of each module that was read.
    seen: BTreeMap<PathBuf, BTreeSet<String>>,
    /// Whether a value counts of which a sensitive one may take a part.
    mentions_too: bool,
    found: SensitiveValues,
}

impl RunDir {
    pub fn sensitive_values(&self, spec: &RunSpec, variables: &Variables) -> SensitiveValues {
        let search = |mentions_too| {
            let (names, mut found) = in_source(&self.work, &self.root(spec), &spec.source.var_files, mentions_too);
            for name in names {
                let given = variables.get(&format!("TF_VAR_{name}"));
                found.marked.merge(&Secrets::new(given.map(str::to_owned)));
                spec.source.inputs.get(&name).iter().for_each(|input| found.marked.add_json(&input.json));
            }
            found
        };
        let mut found = SensitiveValues { marked: search(false).marked, ..SensitiveValues::default() };
        if spec.operation.as_plan().is_some()
            && self.exit().is_none_or(|exit| exit.succeeded(Stage::Main) != Some(true))
        {
            let wider = search(true);
            found.guessed = wider.guessed;
            found.guessed.merge(&wider.marked);
        }
        found
    }
}

/// The root's sensitive variables, and the sensitive values in its files and those of its modules.
fn in_source(top: &Path, root: &Path, var_files: &[String], mentions_too: bool) -> (BTreeSet<String>, SensitiveValues) {
    let manifest = read_text(&root.join(MODULES_FILE)).unwrap_or_default();
    let installed = serde_json::from_str::<Installed>(&manifest).unwrap_or_default().modules;
    let mut search = Search {
        top: top.canonicalize().unwrap_or_else(|_| top.to_owned()),
        installed: installed.into_iter().map(|module| (module.key, root.join(module.dir))).collect(),
        seen: BTreeMap::new(),
        mentions_too,
        found: SensitiveValues::default(),
    };
    let names = search.module(root, "", 0);
    if !names.is_empty() {
        // Also those that the engine does not load, since a step may print any of them.
        let beside = entries(root).filter(|path| has_extension(path, &["tfvars"]));
        for path in beside.chain(var_files.iter().map(|file| root.join(file))).collect::<BTreeSet<_>>() {
            let Some(text) = search.read(&path) else { continue };
            let values = Declarations::of_values(&text, is_json(&path), &names);
            search.note(&values.marked, &values.guessed);
        }
    }
    (names, search.found)
}

impl Search {
    /// Returns the module's variables whose values are sensitive.
    fn module(&mut self, dir: &Path, key: &str, depth: usize) -> BTreeSet<String> {
        let Ok(real) = dir.canonicalize() else { return BTreeSet::new() };
        if self.seen.contains_key(&real) || self.seen.len() >= MOST_MODULES || depth > DEEPEST_CALL {
            return self.seen.get(&real).cloned().unwrap_or_default();
        }
        self.seen.insert(real.clone(), BTreeSet::new());
        let paths = entries(dir).filter(|path| has_extension(path, &["tf", "tofu"]));
        let files: Vec<_> = paths.filter_map(|path| Some((self.read(&path)?, is_json(&path)))).collect();
        let may_matter = |text: &str| ["sensitive", "ephemeral", "module"].iter().any(|word| text.contains(word));
        if !self.mentions_too && !files.iter().any(|(text, _)| may_matter(text)) {
            return BTreeSet::new();
        }
        let mut module = Declarations::default();
        files.iter().for_each(|(text, is_json)| module.read(text, *is_json));
        for (name, call) in std::mem::take(&mut module.calls) {
            let key = if key.is_empty() { name } else { format!("{key}.{name}") };
            let is_local = call.source.starts_with("./") || call.source.starts_with("../");
            let called = if is_local { Some(dir.join(&call.source)) } else { self.installed.get(&key).cloned() };
            let sensitive = called.map(|called| self.module(&called, &key, depth + 1)).unwrap_or_default();
            let arguments = call.arguments.into_iter().filter(|(name, _)| sensitive.contains(name));
            arguments.for_each(|(_, value)| module.marked.extend(value));
        }
        let names = module.follow_references(self.mentions_too);
        self.note(&module.marked, &module.guessed);
        self.seen.insert(real, names.clone());
        names
    }

    fn read(&self, path: &Path) -> Option<String> {
        let real = path.canonicalize().ok().filter(|real| real.starts_with(&self.top))?;
        Some(read_text(&real).ok()?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    fn note(&mut self, marked: &Literals, guessed: &[String]) {
        marked.texts.iter().for_each(|text| self.found.marked.add_sensitive(text));
        guessed.iter().chain(&marked.fragments).for_each(|text| self.found.guessed.add_sensitive(text));
    }
}

/// With or without `.json` after it.
fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(".json").rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "json")
}

#[cfg(test)]
mod tests {
    use super::*;

    const DECLARED: (&str, &str) = ("v.tf", "variable \"key\" { sensitive = true }\nvariable \"size\" {}\n");

    #[test]
    fn every_literal_that_reaches_a_sensitive_place_is_found_and_no_other() {
        let child = ("m/v.tf", DECLARED.1);
        let manifest = r#"{"Modules": [{"Key": "m", "Dir": "m"}]}"#;
        let cases: &[&[(&str, &str)]] = &[
            &[("a.tf", "variable \"key\" {\n default = { a = [\"hunter2\"] }\n sensitive = true\n}")],
            &[("a.tofu", "variable \"key\" {\r\n default = <<-E\r\n  hunter2\r\n  E\r\n ephemeral = true\r\n}")],
            &[DECLARED, ("override.tf", "variable \"key\" { default = \"hunter2\" }")],
            &[("a.tf.json", r#"{"variable": {"key": {"sensitive": true, "default": "hunter2"}}}"#)],
            &[("a.tf.json", r#"{"locals": {"a": "${sensitive(\"hunter2\")}", "b": "visible"}}"#)],
            &[DECLARED, ("terraform.tfvars", "key = \"hunter2\"\nsize = \"visible\"")],
            &[DECLARED, ("a.auto.tfvars.json", r#"{"key": ["hunter2"], "size": "visible"}"#)],
            &[DECLARED, ("m/named", "key = \"hunter2\"")],
            &[("a.tf", "locals {\n a = upper(sensitive(\"hunter2\"))\n b = nonsensitive(\"visible\")\n}")],
            &[("a.tf", "locals {\n a = sensitive(local.b)\n b = jsonencode({ visible = \"hunter2\" })\n}")],
            &[("a.tf", "locals {\n a = sensitive(\"hunter2${local.b}\")\n c = \"visible\"\n}")],
            &[("a.tf", "locals {\n a = sensitive(\"${local.b.c}\")\n b = { c = \"hunter2\" }\n d = \"visible\"\n}")],
            &[child, ("a.tf", "module \"m\" {\n source = \"./m\"\n key = \"hunter2\",\n}")],
            &[
                child,
                (
                    "a.tf",
                    "module \"m\" {\n source = \"./m\"\n size = \"visible\",\n}\nlocals {\n a = sensitive(\"hunter2\")\n}",
                ),
            ],
            &[("a.tf", "output \"a\" {\n value = local.a\n sensitive = true\n}\nlocals {\n a = \"hunter2\",\n}")],
            &[("a.tf", "provider \"p\" {\n password = \"hunter2\",\n region = \"visible\"\n}")],
            &[DECLARED, ("terraform.tfvars", "kye = \"hunter2")],
            &[("a.tf", "locals {\n a = sensitive(true ? \"hunter2\" : file(\"visible\"))\n}")],
            &[("a.tf", "output \"a\" {\n value = \"hunter2\"\n description = \"visible\"\n sensitive = true\n}")],
            &[child, ("a.tf", "module \"m\" {\n source = \"./m\"\n key = \"hunter2\"\n size = \"visible\"\n}")],
            &[
                child,
                (MODULES_FILE, manifest),
                ("a.tf", "variable \"given\" {}\nmodule \"m\" {\n source = \"a/b/c\"\n key = var.given\n}"),
                ("terraform.tfvars", "given = \"hunter2\""),
            ],
            &[("a.tf", "variable \"key\" {\n default = \"hunter2\n sensitive = true\n}\nlocals { a = \"visible\" }")],
            &[("a.tf", "locals {\n a = sensitive(\"hunter2\") +\n}")],
            &[("a.tf", "variable \"key\" {\n sensitive = true\n type =\n}"), ("a.tfvars", "key = \"hunter2\"")],
            &[DECLARED, ("terraform.tfvars", "key = \"hunter2")],
            &[DECLARED, ("terraform.tfvars", "key = hunter2")],
            &[DECLARED, ("terraform.tfvars", "key = \"a\"\nkey = \"hunter2\"")],
            &[DECLARED, ("terraform.tfvars.json", r#"{"key": "hunter2",}"#)],
        ];
        for files in cases {
            let root = tempfile::tempdir().unwrap();
            for (name, text) in *files {
                std::fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
                std::fs::write(root.path().join(name), text).unwrap();
            }
            let (_, mut found) = in_source(root.path(), root.path(), &["m/named".to_owned()], true);
            found.marked.merge(&found.guessed);
            assert_eq!(found.marked.redact("hunter2 visible"), "(sensitive value) visible", "{files:?}");
        }
    }
}
