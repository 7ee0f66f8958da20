//! What the text of a module's files says about sensitive values.

use std::collections::{BTreeMap, BTreeSet};

use hcl_edit::expr::{Expression, FuncCall, TraversalOperator};
use hcl_edit::structure::{Block, Body};
use hcl_edit::template::Element;
use hcl_edit::visit::{self, Visit};
use serde_json::Value as Json;

use crate::parser_stack::{nesting, with_stack_for};
use crate::plan::named_credentials;

/// Functions whose result contains their arguments. Another function's argument may be only a file name or a key.
const CONTAINERS: &str = "sensitive tostring tonumber tolist toset tomap merge concat coalesce try trimspace chomp \
    jsonencode jsondecode yamlencode base64encode base64decode";

/// The literals that a value is made of, and the variables and locals that it refers to.
#[derive(Default)]
pub struct Literals {
    pub texts: Vec<String>,
    /// Possible parts of the value: a template's literal text, such as `https://`, or guesses from text that does not
    /// parse.
    pub fragments: Vec<String>,
    /// Each `var.NAME` and `local.NAME` that it uses unchanged.
    references: Vec<String>,
    /// Each `var.NAME` and `local.NAME` that it uses at all, as in `var.db.password` or `"${local.key}"`.
    mentions: Vec<String>,
}

#[derive(Default)]
pub struct Call {
    pub source: String,
    pub arguments: BTreeMap<String, Literals>,
}

#[derive(Default)]
pub struct Declarations {
    pub marked: Literals,
    pub calls: BTreeMap<String, Call>,
    /// Defaults and local values, by the reference to each.
    values: BTreeMap<String, Literals>,
}

impl Declarations {
    /// Reads one configuration file. One with a syntax error is read block by block.
    pub fn read(&mut self, text: &str, is_json: bool) {
        if is_json {
            return match serde_json::from_str(text) {
                Ok(file) => self.read_json(&file),
                Err(_) => self.read_broken(text),
            };
        }
        if !parse(text, |body| self.read_body(body)) {
            for piece in text.split_inclusive("\n}") {
                if !parse(piece, |body| self.read_body(body)) {
                    self.read_broken(piece);
                }
            }
        }
    }

    /// Marks the values that the marked ones refer to, and with `mentions_too` those that they use only a part of.
    /// Returns the names of the variables among them.
    pub fn follow_references(&mut self, mentions_too: bool) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        while let Some(reference) =
            self.marked.references.pop().or_else(|| self.marked.mentions.pop().filter(|_| mentions_too))
        {
            names.extend(reference.strip_prefix("var.").map(str::to_owned));
            self.marked.extend(self.values.remove(&reference).unwrap_or_default());
        }
        names
    }

    fn read_body(&mut self, body: &Body) {
        self.visit_body(body);
        for block in body.blocks() {
            let name = block.labels.first().map_or("", |label| label.as_str());
            let is_sensitive = is_sensitive(block);
            if is_sensitive && block.has_ident("variable") {
                self.marked.references.push(format!("var.{name}"));
            }
            for attribute in block.body.attributes() {
                let key = attribute.key.as_str();
                if (block.ident.as_str(), key) == ("module", "source") {
                    self.call(name).source = attribute.value.as_str().unwrap_or_default().to_owned();
                } else if let Some(slot) = self.slot(block.ident.as_str(), name, key, is_sensitive) {
                    slot.add_with_mentions(&attribute.value);
                }
            }
        }
    }

    fn read_json(&mut self, file: &Json) {
        let mut strings = Literals::default();
        strings.add_json(file);
        for text in strings.texts.iter().filter(|text| text.contains("sensitive(")) {
            with_stack_for(nesting(text), || {
                hcl_edit::parser::parse_template(text).map(|template| self.visit_template(&template)).ok()
            });
        }
        for (kind, content) in members(file) {
            let blocks = if kind == "locals" { vec![(kind, content)] } else { members(content) };
            for (name, body) in blocks {
                let attributes = members(body);
                let is_sensitive = attributes.iter().any(|(key, value)| is_mark(key) && **value == true);
                if is_sensitive && kind == "variable" {
                    self.marked.references.push(format!("var.{name}"));
                }
                for (key, value) in attributes {
                    if (kind, key) == ("module", "source") {
                        self.call(name).source = value.as_str().unwrap_or_default().to_owned();
                    } else if let Some(slot) = self.slot(kind, name, key, is_sensitive) {
                        slot.add_json(value);
                    }
                }
            }
        }
    }

    /// Where to collect an attribute's value. `None` if it cannot be sensitive.
    fn slot(&mut self, kind: &str, name: &str, key: &str, is_sensitive: bool) -> Option<&mut Literals> {
        match (kind, key) {
            ("variable", "default") => Some(self.values.entry(format!("var.{name}")).or_default()),
            ("locals", _) => Some(self.values.entry(format!("local.{key}")).or_default()),
            ("output", "value") if is_sensitive => Some(&mut self.marked),
            ("module", _) => Some(self.call(name).arguments.entry(key.to_owned()).or_default()),
            _ => None,
        }
    }

    fn call(&mut self, name: &str) -> &mut Call {
        self.calls.entry(name.to_owned()).or_default()
    }

    /// Guesses the values in a block with a syntax error, since the engine's error quotes the faulty line.
    fn read_broken(&mut self, text: &str) {
        let values = guesses(text);
        self.marked.fragments.extend(named_credentials(text));
        self.add_broken(text, &values);
        if !text.contains("sensitive") && !text.contains("ephemeral") {
            return;
        }
        let labels = text.lines().filter_map(|line| line.trim().strip_prefix("variable "));
        let names = labels.filter_map(|rest| rest.split(['"', ' ', '{']).find(|word| !word.is_empty()));
        self.marked.references.extend(names.map(|name| format!("var.{name}")));
        self.marked.fragments.extend(values);
    }

    /// In a block that does not parse, any value may belong to any key. So all are hidden if one key is sensitive.
    fn add_broken(&mut self, text: &str, values: &[String]) {
        let header = text.lines().map(str::trim).find(|line| line.ends_with('{')).unwrap_or_default();
        let mut words = header.split(['"', ' ', '{']).filter(|word| !word.is_empty());
        let (kind, name) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let all = format!("broken.{}", self.values.len());
        let literals = Literals { fragments: values.to_vec(), mentions: mentions(text), ..Literals::default() };
        self.values.insert(all.clone(), literals);
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            if (kind, key.trim()) == ("module", "source") {
                self.call(name).source = value.split('"').nth(1).unwrap_or_default().to_owned();
            } else if let Some(slot) = self.slot(kind, name, key.trim(), false) {
                slot.references.push(all.clone());
            }
        }
    }
}

impl Visit for Declarations {
    fn visit_func_call(&mut self, call: &FuncCall) {
        if call.name.name.as_str() == "sensitive" {
            call.args.iter().for_each(|argument| self.marked.add_with_mentions(argument));
        }
        visit::visit_func_call(self, call);
    }
}

impl Literals {
    /// The values that a `.tfvars` file gives to these variables.
    pub fn in_var_file(text: &str, is_json: bool, names: &BTreeSet<String>) -> Self {
        let mut found = Self::default();
        let parses = if is_json {
            let add =
                |file: Json| names.iter().filter_map(|name| file.get(name)).for_each(|value| found.add_json(value));
            serde_json::from_str(text).map(add).is_ok()
        } else {
            parse(text, |body| {
                for attribute in body.attributes().filter(|attribute| names.contains(attribute.key.as_str())) {
                    // A value that lacks its quotes still parses, as a reference.
                    found.fragments.extend(guesses(&attribute.value.to_string()));
                    found.add(&attribute.value);
                }
            })
        };
        if !parses {
            found.fragments = guesses(text);
        }
        found.fragments.retain(|guess| !names.contains(guess));
        found
    }

    pub fn extend(&mut self, more: Self) {
        self.texts.extend(more.texts);
        self.fragments.extend(more.fragments);
        self.references.extend(more.references);
        self.mentions.extend(more.mentions);
    }

    fn add_with_mentions(&mut self, value: &Expression) {
        self.mentions.extend(mentions(&value.to_string()));
        self.add(value);
    }

    fn add(&mut self, value: &Expression) {
        match value {
            Expression::String(text) => self.texts.push(text.value().clone()),
            Expression::Number(number) => self.texts.push(number.value().to_string()),
            Expression::StringTemplate(template) => self.add_template(template.iter()),
            Expression::HeredocTemplate(heredoc) => self.add_template(heredoc.template.iter()),
            Expression::Array(items) => items.iter().for_each(|item| self.add(item)),
            Expression::Object(members) => members.iter().for_each(|(_, member)| self.add(member.expr())),
            Expression::Parenthesis(inner) => self.add(inner.inner()),
            Expression::Conditional(choice) => {
                [&choice.true_expr, &choice.false_expr].iter().for_each(|one| self.add(one))
            }
            Expression::FuncCall(call) if CONTAINERS.split_whitespace().any(|name| name == call.name.name.as_str()) => {
                call.args.iter().for_each(|argument| self.add(argument));
            }
            Expression::Traversal(path) => {
                if let (Some(root), [operator]) = (path.expr.as_variable(), path.operators.as_slice())
                    && let TraversalOperator::GetAttr(name) = operator.value()
                {
                    self.references.push(format!("{}.{}", root.as_str(), name.as_str()));
                }
            }
            _ => {}
        }
    }

    fn add_template<'a>(&mut self, elements: impl Iterator<Item = &'a Element>) {
        let pieces: Vec<_> = elements.map(|element| Some(element.as_literal()?.value().clone())).collect();
        let slot = if pieces.iter().all(Option::is_some) { &mut self.texts } else { &mut self.fragments };
        slot.extend(pieces.into_iter().flatten());
    }

    fn add_json(&mut self, value: &Json) {
        match value {
            Json::String(text) => {
                self.mentions.extend(mentions(text));
                self.texts.push(text.clone());
            }
            Json::Number(number) => self.texts.push(number.to_string()),
            Json::Array(items) => items.iter().for_each(|item| self.add_json(item)),
            Json::Object(members) => members.values().for_each(|member| self.add_json(member)),
            Json::Null | Json::Bool(_) => {}
        }
    }
}

/// Each `var.NAME` and `local.NAME` in a text.
fn mentions(text: &str) -> Vec<String> {
    let paths = text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
    let named = paths.filter(|path| path.starts_with("var.") || path.starts_with("local."));
    named.map(|path| Vec::from_iter(path.split('.').take(2)).join(".")).collect()
}

/// Returns whether the text parses.
fn parse(text: &str, take: impl FnOnce(&Body) + Send) -> bool {
    with_stack_for(nesting(text), || hcl_edit::parser::parse_body(text).map(|body| take(&body)).is_ok()) == Some(true)
}

fn is_sensitive(block: &Block) -> bool {
    let is_true = |value: &Expression| value.as_bool() == Some(true) || value.as_str() == Some("true");
    block.body.attributes().any(|attribute| is_mark(attribute.key.as_str()) && is_true(&attribute.value))
}

fn is_mark(key: &str) -> bool {
    matches!(key, "sensitive" | "ephemeral")
}

/// The members of a JSON block, which is an object or a list of objects.
fn members(value: &Json) -> Vec<(&str, &Json)> {
    match value {
        Json::Object(members) => members.iter().map(|(key, member)| (key.as_str(), member)).collect(),
        Json::Array(items) => items.iter().flat_map(members).collect(),
        _ => Vec::new(),
    }
}

/// Whatever may be a value in text that does not parse: all but keys and the headers of blocks.
fn guesses(text: &str) -> Vec<String> {
    let is_key = |key: &str| key.trim().chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    let mut found = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !line.ends_with('{') || line.contains('=')) {
        let (key, value) = line.split_once('=').filter(|(key, _)| is_key(key)).unwrap_or(("", line));
        if matches!(key.trim(), "type" | "description") {
            continue;
        }
        // Base64 ends in what looks like an assignment.
        let value = if value.trim_matches('=').is_empty() { line } else { value.trim() };
        let parts: Vec<&str> = value.split('"').collect();
        let is_value = |at: &usize| !parts.get(at + 1).is_some_and(|next| next.trim_start().starts_with(':'));
        found.extend((1..parts.len()).step_by(2).filter(is_value).map(|at| parts[at].to_owned()));
        found.push(value.trim_matches(['"', '\'', ',']).to_owned());
    }
    found
}
