//! The keys that sign identity tokens, encrypted, and shared by all replicas.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use sqlx::{Any, Executor};

use super::database::{Flush, lock_key};
use super::sql::sql;
use super::{Store, Tx, timestamp};
use crate::identity::{KeyRing, SigningKey, StoredKey};
use crate::model::Period;

const PURPOSE: &str = "signing key";
/// A key is marked as needed for this much longer than it is, so that most tokens cost no write.
const SLACK: Duration = Duration::from_secs(3600);
const ROTATION: Period = Period::days(90);
/// How long a new key is published before it signs, unless the operator says otherwise.
pub const KEY_NOTICE: Period = Period::days(1);

impl Store {
    /// Makes the first key if there is none.
    pub async fn signing_keys(&self) -> Result<KeyRing> {
        match self.stored_keys(&self.readers).await? {
            keys if keys.is_empty() => self.add_key(Timestamp::now(), |keys| keys.is_empty(), false).await,
            keys => Ok(KeyRing(keys)),
        }
    }

    /// The key to sign with. It stays published until `expiry` at least.
    pub async fn key_for(&self, expiry: Timestamp) -> Result<SigningKey> {
        let signer = self.signing_keys().await?.signer(Timestamp::now()).clone();
        if signer.needed_until < expiry {
            let update = "UPDATE signing_keys SET needed_until = $2 WHERE id = $1 AND needed_until < $2";
            self.execute(sql(update, &[&signer.key.id, &(expiry + SLACK).as_millisecond()])).await?;
        }
        Ok(signer.key)
    }

    /// Adds a key that signs from `signs_from` on, in place of any that has not begun to. `revokes` deletes all others.
    pub async fn rotate_key(&self, signs_from: Timestamp, revokes: bool) -> Result<KeyRing> {
        self.add_key(signs_from, |_| true, revokes).await
    }

    pub async fn export_keys(&self) -> Result<KeyRing> {
        self.signing_keys().await?;
        self.execute(sql("UPDATE signing_keys SET is_exported = 1", &[])).await?;
        self.signing_keys().await
    }

    /// Deletes withdrawn keys. If verifiers read the keys from furrow itself, it also replaces an old one.
    pub async fn tend_keys(&self, is_own_issuer: bool) -> Result<()> {
        let (ring, now) = (KeyRing(self.stored_keys(&self.readers).await?), Timestamp::now());
        for withdrawn in ring.0.iter().filter(|key| !ring.is_published(key, now)) {
            self.execute(sql("DELETE FROM signing_keys WHERE id = $1", &[&withdrawn.key.id])).await?;
        }
        let is_due =
            |keys: &[StoredKey]| keys.last().is_some_and(|it| !it.is_exported && it.signs_from + ROTATION < now);
        if is_own_issuer && is_due(&ring.0) {
            self.add_key(now + KEY_NOTICE, is_due, false).await?;
        }
        Ok(())
    }

    /// `is_wanted` is asked under a lock, since another replica may just have added one.
    async fn add_key(
        &self,
        signs_from: Timestamp,
        is_wanted: impl FnOnce(&[StoredKey]) -> bool,
        revokes: bool,
    ) -> Result<KeyRing> {
        let key = tokio::task::spawn_blocking(SigningKey::generate).await??;
        let mut tx: Tx = self.begin([lock_key(PURPOSE)].into(), Flush::Now).await?;
        let before = self.stored_keys(&mut *tx).await?;
        if is_wanted(&before) {
            let delete = "DELETE FROM signing_keys WHERE $1 = 1 OR (needed_until = 0 AND signs_from > $2)";
            sql(delete, &[&i64::from(revokes), &super::now()]).run(&mut tx).await?;
            // Whoever has exported one key must export the next too, so it must not be replaced behind their back.
            let is_exported = i64::from(before.iter().any(|key| key.is_exported));
            let signs_from = if before.is_empty() { super::now() } else { signs_from.as_millisecond() };
            let insert = "INSERT INTO signing_keys (id, signs_from, is_exported, data) VALUES ($1, $2, $3, $4)";
            sql(insert, &[&key.id, &signs_from, &is_exported, &self.seal.close(PURPOSE, &key)?]).run(&mut tx).await?;
        }
        let keys = self.stored_keys(&mut *tx).await?;
        tx.commit().await?;
        Ok(KeyRing(keys))
    }

    async fn stored_keys(&self, from: impl Executor<'_, Database = Any>) -> Result<Vec<StoredKey>> {
        let select = "SELECT signs_from, needed_until, is_exported, data FROM signing_keys ORDER BY signs_from, id";
        let open = |(signs_from, needed_until, is_exported, data): (i64, i64, i64, Vec<u8>)| {
            let (signs_from, needed_until) = (timestamp(signs_from), timestamp(needed_until));
            Ok(StoredKey {
                key: self.seal.open(PURPOSE, &data)?,
                signs_from,
                needed_until,
                is_exported: is_exported == 1,
            })
        };
        sql(select, &[]).rows(from).await?.into_iter().map(open).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_old_key_is_replaced_once_unless_verifiers_may_have_a_copy_of_it() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), None).await.unwrap().upgraded().await.unwrap();
        let count_after = async |days: i64, is_own_issuer| {
            let older = "UPDATE signing_keys SET signs_from = signs_from - $1, needed_until = needed_until - $1";
            store.execute(sql(older, &[&(days * 86_400_000)])).await.unwrap();
            store.tend_keys(is_own_issuer).await.unwrap();
            store.signing_keys().await.unwrap().0.len()
        };
        let signer = async |lasts| store.key_for(Timestamp::now() + Period::days(lasts)).await.unwrap().id;
        let first = signer(1).await;
        assert_eq!([count_after(89, true).await, count_after(2, false).await], [1, 1]);
        assert_eq!([count_after(0, true).await, count_after(0, true).await], [2, 2]);
        assert_eq!(signer(3).await, first);
        assert_eq!(count_after(2, true).await, 2);
        assert_ne!(signer(1).await, first);
        assert_eq!(count_after(2, true).await, 1);

        store.export_keys().await.unwrap();
        assert_eq!(count_after(200, true).await, 1);
        store.rotate_key(Timestamp::now(), true).await.unwrap();
        assert_eq!(count_after(200, true).await, 1);
    }
}
