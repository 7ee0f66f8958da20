//! Builds the sentences of findings. Any string that fills a gap is untrusted, and becomes code.

use crate::model::{Finding, FindingKind, Phrase, Prose};
use crate::plan::Secrets;

/// How many of a list a sentence names, and how many places a finding explains.
const NAMED: usize = 4;
const MOST_CASES: usize = 5;

/// Like `format!` with `{}` only. Backticks in the template mark code.
macro_rules! say {
    ($template:expr $(, $gap:expr)* $(,)?) => {
        $crate::findings::prose::fill($template, vec![$($crate::findings::prose::Gap::prose($gap)),*])
    };
}

pub trait Gap {
    fn prose(self) -> Prose;
}

impl Gap for Prose {
    fn prose(self) -> Prose {
        self
    }
}

impl Gap for usize {
    fn prose(self) -> Prose {
        Prose(vec![Phrase::Words(self.to_string())])
    }
}

impl Gap for String {
    fn prose(self) -> Prose {
        Prose(vec![Phrase::Code(self)])
    }
}

impl<T: AsRef<str> + ?Sized> Gap for &T {
    fn prose(self) -> Prose {
        self.as_ref().to_owned().prose()
    }
}

pub fn fill(template: &'static str, gaps: Vec<Prose>) -> Prose {
    debug_assert_eq!(template.matches("{}").count(), gaps.len(), "{template}");
    let mut gaps = gaps.into_iter();
    let mut phrases = Vec::new();
    for piece in template.split("{}") {
        let kinds = [Phrase::Words, Phrase::Code].into_iter().cycle();
        phrases.extend(kinds.zip(piece.split('`')).map(|(kind, text)| kind(text.to_owned())));
        phrases.extend(gaps.next().unwrap_or_default().0);
    }
    Prose(phrases)
}

/// "a", "a and b", "a, b, c, d and 7 more".
pub fn list(items: impl IntoIterator<Item = impl Gap>) -> Prose {
    let mut items = items.into_iter();
    let mut named: Vec<Prose> = items.by_ref().take(NAMED).map(Gap::prose).collect();
    let more = items.count();
    named.extend((more > 0).then(|| say!("{} more", more)));
    let last = named.pop().unwrap_or_default();
    match named.into_iter().reduce(|start, next| say!("{}, {}", start, next)) {
        Some(start) => say!("{} and {}", start, last),
        None => last,
    }
}

/// The words that agree with this many things.
pub fn agreeing(number: usize, one: &'static str, many: &'static str) -> Prose {
    say!(if number == 1 { one } else { many })
}

/// A finding with no fix yet. `None` without a case.
pub fn finding(kind: FindingKind, mut cases: impl ExactSizeIterator<Item = Prose>, advice: Prose) -> Option<Finding> {
    let mut shown: Vec<Prose> = cases.by_ref().take(MOST_CASES).collect();
    let more = cases.len();
    shown.extend((more > 0).then(|| say!("The same problem occurs in {} more {}.", more, agreeing(more, "place", "places"))));
    (!shown.is_empty()).then(|| Finding {
        kind,
        cases: shown,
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
