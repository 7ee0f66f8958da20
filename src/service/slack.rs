//! Words a finished run as a message for Slack's incoming webhooks.
//!
//! A message has names, counts and links. It has no value and no error text, since a provider's error may quote one.

use anyhow::Result;
use serde_json::{Value, json};

use super::Service;
use super::links::Links;
use super::overview::RunInfo;
use super::redaction::hide_in_message;
use crate::store::RunRow;

/// In characters. Slack refuses a section of over 3,000, and escaping can make one into five.
const LONGEST_NAME: usize = 100;

pub async fn message(service: &Service, row: &RunRow) -> Result<Value> {
    let mut run = service.overview_of(&row.run.subject.repo).await?.run(row);
    for name in [&mut run.project, &mut run.branch] {
        *name = hide_in_message(service, &row.run.subject, name).await?;
    }
    let page = Links::of(service, &row.run.subject).await?.map(|links| links.to_run(&row.run.id));
    let origin =
        run.place.pull_url.clone().or_else(|| service.config.repo_page(&run.place.forge, &run.place.repository));
    Ok(render(&run, origin.as_deref(), page.transpose()?.as_deref()))
}

/// Slack's word for an error, such as `channel_is_archived`. Any other body may echo the URL, so it is not logged.
pub fn error_code(body: &[u8]) -> Option<&str> {
    let is_code =
        |text: &&str| (1..=50).contains(&text.len()) && text.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    str::from_utf8(body).ok().map(str::trim).filter(is_code)
}

/// `origin` is the page of its pull request or repository, and `page` is its own.
fn render(run: &RunInfo, origin: Option<&str>, page: Option<&str>) -> Value {
    let (headline, place) = (headline(run), run.place.label());
    let commit = &run.commit[..run.commit.floor_char_boundary(7)];
    let approver = run.approved_by.as_deref().map(|actor| match actor.strip_prefix("user ") {
        Some(login) => format!("approved by {}", code(login)),
        None if actor == "rule" => "approved automatically".to_owned(),
        None => "started by the operator".to_owned(),
    });
    let details = [
        Some(origin.map_or_else(|| code(&place), |url| link(url, &place))),
        Some(format!("{} at {}", code(&run.branch), code(commit))),
        approver,
        page.map(|url| link(url, "Report and log")),
    ];
    let details = Vec::from_iter(details.into_iter().flatten()).join(" · ");
    // `verbatim` stops Slack from making links and mentions of plain words.
    let text = |text: &str| json!({ "type": "mrkdwn", "text": text, "verbatim": true });
    json!({
        // For notifications, which show no blocks.
        "text": format!("{headline} ({})", code(&place)),
        "blocks": [{ "type": "section", "text": text(&headline) }, { "type": "context", "elements": [text(&details)] }],
        "unfurl_links": false,
        "unfurl_media": false,
    })
}

fn headline(run: &RunInfo) -> String {
    let project = code(&run.project);
    let (noun, done) = match (run.kind, run.purpose) {
        ("plan", Some("drift")) => ("drift check", format!(":warning: {project} has drifted")),
        ("plan", Some("teardown")) => ("teardown plan", format!(":clipboard: Planned the teardown of {project}")),
        ("plan", _) => ("plan", format!(":clipboard: Planned {project}")),
        ("destroy", _) => ("teardown", format!(":wastebasket: Destroyed {project}")),
        ("cleanup", _) => ("final check", format!(":mag: Checked the state of {project} after its teardown")),
        _ => ("apply", format!(":white_check_mark: Applied {project}")),
    };
    match (run.status, &run.summary) {
        ("succeeded", Some(summary)) => format!("{done}: {summary}"),
        ("succeeded", None) => done,
        ("failed", _) => format!(":x: The {noun} of {project} failed"),
        (status, _) => format!(":x: The {noun} of {project} was {status}"),
    }
}

/// Someone's text in a code span, where Slack formats nothing. Slack has no escape for a backtick.
fn code(text: &str) -> String {
    format!("`{}`", name(text).replace('`', "'"))
}

fn link(url: &str, label: &str) -> String {
    format!("<{}|{}>", escaped(url).replace('|', "%7C"), name(label))
}

/// One line that mentions nobody, even on a server that reads `@channel` as a mention.
fn name(text: &str) -> String {
    let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = characters.by_ref().take(LONGEST_NAME).collect();
    escaped(&start).replace('@', "@\u{200b}") + characters.next().map_or("", |_| "…")
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text() {
        for (text, expected) in [
            ("<!channel> & <https://x.test|here>", "`&lt;!channel&gt; &amp; &lt;https://x.test|here&gt;`"),
            ("a` *b*\n@here", "`a' *b* @\u{200b}here`"),
            (&"é".repeat(LONGEST_NAME + 1), &format!("`{}…`", "é".repeat(LONGEST_NAME))),
        ] {
            assert_eq!(code(text), expected);
        }
        assert_eq!(link("https://x.test/a|b?c&d", "a>b"), "<https://x.test/a%7Cb?c&amp;d|a&gt;b>");
    }

    #[test]
    fn only_a_bare_code_is_taken_from_an_error() {
        assert_eq!([error_code(b"no_service\n"), error_code(b"no /services/T0/B0/XYZ")], [Some("no_service"), None]);
    }
}
