//! An engine's version, and the oldest that furrow works with.

use serde::{Deserialize, Serialize};

use crate::model::Engine;
use crate::plan::Diagnostic;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[display("{_0}.{_1}.{_2}")]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// The first `X.Y.Z` in a text, such as what `version -json` prints.
    pub fn find(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut numbers = word.split('.').map(|number| number.parse().ok());
            Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
        })
    }

    /// Why furrow does not plan with this version, if it is too old.
    pub fn refusal(self, engine: Engine) -> Option<Diagnostic> {
        // Terraform 1.4 brought `workspace select -or-create`, and 1.6 is OpenTofu's first release.
        let (name, oldest) = match engine {
            Engine::Terraform => ("Terraform", Self(1, 4, 0)),
            Engine::Tofu => ("OpenTofu", Self(1, 6, 0)),
        };
        let remedy =
            "The operator can install a newer one, or name one in `engines` for the project's `engine` to pick.";
        (self < oldest)
            .then(|| Diagnostic::error(format!("{name} {self} is too old: furrow needs {oldest} or newer"), remedy))
    }
}
