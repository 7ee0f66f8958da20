//! The query parameters that filter and paginate a list.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::problem::{Problem, Result};
use crate::model::{PullNumber, StateId};
use crate::service::overview::STATES;
use crate::service::search::Query;
use crate::store::Filter;

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 200;
/// In characters.
const LONGEST_SEARCH: usize = 500;
const STAGES: [&str; 3] = ["queued", "running", "finished"];

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Parameter {
    /// A search over runs.
    #[strum(to_string = "q")]
    Search,
    /// A part of an environment's name.
    Name,
    Repository,
    Pull,
    Project,
    Person,
    Environment,
    State,
    Stage,
    Limit,
    After,
}

use Parameter::{After, Environment, Limit, Name, Person, Project, Pull, Repository, Search, Stage, State};

pub(super) const OF_RUNS: &[Parameter] = &[Search, Repository, Pull, Environment, Stage, Limit, After];
pub(super) const OF_ENVIRONMENTS: &[Parameter] = &[Name, Repository, Pull, Project, State, Limit, After];
pub(super) const OF_PULLS: &[Parameter] = &[Repository, Pull, Limit, After];
pub(super) const OF_LOCKS: &[Parameter] = &[Repository, Pull, Environment, Limit, After];
pub(super) const OF_AUDIT: &[Parameter] = &[Repository, Pull, Project, Person, Environment, Limit, After];

impl Parameter {
    /// Describes a valid value, to complete the sentence "`pull` must be …".
    pub fn expects(self) -> String {
        match self {
            Search => format!("an address or a name, with a letter or a digit, in up to {LONGEST_SEARCH} characters"),
            Name => "a part of an environment's name".into(),
            Repository => "a repository, as `infra`, as `acme/infra` or with the forge's name in front".into(),
            Pull => "a number, such as 12".into(),
            Person => "a login, `rule` or `operator`".into(),
            Project => "a project's name".into(),
            Environment => "an environment's id".into(),
            State | Stage => format!("one of: {}", self.choices().join(", ")),
            Limit => format!("a number of items from 1 to {LARGEST_PAGE}"),
            After => "the `next` of the page before".into(),
        }
    }

    /// The values that it can have, if they are few.
    pub fn choices(self) -> &'static [&'static str] {
        match self {
            State => &STATES,
            Stage => &STAGES,
            _ => &[],
        }
    }

    pub fn schema(self) -> Value {
        match self {
            Search | Name | Repository | Project | Person | Environment | After => json!({ "type": "string" }),
            Pull => json!({ "type": "integer", "minimum": 0 }),
            State | Stage => json!({ "type": "string", "enum": self.choices() }),
            Limit => json!({ "type": "integer", "minimum": 1, "maximum": LARGEST_PAGE, "default": DEFAULT_PAGE }),
        }
    }

    /// `None` if the value is not what it [expects](Self::expects).
    pub fn set(self, filter: &mut Filter, value: &str) -> Option<()> {
        let word = value.to_lowercase();
        match self {
            _ if value.is_empty() => return None,
            Repository => filter.repository = Some(word.trim_matches('/').to_owned()),
            Search if value.chars().count() > LONGEST_SEARCH || Query::parse(value).is_none() => return None,
            Search | Name => filter.text = Some(word),
            Pull => filter.pull = Some(pull_number(&word)?),
            Project => filter.project = Some(word),
            Person => filter.person = Some(word.trim_start_matches("user ").trim_start_matches('@').to_owned()),
            Environment => filter.environment = Some(StateId(word)),
            State => filter.state = Some(STATES.contains(&word.as_str()).then_some(word)?),
            Stage => filter.stage = Some(STAGES.contains(&word.as_str()).then_some(word)?),
            Limit => filter.limit = value.parse().ok().filter(|limit| (1..=LARGEST_PAGE).contains(limit))?,
            After => filter.after = Some(value.parse().ok()?),
        }
        Some(())
    }
}

/// Also as `#12`, `!12`, `pr-12`, or the end of its page's address.
fn pull_number(typed: &str) -> Option<PullNumber> {
    let number = typed.trim_end_matches('/').rsplit('/').next()?.trim_start_matches("pr").trim_start_matches("mr");
    number.trim_start_matches([' ', '-', '#', '!']).parse().ok().map(PullNumber)
}

pub(super) fn unfiltered() -> Filter {
    Filter { limit: DEFAULT_PAGE, ..Filter::default() }
}

/// An unknown or empty parameter is an error, because ignoring it would return more than the caller asked for.
pub(super) fn filter(given: impl Iterator<Item = (String, String)>, known: &[Parameter]) -> Result<Filter> {
    let fault = |error| Problem::new(StatusCode::BAD_REQUEST, error);
    let mut filter = unfiltered();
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
