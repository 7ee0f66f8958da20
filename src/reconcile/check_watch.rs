//! Notices a status or a check that ends without a webhook, for the pull requests that wait for one.
//!
//! It reads only the head's checks, which costs far less than a pass. It is in memory, and the sweep refills it.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use parking_lot::Mutex;

use super::Reconciler;
use crate::model::{CheckState, Pull, Repo, Subject};
use crate::store::Urgency;

const TICK: Duration = Duration::from_secs(5);
/// Until a head has waited for the first of a pair, it is looked at as often as the second says.
const PACES: [(Duration, Duration); 2] =
    [(Duration::from_secs(1800), Duration::ZERO), (Duration::from_secs(6 * 3600), Duration::from_secs(30))];
/// Keeps a busy repository within the forge's rate limit.
const MOST_IN_A_TICK: usize = 5;

#[derive(Default)]
pub(super) struct CheckWatch(Mutex<HashMap<Subject, Watched>>);

#[derive(Clone)]
struct Watched {
    repo: Repo,
    pull: Pull,
    since: Instant,
    looked_at: Instant,
    /// `None` at first, so the first look wakes the subject: a check may have ended since its pass.
    seen: Option<BTreeMap<String, CheckState>>,
}

impl CheckWatch {
    /// Call after each pass, with the pull request if it waits for a check.
    pub fn set(&self, subject: &Subject, repo: &Repo, waiting: Option<&Pull>) {
        let mut all = self.0.lock();
        let known = all.remove(subject);
        let Some(pull) = waiting else { return };
        let (now, known) = (Instant::now(), known.filter(|known| known.pull.head == pull.head));
        let (since, looked_at, seen) = known.map_or((now, now, None), |it| (it.since, it.looked_at, it.seen));
        all.insert(subject.clone(), Watched { repo: repo.clone(), pull: pull.clone(), since, looked_at, seen });
    }

    fn due(&self) -> Vec<(Subject, Watched)> {
        let is_due = |watched: &Watched| {
            let pace = PACES.into_iter().find(|(until, _)| watched.since.elapsed() < *until);
            pace.is_some_and(|(_, gap)| watched.looked_at.elapsed() >= gap)
        };
        let mut all = self.0.lock();
        let due = all.iter_mut().filter(|(_, watched)| is_due(watched)).sorted_by_key(|(_, it)| it.looked_at);
        let take = |(subject, watched): (&Subject, &mut Watched)| {
            watched.looked_at = Instant::now();
            (subject.clone(), watched.clone())
        };
        due.take(MOST_IN_A_TICK).map(take).collect()
    }
}

pub async fn run(reconciler: Reconciler) {
    loop {
        tokio::time::sleep(TICK).await;
        for (subject, watched) in reconciler.check_watch.due() {
            if let Err(error) = look(&reconciler.current().await, &subject, &watched).await {
                tracing::debug!("cannot read the checks of {subject}: {error:#}");
            }
        }
    }
}

async fn look(service: &Reconciler, subject: &Subject, Watched { repo, pull, seen, .. }: &Watched) -> Result<()> {
    // Another replica may have made the pass that ended the wait.
    let is_waiting = service.store.blocked_at(&subject.repo, &pull.head).await?.contains(subject);
    let known = service.forges.get(&subject.repo.forge).zip(service.config.repo(&subject.repo.forge, &repo.path));
    let Some((connection, config)) = known.filter(|_| is_waiting) else {
        service.check_watch.0.lock().retain(|other, watched| other != subject || watched.pull.head != pull.head);
        return Ok(());
    };
    let mut checks = connection.forge.checks(repo, pull).await?;
    checks.retain(|name, _| !config.settings.is_own_status(name));
    if seen.as_ref() != Some(&checks) {
        service.store.wake(std::slice::from_ref(subject), Urgency::Prompt).await?;
        service.wake_loops();
        if let Some(watched) = service.check_watch.0.lock().get_mut(subject).filter(|it| it.pull.head == pull.head) {
            watched.seen = Some(checks);
        }
    }
    Ok(())
}
