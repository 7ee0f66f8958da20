//! `furrow doctor --trial`: takes a scratch pull request through the running service, on the real forge.
//!
//! Its base is a scratch branch too, with none of the repository's history. So it plans no real project, starts none of
//! the repository's CI, and cannot be merged into real code.

use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use super::Checkup;
use crate::cli::{print, repos};
use crate::config::{ForgeAuth, ForgeConfig, ServerConfig};
use crate::forge::{self, Forge};
use crate::model::{GitRemote, PullNumber, Repo, Requirement, Sha, Thread, User};
use crate::runtime::{blocking, random_seed};
use crate::source::Mirror;

/// A person's token. furrow takes no command from its own account, so without this someone has to comment.
const WRITER_TOKEN: &str = "WRITER_TOKEN";
const PROJECT: &str = "furrow-trial";
const FILES: [(&str, &str); 2] = [
    ("furrow.yaml", "projects:\n  - { dir: furrow-trial, ephemeral: true }\n"),
    ("furrow-trial/main.tf", "resource \"terraform_data\" \"trial\" {\n  input = \"This is not in any cloud.\"\n}\n"),
];
const FOR_A_WEBHOOK: Duration = Duration::from_secs(45);
const FOR_A_RUN: Duration = Duration::from_secs(180);
const FOR_A_PERSON: Duration = Duration::from_secs(900);
const POLL: Duration = Duration::from_secs(1);
const LINES_QUOTED: usize = 8;

struct Trial<'a> {
    config: &'a ServerConfig,
    settings: &'a ForgeConfig,
    bot: Arc<dyn Forge>,
    account: User,
    writer: Option<Arc<dyn Forge>>,
    repo: Repo,
    plan_status: String,
    branches: [String; 2],
    git_dir: TempDir,
    pull: Option<(PullNumber, String)>,
    /// An apply was approved, and no teardown has been seen.
    may_be_live: bool,
}

pub(super) async fn run(config: &ServerConfig, typed: &str, checkup: &mut Checkup) {
    if checkup.failures > 0 {
        return checkup.warn("trial", format!("{typed}: not tried; fix what failed first"));
    }
    let Some(mut trial) = checkup.or_fail("trial", Trial::prepare(config, typed).await) else { return };
    let outcome = tokio::select! {
        outcome = trial.go_through(checkup) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("it was interrupted")),
    };
    checkup.or_fail("trial", outcome);
    checkup.record("clean-up", trial.clean_up().await);
}

impl<'a> Trial<'a> {
    async fn prepare(config: &'a ServerConfig, typed: &str) -> Result<Self> {
        let (name, path) = repos::named(config, typed)?;
        let settings = config.forge(&name).context("there is no such forge")?;
        let rules = &config.repo(&name, &path).context("no [[repo]] matches")?.settings;
        ensure!(rules.apply, "the server file has `apply = false` for {path}; lift that for the trial");
        ensure!(
            rules.allows_local_state,
            "it needs a local state, so run it with a server file without `database_url` and `[kubernetes]`"
        );
        let needs_a_review =
            [Requirement::Approved, Requirement::NotAuthor].iter().any(|it| rules.require_ephemeral.contains(it));
        ensure!(!needs_a_review, "`require_ephemeral` asks for a second person; lift that for the trial");
        let as_writer = |token: String| ForgeConfig { auth: ForgeAuth::Token(token.trim().into()), ..settings.clone() };
        let token = std::env::var(WRITER_TOKEN).ok().filter(|token| !token.is_empty());
        let (bot, writer) = (forge::connect(settings)?, token.map(|it| forge::connect(&as_writer(it))).transpose()?);
        let (account, repo) = (bot.identity().await?, bot.repo_by_path(&path).await?);
        if let Some(writer) = &writer {
            let person = writer.identity().await.context(WRITER_TOKEN)?;
            ensure!(person != account, "{WRITER_TOKEN} is of furrow's own account, whose comments are no commands");
            ensure!(
                bot.can_write(&repo, &person).await?,
                "{WRITER_TOKEN} is of {}, who cannot write to {path}",
                person.login
            );
        }
        let id = random_seed()?.prefix(8);
        let trial = Self {
            config,
            settings,
            bot,
            account,
            writer,
            repo,
            plan_status: rules.status_names()[0].clone(),
            branches: ["base", "head"].map(|role| format!("{PROJECT}-{id}-{role}")),
            git_dir: TempDir::new()?,
            pull: None,
            may_be_live: false,
        };
        trial.webhooks("authentic").await?;
        trial.announce()?;
        Ok(trial)
    }

    fn announce(&self) -> Result<()> {
        let ([base, head], path) = (&self.branches, &self.repo.path);
        print(format!(
            "\nThe trial creates, in {path}:\n  \
             the branches {base} and {head}, with none of its code\n  \
             a pull request from the second into the first\n  \
             one `terraform_data` resource, in a state on this server; it uses no cloud\n\
             It then destroys the resource, closes the pull request and deletes the branches.\n\n"
        ))?;
        if std::io::stdin().is_terminal() {
            print("Go on? [y/N] ")?;
            let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(answer.trim().to_lowercase().starts_with('y'), "nothing was created");
        }
        Ok(())
    }

    async fn go_through(&mut self, checkup: &Checkup) -> Result<()> {
        let [base, head] = self.branches.clone();
        let (authentic, forged) = (self.webhooks("authentic").await?, self.webhooks("unauthentic").await?);
        let remedy = format!("it needs the right to push, or set {WRITER_TOKEN} to a writer's token");
        let pushed =
            self.git(move |git, remote| git.push_new(remote, &[(&base, &[("README", "A trial.\n")]), (&head, &FILES)]));
        let commit = pushed.await.with_context(|| format!("the branches cannot be pushed; {remedy}"))?;
        let [base, head] = &self.branches;
        let opened = self.author().open_pull(&self.repo, head, base, "A trial of furrow, which closes by itself").await;
        let (number, page) = self.pull.insert(opened.context("the pull request cannot be opened")?).clone();
        checkup.ok("trial", format!("opened {page}"));

        let route = format!("/webhooks/{}", self.settings.name);
        let arrival = async || {
            ensure!(
                self.webhooks("unauthentic").await? == forged,
                "webhooks arrive with the wrong secret; run `furrow doctor --fix`"
            );
            Ok((self.webhooks("authentic").await? > authentic).then_some(()))
        };
        wait(FOR_A_WEBHOOK, arrival).await?.with_context(|| {
            format!("no webhook has reached {route}; the forge's list of deliveries says why. Check `public_url` and the proxy")
        })?;
        checkup.ok("trial", "the forge's webhooks arrive, with the right secret");

        let id = self.planned(number, &commit, checkup).await?;
        checkup.ok("trial", format!("the report has the plan {id}, and {} has passed", self.plan_status));
        self.may_be_live = true;
        self.approve(number, &id, checkup).await?;
        checkup.ok("trial", "a writer's comment has applied it");

        self.author().close_pull(&self.repo, number).await.context("the pull request cannot be closed")?;
        let destroy = |report: &str| offer(report).filter(|offered| *offered != id && report.contains("Destroy plan"));
        let id = self.report("a destroy plan, after the close", number, destroy).await?;
        self.approve(number, &id, checkup).await?;
        self.report("a verified teardown", number, |report| report.contains("### Destroyed").then_some(())).await?;
        self.may_be_live = false;
        checkup.ok("trial", "closing it led to a teardown, and the state is empty");
        Ok(())
    }

    /// Returns the plan's id.
    async fn planned(&self, number: PullNumber, commit: &Sha, checkup: &Checkup) -> Result<String> {
        // An App is no writer, so its own pull request is not trusted.
        let permit = format!("furrow plan {commit}");
        let is_settled = |report: &str| (offer(report).is_some() || report.contains(&permit)).then(|| offer(report));
        if self.report("a plan", number, is_settled).await?.is_none() {
            self.ask(number, &permit, checkup).await?;
        }
        let id = self.report("a plan", number, offer).await?;
        let has_passed = async || Ok(self.bot.has_passed(&self.repo, commit, &self.plan_status).await?.then_some(()));
        wait(FOR_A_WEBHOOK, has_passed).await?.with_context(|| {
            format!(
                "the plan is posted, but {} has not passed; the service's log has the forge's answer",
                self.plan_status
            )
        })?;
        Ok(id)
    }

    async fn approve(&self, number: PullNumber, id: &str, checkup: &Checkup) -> Result<()> {
        let reply = self.ask(number, &format!("furrow apply {id}"), checkup).await?;
        ensure!(reply.starts_with("**Applied"), "the plan {id} was not applied. furrow replied: {}", quoted(&reply));
        Ok(())
    }

    /// Has a writer make this comment, and returns furrow's reply.
    async fn ask(&self, number: PullNumber, command: &str, checkup: &Checkup) -> Result<String> {
        let thread = Thread::Pull(number);
        let earlier = self.bot.comments(&self.repo, thread).await?.len();
        let patience = match (&self.writer, &self.pull) {
            (Some(writer), _) => writer.post_comment(&self.repo, thread, command).await.map(|_| FOR_A_RUN)?,
            (None, pull) => {
                let page = pull.as_ref().map_or("", |(_, page)| page);
                checkup.say("you", "trial", format!("comment `{command}` on {page}"));
                FOR_A_PERSON
            }
        };
        let reply = async || {
            let new = self.bot.comments(&self.repo, thread).await?.into_iter().skip(earlier);
            let mut since =
                new.skip_while(|comment| comment.author == self.account || !comment.body.contains("furrow"));
            // The notice that asks for a teardown's approval may come in between.
            let is_reply = |body: &str| body.starts_with("**Not applied") || !body.contains(&format!("`{command}`"));
            Ok(since.find(|it| it.author == self.account && is_reply(&it.body)).map(|it| it.body))
        };
        wait(patience, reply).await?.with_context(|| {
            format!("furrow has not answered `{command}`; check that the webhook sends comments, and the service's log")
        })
    }

    /// Waits until `find` has something in the report, or the report says that it has failed.
    async fn report<T>(&self, wanted: &str, number: PullNumber, find: impl Fn(&str) -> Option<T>) -> Result<T> {
        let mut last = None;
        let look = async || {
            let comments = self.bot.comments(&self.repo, Thread::Pull(number)).await?;
            last = comments.into_iter().find(|comment| comment.author == self.account).map(|comment| comment.body);
            let Some(report) = &last else { return Ok(None) };
            let has_failed =
                report.lines().find(|line| line.starts_with("###")).is_some_and(|it| it.contains("failed"));
            ensure!(!has_failed, "in place of {wanted}, the report says: {}", quoted(report));
            Ok(find(report))
        };
        match (wait(FOR_A_RUN, look).await?, last) {
            (Some(found), _) => Ok(found),
            (None, Some(report)) => bail!("in place of {wanted}, the report still says: {}", quoted(&report)),
            (None, None) => bail!("furrow has posted no report; the service's log says why"),
        }
    }

    async fn clean_up(&self) -> Result<String> {
        let [base, head] = self.branches.clone();
        if let Some((number, page)) = &self.pull {
            // The branches go in any case, which closes it too.
            if let Err(error) = self.author().close_pull(&self.repo, *number).await {
                tracing::debug!("cannot close {page}: {error}");
            }
        }
        let left = format!("delete the branches {base} and {head} by hand, if they exist");
        self.git(move |git, remote| git.delete_remote(remote, &[&head, &base])).await.context(left)?;
        let live = self.pull.as_ref().filter(|_| self.may_be_live).map(|(number, _)| format!("{PROJECT}/pr-{number}"));
        let advice = live.map(|name| format!("; if `furrow envs` lists {name}, run `furrow envs destroy {name}`"));
        Ok(format!("the trial's branches are deleted{}", advice.unwrap_or_default()))
    }

    fn author(&self) -> &dyn Forge {
        self.writer.as_deref().unwrap_or(self.bot.as_ref())
    }

    async fn git<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Mirror, &GitRemote) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (mirror, remote) =
            (Mirror::new(self.git_dir.path().to_owned()), self.author().git_remote(&self.repo).await?);
        blocking(move || work(&mirror, &remote)).await
    }

    /// How many of this forge's webhooks the service has had with this result.
    async fn webhooks(&self, result: &str) -> Result<u64> {
        let listen = self.config.listen;
        let local =
            if listen.ip().is_unspecified() { SocketAddr::from((Ipv4Addr::LOCALHOST, listen.port())) } else { listen };
        let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(5)).build()?;
        let read = async { client.get(format!("http://{local}/metrics")).send().await?.text().await };
        let metrics = read
            .await
            .ok()
            .with_context(|| format!("furrow does not answer at {local}; start `furrow serve` there first"))?;
        let name = format!("furrow_forge_webhooks_total{{forge=\"{}\",result=\"{result}\"}} ", self.settings.name);
        let count = metrics.lines().find_map(|line| line.strip_prefix(&name)?.parse().ok());
        count.with_context(|| format!("the service at {local} has another version or server file; restart it"))
    }
}

/// `None` if `probe` has found nothing in time.
async fn wait<T>(patience: Duration, mut probe: impl AsyncFnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let deadline = Instant::now() + patience;
    loop {
        match probe().await? {
            None if Instant::now() < deadline => sleep(POLL).await,
            found => return Ok(found),
        }
    }
}

/// The id that a report offers.
fn offer(report: &str) -> Option<String> {
    Some(report.rsplit_once("`furrow apply ")?.1.split(['`', ' ']).next()?.to_owned())
}

/// The first lines of a comment's prose.
fn quoted(comment: &str) -> String {
    let prose = comment.lines().filter(|line| !line.is_empty() && !line.starts_with(['<', '|', '`']));
    Vec::from_iter(prose.take(LINES_QUOTED)).join(" ")
}
