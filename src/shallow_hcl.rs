//! Parses HCL into a tree that is shallow enough to keep, and to walk on any stack.

use hcl_edit::expr::Expression;
use hcl_edit::structure::{Block, Body};
use hcl_edit::template::Element;
use hcl_edit::visit::{self, Visit};

const DEEPEST: usize = 64;

#[derive(Default)]
struct Depth {
    now: usize,
    most: usize,
}

/// An error is plain text.
pub fn parse(text: &str) -> Result<Body, String> {
    let body = hcl_edit::parser::parse_body(text)
        .map_err(|error| format!("line {}: {}", error.location().line(), error.message()))?;
    let mut depth = Depth::default();
    depth.visit_body(&body);
    if depth.most > DEEPEST { Err(format!("it is nested over {DEEPEST} deep")) } else { Ok(body) }
}

impl Depth {
    fn enter(&mut self, visit: impl FnOnce(&mut Self)) {
        self.now += 1;
        self.most = self.most.max(self.now);
        if self.most <= DEEPEST {
            visit(self);
        }
        self.now -= 1;
    }
}

impl Visit for Depth {
    fn visit_block(&mut self, block: &Block) {
        self.enter(|depth| visit::visit_block(depth, block));
    }

    fn visit_expr(&mut self, expression: &Expression) {
        self.enter(|depth| visit::visit_expr(depth, expression));
    }

    fn visit_element(&mut self, element: &Element) {
        self.enter(|depth| visit::visit_element(depth, element));
    }
}
