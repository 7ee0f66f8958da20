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

/// A length of time, rounded down, such as "1h 58m". From ten of its largest unit on, that is all.
pub fn roughly(length: SignedDuration) -> String {
    let seconds = length.as_secs().max(0).unsigned_abs();
    let ((size, unit), (part, part_unit)) = match seconds {
        ..60 => return format!("{seconds}s"),
        60..3600 => ((60, 'm'), (1, 's')),
        3600..DAY => ((3600, 'h'), (60, 'm')),
        DAY.. => ((DAY, 'd'), (3600, 'h')),
    };
    match (seconds / size, seconds % size / part) {
        (whole @ ..10, rest @ 1..) => format!("{whole}{unit} {rest}{part_unit}"),
        (whole, _) => format!("{whole}{unit}"),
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
    fn a_rough_length_is_off_by_under_a_tenth() {
        for (seconds, shown) in
            [(59, "59s"), (119, "1m 59s"), (7_080, "1h 58m"), (7_200, "2h"), (86_399, "23h"), (172_000, "1d 23h")]
        {
            assert_eq!(roughly(SignedDuration::from_secs(seconds)), shown);
        }
    }

    #[test]
    fn periods_are_positive_and_bounded() {
        for typed in ["", "3", "0s", "-1h", "10ms", "1 month", "4000d", "soon"] {
            assert_eq!(typed.parse::<Period>(), Err(NotAPeriod), "{typed}");
        }
    }
}
