//! What is known of where a repository's states are: what the engine has shown, and the ids of older records.

use anyhow::Result;
use itertools::Itertools;

use super::database::Flush;
use super::sql::sql;
use super::subjects::wake_where;
use super::{Store, Tx, now};
use crate::model::{KnownRoots, ObservedRoot, RepoKey, Run, Seen, StateId, Topic};

const HOUR_MS: i64 = 3600 * 1000;

impl Store {
    pub async fn known_roots(&self, repo: &RepoKey) -> Result<KnownRoots> {
        let select = "SELECT data FROM observed_roots WHERE repo = $1 ORDER BY seen_at DESC";
        let rows = self.open_observed(sql(select, &[repo]).values(&self.readers).await?)?;
        let observed = rows.into_iter().into_group_map_by(|row| row.key.place.clone());
        let mut known = KnownRoots { observed, ..KnownRoots::default() };
        // Other repositories' too, so that this one cannot take their states for its own.
        let select = "SELECT id, address FROM former_ids WHERE repo = $1 OR address IS NOT NULL";
        for (id, address) in sql(select, &[repo]).rows::<(String, Option<String>)>(&self.readers).await? {
            match address {
                Some(address) => _ = known.former_ids.insert(StateId(address), StateId(id)),
                None => _ = known.unclaimed_ids.insert(StateId(id)),
            }
        }
        Ok(known)
    }

    /// Gives each former id its address. The first claim on either holds, and an id that loses is no longer offered.
    pub async fn claim_former_ids(&self, repo: &RepoKey, claims: &[(StateId, StateId)]) -> Result<()> {
        let mut tx = self.write([repo], Flush::Now).await?;
        for (id, address) in claims {
            let claim = "UPDATE former_ids SET address = $2 WHERE id = $1 AND address IS NULL
                 AND NOT EXISTS (SELECT 1 FROM former_ids WHERE address = $2)
                 AND NOT EXISTS (SELECT 1 FROM environments WHERE address = $2)";
            sql(claim, &[&id.0, &address.0]).run(&mut tx).await?;
            sql("DELETE FROM former_ids WHERE id = $1 AND address IS NULL", &[&id.0]).run(&mut tx).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Files what a finished run showed of its root, and wakes those who may be waiting for it.
    pub(super) async fn observe_root(&self, tx: &mut Tx, run: &Run, seen: &Seen) -> Result<()> {
        let (Some(key), repo) = (&run.source.key, &run.subject.repo) else { return Ok(()) };
        let select = "SELECT data FROM observed_roots WHERE repo = $1 AND place = $2";
        let earlier = self.open_observed(sql(select, &[repo, &key.place.0]).values(&mut **tx).await?)?;
        let Some(observed) = ObservedRoot::after(run, seen, &earlier) else { return Ok(()) };
        let upsert = "INSERT INTO observed_roots VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (repo, place, version, origin) DO UPDATE SET seen_at = excluded.seen_at, data = excluded.data";
        let (origin, is_ephemeral) =
            (key.origin.map_or(0, |pull| pull.0.cast_signed()), i64::from(run.source.ephemeral));
        let data = self.seal.close("observed root", &observed)?;
        sql(upsert, &[repo, &key.place.0, &key.version.0, &origin, &is_ephemeral, &now(), &data]).run(tx).await?;
        if key.origin.is_none() && (observed.surprises > 0 || matches!(run.subject.topic, Topic::Branch(_))) {
            let wake = concat!(wake_where!(), ", priority = 0 WHERE subject = $2 OR (repo = $1 AND is_blocked = 1)");
            sql(wake, &[repo, &repo.subject(Topic::Branch(run.source.branch.clone()))]).run(tx).await?;
        }
        Ok(())
    }

    /// A row that is deleted too early costs an inspection. The newest of a standing project stays, since only a plan
    /// shows what its downloaded modules read.
    pub(super) async fn collect_observed_roots(&self) -> Result<()> {
        let delete = "DELETE FROM observed_roots WHERE (repo, place, version, origin) IN (
                 SELECT repo, place, version, origin FROM (
                     SELECT repo, place, version, origin, is_ephemeral, seen_at,
                         ROW_NUMBER() OVER (PARTITION BY repo, place, origin ORDER BY seen_at DESC) AS of_origin,
                         ROW_NUMBER() OVER (PARTITION BY repo, place ORDER BY seen_at DESC) AS of_place
                     FROM observed_roots) AS ranked
                 WHERE (seen_at < $1 AND of_origin > 4)
                     OR (seen_at < $2 AND (is_ephemeral = 1 OR (origin <> 0 AND of_place > 1))))";
        self.execute(sql(delete, &[&(now() - HOUR_MS), &(now() - 30 * 24 * HOUR_MS)])).await
    }

    fn open_observed(&self, rows: Vec<Vec<u8>>) -> Result<Vec<ObservedRoot>> {
        rows.iter().map(|data| self.seal.open("observed root", data)).collect()
    }
}
