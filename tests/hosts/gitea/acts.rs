//! What people do on Gitea, through its API.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::super::site::{Edit, Place, Role, Site};
use super::super::{BOT, Merge, On, Said, SeenIssue, git, until};
use super::GiteaRepo;

#[async_trait(?Send)]
impl Site for GiteaRepo {
    fn url(&self) -> String {
        self.server.url.clone()
    }

    fn repo_path(&self) -> String {
        self.path(Place::Origin)
    }

    fn bot_token(&self) -> String {
        self.server.token(BOT).to_owned()
    }

    fn token_of(&self, user: &str) -> String {
        self.server.token(user).to_owned()
    }

    fn git_url(&self, place: Place) -> String {
        self.git_url_for(place.author(), &self.path(place))
    }

    async fn rename(&self, name: &str) {
        self.admin("PATCH {repo}", json!({ "name": name })).await;
        name.clone_into(&mut self.name.lock().unwrap());
    }

    async fn set_bot_role(&self, role: Role) {
        let (method, permission) = match role {
            Role::Stranger => ("DELETE", ""),
            Role::Reader => ("PUT", "read"),
            Role::Writer => ("PUT", "write"),
            Role::Admin => ("PUT", "admin"),
        };
        self.admin(&format!("{method} {{repo}}/collaborators/{BOT}"), json!({ "permission": permission })).await;
    }

    async fn add_broken_webhook(&self, url: &str) {
        let config = json!({ "url": url, "content_type": "json", "secret": "wrong" });
        let hook = json!({ "type": "gitea", "active": false, "events": ["push"], "config": config });
        self.admin("POST {repo}/hooks", hook).await;
    }

    async fn ensure_fork(&self) {
        if self.find("{fork}").await.is_none() {
            let name = json!({ "name": format!("{}-infra", self.org) });
            self.call("reader", "POST {repo}/forks", name).await;
        }
    }

    async fn delete_fork(&self) {
        let pulls = self.open_pulls(Place::Fork, None).await;
        self.call("reader", "DELETE {fork}", Value::Null).await;
        self.await_closed(pulls).await;
    }

    async fn pushed(&self, place: Place, branch: &str, commit: &str) {
        let repo = format!("/repos/{}", self.path(place));
        until("Gitea shows the push", async || {
            let tip = self.find(&format!("{repo}/branches/{branch}")).await?;
            (tip["commit"]["id"] == commit && self.get(&repo).await["empty"] == false).then_some(())
        })
        .await;
        for pull in self.open_pulls(place, Some(branch)).await {
            // The pull ref is the last thing to move, and the list reads the head from it.
            until("the pull request follows the push", async || {
                let refs = self.get(&format!("{{repo}}/git/refs/pull/{pull}/head")).await;
                (refs[0]["object"]["sha"] == commit).then_some(())
            })
            .await;
            self.await_pull_delivery(pull, "synchronized").await;
        }
        if place == Place::Origin {
            self.await_delivery(&[("/after", json!(commit))]).await;
        }
    }

    async fn delete_branch(&self, branch: &str) {
        let pulls = self.open_pulls(Place::Origin, Some(branch)).await;
        let call = format!("DELETE {{repo}}/branches/{branch}");
        self.call("dev", &call, Value::Null).await;
        self.await_closed(pulls).await;
        let deletion = [("/ref_type", json!("branch")), ("/pusher_type", json!("user"))];
        self.await_delivery(&deletion).await;
    }

    async fn tip(&self, branch: &str) -> String {
        text(&self.get(&format!("{{repo}}/branches/{branch}")).await["commit"]["id"])
    }

    async fn has_branch(&self, branch: &str) -> bool {
        self.find(&format!("{{repo}}/git/refs/heads/{branch}")).await.is_some_and(|refs| {
            let name = format!("refs/heads/{branch}");
            refs["ref"] == name || refs.as_array().into_iter().flatten().any(|it| it["ref"] == name)
        })
    }

    async fn protect_main(&self, checks: &[&str], approvals: usize) {
        let rule = json!({
            "rule_name": "main",
            "enable_push": true,
            "enable_status_check": !checks.is_empty(),
            "status_check_contexts": checks,
            "required_approvals": approvals,
        });
        self.admin("POST {repo}/branch_protections", rule).await;
    }

    async fn protect_branch(&self, branch: &str) {
        let rule = json!({
            "rule_name": branch,
            "enable_push": true,
            "enable_push_whitelist": true,
            "push_whitelist_usernames": ["dev", "lead"],
        });
        self.admin("POST {repo}/branch_protections", rule).await;
    }

    async fn add_team(&self, name: &str, members: &[&str], bot_sees: bool) -> String {
        let team = json!({ "name": name, "permission": "read", "units_map": { "repo.code": "read" } });
        let id = self.admin("POST /orgs/{org}/teams", team).await["id"].take();
        for member in members.iter().chain(bot_sees.then_some(&BOT)) {
            self.admin(&format!("PUT /teams/{id}/members/{member}"), Value::Null).await;
        }
        format!("{}/{name}", self.org)
    }

    async fn add_repository(&self, name: &str) -> String {
        self.create_repository(name, &[(BOT, "read"), ("dev", "write")]).await;
        self.git_url_for("dev", &format!("{}/{name}", self.org))
    }

    async fn set_reader(&self, repository: &str, user: &str, can_read: bool) {
        let method = if can_read { "PUT" } else { "DELETE" };
        let call = format!("{method} /repos/{{org}}/{repository}/collaborators/{user}");
        self.admin(&call, json!({ "permission": "read" })).await;
    }

    async fn open_to_all(&self, repository: &str) {
        self.admin(&format!("PATCH /repos/{{org}}/{repository}"), json!({ "private": false })).await;
    }

    async fn open_pull(&self, place: Place, branch: &str, base: &str) -> u64 {
        let head = match place {
            Place::Origin => branch.to_owned(),
            Place::Fork => format!("reader:{branch}"),
        };
        let pull = json!({ "head": head, "base": base, "title": "A change" });
        let pull = self.call(place.author(), "POST {repo}/pulls", pull).await;
        let pull = number(&pull["number"]);
        self.await_pull_delivery(pull, "opened").await;
        pull
    }

    async fn head(&self, pull: u64) -> String {
        text(&self.pull(pull).await["head"]["sha"])
    }

    async fn edit_pull(&self, pull: u64, edit: Edit<'_>) {
        let (change, action) = match edit {
            Edit::Open(true) => (json!({ "state": "open" }), "reopened"),
            Edit::Open(false) => (json!({ "state": "closed" }), "closed"),
            Edit::Base(base) => (json!({ "base": base }), "edited"),
            Edit::Draft(true) => (json!({ "title": "WIP: A change" }), "edited"),
            Edit::Draft(false) => (json!({ "title": "A change" }), "edited"),
        };
        let call = format!("PATCH {{repo}}/pulls/{pull}");
        self.call("dev", &call, change).await;
        self.await_pull_delivery(pull, action).await;
    }

    async fn merge(&self, pull: u64, how: Merge) {
        let call = format!("POST {{repo}}/pulls/{pull}/merge");
        // Gitea refuses until its check for conflicts has run.
        until("Gitea merges", async || {
            let (status, _) = self.try_call("lead", &call, json!({ "Do": style(how) })).await;
            status.is_success().then_some(())
        })
        .await;
        self.await_closed(vec![pull]).await;
        let commit = self.pull(pull).await["merge_commit_sha"].clone();
        self.await_delivery(&[("/after", commit)]).await;
    }

    /// Gitea keeps no record of the style, but a squash has the pull request's number in its message.
    async fn merged(&self, number: u64) -> Option<(Merge, String)> {
        let pull = self.pull(number).await;
        let commit = self.get(&format!("{{repo}}/git/commits/{}", pull["merge_commit_sha"].as_str()?)).await;
        let how = match commit["parents"].as_array().unwrap().len() {
            1 if text(&commit["commit"]["message"]).contains(&format!("(#{number})")) => Merge::Squash,
            1 => Merge::Rebase,
            _ => Merge::Commit,
        };
        Some((how, text(&pull["merged_by"]["login"])))
    }

    async fn set_merge_method(&self, how: Merge) {
        let settings = json!({
            "has_pull_requests": true,
            "default_merge_style": style(how),
            "allow_merge_commits": how == Merge::Commit,
            "allow_squash_merge": how == Merge::Squash,
            "allow_rebase": how == Merge::Rebase,
            "allow_rebase_explicit": false,
            "allow_fast_forward_only_merge": false,
        });
        self.admin("PATCH {repo}", settings).await;
    }

    async fn set_label(&self, pull: u64, user: &str, label: &str, is_on: bool) {
        let known = self.list("{repo}/labels?limit=50", "").await.into_iter().find(|it| it["name"] == label);
        let id = match known {
            Some(label) => number(&label["id"]),
            None => number(&self.admin("POST {repo}/labels", json!({ "name": label, "color": "#00aabb" })).await["id"]),
        };
        match is_on {
            true => self.call(user, &format!("POST {{repo}}/issues/{pull}/labels"), json!({ "labels": [id] })).await,
            false => self.call(user, &format!("DELETE {{repo}}/issues/{pull}/labels/{id}"), Value::Null).await,
        };
        self.await_pull_delivery(pull, "label_updated").await;
    }

    async fn review(&self, pull: u64, user: &str, approves: bool, body: &str) {
        let event = if approves { "APPROVED" } else { "REQUEST_CHANGES" };
        let review = json!({ "event": event, "body": body });
        let call = format!("POST {{repo}}/pulls/{pull}/reviews");
        self.call(user, &call, review).await;
        self.await_pull_delivery(pull, "reviewed").await;
    }

    async fn say(&self, on: On, user: &str, body: &str) -> u64 {
        let call = format!("POST {}", comments_path(on));
        let id = number(&self.call(user, &call, json!({ "body": body })).await["id"]);
        self.await_delivery(&[("/comment/id", json!(id))]).await;
        id
    }

    async fn edit_comment(&self, id: u64, body: &str) {
        let call = format!("PATCH {{repo}}/issues/comments/{id}");
        self.call("lead", &call, json!({ "body": body })).await;
    }

    async fn delete_comment(&self, id: u64) {
        let call = format!("DELETE {{repo}}/issues/comments/{id}");
        self.call("lead", &call, Value::Null).await;
    }

    async fn comments(&self, on: On) -> Vec<Said> {
        let comments = self.get(&comments_path(on)).await;
        let said = |comment: &Value| Said {
            id: number(&comment["id"]),
            author: text(&comment["user"]["login"]),
            body: text(&comment["body"]),
        };
        comments.as_array().unwrap().iter().map(said).collect()
    }

    async fn reacted(&self, id: u64) -> bool {
        let path = format!("{{repo}}/issues/comments/{id}/reactions");
        let reactions = self.get(&path).await;
        let mut reactions = reactions.as_array().into_iter().flatten();
        reactions.any(|reaction| reaction["user"]["login"] == BOT)
    }

    async fn status(&self, sha: &str, context: &str) -> Option<(String, String)> {
        let status = self.latest_status(sha, context).await?;
        Some((text(&status["status"]), text(&status["description"])))
    }

    async fn status_url(&self, sha: &str, context: &str) -> Option<String> {
        Some(text(&self.latest_status(sha, context).await?["target_url"]))
    }

    async fn post_status(&self, sha: &str, name: &str, state: &str) {
        if !self.announces_statuses.swap(true, Ordering::Relaxed) {
            self.add_webhook(&["status"]).await;
        }
        self.call("lead", &format!("POST {{repo}}/statuses/{sha}"), json!({ "context": name, "state": state })).await;
        self.await_delivery(&[("/context", json!(name)), ("/state", json!(state))]).await;
    }

    async fn open_issue(&self, user: &str, title: &str) -> u64 {
        let issue = json!({ "title": title });
        number(&self.call(user, "POST {repo}/issues", issue).await["number"])
    }

    async fn issues(&self) -> Vec<SeenIssue> {
        let issues = self.list("{repo}/issues?state=all&type=issues", "").await;
        let seen = |issue: &Value| SeenIssue {
            number: number(&issue["number"]),
            title: text(&issue["title"]),
            body: text(&issue["body"]),
            open: issue["state"] == "open",
        };
        let mut issues: Vec<_> = issues.iter().map(seen).collect();
        issues.sort_by_key(|issue| issue.number);
        issues
    }
}

impl GiteaRepo {
    fn git_url_for(&self, user: &str, path: &str) -> String {
        git::with_login(&format!("{}/{path}.git", self.url()), user, self.server.token(user))
    }

    async fn pull(&self, pull: u64) -> Value {
        self.get(&format!("{{repo}}/pulls/{pull}")).await
    }

    async fn latest_status(&self, sha: &str, context: &str) -> Option<Value> {
        let statuses = self.list(&format!("{{repo}}/commits/{sha}/status?limit=50"), "/statuses").await;
        statuses.into_iter().find(|status| status["context"] == context)
    }

    /// Those from `place`, and from `branch` if one is given.
    async fn open_pulls(&self, place: Place, branch: Option<&str>) -> Vec<u64> {
        let pulls = self.list("{repo}/pulls?state=open", "").await;
        pulls
            .iter()
            .filter(|pull| pull["head"]["repo"]["full_name"] == self.path(place))
            .filter(|pull| branch.is_none_or(|branch| pull["head"]["label"] == branch))
            .map(|pull| number(&pull["number"]))
            .collect()
    }

    async fn await_closed(&self, pulls: Vec<u64>) {
        for pull in pulls {
            until("the pull request closes", async || (self.pull(pull).await["state"] == "closed").then_some(())).await;
            self.await_pull_delivery(pull, "closed").await;
        }
    }
}

fn style(how: Merge) -> &'static str {
    match how {
        Merge::Squash => "squash",
        Merge::Commit => "merge",
        Merge::Rebase => "rebase",
    }
}

fn comments_path(on: On) -> String {
    let (On::Pull(number) | On::Issue(number)) = on;
    format!("{{repo}}/issues/{number}/comments")
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}
