//! The parts of a secret that can turn up without the rest: a URL's password, a document's fields.

use hcl_edit::expr::{Expression, ObjectKey};
use percent_encoding::percent_decode_str;

use super::names::{is_credential, is_in};
use super::words::is_prose;
use crate::parser_stack;
use crate::plan::Value;

/// A user name of this length is a token, as in `https://TOKEN@host`.
const SHORTEST_TOKEN: usize = 20;
/// Hiding one of these would hide that word in every report.
const PLACEHOLDERS: &str = "furrow postgres password x-oauth-basic";
const DEEPEST: usize = 128;

/// The passwords in `scheme://user:password@host` and `user:password@host`, as written and decoded.
pub fn url_passwords(text: &str) -> Vec<String> {
    if !text.contains('@') {
        return Vec::new();
    }
    let mut found = Vec::new();
    for word in text.split(|c: char| c.is_whitespace() || c == '"').filter(|word| word.contains('@')) {
        let has_scheme = word.contains("://");
        for address in word.split("://").skip(usize::from(has_scheme)) {
            // A password may hold an `@` or a `/` that should have been encoded, and a path an `@`.
            let authority = address.split(['/', '?']).next().filter(|authority| authority.contains('@'));
            let Some((login, host)) = authority.unwrap_or(address).rsplit_once('@') else { continue };
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let is_port = authority.is_none() && password.split(['/', '?']).next().is_some_and(is_number);
            if user.contains('/') || is_port || host.starts_with("sha256:") {
                continue;
            }
            let is_placeholder = password == user || is_in(PLACEHOLDERS, password);
            found.extend((!is_placeholder && !password.is_empty()).then_some(password));
            let is_token = has_scheme && user.len() >= SHORTEST_TOKEN && (is_placeholder || password.is_empty());
            found.extend(is_token.then_some(user));
        }
    }
    found.into_iter().flat_map(with_decoded).collect()
}

/// The values of `password=…`, `token: …` and the like: in a query, a connection string or lines of settings.
pub fn named_credentials(text: &str) -> Vec<String> {
    if !text.bytes().any(|byte| matches!(byte, b'=' | b':')) {
        return Vec::new();
    }
    let is_key_character = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let mut found = Vec::new();
    for line in text.lines() {
        let mut taken_to = 0;
        for (at, _) in line.match_indices(['=', ':']) {
            let before = line[..at].trim_end().trim_end_matches(['"', '\'']);
            let head = before.trim_end_matches(is_key_character);
            if at < taken_to || head.ends_with("://") || !is_credential(&before[head.len()..]) {
                continue;
            }
            let rest = line[at + 1..].trim_start();
            let value = match rest.chars().next() {
                Some(quote @ ('"' | '\'')) => rest[1..].split(quote).next(),
                Some('{' | '[') => None,
                _ => rest.split(|c: char| c.is_whitespace() || ";&\"'".contains(c)).next(),
            };
            taken_to = line.len() - rest.len() + value.map_or(0, str::len);
            // With a space after its key, a value runs to the end of its line.
            let whole = (line[at + 1..].starts_with(' ') && head.trim().is_empty()).then_some(rest.trim_end());
            found.extend(value.into_iter().chain(whole.filter(|whole| !whole.starts_with(['"', '\'', '{', '[']))));
        }
    }
    found.retain(|value| !is_in(PLACEHOLDERS, value) && !is_in("Bearer Basic", value));
    found.into_iter().flat_map(with_decoded).collect()
}

/// The password in a whole value such as `user:password` or `Bearer TOKEN`. `nginx:latest` has none.
pub fn login_password(text: &str) -> Option<&str> {
    let (user, password) = text.split_once([':', ' '])?;
    let is_login = text[user.len()..].starts_with(':') || is_in("Bearer Basic", user);
    (is_login
        && !is_number(&password.replace('.', ""))
        && !is_prose(password)
        && !password.contains([':', '/', ' ', '\n'])
        && password != user)
        .then_some(password)
}

/// Each string and number in a JSON or HCL object or list, with its nearest key.
pub fn fields(text: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    if let Some(document) = Value::from_document(text) {
        json_fields("", &document, &mut found);
    } else if text.trim_start().starts_with(['{', '[']) {
        parser_stack::with_stack_for(parser_stack::nesting(text), || {
            hcl_edit::parser::parse_expr(text.trim()).map(|value| hcl_fields("", &value, 0, &mut found)).ok()
        });
    }
    found
}

fn json_fields(key: &str, value: &Value, found: &mut Vec<(String, String)>) {
    match value {
        Value::String(text) => found.push((key.to_owned(), text.to_string())),
        Value::Number(digits) => found.push((key.to_owned(), (*digits).to_owned())),
        Value::Object(members) => members.iter().for_each(|(key, member)| json_fields(key, member, found)),
        _ => value.children().for_each(|item| json_fields(key, item, found)),
    }
}

fn hcl_fields(key: &str, value: &Expression, depth: usize, found: &mut Vec<(String, String)>) {
    match value {
        _ if depth > DEEPEST => {}
        Expression::String(text) => found.push((key.to_owned(), text.value().clone())),
        Expression::Number(number) => found.push((key.to_owned(), number.value().to_string())),
        Expression::HeredocTemplate(heredoc) => found.push((key.to_owned(), heredoc.template.to_string())),
        Expression::Array(items) => items.iter().for_each(|item| hcl_fields(key, item, depth + 1, found)),
        Expression::Object(members) => {
            for (key, member) in members.iter() {
                let key = match key {
                    ObjectKey::Ident(name) => name.as_str(),
                    ObjectKey::Expression(name) => name.as_str().unwrap_or_default(),
                };
                hcl_fields(key, member.expr(), depth + 1, found);
            }
        }
        _ => {}
    }
}

fn with_decoded(written: &str) -> [String; 2] {
    [written.to_owned(), percent_decode_str(written).decode_utf8_lossy().into_owned()]
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
