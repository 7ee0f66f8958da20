//! The service's log, on standard error: plain lines, or one flat JSON object a line.

use std::fmt;
use std::io::IsTerminal;

use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::{JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::LookupSpan;

use crate::config::LogFormat;

pub fn start(format: LogFormat) {
    let filter = EnvFilter::try_from_env("FURROW_LOG").unwrap_or_else(|_| EnvFilter::new("warn,furrow=info"));
    // Reporting a failed log write would itself panic when the disk is full.
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).with_target(false).init(),
        LogFormat::Json => log.fmt_fields(JsonFields::new()).event_format(FlatJson).init(),
    }
}

/// Formats an event as one JSON object, with the fields of its spans at the top level too.
struct FlatJson;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for FlatJson {
    fn format_event(&self, context: &FmtContext<'_, S, JsonFields>, mut out: Writer<'_>, event: &Event) -> fmt::Result {
        let parse = |fields: &str| serde_json::from_str::<Map<String, Value>>(fields).unwrap_or_default();
        let mut line = Map::new();
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            line.extend(span.extensions().get::<FormattedFields<JsonFields>>().into_iter().flat_map(|own| parse(own)));
        }
        let mut own = String::new();
        context.format_fields(Writer::new(&mut own), event)?;
        line.extend(parse(&own));
        line.insert("time".into(), format!("{:.3}", Timestamp::now()).into());
        line.insert("level".into(), event.metadata().level().as_str().to_lowercase().into());
        writeln!(out, "{}", Value::Object(line))
    }
}
