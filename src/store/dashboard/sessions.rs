//! The dashboard's sessions. A cookie is valid only while its row exists.

use anyhow::Result;
use jiff::Timestamp;

use crate::model::Digest;
use crate::store::Store;
use crate::store::database::{Flush, lock_key};

impl Store {
    pub async fn start_session(&self, id: &Digest, expires: Timestamp) -> Result<()> {
        let insert = sqlx::query("INSERT INTO sessions VALUES ($1, $2)").bind(&id.0).bind(expires.as_millisecond());
        self.execute(insert).await
    }

    pub async fn has_session(&self, id: &Digest) -> Result<bool> {
        let select = sqlx::query("SELECT id FROM sessions WHERE id = $1").bind(&id.0);
        Ok(select.fetch_optional(&self.readers).await?.is_some())
    }

    pub async fn end_session(&self, id: &Digest) -> Result<()> {
        let mut tx = self.begin([lock_key("sessions")].into(), Flush::Now).await?;
        sqlx::query("DELETE FROM sessions WHERE id = $1").bind(&id.0).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }
}
