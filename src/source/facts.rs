//! What one configuration file says about a project's inputs and its state. Nothing is evaluated.

use std::collections::BTreeSet;

use globset::GlobSet;
use hcl_edit::structure::Body;
use hcl_edit::visit::{self, Visit};
use serde_json::Value;

use super::attributes;
use super::backend_block::{self, Settings, backend, json_backend};
use super::path_refs::Reads;
use crate::model::{Backend, Constraint, RemoteState, Sha};
use crate::parser_stack::{self, MOST_NESTING, nesting};
use crate::shallow_hcl;

pub(super) const FILE_LIMIT: usize = 8 << 20;
const HEAD_VARIABLES: [&str; 2] = ["furrow_commit", "furrow_branch"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Syntax {
    Hcl,
    Json,
    /// As `templatefile` reads it.
    Template,
    /// A `.gitattributes` file.
    Attributes,
    /// Any file, such as a version manager's.
    Text,
    /// It is kept whole, to be evaluated for each unit.
    Terragrunt,
}

impl Syntax {
    pub fn of(name: &str) -> Self {
        if name.ends_with(".json") { Self::Json } else { Self::Hcl }
    }
}

#[derive(Debug, Default)]
pub(super) struct FileFacts {
    pub backend: Option<Backend>,
    /// The `source` of each local module call.
    pub calls: Vec<String>,
    /// The `source` of each other call.
    pub remote_calls: Vec<String>,
    /// A module's `source` is an expression, which OpenTofu allows.
    pub has_computed_call: bool,
    /// It calls a remote module by a branch or a range of versions.
    pub has_unpinned_call: bool,
    /// It declares `furrow_commit` or `furrow_branch`, which furrow sets for ephemeral projects.
    pub takes_commit: bool,
    /// Its `required_version`, and the `opentofu` of its `compatible_with`.
    pub required_versions: Vec<Constraint>,
    pub tofu_versions: Vec<Constraint>,
    /// The variables that it declares without a default, and those that it gives a value or a default.
    pub required_variables: Vec<String>,
    pub set_variables: Vec<String>,
    pub reads_workspace: bool,
    /// The whole file, as [`Syntax::Text`].
    pub text: String,
    /// The whole file, as [`Syntax::Terragrunt`].
    pub body: Option<Box<Body>>,
    pub reads: Reads,
    pub blocks: Vec<String>,
    /// Top-level attributes, as in a backend settings file.
    pub settings: Settings,
    /// `None` is one that takes an engine to work out.
    pub remote_states: Vec<Option<RemoteState>>,
    /// The outputs that it takes from remote states, unless it `may_take_any_output`.
    pub remote_outputs: BTreeSet<String>,
    pub may_take_any_output: bool,
    /// The names of the files that a `.gitattributes` file may convert.
    pub converted: Option<Box<GlobSet>>,
    /// Why a part of the file that may hold a backend cannot be read.
    pub unreadable: Option<String>,
    /// The limit that kept it from being read. What it calls is then not known.
    pub over_limit: Option<String>,
}

impl FileFacts {
    pub fn read(bytes: &[u8], syntax: Syntax) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut facts = Self::default();
        if bytes.len() > FILE_LIMIT {
            facts.reads.lose_track();
            facts.over_limit = Some(format!("{} MB", FILE_LIMIT >> 20));
            return facts;
        }
        match backend_block::remote_outputs(&text) {
            Some(outputs) => facts.remote_outputs = outputs,
            None => facts.may_take_any_output = true,
        }
        facts.reads_workspace = text.contains("terraform.workspace") || text.contains("tofu.workspace");
        match syntax {
            Syntax::Text => facts.text = text,
            Syntax::Terragrunt => facts.with_stack_for(nesting(&text), |facts| match shallow_hcl::parse(&text) {
                Ok(body) => facts.body = Some(Box::new(body)),
                Err(why) => facts.unreadable = Some(why),
            }),
            Syntax::Attributes => facts.converted = Some(Box::new(attributes::converted_names(&text))),
            // A generated file can be over the nesting limit in total, while each of its blocks is within it.
            Syntax::Hcl if nesting(&text) > MOST_NESTING => {
                let deepest = blocks(&text).map(nesting).max().unwrap_or_default();
                facts.with_stack_for(deepest, |facts| facts.read_blocks(&text, "a block does not parse by itself"));
            }
            Syntax::Hcl => facts.with_stack_for(nesting(&text), |facts| facts.read_hcl(&text)),
            Syntax::Template => facts.with_stack_for(nesting(&text), |facts| facts.read_template(&text)),
            Syntax::Json => match serde_json::from_str(&text) {
                Ok(value) => facts.with_stack_for(deepest_string(&value), |facts| facts.read_json(&value)),
                Err(error) => facts.give_up_on(&text, error.to_string()),
            },
        }
        facts
    }

    fn with_stack_for(&mut self, nesting: usize, parse: impl FnOnce(&mut Self) + Send) {
        if parser_stack::with_stack_for(nesting, || parse(self)).is_none() {
            self.reads.lose_track();
            self.over_limit = Some(format!("{MOST_NESTING} brackets and operators in one block"));
        }
    }

    /// A file with a syntax error is read block by block, so that the engine gets to report the
    /// error while furrow still knows the backend.
    fn read_hcl(&mut self, text: &str) {
        match hcl_edit::parser::parse_body(text) {
            Ok(body) => self.read_body(&body),
            Err(error) => self.read_blocks(text, &format!("line {}: {}", error.location().line(), error.message())),
        }
    }

    fn read_blocks(&mut self, text: &str, error: &str) {
        for piece in blocks(text) {
            match hcl_edit::parser::parse_body(piece) {
                Ok(body) => self.read_body(&body),
                Err(_) => self.give_up_on(piece, error.to_owned()),
            }
        }
    }

    /// Only a template's expressions count. Paths in its literal text are on the machine that it configures.
    fn read_template(&mut self, text: &str) {
        match hcl_edit::parser::parse_template(text) {
            Ok(template) => visit::visit_template(&mut self.reads, &template),
            Err(_) => self.reads.lose_track(),
        }
    }

    fn give_up_on(&mut self, text: &str, why: String) {
        self.reads.lose_track();
        let words = || text.split(|c: char| !c.is_alphanumeric() && c != '_');
        if words().any(|word| word == "terraform") && words().any(|word| word == "backend" || word == "cloud") {
            self.unreadable = Some(why);
        }
    }

    fn read_body(&mut self, body: &Body) {
        self.settings.extend(backend_block::attributes(body));
        body.attributes().for_each(|attribute| self.reads.visit_attr(attribute));
        self.set_variables.extend(body.attributes().map(|attribute| attribute.key.to_string()));
        for block in body.blocks() {
            let labels: Vec<&str> = block.labels.iter().map(|label| label.as_str()).collect();
            match (block.ident.as_str(), labels.as_slice()) {
                ("terraform", _) => {
                    self.backend = block.body.blocks().find_map(backend).or(self.backend.take());
                    self.required_versions.extend(constraint(&block.body, "required_version"));
                }
                ("language", []) => {
                    let inner = block.body.get_blocks("compatible_with");
                    self.tofu_versions.extend(inner.filter_map(|inner| constraint(&inner.body, "opentofu")));
                }
                ("module", [name]) => {
                    self.blocks.push(format!("module.{name}"));
                    self.read_call(&block.body);
                }
                ("workspaces", []) => _ = self.settings.insert("workspaces".into(), None),
                // A `run` block in a test file can call a module too.
                ("run", [_]) => block.body.get_blocks("module").for_each(|module| self.read_call(&module.body)),
                (kind, labels) => {
                    if let ("variable", [name]) = (kind, labels) {
                        self.note_variable(name, block.body.has_attribute("default"));
                    }
                    self.blocks.extend((kind == "resource").then(|| labels.join(".")));
                    if matches!((kind, labels), ("data", ["terraform_remote_state", _])) {
                        self.remote_states.push(backend_block::remote_state(&block.body));
                    }
                    self.reads.visit_block(block);
                }
            }
        }
    }

    fn note_variable(&mut self, name: &str, has_default: bool) {
        self.takes_commit |= HEAD_VARIABLES.contains(&name);
        if has_default { &mut self.set_variables } else { &mut self.required_variables }.push(name.to_owned());
    }

    fn read_call(&mut self, body: &Body) {
        let version = body.get_attribute("version").and_then(|attribute| attribute.value.as_str());
        for attribute in body.attributes() {
            match (attribute.key.as_str(), attribute.value.as_str()) {
                ("source", Some(source)) => self.note_source(source, version),
                (key, _) => {
                    self.has_computed_call |= key == "source";
                    self.reads.visit_attr(attribute);
                }
            }
        }
    }

    fn read_json(&mut self, file: &Value) {
        for (kind, content) in members(file) {
            self.set_variables.push(kind.clone());
            if kind != "module" {
                self.reads.visit_json(kind, content);
            }
            for (name, inner) in members(content) {
                match (kind.as_str(), name.as_str()) {
                    ("terraform", "backend") => {
                        self.backend = members(inner).first().map(|(kind, body)| json_backend(kind, body))
                    }
                    ("terraform", "cloud") => self.backend = Some(json_backend("cloud", inner)),
                    ("module", _) => {
                        self.blocks.push(format!("module.{name}"));
                        self.read_json_call(inner);
                    }
                    ("data", "terraform_remote_state") => {
                        self.remote_states.extend(members(inner).iter().map(|_| None))
                    }
                    ("terraform", "required_version") => {
                        self.required_versions.extend(inner.as_str().and_then(Constraint::parse))
                    }
                    ("variable", name) => {
                        self.note_variable(name, members(inner).iter().any(|(key, _)| *key == "default"))
                    }
                    ("resource", _) => {
                        self.blocks.extend(members(inner).iter().map(|(label, _)| format!("{name}.{label}")))
                    }
                    _ => {}
                }
            }
        }
    }

    fn read_json_call(&mut self, body: &Value) {
        let version = members(body).into_iter().find(|(key, _)| *key == "version").and_then(|(_, it)| it.as_str());
        for (key, value) in members(body) {
            match (key.as_str(), value.as_str()) {
                ("source", Some(source)) if !source.contains("${") => self.note_source(source, version),
                _ => {
                    self.has_computed_call |= key == "source";
                    self.reads.visit_json(key, value);
                }
            }
        }
    }

    fn note_source(&mut self, source: &str, version: Option<&str>) {
        let source = source.replace('\\', "/");
        if matches!(source.split('/').next(), Some("." | "..")) {
            self.calls.push(source);
        } else {
            self.has_unpinned_call |= !version.map_or_else(|| is_pinned_source(&source), is_pinned);
            self.remote_calls.push(source);
        }
    }
}

fn constraint(body: &Body, key: &str) -> Option<Constraint> {
    Constraint::parse(body.get_attribute(key)?.value.as_str()?)
}

pub(super) fn is_pinned_source(source: &str) -> bool {
    let mut arguments = source.split(['?', '&']).skip(1);
    arguments.find_map(|it| it.strip_prefix("ref=").or(it.strip_prefix("version="))).is_some_and(is_pinned)
}

/// A commit, or one whole version such as `= 1.2.3` or the tag `v1.2.3`.
fn is_pinned(version: &str) -> bool {
    let parts: Vec<&str> = version.trim().trim_start_matches(['=', ' ', 'v']).split('.').collect();
    version.parse::<Sha>().is_ok() || (parts.len() == 3 && parts.iter().all(|part| part.parse::<u32>().is_ok()))
}

/// Each string of a JSON file is parsed by itself.
fn deepest_string(value: &Value) -> usize {
    match value {
        Value::String(text) => nesting(text),
        Value::Array(items) => items.iter().map(deepest_string).max().unwrap_or(0),
        Value::Object(members) => members.values().map(deepest_string).max().unwrap_or(0),
        _ => 0,
    }
}

/// The members of a JSON block, which is an object or a list of objects.
fn members(value: &Value) -> Vec<(&String, &Value)> {
    match value {
        Value::Object(members) => members.iter().collect(),
        Value::Array(items) => items.iter().flat_map(members).collect(),
        _ => Vec::new(),
    }
}

/// Splits a file into top-level blocks, assuming the layout of `tofu fmt`.
fn blocks(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive("\n}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> FileFacts {
        FileFacts::read(text.as_bytes(), Syntax::Hcl)
    }

    #[test]
    fn the_backend_is_known_despite_an_error_elsewhere_in_the_file() {
        let facts = read(
            "terraform {\r\n  backend \"s3\" {\r\n    key = \"web\"\r\n  }\r\n}\r\nresource \"a\" \"b\" {\r\n  x = \r\n",
        );
        assert_eq!(facts.backend.unwrap().settings["key"].as_deref(), Some("web"));
        assert_eq!(facts.unreadable, None);
    }

    #[test]
    fn a_broken_backend_block_is_not_taken_for_no_backend() {
        assert!(read("terraform {\n  backend \"s3\" {\n    key = \n  }\n}\n").unreadable.is_some());
    }

    #[test]
    fn a_generated_file_is_read_block_by_block() {
        let records = "locals {\n  a = \"------------------------------\"\n}\n".repeat(4_000);
        let facts = read(&(records + "module \"m\" {\n  source = \"../m\"\n}\n"));
        assert_eq!((facts.calls, facts.over_limit), (vec!["../m".to_owned()], None));
    }

    #[test]
    fn json_says_the_same_as_hcl() {
        let hcl =
            read("terraform {\n backend \"gcs\" {\n bucket = \"b\"\n }\n}\nmodule \"m\" {\n source = \"../m\"\n}\n");
        let json = FileFacts::read(
            br#"{"terraform": [{"backend": {"gcs": {"bucket": "b"}}}], "module": {"m": {"source": "../m"}}}"#,
            Syntax::Json,
        );
        assert_eq!((hcl.backend, hcl.calls), (json.backend, json.calls));
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        for opener in ["[", "(", "!", "{a=", "\"${", "f("] {
            assert!(read(&format!("x = {}", opener.repeat(5_000))).reads.run_reads_unknown, "{opener}");
        }
        assert!(read(&format!("x = {}", "[".repeat(MOST_NESTING + 1))).reads.run_reads_unknown);
        let json = format!(r#"{{"locals": {{"x": "${{{}"}}}}"#, "\\u0028".repeat(5_000));
        assert!(FileFacts::read(json.as_bytes(), Syntax::Json).reads.plan_reads_unknown);
    }
}
