//! The projects of the chaos run, and the lives that its pull requests lead.

use super::LANES;
use super::author::{Author, Scene};
use crate::hosts::Dice;
use crate::world::Cloud;

/// Each lane has one of every kind.
#[derive(Clone, Copy)]
pub struct Project {
    lane: usize,
    pub ephemeral: bool,
    pub auto: bool,
}

impl Project {
    fn name(self) -> String {
        format!("{}-{}-{}", if self.ephemeral { "preview" } else { "standing" }, self.approval(), self.lane)
    }

    fn approval(self) -> &'static str {
        if self.auto { "auto" } else { "manual" }
    }

    pub fn applies_each_push(self) -> bool {
        self.ephemeral && self.auto
    }

    pub fn environment(self, branch: &str) -> String {
        if self.ephemeral { format!("{}-{branch}", self.name()) } else { self.name() }
    }

    /// The path and the text of its one file.
    pub fn source(self, cloud: &Cloud, branch: &str, version: &str) -> (String, String) {
        let label = format!("{}/{version}", self.environment(branch));
        let resource = cloud.resource_as("it", &label, &format!("triggers_replace = \"{version}\""));
        (format!("{}/main.tf", self.name()), format!("terraform {{\n  backend \"http\" {{}}\n}}\n{resource}"))
    }
}

/// The repository's `furrow.yaml`.
pub fn projects(cloud: &Cloud) -> String {
    let entry = |project: Project| {
        let state = cloud.state_url(&(project.name() + if project.ephemeral { "-{pr}" } else { "" }));
        let backend = ["address", "lock_address", "unlock_address"].map(|key| format!("{key}: '{state}'")).join(", ");
        let (name, ephemeral, approval) = (project.name(), project.ephemeral, project.approval());
        format!("  - {{dir: {name}, ephemeral: {ephemeral}, approve: {approval}, backend_config: {{{backend}}}}}\n")
    };
    let kinds = |lane| [0, 1, 2, 3].map(|kind| Project { lane, ephemeral: kind >= 2, auto: kind % 2 == 1 });
    format!("projects:\n{}", (0..LANES).flat_map(kinds).map(entry).collect::<String>())
}

#[derive(Clone, Copy)]
pub enum Story {
    Rivals,
    ManualPreview,
    StaleApproval,
    AutoPreview,
    AppliedBeforeTheMerge,
    AppliedOnMerge,
    AppliedAfterTheMerge,
    NeverApproved,
    ShortLivedPreview,
}

/// The stories of each lane, for at least `pulls` pull requests. Each is told before any is repeated.
pub fn deal(dice: &Dice, pulls: usize) -> Vec<Vec<Story>> {
    use Story::*;
    let all = [
        Rivals,
        ManualPreview,
        StaleApproval,
        AutoPreview,
        AppliedBeforeTheMerge,
        AppliedOnMerge,
        AppliedAfterTheMerge,
        NeverApproved,
        ShortLivedPreview,
    ];
    let (mut hands, mut deck, mut dealt) = (vec![Vec::new(); LANES], Vec::new(), 0);
    for lane in (0..LANES).cycle() {
        if dealt >= pulls {
            break;
        }
        if deck.is_empty() {
            deck.extend(all);
        }
        let story = deck.swap_remove(dice.below(deck.len()));
        dealt += if matches!(story, Rivals) { 2 } else { 1 };
        hands[lane].push(story);
    }
    hands
}

pub async fn tell_all<'a>(scene: &'a Scene<'a>, lane: usize, stories: Vec<Story>, dice: Dice) {
    for story in stories {
        let project = match story {
            Story::ManualPreview => Project { lane, ephemeral: true, auto: false },
            Story::AutoPreview | Story::ShortLivedPreview => Project { lane, ephemeral: true, auto: true },
            Story::NeverApproved => Project { lane, ephemeral: dice.percent(50), auto: false },
            _ => Project { lane, ephemeral: false, auto: matches!(story, Story::AppliedOnMerge) },
        };
        tell(scene, story, project, &dice).await;
    }
}

async fn tell<'a>(scene: &'a Scene<'a>, story: Story, project: Project, dice: &Dice) {
    let author = Author::open(scene, project).await;
    if dice.percent(30) {
        tokio::time::sleep(dice.millis(0..1500)).await;
        author.push().await;
    }
    match story {
        Story::AppliedBeforeTheMerge => {
            author.gets_it_applied().await;
            author.pull.merge().await;
        }
        Story::AppliedAfterTheMerge | Story::AppliedOnMerge => {
            author.sees_the_plan_pass().await;
            if project.auto {
                author.permit();
            }
            author.pull.merge().await;
            author.gets_it_applied().await;
        }
        Story::StaleApproval => {
            let stale = author.reads_the_plan().await;
            author.push().await;
            refused(scene, "Stale approvals refused", &author.approves("lead", &stale).await);
            author.gets_it_applied().await;
            author.pull.merge().await;
        }
        Story::NeverApproved => {
            let id = author.reads_the_plan().await;
            refused(scene, "Approvals by a reader refused", &author.approves("reader", &id).await);
            author.pull.close().await;
        }
        Story::Rivals => rivals(scene, [author, Author::open(scene, project).await]).await,
        Story::ManualPreview | Story::AutoPreview => {
            author.gets_it_applied().await;
            if dice.percent(50) {
                author.push().await;
                author.gets_it_applied().await;
            }
            end_preview(scene, &author, project, dice).await;
        }
        Story::ShortLivedPreview => {
            tokio::time::sleep(dice.millis(0..3000)).await;
            end_preview(scene, &author, project, dice).await;
        }
    }
}

#[track_caller]
fn refused(scene: &Scene, figure: &'static str, answer: &str) {
    assert!(answer.starts_with("**Not applied"), "{answer}");
    scene.count(figure);
}

/// Two pull requests on one project are approved in the same instant, and only one may be applied.
async fn rivals(scene: &Scene<'_>, authors: [Author<'_>; 2]) {
    let [one, other] = &authors;
    let ids = tokio::join!(one.reads_the_plan(), other.reads_the_plan());
    one.permit();
    other.permit();
    tokio::join!(one.approves("lead", &ids.0), other.approves("lead", &ids.1));

    // Both may have been refused, for an earlier pull request's lock.
    let (winner, loser) = if other.is_applied() { (other, one) } else { (one, other) };
    loser.withdraw_permit();
    loser.pull.close().await;
    winner.gets_it_applied().await;
    winner.pull.merge().await;
    scene.count("Races for one project");
}

async fn end_preview(scene: &Scene<'_>, author: &Author<'_>, project: Project, dice: &Dice) {
    if project.auto {
        author.permit_teardown();
    }
    match dice.below(3) {
        0 => author.pull.close().await,
        1 => author.pull.merge().await,
        _ => scene.world.host.delete_branch(&author.pull.branch).await,
    }
    author.gets_it_torn_down().await;
}
