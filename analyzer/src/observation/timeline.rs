//! Puts snapshots of one kind in order, with their times where those can be trusted.

use std::collections::BTreeMap;
use std::path::Path;

use crate::evidence::{Change, Reading};
use crate::snapshots::Filed;
use crate::trend;

/// Files that were written closer together than this were copied then.
const LEAST_GAP_S: f64 = 0.9;
/// Times that are known to a second give no rate over less than this.
const LEAST_SPAN_S: f64 = 2.0;
/// Words that order files where numbers don't.
const EARLY: [&str; 6] = ["before", "first", "old", "start", "base", "early"];
const LATE: [&str; 7] = ["after", "last", "new", "end", "final", "late", "third"];

pub struct Timeline<'a, T> {
    /// Oldest first, each with its time, or else with its place.
    pub entries: Vec<Entry<'a, T>>,
    pub is_timed: bool,
    /// Only the files' names gave the order.
    pub is_order_guessed: bool,
}

pub struct Entry<'a, T> {
    pub seconds: f64,
    pub content: &'a T,
    pub filed: &'a Filed,
}

/// Numbers count by their value, so that `h10` comes after `h9`.
fn natural_order(path: &Path) -> impl Ord + use<> {
    let name = path.to_string_lossy().to_lowercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_alphabetic()).collect();
    let has = |list: &[&str]| i8::from(words.iter().rev().take(4).any(|word| list.contains(word)));
    let pieces = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let piece =
        |piece: &[u8]| (str::from_utf8(piece).ok().and_then(|digits| digits.parse::<u64>().ok()), piece.to_vec());
    (has(&LATE) - has(&EARLY), pieces.map(piece).collect::<Vec<_>>())
}

impl<'a, T> Timeline<'a, T> {
    /// None if there are no snapshots.
    pub fn of(mut found: Vec<(&'a Filed, &'a T)>) -> Option<Self> {
        found.sort_by_cached_key(|(filed, _)| natural_order(&filed.path));
        let mut known = times(&found);
        let has_several_files = found.windows(2).any(|pair| pair[0].0.path != pair[1].0.path);
        if known.is_none() && has_several_files {
            keep_one_series(&mut found);
            known = times(&found);
        }
        let is_order_guessed = known.is_none() && has_several_files;
        let entry = |(at, (filed, content)): (usize, (&'a Filed, &'a T))| Entry {
            seconds: known.as_ref().map_or(at as f64, |times| times[at]),
            content,
            filed,
        };
        let mut entries: Vec<_> = found.into_iter().enumerate().map(entry).collect();
        entries.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let span = entries.last()?.seconds - entries[0].seconds;
        let is_timed = known.is_some() && span >= LEAST_SPAN_S;
        for (place, entry) in entries.iter_mut().enumerate().filter(|_| !is_timed) {
            entry.seconds = place as f64;
        }
        Some(Self { entries, is_timed, is_order_guessed })
    }

    pub fn last(&self) -> &'a T {
        self.entries[self.entries.len() - 1].content
    }

    pub fn files(&self) -> Vec<String> {
        let mut files: Vec<String> = self.entries.iter().map(|entry| entry.filed.file.clone()).collect();
        files.dedup();
        files
    }

    pub fn course(&self, bytes: impl Fn(&T) -> Option<u64>) -> Vec<Reading> {
        let reading = |entry: &Entry<T>| Some(Reading { seconds: entry.seconds, bytes: bytes(entry.content)? });
        self.entries.iter().filter_map(reading).collect()
    }

    pub fn judge(&self, course: &[Reading], least: u64) -> Option<Change> {
        if self.is_timed {
            return trend::judge(course, least);
        }
        let sizes: Vec<u64> = course.iter().map(|reading| reading.bytes).collect();
        // It may be growth, read backwards.
        let has_fallen = sizes.first()?.saturating_sub(*sizes.last()?) >= least;
        trend::judge_untimed(&sizes, least).filter(|_| !(self.is_order_guessed && has_fallen))
    }
}

/// Those that the snapshots state, or else those of their files.
fn times<T>(found: &[(&Filed, &T)]) -> Option<Vec<f64>> {
    let all = |time: fn(&Filed) -> Option<f64>| found.iter().map(|(filed, _)| time(filed)).collect::<Option<Vec<_>>>();
    let are_apart = |times: &Vec<f64>| {
        let mut times = times.clone();
        times.sort_by(f64::total_cmp);
        times.windows(2).all(|pair| pair[1] - pair[0] >= LEAST_GAP_S)
    };
    all(|filed| filed.snapshot.time_s).or_else(|| all(|filed| filed.written_s).filter(are_apart))
}

/// `a1 a2 a3 b1` are no one series, since nothing says where `b1` belongs. The longest that differs only in numbers is.
fn keep_one_series<T>(found: &mut Vec<(&Filed, &T)>) {
    let stem = |filed: &Filed| filed.path.to_string_lossy().replace(|c: char| c.is_ascii_digit(), "");
    let mut lengths = BTreeMap::<String, usize>::new();
    for (filed, _) in found.iter() {
        *lengths.entry(stem(filed)).or_default() += 1;
    }
    if let Some((longest, _)) = lengths.into_iter().filter(|&(_, length)| length > 1).max_by_key(|&(_, length)| length)
    {
        found.retain(|(filed, _)| stem(filed) == longest);
    }
}
