//! Turns names and addresses into the index's tokens, and matches a query against them. No I/O.
//!
//! A word is a run of letters and digits, in lower case. The index has each word, and each pair of neighbours, which
//! tells `aws_s3_bucket.logs` from a run that has a bucket and some logs.

use std::collections::BTreeSet;

use itertools::{Itertools, chain};

use crate::store::Token;

/// In characters. The rest of a longer word is ignored.
const LONGEST_WORD: usize = 64;
/// In bytes. PostgreSQL refuses a text of over 1 MB.
const LONGEST_TEXT: usize = 256 << 10;

/// What was typed between two spaces.
struct Term {
    words: Vec<String>,
    /// It ends in a letter or a digit, so its last word may go on.
    is_open: bool,
}

/// It finds a run if each term is in one of the run's names, or in one of its addresses.
pub struct Query(Vec<Term>);

fn words(text: &str) -> Vec<String> {
    let lowered = text.to_lowercase();
    let all = lowered.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    all.map(|word| word.chars().take(LONGEST_WORD).collect()).collect()
}

/// It starts with `_`, so that no word's prefix matches it.
fn pair((first, second): (&String, &String)) -> String {
    format!("_{first}_{second}")
}

fn tokens(text: &str) -> Vec<String> {
    let words = words(text);
    chain!(words.iter().tuple_windows().map(pair), words.iter().cloned()).collect()
}

/// One text, or several if there are very many addresses. Each has all the names.
pub fn index_texts(names: &[String], addresses: impl Iterator<Item = String>) -> Vec<String> {
    let shared: BTreeSet<String> = names.iter().flat_map(|name| tokens(name)).collect();
    let (mut texts, mut current, mut length) = (Vec::new(), shared.clone(), 0);
    for address in addresses {
        if length > LONGEST_TEXT {
            texts.push(std::mem::replace(&mut current, shared.clone()).iter().join(" "));
            length = 0;
        }
        for token in tokens(&address) {
            let size = token.len();
            length += if current.insert(token) { size } else { 0 };
        }
    }
    texts.push(current.iter().join(" "));
    texts
}

impl Term {
    fn is_in(&self, text: &[String]) -> bool {
        let last = self.words.len() - 1;
        let is_same = |(at, (own, other)): (usize, (&String, &String))| {
            own == other || (at == last && self.is_open && other.starts_with(own))
        };
        text.windows(self.words.len()).any(|window| self.words.iter().zip(window).enumerate().all(is_same))
    }
}

impl Query {
    /// `None` if it has no letter or digit.
    pub fn parse(typed: &str) -> Option<Self> {
        let term = |text: &str| Term { words: words(text), is_open: text.ends_with(char::is_alphanumeric) };
        let terms = Vec::from_iter(typed.split_whitespace().map(term).filter(|term| !term.words.is_empty()));
        (!terms.is_empty()).then_some(Self(terms))
    }

    /// Every run that it finds has all of these.
    pub fn tokens(&self) -> Vec<Token> {
        let of_term = |Term { words, is_open }: &Term| {
            let texts = if words.len() == 1 { words.clone() } else { words.iter().tuple_windows().map(pair).collect() };
            let (last, is_open) = (texts.len() - 1, *is_open);
            texts.into_iter().enumerate().map(move |(at, text)| Token { text, is_prefix: is_open && at == last })
        };
        self.0.iter().flat_map(of_term).collect()
    }

    /// The positions of the matching addresses, or `None` if the run is not found. If some addresses have all the
    /// terms, only those match.
    pub fn find<'a>(&self, names: &[String], addresses: impl Iterator<Item = &'a str>) -> Option<Vec<usize>> {
        let names = Vec::from_iter(names.iter().map(|name| words(name)));
        let addresses = Vec::from_iter(addresses.map(words));
        let is_in_any = |term: &Term, texts: &[Vec<String>]| texts.iter().any(|text| term.is_in(text));
        let rest = Vec::from_iter(self.0.iter().filter(|term| !is_in_any(term, &names)));
        if !rest.iter().all(|term| is_in_any(term, &addresses)) {
            return None;
        }
        let terms = if rest.is_empty() { self.0.iter().collect() } else { rest };
        let with_all = Vec::from_iter(addresses.iter().positions(|it| terms.iter().all(|term| term.is_in(it))));
        let with_any = || addresses.iter().positions(|it| terms.iter().any(|term| term.is_in(it))).collect();
        Some(if with_all.is_empty() { with_any() } else { with_all })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESSES: [&str; 4] =
        ["aws_s3_bucket.logs", "module.vpc.aws_subnet.node[10]", "aws_iam_user.it[\"ÜBER x\"]", "aws_s3_object.assets"];

    #[test]
    fn a_query_finds_what_people_mean_and_the_index_has_its_tokens() {
        let names = ["prod-eu".to_owned(), "Maya".to_owned()];
        let text = index_texts(&names, ADDRESSES.map(str::to_owned).into_iter()).concat();
        for (typed, expected) in [
            ("aws_s3_bucket.logs", Some(&[0][..])),
            ("`AWS_S3_BUCKET.LOGS`", Some(&[0])),
            ("aws_s3", Some(&[0, 3])),
            ("buck", Some(&[0])),
            ("maya  prod bucket log", Some(&[0])),
            ("module.vpc.", Some(&[1])),
            ("node[10]", Some(&[1])),
            ("über", Some(&[2])),
            ("it[“über X”]", Some(&[2])),
            ("prod-eu", Some(&[])),
            ("bucket assets", Some(&[0, 3])),
            ("s3 assets", Some(&[3])),
            ("node[1]", None),
            ("aws_s3_bucket.assets", None),
            ("bucket lambda", None),
            ("lee logs", None),
            ("\" OR 1=1 --", None),
        ] {
            let query = Query::parse(typed).unwrap();
            assert_eq!(query.find(&names, ADDRESSES.into_iter()).as_deref(), expected, "{typed}");
            let has =
                |it: &Token| text.split(' ').any(|own| own == it.text || (it.is_prefix && own.starts_with(&it.text)));
            assert!(expected.is_none() || query.tokens().iter().all(has), "{typed}");
        }
        assert!(Query::parse("* % _").is_none());
    }

    #[test]
    fn a_large_run_is_split_with_its_names_in_each_part() {
        let texts = index_texts(&["prod".into()], (0..40_000).map(|number| format!("a.b[\"key{number}\"]")));
        assert!(texts.len() > 1 && texts.iter().all(|text| text.len() < 1 << 19 && text.ends_with(" prod")));
        assert!(texts.last().unwrap().contains("_b_key39999"));
    }
}
