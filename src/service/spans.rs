//! What each line of the log says of where it comes from. These spans are on at every level.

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

/// Adds the fields that people search JSON logs by. It costs a query, which plain logs are spared.
pub async fn name(service: &Service, subject: &Subject) {
    if service.config.log_format == LogFormat::Json {
        let path = in_time(service.store.repo(&subject.repo)).await.ok().map(|known| known.path);
        Span::current().record("repository", path).record("pull", subject.topic.pull().map(|number| number.0));
    }
}
