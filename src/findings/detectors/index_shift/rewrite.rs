//! Rewrites `count` as `for_each`, in the blocks themselves and in every reference to them.
//!
//! Every expression keeps its value: a splat keeps the list's order, and an index finds the same item.

use std::collections::BTreeMap;

use super::count_list::{CountList, count_index_accessor, element_of};
use crate::findings::hcl::{Access, Accessor, Block, Expr, ExprKind, File, Splice, attribute_path, spliced};
use crate::findings::patch::Patch;
use crate::findings::source::Module;
use crate::model::ItemKey;

pub struct Conversion {
    pub counted: CountList,
    pub key: ItemKey,
}

impl Conversion {
    fn key_of(&self, item: &str) -> String {
        match &self.key {
            ItemKey::Itself => item.to_owned(),
            ItemKey::Number => format!("tostring({item})"),
            ItemKey::Attribute(name) => format!("{item}.{name}"),
        }
    }

    fn each_item(&self) -> &'static str {
        if self.key == ItemKey::Itself { "each.key" } else { "each.value" }
    }

    fn loop_start(&self) -> String {
        let items = self.counted.items();
        // `fmt` wants no space before the bracket.
        if self.counted.condition.is_some() { format!("for item in({items})") } else { format!("for item in {items}") }
    }

    fn for_each(&self) -> String {
        match self.key {
            ItemKey::Itself => format!("toset({})", self.counted.items()),
            _ => format!("{{ {} : {} => item }}", self.loop_start(), self.key_of("item")),
        }
    }
}

/// `conversions` are by the address of the block.
pub fn module(module: &Module, conversions: &BTreeMap<String, Conversion>, patch: &mut Patch) {
    // These blocks hold state addresses, which are not expressions.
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
    /// The conversion of the block that is being rewritten, if it has one.
    own: Option<&'a Conversion>,
}

impl Rewriter<'_> {
    fn splices(&self, expr: &Expr) -> Vec<Splice> {
        if matches!(&expr.kind, ExprKind::Call(name, arguments) if name == "length" && arguments.iter().all(is_whole)) {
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

    /// Rewrites a use of `count.index`. Returns the offset at which the replaced text ends, and its replacement.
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
        let (index, list_end) = count_index_accessor(expr)?;
        (self.file.at(&(expr.span.start..list_end)) == list).then(|| (index.end, own.each_item().to_owned()))
    }

    /// Rewrites `element(BLOCK[*].id, count.index)` as `BLOCK[each.key].id`.
    fn sibling(&self, list: &Expr) -> Option<String> {
        let (address, accessors) = list.reference()?;
        let attributes = match accessors {
            [] => String::new(),
            [Accessor { access: Access::Splat, .. }, rest @ ..] => attribute_path(rest)?,
            _ => return None,
        };
        self.shares_keys(self.conversions.get(&address)?).then(|| format!("{address}[each.key]{attributes}"))
    }

    fn shares_keys(&self, other: &Conversion) -> bool {
        self.own.is_some_and(|own| own.counted.list == other.counted.list)
    }

    /// Rewrites a reference to a converted block. Returns the offset at which the replaced text ends, and its
    /// replacement.
    fn converted_reference(&self, expr: &Expr) -> Option<(usize, String)> {
        let (address, accessors) = expr.reference()?;
        let target = self.conversions.get(&address)?;
        let all = |rest: &str| format!("[{} : {address}[{}]{rest}]", target.loop_start(), target.key_of("item"));
        let one = |index: String| format!("{address}[{}]", target.key_of(&format!("{}[{index}]", target.counted.list)));
        let Some((first, rest)) = accessors.split_first() else { return Some((expr.span.end, all(""))) };
        Some(match &first.access {
            Access::Index(index) if index.is("count.index") && self.shares_keys(target) => {
                (first.end, format!("{address}[each.key]"))
            }
            Access::Index(index) => (first.end, one(self.text(index)?)),
            Access::LegacyIndex(position) => (first.end, one(position.to_string())),
            Access::Splat => match attribute_path(rest) {
                Some(path) => (expr.span.end, all(&path)),
                None => (expr.span.start + address.len(), all("")),
            },
            Access::Attribute(_) => return None,
        })
    }
}
