//! Decides whether a run may fetch a repository with the bot's token. It gets no more than its
//! author could read, or than the default branch already uses.

use anyhow::Result;

use super::{Connection, Proxy, in_use};
use crate::forge::{ForgeError, or_default};
use crate::model::{Operation, Pull, Purpose, Run};
use crate::runs::Runs;

const LIST_IT: &str = "the operator can add it to `module_repos` in the server file";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    /// `module_repos` leaves it out, or it is another owner's.
    NotListed,
    HiddenFromBot,
    /// The author, named by login, cannot read it.
    ClosedTo(String),
    /// The author's login, and why the forge would not say whether they can read it.
    Unconfirmed(String, String),
    NoAuthor,
}

impl Refusal {
    /// The cause and the remedy.
    pub fn explain(&self, path: &str) -> String {
        let unused = "and no submodule or literal module `source` on the default branch leads to it";
        match self {
            Self::NotListed => format!(
                "{path} is not among the repositories that this one may take private modules from. To allow it, \
                 {LIST_IT}."
            ),
            Self::HiddenFromBot => {
                format!("furrow's account cannot read {path}. Check the module's source, or give the account access.")
            }
            Self::ClosedTo(author) => format!(
                "{author}, who opened this pull request, cannot read {path}, {unused}. Give {author} read access and \
                 plan again, or {LIST_IT}."
            ),
            Self::Unconfirmed(author, why) => format!(
                "furrow cannot confirm that {author}, who opened this pull request, can read {path}, {unused}. {why}. \
                 Or {LIST_IT}."
            ),
            Self::NoAuthor => format!(
                "This run has no author who can read {path}, {unused}. Propose the change in a pull request by \
                 someone who can, or {LIST_IT}."
            ),
        }
    }
}

/// `path` is in lower case. The checks that need no call to the forge come first.
pub async fn check(proxy: &Proxy, path: &str) -> Result<Result<(), Refusal>> {
    let Proxy { rules, own, runs: Runs { store, .. }, run, .. } = proxy;
    if !rules.may_fetch_modules_from(&own.path, path) {
        return Ok(Err(Refusal::NotListed));
    }
    if rules.lists_module_repos() || own.path.eq_ignore_ascii_case(path) {
        return Ok(Ok(()));
    }
    if !was_granted(proxy, path).await? {
        let connection = proxy.connection().await?;
        let pull = match run.subject.topic.pull() {
            Some(number) => or_default(connection.forge.pull(&connection.own, number).await.map(Some))?,
            None => None,
        };
        if !runs_default_branch(run, pull.as_ref(), &connection.own.default_branch)
            && let Err(refusal) = author_reads(connection, pull.as_ref(), path).await
            && !in_use::by_default_branch(proxy, connection, path).await?
        {
            return Ok(Err(refusal));
        }
    }
    store.grant_module(&own.key, &run.source.archive, path).await.map(Ok)
}

/// Whether the same source archive has fetched it before or, for a plan of a branch, the last applied source has. A
/// pull request's proposal is always checked again.
async fn was_granted(proxy: &Proxy, path: &str) -> Result<bool> {
    let Proxy { own, runs: Runs { store, .. }, run, .. } = proxy;
    if is_proposed(run) {
        return Ok(false);
    }
    if store.has_module_grant(&own.key, &run.source.archive, path).await? {
        return Ok(true);
    }
    let environment = if plans_a_branch(run) { store.environment(&run.state_id).await? } else { None };
    match environment.filter(|environment| environment.applied.is_some()).and_then(|environment| environment.source) {
        Some(applied) => store.has_module_grant(&own.key, &applied.archive, path).await,
        None => Ok(false),
    }
}

async fn author_reads(connection: &Connection, pull: Option<&Pull>, path: &str) -> Result<(), Refusal> {
    let author = pull.and_then(|pull| pull.author.as_ref()).ok_or(Refusal::NoAuthor)?;
    let login = author.login.clone();
    match connection.forge.can_read(path, author).await {
        Ok(true) => Ok(()),
        Ok(false) => Err(Refusal::ClosedTo(login)),
        Err(ForgeError::NotFound(_)) => Err(Refusal::HiddenFromBot),
        Err(ForgeError::Refused(why)) => Err(Refusal::Unconfirmed(login, why)),
        Err(error) => {
            tracing::warn!("cannot ask who may read {path}: {error}");
            Err(Refusal::Unconfirmed(login, "The forge did not answer: plan again".to_owned()))
        }
    }
}

/// Whether all of the run's code is the default branch's. A fork's branch may have the same name.
fn runs_default_branch(run: &Run, pull: Option<&Pull>, default_branch: &str) -> bool {
    let may_be_a_forks = match pull {
        Some(pull) => pull.foreign && pull.head_branch == default_branch,
        None => run.subject.topic.pull().is_some(),
    };
    run.source.branch == default_branch
        && run.source.merged_into.is_none()
        && !is_proposed(run)
        && (plans_a_branch(run) || !may_be_a_forks)
}

fn is_proposed(run: &Run) -> bool {
    purpose(run) == Some(Purpose::Proposal) || (is_inspection(run) && run.subject.topic.pull().is_some())
}

fn is_inspection(run: &Run) -> bool {
    matches!(run.operation, Operation::Inspect(_))
}

fn plans_a_branch(run: &Run) -> bool {
    matches!(purpose(run), Some(Purpose::CatchUp | Purpose::Drift | Purpose::Rollback))
}

fn purpose(run: &Run) -> Option<Purpose> {
    run.as_plan().map(|operation| operation.purpose)
}
