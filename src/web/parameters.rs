//! The query parameters that filter and paginate a list.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::problem::{Problem, Result};
use crate::model::{PullNumber, StateId};
use crate::service::overview::STATES;
use crate::store::Filter;

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 200;
const STAGES: [&str; 3] = ["queued", "running", "finished"];

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Parameter {
    Repository,
    Pull,
    Project,
    Environment,
    State,
    Stage,
    Limit,
    After,
}

use Parameter::{After, Environment, Limit, Project, Pull, Repository, Stage, State};

pub(super) const OF_RUNS: &[Parameter] = &[Repository, Pull, Environment, Stage, Limit, After];
pub(super) const OF_ENVIRONMENTS: &[Parameter] = &[Repository, Pull, Project, State, Limit, After];
pub(super) const OF_PULLS: &[Parameter] = &[Repository, Pull, Limit, After];
/// For locks and the audit trail.
pub(super) const OF_RECORDS: &[Parameter] = &[Repository, Pull, Environment, Limit, After];

impl Parameter {
    /// Describes a valid value, to complete the sentence "`pull` must be …".
    pub fn expects(self) -> String {
        match self {
            Repository => "a repository, as `acme/infra` or with the forge's name in front".into(),
            Pull => "a pull request's number".into(),
            Project => "a project's name".into(),
            Environment => "an environment's id".into(),
            State => format!("one of: {}", STATES.join(", ")),
            Stage => format!("one of: {}", STAGES.join(", ")),
            Limit => format!("a number of items from 1 to {LARGEST_PAGE}"),
            After => "the `next` of the page before".into(),
        }
    }

    pub fn schema(self) -> Value {
        match self {
            Repository | Project | Environment | After => json!({ "type": "string" }),
            Pull => json!({ "type": "integer", "minimum": 0 }),
            State => json!({ "type": "string", "enum": STATES }),
            Stage => json!({ "type": "string", "enum": STAGES }),
            Limit => json!({ "type": "integer", "minimum": 1, "maximum": LARGEST_PAGE, "default": DEFAULT_PAGE }),
        }
    }

    fn set(self, filter: &mut Filter, value: &str) -> Option<()> {
        let word = value.to_lowercase();
        match self {
            _ if value.is_empty() => return None,
            Repository => filter.repository = Some(word.trim_matches('/').to_owned()),
            Pull => filter.pull = Some(PullNumber(value.trim_start_matches(['#', '!']).parse().ok()?)),
            Project => filter.project = Some(value.to_owned()),
            Environment => filter.environment = Some(StateId(word)),
            State => filter.state = Some(STATES.contains(&word.as_str()).then_some(word)?),
            Stage => filter.stage = Some(STAGES.contains(&word.as_str()).then_some(word)?),
            Limit => filter.limit = value.parse().ok().filter(|limit| (1..=LARGEST_PAGE).contains(limit))?,
            After => filter.after = Some(value.parse().ok()?),
        }
        Some(())
    }
}

/// An unknown or empty parameter is an error, because ignoring it would return more than the caller asked for.
pub(super) fn filter(given: impl Iterator<Item = (String, String)>, known: &[Parameter]) -> Result<Filter> {
    let fault = |error| Problem::new(StatusCode::BAD_REQUEST, error);
    let mut filter = Filter { limit: DEFAULT_PAGE, ..Filter::default() };
    for (name, value) in given {
        let parameter = known.iter().find(|own| own.to_string() == name).ok_or_else(|| {
            let names: Vec<_> = known.iter().map(Parameter::to_string).collect();
            fault(format!("There is no parameter {name:?} here. Use one of: {}.", names.join(", ")))
        })?;
        parameter
            .set(&mut filter, value.trim())
            .ok_or_else(|| fault(format!("`{name}` must be {}.", parameter.expects())))?;
    }
    Ok(filter)
}
