//! Reads one field of a JSON document, where a struct for each level would say no more than the field's path.

use std::collections::HashMap;

use serde::de::{DeserializeOwned, Error};
use serde_json::Value;
use serde_json::value::RawValue;

/// The value at a `path` such as `pull_request.number`. If a part of it is missing or null, only an `Option` will do.
pub fn field<T: DeserializeOwned>(mut json: &[u8], path: &'static str) -> serde_json::Result<T> {
    for name in path.split('.') {
        let object: HashMap<String, Option<&RawValue>> = serde_json::from_slice(json)?;
        match object.get(name).copied().flatten() {
            Some(value) => json = value.get().as_bytes(),
            None => return T::deserialize(Value::Null).map_err(|_| Error::missing_field(path)),
        }
    }
    serde_json::from_slice(json)
}

#[cfg(test)]
mod tests {
    use super::field;

    #[test]
    fn only_an_optional_field_may_be_missing() {
        let json = br#"{"pull": {"number": 7, "head": null}}"#;
        assert_eq!(field::<u64>(json, "pull.number").unwrap(), 7);
        for path in ["issue.number", "pull.head", "pull.head.sha"] {
            assert_eq!(field::<Option<u64>>(json, path).unwrap(), None);
            assert_eq!(field::<u64>(json, path).unwrap_err().to_string(), format!("missing field `{path}`"));
        }
        assert!(field::<Option<String>>(json, "pull.number").is_err());
        assert!(field::<Option<u64>>(b"null", "pull").is_err());
    }
}
