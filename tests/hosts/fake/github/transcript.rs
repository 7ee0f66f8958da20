//! Writes down what the fake is asked, answers and delivers, for `scripts/check-github-api`.

use std::fs::File;
use std::io::Write;

use serde_json::{Value, json};

use super::super::http::{Answer, Call};

pub fn record_exchange(call: &Call, answer: &Answer) {
    record(|| {
        json!({
            "method": call.method(),
            "path": call.path(),
            "query": call.raw_query(),
            "request": call.json,
            "status": answer.status,
            "reply": answer.body,
        })
    });
}

pub fn record_delivery(event: &str, payload: &Value) {
    record(|| json!({ "event": event, "payload": payload }));
}

fn record(entry: impl FnOnce() -> Value) {
    if let Some(path) = std::env::var_os("GITHUB_TRANSCRIPT") {
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        file.write_all(format!("{}\n", entry()).as_bytes()).unwrap();
    }
}
