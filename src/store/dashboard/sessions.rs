//! The dashboard's sessions. A cookie is valid only while its row exists.

use anyhow::Result;
use jiff::Timestamp;

use crate::model::Digest;
use crate::store::Store;
use crate::store::database::{Flush, lock_key};
use crate::store::sql::sql;

impl Store {
    pub async fn start_session(&self, id: &Digest, expires: Timestamp) -> Result<()> {
        self.execute(sql("INSERT INTO sessions VALUES ($1, $2)", &[&id.0, &expires.as_millisecond()])).await
    }

    pub async fn has_session(&self, id: &Digest) -> Result<bool> {
        let select = "SELECT id FROM sessions WHERE id = $1";
        sql(select, &[&id.0]).exists(&self.readers).await
    }

    pub async fn end_session(&self, id: &Digest) -> Result<()> {
        let mut tx = self.begin([lock_key("sessions")].into(), Flush::Now).await?;
        sql("DELETE FROM sessions WHERE id = $1", &[&id.0]).run(&mut tx).await?;
        Ok(tx.commit().await?)
    }
}
