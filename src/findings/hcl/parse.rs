//! Reads native syntax with hcl-edit.

use hcl_edit::expr::{Expression, TraversalOperator};
use hcl_edit::structure::Body;
use hcl_edit::visit::{self, Visit};

use super::{Access, Accessor, Attribute, Block, Expr, ExprKind, Span};
use crate::parser_stack;

/// Anything nested deeper is dropped, so that walking the result cannot overflow the stack.
const DEEPEST: usize = 64;

pub fn body(text: &str) -> Block {
    parser_stack::with_stack_for(parser_stack::nesting(text), || whole_or_pieces(text)).unwrap_or_default()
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
            kind: self.deeper().map_or(ExprKind::Other(Vec::new()), |inner| inner.kind(expression)),
        }
    }

    fn kind(self, expression: &Expression) -> ExprKind {
        let children = || {
            let mut children = Children(self, Vec::new());
            visit::visit_expr(&mut children, expression);
            children.1
        };
        match expression {
            Expression::Bool(flag) => ExprKind::Bool(*flag.value()),
            Expression::String(text) => ExprKind::Text(text.value().clone()),
            Expression::Variable(name) => ExprKind::Name(name.as_str().to_owned()),
            Expression::FuncCall(call) if !call.name.is_namespaced() => {
                ExprKind::Call(call.name.name.as_str().to_owned(), children())
            }
            Expression::Conditional(_) => ExprKind::Conditional(children()),
            Expression::Traversal(path) => {
                let accessors = path
                    .operators
                    .iter()
                    .map(|accessor| Accessor { end: self.span(accessor).end, access: self.part(accessor) });
                ExprKind::Traversal(Box::new(self.expr(&path.expr)), accessors.collect())
            }
            _ => ExprKind::Other(children()),
        }
    }

    fn part(self, operator: &TraversalOperator) -> Access {
        match operator {
            TraversalOperator::GetAttr(name) => Access::Attribute(name.as_str().to_owned()),
            TraversalOperator::Index(index) => Access::Index(self.expr(index)),
            TraversalOperator::LegacyIndex(position) => Access::LegacyIndex(*position.value()),
            TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => Access::Splat,
        }
    }
}

struct Children(Reader, Vec<Expr>);

impl Visit for Children {
    fn visit_expr(&mut self, expression: &Expression) {
        self.1.push(self.0.expr(expression));
    }
}
