//! The part of a migration that SQL cannot do, since records are sealed.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Store, Tx};

impl Store {
    /// Schema 4 names at most the last pull request that applied. A lock's holder that has applied has work there too.
    /// Which objects either changed is not known.
    pub(super) async fn list_unmerged_work(&self, tx: &mut Tx) -> Result<()> {
        let select = sqlx::query_as(
            "SELECT environments.address, data, locks.pull FROM environments
             LEFT JOIN locks ON locks.address = environments.address AND EXISTS (
                 SELECT 1 FROM runs WHERE runs.address = locks.address AND plan IS NOT NULL
                     AND subject = locks.repo || '/pull/' || locks.pull)",
        );
        let rows: Vec<(String, Vec<u8>, Option<i64>)> = select.fetch_all(&mut **tx).await?;
        for (state_id, sealed, holder) in rows {
            let mut record: Value = self.seal.open("environment", &sealed)?;
            let pulls: BTreeSet<i64> = record["unmerged"].as_i64().into_iter().chain(holder).collect();
            record["work"] =
                pulls.iter().map(|pull| json!({ "pull": pull, "is_known": false, "objects": {} })).collect();
            let update = sqlx::query("UPDATE environments SET data = $1, revision = revision + 1 WHERE address = $2");
            update.bind(self.seal.close("environment", &record)?).bind(state_id).execute(&mut **tx).await?;
        }
        Ok(())
    }
}
