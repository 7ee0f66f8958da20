//! Redacts secrets by searching for their values, so that an unmarked copy is hidden too.

mod configured;
mod heads;
mod marked;
mod names;
mod parts;
mod remembered;
mod tokens;
mod words;

use std::collections::BTreeSet;
use std::ops::{Bound, Range};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use self::heads::Heads;
pub(super) use self::marked::MarkedTexts;
pub use self::names::is_credential;
pub use self::parts::{named_credentials, url_passwords};
pub use self::remembered::{Origin, StoredSecrets};
pub use self::tokens::identity_tokens;
use super::{Value, escape_templates};

/// The text that replaces a secret.
pub const HIDDEN: &str = "(sensitive value)";

/// Below this length, hiding every copy of a sensitive value would blank out ordinary words.
pub const SHORTEST_COPY: usize = 6;

/// The same limit for secrets from the server's configuration. It is lower, because an operator named them.
const SHORTEST_CONFIGURED: usize = 4;

/// A set of texts that must not be shown, besides furrow's identity tokens. Cheap to clone.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Secrets {{ .. }}")]
pub struct Secrets {
    /// Each secret in every *spelling*: as it is, and escaped for JSON, Go or HCL.
    spellings: Arc<BTreeSet<Vec<u8>>>,
    /// Made by the first search.
    heads: OnceLock<Arc<Heads>>,
}

impl Secrets {
    fn of_spellings(spellings: BTreeSet<Vec<u8>>) -> Self {
        Self { spellings: Arc::new(spellings), heads: OnceLock::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    /// Adds a text that the source marks as sensitive.
    pub fn add_sensitive(&mut self, text: &str) {
        self.add_text(text, SHORTEST_COPY);
    }

    /// Adds a sensitive value in its JSON form: every string and number in it.
    pub fn add_json(&mut self, json: &str) {
        match serde_json::from_str(json).and_then(Value::parse) {
            Ok(value) => self.add(&value),
            Err(_) => self.add_text(json, SHORTEST_COPY),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.spellings.is_empty() {
            self.clone_from(other);
        } else if !Arc::ptr_eq(&self.spellings, &other.spellings) && !other.spellings.is_subset(&self.spellings) {
            self.spellings_mut().extend(other.spellings.iter().cloned());
        }
    }

    pub fn without(&self, other: &Self) -> Self {
        if self.spellings.is_disjoint(&other.spellings) {
            return self.clone();
        }
        Self::of_spellings(self.spellings.difference(&other.spellings).cloned().collect())
    }

    /// Without those that hold an identity token, which is never stored.
    pub fn without_tokens(&self) -> Self {
        Self::of_spellings(self.spellings.iter().filter(|bytes| identity_tokens(bytes).is_empty()).cloned().collect())
    }

    /// The secrets that occur in a text, only in the spellings that occur.
    pub fn found_in(&self, text: &str) -> Self {
        let mut found = BTreeSet::new();
        for start in self.candidates(text) {
            let mut rest = &text.as_bytes()[start..];
            while let Some(length) = self.longest_prefix_of(rest) {
                found.insert(&rest[..length]);
                rest = &rest[..length - 1];
            }
        }
        Self::of_spellings(found.into_iter().map(<[u8]>::to_vec).collect())
    }

    /// The secrets that occur in a JSON text, in all their spellings.
    pub fn found_in_json(&self, json: &str) -> Self {
        let mut found = Self::default();
        for spelling in self.found_in(json).spellings.iter().map(|bytes| String::from_utf8_lossy(bytes)) {
            let meant = serde_json::from_str(&format!("\"{spelling}\"")).unwrap_or_else(|_| spelling.into_owned());
            found.add_spellings(&meant, SHORTEST_CONFIGURED);
        }
        found
    }

    /// Replaces each secret. Secrets that overlap or touch are hidden as one.
    pub fn redact(&self, text: &str) -> String {
        self.replace(text, |_| HIDDEN.to_owned())
    }

    /// Like [`Self::redact`], but each line of the result stands for the same line of the text.
    pub fn redact_by_line(&self, text: &str) -> String {
        self.replace(text, |secret| secret.split('\n').map(|line| if line.is_empty() { "" } else { HIDDEN }).join("\n"))
    }

    /// Adds the parts of a value that are under a key such as `password`.
    pub(super) fn add_credentials(&mut self, value: &Value) {
        match value {
            Value::Object(members) => members.iter().for_each(|(key, member)| match names::is_credential(key) {
                true => self.add(member),
                false => self.add_credentials(member),
            }),
            _ => value.children().for_each(|child| self.add_credentials(child)),
        }
    }

    /// Adds every string and number in a value. Keys stay visible: they are words like `password`.
    pub(super) fn add(&mut self, value: &Value) {
        each_text(value, &mut |text| self.add_text(text, SHORTEST_COPY));
    }

    fn add_text(&mut self, text: &str, shortest: usize) {
        self.add_lines(text, shortest);
        if let Some(document) = Value::from_document(text) {
            return self.add(&document);
        }
        for password in [parts::url_passwords(text), parts::named_credentials(text)].concat() {
            self.add_spellings(&password, shortest);
        }
    }

    fn add_lines(&mut self, text: &str, shortest: usize) {
        self.add_spellings(text, shortest);
        if text.trim().len() < text.len() {
            self.add_spellings(text.trim(), shortest);
        }
        if text.contains('\n') {
            text.lines().for_each(|line| self.add_spellings(line.trim(), SHORTEST_COPY));
        }
    }

    fn add_spellings(&mut self, text: &str, shortest: usize) {
        if text.chars().take(shortest).count() < shortest || text.trim().is_empty() {
            return;
        }
        let spellings = self.spellings_mut();
        let is_never_escaped =
            |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\' | b'<' | b'>' | b'&' | b'{');
        if !spellings.insert(text.into()) || text.bytes().all(is_never_escaped) {
            return;
        }
        let json = json_escaped(text);
        let go = go_escaped(&json);
        // An error that quotes the secret, in a log of JSON lines, has it escaped twice.
        let twice = [go_escaped(&json_escaped(&json)), json_escaped(&go)];
        let hcl = escape_templates(&json);
        spellings.extend([json, go, hcl].into_iter().chain(twice).map(String::into_bytes));
    }

    fn spellings_mut(&mut self) -> &mut BTreeSet<Vec<u8>> {
        self.heads.take();
        Arc::make_mut(&mut self.spellings)
    }

    fn replace(&self, text: &str, replacement: impl Fn(&str) -> String) -> String {
        let mut result = String::with_capacity(text.len());
        let mut shown_from = 0;
        for secret in self.find(text) {
            result.push_str(&text[shown_from..secret.start]);
            shown_from = secret.end;
            result.push_str(&replacement(&text[secret]));
        }
        result + &text[shown_from..]
    }

    /// The offsets at which a spelling may start, in order.
    fn candidates(&self, text: &str) -> Vec<usize> {
        if self.spellings.is_empty() {
            return Vec::new();
        }
        let heads = self.heads.get_or_init(|| Arc::new(Heads::new(self.spellings.iter().map(Vec::as_slice))));
        heads.candidates(text.as_bytes())
    }

    /// The ranges to hide, in order and apart from one another.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        let known = self.candidates(text).into_iter();
        let known = known.filter_map(|start| Some(start..start + self.longest_prefix_of(&text.as_bytes()[start..])?));
        for secret in known.merge_by(identity_tokens(text.as_bytes()), |one, other| one.start <= other.start) {
            match ranges.last_mut() {
                Some(last) if secret.start <= last.end => last.end = last.end.max(secret.end),
                _ => ranges.push(secret),
            }
        }
        ranges
    }

    /// The length of the longest spelling that the text starts with.
    fn longest_prefix_of(&self, mut text: &[u8]) -> Option<usize> {
        loop {
            let up_to_text = (Bound::Unbounded, Bound::Included(text));
            let nearest = self.spellings.range::<[u8], _>(up_to_text).next_back()?;
            if text.starts_with(nearest) {
                return Some(nearest.len());
            }
            // Any spelling that does match is a prefix of what these two share.
            text = &text[..nearest.iter().zip(text).take_while(|(a, b)| a == b).count()];
        }
    }
}

/// In clear, as a list of spellings: for a run's pod to tell the service.
impl Serialize for Secrets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.spellings.iter().map(|bytes| String::from_utf8_lossy(bytes)))
    }
}

impl<'de> Deserialize<'de> for Secrets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::of_spellings(Vec::<String>::deserialize(deserializer)?.into_iter().map(String::into_bytes).collect()))
    }
}

fn each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Number(digits) => visit(digits),
        Value::Sensitive { value, .. } => each_text(value, visit),
        _ => value.children().for_each(|child| each_text(child, visit)),
    }
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// The further escapes of Go's JSON encoder, which both engines use.
fn go_escaped(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => escaped += &format!("\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(secrets: &[&str], text: &str) -> String {
        Secrets::new(secrets.iter().map(ToString::to_string)).redact(text).replace(HIDDEN, "█")
    }

    #[test]
    fn overlapping_secrets_leave_no_tail() {
        assert_eq!(redact(&["abcdef", "defghi", "abcd"], "<abcdefghi> abcd!"), "<█> █!");
    }

    #[test]
    fn a_short_secret_is_found_behind_longer_ones_that_start_alike() {
        assert_eq!(redact(&["token", "token-a1", "token-b2"], "token-c3 token-b2"), "█-c3 █");
    }

    #[test]
    fn escaped_spellings_are_hidden() {
        let secret = [r#"p"a<s\s${x}"#];
        for spelling in [r#"p\"a<s\\s${x}"#, r#"p\"a\u003cs\\s${x}"#, r#"p\\\"a\u003cs\\\\s${x}"#, r#"p\"a<s\\s$${x}"#]
        {
            assert_eq!(redact(&secret, spelling), "█", "{spelling}");
        }
    }

    #[test]
    fn lines_and_fields_of_a_secret_are_hidden_alone() {
        assert_eq!(redact(&["first line\n  second line\n}\n"], "} second line"), "} █");
        assert_eq!(redact(&[r#"{"password":"hunter22"}"#], "password hunter22"), "password █");
    }

    #[test]
    fn a_copy_is_hidden_from_six_characters_and_a_configured_secret_from_four() {
        let mut secrets = Secrets::new(["abc".into(), "wxyz".into()]);
        secrets.add(&Value::List(vec![Value::String("ééééé".into()), Value::Number("123456")]));
        assert_eq!(secrets.redact("abc wxyz ééééé 123456"), format!("abc {HIDDEN} ééééé {HIDDEN}"));
    }

    #[test]
    fn the_password_of_a_sensitive_url_is_hidden_alone() {
        let mut secrets = Secrets::default();
        secrets.add_json(r#""postgres://app:hunter2@db.test/app""#);
        assert_eq!(secrets.redact("hunter2 db.test"), format!("{HIDDEN} db.test"));
    }

    #[test]
    fn what_json_holds_is_found_in_every_spelling() {
        let secrets = Secrets::new(["a<b\"c".into(), "a<b\"cd".into(), "absent".into()]);
        let found = secrets.found_in_json(r#"{"x": "a\u003cb\"cd"}"#);
        assert_eq!(found.redact("a<b\"c a<b\"cd absent"), format!("{HIDDEN} {HIDDEN} absent"));
    }

    #[test]
    fn merging_after_use_hides_both() {
        let mut secrets = Secrets::new(["first".into()]);
        assert_eq!(secrets.redact("second"), "second");
        secrets.merge(&Secrets::new(["second".into()]));
        assert_eq!(secrets.redact("first second"), format!("{HIDDEN} {HIDDEN}"));
    }
}
