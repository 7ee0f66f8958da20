//! Reduces URLs and connection strings to the server and the path or database that they lead to.

use std::collections::BTreeMap;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::Variable;
use crate::plan::is_credential;

/// `HOST[:PORT][/PATH][?QUERY]`. It has no scheme, login, default port or trailing slash.
pub fn endpoint(text: &str) -> String {
    let text = text.trim();
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") });
    let Ok(url) = url else { return text.rsplit('@').next().unwrap_or_default().to_owned() };
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let query = url.query_pairs().filter(|(key, _)| !is_credential(key)).map(|(key, value)| format!("{key}={value}"));
    let (host, path) = (host(url.host_str().unwrap_or_default()), decoded(url.path().trim_end_matches('/')));
    format!("{host}{port}{path}?{}", query.sorted().join("&")).trim_end_matches('?').to_owned()
}

/// `HOST:PORT/DATABASE` of a PostgreSQL URL or `key=value` string, completed from the `PG…` variables. `None` if
/// nothing names a database.
pub fn database(text: &str, variable: Variable) -> Option<String> {
    let given = if text.starts_with("postgres") && text.contains("://") { url_fields(text) } else { fields(text)? };
    let field = |key: &str, name: &str| given.get(key).cloned().or_else(|| variable(name)).filter(|it| !it.is_empty());
    let name = field("dbname", "PGDATABASE").or_else(|| field("user", "PGUSER"))?;
    let server = host(&field("host", "PGHOST").unwrap_or("localhost".into()));
    Some(format!("{server}:{}/{name}", field("port", "PGPORT").unwrap_or("5432".into())))
}

/// Split by hand, since PostgreSQL's URLs may lack a host, which [`Url`] refuses beside a login.
fn url_fields(text: &str) -> BTreeMap<String, String> {
    let rest = text.split_once("://").unwrap_or_default().1;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, name) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, server) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (host, port) = server.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((server, ""));
    let user = login.split(':').next().unwrap_or_default();
    let own = [("host", host), ("port", port), ("dbname", name), ("user", user)];
    let own = own.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.into(), decoded(value)));
    own.chain(form_urlencoded::parse(query.as_bytes()).into_owned()).collect()
}

/// As in `host=db dbname = 'my states'`.
fn fields(text: &str) -> Option<BTreeMap<String, String>> {
    let (mut fields, mut rest) = (BTreeMap::new(), text.trim());
    while !rest.is_empty() {
        let (key, after) = rest.split_once('=')?;
        let after = after.trim_start();
        let is_quoted = after.starts_with('\'');
        let (mut value, mut letters) = (String::new(), after[usize::from(is_quoted)..].chars());
        while let Some(letter) = letters.next().filter(|c| if is_quoted { *c != '\'' } else { !c.is_whitespace() }) {
            value.push(if letter == '\\' { letters.next()? } else { letter });
        }
        fields.insert(key.trim().to_owned(), value);
        rest = letters.as_str().trim_start();
    }
    Some(fields)
}

fn host(name: &str) -> String {
    match name.trim_matches(['[', ']']).trim_end_matches('.') {
        "127.0.0.1" | "::1" => "localhost".to_owned(),
        socket if socket.starts_with('/') => socket.to_owned(),
        name => name.to_lowercase(),
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
