//! The functions of plain values that paths and backends are usually built with. Any other gives an unknown value.

use std::collections::BTreeMap;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use crate::model::Term;

/// `None` if the function or its result is not known.
pub(super) fn call(name: &str, arguments: &[Term]) -> Option<Term> {
    let text = |at: usize| arguments.get(at)?.as_text();
    let list = |at: usize| arguments.get(at)?.as_list();
    let number = |at: usize| text(at)?.parse::<usize>().ok();
    let first = arguments.first()?;
    Some(match name {
        "tomap" | "tolist" | "tostring" | "tobool" | "sensitive" | "nonsensitive" => first.clone(),
        "lower" => text(0)?.to_lowercase().into(),
        "upper" => text(0)?.to_uppercase().into(),
        "trimspace" => text(0)?.trim().into(),
        "chomp" => text(0)?.trim_end_matches(['\r', '\n']).into(),
        "trimprefix" => text(0)?.strip_prefix(text(1)?).or(text(0))?.into(),
        "trimsuffix" => text(0)?.strip_suffix(text(1)?).or(text(0))?.into(),
        "basename" => text(0)?.trim_end_matches('/').rsplit('/').next()?.into(),
        "dirname" => text(0)?.rsplit_once('/').map_or(".", |(dir, _)| dir).into(),
        "startswith" => Term::Bool(text(0)?.starts_with(text(1)?)),
        "endswith" => Term::Bool(text(0)?.ends_with(text(1)?)),
        "strcontains" => Term::Bool(text(0)?.contains(text(1)?)),
        "replace" => replace(text(0)?, text(1)?, text(2)?)?.into(),
        "regex" => captures(text(0)?, text(1)?)?,
        "split" => Term::list(text(1)?.split(text(0).filter(|it| !it.is_empty())?).map(Term::from)),
        "join" => Term::joined(Itertools::intersperse(list(1)?.iter().cloned(), first.clone())),
        "format" => format(text(0)?, &arguments[1..])?,
        "length" => list(0).map(<[Term]>::len).or(first.as_map().map(BTreeMap::len))?.to_string().into(),
        "element" => list(0)?.get(number(1)?.checked_rem(list(0)?.len())?)?.clone(),
        "slice" => Term::list(list(0)?.get(number(1)?..number(2)?)?.iter().cloned()),
        "reverse" => Term::list(list(0)?.iter().rev().cloned()),
        "concat" => Term::list(arguments.iter().map(Term::as_list).collect::<Option<Vec<_>>>()?.concat()),
        "keys" => Term::list(first.as_map()?.keys().map(Term::from)),
        "lookup" => first.as_map()?.get(text(1)?).or(arguments.get(2)).cloned().unwrap_or(Term::Failed),
        "merge" => {
            let maps =
                arguments.iter().filter(|it| **it != Term::Null).map(Term::as_map).collect::<Option<Vec<_>>>()?;
            Term::map(maps.into_iter().flat_map(Clone::clone))
        }
        "coalesce" => arguments.iter().filter(|it| **it != Term::Null).rev().fold(Term::Failed, |later, value| {
            let is_empty =
                if value.as_map().is_some() { Term::Bool(false) } else { Term::equal(value.clone(), "".into()) };
            Term::choice(is_empty, later, value.clone())
        }),
        "jsondecode" if first.as_map().is_some() => first.clone(),
        "jsondecode" => of_json(&serde_json::from_str(text(0)?).ok()?),
        "yamldecode" => of_json(&serde_saphyr::from_str(text(0)?).ok()?),
        _ => return None,
    })
}

fn of_json(value: &Value) -> Term {
    match value {
        Value::Null => Term::Null,
        Value::Bool(flag) => Term::Bool(*flag),
        // Parsers differ in how they write other numbers.
        Value::Number(number) => number.as_i64().map_or(Term::Unknown, |number| number.to_string().into()),
        Value::String(text) => text.into(),
        Value::Array(items) => Term::list(items.iter().map(of_json)),
        Value::Object(members) => Term::map(members.iter().map(|(key, member)| (key.clone(), of_json(member)))),
    }
}

/// Only on short texts, since the result can be as long as their product.
fn replace(text: &str, old: &str, new: &str) -> Option<String> {
    (text.len() * new.len() <= 1 << 20).then_some(())?;
    Some(match old.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        Some(pattern) => Regex::new(pattern).ok()?.replace_all(text, new).into_owned(),
        None => text.replace(old, new),
    })
}

fn captures(pattern: &str, text: &str) -> Option<Term> {
    let regex = Regex::new(pattern).ok()?;
    let found = regex.captures(text)?;
    let term = |part: Option<regex::Match>| part.map_or(Term::Null, |part| part.as_str().into());
    Some(match (regex.captures_len(), regex.capture_names().flatten().next()) {
        (1, _) => term(found.get(0)),
        (_, None) => Term::list(found.iter().skip(1).map(term)),
        _ => Term::map(regex.capture_names().flatten().map(|name| (name.to_owned(), term(found.name(name))))),
    })
}

fn format(format: &str, values: &[Term]) -> Option<Term> {
    let (mut pieces, mut values) = (format.split('%'), values.iter());
    let mut parts = vec![pieces.next()?.into()];
    for piece in pieces {
        parts.extend([values.next()?.clone(), piece.strip_prefix(['s', 'v', 'd'])?.into()]);
    }
    Some(Term::joined(parts))
}
