//! A change's values, kept as JSON text. Parsed, those of a large plan would take ten times the memory.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::Value;
use super::value::marks_anything;

/// The two sides of a change. A part that is sensitive on one side is sensitive on both.
#[derive(Clone, Debug, Default)]
pub struct Values<'a> {
    pub before: Value<'a>,
    pub after: Value<'a>,
}

/// One side of a change, as plan JSON has it.
#[derive(Default)]
pub struct RawSide<'a> {
    pub value: Option<&'a RawValue>,
    pub unknown: Option<&'a RawValue>,
    pub sensitive: Option<&'a RawValue>,
}

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct RawValues {
    /// The three parts of the side before, and then those of the side after. A mask that marks nothing is empty.
    text: Arc<str>,
    /// Where each part ends. A plan's size is limited, so 32 bits are enough.
    ends: [u32; 6],
}

impl RawValues {
    pub fn new(before: RawSide, after: RawSide) -> Self {
        let parts = [before, after].map(|RawSide { value, unknown, sensitive }| {
            let [unknown, sensitive] = [unknown, sensitive].map(|mask| mask.filter(|mask| marks_anything(mask)));
            [value, unknown, sensitive].map(|part| part.map_or("", RawValue::get))
        });
        let (parts, mut end) = (parts.as_flattened(), 0);
        let ends = std::array::from_fn(|at| {
            end += parts[at].len() as u32;
            end
        });
        Self { text: parts.concat().into(), ends }
    }

    fn part(&self, at: usize) -> Option<&str> {
        let start = at.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        Some(&self.text[start as usize..self.ends[at] as usize]).filter(|part| !part.is_empty())
    }

    pub fn after(&self) -> Option<&str> {
        self.part(3)
    }

    pub fn parse(&self, type_name: &str, is_wholly_sensitive: bool) -> serde_json::Result<Values<'_>> {
        let side = |first| Value::masked(self.part(first), self.part(first + 1), self.part(first + 2));
        let (mut before, mut after) = (side(0)?, side(3)?);
        let has_sensitive_mask = self.part(2).or(self.part(5)).is_some();
        let is_marked = has_sensitive_mask && (before.has_sensitive() || after.has_sensitive());
        if is_marked {
            before.hide_like(&after);
            after.hide_like(&before);
            if type_name == "terraform_data" {
                hide_copied_output(&mut before);
                hide_copied_output(&mut after);
            }
        } else if is_wholly_sensitive {
            before.hide(true);
            after.hide(true);
        }
        Ok(Values { before, after })
    }
}

/// `terraform_data` copies `input` to `output` without the sensitive marks, so they are copied here.
fn hide_copied_output(resource: &mut Value) {
    let input = resource.get("input").clone();
    if let Value::Object(attributes) = resource
        && let Some(output) = attributes.get_mut("output")
        && *output != Value::Unknown
    {
        output.hide_like(&input);
    }
}
