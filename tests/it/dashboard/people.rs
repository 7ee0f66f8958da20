//! Signing in through the forge, and what each person and API token then sees.

use reqwest::Response;
use serde_json::{Value, json};

use super::chromium::Browser;
use super::proxy::{PREFIX, Proxy};
use super::routes::{PROJECT, Rights, walk};
use super::{ADMIN, PUBLIC_URL, TOKEN, answer, client, get, items, link_in, run_at, send, text};
use crate::hosts::{Health, Host, Kind, PASSWORD, until};
use crate::world::{Cloud, Postgres, Pull, Service, Settings, World, has, lacks};

const PAYROLL: &str = "resource \"terraform_data\" \"payroll\" {}\noutput \"payroll\" { value = 1 }\n";

async fn add_sign_in(world: &World, public_url: &str) {
    let [id, secret] = world.host.add_oauth_app(&format!("{public_url}/login/forge")).await;
    for replica in world.replicas() {
        replica.put("oauth", &secret);
        let key = format!("oauth = {{ client_id = \"{id}\", client_secret = {{ file = \"oauth\" }} }}");
        replica.reconfigure("webhook_secret =", &format!("{key}\nwebhook_secret ="));
        has(&replica.reload().await, &["reloaded"]);
    }
}

/// A pull request that has applied a project, and has a further plan that waits.
async fn half_way<'a>(world: &'a World, cloud: &Cloud) -> Pull<'a> {
    let pull = world.open("one", &[(&format!("{PROJECT}/main.tf"), PAYROLL)]).await;
    pull.apply().await;
    pull.push(&[(&format!("{PROJECT}/more.tf"), &cloud.resource("more"))]).await;
    pull.new_id().await;
    world.at_rest().await;
    pull
}

#[tokio::test]
async fn a_writer_a_reader_and_an_outsider_sign_in_through_gitea_behind_a_proxy() {
    let (cloud, proxy, mut browser) = tokio::join!(Cloud::start(), Proxy::start(), Browser::start());
    let server = format!("admin_token = {{ env = \"ADMIN\" }}\npublic_url = \"{}\"", proxy.url);
    let settings = Settings { server: &server, repo: "[[repo]]\nmatch = \"forge/**\"", ..ADMIN };
    let world = World::start_replicas(Postgres::shared().await, 2, Kind::Gitea, &[], settings).await;
    *proxy.targets.lock().unwrap() = world.replicas().into_iter().map(Service::url).collect();
    add_sign_in(&world, &proxy.url).await;
    let (service, pull) = (&world.service, half_way(&world, &cloud).await);
    let report = pull.report().await.unwrap();
    let link = report.rsplit_once("](").unwrap().1.split(')').next().unwrap();
    assert!(link.starts_with(&format!("{}/report?of=", proxy.url)), "{link}");

    // The outsider reads another repository, and the reader does not.
    let other = Host::start(Kind::Gitea, &[]).await;
    other.deliver_to(&world.webhook_url());
    other.gitea().admin("PUT {repo}/collaborators/outsider", json!({ "permission": "read" })).await;
    other.gitea().admin("DELETE {repo}/collaborators/reader", Value::Null).await;
    other.push("two", &[("canteen/main.tf", &cloud.backend("canteen"))]).await;
    other.open_pull("two", "main").await;
    until("it is planned", async || items(service, "/runs?q=canteen").await.pop()).await;

    let mut cookies = Vec::new();
    for (user, landing, rights) in [
        ("outsider", "There is no such report", Rights::None),
        ("reader", "Runs and their logs", Rights::Read),
        ("lead", "Runs and their logs", Rights::Write),
    ] {
        browser.open(link).await;
        lacks(&browser.shows("Sign in with").await, &[PROJECT]);
        browser.choose("Sign in with").await;
        browser.shows("Password").await;
        let login = format!("user_name.value = '{user}', password.value = '{PASSWORD}', password.form.submit()");
        browser.eval(&login).await;
        browser.shows("Authorize Application").await;
        browser.eval("document.getElementById('authorize-app').click()").await;
        has(&browser.shows(landing).await, &[user]);
        browser.choose("Environments").await;
        let page = browser.shows("Waits for").await;
        assert_eq!(
            [PROJECT, "canteen"].map(|name| page.contains(name)),
            [user != "outsider", user != "reader"],
            "{page}"
        );
        if rights == Rights::Write {
            break;
        }
        let cookie = browser.take_cookies("furrow_session").await;
        assert_eq!(
            [&cookie["path"], &cookie["secure"], &cookie["httpOnly"]],
            [&json!(PREFIX), &json!(true), &json!(true)]
        );
        cookies.push(format!("furrow_session={}", cookie["value"].as_str().unwrap()));
        walk(service, ["cookie", cookies.last().unwrap()], rights).await;
    }

    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.id().await.unwrap())).await;
    cloud.sees("create/default/more").await;
    let apply = format!("/runs/{}", run_at(service, pull.number, "running").await);
    let page = async |path: &str, cookie: &str| text(get(service, path).header("cookie", cookie)).await;
    has(&page("/queue", &cookies[0]).await, &["<b>0</b> running", "Nothing is running"]);
    has(&page("/queue", &cookies[1]).await, &["<b>1</b> running", PROJECT]);
    lacks(&page(&apply, &cookies[1]).await, &["Cancel this run"]);
    browser.open(&format!("{}{apply}", proxy.url)).await;
    browser.choose("Cancel this run").await;
    browser.choose("Yes, cancel it").await;
    pull.is_told("was cancelled by `lead`").await;
    assert_eq!(world.audit().await.last().unwrap(), &format!("user lead cancel {PROJECT}: allowed"));
    pull.new_id().await;
    world.at_rest().await;
    let cookie = browser.take_cookies("furrow_session").await;
    walk(service, ["cookie", &format!("furrow_session={}", cookie["value"].as_str().unwrap())], Rights::Write).await;

    // A reload, like the passing of a few minutes, has the rights read again.
    world.host.gitea().admin("DELETE {repo}/collaborators/reader", Value::Null).await;
    service.reload().await;
    walk(service, ["cookie", &cookies[1]], Rights::None).await;
}

fn header(reply: &Response, name: &str) -> String {
    reply.headers()[name].to_str().unwrap().to_owned()
}

fn cookie_in(reply: &Response, name: &str) -> Option<String> {
    let mut all = reply.headers().get_all("set-cookie").iter().map(|value| value.to_str().unwrap());
    Some(all.find(|cookie| cookie.starts_with(name))?.split(';').next()?.to_owned())
}

/// Goes to a fake forge as `user`. Returns the path that it sends the browser back to, and the browser's cookie.
async fn visit_forge(service: &Service, user: &str) -> (String, String) {
    let start = send(get(service, "/login/forge?next=runs%3Fq%3Dx")).await;
    let back = send(client().get(header(&start, "location")).header("cookie", user)).await;
    (header(&back, "location").replace(PUBLIC_URL, ""), cookie_in(&start, "furrow_login").unwrap())
}

async fn sign_in(service: &Service, user: &str) -> String {
    let (back, cookie) = visit_forge(service, &format!("user={user}")).await;
    let reply = send(get(service, &back).header("cookie", cookie)).await;
    assert_eq!(header(&reply, "location"), "../runs?q=x");
    cookie_in(&reply, "furrow_session").unwrap()
}

#[tokio::test]
async fn through_github() {
    through_a_fake(Kind::GitHub).await;
}

#[tokio::test]
async fn through_gitlab() {
    through_a_fake(Kind::GitLab).await;
}

async fn through_a_fake(kind: Kind) {
    let repo = "[[api_token]]\nname = \"own\"\ntoken = { env = \"OWN\" }\nrepos = [\"forge/**/infra\"]\n\
                [[api_token]]\nname = \"other\"\ntoken = { env = \"OTHER\" }\nrepos = [\"forge/acme/shop\"]";
    let env = [("ADMIN", TOKEN), ("OWN", "token-for-its-own"), ("OTHER", "token-for-another")];
    let (cloud, world) =
        tokio::join!(Cloud::start(), World::start_with(kind, &[], Settings { repo, env: &env, ..ADMIN }));
    let (service, pull) = (&world.service, half_way(&world, &cloud).await);
    let keyed = link_in(&pull.report().await.unwrap());
    add_sign_in(&world, PUBLIC_URL).await;
    world.at_rest().await;

    let mut cookies = Vec::new();
    for (user, rights) in [("outsider", Rights::None), ("reader", Rights::Read), ("lead", Rights::Write)] {
        cookies.push(sign_in(service, user).await);
        walk(service, ["cookie", cookies.last().unwrap()], rights).await;
    }
    walk(service, ["authorization", "Bearer token-for-its-own"], Rights::Read).await;
    walk(service, ["authorization", "Bearer token-for-another"], Rights::None).await;

    // A key opens a private repository's pages no more, and a public one's still.
    let status = async |cookie: &str| answer(get(service, &keyed).header("cookie", cookie)).await.0;
    assert_eq!([status("").await, status(&cookies[0]).await, status(&cookies[1]).await], [401, 404, 200]);
    world.host.fake().model().is_public = true;
    pull.ask("furrow help").await;
    assert_eq!(status("").await, 200);
    world.host.fake().model().is_public = false;

    let ((back, cookie), (other_back, _)) =
        (visit_forge(service, "user=lead").await, visit_forge(service, "user=lead").await);
    let (denied, denied_cookie) = visit_forge(service, "").await;
    let stolen_code = format!("{}&{}", other_back.split('&').next().unwrap(), back.split('&').nth(1).unwrap());
    for (path, cookie, words) in [
        (&back, "", "began in another browser"),
        (&other_back, &cookie, "began in another browser"),
        (&stolen_code, &cookie, "did not confirm who you are"),
        (&denied, &denied_cookie, "did not allow it"),
    ] {
        let reply = send(get(service, path).header("cookie", cookie)).await;
        assert_eq!((reply.status().as_u16(), cookie_in(&reply, "furrow_session")), (401, None), "{path}");
        has(&reply.text().await.unwrap(), &[words]);
    }
    lacks(&service.log(), &["token-of-", "client-secret"]);

    // What cannot be read counts as a no.
    world.at_rest().await;
    let cookie = sign_in(service, "reader").await;
    world.host.fake().set_health(Health::Down(502));
    let (status, body) = answer(get(service, "/runs").header("cookie", &cookie)).await;
    assert_eq!((status, body.contains("The forge cannot be asked")), (503, true), "{body}");
    service.reconfigure("oauth =", "# oauth =");
    service.reload().await;
    assert_eq!(answer(get(service, "/runs").header("cookie", &cookie)).await.0, 401);
}
