//! Asks for every route as one viewer, and holds each answer to that viewer's rights.

use reqwest::{Method, RequestBuilder};

use super::{answer, api, items, request, word};
use crate::world::{Service, has, lacks};

/// The name of the project that only the repository's readers may learn of.
pub const PROJECT: &str = "payroll";

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Rights {
    None,
    Read,
    Write,
}

/// The paths in the router's source, so that no route can be added without an expectation here.
fn pages<'a>() -> impl Iterator<Item = &'a str> {
    include_str!("../../../src/web/mod.rs").split(".route(\"").skip(1).map(|rest| rest.split('"').next().unwrap())
}

/// The repository must have a finished apply of [`PROJECT`], a lock, and a plan that waits. `header` says who asks.
pub async fn walk(service: &Service, header: [&str; 2], rights: Rights) {
    let apply = items(service, &format!("/runs?q=apply+{PROJECT}")).await.pop().unwrap();
    let (run, environment, repository) = (word(&apply, "id"), word(&apply, "environment"), word(&apply, "repository"));
    let subject = service.rows(&format!("SELECT subject FROM runs WHERE id = '{run}'")).await.remove(0);
    let ask = |method, path: &str| -> RequestBuilder { request(service, method, path).header(header[0], header[1]) };
    let (_, home) = answer(ask(Method::GET, "/")).await;
    let form_key = home.split("name=\"form_key\" value=\"").nth(1).map_or("", |rest| &rest[..64]);
    let (may_read, is_session) = (rights >= Rights::Read, !form_key.is_empty());
    has(&home, &[if may_read { "<b>1</b> locked" } else { "<b>0</b> locked" }]);

    let description = api(service, "/openapi.json").await;
    for route in pages().chain(description["paths"].as_object().unwrap().keys().map(String::as_str)) {
        let path = route.replace("{id}", if route.contains("/runs/") { &run } else { &environment });
        let found = if may_read { 200 } else { 404 };
        let list = |queries: &[&str]| queries.iter().map(|query| (format!("{path}?{query}"), 200)).collect();
        let (of_repository, of_environment) =
            (format!("repository={repository}"), format!("environment={environment}"));
        let asked: Vec<(String, u16)> = match route.trim_start_matches("/api/v1") {
            "/" | "/environments" | "/pulls" => list(&["", &of_repository]),
            "/locks" | "/audit" => list(&["", &of_repository, &of_environment]),
            "/runs" => list(&["", &of_repository, &of_environment, "q=terraform_data", "q=lead"]),
            "/report" => vec![(format!("/report?of={subject}"), found)],
            "/runs/{id}" | "/runs/{id}/log" | "/runs/{id}/report" => vec![(path.clone(), found)],
            "/environments/{id}" | "/environments/{id}/outputs" => vec![(path.clone(), found)],
            "/runs/{id}/cancel" => {
                let expected = match (route.starts_with("/api"), rights) {
                    (true, _) if is_session => 403,
                    (_, Rights::None) => 404,
                    (_, Rights::Read) => 403,
                    (_, Rights::Write) => 303,
                };
                let form = ask(Method::POST, &path).header("content-type", "application/x-www-form-urlencoded");
                assert_eq!(answer(form.body(format!("form_key={form_key}"))).await.0, expected, "{route} {rights:?}");
                continue;
            }
            // These show nothing of a repository while nothing runs.
            "/queue" | "/manual/findings" | "/metrics" | "/readyz" | "/healthz" | "/sign-in" | "/sign-out"
            | "/login/{forge}" | "/assets/{name}" | "/reports/{token}" | "/webhooks/{forge}" => {
                lacks(&answer(ask(Method::GET, &path)).await.1, &[PROJECT, &repository]);
                continue;
            }
            _ => panic!("nothing says who may see {route}"),
        };
        for (path, expected) in asked {
            let (status, body) = answer(ask(Method::GET, &path)).await;
            assert_eq!(status, expected, "{path} {rights:?}: {body}");
            // A filter's own value is shown back to whoever typed it.
            let names = if path.contains("repository=") { vec![PROJECT] } else { vec![PROJECT, &repository] };
            let is_shown = names.iter().any(|name| body.contains(name));
            let names_none = route.ends_with("/pulls") && path.contains("repository=");
            assert!(is_shown == may_read || (names_none && !is_shown), "{path} {rights:?}: {body}");
        }
    }
}
