//! The secrets that earlier runs on one state revealed. They are stored so that copies stay hidden in later reports.
//!
//! Anyone who can plan can mark any value as sensitive, which must not garble other people's reports. So a common word
//! is hidden only in the subject that marked it, and the secrets of deployed infrastructure are dropped last.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Secrets, words};

/// The size limit for one state, counting every spelling.
const MOST_BYTES: usize = 1 << 20;
/// The bytes that an entry takes in addition to its text.
const OVERHEAD: usize = 64;
/// A secret is forgotten once plans have not contained it for this many days.
const RETENTION_DAYS: i64 = 90;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredSecrets(Vec<Entry>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    text: String,
    /// The one subject in which it is hidden. `None` is the whole repository.
    only_in: Option<String>,
    is_deployed: bool,
    day: i64,
}

/// The run in which some secrets were seen.
pub struct Origin {
    pub subject: String,
    /// The run applied a standing environment, or planned one from its branch.
    pub is_deployed: bool,
    /// The run made a plan, and so saw every secret that the state still has.
    pub is_whole: bool,
    /// Days since 1970.
    pub day: i64,
    /// How long an apply's plan is kept, which may hold a copy of a deployed secret.
    pub history_days: i64,
}

impl StoredSecrets {
    pub fn with(&self, shown: &Secrets, origin: &Origin) -> Self {
        let Origin { subject, is_deployed, is_whole, day, history_days } = origin;
        let last_day = |entry: &Entry| entry.day + RETENTION_DAYS + if entry.is_deployed { *history_days } else { 0 };
        let current = self.0.iter().filter(|entry| !is_whole || last_day(entry) >= *day);
        let mut known: BTreeMap<_, _> = current
            .map(|entry| ((entry.text.clone(), entry.only_in.clone()), (entry.is_deployed, entry.day)))
            .collect();
        for spelling in shown.spellings.iter() {
            let text = String::from_utf8_lossy(spelling).into_owned();
            let is_deployed = *is_deployed || known.get(&(text.clone(), None)).is_some_and(|(deployed, _)| *deployed);
            let is_word = words::is_common(&text) || (!is_deployed && words::is_prose(&text));
            known.insert((text, is_word.then(|| subject.clone())), (is_deployed && !is_word, *day));
        }
        let mut entries: Vec<_> = known
            .into_iter()
            .map(|((text, only_in), (is_deployed, day))| Entry { text, only_in, is_deployed, day })
            .collect();
        // Long entries are dropped first, since their lines and fields are entries too.
        entries.sort_by_key(|entry| (Reverse((entry.is_deployed, entry.day)), entry.text.len()));
        let mut size = 0;
        entries.retain(|entry| {
            let fits = size + entry.text.len() + OVERHEAD <= MOST_BYTES;
            size += if fits { entry.text.len() + OVERHEAD } else { 0 };
            fits
        });
        Self(entries)
    }

    /// What is hidden in any subject at all.
    pub fn hidden_anywhere(all: Vec<Self>) -> Secrets {
        Secrets::of_spellings(all.into_iter().flat_map(|it| it.0).map(|entry| entry.text.into_bytes()).collect())
    }

    /// What to hide in a subject's reports, or without one, what to hide in the whole repository.
    pub fn hidden_in(all: Vec<Self>, subject: Option<&str>) -> Secrets {
        let entries = all.into_iter().flat_map(|remembered| remembered.0);
        let hidden = entries.filter(|entry| entry.only_in.is_none() || entry.only_in.as_deref() == subject);
        Secrets::of_spellings(hidden.map(|entry| entry.text.into_bytes()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(is_deployed: bool, day: i64) -> Origin {
        Origin { subject: "marks".into(), is_deployed, is_whole: true, day, history_days: 0 }
    }

    fn hides(remembered: &StoredSecrets, subject: &str, text: &str) -> bool {
        StoredSecrets::hidden_in(vec![remembered.clone()], Some(subject)).redact(text) != text
    }

    #[test]
    fn a_deployed_secret_outlasts_the_applies_that_may_have_copied_it() {
        let old = StoredSecrets::default().with(&Secrets::new(["hunter2".to_owned()]), &origin(true, 0));
        let later = |day| old.with(&Secrets::default(), &Origin { history_days: 365, ..origin(true, day) });
        assert_eq!([455, 456].map(|day| hides(&later(day), "copies", "hunter2")), [true, false]);
    }

    #[test]
    fn a_word_is_hidden_from_others_only_if_it_is_uncommon_and_deployed() {
        for (text, if_planned, if_deployed) in [
            ("hunter2", true, true),
            ("123456", true, true),
            ("correct-horse-battery", true, true),
            ("supersecret", true, true),
            ("swordfish", false, true),
            ("Nothing was applied.", false, true),
            ("production", false, false),
            ("password", false, false),
            ("terraform_data", false, false),
            ("will be destroyed", false, false),
            ("eu-west-1", false, false),
            ("0.0.0.0/0", false, false),
        ] {
            for (is_deployed, expected) in [(false, if_planned), (true, if_deployed)] {
                let remembered = StoredSecrets::default().with(&Secrets::new([text.into()]), &origin(is_deployed, 0));
                assert_eq!(hides(&remembered, "other", text), expected, "{text}, deployed: {is_deployed}");
                assert!(hides(&remembered, "marks", text), "{text}");
            }
        }
    }

    #[test]
    fn a_flood_of_marks_is_bounded_and_leaves_what_is_deployed() {
        let real = "a-real-secret-that-is-longer-than-the-rest";
        let deployed = StoredSecrets::default().with(&Secrets::new([real.into()]), &origin(true, 0));
        let flood = Secrets::new((0..30_000).map(|number| format!("flood-{number:06}")));
        let after = deployed.with(&flood, &origin(false, 1));
        assert!(hides(&after, "other", real));
        assert!(after.0.len() <= MOST_BYTES / OVERHEAD);
    }

    #[test]
    fn only_a_whole_plan_lets_an_old_secret_go() {
        let old = StoredSecrets::default().with(&Secrets::new(["hunter2".into()]), &origin(true, 0));
        let later = |day, is_whole| old.with(&Secrets::default(), &Origin { is_whole, ..origin(false, day) });
        let kept = [later(90, true), later(91, false), later(91, true)].map(|after| hides(&after, "other", "hunter2"));
        assert_eq!(kept, [true, true, false]);
    }
}
