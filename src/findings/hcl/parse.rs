//! Reads native syntax with hcl-edit.

use hcl_edit::expr::{Expression, TraversalOperator};
use hcl_edit::structure::Body;
use hcl_edit::visit::{self, Visit};

use super::{Attribute, Block, Expr, Form, Hop, Part, Span};
use crate::deep;

/// What lies deeper is left out, so that the result can be walked on any stack.
const DEEPEST: usize = 64;

pub fn body(text: &str) -> Block {
    deep::with_stack_for(deep::nesting(text), || whole_or_pieces(text)).unwrap_or_default()
}

/// One block that hcl-edit does not understand must not hide the others.
fn whole_or_pieces(text: &str) -> Block {
    let read = |piece: &str, offset| {
        hcl_edit::parser::parse_body(piece).ok().map(|body| Reader { offset, depth: 0 }.body(&body))
    };
    read(text, 0).unwrap_or_else(|| {
        let (mut top, mut offset) = (Block::default(), 0);
        for piece in text.split_inclusive("\n}") {
            top.blocks.extend(read(piece, offset).unwrap_or_default().blocks);
            offset += piece.len();
        }
        top
    })
}

#[derive(Clone, Copy)]
struct Reader {
    offset: usize,
    depth: usize,
}

impl Reader {
    fn deeper(self) -> Option<Self> {
        (self.depth < DEEPEST).then_some(Self { depth: self.depth + 1, ..self })
    }

    fn span(self, node: &impl hcl_edit::Span) -> Span {
        let span = node.span().unwrap_or_default();
        span.start + self.offset..span.end + self.offset
    }

    fn body(self, body: &Body) -> Block {
        let Some(inner) = self.deeper() else { return Block::default() };
        let attributes = body.attributes().map(|attribute| {
            let value = inner.expr(&attribute.value);
            Attribute {
                name: attribute.key.as_str().to_owned(),
                span: self.span(&attribute.key).start..value.span.end,
                value,
            }
        });
        let blocks = body.blocks().map(|block| Block {
            kind: block.ident.as_str().to_owned(),
            labels: block.labels.iter().map(|label| label.as_str().to_owned()).collect(),
            span: self.span(block),
            ..inner.body(&block.body)
        });
        Block { attributes: attributes.collect(), blocks: blocks.collect(), ..Block::default() }
    }

    fn expr(self, expression: &Expression) -> Expr {
        Expr {
            span: self.span(expression),
            form: self.deeper().map_or(Form::Other(Vec::new()), |inner| inner.form(expression)),
        }
    }

    fn form(self, expression: &Expression) -> Form {
        let children = || {
            let mut children = Children(self, Vec::new());
            visit::visit_expr(&mut children, expression);
            children.1
        };
        match expression {
            Expression::Bool(flag) => Form::Flag(*flag.value()),
            Expression::String(text) => Form::Text(text.value().clone()),
            Expression::Variable(name) => Form::Name(name.as_str().to_owned()),
            Expression::FuncCall(call) if !call.name.is_namespaced() => {
                Form::Call(call.name.name.as_str().to_owned(), children())
            }
            Expression::Conditional(_) => Form::Choice(children()),
            Expression::Traversal(path) => {
                let hops = path.operators.iter().map(|hop| Hop { end: self.span(hop).end, into: self.part(hop) });
                Form::Path(Box::new(self.expr(&path.expr)), hops.collect())
            }
            _ => Form::Other(children()),
        }
    }

    fn part(self, operator: &TraversalOperator) -> Part {
        match operator {
            TraversalOperator::GetAttr(name) => Part::Attribute(name.as_str().to_owned()),
            TraversalOperator::Index(index) => Part::Index(self.expr(index)),
            TraversalOperator::LegacyIndex(position) => Part::Position(*position.value()),
            TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => Part::All,
        }
    }
}

struct Children(Reader, Vec<Expr>);

impl Visit for Children {
    fn visit_expr(&mut self, expression: &Expression) {
        self.1.push(self.0.expr(expression));
    }
}
