//! Reads the literals of a `backend` block, a backend settings file or a `terraform_remote_state` block.

use std::collections::{BTreeMap, BTreeSet};

use hcl_edit::expr::{Expression, Object, ObjectKey};
use hcl_edit::structure::{Block, Body};
use hcl_edit::template::Element;
use serde_json::Value;

use crate::model::{Backend, DEFAULT_WORKSPACE, RemoteState, WORKSPACE_PLACEHOLDER};

/// `None` is a value that is not a literal.
pub(super) type Settings = BTreeMap<String, Option<String>>;

/// `None` unless it is a `backend` or a `cloud` block.
pub(super) fn backend(block: &Block) -> Option<Backend> {
    let kind = match block.ident.as_str() {
        "backend" => block.labels.first()?.as_str(),
        "cloud" => "cloud",
        _ => return None,
    };
    let mut settings = attributes(&block.body);
    for inner in block.body.blocks() {
        let nested = attributes(&inner.body).into_iter();
        settings.extend(nested.map(|(key, value)| (format!("{}.{key}", inner.ident.as_str()), value)));
    }
    Some(Backend { kind: kind.to_owned(), settings })
}

/// In a `.tf.json` file, every string is a template.
pub(super) fn json_backend(kind: &str, body: &Value) -> Backend {
    let mut backend = Backend::from_json(kind, body);
    backend.settings.values_mut().for_each(|value| _ = value.take_if(|text| text.contains("${")));
    backend
}

pub(super) fn attributes(body: &Body) -> Settings {
    flattened(body.attributes().map(|attribute| (attribute.key.as_str(), &attribute.value)), literal)
}

/// `None` if only the engine can tell whether it is read, or with which backend.
pub(super) fn remote_state(body: &Body) -> Option<RemoteState> {
    let value = |key: &str| body.get_attribute(key).map(|attribute| &attribute.value);
    if value("count").or(value("for_each")).is_some() || body.has_blocks("lifecycle") {
        return None;
    }
    let config = value("config").map_or(Some(Vec::new()), |config| members(config.as_object()?))?;
    Some(RemoteState {
        backend: Backend {
            kind: literal(value("backend")?)?,
            settings: flattened(config.into_iter(), with_placeholders),
        },
        workspace: value("workspace").map_or(Some(DEFAULT_WORKSPACE.into()), with_placeholders)?,
    })
}

/// The outputs that a file takes from remote states. `None` if it uses one as a whole, and so may take any.
pub(super) fn remote_outputs(text: &str) -> Option<BTreeSet<String>> {
    let is_in_a_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let output = |rest: &str| {
        let rest = rest.trim_start_matches(is_in_a_name);
        let rest = if rest.starts_with('[') { rest.split_once(']')?.1 } else { rest };
        let name = rest.strip_prefix(".outputs.")?.split(|c| !is_in_a_name(c)).next();
        name.filter(|name| !name.is_empty()).map(str::to_owned)
    };
    text.split("data.terraform_remote_state.").skip(1).map(output).collect()
}

/// An object's members become settings of their own, as in `endpoints.s3`.
fn flattened<'a>(
    pairs: impl Iterator<Item = (&'a str, &'a Expression)>,
    text: fn(&Expression) -> Option<String>,
) -> Settings {
    let mut settings = Settings::new();
    for (key, value) in pairs.filter(|(_, value)| !value.is_null()) {
        match value.as_object().and_then(members) {
            Some(inner) => {
                settings.extend(inner.into_iter().map(|(name, value)| (format!("{key}.{name}"), text(value))))
            }
            None => _ = settings.insert(key.to_owned(), text(value)),
        }
    }
    settings
}

fn members(object: &Object) -> Option<Vec<(&str, &Expression)>> {
    object.iter().map(|(key, value)| Some((name_of(key)?, value.expr()))).collect()
}

fn name_of(key: &ObjectKey) -> Option<&str> {
    match key {
        ObjectKey::Ident(name) => Some(name.as_str()),
        ObjectKey::Expression(name) => name.as_str(),
    }
}

fn literal(expression: &Expression) -> Option<String> {
    match expression {
        Expression::String(text) => Some(text.to_string()),
        Expression::Bool(flag) => Some(flag.value().to_string()),
        Expression::Number(number) => Some(number.value().to_string()),
        Expression::Array(items) => Some(items.iter().map(literal).collect::<Option<Vec<_>>>()?.join(",")),
        _ => None,
    }
}

/// A literal, in which the two values that furrow itself chooses may appear.
fn with_placeholders(expression: &Expression) -> Option<String> {
    let piece = |element: &Element| match element {
        Element::Literal(text) => Some(text.to_string()),
        Element::Interpolation(inner) => with_placeholders(&inner.expr),
        Element::Directive(_) => None,
    };
    match expression {
        Expression::StringTemplate(template) => template.iter().map(piece).collect(),
        Expression::Traversal(_) => match expression.to_string().trim() {
            "terraform.workspace" | "tofu.workspace" => Some(WORKSPACE_PLACEHOLDER.into()),
            "var.furrow_pr" => Some("{pr}".into()),
            _ => None,
        },
        other => literal(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_state_is_read_as_far_as_it_is_written_out() {
        for (text, expected) in [
            (r#"config = { key = "a", endpoints = { s3 = "e" } }"#, Some("default endpoints.s3=e key=a")),
            (r#"config = { "key" = "${var.stage}/a", role = null }"#, Some("default key=?")),
            (
                "workspace = terraform.workspace # own\nconfig = { key = \"pr-${var.furrow_pr}\" }",
                Some("{terraform.workspace} key=pr-{pr}"),
            ),
            ("config = local.network", None),
            ("workspace = var.stage", None),
            ("count = 0", None),
        ] {
            let body = hcl_edit::parser::parse_body(&format!("backend = \"s3\"\n{text}\n")).unwrap();
            let shown = remote_state(&body).map(|read| {
                let settings = read.backend.settings.iter();
                settings.fold(read.workspace, |all, (key, value)| {
                    format!("{all} {key}={}", value.as_deref().unwrap_or("?"))
                })
            });
            assert_eq!(shown.as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_use_of_a_whole_remote_state_may_take_any_output() {
        for (uses, expected) in [
            ("net.outputs.vpc_id}", Some("vpc_id")),
            ("net[\"eu\"].outputs.subnets[0]", Some("subnets")),
            ("net.outputs", None),
            ("net.outputs[var.name]", None),
            ("net :", None),
        ] {
            let found = remote_outputs(&format!("data.terraform_remote_state.{uses}"));
            assert_eq!(found, expected.map(|name| [name.to_owned()].into()), "{uses}");
        }
    }
}
