//! Evaluates expressions without running anything. A part that is not known is still walked, for the files that it
//! reads.

use hcl_edit::expr::{
    BinaryOp, BinaryOperator, Expression, ForExpr, Object, ObjectKey, Traversal, TraversalOperator, UnaryOperator,
};
use hcl_edit::template::{Directive, Element, Template};

use super::scope::{Evaluator, Local, Scope};
use crate::model::{ALL, Term};

/// Of expressions, locals and files together.
const DEEPEST: usize = 128;

impl<'a> Evaluator<'_, 'a> {
    pub fn evaluate(&mut self, scope: &mut Scope<'a>, expression: &'a Expression) -> Term {
        if self.depth >= DEEPEST || self.budget == 0 {
            return self.give_up();
        }
        (self.depth, self.budget) = (self.depth + 1, self.budget - 1);
        let term = match expression {
            Expression::Null(_) => Term::Null,
            Expression::Bool(flag) => Term::Bool(*flag.value()),
            Expression::Number(number) => number.value().to_string().into(),
            Expression::String(text) => text.as_str().into(),
            Expression::Array(items) => Term::list(items.iter().map(|item| self.evaluate(scope, item))),
            Expression::Object(members) => self.object(scope, members),
            Expression::StringTemplate(template) => match template.as_single_element() {
                Some(Element::Interpolation(inner)) => self.evaluate(scope, &inner.expr),
                _ => self.template(scope, template),
            },
            Expression::HeredocTemplate(heredoc) => self.template(scope, &heredoc.template),
            Expression::Parenthesis(inner) => self.evaluate(scope, inner.inner()),
            Expression::Variable(name) => self.variable(scope, name.as_str(), &[]),
            Expression::Traversal(traversal) => self.traversal(scope, traversal),
            Expression::FuncCall(call) => self.call(scope, call),
            Expression::Conditional(it) => {
                let condition = self.evaluate(scope, &it.cond_expr);
                let [yes, no] = [(&it.true_expr, false), (&it.false_expr, true)].map(|(branch, unless)| {
                    if condition.as_bool() == Some(unless) { Term::Null } else { self.evaluate(scope, branch) }
                });
                Term::choice(condition, yes, no)
            }
            Expression::UnaryOp(it) => match (it.operator.value(), self.evaluate(scope, &it.expr)) {
                (UnaryOperator::Not, value) => not(value),
                (UnaryOperator::Neg, _) => Term::Unknown,
            },
            Expression::BinaryOp(it) => self.binary(scope, it),
            Expression::ForExpr(it) => self.for_each(scope, it),
        };
        self.depth -= 1;
        // A plain reference makes nothing new, unless it is put into something.
        if matches!(expression, Expression::Variable(_) | Expression::Traversal(_)) { term } else { self.charged(term) }
    }

    pub fn local(&mut self, scope: &mut Scope<'a>, name: &str) -> Term {
        // One that refers to itself finds this in its place.
        let Some(slot) = scope.locals.get_mut(name) else { return Term::Failed };
        let term = match std::mem::replace(slot, Local::Done(Term::Failed)) {
            Local::Done(term) => term,
            Local::Pending(expression) => self.evaluate(scope, expression),
        };
        scope.locals.get_mut(name).into_iter().for_each(|slot| *slot = Local::Done(term.clone()));
        term
    }

    /// `keys` follow the name, as far as they are known. The caller looks them up.
    fn variable(&mut self, scope: &mut Scope<'a>, name: &str, keys: &[String]) -> Term {
        if let Some((_, value)) = scope.names.iter().rfind(|(known, _)| known == name) {
            return value.clone();
        }
        match (name, keys.first()) {
            ("local", Some(key)) => Term::map([(key.clone(), self.local(scope, key))]),
            ("local", None) => {
                let mut names: Vec<&str> = scope.locals.keys().copied().collect();
                names.sort_unstable();
                Term::map(names.into_iter().map(|name| (name.to_owned(), self.local(scope, name))))
            }
            ("dependency", _) => self.note_output(keys),
            ("values", _) => {
                self.trace.lacks_values = true;
                Term::Failed
            }
            _ => Term::Unknown,
        }
    }

    /// `keys` follow `dependency`.
    fn note_output(&mut self, keys: &[String]) -> Term {
        let key = |at: usize| keys.get(at).map_or(ALL, String::as_str).to_owned();
        if keys.get(1).is_none_or(|key| key == "outputs") {
            self.trace.used_outputs.push((key(0), key(2)));
        }
        Term::Unknown
    }

    fn traversal(&mut self, scope: &mut Scope<'a>, traversal: &'a Traversal) -> Term {
        let mut key = |operator: &'a TraversalOperator| match operator {
            TraversalOperator::GetAttr(name) => Some(name.to_string()),
            TraversalOperator::LegacyIndex(index) => Some(index.value().to_string()),
            TraversalOperator::Index(index) => self.evaluate(scope, index).as_text().map(str::to_owned),
            _ => None,
        };
        let all: Vec<Option<String>> = traversal.operators.iter().map(|operator| key(operator.value())).collect();
        let keys: Vec<String> = all.iter().cloned().map_while(|key| key).collect();
        let start = match traversal.expr.as_variable() {
            Some(name) => self.variable(scope, name.as_str(), &keys),
            None => self.evaluate(scope, &traversal.expr),
        };
        if let Some(at) = keys.iter().position(|key| key == "dependency") {
            return self.note_output(&keys[at + 1..]);
        }
        let reached = keys.iter().fold(start, |term, key| term.get(key));
        if keys.len() == all.len() || reached == Term::Failed {
            return reached;
        }
        // It may be any member, as in `local.files[get_env("STAGE")]`.
        let named = self.files.named_in(&[&self.unit_dir], &reached);
        self.files.used.extend(named);
        Term::Unknown
    }

    fn object(&mut self, scope: &mut Scope<'a>, object: &'a Object) -> Term {
        let mut members = Vec::new();
        for (key, value) in object {
            let key = match key {
                ObjectKey::Ident(name) => Some(name.to_string()),
                ObjectKey::Expression(key) => self.evaluate(scope, key).as_text().map(str::to_owned),
            };
            let known = self.trace.used_outputs.len();
            members.push((key.clone(), self.evaluate(scope, value.expr())));
            let used =
                self.trace.used_outputs[known..].iter().filter_map(|(_, output)| key.clone().zip(Some(output.clone())));
            self.trace.derived.extend(used);
        }
        self.map_of(members)
    }

    fn map_of(&mut self, members: Vec<(Option<String>, Term)>) -> Term {
        match members.iter().all(|(key, _)| key.is_some()) {
            true => Term::map(members.into_iter().map(|(key, value)| (key.unwrap_or_default(), value))),
            false => self.unknown_of(members.into_iter().map(|(_, value)| value)),
        }
    }

    /// A value that is made of these in a way that is not known. It may hold any path that they hold.
    pub fn unknown_of(&mut self, parts: impl IntoIterator<Item = Term>) -> Term {
        let parts = self.charged(Term::list(parts));
        let named = self.files.named_in(&[&self.unit_dir], &parts);
        let is_above =
            |path: &String| path.is_empty() || format!("{}/", self.unit_dir).starts_with(&format!("{path}/"));
        self.files.used.extend(named.into_iter().filter(|path| !is_above(path)));
        Term::Unknown
    }

    fn template(&mut self, scope: &mut Scope<'a>, template: &'a Template) -> Term {
        let mut part = |element: &'a Element| match element {
            Element::Literal(text) => text.as_str().into(),
            Element::Interpolation(inner) => {
                let value = self.evaluate(scope, &inner.expr);
                self.charged(value)
            }
            Element::Directive(directive) => match &**directive {
                Directive::If(it) => {
                    let condition = self.evaluate(scope, &it.if_expr.cond_expr);
                    let yes = self.template(scope, &it.if_expr.template);
                    let no = it.else_expr.as_ref().map_or("".into(), |other| self.template(scope, &other.template));
                    Term::choice(condition, yes, no)
                }
                Directive::For(it) => {
                    let parts = [
                        self.evaluate(scope, &it.for_expr.collection_expr),
                        self.template(scope, &it.for_expr.template),
                    ];
                    self.unknown_of(parts)
                }
            },
        };
        Term::joined(Vec::from_iter(template.iter().map(&mut part)))
    }

    fn binary(&mut self, scope: &mut Scope<'a>, operation: &'a BinaryOp) -> Term {
        let (left, right) = (self.evaluate(scope, &operation.lhs_expr), self.evaluate(scope, &operation.rhs_expr));
        let numbers = || Some((left.as_text()?.parse::<i32>().ok()?, right.as_text()?.parse::<i32>().ok()?));
        let sum = |sign: i64| numbers().map(|(one, other)| (i64::from(one) + sign * i64::from(other)).to_string());
        match operation.operator.value() {
            BinaryOperator::Eq => Term::equal(left, right),
            BinaryOperator::NotEq => not(Term::equal(left, right)),
            BinaryOperator::And => Term::choice(left, right, Term::Bool(false)),
            BinaryOperator::Or => Term::choice(left, Term::Bool(true), right),
            BinaryOperator::Plus => sum(1).map_or(Term::Unknown, Term::from),
            BinaryOperator::Minus => sum(-1).map_or(Term::Unknown, Term::from),
            _ => Term::Unknown,
        }
    }

    fn for_each(&mut self, scope: &mut Scope<'a>, it: &'a ForExpr) -> Term {
        let collection = self.evaluate(scope, &it.intro.collection_expr);
        let items: Vec<(Term, Term)> = match &collection {
            Term::List(items) => {
                items.iter().enumerate().map(|(at, item)| (at.to_string().into(), item.clone())).collect()
            }
            Term::Map(members) => members.iter().map(|(key, member)| (key.into(), member.clone())).collect(),
            _ => vec![(Term::Unknown, Term::Unknown)],
        };
        let mut is_known = matches!(collection, Term::List(_) | Term::Map(_)) && !it.grouping;
        let (outer, mut members) = (scope.names.len(), Vec::new());
        for (key, value) in items {
            if self.budget == 0 {
                break;
            }
            scope.names.extend(it.intro.key_var.iter().map(|name| (name.to_string(), key.clone())));
            scope.names.push((it.intro.value_var.to_string(), value));
            let is_kept = it.cond.as_ref().map_or(Some(true), |cond| self.evaluate(scope, &cond.expr).as_bool());
            is_known &= is_kept.is_some();
            if is_kept != Some(false) {
                let key = it.key_expr.as_ref().and_then(|key| self.evaluate(scope, key).as_text().map(str::to_owned));
                members.push((key, self.evaluate(scope, &it.value_expr)));
            }
            scope.names.truncate(outer);
        }
        match it.key_expr {
            _ if !is_known => self.unknown_of(members.into_iter().map(|(_, value)| value)),
            Some(_) => self.map_of(members),
            None => Term::list(members.into_iter().map(|(_, value)| value)),
        }
    }
}

fn not(value: Term) -> Term {
    Term::choice(value, Term::Bool(false), Term::Bool(true))
}
