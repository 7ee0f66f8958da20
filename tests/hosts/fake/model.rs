//! What a fake forge knows, and the changes that are the same on GitHub and GitLab.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

use super::super::relay::Relay;
use super::super::site::{Place, Role};
use super::super::{BOT, Kind, Merge, On, WEBHOOK_SECRET};
use super::records::{
    APP_BOT, Change, Comment, CommentChange, Deployment, Event, Hook, Issue, Pull, Sibling, Status, Team,
};
use super::repository::Repository;
use super::weather::Weather;
use super::{github, gitlab, oauth};

pub struct Model {
    pub kind: Kind,
    /// Scheme, host and port.
    pub origin: String,
    /// The last part of the repository's path.
    pub name: String,
    /// Changing it revokes the old one.
    pub bot_token: String,
    pub bot_role: Role,
    /// Those that the API shows. The relay delivers without any.
    pub hooks: Vec<Hook>,
    pub git: Repository,
    /// By name.
    pub siblings: BTreeMap<String, Sibling>,
    pub relay: Relay,
    pub branches: BTreeMap<String, String>,
    pub pulls: Vec<Pull>,
    pub issues: Vec<Issue>,
    pub comments: Vec<Comment>,
    pub statuses: Vec<Status>,
    pub deployments: Vec<Deployment>,
    /// By full name.
    pub teams: BTreeMap<String, Team>,
    /// What a merge into `main` needs.
    pub required_checks: Vec<String>,
    pub required_approvals: usize,
    /// The only one that is allowed, if there is such a rule.
    pub merge_method: Option<Merge>,
    /// `main` has a merge queue, or a merge train.
    pub has_queue: bool,
    /// Whether webhooks are sent for statuses, check runs and jobs.
    pub announces_checks: bool,
    pub has_issues: bool,
    pub is_public: bool,
    /// So many more reads of a pull request do not know whether it can merge.
    pub unchecked_reads: usize,
    /// As the forge would spell it.
    pub token_expiry: Option<String>,
    pub github: github::State,
    pub gitlab: gitlab::State,
    pub oauth: oauth::State,
    pub weather: Weather,
    last_id: u64,
}

impl Model {
    pub fn new(kind: Kind, relay: Relay) -> Self {
        Self {
            kind,
            origin: String::new(),
            name: "infra".to_owned(),
            bot_token: "bot-token-90c4e2d1f7a3".to_owned(),
            bot_role: Role::Writer,
            hooks: Vec::new(),
            git: Repository::new(),
            siblings: BTreeMap::new(),
            relay,
            branches: BTreeMap::new(),
            pulls: Vec::new(),
            issues: Vec::new(),
            comments: Vec::new(),
            statuses: Vec::new(),
            deployments: Vec::new(),
            teams: BTreeMap::new(),
            required_checks: Vec::new(),
            required_approvals: 0,
            merge_method: None,
            has_queue: false,
            announces_checks: false,
            has_issues: true,
            is_public: false,
            unchecked_reads: 0,
            token_expiry: None,
            github: github::State::default(),
            gitlab: gitlab::State::default(),
            oauth: oauth::State::default(),
            weather: Weather::default(),
            last_id: 5_000_000_000,
        }
    }

    /// The path under which the whole forge is served.
    pub fn prefix(&self) -> &'static str {
        if self.kind == Kind::GitLab { "/gitlab" } else { "" }
    }

    pub fn repo_path(&self) -> String {
        format!("{}/{}", self.owner(), self.name)
    }

    fn owner(&self) -> &'static str {
        if self.kind == Kind::GitLab { "acme/platform" } else { "acme" }
    }

    /// The repository that git means by a URL's path, and the rest of that path.
    pub fn git_target<'a>(&self, path: &'a str) -> Option<(PathBuf, &'a str)> {
        let (name, rest) = path.strip_prefix(&format!("{}/{}/", self.prefix(), self.owner()))?.split_once('/')?;
        let name = name.trim_end_matches(".git");
        let dir = if name == self.name { self.git.dir(Place::Origin) } else { self.git.sibling(name) };
        dir.exists().then_some((dir, rest))
    }

    pub fn sibling(&self, path: &str) -> Option<&Sibling> {
        self.siblings.get(path.strip_prefix(self.owner())?.strip_prefix('/')?)
    }

    /// The team of that name, in any letter case, if the bot may see it.
    pub fn team(&self, name: &str) -> Option<&Team> {
        self.teams.get(&name.to_lowercase()).filter(|team| team.bot_sees)
    }

    pub fn accepts(&self, token: &str) -> bool {
        self.owner_of(token).is_some()
    }

    pub fn owner_of(&self, token: &str) -> Option<&'static str> {
        match token {
            _ if token == self.bot_token => Some(BOT),
            _ if self.github.app.as_ref().is_some_and(|app| app.accepts(token)) => Some(APP_BOT),
            _ => ["lead", "reader", "outsider"].into_iter().find(|user| token == format!("token-of-{user}")),
        }
    }

    /// A webhook that is on and has the right secret gets the deliveries from now on.
    pub fn save_hook(&mut self, hook: Hook, secret: &str) -> &Hook {
        if hook.active && secret == WEBHOOK_SECRET {
            self.relay.deliver_to(&hook.url);
        }
        self.hooks.retain(|old| old.id != hook.id);
        self.hooks.push(hook);
        self.hooks.last().unwrap()
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn now(&self) -> Timestamp {
        let unit = if self.kind == Kind::GitLab { Unit::Millisecond } else { Unit::Second };
        let rounding = TimestampRound::new().smallest(unit).mode(RoundMode::Trunc);
        Timestamp::now().round(rounding).unwrap()
    }

    /// GitHub numbers pull requests and issues in one series, GitLab in two.
    fn next_number(&self, of_the_same_kind: usize) -> u64 {
        let earlier = match self.kind {
            Kind::GitLab => of_the_same_kind,
            _ => self.pulls.len() + self.issues.len(),
        };
        earlier as u64 + 1
    }

    fn announce(&self, event: &Event) {
        match self.kind {
            Kind::GitLab => gitlab::announce(self, event),
            _ => github::announce(self, event),
        }
    }

    pub fn pull(&self, number: u64) -> &Pull {
        self.pulls.iter().find(|it| it.number == number).unwrap()
    }

    pub fn change_pull(&mut self, number: u64, change: Change, edit: impl FnOnce(&mut Pull)) {
        let now = self.now();
        let pull = self.pulls.iter_mut().find(|it| it.number == number).unwrap();
        edit(pull);
        pull.updated_at = now;
        self.announce(&Event::Pull(number, change));
    }

    pub fn open_pull(&mut self, author: &str, place: Place, branch: &str, base: &str) -> u64 {
        let number = self.next_number(self.pulls.len());
        let head = self.git.copy_tip(place, branch, &self.pull_ref(number));
        self.pulls.push(Pull {
            number,
            place,
            author: author.to_owned(),
            branch: branch.to_owned(),
            base: base.to_owned(),
            heads: vec![(head, self.now())],
            open: true,
            draft: false,
            merge: None,
            merged_by: None,
            reviews: Vec::new(),
            label_events: Vec::new(),
            checked: false,
            updated_at: self.now(),
        });
        self.announce(&Event::Pull(number, Change::Opened));
        number
    }

    pub fn merge(&mut self, number: u64, how: Merge, user: &str) {
        let pull = self.pull(number);
        let commit = self.git.merge(&pull.base, pull.head(), how);
        self.change_pull(number, Change::Merged, |pull| {
            (pull.open, pull.merge, pull.merged_by) = (false, Some((how, commit)), Some(user.to_owned()));
        });
        self.take_in_pushes(Place::Origin);
    }

    pub fn delete_branch(&mut self, branch: &str) {
        self.git.run(&["branch", "-D", branch]);
        self.take_in_pushes(Place::Origin);
    }

    fn pull_ref(&self, number: u64) -> String {
        let namespace = if self.kind == Kind::GitLab { "merge-requests" } else { "pull" };
        format!("refs/{namespace}/{number}/head")
    }

    /// Announces the branches that moved or went, and lets open pull requests follow them.
    pub fn take_in_pushes(&mut self, place: Place) {
        let tips = self.git.branches(place);
        if place == Place::Origin {
            let before = std::mem::replace(&mut self.branches, tips.clone());
            let deleted = before.keys().filter(|branch| !tips.contains_key(*branch));
            let moved = tips.keys().filter(|branch| before.get(*branch) != tips.get(*branch));
            for branch in deleted.clone() {
                gitlab::stop_environments(self, branch);
            }
            for branch in deleted.chain(moved) {
                let tip = tips.get(branch).map(String::as_str);
                self.announce(&Event::Push { branch, tip });
            }
        }

        let following = self.pulls.iter().filter(|it| it.open && it.place == place);
        for number in following.map(|pull| pull.number).collect::<Vec<_>>() {
            let pull = self.pull(number);
            match tips.get(&pull.branch) {
                Some(tip) if tip == pull.head() => {}
                Some(_) => self.move_head(number),
                None => self.change_pull(number, Change::Closed, |pull| pull.open = false),
            }
        }
    }

    fn move_head(&mut self, number: u64) {
        let pull = self.pull(number);
        let head = self.git.copy_tip(pull.place, &pull.branch, &self.pull_ref(number));
        self.note(number, pull.place.author(), "added 1 commit");
        let since = Timestamp::now();
        self.change_pull(number, Change::Pushed, |pull| {
            // GitHub does this after "Update branch" and after a rebase.
            pull.reviews.iter_mut().filter(|review| review.approves).for_each(|review| review.commit = head.clone());
            pull.heads.push((head, since));
            pull.checked = false;
        });
    }

    /// Call it after each read of a pull request.
    pub fn work_out_mergeability(&mut self, index: usize) {
        self.pulls[index].checked = true;
        self.unchecked_reads = self.unchecked_reads.saturating_sub(1);
    }

    pub fn is_checked(&self, pull: &Pull) -> bool {
        pull.checked && self.unchecked_reads == 0
    }

    pub fn has_conflicts(&self, pull: &Pull) -> bool {
        pull.open && self.git.conflict(&pull.base, pull.head())
    }

    pub fn approvals_left(&self, pull: &Pull) -> usize {
        self.required_approvals.saturating_sub(pull.approvers().len())
    }

    pub fn open_issue(&mut self, author: &str, title: &str, body: &str) -> &Issue {
        self.issues.push(Issue {
            number: self.next_number(self.issues.len()),
            author: author.to_owned(),
            title: title.to_owned(),
            body: body.to_owned(),
            open: true,
            updated_at: self.now(),
        });
        self.issues.last().unwrap()
    }

    pub fn edit_issue(&mut self, index: usize, body: &str, open: bool) -> &Issue {
        let now = self.now();
        let issue = &mut self.issues[index];
        (issue.body, issue.open, issue.updated_at) = (body.to_owned(), open, now);
        issue
    }

    pub fn comment(&mut self, on: On, author: &str, body: &str) -> Comment {
        let comment = self.store_comment(on, author, body, false);
        self.announce(&Event::Comment(&comment, CommentChange::Created));
        comment
    }

    /// GitLab lists its notes of acts among the comments.
    pub fn note(&mut self, pull: u64, author: &str, body: &str) {
        if self.kind == Kind::GitLab {
            self.store_comment(On::Pull(pull), author, body, true);
        }
    }

    fn store_comment(&mut self, on: On, author: &str, body: &str, system: bool) -> Comment {
        let now = self.now();
        let comment = Comment {
            id: self.next_id(),
            on,
            author: author.to_owned(),
            body: body.to_owned(),
            system,
            reacted: false,
            is_edited: false,
            created_at: now,
            updated_at: now,
        };
        self.comments.push(comment.clone());
        let pulls = self.pulls.iter_mut().map(|it| (On::Pull(it.number), &mut it.updated_at));
        let issues = self.issues.iter_mut().map(|it| (On::Issue(it.number), &mut it.updated_at));
        let (_, updated_at) = pulls.chain(issues).find(|(thread, _)| *thread == on).unwrap();
        *updated_at = now;
        comment
    }

    pub fn edit_comment(&mut self, index: usize, body: &str) -> &Comment {
        self.comments[index].body = body.to_owned();
        (self.comments[index].updated_at, self.comments[index].is_edited) = (self.now(), true);
        self.announce(&Event::Comment(&self.comments[index], CommentChange::Edited));
        &self.comments[index]
    }

    /// A comment whose `updated_at` moves without an edit, as by a slow write on GitHub or a reaction on GitLab.
    pub fn comment_stamped_late(&mut self, on: On, author: &str, body: &str) {
        self.comment(on, author, body);
        self.comments.last_mut().unwrap().updated_at += std::time::Duration::from_secs(1);
    }

    pub fn delete_comment(&mut self, index: usize) {
        let comment = self.comments.remove(index);
        self.announce(&Event::Comment(&comment, CommentChange::Deleted));
    }

    /// The one that the forge shows.
    pub fn shown_status(&self, sha: &str, context: &str) -> Option<&Status> {
        self.latest_statuses(sha).into_iter().filter(|it| it.context == context).max_by_key(|it| it.pipeline)
    }

    /// One without a description, a link or a pipeline. It is not stored yet.
    pub fn new_status(&mut self, creator: &str, sha: &str, context: &str, state: &str) -> Status {
        Status {
            id: self.next_id(),
            sha: sha.to_owned(),
            context: context.to_owned(),
            state: state.to_owned(),
            description: String::new(),
            target_url: String::new(),
            pipeline: None,
            creator: creator.to_owned(),
            created_at: self.now(),
        }
    }

    /// The latest of each context in each pipeline, oldest first.
    pub fn latest_statuses(&self, sha: &str) -> Vec<&Status> {
        let mut latest: Vec<&Status> = Vec::new();
        for status in self.statuses.iter().filter(|status| status.sha == sha) {
            latest.retain(|it| it.context != status.context || it.pipeline != status.pipeline);
            latest.push(status);
        }
        latest
    }
}
