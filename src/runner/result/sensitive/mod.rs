//! Finds the values that a run's source declares sensitive, without the engine.
//!
//! A plan that fails early leaves no plan file to say which values are sensitive, yet its errors quote source lines and
//! values. Nothing is evaluated, so only literals are found.

pub mod file;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::plan::Secrets;
use crate::runner::checkout::modules::{self, MOST_MODULES};
use crate::runner::files::entries;
use crate::runner::run_dir::RunDir;
use crate::runner::spec::{RunSpec, Variables};
use crate::runner::terragrunt::Report;
use crate::runner::tool;
use file::{Declarations, Literals};

const DEEPEST_CALL: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Literals that are a sensitive value, or an element of one.
    Declared,
    /// Also what may be part of one, such as the text around `${…}` or any value in a block that does not parse.
    Possible,
}

struct Search {
    /// No file outside this directory is read.
    top: PathBuf,
    /// Each installed module's directory, by its key, such as `network.subnets`.
    installed: BTreeMap<String, PathBuf>,
    /// The sensitive variables of each module that was read.
    seen: BTreeMap<PathBuf, BTreeSet<String>>,
    scope: Scope,
    found: Secrets,
}

impl RunDir {
    pub(super) fn sensitive_values(&self, spec: &RunSpec, variables: &Variables, scope: Scope) -> Secrets {
        let var_files = spec.source.var_files.iter().map(|path| tool::named_file(&spec.source, &self.source(), path));
        let unit = Report::read(&self.control);
        let var_files = Vec::from_iter(var_files.chain(unit.var_files));
        let (names, mut found) = in_source(&self.work, &self.engine_dir(spec), &var_files, scope);
        for name in names {
            let variable = format!("TF_VAR_{name}");
            let given = spec.source.vars.iter().filter(|var| var.name == name).map(|var| &var.value);
            let own = given.chain(spec.source.env.get(&variable)).chain(unit.inputs.get(&variable)).cloned();
            found.merge(&Secrets::new(own.chain(variables.get(&variable).map(str::to_owned))));
            spec.source.inputs.get(&name).iter().for_each(|input| found.add_json(&input.json));
        }
        found
    }
}

/// The root's sensitive variables, and the sensitive values in its files and those of its modules.
fn in_source(top: &Path, root: &Path, var_files: &[String], scope: Scope) -> (BTreeSet<String>, Secrets) {
    let mut search = Search {
        top: top.canonicalize().unwrap_or_else(|_| top.to_owned()),
        installed: modules::installed(root).collect(),
        seen: BTreeMap::new(),
        scope,
        found: Secrets::default(),
    };
    let names = search.module(root, "", 0);
    if !names.is_empty() {
        // Includes variable files that the engine does not load, since a project's step may print any of them.
        let beside = entries(root).filter(|path| has_extension(path, &["tfvars"]));
        for path in beside.chain(var_files.iter().map(|file| root.join(file))).collect::<BTreeSet<_>>() {
            let Some(text) = search.read(&path) else { continue };
            search.add(&Literals::in_var_file(&text, is_json(&path), &names));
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
        if self.scope == Scope::Declared && !files.iter().any(|(text, _)| may_matter(text)) {
            return BTreeSet::new();
        }
        let mut module = Declarations::default();
        files.iter().for_each(|(text, is_json)| module.read(text, *is_json));
        for (name, call) in std::mem::take(&mut module.calls) {
            let key = if key.is_empty() { name } else { format!("{key}.{name}") };
            let called = if modules::is_local(&call.source) {
                Some(dir.join(&call.source))
            } else {
                self.installed.get(&key).cloned()
            };
            let sensitive = called.map(|called| self.module(&called, &key, depth + 1)).unwrap_or_default();
            let arguments = call.arguments.into_iter().filter(|(name, _)| sensitive.contains(name));
            arguments.for_each(|(_, value)| module.marked.extend(value));
        }
        let names = module.follow_references(self.scope == Scope::Possible);
        self.add(&module.marked);
        self.seen.insert(real, names.clone());
        names
    }

    fn read(&self, path: &Path) -> Option<String> {
        let real = path.canonicalize().ok().filter(|real| real.starts_with(&self.top))?;
        modules::read_source(&real)
    }

    fn add(&mut self, literals: &Literals) {
        let guesses = literals.fragments.iter().filter(|_| self.scope == Scope::Possible);
        literals.texts.iter().chain(guesses).for_each(|text| self.found.add_sensitive(text));
    }
}

/// Whether the name ends in one of `extensions`, with or without `.json` after it.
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
    fn every_literal_that_reaches_a_sensitive_value_is_found_and_no_other() {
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
                    "module \"m\" {\n source = \"./m\"\n size = \"visible\",\n}\n\
                     locals {\n a = sensitive(\"hunter2\")\n}",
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
                (modules::MODULES_FILE, manifest),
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
            let (_, found) = in_source(root.path(), root.path(), &["m/named".to_owned()], Scope::Possible);
            assert_eq!(found.redact("hunter2 visible"), "(sensitive value) visible", "{files:?}");
        }
    }
}
