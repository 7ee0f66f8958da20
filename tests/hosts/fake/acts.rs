//! What people do on a fake. They change its model directly; only furrow uses its API.

use async_trait::async_trait;

use super::super::site::{Edit, Place, Role, Site};
use super::super::{Kind, Merge, On, Said, SeenIssue, until};
use super::Fake;
use super::model::Model;
use super::records::{Change, Hook, LabelEvent, Membership, Review, Sibling, Team};

#[async_trait(?Send)]
impl Site for Fake {
    fn url(&self) -> String {
        let model = self.model();
        format!("{}{}", model.origin, model.prefix())
    }

    fn repo_path(&self) -> String {
        self.model().repo_path()
    }

    fn bot_token(&self) -> String {
        self.model().bot_token.clone()
    }

    fn token_of(&self, user: &str) -> String {
        format!("token-of-{user}")
    }

    fn git_url(&self, place: Place) -> String {
        self.model().git.dir(place).display().to_string()
    }

    async fn rename(&self, name: &str) {
        self.model().name = name.to_owned();
    }

    async fn set_bot_role(&self, role: Role) {
        self.model().bot_role = role;
    }

    async fn add_broken_webhook(&self, url: &str) {
        let mut model = self.model();
        let push = if model.kind == Kind::GitLab { "push_events" } else { "push" };
        let hook = Hook {
            id: model.next_id(),
            url: url.to_owned(),
            active: false,
            events: vec![push.to_owned()],
            signs: false,
        };
        model.hooks.push(hook);
    }

    async fn ensure_fork(&self) {
        let git = &self.model().git;
        if !git.has_fork() {
            git.fork();
        }
    }

    async fn delete_fork(&self) {
        let mut model = self.model();
        std::fs::remove_dir_all(model.git.dir(Place::Fork)).unwrap();
        model.take_in_pushes(Place::Fork);
    }

    async fn pushed(&self, place: Place, _branch: &str, _commit: &str) {
        self.model().take_in_pushes(place);
    }

    async fn delete_branch(&self, branch: &str) {
        self.model().delete_branch(branch);
    }

    async fn has_branch(&self, branch: &str) -> bool {
        self.model().branches.contains_key(branch)
    }

    async fn tip(&self, branch: &str) -> String {
        self.model().branches[branch].clone()
    }

    async fn protect_main(&self, checks: &[&str], approvals: usize) {
        let mut model = self.model();
        model.required_checks = checks.iter().map(ToString::to_string).collect();
        model.required_approvals = approvals;
    }

    async fn protect_branch(&self, branch: &str) {
        self.model().git.protect(branch);
    }

    async fn add_team(&self, name: &str, members: &[&str], bot_sees: bool) -> String {
        let name = format!("acme/{name}");
        let members = members.iter().map(|login| (login.to_string(), Membership::Active)).collect();
        self.model().teams.insert(name.clone(), Team { members, bot_sees });
        name
    }

    async fn add_repository(&self, name: &str) -> String {
        let mut model = self.model();
        let sibling =
            Sibling { id: model.next_id(), readers: ["dev".to_owned()].into(), is_open: false, bot_role: Role::Writer };
        model.siblings.insert(name.to_owned(), sibling);
        model.git.add_sibling(name).display().to_string()
    }

    async fn set_reader(&self, repository: &str, user: &str, can_read: bool) {
        let mut model = self.model();
        let readers = &mut model.siblings.get_mut(repository).unwrap().readers;
        readers.retain(|reader| reader != user);
        readers.extend(can_read.then(|| user.to_owned()));
    }

    async fn open_to_all(&self, repository: &str) {
        self.model().siblings.get_mut(repository).unwrap().is_open = true;
    }

    async fn open_pull(&self, place: Place, branch: &str, base: &str) -> u64 {
        self.model().open_pull(place.author(), place, branch, base)
    }

    async fn head(&self, pull: u64) -> String {
        self.model().pull(pull).head().to_owned()
    }

    async fn edit_pull(&self, number: u64, edit: Edit<'_>) {
        let mut model = self.model();
        match edit {
            Edit::Base(base) => model.change_pull(number, Change::Edited, |it| it.base = base.into()),
            Edit::Draft(draft) => model.change_pull(number, Change::Edited, |it| it.draft = draft),
            Edit::Open(false) => model.change_pull(number, Change::Closed, |it| it.open = false),
            Edit::Open(true) => {
                model.change_pull(number, Change::Reopened, |it| it.open = true);
                let place = model.pull(number).place;
                model.take_in_pushes(place);
            }
        }
    }

    async fn merge(&self, number: u64, how: Merge) {
        self.model().merge(number, how, "lead");
    }

    async fn merged(&self, number: u64) -> Option<(Merge, String)> {
        let model = self.model();
        let pull = model.pull(number);
        Some((pull.merge.as_ref()?.0, pull.merged_by.clone()?))
    }

    async fn set_merge_method(&self, how: Merge) {
        self.model().merge_method = Some(how);
    }

    async fn set_label(&self, number: u64, user: &str, label: &str, is_on: bool) {
        let mut model = self.model();
        let event = LabelEvent { id: model.next_id(), user: user.to_owned(), label: label.to_owned(), is_on };
        model.change_pull(number, Change::Labelled(is_on), |pull| pull.label_events.push(event));
    }

    async fn review(&self, number: u64, user: &str, approves: bool, body: &str) {
        // An approval and a push are ordered by their times alone, and no person is this quick.
        until("the push is in the past", async || {
            let model = self.model();
            let (_, pushed_at) = model.pull(number).heads.last().unwrap();
            (model.now() > *pushed_at).then_some(())
        })
        .await;

        let mut model = self.model();
        let note = if approves { "approved this merge request" } else { "requested changes" };
        if !model.gitlab.holds_notes {
            model.note(number, user, note);
        }
        let (id, at) = (model.next_id(), model.now());
        model.change_pull(number, Change::Reviewed, |pull| {
            let (user, commit, body) = (user.to_owned(), pull.head().to_owned(), body.to_owned());
            pull.reviews.push(Review { id, user, approves, commit, body, is_edited: false, at });
        });
        // GitLab posts a review's summary as a note.
        if model.kind == Kind::GitLab && approves && !body.is_empty() {
            model.comment(On::Pull(number), user, body);
        }
    }

    async fn say(&self, on: On, user: &str, body: &str) -> u64 {
        self.model().comment(on, user, body).id
    }

    async fn edit_comment(&self, id: u64, body: &str) {
        let mut model = self.model();
        let index = comment_index(&model, id);
        model.edit_comment(index, body);
    }

    async fn delete_comment(&self, id: u64) {
        let mut model = self.model();
        let index = comment_index(&model, id);
        model.delete_comment(index);
    }

    async fn comments(&self, on: On) -> Vec<Said> {
        let model = self.model();
        let comments = model.comments.iter().filter(|it| it.on == on && !it.system);
        comments
            .map(|comment| Said { id: comment.id, author: comment.author.clone(), body: comment.body.clone() })
            .collect()
    }

    async fn reacted(&self, id: u64) -> bool {
        let model = self.model();
        model.comments[comment_index(&model, id)].reacted
    }

    async fn status(&self, sha: &str, context: &str) -> Option<(String, String)> {
        let model = self.model();
        let shown = model.shown_status(sha, context)?;
        Some((shown.state.clone(), shown.description.clone()))
    }

    async fn status_url(&self, sha: &str, context: &str) -> Option<String> {
        Some(self.model().shown_status(sha, context)?.target_url.clone())
    }

    async fn post_status(&self, sha: &str, name: &str, state: &str) {
        let mut model = self.model();
        model.announces_checks = true;
        let status = model.new_status("lead", sha, name, state);
        match model.kind {
            Kind::GitLab => model.add_job(status),
            _ => model.add_status(status),
        }
    }

    async fn open_issue(&self, user: &str, title: &str) -> u64 {
        self.model().open_issue(user, title, "").number
    }

    async fn issues(&self) -> Vec<SeenIssue> {
        let model = self.model();
        let issues = model.issues.iter().map(|issue| SeenIssue {
            number: issue.number,
            title: issue.title.clone(),
            body: issue.body.clone(),
            open: issue.open,
        });
        issues.collect()
    }
}

impl Fake {
    pub fn environments(&self) -> Vec<(String, bool, Option<String>)> {
        let model = self.model();
        match model.kind {
            Kind::GitLab => super::gitlab::environments(&model),
            _ => super::github::environments(&model),
        }
    }
}

fn comment_index(model: &Model, id: u64) -> usize {
    model.comments.iter().position(|it| it.id == id).unwrap()
}
