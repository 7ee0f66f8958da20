//! Holds JSON to the OpenAPI description, more strictly than JSON Schema does: no field may be left out of it.

use serde_json::Value;

/// The keywords that are checked, and those that say nothing about validity.
const KNOWN: [&str; 10] =
    ["$ref", "anyOf", "type", "enum", "properties", "required", "items", "description", "format", "minimum"];

#[track_caller]
pub fn holds(description: &Value, schema: &Value, value: &Value) {
    assert!(schema.is_object(), "nothing describes {value}");
    check(description, schema, value).unwrap_or_else(|fault| panic!("{fault}\nin {value}"));
}

fn check(description: &Value, schema: &Value, value: &Value) -> Result<(), String> {
    let unknown = schema.as_object().unwrap().keys().find(|key| !KNOWN.contains(&key.as_str()));
    assert_eq!(unknown, None, "this test does not know all of {schema}");
    if let Some(reference) = schema["$ref"].as_str() {
        return check(description, description.pointer(&reference[1..]).unwrap(), value);
    }
    let is_among = |key: &str, test: &dyn Fn(&Value) -> bool| match &schema[key] {
        Value::Null => true,
        Value::Array(choices) => choices.iter().any(test),
        only => test(only),
    };
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_u64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let fits = is_among("type", &|own| own == kind)
        && is_among("enum", &|own| own == value)
        && is_among("anyOf", &|own| check(description, own, value).is_ok())
        && (schema["format"] != "date-time" || value.as_str().is_none_or(|at| at.parse::<jiff::Timestamp>().is_ok()))
        && schema["required"].as_array().into_iter().flatten().all(|key| value.get(key.as_str().unwrap()).is_some());
    if !fits {
        return Err(format!("{value} does not fit {schema}"));
    }
    match value {
        Value::Array(items) if schema["type"] == "array" => {
            items.iter().try_for_each(|item| check(description, &schema["items"], item))
        }
        Value::Object(fields) if schema["type"] == "object" => fields.iter().try_for_each(|(key, field)| {
            check(description, schema["properties"].get(key).ok_or(format!("{key} is not described"))?, field)
        }),
        _ => Ok(()),
    }
}
