//! A list's filters: its form, those in force, and what is wrong with them.

use axum::http::StatusCode;

use crate::service::overview::Overview;
use crate::store::Filter;
use crate::web::parameters::{Parameter, unfiltered};
use crate::web::problem::Result;
use crate::web::visit::Visit;

pub struct Filters {
    /// `None` if there are `faults`.
    pub filter: Option<Filter>,
    /// In Markdown that has nobody else's text.
    pub faults: Vec<String>,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: String,
    /// Empty if it is not worth showing that it is in force.
    pub label: &'static str,
    /// `None` if only a link sets it.
    pub hint: Option<&'static str>,
    pub choices: &'static [&'static str],
    pub value: String,
    /// The value as people know it.
    pub shown: String,
}

fn label_and_hint(parameter: Parameter) -> (&'static str, Option<&'static str>) {
    match parameter {
        Parameter::Search => ("Search", Some("An address, a project, a branch or an approver")),
        Parameter::Name => ("Name", Some("part of a name")),
        Parameter::Repository => ("Repository", Some("name")),
        Parameter::Pull => ("Pull request", Some("number")),
        Parameter::Project => ("Project", Some("name")),
        Parameter::Person => ("Person", Some("login")),
        Parameter::State => ("State", Some("any")),
        Parameter::Stage => ("Stage", Some("any")),
        Parameter::Environment => ("Environment", None),
        Parameter::Limit | Parameter::After => ("", None),
    }
}

impl Filters {
    /// Unlike the API, a page ignores empty form fields, and unknown parameters such as `utm_source`.
    pub async fn of(visit: &Visit, known: &[Parameter], overview: &Overview<'_>) -> Result<Self> {
        let (mut filter, mut faults, mut fields) = (unfiltered(), Vec::new(), Vec::new());
        for &parameter in known {
            let (name, (label, mut hint)) = (parameter.to_string(), label_and_hint(parameter));
            let value = visit.parameter(&name).trim().to_owned();
            if !value.is_empty() && parameter.set(&mut filter, &value).is_none() {
                let subject = if label.is_empty() { format!("`{name}`") } else { label.to_owned() };
                faults.push(format!("{subject} must be {}.", parameter.expects()));
            }
            // `Name` does the same there, and more.
            hint.take_if(|_| parameter == Parameter::Project && known.contains(&Parameter::Name));
            let shown = match filter.environment.as_ref().filter(|_| parameter == Parameter::Environment) {
                Some(state_id) => overview.name_of(state_id).await?.map(|(name, _)| name),
                None => None,
            };
            let (choices, shown) = (parameter.choices(), shown.unwrap_or(value.clone()));
            fields.extend((parameter != Parameter::After).then_some(Field {
                name,
                label,
                hint,
                choices,
                value,
                shown,
            }));
        }
        Ok(Self { filter: faults.is_empty().then_some(filter), faults, fields })
    }

    pub fn in_force(&self) -> Vec<&Field> {
        self.fields.iter().filter(|field| !field.value.is_empty() && !field.label.is_empty()).collect()
    }

    pub fn status(&self) -> StatusCode {
        if self.faults.is_empty() { StatusCode::OK } else { StatusCode::BAD_REQUEST }
    }
}
