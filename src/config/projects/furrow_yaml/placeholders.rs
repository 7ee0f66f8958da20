//! Fills in `{dir}`, `{basename}`, `{each}` and the like.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::Regex;

use crate::paths;
use crate::suggest::{did_you_mean, nearest};

/// `${name}`, `%{name}` and `{{name}}` belong to the shell, to HCL and to templates, so they are matched to be skipped.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([$%{]?)\{ *([A-Za-z0-9_][A-Za-z0-9_.-]*) *\}").expect("the pattern is valid"));

/// The value of each placeholder, by name.
#[derive(Clone, Default)]
pub(super) struct Values {
    known: BTreeMap<String, String>,
    /// They are a pattern's, where any other name in braces is likely a mistake.
    pub is_of_pattern: bool,
}

impl Values {
    /// `stars` are what each `*` of a pattern matched.
    pub fn of_dir(dir: &str, stars: &[String], is_of_pattern: bool) -> Self {
        let dir = paths::shown(dir);
        let own = [("dir", dir), ("basename", paths::split(dir).1)].map(|(name, it)| (name.to_owned(), it.to_owned()));
        let numbered = stars.iter().zip(1..).map(|(value, number): (_, usize)| (number.to_string(), value.clone()));
        Self { known: own.into_iter().chain(numbered).collect(), is_of_pattern }
    }

    pub fn with_each(mut self, each: &str, members: &BTreeMap<String, String>) -> Self {
        self.known.insert("each".into(), each.to_owned());
        self.known.extend(members.iter().map(|(name, value)| (format!("each.{name}"), value.clone())));
        self
    }

    /// `key` is where the text is, such as `var_files`.
    pub fn fill(&self, key: &str, text: &str) -> Result<String> {
        let (mut filled, mut end) = (String::new(), 0);
        for found in PLACEHOLDER.captures_iter(text).filter(|found| found[1].is_empty()) {
            let (whole, name) = (found.get_match(), &found[2]);
            let Some(value) = self.known.get(name) else {
                self.check_unknown(key, name)?;
                continue;
            };
            filled += &text[end..whole.start()];
            filled += &as_text_of(key, name, value)?;
            end = whole.end();
        }
        Ok(filled + &text[end..])
    }

    fn check_unknown(&self, key: &str, name: &str) -> Result<()> {
        let names = || self.known.keys().map(String::as_str).chain(["pr"]);
        let is_number = name.starts_with(|c: char| c.is_ascii_digit());
        let is_text = match key {
            // Braces are common in commands, as in `awk '{print}'`.
            "steps" => !self.is_of_pattern || is_number || name == "pr" || nearest(name, names()).is_none(),
            "workspace" | "backend_config" | "env" if name == "pr" => true,
            _ => !self.is_of_pattern && (is_number || key == "watch"),
        };
        let remedy = match name {
            _ if is_text => return Ok(()),
            "pr" => {
                "it works only in `workspace`, `backend_config` and `env`, and runs get `TF_VAR_furrow_pr`".to_owned()
            }
            "each" => "it needs a `for_each`, and in `dir` one that is a list".to_owned(),
            _ if is_number => "a number stands for a `*` in `dir`, counted from 1".to_owned(),
            _ => did_you_mean(name, names()).unwrap_or_else(|| {
                let known = Vec::from_iter(self.known.keys().map(|name| format!("`{{{name}}}`")));
                format!("use one of: {}", known.join(", "))
            }),
        };
        bail!("`{key}` has the unknown placeholder `{{{name}}}`; {remedy}")
    }
}

/// A value comes from a file's name, which any pull request can choose, so it must not become a command or a pattern.
fn as_text_of(key: &str, name: &str, value: &str) -> Result<String> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./@+:,".contains(c);
    match key {
        "steps" => ensure!(
            value.chars().all(is_plain) && !value.starts_with('-'),
            "`{{{name}}}` is `{value}`, which the shell of a step could misread; rename it, or use `$FURROW_DIR` there"
        ),
        "watch" | "for_each" | "dir" => return Ok(globset::escape(value)),
        _ => ensure!(!value.contains("{pr}"), "`{{{name}}}` is `{value}`, which holds a placeholder; rename it"),
    }
    Ok(value.to_owned())
}
