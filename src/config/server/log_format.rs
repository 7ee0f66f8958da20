//! The server file's `log_format`.

use serde::{Deserialize, Serialize};

use crate::model::keyword;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

keyword!(LogFormat);
