//! Finds the paths that expressions name.

use std::collections::BTreeSet;

use hcl_edit::expr::{Expression, FuncCall, TraversalOperator};
use hcl_edit::structure::{Attribute, Block};
use hcl_edit::template::{Element, Template};
use hcl_edit::visit::{self, Visit};
use serde_json::Value;

/// Placeholders for `${path.module}`, for `${path.root}` and for any other interpolation.
const MODULE: char = '\u{1}';
const ROOT: char = '\u{2}';
const UNKNOWN: char = '\u{0}';

/// The other files that one file refers to.
#[derive(Debug, Default)]
pub(super) struct Reads {
    pub path_refs: BTreeSet<PathRef>,
    /// A run may need files that no reference names, such as those that a provisioner's script reads.
    pub run_reads_unknown: bool,
    /// Even the plan may depend on such files, as with an `external` data source.
    pub plan_reads_unknown: bool,
    /// A path has a computed part, as in `file("conf/${var.name}")`, which could contain `..`.
    pub has_computed_path: bool,
}

/// A string that may be the path of a file or a directory.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PathRef {
    pub start: Start,
    pub path: String,
    /// `Some` if `path` is only the start, and a computed part or a wildcard follows: the known end, or `""`.
    pub ending: Option<String>,
    pub is_template: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Start {
    /// The file's own module.
    Module,
    Root,
    /// The root module, or any directory that it may be appended to.
    Anywhere,
}

impl Reads {
    /// Records that the file may read anything.
    pub fn lose_track(&mut self) {
        (self.run_reads_unknown, self.plan_reads_unknown) = (true, true);
    }

    /// In JSON, every string is a template.
    pub fn visit_json(&mut self, key: &str, value: &Value) {
        self.note_block(key, key);
        match value {
            Value::String(text) => match hcl_edit::parser::parse_template(text) {
                Ok(template) => {
                    self.note_setting(key, &outline_of(template.iter()));
                    self.visit_template(&template);
                }
                Err(_) => self.lose_track(),
            },
            Value::Array(items) => items.iter().for_each(|item| self.visit_json(key, item)),
            Value::Object(members) => members.iter().for_each(|(key, member)| self.visit_json(key, member)),
            _ => {}
        }
    }

    fn note_block(&mut self, kind: &str, label: &str) {
        self.run_reads_unknown |= kind == "provisioner";
        if label == "external" {
            self.lose_track();
        }
    }

    /// A bare word is a path only where the setting's name says so.
    fn note_setting(&mut self, key: &str, text: &str) {
        let last_word = key.rsplit('_').next().unwrap_or(key);
        if matches!(last_word, "dir" | "directory" | "file" | "filename" | "context" | "chart") || key == "source_path"
        {
            self.plan_reads_unknown |= text.starts_with(UNKNOWN) && last_word != "context";
            self.has_computed_path |= text.contains(UNKNOWN) && last_word != "context";
            if !text.is_empty() && !text.contains(['/', '\n']) {
                self.note_path(text, Start::Root, false);
            }
        }
    }

    /// Looks for paths in any string: the string as a whole, and each word of a command line.
    fn note_text(&mut self, text: &str) {
        let words = text.split(|c: char| c.is_whitespace() || "\"'=;".contains(c));
        for word in words.chain((!text.contains('\n')).then_some(text)) {
            let anchored = word.starts_with([MODULE, ROOT]) || word.starts_with("./") || word.starts_with("..");
            if anchored || (word.contains('/') && !word.contains([':', UNKNOWN])) {
                self.note_path(word, Start::Anywhere, false);
            }
            self.run_reads_unknown |= climbs(word);
            self.note_climb_after_unknown(word);
        }
        // A module's other files count without being named.
        let ends_with = |ending: &&str| text.to_lowercase().ends_with(*ending);
        if [".md", ".tfvars", ".tfvars.json"].iter().any(ends_with) && !text.contains(['*', '\n', UNKNOWN]) {
            self.note_path(text, Start::Root, false);
        }
    }

    fn note_climb_after_unknown(&mut self, text: &str) {
        for tail in text.split(UNKNOWN).skip(1).filter(|tail| tail.starts_with("/..")) {
            self.lose_track();
            let is_last = text.ends_with(tail);
            self.note_path(&format!("{}{}", &tail[1..], if is_last { "" } else { "*" }), Start::Anywhere, false);
        }
    }

    /// `otherwise` is where a path such as `./x` or `../x` starts.
    fn note_path(&mut self, text: &str, otherwise: Start, is_template: bool) {
        let rest = text.strip_prefix([MODULE, ROOT]).map_or(text, |rest| rest.trim_start_matches('/'));
        let known = rest.split([MODULE, ROOT, UNKNOWN, '*', '?', '{', '[']).next().unwrap_or_default();
        let start = match text.chars().next() {
            Some(MODULE) => Start::Module,
            Some(ROOT) => Start::Root,
            Some('.') => otherwise,
            Some(UNKNOWN | '?' | '{' | '[') => return,
            _ => Start::Root,
        };
        let ending = (known != rest).then(String::new);
        self.path_refs.insert(PathRef { start, path: known.to_owned(), ending, is_template });
    }

    /// The first argument of `file`, `fileset`, `templatefile` and the like.
    fn note_read(&mut self, path: &str, is_template: bool) {
        self.note_path(path, Start::Root, is_template);
        self.has_computed_path |= path.contains(UNKNOWN);
        if path.starts_with(UNKNOWN) {
            self.plan_reads_unknown = true;
            let ending = path.rsplit(UNKNOWN).next().filter(|ending| !ending.is_empty()).map(str::to_owned);
            let anything_so_named = PathRef { start: Start::Root, path: String::new(), ending, is_template };
            self.path_refs.extend(Some(anything_so_named).filter(|path_ref| path_ref.ending.is_some()));
        }
    }

    fn note_template<'a>(&mut self, elements: impl Iterator<Item = &'a Element>) {
        let elements: Vec<&Element> = elements.collect();
        self.note_text(&outline_of(elements.iter().copied()));
        for element in elements {
            match element {
                Element::Interpolation(inner) if is_known_place(&outline(&inner.expr)) => {}
                other => self.visit_element(other),
            }
        }
    }
}

impl Visit for Reads {
    fn visit_block(&mut self, block: &Block) {
        self.note_block(block.ident.as_str(), block.labels.first().map_or("", |label| label.as_str()));
        self.visit_body(&block.body);
    }

    fn visit_attr(&mut self, attribute: &Attribute) {
        self.note_setting(attribute.key.as_str(), &outline(&attribute.value));
        self.visit_expr(&attribute.value);
    }

    fn visit_expr(&mut self, expression: &Expression) {
        match expression {
            Expression::String(text) => self.note_text(text),
            Expression::StringTemplate(template) => self.note_template(template.iter()),
            other => match anchor(other) {
                Some(anchor) => self.note_path(&anchor.to_string(), Start::Root, false),
                None => visit::visit_expr(self, other),
            },
        }
    }

    fn visit_template(&mut self, template: &Template) {
        self.note_template(template.iter());
    }

    fn visit_func_call(&mut self, call: &FuncCall) {
        let name = call.name.name.as_str();
        self.run_reads_unknown |= name == "dirname" || name.ends_with("decode");
        let mut arguments = call.args.iter();
        if name.starts_with("file") || name == "templatefile" {
            let Some(first) = arguments.next() else { return };
            let path = outline(first);
            self.note_read(&path, name == "templatefile");
            if path.contains(UNKNOWN) || has_inner_dot_dot(&path) {
                self.visit_expr(first);
            }
        } else if let Some(text) = outline_of_call(call).filter(|text| text.contains('/')) {
            self.note_text(&text);
        }
        arguments.for_each(|argument| self.visit_expr(argument));
    }
}

fn climbs(path: &str) -> bool {
    path.split(['/', UNKNOWN]).any(|part| part == "..")
}

/// As in `a/../b`, which needs `a` to exist.
pub(super) fn has_inner_dot_dot(path: &str) -> bool {
    let parts = path.trim_start_matches([MODULE, ROOT]).split('/');
    parts.skip_while(|part| matches!(*part, "" | "." | "..")).any(|part| part == "..")
}

fn is_known_place(text: &str) -> bool {
    text.starts_with([MODULE, ROOT]) && !text.contains(UNKNOWN)
}

/// A string's text, with a placeholder for each part that is not a literal.
fn outline(expression: &Expression) -> String {
    let text = match expression {
        Expression::String(text) => Some(text.to_string()),
        Expression::StringTemplate(template) => Some(outline_of(template.iter())),
        Expression::Parenthesis(inner) => Some(outline(inner.inner())),
        Expression::FuncCall(call) => outline_of_call(call),
        other => anchor(other).map(String::from),
    };
    text.unwrap_or_else(|| UNKNOWN.to_string())
}

fn outline_of<'a>(elements: impl Iterator<Item = &'a Element>) -> String {
    let piece = |element: &Element| match element {
        Element::Literal(text) => text.to_string(),
        Element::Interpolation(inner) => outline(&inner.expr),
        Element::Directive(_) => UNKNOWN.to_string(),
    };
    elements.map(piece).collect()
}

/// The functions that paths are built with.
fn outline_of_call(call: &FuncCall) -> Option<String> {
    let mut arguments = call.args.iter();
    let first = arguments.next()?;
    match call.name.name.as_str() {
        "abspath" | "pathexpand" => Some(outline(first)),
        "dirname" => Some(outline(first)).filter(|path| is_known_place(path)).map(|path| path + "/.."),
        "join" if first.as_str().is_some_and(|separator| separator.len() <= 1) => {
            Some(arguments.next()?.as_array()?.iter().map(outline).collect::<Vec<_>>().join(first.as_str()?))
        }
        "format" => {
            let format = outline(first);
            let mut pieces = format.split('%');
            let start = pieces.next()?.to_owned();
            pieces.try_fold(start, |text, piece| {
                Some(text + &outline(arguments.next()?) + piece.strip_prefix(['s', 'v', 'd'])?)
            })
        }
        _ => None,
    }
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
