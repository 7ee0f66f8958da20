//! Finds the list in a block's `count = length(list)`, and the other blocks that count over the same list.

use std::collections::BTreeMap;

use crate::findings::hcl::{Access, Accessor, Block, Expr, ExprKind, File};
use crate::findings::source::Module;

/// A block can take its count from another, which takes it from a third.
const LONGEST_CHAIN: usize = 8;

#[derive(Clone)]
pub struct CountList {
    /// The list's expression.
    pub list: String,
    /// The `enabled` of `count = enabled ? length(list) : 0`.
    pub condition: Option<String>,
}

impl CountList {
    pub fn of(module: &Module, address: &str) -> Option<Self> {
        Self::follow(module, address, LONGEST_CHAIN)
    }

    fn follow(module: &Module, address: &str, chain: usize) -> Option<Self> {
        let (file, block) = module.block(address).filter(|(file, _)| file.is_editable() && chain > 0)?;
        let count = &block.attribute("count")?.value;
        let (condition, number) = match &count.kind {
            ExprKind::Conditional(parts) if file.at(&parts.get(2)?.span) == "0" => {
                (Some(file.at(&parts[0].span).to_owned()), &parts[1])
            }
            _ => (None, count),
        };
        let (text, reference) = match &number.kind {
            ExprKind::Call(name, arguments) if name == "length" => {
                let list = arguments.first()?;
                (file.at(&list.span), list.reference().map(|(address, _)| address))
            }
            _ => indexed(file, block).into_iter().next()?,
        };
        match reference
            .filter(|address| module.block(address).is_some_and(|(_, other)| other.attribute("count").is_some()))
        {
            Some(leader) => {
                let inherited = Self::follow(module, &leader, chain - 1)?;
                Some(Self { condition: condition.or(inherited.condition), ..inherited })
            }
            None => Some(Self { list: text.to_owned(), condition }),
        }
    }

    /// An expression for the items that have an instance, such as `enabled ? list : []`.
    pub fn items(&self) -> String {
        self.condition
            .as_ref()
            .map_or_else(|| self.list.clone(), |condition| format!("{condition} ? {} : []", self.list))
    }
}

/// Each list that a block indexes with `count.index`: its text, and the address that it refers to.
fn indexed<'a>(file: &'a File, block: &Block) -> Vec<(&'a str, Option<String>)> {
    let address = |expr: &Expr| expr.reference().map(|(address, _)| address);
    let mut found = Vec::new();
    for expr in block.all_expressions() {
        found.extend(count_index_accessor(expr).map(|(_, end)| (file.at(&(expr.span.start..end)), address(expr))));
    }
    // `element()` wraps around, so its list is less likely to be the counted one, and comes last.
    let wrapped = block.all_expressions().filter_map(element_of);
    found.extend(wrapped.map(|list| (file.at(&list.span), address(list))));
    found
}

/// For `LIST[count.index].rest`: the accessor that is the index, and the offset at which `LIST` ends.
pub fn count_index_accessor(expr: &Expr) -> Option<(&Accessor, usize)> {
    let ExprKind::Traversal(root, accessors) = &expr.kind else { return None };
    let at = accessors.iter().position(|one| matches!(&one.access, Access::Index(index) if index.is("count.index")))?;
    Some((&accessors[at], at.checked_sub(1).map_or(root.span.end, |before| accessors[before].end)))
}

/// The list of `element(LIST, count.index)`.
pub fn element_of(expr: &Expr) -> Option<&Expr> {
    match &expr.kind {
        ExprKind::Call(name, arguments) if name == "element" && arguments.get(1)?.is("count.index") => {
            arguments.first()
        }
        _ => None,
    }
}

/// Adds the blocks that index the same list, or index a block that does. They shift too, but the plan may not show it,
/// because their values may be unknown.
pub fn add_followers(module: &Module, list: &str, blocks: &mut BTreeMap<String, CountList>) {
    let repeatable = module.blocks("resource").chain(module.blocks("module"));
    let others: Vec<_> = repeatable
        .filter_map(|(file, block)| {
            let counted = CountList::of(module, &block.address()).filter(|counted| counted.list == list)?;
            Some((block.address(), counted, indexed(file, block)))
        })
        .collect();
    for _ in 0..LONGEST_CHAIN {
        for (address, counted, uses) in &others {
            let follows = |(text, reference): &(&str, Option<String>)| {
                *text == list || reference.as_ref().is_some_and(|leader| blocks.contains_key(leader))
            };
            if uses.iter().any(follows) {
                blocks.insert(address.clone(), counted.clone());
            }
        }
    }
}
