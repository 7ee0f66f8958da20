//! Which private repositories each source has fetched as modules, so that what was planned can be
//! applied and torn down even after its author has lost access to them.

use anyhow::Result;

use crate::model::{BlobId, RepoKey};
use crate::store::Store;
use crate::store::sql::sql;

impl Store {
    pub async fn grant_module(&self, repo: &RepoKey, source: &BlobId, module_repo: &str) -> Result<()> {
        let insert = "INSERT INTO module_grants VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.execute(sql(insert, &[repo, &source.0, &module_repo.to_lowercase()])).await
    }

    /// A source from a store of format 4 has the grant `*`, which matches every repository.
    pub async fn has_module_grant(&self, repo: &RepoKey, source: &BlobId, module_repo: &str) -> Result<bool> {
        let select =
            "SELECT source FROM module_grants WHERE repo = $1 AND source = $2 AND module_repo IN ($3, '*') LIMIT 1";
        sql(select, &[repo, &source.0, &module_repo.to_lowercase()]).exists(&self.readers).await
    }
}
