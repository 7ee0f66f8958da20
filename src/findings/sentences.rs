//! Builds the sentences of findings. A string that fills a `{}` is untrusted, and is shown as code.

use itertools::Itertools;

use crate::model::{Finding, FindingKind, Phrase, Prose};
use crate::plan::Secrets;

/// How many items a sentence lists, and how many places a finding explains.
const NAMED: usize = 4;
const MOST_CASES: usize = 5;

/// Like `format!` with `{}` only. Backticks in the template mark code.
macro_rules! say {
    ($template:expr $(, $value:expr)* $(,)?) => {
        $crate::findings::sentences::fill($template, vec![$($value.into()),*])
    };
}

impl From<usize> for Prose {
    fn from(number: usize) -> Self {
        Self(vec![Phrase::Words(number.to_string())])
    }
}

impl From<String> for Prose {
    fn from(untrusted: String) -> Self {
        Self(vec![Phrase::Code(untrusted)])
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Prose {
    fn from(untrusted: &T) -> Self {
        untrusted.as_ref().to_owned().into()
    }
}

pub fn fill(template: &'static str, values: Vec<Prose>) -> Prose {
    debug_assert_eq!(template.matches("{}").count(), values.len(), "{template}");
    let mut values = values.into_iter();
    let mut phrases = Vec::new();
    for piece in template.split("{}") {
        let kinds = [Phrase::Words, Phrase::Code].into_iter().cycle();
        phrases.extend(kinds.zip(piece.split('`')).map(|(kind, text)| kind(text.to_owned())));
        phrases.extend(values.next().unwrap_or_default().0);
    }
    Prose(phrases)
}

/// "a", "a and b", "a, b, c, d and 7 more".
pub fn list(items: impl IntoIterator<Item = impl Into<Prose>>) -> Prose {
    let mut items = items.into_iter();
    let mut named: Vec<Prose> = items.by_ref().take(NAMED).map(Into::into).collect();
    // Counting would build each item.
    let more = items.try_len().unwrap_or_else(|_| items.count());
    named.extend((more > 0).then(|| say!("{} more", more)));
    let last = named.pop().unwrap_or_default();
    match named.into_iter().reduce(|start, next| say!("{}, {}", start, next)) {
        Some(start) => say!("{} and {}", start, last),
        None => last,
    }
}

/// Picks the singular or the plural wording.
pub fn plural(number: usize, one: &'static str, many: &'static str) -> Prose {
    say!(if number == 1 { one } else { many })
}

/// A finding with no fix yet. `None` if there are no cases.
pub fn finding(kind: FindingKind, mut cases: impl ExactSizeIterator<Item = Prose>, advice: Prose) -> Option<Finding> {
    let mut shown: Vec<Prose> = cases.by_ref().take(MOST_CASES).collect();
    let more = cases.len();
    shown.extend(
        (more > 0).then(|| say!("The same problem occurs in {} more {}.", more, plural(more, "place", "places"))),
    );
    (!shown.is_empty()).then(|| Finding {
        kind,
        cases: shown,
        places: Vec::new(),
        advice,
        alternative: None,
        commands: Vec::new(),
        fix: None,
    })
}

pub fn redact(finding: &mut Finding, secrets: &Secrets) {
    let Finding { cases, advice, alternative, commands, fix, .. } = finding;
    let (summary, patch) = fix.as_mut().map(|fix| (&mut fix.summary, &mut fix.patch)).unzip();
    let phrases = cases.iter_mut().chain([advice]).chain(alternative).chain(summary).flat_map(|prose| &mut prose.0);
    let codes = phrases.filter_map(|phrase| match phrase {
        Phrase::Code(text) => Some(text),
        Phrase::Words(_) => None,
    });
    codes.chain(commands).chain(patch).for_each(|text| *text = secrets.redact_by_line(text));
}
