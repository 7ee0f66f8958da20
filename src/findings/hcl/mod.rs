//! Parses configuration files into blocks and expressions, each with its position in the text.
//!
//! An edit replaces ranges of that text, so the rest keeps its formatting and comments. Only `parse` uses the hcl-edit
//! crate.

mod edit;
mod json;
mod parse;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;

pub use edit::{Splice, attribute_lines, spliced};

pub type Span = Range<usize>;

pub struct File {
    pub path: String,
    /// Without a byte order mark, and with plain line ends if all were CRLF. Spans point into this.
    pub text: String,
    /// The text as it is on disk. `None` for JSON and for invalid UTF-8, which are never edited.
    original: Option<String>,
    parsed: OnceCell<(Block, HashMap<String, Vec<usize>>)>,
}

#[derive(Default)]
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub span: Span,
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

pub struct Attribute {
    pub name: String,
    pub span: Span,
    pub value: Expr,
}

pub struct Expr {
    pub span: Span,
    pub kind: ExprKind,
}

#[derive(strum::EnumTryAs)]
pub enum ExprKind {
    Bool(bool),
    Text(String),
    Name(String),
    /// Such as `var.names[0]`: a root, and the accessors that follow it.
    Traversal(Box<Expr>, Vec<Accessor>),
    Call(String, Vec<Expr>),
    /// A condition and its two results.
    Conditional(Vec<Expr>),
    /// Anything else, with the expressions directly inside it.
    Other(Vec<Expr>),
}

pub struct Accessor {
    pub end: usize,
    pub access: Access,
}

#[derive(strum::EnumTryAs)]
pub enum Access {
    Attribute(String),
    Index(Expr),
    /// The legacy index syntax, `list.0`.
    LegacyIndex(u64),
    Splat,
}

impl File {
    pub fn new(path: String, bytes: Vec<u8>) -> Self {
        let mut text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
        if uses_crlf(&text) {
            text = text.replace("\r\n", "\n");
        }
        let original = String::from_utf8(bytes).ok().filter(|_| !path.ends_with(".json"));
        Self { path, text, original, parsed: OnceCell::new() }
    }

    /// The same file, not parsed yet.
    pub fn copy(&self) -> Self {
        Self {
            path: self.path.clone(),
            text: self.text.clone(),
            original: self.original.clone(),
            parsed: OnceCell::new(),
        }
    }

    /// The text as the repository has it, if the file is editable.
    pub fn original(&self) -> Option<&str> {
        self.original.as_deref()
    }

    /// The top level, as a block without a kind. What does not parse is left out.
    pub fn body(&self) -> &Block {
        &self.parsed().0
    }

    pub fn definitions(&self, address: &str) -> impl Iterator<Item = &Block> + use<'_> {
        let (body, positions) = self.parsed();
        positions.get(address).into_iter().flatten().map(|&at| &body.blocks[at])
    }

    fn parsed(&self) -> &(Block, HashMap<String, Vec<usize>>) {
        self.parsed.get_or_init(|| {
            let body = if self.path.ends_with(".json") { json::body(&self.text) } else { parse::body(&self.text) };
            let positions = body.blocks.iter().map(Block::address).zip(0..).into_group_map();
            (body, positions)
        })
    }

    pub fn at(&self, span: &Span) -> &str {
        self.text.get(span.clone()).unwrap_or_default()
    }

    pub fn is_editable(&self) -> bool {
        self.original.is_some()
    }

    /// The line above the one in which this span starts.
    pub fn line_above(&self, span: &Span) -> &str {
        self.text[..self.line_start(span.start)].lines().next_back().unwrap_or_default()
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    /// Where the line's newline is, or else the end of the text.
    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |newline| at + newline)
    }
}

fn uses_crlf(text: &str) -> bool {
    text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count()
}

impl Block {
    /// The block's address in expressions: `TYPE.NAME`, `module.NAME`, `var.NAME` or `data.TYPE.NAME`. A provider is
    /// `provider.NAME`, followed by its alias if it has one.
    pub fn address(&self) -> String {
        let kind = match self.kind.as_str() {
            "resource" => None,
            "variable" => Some("var"),
            other => Some(other),
        };
        let alias = self.attribute("alias").filter(|_| self.kind == "provider").and_then(|alias| alias.value.text());
        kind.into_iter().chain(self.labels.iter().map(String::as_str)).chain(alias).join(".")
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub fn nested(&self, kind: &str) -> Option<&Self> {
        self.blocks.iter().find(|block| block.kind == kind)
    }

    /// Its own attributes, and those of the blocks inside it.
    pub fn all_attributes(&self) -> Vec<&Attribute> {
        self.attributes.iter().chain(self.blocks.iter().flat_map(Self::all_attributes)).collect()
    }

    pub fn all_expressions(&self) -> impl Iterator<Item = &Expr> {
        self.all_attributes().into_iter().flat_map(|attribute| attribute.value.descendants())
    }
}

impl Expr {
    pub fn text(&self) -> Option<&str> {
        self.kind.try_as_text_ref().map(String::as_str)
    }

    pub fn is_true(&self) -> bool {
        matches!(self.kind, ExprKind::Bool(true)) || self.text() == Some("true")
    }

    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            ExprKind::Bool(_) | ExprKind::Text(_) | ExprKind::Name(_) => Vec::new(),
            ExprKind::Traversal(root, _) => [&**root].into_iter().chain(self.indexes()).collect(),
            ExprKind::Call(_, inner) | ExprKind::Conditional(inner) | ExprKind::Other(inner) => inner.iter().collect(),
        }
    }

    /// Itself and all inside it, outermost first.
    pub fn descendants(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children().into_iter().flat_map(Self::descendants)).collect()
    }

    /// The address that a traversal refers to, such as `var.names` or `data.aws_ami.web`, and the accessors after it.
    pub fn reference(&self) -> Option<(String, &[Accessor])> {
        let ExprKind::Traversal(root, accessors) = &self.kind else { return None };
        let ExprKind::Name(root) = &root.kind else { return None };
        let (named, rest) = accessors.split_at_checked(if root == "data" { 2 } else { 1 })?;
        Some((root.clone() + &attribute_path(named)?, rest))
    }

    /// The indexes of a traversal, such as `count.index` in `var.names[count.index]`.
    pub fn indexes(&self) -> impl Iterator<Item = &Self> {
        let accessors = self.kind.try_as_traversal_ref().into_iter().flat_map(|(_, accessors)| accessors);
        accessors.filter_map(|accessor| accessor.access.try_as_index_ref())
    }

    /// The addresses of all that it refers to.
    pub fn references(&self) -> impl Iterator<Item = String> {
        self.descendants().into_iter().filter_map(|inner| Some(inner.reference()?.0))
    }

    /// Whether it is this reference and nothing more.
    pub fn is(&self, address: &str) -> bool {
        self.reference().is_some_and(|(own, rest)| own == address && rest.is_empty())
    }
}

/// `.a.b`, if every accessor is an attribute.
pub fn attribute_path(accessors: &[Accessor]) -> Option<String> {
    accessors.iter().map(|accessor| Some(format!(".{}", accessor.access.try_as_attribute_ref()?))).collect()
}
