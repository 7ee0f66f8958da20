//! Matches the engine version that a project asks for with an entry of the server's `engines`.

use crate::model::{Engine, Engines};

/// Like [`Engines::pick`], but `1.5.7`, `v1.5.7` and `terraform-1.5.7` all match each other. A name that includes
/// the kind, such as `tofu-1.5.7`, matches only an engine of that kind.
pub fn find_engine(engines: &Engines, name: Option<&str>) -> Option<(Engine, Option<String>)> {
    engines.pick(name).or_else(|| {
        let name = name?.trim().to_lowercase();
        let (kind, version) = kind_and_version(&name)?;
        let is_match = |(key, engine): &(&String, &Engine)| {
            kind_and_version(key).is_some_and(|(_, own)| own == version) && kind.is_none_or(|kind| kind == **engine)
        };
        let default_kind = engines.pick(None).map(|(engine, _)| engine);
        let (key, engine) =
            engines.named.iter().filter(is_match).min_by_key(|(_, engine)| Some(**engine) != default_kind)?;
        Some((*engine, Some(key.clone())))
    })
}

fn kind_and_version(name: &str) -> Option<(Option<Engine>, &str)> {
    let (word, version) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    let kind = match word.trim_end_matches(['v', '-', '_', ' ', '@']) {
        "" => None,
        "tofu" | "opentofu" => Some(Engine::Tofu),
        "terraform" | "tf" => Some(Engine::Terraform),
        _ => return None,
    };
    Some((kind, version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_found_under_any_of_its_names() {
        let named =
            [("1.5.7", Engine::Terraform), ("terraform-1.8.0", Engine::Terraform), ("tofu_v1.8.0", Engine::Tofu)];
        let engines = Engines { default: "tofu".into(), named: named.map(|(key, kind)| (key.to_owned(), kind)).into() };
        for (asked, found) in [
            ("v1.5.7", Some("1.5.7")),
            ("Terraform-1.5.7", Some("1.5.7")),
            ("tofu-1.5.7", None),
            ("1.8.0", Some("tofu_v1.8.0")),
            ("terraform 1.8.0", Some("terraform-1.8.0")),
            ("1.5", None),
        ] {
            assert_eq!(find_engine(&engines, Some(asked)).and_then(|(_, key)| key).as_deref(), found, "{asked}");
        }
    }
}
