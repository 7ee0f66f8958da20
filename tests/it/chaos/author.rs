//! One pull request in the storm, and the patient people on it. They see only the forge and the cloud.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::PATIENCE;
use super::ledger::{self, Ledger, Permit};
use super::stories::Project;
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
    pub tally: RefCell<BTreeMap<&'static str, usize>>,
    branches: Cell<usize>,
}

impl<'a> Scene<'a> {
    pub fn new(world: &'a World, cloud: &'a Cloud) -> Self {
        let (ledger, standing, commands, tally, branches) = Default::default();
        Self { world, cloud, ledger, standing, commands, tally, branches }
    }

    pub fn count(&self, what: &'static str) {
        *self.tally.borrow_mut().entry(what).or_default() += 1;
    }
}

pub struct Author<'a> {
    scene: &'a Scene<'a>,
    pub pull: Pull<'a>,
    project: Project,
    pushes: Cell<usize>,
}

impl<'a> Author<'a> {
    pub async fn open(scene: &'a Scene<'a>, project: Project) -> Self {
        let branch = format!("change{}", scene.branches.replace(scene.branches.get() + 1));
        if project.applies_each_push() {
            scene.permit(project.environment(&branch), Some(version(&branch, 0)));
        }
        let (path, source) = project.source(scene.cloud, &branch, &version(&branch, 0));
        let pull = scene.world.open(&branch, &[(&path, &source)]).await;
        Self { scene, pull, project, pushes: Cell::new(0) }
    }

    fn environment(&self) -> String {
        self.project.environment(&self.pull.branch)
    }

    fn version(&self) -> String {
        version(&self.pull.branch, self.pushes.get())
    }

    pub async fn push(&self) {
        self.pushes.set(self.pushes.get() + 1);
        if self.project.applies_each_push() {
            self.permit();
        }
        let (path, source) = self.project.source(self.scene.cloud, &self.pull.branch, &self.version());
        self.pull.push(&[(&path, &source)]).await;
        self.scene.count("Pushes after the first");
    }

    pub fn permit(&self) {
        self.scene.permit(self.environment(), Some(self.version()));
    }

    pub fn permit_teardown(&self) {
        self.scene.permit(self.environment(), None);
    }

    /// For an approval that furrow has refused, and so must not act on later.
    pub fn withdraw_permit(&self) {
        self.scene.ledger.borrow_mut().0.retain(|permit| permit.version != Some(self.version()));
    }

    async fn wait<T>(&self, what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
        until_within(PATIENCE, &format!("pull request {}: {what}", self.pull.number), probe).await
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

    pub async fn sees_the_plan_pass(&self) {
        self.wait("its plan passes", async || self.pull.status("furrow/plan").await.filter(|it| it == "success")).await;
    }

    async fn answers(&self) -> Vec<String> {
        let mut replies = self.pull.replies().await;
        replies.retain(|reply| is_an_answer(reply));
        replies
    }

    /// Comments `furrow apply`, and returns the answer.
    pub async fn approves(&self, user: &str, id: &str) -> String {
        let before = self.answers().await.len();
        self.scene.world.host.say(self.pull.on(), user, &format!("furrow apply {id}")).await;
        self.scene.commands.borrow_mut().push(self.pull.number);
        self.wait("an answer to the approval", async || self.answers().await.into_iter().nth(before)).await
    }

    pub fn is_applied(&self) -> bool {
        self.scene.cloud.log().contains(&format!("create/{}/{}", self.environment(), self.version()))
    }

    /// Sees the latest push applied: by a rule if there is one, and else, or if asked, by approval.
    pub async fn gets_it_applied(&self) {
        let permit = || self.permit();
        self.sees_through("its change is applied", &self.version(), permit, || self.is_applied()).await;
        if !self.project.ephemeral {
            self.scene.standing.borrow_mut().insert(self.environment(), vec![self.version()]);
        }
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
            let is_asked = !self.project.auto || self.pull.replies().await.iter().any(|reply| asks_for_a_person(reply));
            let is_rested = refused_at.is_none_or(|at| at.elapsed() > PAUSE_AFTER_A_REFUSAL);
            let id = self.offer(in_report).await.filter(|_| is_asked && is_rested)?;
            permit();
            self.scene.count(if self.project.auto {
                "Approvals that an automatic project asked for"
            } else {
                "Approvals"
            });
            let answer = self.approves("lead", &id).await;
            if !answer.starts_with("**Applied") {
                println!("Pull request {} was told: {}", self.pull.number, answer.replace('\n', " "));
                self.scene.count("Approvals that had to be given again");
                refused_at = Some(Instant::now());
            }
            None
        };
        self.wait(what, step).await;
    }
}

impl Scene<'_> {
    fn permit(&self, environment: String, version: Option<String>) {
        self.ledger.borrow_mut().0.push(Permit { environment, version, since: self.cloud.lock().log.len() });
    }
}

/// No version is a part of another.
fn version(branch: &str, pushes: usize) -> String {
    format!("{branch}-v{pushes}-end")
}

pub fn is_an_answer(reply: &str) -> bool {
    ["**Applied", "**Not applied", "**The apply of"].iter().any(|start| reply.starts_with(start))
}

fn asks_for_a_person(reply: &str) -> bool {
    reply.contains("`furrow apply ") || reply.starts_with("**The automatic apply")
}
