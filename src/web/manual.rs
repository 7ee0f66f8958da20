//! Serves `docs/findings.md` as HTML, so that a report can link each finding to its explanation.

use axum::http::header;
use axum::response::{Html, IntoResponse};

use crate::model::FindingKind;

const FINDINGS: &str = include_str!("../../docs/findings.md");

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Findings · furrow</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
pre { overflow-x: auto; padding: .75rem; background: #8882 }
table { border-collapse: collapse }
td, th { border: 1px solid #8886; padding: .25rem .5rem; text-align: left; vertical-align: top }
</style>
"#;

pub(super) async fn findings() -> impl IntoResponse {
    let mut options = comrak::Options::default();
    options.extension.table = true;
    let mut body = comrak::markdown_to_html(FINDINGS, &options);
    for name in FindingKind::ALL.map(FindingKind::name) {
        body = body.replace(&format!("<h2>{name}</h2>"), &format!("<h2 id=\"{name}\">{name}</h2>"));
    }
    (
        [(header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'")],
        Html(format!("{HEAD}{body}")),
    )
}
