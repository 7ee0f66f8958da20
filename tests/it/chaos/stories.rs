//! The lives that the pull requests of the chaos run lead.

use super::LANES;
use super::author::{Author, Scene};
use super::ledger::Objects;
use super::projects::{CHECK, Kind, LABEL, Project};
use crate::hosts::Dice;
use crate::world::has;

#[derive(Clone, Copy, Debug)]
pub enum Story {
    Rivals,
    StaleApproval,
    AppliedBeforeTheMerge,
    AppliedOnMerge,
    AppliedAfterTheMerge,
    NeverApproved,
    Automerged,
    Dependant,
    WithoutRefresh,
    RefreshOnly,
    PlanOfAnother,
    PlanOfAll,
    Import,
    StateMv,
    StateRm,
    ManualPreview,
    AutoPreview,
    ShortLivedPreview,
    PreviewOnRequest,
    PreviewByLabel,
    PreviewAfterCi,
}

/// The stories of each lane, for at least `pulls` pull requests. Each is told before any is repeated.
pub fn deal(dice: &Dice, pulls: usize) -> Vec<Vec<Story>> {
    use Story::*;
    let all = [
        Rivals,
        StaleApproval,
        AppliedBeforeTheMerge,
        AppliedOnMerge,
        AppliedAfterTheMerge,
        NeverApproved,
        Automerged,
        Dependant,
        WithoutRefresh,
        RefreshOnly,
        PlanOfAnother,
        Import,
        StateMv,
        StateRm,
        ManualPreview,
        AutoPreview,
        ShortLivedPreview,
        PreviewOnRequest,
        PreviewByLabel,
        PreviewAfterCi,
    ];
    let (mut hands, mut deck, mut decks, mut dealt) = (vec![Vec::new(); LANES], Vec::new(), 0, 0);
    for lane in (0..LANES).cycle() {
        if dealt >= pulls {
            break;
        }
        if deck.is_empty() {
            // `plan --all` costs as many runs as several other stories together.
            deck.extend(all.into_iter().chain((decks % 4 == 0).then_some(PlanOfAll)));
            decks += 1;
        }
        let story = deck.swap_remove(dice.below(deck.len()));
        dealt += if matches!(story, Rivals) { 2 } else { 1 };
        hands[lane].push(story);
    }
    hands
}

pub async fn tell_all<'a>(scene: &'a Scene<'a>, lane: usize, stories: Vec<Story>, dice: Dice) {
    use Story::*;
    for story in stories {
        let kind = match story {
            NeverApproved if dice.percent(50) => Kind::ManualPreview,
            Rivals | StaleApproval | AppliedBeforeTheMerge | AppliedAfterTheMerge | NeverApproved => Kind::Manual,
            Automerged | WithoutRefresh | RefreshOnly => Kind::Manual,
            AppliedOnMerge => Kind::Auto,
            Dependant => Kind::Dependant,
            PlanOfAnother | PlanOfAll | Import | StateMv | StateRm => Kind::Untouched,
            ManualPreview => Kind::ManualPreview,
            AutoPreview | ShortLivedPreview => Kind::AutoPreview,
            PreviewOnRequest => Kind::OnRequest,
            PreviewByLabel => Kind::Labelled,
            PreviewAfterCi => Kind::Checked,
        };
        tell(scene, story, Project { lane, kind }, &dice).await;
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
            author.sees_status("furrow/plan", &["success"]).await;
            if project.is_auto() {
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
        Story::Automerged => author.gets_it_merged().await,
        Story::Dependant => {
            author.gets_it_merged().await;
            scene.count("Dependants applied after their upstream");
        }
        Story::WithoutRefresh => {
            author.plans_and_applies("plan -refresh=false", "made with `-refresh=false`", || author.permit()).await;
            assert!(author.is_applied(), "pull request {} is called applied, and is not", author.pull.number);
            author.gets_it_applied().await;
            author.pull.merge().await;
            scene.count("Plans with `-refresh=false` applied");
        }
        Story::RefreshOnly => {
            // It gets no permit, since it must make nothing. The full plan that follows it does that.
            let answer = author.plans_and_applies("plan -refresh-only", "made with `-refresh-only`", || ()).await;
            has(&answer, &["the state was refreshed"]);
            author.gets_it_applied().await;
            author.pull.merge().await;
            scene.count("Plans with `-refresh-only` applied");
        }
        Story::PlanOfAnother => {
            plan_untouched(&author, &format!("plan -p {}", project.name()), vec![project]).await;
            scene.count("Plans of an untouched project, by `-p`");
        }
        Story::PlanOfAll => {
            plan_untouched(&author, "plan --all", Project::untouched().collect()).await;
            scene.count("Plans with `--all`");
        }
        Story::Import | Story::StateMv | Story::StateRm => edit_the_state(&author, story, dice).await,
        Story::ManualPreview | Story::AutoPreview => {
            author.gets_it_applied().await;
            if dice.percent(50) {
                author.push().await;
                author.gets_it_live().await;
            }
            end_preview(&author, dice).await;
        }
        Story::ShortLivedPreview => {
            tokio::time::sleep(dice.millis(0..3000)).await;
            end_preview(&author, dice).await;
        }
        Story::PreviewOnRequest => preview_on_request(&author, dice).await,
        Story::PreviewByLabel => preview_by_label(&author, dice).await,
        Story::PreviewAfterCi => preview_after_ci(&author, dice).await,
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

/// Such plans must not hold the merge, and the merge must not apply them.
async fn plan_untouched(author: &Author<'_>, command: &str, projects: Vec<Project>) {
    let answer = author.asks("lead", command).await;
    for project in projects {
        let line = answer.lines().find(|line| line.starts_with(&format!("- `{}`: ", project.name())));
        // Which changes it has depends on the last edit of its state.
        assert!(line.is_some_and(|line| line.contains(" to ")), "{} is not planned: {answer}", project.name());
    }
    author.sees_status("furrow/apply", &["success"]).await;
    author.pull.merge().await;
}

async fn edit_the_state(author: &Author<'_>, story: Story, dice: &Dice) {
    let (scene, name) = (author.scene, author.project.name());
    let (command, done, after, figure): (_, _, &[_], _) = match story {
        Story::Import => {
            ("import terraform_data.new i-1", "1 imported", &[("old", "old"), ("new", "i-1")], "State edits: `import`")
        }
        Story::StateMv => {
            ("state mv terraform_data.old terraform_data.new", "1 moved", &[("new", "old")], "State edits: `state mv`")
        }
        _ => ("state rm terraform_data.old", "1 forgotten", &[], "State edits: `state rm`"),
    };
    let empty = format!(r#"{{"version": 4, "serial": 1, "lineage": "{name}", "resources": []}}"#);
    scene.cloud.lock().states.insert(name.clone(), empty.into());
    scene.cloud.add_by_hand(&name, "old");

    let after: Objects = after.iter().map(|(name, id)| ((*name).to_owned(), (*id).to_owned())).collect();
    let permit = || author.permit_edit(&after);
    has(&author.plans_and_applies(&format!("{command} -p {name}"), "### State change", permit).await, &[done]);
    // Neither may undo the edit, or apply the plan that follows it.
    match dice.percent(50) {
        true => author.pull.merge().await,
        false => author.pull.close().await,
    }
    scene.count(figure);
}

/// The answer also shows that furrow has had a pass in which it could have gone on too early.
async fn asks_why(author: &Author<'_>, reason: &str) {
    has(&author.asks("lead", "why").await, &[&format!("**`{}`:**", author.project.name()), reason]);
    author.scene.count("Answers to `why`");
}

async fn preview_on_request(author: &Author<'_>, dice: &Dice) {
    asks_why(author, "`furrow up`").await;
    author.permit_each_push();
    has(&author.asks("lead", "up").await, &[&format!("- `{}`: ", author.project.name())]);
    if dice.percent(30) {
        author.push().await;
    }
    author.gets_it_live().await;
    end_preview(author, dice).await;
    author.scene.count("Previews started by `up`");
}

async fn preview_by_label(author: &Author<'_>, dice: &Dice) {
    let (host, number) = (&author.scene.world.host, author.pull.number);
    author.reads(&format!("add the label `{LABEL}`")).await;
    if dice.percent(30) {
        host.add_label(number, "reader", LABEL).await;
        author.reads("`reader` put it on, who has no write access").await;
        host.remove_label(number, "reader", LABEL).await;
        author.scene.count("Labels by a reader ignored");
    }
    author.permit_each_push();
    host.add_label(number, "lead", LABEL).await;
    author.gets_it_live().await;

    author.permit_teardown();
    host.remove_label(number, "lead", LABEL).await;
    author.gets_it_torn_down().await;
    author.sees_status(&author.project.status(), &["abandoned", "skipped"]).await;
    author.pull.close().await;
    author.scene.count("Previews started and torn down by a label");
}

/// A check that has passed on one head does not count for the next.
async fn preview_after_ci(author: &Author<'_>, dice: &Dice) {
    let host = &author.scene.world.host;
    for is_a_later_head in [false].into_iter().chain(dice.percent(30).then_some(true)) {
        if is_a_later_head {
            author.push().await;
        }
        host.post_status(&author.pull.head(), CHECK, if dice.percent(50) { "pending" } else { "failure" }).await;
        asks_why(author, &format!("`{CHECK}`")).await;
        author.permit();
        host.post_status(&author.pull.head(), CHECK, "success").await;
        author.gets_it_live().await;
        author.scene.count("Heads that waited for a check");
    }
    end_preview(author, dice).await;
}

async fn end_preview(author: &Author<'_>, dice: &Dice) {
    if author.project.is_auto() {
        author.permit_teardown();
    }
    match dice.below(3) {
        0 => author.pull.close().await,
        1 => author.pull.merge().await,
        _ => author.scene.world.host.delete_branch(&author.pull.branch).await,
    }
    author.gets_it_torn_down().await;
}
