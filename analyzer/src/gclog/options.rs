//! How GC logs are read.

use std::path::PathBuf;

use super::event::{Date, Stamp};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The JVM's -Xmx, such as 4g, for a log that has lost its header
    pub max_heap: Option<u64>,
    /// Ignore what came before this uptime (90s, 15m, 2h) or date (2025-03-01T14:00)
    pub since: Option<Moment>,
    /// Ignore what came after this uptime or date
    pub until: Option<Moment>,
    /// Write every pause, concurrent cycle and stall to this CSV file
    pub events: Option<PathBuf>,
}

/// One end of the stretch of a log to analyze.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// Seconds since the JVM started.
    Uptime(f64),
    /// Seconds since 1970.
    Instant(f64),
    /// A date with no offset, which is read on the log's own clock.
    Local(f64),
}

impl std::str::FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Moment, String> {
        let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0), ("d", 86400.0), ("", 1.0)];
        let uptime =
            units.iter().find_map(|(unit, seconds)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * seconds));
        if let Some(seconds) = uptime.filter(|seconds| seconds.is_finite() && *seconds >= 0.0) {
            return Ok(Moment::Uptime(seconds));
        }
        let date = Date::parse(text.as_bytes())
            .ok_or("expected an uptime such as 90s, 15m or 2h, or a date such as 2025-03-01T14:00")?;
        Ok(if text.parse::<jiff::Timestamp>().is_ok() {
            Moment::Instant(date.epoch)
        } else {
            Moment::Local(date.epoch)
        })
    }
}

impl Moment {
    /// How many seconds after this moment a record lies, if it has the right kind of time.
    pub(super) fn until(self, stamp: &Stamp, uptime: Option<f64>) -> Option<f64> {
        match self {
            Moment::Uptime(seconds) => Some(uptime? - seconds),
            Moment::Instant(epoch) => Some(stamp.date?.epoch - epoch),
            Moment::Local(local) => stamp.date.map(|date| date.epoch + f64::from(date.offset_s) - local),
        }
    }
}
