//! Lengths of time and moments, as people type and read them.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Serialize};

const DAY: u64 = 86_400;

/// A whole number of seconds, from one second to ten years.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period(u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a length of time from 1s to 3650d, such as `90s`, `45m`, `12h` or `3d`")]
pub struct NotAPeriod;

impl Period {
    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds)
    }

    pub const fn days(days: u64) -> Self {
        Self(days * DAY)
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0)
    }
}

impl FromStr for Period {
    type Err = NotAPeriod;

    fn from_str(text: &str) -> Result<Self, NotAPeriod> {
        let span: Span = text.trim().to_lowercase().parse().map_err(|_| NotAPeriod)?;
        let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).map_err(|_| NotAPeriod)?;
        match u64::try_from(length.as_secs()) {
            Ok(seconds) if (1..=3650 * DAY).contains(&seconds) => Ok(Self(seconds)),
            _ => Err(NotAPeriod),
        }
    }
}

impl TryFrom<String> for Period {
    type Error = NotAPeriod;

    fn try_from(text: String) -> Result<Self, NotAPeriod> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, unit) = [(DAY, 'd'), (3600, 'h'), (60, 'm')]
            .into_iter()
            .find(|(size, _)| self.0.is_multiple_of(*size))
            .unwrap_or((1, 's'));
        write!(f, "{}{unit}", self.0 / size)
    }
}

impl Add<Period> for Timestamp {
    type Output = Timestamp;

    fn add(self, period: Period) -> Timestamp {
        self.checked_add(period.duration()).unwrap_or(Timestamp::MAX)
    }
}

/// A moment, to the minute.
pub fn clock(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// A length of time in its largest unit, rounded down.
pub fn roughly(length: SignedDuration) -> String {
    match length.as_secs().max(0).unsigned_abs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..DAY => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / DAY),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_read_as_people_type_them() {
        for (typed, shown) in [("3d", "3d"), ("1H30M", "90m"), (" 2 days ", "2d"), ("1w", "7d"), ("61s", "61s")] {
            assert_eq!(typed.parse::<Period>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn periods_are_positive_and_bounded() {
        for typed in ["", "3", "0s", "-1h", "10ms", "1 month", "4000d", "soon"] {
            assert_eq!(typed.parse::<Period>(), Err(NotAPeriod), "{typed}");
        }
    }
}
