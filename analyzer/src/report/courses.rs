//! The sizes that something other than a GC log followed over time. A page draws them.

use maud::Markup;

use super::charts;
use super::document::{Block, Document};
use super::process::Row;
use crate::evidence::{Change, Footprint, MemoryKind, Part, Reading, Source};
use crate::leaks::{Sign, Suspect};
use crate::observation::{Counted, Course, Observation};

pub struct Courses {
    /// Of the suspect that the verdict names.
    subject: Option<Course>,
    observed: Vec<Course>,
}

impl Courses {
    /// `footprint` is the dump's.
    pub fn of(observations: &[Observation], subject: Option<&Suspect>, footprint: Option<&Footprint>) -> Self {
        Self {
            subject: subject.and_then(|subject| history(subject, footprint)),
            observed: observations.iter().flat_map(|observation| observation.courses.clone()).collect(),
        }
    }

    /// The one that says most of this memory.
    pub fn chart(&self, memory: MemoryKind, parts: &[Row]) -> Option<Markup> {
        let courses = self.subject.iter().chain(&self.observed).filter(|course| course.memory() == memory);
        let parts = growing(parts).filter(|row| row.name.memory() == Some(memory));
        courses.filter_map(charts::course).chain(parts.filter_map(charts::part)).next()
    }

    /// Those that the page doesn't have yet. A suspect's own section has its births.
    pub fn show(&self, parts: &[Row], page: &mut Document) {
        let is_shown = |chart: &Markup| {
            page.blocks.iter().any(|block| matches!(block, Block::Figure(shown, _) if shown.0 == chart.0))
        };
        let drawn = self.observed.iter().filter_map(charts::course).chain(growing(parts).filter_map(charts::part));
        let drawn: Vec<Markup> = drawn.filter(|chart| !is_shown(chart)).collect();
        if !drawn.is_empty() {
            page.heading("Over time");
            page.blocks.extend(drawn.into_iter().map(|chart| Block::Figure(chart, Vec::new())));
        }
    }
}

/// A heap's pages are touched bit by bit, so their course says nothing of a leak.
fn growing(parts: &[Row]) -> impl Iterator<Item = &Row> {
    parts.iter().filter(|row| row.name != Part::Heap && matches!(row.change, Some(Change::Grew(_))))
}

/// What an rjava dump's own history says of a suspect that grew. Births alone show no growth, since a full cache
/// replaces its entries.
fn history(subject: &Suspect, footprint: Option<&Footprint>) -> Option<Course> {
    let &(Source::History, change @ Change::Grew(_)) = subject.holding.changes.first()? else { return None };
    let (counted, readings) = match subject.holding.memory {
        MemoryKind::Threads => (Counted::Threads(None), footprint?.threads.clone()),
        // Births count bytes of the heap, unless rjava has measured the suspect's native blocks.
        memory if memory != MemoryKind::Heap && !matches!(subject.sign, Some(Sign::Native(_))) => return None,
        memory => {
            let mut readings = vec![Reading { seconds: 0.0, bytes: 0 }];
            let mut sum = 0;
            for birth in &subject.births {
                readings.push(Reading { seconds: birth.uptime_s, bytes: sum });
                sum += birth.bytes;
                readings.push(Reading { seconds: birth.until_s, bytes: sum });
            }
            readings.dedup();
            (Counted::Suspect(memory), readings)
        }
    };
    Some(Course::new(Source::History, counted, readings, Some(change)))
}
