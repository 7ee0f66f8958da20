//! What one configuration file says about a project's inputs and its state. Nothing is evaluated.

use std::collections::{BTreeMap, BTreeSet};

use hcl_edit::expr::{Expression, FuncCall, TraversalOperator};
use hcl_edit::structure::{Block, Body};
use hcl_edit::template::Element;
use hcl_edit::visit::{self, Visit};
use serde_json::Value;

use crate::model::Backend;

pub(super) const FILE_LIMIT: usize = 8 << 20;
/// hcl-edit recurses once for each bracket or operator at worst, so a file with many gets a stack
/// to match, and one with more than this is not parsed.
const MOST_NESTING: usize = 100_000;
const STACK_FOR_EACH: usize = if cfg!(debug_assertions) { 48 << 10 } else { 12 << 10 };

/// Stand-ins for `${path.module}`, for `${path.root}` and for any other interpolation.
const MODULE: char = '\u{1}';
const ROOT: char = '\u{2}';
const UNKNOWN: char = '\u{0}';

#[derive(Debug, Default)]
pub(super) struct FileFacts {
    pub backend: Option<Backend>,
    /// The `source` of each local module call.
    pub calls: Vec<String>,
    pub mentions: BTreeSet<Mention>,
    pub blocks: Vec<String>,
    /// Top-level attributes, as in a backend settings file.
    pub settings: BTreeMap<String, Option<String>>,
    /// It may read files that no mention names, such as through a script.
    pub roams: bool,
    /// Why a part of the file that may hold a backend cannot be read.
    pub unreadable: Option<String>,
}

/// A string that may be the path of a file or a directory.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mention {
    /// It starts at the file's own module, not at the root module.
    pub from_module: bool,
    pub path: String,
    /// The path goes on with something that only the engine knows.
    pub open_ended: bool,
}

impl FileFacts {
    pub fn read(bytes: &[u8], json: bool) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut facts = Self::default();
        let nesting = text.bytes().filter(|byte| b"([{!?-+*/%&|<>=".contains(byte)).count();
        if bytes.len() > FILE_LIMIT {
            facts.unreadable = Some(format!("it is over the limit of {} MB", FILE_LIMIT >> 20));
        } else if json {
            match serde_json::from_str(&text) {
                Ok(value) => facts.read_json(&value),
                Err(error) => facts.give_up_on(&text, error.to_string()),
            }
        } else {
            let thread = std::thread::Builder::new().stack_size((1 << 20) + nesting * STACK_FOR_EACH);
            let parsed = nesting <= MOST_NESTING
                && std::thread::scope(|scope| {
                    thread.spawn_scoped(scope, || facts.read_hcl(&text)).is_ok_and(|thread| thread.join().is_ok())
                });
            if !parsed {
                facts.give_up_on(&text, format!("it has over {MOST_NESTING} brackets and operators"));
            }
        }
        facts
    }

    /// A file with a syntax error is read block by block, so that the engine gets to report the
    /// error while furrow still knows the backend.
    fn read_hcl(&mut self, text: &str) {
        let error = match hcl_edit::parser::parse_body(text) {
            Ok(body) => return self.read_body(&body),
            Err(error) => format!("line {}: {}", error.location().line(), error.message()),
        };
        for piece in text.split_inclusive("\n}") {
            match hcl_edit::parser::parse_body(piece) {
                Ok(body) => self.read_body(&body),
                Err(_) => self.give_up_on(piece, error.clone()),
            }
        }
    }

    fn give_up_on(&mut self, text: &str, why: String) {
        self.roams = true;
        let words = || text.split(|c: char| !c.is_alphanumeric() && c != '_');
        if words().any(|word| word == "terraform") && words().any(|word| word == "backend" || word == "cloud") {
            self.unreadable = Some(why);
        }
    }

    fn read_body(&mut self, body: &Body) {
        for attribute in body.attributes() {
            self.settings.insert(attribute.key.to_string(), literal(&attribute.value));
            self.visit_attr(attribute);
        }
        for block in body.blocks() {
            let labels: Vec<&str> = block.labels.iter().map(|label| label.as_str()).collect();
            match (block.ident.as_str(), labels.as_slice()) {
                ("terraform", _) => self.backend = block.body.blocks().find_map(backend).or(self.backend.take()),
                ("module", [name]) => {
                    let source = block.body.get_attribute("source").and_then(|source| source.value.as_str());
                    self.note_module(name, source);
                    let others = block
                        .body
                        .attributes()
                        .filter(|attribute| attribute.key.as_str() != "source" || source.is_none());
                    others.for_each(|attribute| self.visit_attr(attribute));
                }
                (kind, labels) => {
                    self.blocks.extend((kind == "resource").then(|| labels.join(".")));
                    self.visit_block(block);
                }
            }
        }
    }

    fn read_json(&mut self, file: &Value) {
        for (kind, content) in members(file) {
            for (name, inner) in members(content) {
                match (kind.as_str(), name.as_str()) {
                    ("terraform", "backend") => {
                        self.backend = members(inner).first().map(|(kind, body)| json_backend(kind, body))
                    }
                    ("terraform", "cloud") => self.backend = Some(json_backend("cloud", inner)),
                    ("module", _) => self.note_module(
                        name,
                        members(inner).iter().find(|(key, _)| *key == "source").and_then(|(_, source)| source.as_str()),
                    ),
                    ("resource", _) => {
                        self.blocks.extend(members(inner).iter().map(|(label, _)| format!("{name}.{label}")))
                    }
                    _ => {}
                }
            }
        }
        // Expressions in JSON are strings, so any of them may hold a call.
        self.roams = true;
        self.note_json_strings(file);
    }

    fn note_json_strings(&mut self, value: &Value) {
        match value {
            Value::String(text) => match hcl_edit::parser::parse_template(text).ok().filter(|_| text.len() < 256) {
                Some(template) => self.visit_template(&template),
                None => self.note_text(&text.replace("${path.module}", &MODULE.to_string())),
            },
            Value::Array(items) => items.iter().for_each(|item| self.note_json_strings(item)),
            Value::Object(members) => members.values().for_each(|member| self.note_json_strings(member)),
            _ => {}
        }
    }

    fn note_module(&mut self, name: &str, source: Option<&str>) {
        self.blocks.push(format!("module.{name}"));
        self.calls
            .extend(source.filter(|source| source.starts_with("./") || source.starts_with("../")).map(str::to_owned));
    }

    /// Looks for paths in any string: the string as a whole, and each word of a command line.
    fn note_text(&mut self, text: &str) {
        let words = text.split(|c: char| c.is_whitespace() || "\"'=;".contains(c));
        for word in words.chain((!text.contains('\n')).then_some(text)) {
            let anchored = word.starts_with([MODULE, ROOT]) || word.starts_with("./") || word.starts_with("..");
            if anchored || (word.contains('/') && !word.contains([':', UNKNOWN])) {
                self.note_path(word);
            }
            self.roams |= word.split(['/', UNKNOWN]).any(|part| part == "..");
        }
    }

    fn note_path(&mut self, text: &str) {
        let rest = text.strip_prefix([MODULE, ROOT]).map_or(text, |rest| rest.trim_start_matches('/'));
        let known = rest.split([MODULE, ROOT, UNKNOWN, '*']).next().unwrap_or_default();
        if !text.starts_with(UNKNOWN) {
            self.mentions.insert(Mention {
                from_module: text.starts_with(MODULE),
                path: known.to_owned(),
                open_ended: known != rest,
            });
        }
    }

    fn note_template<'a>(&mut self, elements: impl Iterator<Item = &'a Element> + Clone) {
        self.note_text(&outline(elements.clone()));
        for element in elements {
            match element {
                Element::Interpolation(inner) if anchor(&inner.expr).is_some() => {}
                other => self.visit_element(other),
            }
        }
    }
}

impl Visit for FileFacts {
    fn visit_block(&mut self, block: &Block) {
        let runs_a_program = block.ident.as_str() == "provisioner"
            || block.labels.first().is_some_and(|kind| kind.as_str() == "external");
        self.roams |= runs_a_program;
        self.visit_body(&block.body);
    }

    fn visit_expr(&mut self, expression: &Expression) {
        match expression {
            Expression::String(text) => self.note_text(text),
            Expression::StringTemplate(template) => self.note_template(template.iter().collect::<Vec<_>>().into_iter()),
            other => match anchor(other) {
                Some(anchor) => self.note_path(&anchor.to_string()),
                None => visit::visit_expr(self, other),
            },
        }
    }

    fn visit_template(&mut self, template: &hcl_edit::template::Template) {
        self.note_template(template.iter().collect::<Vec<_>>().into_iter());
    }

    fn visit_func_call(&mut self, call: &FuncCall) {
        let name = call.name.name.as_str();
        self.roams |= name == "dirname" || name.ends_with("decode");
        if name.starts_with("file") || name == "templatefile" {
            match call.args.iter().next() {
                Some(Expression::String(path)) => self.note_path(path),
                Some(Expression::StringTemplate(template)) => self.note_path(&outline(template.iter())),
                _ => {}
            }
        }
        visit::visit_func_call(self, call);
    }
}

/// A template's text, with a stand-in for each interpolation.
fn outline<'a>(elements: impl Iterator<Item = &'a Element>) -> String {
    let piece = |element: &Element| match element {
        Element::Literal(text) => text.to_string(),
        Element::Interpolation(inner) => anchor(&inner.expr).unwrap_or(UNKNOWN).to_string(),
        Element::Directive(_) => UNKNOWN.to_string(),
    };
    elements.map(piece).collect()
}

fn anchor(expression: &Expression) -> Option<char> {
    let traversal = expression
        .as_traversal()
        .filter(|traversal| traversal.expr.as_variable().is_some_and(|name| name.as_str() == "path"))?;
    match traversal.operators.first()?.value() {
        TraversalOperator::GetAttr(name) if name.as_str() == "module" => Some(MODULE),
        _ => Some(ROOT),
    }
}

fn backend(block: &Block) -> Option<Backend> {
    let kind = match block.ident.as_str() {
        "backend" => block.labels.first()?.as_str(),
        "cloud" => "cloud",
        _ => return None,
    };
    let attributes = |prefix: String, body: &Body| -> Vec<_> {
        body.attributes()
            .map(|attribute| (format!("{prefix}{}", attribute.key.as_str()), literal(&attribute.value)))
            .collect()
    };
    let nested = block.body.blocks().flat_map(|inner| attributes(format!("{}.", inner.ident.as_str()), &inner.body));
    Some(Backend {
        kind: kind.to_owned(),
        settings: attributes(String::new(), &block.body).into_iter().chain(nested).collect(),
    })
}

fn literal(expression: &Expression) -> Option<String> {
    match expression {
        Expression::String(text) => Some(text.to_string()),
        Expression::Bool(flag) => Some(flag.value().to_string()),
        Expression::Number(number) => Some(number.value().to_string()),
        Expression::Array(items) => Some(items.iter().map(literal).collect::<Option<Vec<_>>>()?.join(",")),
        _ => None,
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

fn json_backend(kind: &str, body: &Value) -> Backend {
    let text = |value: &Value| {
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned)).filter(|text| !text.contains("${"))
    };
    let mut settings = BTreeMap::new();
    for (key, value) in members(body) {
        settings.insert(key.clone(), text(value));
        settings.extend(members(value).into_iter().map(|(inner, value)| (format!("{key}.{inner}"), text(value))));
    }
    Backend { kind: kind.to_owned(), settings }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> FileFacts {
        FileFacts::read(text.as_bytes(), false)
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
    fn json_says_the_same_as_hcl() {
        let hcl =
            read("terraform {\n backend \"gcs\" {\n bucket = \"b\"\n }\n}\nmodule \"m\" {\n source = \"../m\"\n}\n");
        let json = FileFacts::read(
            br#"{"terraform": [{"backend": {"gcs": {"bucket": "b"}}}], "module": {"m": {"source": "../m"}}}"#,
            true,
        );
        assert_eq!((hcl.backend, hcl.calls), (json.backend, json.calls));
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        for opener in ["[", "(", "!", "{a=", "\"${", "f("] {
            assert!(read(&format!("x = {}", opener.repeat(5_000))).roams, "{opener}");
        }
        assert!(read(&format!("x = {}", "[".repeat(MOST_NESTING + 1))).roams);
    }
}
