//! Reads as much of a `.tf.json` file as findings ask about. It has no spans, and is never edited.

use serde_json::Value as Json;

use super::{Attribute, Block, Expr, ExprKind};

pub fn body(text: &str) -> Block {
    let file: Json = serde_json::from_str(text).unwrap_or_default();
    let blocks = members(&file).flat_map(|(kind, content)| {
        let labels = match kind.as_str() {
            "resource" | "data" => 2,
            "module" | "provider" | "variable" | "output" => 1,
            _ => 0,
        };
        blocks(kind, Vec::new(), labels, content)
    });
    Block { blocks: blocks.collect(), ..Block::default() }
}

/// The JSON syntax allows a list of objects wherever it allows one object.
fn objects(value: &Json) -> &[Json] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn members(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    objects(value).iter().filter_map(Json::as_object).flatten()
}

fn blocks(kind: &str, labels: Vec<String>, missing_labels: usize, content: &Json) -> Vec<Block> {
    if missing_labels > 0 {
        let labelled = |label: &String| [labels.as_slice(), std::slice::from_ref(label)].concat();
        return members(content)
            .flat_map(|(label, inner)| blocks(kind, labelled(label), missing_labels - 1, inner))
            .collect();
    }
    let block = |body: &Json| Block {
        kind: kind.to_owned(),
        labels: labels.clone(),
        attributes: members(body).map(|(name, value)| attribute(name, value)).collect(),
        blocks: [("lifecycle", 0), ("provisioner", 1)]
            .into_iter()
            .filter_map(|(kind, labels)| Some(blocks(kind, Vec::new(), labels, body.get(kind)?)))
            .flatten()
            .collect(),
        ..Block::default()
    };
    objects(content).iter().map(block).collect()
}

fn attribute(name: &str, value: &Json) -> Attribute {
    let kind = match value {
        Json::Bool(flag) => ExprKind::Bool(*flag),
        Json::String(text) => ExprKind::Text(text.clone()),
        _ => ExprKind::Other(Vec::new()),
    };
    Attribute { name: name.to_owned(), span: 0..0, value: Expr { span: 0..0, kind } }
}
