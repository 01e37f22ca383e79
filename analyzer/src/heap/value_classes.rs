//! The JDK's classes whose instances stand for one value, such as an id, an amount, a time or a path.
//!
//! They are common as keys of maps, where their fields would tell a reader nothing.

use jiff::civil::{Date, Time};
use jiff::{SignedDuration, Timestamp};

use super::Heap;
use super::values::Value;
use crate::graph::model::ObjectId;

/// Under ten to this power, `BigDecimal` writes a number with an exponent.
const LEAST_PLAIN_EXPONENT: i64 = -6;

impl Heap {
    /// The value as Java prints it, and times in ISO 8601. A path or a URI ends after `limit` characters.
    /// Nothing for other classes, for a number of more than 128 bits, or for a year after 9999.
    pub(super) fn printed(&self, object: ObjectId, limit: usize) -> Option<String> {
        let number = |name| self.integer(object, name);
        let nanos = || i32::try_from(number("nanos")?).ok();
        Some(match self.class(object).name.strip_prefix("java.")? {
            "util.UUID" => uuid(number("mostSigBits")?, number("leastSigBits")?),
            "math.BigInteger" => self.big_integer(object)?,
            "math.BigDecimal" => {
                let unscaled = match number("intCompact")? {
                    i64::MIN => self.big_integer(self.get(object, "intVal")?)?,
                    compact => compact.to_string(),
                };
                decimal(&unscaled, number("scale")?.try_into().ok()?)
            }
            "time.Instant" => Timestamp::new(number("seconds")?, nanos()?).ok()?.to_string(),
            "time.Duration" => SignedDuration::from_secs(number("seconds")?)
                .checked_add(SignedDuration::from_nanos(nanos()?.into()))?
                .to_string(),
            "time.LocalDate" => self.date(object)?.to_string(),
            "time.LocalTime" => self.time(object)?.to_string(),
            "time.LocalDateTime" => self.date_and_time(object)?,
            "time.OffsetDateTime" | "time.ZonedDateTime" => {
                let offset = self.text_in(self.get(object, "offset")?, "id", limit)?;
                self.date_and_time(self.get(object, "dateTime")?)? + &offset
            }
            "util.Date" => {
                // After a setter, the time is only in the calendar until somebody asks for it.
                let is_stale =
                    self.get(object, "cdate").is_some_and(|date| self.integer(date, "normalized") != Some(1));
                Timestamp::from_millisecond(number("fastTime").filter(|_| !is_stale)?).ok()?.to_string()
            }
            "io.File" => self.text_in(object, "path", limit)?,
            "net.URI" => self.text_in(object, "string", limit)?,
            _ => return None,
        })
    }

    fn text_in(&self, object: ObjectId, field: &str, limit: usize) -> Option<String> {
        let text = self.get(object, field)?;
        let more = if self.text_length(text)? > limit as u64 { "..." } else { "" };
        Some(self.string(text, limit)? + more)
    }

    fn big_integer(&self, object: ObjectId) -> Option<String> {
        let words = self.get(object, "mag")?;
        let length = Some(self.array(words)?.1).filter(|&length| length <= u128::BITS / u32::BITS)?;
        let mut magnitude = 0_u128;
        for word in self.elements(words, 0..length.into()) {
            let Value::Integer(word) = word else { return None };
            magnitude = magnitude << u32::BITS | u128::from(word as u32);
        }
        Some(format!("{}{magnitude}", if self.integer(object, "signum")? < 0 { "-" } else { "" }))
    }

    fn narrow<T: TryFrom<i64>>(&self, object: ObjectId, field: &str) -> Option<T> {
        self.integer(object, field)?.try_into().ok()
    }

    fn date(&self, date: ObjectId) -> Option<Date> {
        Date::new(self.narrow(date, "year")?, self.narrow(date, "month")?, self.narrow(date, "day")?).ok()
    }

    fn time(&self, time: ObjectId) -> Option<Time> {
        let part = |name| self.narrow(time, name);
        Time::new(part("hour")?, part("minute")?, part("second")?, self.narrow(time, "nano")?).ok()
    }

    fn date_and_time(&self, both: ObjectId) -> Option<String> {
        Some(self.date(self.get(both, "date")?)?.to_datetime(self.time(self.get(both, "time")?)?).to_string())
    }
}

fn uuid(high: i64, low: i64) -> String {
    let hex = format!("{high:016x}{low:016x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// `unscaled`, which may have a sign, divided by ten to the power of `scale`.
fn decimal(unscaled: &str, scale: i32) -> String {
    let (sign, digits) = unscaled.split_at(usize::from(unscaled.starts_with('-')));
    let exponent = digits.len() as i64 - 1 - i64::from(scale);
    let with_point = |digits: &str, place: usize| match digits.split_at(place) {
        (whole, "") => format!("{sign}{whole}"),
        (whole, fraction) => format!("{sign}{whole}.{fraction}"),
    };
    match usize::try_from(scale) {
        Ok(scale) if exponent >= LEAST_PLAIN_EXPONENT => {
            let padded = format!("{digits:0>width$}", width = scale + 1);
            with_point(&padded, padded.len() - scale)
        }
        _ => format!("{}E{exponent:+}", with_point(digits, 1)),
    }
}
