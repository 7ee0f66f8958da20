//! Turns `count` into `for_each`, in the blocks that have it and in all that refers to them.
//!
//! Every expression keeps its value: a splat keeps the list's order, and an index finds the same item.

use std::collections::BTreeMap;

use super::counted::{Counted, element_of, position_hop};
use crate::findings::hcl::{Block, Expr, File, Form, Hop, Part, Splice, spliced};
use crate::findings::patch::Patch;
use crate::findings::source::Module;

/// What gives each item of a list its key.
#[derive(Clone, PartialEq)]
pub enum Key {
    Itself,
    Number,
    Attribute(String),
}

pub struct Conversion {
    pub counted: Counted,
    pub key: Key,
}

impl Conversion {
    fn key_of(&self, item: &str) -> String {
        match &self.key {
            Key::Itself => item.to_owned(),
            Key::Number => format!("tostring({item})"),
            Key::Attribute(name) => format!("{item}.{name}"),
        }
    }

    fn each_item(&self) -> &'static str {
        if self.key == Key::Itself { "each.key" } else { "each.value" }
    }

    fn loop_start(&self) -> String {
        let items = self.counted.items();
        // `fmt` wants no space before the bracket.
        if self.counted.condition.is_some() { format!("for item in({items})") } else { format!("for item in {items}") }
    }

    fn for_each(&self) -> String {
        match self.key {
            Key::Itself => format!("toset({})", self.counted.items()),
            _ => format!("{{ {} : {} => item }}", self.loop_start(), self.key_of("item")),
        }
    }
}

/// `conversions` are by the address of the block.
pub fn module(module: &Module, conversions: &BTreeMap<String, Conversion>, patch: &mut Patch) {
    // These hold addresses in the state, and no expressions.
    let is_about_state = |block: &Block| matches!(block.kind.as_str(), "moved" | "removed" | "import");
    for (file, block) in module.all_blocks().filter(|(_, block)| !is_about_state(block)) {
        let rewriter = Rewriter { file, conversions, own: conversions.get(&block.address()) };
        let count = block.attribute("count").zip(rewriter.own);
        if let Some((count, own)) = count {
            patch.splice(file, file.rename(block, count, "for_each"));
            patch.splice(file, [(count.value.span.clone(), own.for_each())]);
        }
        for attribute in block.all_attributes() {
            let is_done = count.is_some_and(|(count, _)| count.span == attribute.span);
            let takes_whole_blocks = matches!(attribute.name.as_str(), "depends_on" | "replace_triggered_by");
            if takes_whole_blocks {
                let instances = attribute.value.children().into_iter().filter(|item| !is_whole(item));
                patch.splice(file, instances.flat_map(|item| rewriter.splices(item)));
            } else if !is_done {
                patch.splice(file, rewriter.splices(&attribute.value));
            }
        }
    }
}

fn is_whole(expr: &Expr) -> bool {
    expr.reference().is_some_and(|(_, rest)| rest.is_empty())
}

struct Rewriter<'a> {
    file: &'a File,
    conversions: &'a BTreeMap<String, Conversion>,
    /// That of the block being rewritten.
    own: Option<&'a Conversion>,
}

impl Rewriter<'_> {
    fn splices(&self, expr: &Expr) -> Vec<Splice> {
        if matches!(&expr.form, Form::Call(name, arguments) if name == "length" && arguments.iter().all(is_whole)) {
            return Vec::new();
        }
        let Some((end, text)) = self.own_item(expr).or_else(|| self.converted_reference(expr)) else {
            return expr.children().into_iter().flat_map(|child| self.splices(child)).collect();
        };
        let rest = expr.children().into_iter().filter(|child| child.span.start >= end);
        [(expr.span.start..end, text)].into_iter().chain(rest.flat_map(|child| self.splices(child))).collect()
    }

    fn text(&self, expr: &Expr) -> Option<String> {
        spliced(&self.file.text, expr.span.clone(), self.splices(expr))
    }

    /// What stands for the start of an expression that uses `count.index`, and where that start ends.
    fn own_item(&self, expr: &Expr) -> Option<(usize, String)> {
        let own = self.own?;
        let list = &own.counted.list;
        if expr.is("count.index") {
            return Some((expr.span.end, format!("index({list}, {})", own.each_item())));
        }
        if let Some(source) = element_of(expr) {
            let text =
                if self.file.at(&source.span) == list { own.each_item().to_owned() } else { self.sibling(source)? };
            return Some((expr.span.end, text));
        }
        let ((at, list_end), Form::Path(_, hops)) = (position_hop(expr)?, &expr.form) else { return None };
        (self.file.at(&(expr.span.start..list_end)) == list).then(|| (hops[at].end, own.each_item().to_owned()))
    }

    /// For `element(BLOCK[*].id, count.index)`, the same of the instance with this one's key.
    fn sibling(&self, list: &Expr) -> Option<String> {
        let (address, hops) = list.reference()?;
        let attributes = match hops {
            [] => String::new(),
            [Hop { into: Part::All, .. }, rest @ ..] => attribute_path(rest)?,
            _ => return None,
        };
        self.shares_keys(self.conversions.get(&address)?).then(|| format!("{address}[each.key]{attributes}"))
    }

    fn shares_keys(&self, other: &Conversion) -> bool {
        self.own.is_some_and(|own| own.counted.list == other.counted.list)
    }

    /// What stands for the start of a reference to a converted block, and where that start ends.
    fn converted_reference(&self, expr: &Expr) -> Option<(usize, String)> {
        let (address, hops) = expr.reference()?;
        let target = self.conversions.get(&address)?;
        let all = |rest: &str| format!("[{} : {address}[{}]{rest}]", target.loop_start(), target.key_of("item"));
        let one = |index: String| format!("{address}[{}]", target.key_of(&format!("{}[{index}]", target.counted.list)));
        let Some((first, rest)) = hops.split_first() else { return Some((expr.span.end, all(""))) };
        Some(match &first.into {
            Part::Index(index) if index.is("count.index") && self.shares_keys(target) => {
                (first.end, format!("{address}[each.key]"))
            }
            Part::Index(index) => (first.end, one(self.text(index)?)),
            Part::Position(position) => (first.end, one(position.to_string())),
            Part::All => match attribute_path(rest) {
                Some(path) => (expr.span.end, all(&path)),
                None => (expr.span.start + address.len(), all("")),
            },
            Part::Attribute(_) => return None,
        })
    }
}

/// `.a.b`, if the hops are nothing but attributes.
fn attribute_path(hops: &[Hop]) -> Option<String> {
    hops.iter().map(|hop| Some(format!(".{}", hop.attribute()?))).collect()
}
