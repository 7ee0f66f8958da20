//! Tracing spans that tag each log line with its pass or run. They are enabled at every log level.

use tracing::field::Empty;
use tracing::{Span, error_span};

use super::Service;
use crate::config::LogFormat;
use crate::model::{Run, Subject};
use crate::runtime::in_time;

pub fn of_pass(subject: &Subject) -> Span {
    error_span!("pass", %subject, repository = Empty, pull = Empty)
}

pub fn of_run(run: &Run) -> Span {
    error_span!("run", run = %run.id, subject = %run.subject, project = run.project, repository = Empty, pull = Empty)
}

/// Adds the `repository` and `pull` fields to the current span. It costs a query, so only JSON logs get them.
pub async fn add_repository(service: &Service, subject: &Subject) {
    if service.config.log_format == LogFormat::Json {
        let path = in_time(service.store.repo(&subject.repo)).await.ok().map(|known| known.path);
        Span::current().record("repository", path).record("pull", subject.topic.pull().map(|number| number.0));
    }
}
