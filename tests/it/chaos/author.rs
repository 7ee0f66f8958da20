//! One pull request in the storm, and the patient people on it. They see only the forge and the cloud.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::PATIENCE;
use super::ledger::{self, Edit, Ledger, Objects, Permit};
use super::projects::{Kind, Project, borrowed};
use crate::hosts::until_within;
use crate::world::{Cloud, Pull, World};

/// How long people leave a refusal, such as for a lock that is about to free, before they ask again.
const PAUSE_AFTER_A_REFUSAL: Duration = Duration::from_secs(2);

/// What all the pull requests share.
pub struct Scene<'a> {
    pub world: &'a World,
    pub cloud: &'a Cloud,
    pub ledger: RefCell<Ledger>,
    /// The version that each standing environment must end with.
    pub standing: RefCell<BTreeMap<String, Vec<String>>>,
    /// The pull request of each comment that is owed an answer.
    pub commands: RefCell<Vec<u64>>,
    /// The environment and the version that each pushed commit asks for.
    pub heads: RefCell<BTreeMap<String, (String, String)>>,
    /// The pull requests that were approved without `--auto-merge-disabled`.
    pub automerges: RefCell<BTreeSet<u64>>,
    pub tally: RefCell<BTreeMap<&'static str, usize>>,
    branches: Cell<usize>,
}

impl<'a> Scene<'a> {
    pub fn new(world: &'a World, cloud: &'a Cloud) -> Self {
        let (ledger, standing, commands, heads, automerges, tally, branches) = Default::default();
        Self { world, cloud, ledger, standing, commands, heads, automerges, tally, branches }
    }

    pub fn count(&self, what: &'static str) {
        *self.tally.borrow_mut().entry(what).or_default() += 1;
    }
}

pub struct Author<'a> {
    pub scene: &'a Scene<'a>,
    pub pull: Pull<'a>,
    pub project: Project,
    pushes: Cell<usize>,
    /// Whether a push is all the approval that its version needs.
    follows_pushes: Cell<bool>,
}

impl<'a> Author<'a> {
    pub async fn open(scene: &'a Scene<'a>, project: Project) -> Self {
        let branch = format!("change{}", scene.branches.replace(scene.branches.get() + 1));
        let follows_pushes = project.kind == Kind::AutoPreview;
        if follows_pushes {
            scene.permit(project.environment(&branch), Some(version(&branch, 0)));
        }
        let pull =
            scene.world.open(&branch, &borrowed(&project.push(scene.cloud, &branch, &version(&branch, 0)))).await;
        let author = Self { scene, pull, project, pushes: Cell::new(0), follows_pushes: Cell::new(follows_pushes) };
        author.note_the_head();
        author
    }

    fn environment(&self) -> String {
        self.project.environment(&self.pull.branch)
    }

    /// Those that it changes, upstream first.
    fn environments(&self) -> Vec<String> {
        self.project.changed().iter().map(|project| project.environment(&self.pull.branch)).collect()
    }

    fn version(&self) -> String {
        version(&self.pull.branch, self.pushes.get())
    }

    /// The calls that apply the latest push, upstream first.
    fn creations(&self) -> Vec<String> {
        self.environments().iter().map(|environment| format!("create/{environment}/{}", self.version())).collect()
    }

    fn note_the_head(&self) {
        self.scene.heads.borrow_mut().insert(self.pull.head(), (self.environment(), self.version()));
        self.scene.ledger.borrow_mut().orders.extend(<[String; 2]>::try_from(self.creations()));
    }

    pub async fn push(&self) {
        self.pushes.set(self.pushes.get() + 1);
        if self.follows_pushes.get() {
            self.permit();
        }
        self.pull.push(&borrowed(&self.project.push(self.scene.cloud, &self.pull.branch, &self.version()))).await;
        self.note_the_head();
        self.scene.count("Pushes after the first");
    }

    pub fn permit(&self) {
        for environment in self.environments() {
            self.scene.permit(environment, Some(self.version()));
        }
    }

    /// For a preview that is about to be asked for.
    pub fn permit_each_push(&self) {
        self.follows_pushes.set(true);
        self.permit();
    }

    pub fn permit_teardown(&self) {
        self.scene.permit(self.environment(), None);
    }

    pub fn permit_edit(&self, objects: &Objects) {
        let since = self.scene.cloud.lock().saves.len();
        self.scene.ledger.borrow_mut().edits.push(Edit { state: self.environment(), objects: objects.clone(), since });
    }

    /// For an approval that furrow has refused, and so must not act on later.
    pub fn withdraw_permit(&self) {
        let mut ledger = self.scene.ledger.borrow_mut();
        ledger.permits.retain(|permit| permit.version != Some(self.version()));
        if self.project.kind == Kind::Untouched {
            let last = ledger.edits.iter().rposition(|edit| edit.state == self.environment());
            ledger.edits.remove(last.unwrap());
        }
    }

    async fn wait<T>(&self, what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
        until_within(PATIENCE, &format!("pull request {}: {what}", self.pull.number), probe).await
    }

    pub async fn reads(&self, text: &str) {
        let probe = async || self.pull.report().await.filter(|report| report.contains(text));
        self.wait(&format!("the report says {text:?}"), probe).await;
    }

    pub async fn sees_status(&self, context: &str, states: &[&str]) {
        let probe = async || self.pull.status(context).await.filter(|state| states.contains(&state.as_str()));
        self.wait(&format!("{context} is one of {states:?}"), probe).await;
    }

    /// The id on offer, if the report holds `text`.
    async fn offer(&self, text: &str) -> Option<String> {
        let report = self.pull.report().await.filter(|report| report.contains(text))?;
        Some(report.rsplit_once("`furrow apply ")?.1[..8].to_owned())
    }

    /// Waits for the plan of the latest push, and returns its id.
    pub async fn reads_the_plan(&self) -> String {
        self.wait("its plan is posted", async || self.pull.id_in_title(&self.version()).await).await
    }

    async fn answers(&self) -> Vec<String> {
        let mut replies = self.pull.replies().await;
        replies.retain(|reply| is_an_answer(reply));
        replies
    }

    /// Comments `furrow COMMAND`, and returns the answer.
    pub async fn asks(&self, user: &str, command: &str) -> String {
        let before = self.answers().await.len();
        self.scene.world.host.say(self.pull.on(), user, &format!("furrow {command}")).await;
        self.scene.commands.borrow_mut().push(self.pull.number);
        self.wait(&format!("an answer to `{command}`"), async || self.answers().await.into_iter().nth(before)).await
    }

    pub async fn approves(&self, user: &str, id: &str) -> String {
        let may_merge = self.scene.automerges.borrow().contains(&self.pull.number);
        self.asks(user, &format!("apply {id}{}", if may_merge { "" } else { " --auto-merge-disabled" })).await
    }

    /// Asks for a plan that the report marks with `mark`, and approves it. If another pull request's apply or lock gets
    /// in the way, it starts again. Returns the answer to the approval that was carried out.
    pub async fn plans_and_applies(&self, command: &str, mark: &str, permit: impl Fn()) -> String {
        let attempt = async || {
            let mut answer = self.asks("lead", command).await;
            if let Some(id) = self.offer(mark).await {
                permit();
                self.scene.count("Approvals");
                answer = self.approves("lead", &id).await;
                if answer.starts_with("**Applied") {
                    return Some(answer);
                }
                self.withdraw_permit();
            }
            self.complain(&answer, "Commands that had to be given again");
            tokio::time::sleep(PAUSE_AFTER_A_REFUSAL).await;
            None
        };
        self.wait(&format!("`{command}` is applied"), attempt).await
    }

    fn complain(&self, answer: &str, figure: &'static str) {
        println!("Pull request {} was told: {}", self.pull.number, answer.replace('\n', " "));
        self.scene.count(figure);
    }

    pub fn is_applied(&self) -> bool {
        let log = self.scene.cloud.log();
        self.creations().iter().all(|call| log.contains(call))
    }

    /// Sees the latest push applied: by a rule if there is one, and else, or if asked, by approval.
    pub async fn gets_it_applied(&self) {
        let permit = || self.permit();
        self.sees_through("its change is applied", &self.version(), permit, || self.is_applied()).await;
        if !self.project.is_ephemeral() {
            let versions = self.environments().into_iter().map(|environment| (environment, vec![self.version()]));
            self.scene.standing.borrow_mut().extend(versions);
        }
    }

    /// The same for a preview, while a pipeline waits for its status.
    pub async fn gets_it_live(&self) {
        let pipeline = async {
            self.sees_status(&self.project.status(), &["success"]).await;
            assert!(self.is_applied(), "the preview of pull request {} is called live too early", self.pull.number);
        };
        tokio::join!(self.gets_it_applied(), pipeline);
        self.scene.count("Previews whose status a pipeline waited for");
    }

    /// The same for a standing project, and leaves the merge to `automerge`.
    pub async fn gets_it_merged(&self) {
        self.scene.automerges.borrow_mut().insert(self.pull.number);
        let merge = async {
            self.wait("furrow merges it", async || self.scene.world.host.merged(self.pull.number).await).await;
            assert!(self.is_applied(), "pull request {} is merged before it is applied", self.pull.number);
        };
        tokio::join!(self.gets_it_applied(), merge);
        self.scene.count("Merges by `automerge`");
    }

    pub async fn gets_it_torn_down(&self) {
        let is_gone = || !ledger::alive(&self.scene.cloud.log()).contains_key(&self.environment());
        self.sees_through("it is torn down", "### Destroy plan", || self.permit_teardown(), is_gone).await;
    }

    async fn sees_through(&self, what: &str, in_report: &str, permit: impl Fn(), is_done: impl Fn() -> bool) {
        let mut refused_at: Option<Instant> = None;
        let step = async || {
            if is_done() {
                return Some(());
            }
            let is_asked =
                !self.project.is_auto() || self.pull.replies().await.iter().any(|reply| asks_for_a_person(reply));
            let is_rested = refused_at.is_none_or(|at| at.elapsed() > PAUSE_AFTER_A_REFUSAL);
            let id = self.offer(in_report).await.filter(|_| is_asked && is_rested)?;
            permit();
            self.scene.count(if self.project.is_auto() {
                "Approvals that an automatic project asked for"
            } else {
                "Approvals"
            });
            let answer = self.approves("lead", &id).await;
            if !answer.starts_with("**Applied") {
                self.complain(&answer, "Approvals that had to be given again");
                refused_at = Some(Instant::now());
            }
            None
        };
        self.wait(what, step).await;
    }
}

impl Scene<'_> {
    fn permit(&self, environment: String, version: Option<String>) {
        self.ledger.borrow_mut().permits.push(Permit { environment, version, since: self.cloud.lock().log.len() });
    }
}

/// No version is a part of another.
fn version(branch: &str, pushes: usize) -> String {
    format!("{branch}-v{pushes}-end")
}

/// furrow's other comments are notices, which no command has asked for.
pub fn is_an_answer(reply: &str) -> bool {
    let to_apply = ["**Applied", "**Not applied", "**The apply of"];
    let to_an_edit = ["In `", "**Not tried", "**Nothing was changed"];
    let (to_plan_or_up, to_why) = ("- `", "**`");
    to_apply.iter().chain(&to_an_edit).chain([&to_plan_or_up, &to_why]).any(|start| reply.starts_with(start))
}

fn asks_for_a_person(reply: &str) -> bool {
    reply.contains("`furrow apply ") || reply.starts_with("**The automatic apply")
}
