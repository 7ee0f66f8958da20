//! The part of the migration from format 4 that SQL cannot do, since records are encrypted.
//!
//! It works on bare JSON, so that it stays right however the types change later.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::{Map, Value, json};
use sqlx::AssertSqlSafe;

use super::sql::sql;
use super::{Store, Tx};
use crate::model::Digest;

impl Store {
    pub(super) async fn upgrade_records(&self, tx: &mut Tx) -> Result<()> {
        let holders = sqlx::query_as(
            "SELECT address, pull FROM locks WHERE EXISTS (SELECT 1 FROM runs
                 WHERE runs.address = locks.address AND plan IS NOT NULL AND subject = locks.repo || '/pull/' || locks.pull)",
        );
        let holders: BTreeMap<String, i64> = holders.fetch_all(&mut **tx).await?.into_iter().collect();
        let failed = self.read_writers(tx).await?;
        let environment = on_json(|record| environment(record, &holders, &failed));
        self.rewrite(tx, ["environments", "address", "data", "environment"], &environment).await?;
        // So that an old replica which was left running cannot write back a record that it read before.
        sqlx::query("UPDATE environments SET revision = revision + 1").execute(&mut **tx).await?;
        self.rewrite(tx, ["runs", "id", "last_record", "environment"], &environment).await?;
        self.rewrite(tx, ["runs", "id", "data", "run"], on_json(run)).await?;
        self.rewrite(tx, ["subjects", "subject", "memory", "memory"], on_json(subject_state)).await?;
        // A furrow.yaml was stored without its name.
        let named = |bytes: Vec<u8>| {
            Ok(if bytes.starts_with(&[0]) { bytes } else { [b"\0furrow.yaml\0", &bytes[..]].concat() })
        };
        self.rewrite(tx, ["repos", "repo", "projects_file", "projects file"], named).await
    }

    /// Marks previews' runs as not lasting. Returns the applies that failed, by id.
    async fn read_writers(&self, tx: &mut Tx) -> Result<BTreeMap<String, Value>> {
        let mut failed = BTreeMap::new();
        for id in sql("SELECT id FROM runs WHERE writes = 1", &[]).values::<String>(&mut **tx).await? {
            let data = sql("SELECT data FROM runs WHERE id = $1", &[&id]).value::<Vec<u8>>(&mut **tx).await?;
            let run: Value = self.seal.open("run", &data.unwrap_or_default())?;
            if run["recipe"]["ephemeral"] == true {
                sql("UPDATE runs SET is_lasting = 0 WHERE id = $1", &[&id]).run(tx).await?;
            }
            let (purpose, outcome) = (&run["task"]["apply"]["planned"]["purpose"], &run["outcome"]);
            if purpose.is_string()
                && purpose != "teardown"
                && outcome["verdict"].as_str().is_some_and(|it| it != "succeeded")
            {
                let (topic, verdict, at) = (&run["subject"]["topic"], &outcome["verdict"], &outcome["finished_at"]);
                failed.insert(id.clone(), json!({ "run": id, "topic": topic, "verdict": verdict, "at": at }));
            }
        }
        Ok(failed)
    }

    /// Changes every value of an encrypted column, a page at a time. `purpose` is what it was encrypted for.
    async fn rewrite(
        &self,
        tx: &mut Tx,
        [table, key, column, purpose]: [&str; 4],
        change: impl Fn(Vec<u8>) -> Result<Vec<u8>>,
    ) -> Result<()> {
        let select = format!(
            "SELECT {key}, {column} FROM {table} WHERE {key} > $1 AND {column} IS NOT NULL ORDER BY {key} LIMIT 200"
        );
        let (update, mut after) = (format!("UPDATE {table} SET {column} = $2 WHERE {key} = $1"), String::new());
        loop {
            let page: Vec<(String, Vec<u8>)> =
                sqlx::query_as(AssertSqlSafe(select.as_str())).bind(after).fetch_all(&mut **tx).await?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = last.clone();
            for (key, sealed) in page {
                let sealed = self.seal.close_bytes(purpose, &change(self.seal.open_bytes(purpose, &sealed)?)?)?;
                sqlx::query(AssertSqlSafe(update.as_str())).bind(key).bind(sealed).execute(&mut **tx).await?;
            }
        }
    }
}

fn on_json(change: impl Fn(&mut Value)) -> impl Fn(Vec<u8>) -> Result<Vec<u8>> {
    move |bytes| {
        let mut record = serde_json::from_slice(&bytes)?;
        change(&mut record);
        Ok(serde_json::to_vec(&record)?)
    }
}

/// `holders` are the pull requests that hold a state's lock and have applied to it.
fn environment(record: &mut Value, holders: &BTreeMap<String, i64>, failed_applies: &BTreeMap<String, Value>) {
    let is_mended = !record["applied"]["inputs"].is_null();
    record["failed_apply"] =
        json!(record["generation"].as_str().and_then(|id| failed_applies.get(id)).filter(|_| !is_mended));
    // Format 4 names at most the last pull request that applied, and not which objects it changed.
    let holder = record["address"].as_str().and_then(|address| holders.get(address)).copied();
    let pulls: BTreeSet<i64> = record["unmerged"].as_i64().into_iter().chain(holder).collect();
    record["work"] = pulls.iter().map(|pull| json!({ "pull": pull, "is_known": false, "objects": {} })).collect();
    record["last_seen"] = record["state"].take();
    record["state"] = match record["ending"].take() {
        Value::Null if record["asleep"] == true => json!("parked"),
        Value::Null if record["unmanaged"] == true => json!("unmanaged"),
        Value::Null => json!("managed"),
        mut teardown => {
            teardown["was_parked"] = record["asleep"].take();
            json!({ "tearing_down": teardown })
        }
    };
    upgrade_inputs_digest(record, "/applied/inputs");
}

fn run(record: &mut Value) {
    for pointer in ["/task/plan/inputs", "/task/apply/planned/inputs", "/task/prove/planned/inputs"] {
        upgrade_inputs_digest(record, pointer);
    }
    let kind = record["task"].as_object().and_then(|task| task.keys().next().cloned()).unwrap_or_default();
    // Only the gate ever queued an apply. Any other run that is still queued gets a plan's credentials.
    if kind == "apply" {
        record["access"] = json!({ "write": null });
    }
    let Some(outcome) = record["outcome"].as_object_mut() else { return };
    let mut take = |keys: &[&str]| Map::from_iter(keys.iter().filter_map(|key| outcome.remove_entry(*key)));
    let result = match kind.as_str() {
        "plan" => json!({ "plan": take(&["changes", "found_objects", "variables", "insight", "policy"]) }),
        "apply" => json!({ "apply": take(&["applied"]) }),
        "cleanup" => json!({ "cleanup": take(&["state_deleted"]) }),
        "prove" => json!({ "proof": take(&["insight"]).get("insight") }),
        "read" => json!({ "outputs": take(&["values"]).get("values") }),
        _ => Value::Null,
    };
    outcome.insert("result".into(), result);
}

fn subject_state(record: &mut Value) {
    for project in record.pointer_mut("/view/projects").and_then(Value::as_array_mut).into_iter().flatten() {
        project["outlives_merge"] = json!(project["state"] == "deleted, and kept");
    }
}

/// Format 4 left a project's `engine` and `inputs` out of its digest if it had neither.
fn upgrade_inputs_digest(record: &mut Value, pointer: &str) {
    let source = &record["recipe"];
    let has_neither = source["binary"].is_null() && source["inputs"].as_object().is_none_or(Map::is_empty);
    if let Some(digest) = record.pointer_mut(pointer).filter(|digest| has_neither && digest.is_string()) {
        *digest = json!(Digest::of(&json!([digest, null, {}])));
    }
}
