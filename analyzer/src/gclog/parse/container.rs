//! Takes off what Docker and Kubernetes wrap around a line of standard output.

use std::hash::{DefaultHasher, Hasher};

use serde::Deserialize;

use super::Writer;
use super::scan::eat;
use crate::gclog::event::{Date, Stamp};

pub struct Line<'a> {
    pub text: &'a [u8],
    pub container: Writer,
    /// The container's, where the line has one in front.
    pub name: Option<&'a [u8]>,
    /// When the container runtime received the line.
    received: &'a [u8],
}

impl Line<'_> {
    /// Gives a record that has no time of its own the container runtime's.
    pub fn or_received(&self, stamp: Stamp) -> Stamp {
        if stamp.date.is_some() || self.received.is_empty() {
            return stamp;
        }
        Stamp { date: Date::parse(self.received), ..stamp }
    }
}

/// A line of Docker's `json-file` driver.
#[derive(Deserialize)]
struct JsonLine<'a> {
    log: String,
    #[serde(default)]
    time: &'a str,
}

pub fn unwrap<'a>(mut text: &'a [u8], unescaped: &'a mut String) -> Line<'a> {
    if text.starts_with(b"{\"")
        && let Ok(json) = serde_json::from_slice::<JsonLine>(text)
    {
        *unescaped = json.log;
        return Line {
            text: unescaped.as_bytes().trim_ascii_end(),
            container: 0,
            name: None,
            received: json.time.as_bytes(),
        };
    }
    let name = name(&mut text);
    let container = name.map_or(0, |name| {
        let mut hasher = DefaultHasher::new();
        hasher.write(name);
        hasher.finish() as Writer
    });
    let received = timestamp(&mut text).unwrap_or_default();
    Line { text: text.trim_ascii_end(), container, name, received }
}

/// `[pod/web-1/app] ` of `kubectl logs --prefix`, or `web-1  | ` of Compose.
fn name<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (name, mut rest) = if text.starts_with(b"[pod/") {
        text.split_at(memchr::memchr(b']', text)? + 1)
    } else {
        text.first().filter(|first| first.is_ascii_lowercase())?;
        let end = text.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"-_.".contains(byte))?;
        (&text[..end], text[end..].trim_ascii_start().strip_prefix(b"|")?)
    };
    eat(&mut rest, " ");
    *text = rest;
    Some(name)
}

/// The time that `--timestamps` adds, and the stream name that follows it in a node's own log files.
fn timestamp<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    if text.get(10) != Some(&b'T') || text[4] != b'-' {
        return None;
    }
    let (time, mut rest) = text.split_at(memchr::memchr(b' ', text)?);
    // A legacy record's own date ends in a colon.
    time.last().filter(|&&last| last == b'Z' || last.is_ascii_digit())?;
    (time.len() <= 35).then_some(())?;
    eat(&mut rest, " ");
    if eat(&mut rest, "stdout ") || eat(&mut rest, "stderr ") {
        rest = rest.get(2..).unwrap_or_default();
    }
    *text = rest;
    Some(time)
}
