//! An engine's version, and constraints on it as `required_version` writes them.

use derive_more::Display;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display("{_0}.{_1}.{_2}")]
pub struct Version(pub u32, pub u32, pub u32);

/// Such as `>= 1.5, < 1.8`. It holds only operators and numbers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(transparent)]
pub struct Constraint(String);

const LONGEST_CONSTRAINT: usize = 200;
const OPERATORS: [&str; 8] = [">=", "<=", "!=", "~>", ">", "<", "=", ""];

impl Version {
    /// The first `X.Y.Z` in a text, such as what `version -json` prints.
    pub fn find(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut numbers = word.split('.').map(|number| number.parse().ok());
            Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
        })
    }

    /// A text that is exactly `X.Y.Z`, and so no prerelease.
    pub fn of_release(text: &str) -> Option<Self> {
        Self::find(text).filter(|version| version.to_string() == text)
    }
}

impl Constraint {
    pub fn parse(text: &str) -> Option<Self> {
        let clauses: Option<Vec<_>> = text.split(',').map(clause).collect();
        let written = |(operator, numbers): (&str, Vec<u32>)| {
            let numbers = Vec::from_iter(numbers.iter().map(u32::to_string)).join(".");
            format!("{operator} {numbers}").trim_start().to_owned()
        };
        (text.len() <= LONGEST_CONSTRAINT).then_some(Self(Vec::from_iter(clauses?.into_iter().map(written)).join(", ")))
    }

    /// As a version manager reads it: `1.5` is any 1.5.x.
    pub fn of_name(text: &str) -> Option<Self> {
        match clause(text) {
            Some(("", numbers)) if numbers.len() < 3 => Self::parse(&format!("~> {}.0", text.trim())),
            // A prerelease is not the release of the same number.
            Some(("" | "=", _)) if text.contains('-') => None,
            _ => Self::parse(text),
        }
    }

    pub fn exactly(version: Version) -> Self {
        Self(version.to_string())
    }

    /// `None` if there are none.
    pub fn all<'a>(constraints: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let distinct = std::collections::BTreeSet::from_iter(constraints.into_iter().map(|it| it.0.as_str()));
        (!distinct.is_empty()).then(|| Self(Vec::from_iter(distinct).join(", ")))
    }

    pub fn allows(&self, version: Version) -> bool {
        self.clauses().all(|(operator, numbers)| {
            let named = padded(&numbers);
            match operator {
                ">=" => version >= named,
                "<=" => version <= named,
                "!=" => version != named,
                ">" => version > named,
                "<" => version < named,
                "~>" => version >= named && [version.0, version.1].starts_with(&numbers[..numbers.len() - 1]),
                _ => version == named,
            }
        })
    }

    /// The one version that it allows, if it names one.
    pub fn exact(&self) -> Option<Version> {
        let (_, numbers) = self.clauses().find(|(operator, _)| matches!(*operator, "" | "="))?;
        Some(padded(&numbers)).filter(|version| self.allows(*version))
    }

    /// The oldest version from `oldest` on that it allows, whether or not that was released.
    pub fn lowest_from(&self, oldest: Version) -> Option<Version> {
        let named = self.clauses().map(|(_, numbers)| padded(&numbers));
        let edges = named.flat_map(|edge| [edge, Version(edge.0, edge.1, edge.2.saturating_add(1))]);
        edges.chain([oldest]).filter(|version| *version >= oldest && self.allows(*version)).min()
    }

    fn clauses(&self) -> impl Iterator<Item = (&'static str, Vec<u32>)> {
        self.0.split(',').filter_map(clause)
    }
}

/// A prerelease's suffix is dropped.
fn clause(text: &str) -> Option<(&'static str, Vec<u32>)> {
    let (operator, rest) = OPERATORS.into_iter().find_map(|it| Some((it, text.trim().strip_prefix(it)?)))?;
    let numbers = rest.trim().trim_start_matches(['v', 'V']).split('-').next()?.split('.');
    let numbers: Vec<u32> = numbers.map(|number| number.parse().ok()).collect::<Option<_>>()?;
    (numbers.len() <= 3).then_some((operator, numbers))
}

fn padded(numbers: &[u32]) -> Version {
    let part = |index: usize| numbers.get(index).copied().unwrap_or(0);
    Version(part(0), part(1), part(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constraint_allows_what_the_engine_allows() {
        let versions = ["1.4.9", "1.5.0", "1.5.7", "1.6.0", "1.10.2", "2.0.0"];
        for (text, allowed) in [
            ("1.5", "1.5.0"),
            ("= v1.5.7", "1.5.7"),
            ("~> 1.5.0", "1.5.0 1.5.7"),
            ("~>1.5", "1.5.0 1.5.7 1.6.0 1.10.2"),
            ("~> 1", "1.4.9 1.5.0 1.5.7 1.6.0 1.10.2 2.0.0"),
            (">=1.5.0-beta1,<2, != 1.5.7", "1.5.0 1.6.0 1.10.2"),
            ("> 1.5.0, <= 1.6", "1.5.7 1.6.0"),
        ] {
            let constraint = Constraint::parse(text).unwrap();
            let found = versions.into_iter().filter(|it| constraint.allows(Version::find(it).unwrap()));
            assert_eq!(Vec::from_iter(found).join(" "), allowed, "{text}");
        }
    }

    #[test]
    fn a_name_is_a_version_and_nothing_else() {
        for (text, read) in [
            ("v1.5.7", Some("1.5.7")),
            ("1.5", Some("~> 1.5.0")),
            ("1", Some("~> 1.0")),
            (">= 1.9", Some(">= 1.9")),
            ("1.10.0-rc1", None),
            ("1.5.7/../../x", None),
            ("https://example.com/1.5.7", None),
            ("", None),
        ] {
            assert_eq!(Constraint::of_name(text).map(|it| it.0).as_deref(), read, "{text}");
        }
    }
}
