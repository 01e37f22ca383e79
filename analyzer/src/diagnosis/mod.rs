//! The one place where evidence becomes a verdict. The headline, the body, the JSON and the exit status follow from it.
//!
//! | Evidence | Outcome |
//! |---|---|
//! | It grew by an amount that matters and has no bound, or it is faulty | `Leak` |
//! | Memory ran out, and a lasting holder with no bound has much of it | `Leak` |
//! | Memory ran out, a running request holds it, and nothing shows slow growth | `Spike` |
//! | Memory ran out, and its holders are bounded or were level | `HeapTooSmall` |
//! | The process met its limit, and its parts' limits add up to more | `HeapTooSmall` |
//! | The allocator keeps much that was freed | `NoLeak` |
//! | Something is large, and none of this is known | `Undecided` |
//! | Otherwise | `NoLeak` |
//!
//! There is no I/O here, and no sentence. `case` gathers the evidence from the analyses' results, `runs` tells
//! which GC log belongs to it, and `process` judges the process as a whole.

pub mod case;
pub mod process;
#[cfg(test)]
mod process_tests;
pub mod runs;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use serde::Serialize;

use crate::evidence::{Change, Growth, Holding, LONGEST_REQUEST_S, MemoryKind, Pressure, Source, Tenure, Usage};
use process::{Cause, Process};

/// The share of an exhausted memory that is much, and the smaller one that is much if no other holder has more.
const MUCH: f64 = 1.0 / 3.0;
const MOST: f64 = 0.2;
/// A holder with less than this share of an exhausted memory is no answer to the error.
const ANY: f64 = 0.01;
/// A holder explains a memory's growth if it is this large beside it.
const EXPLAINS: f64 = 2.0 / 3.0;
/// Another that is this large leaves it open which of them grew.
const RIVAL: f64 = 0.25;
/// Of two memories that grow, one that grows this many times as fast is the one to name.
const FAR_FASTER: f64 = 2.0;

#[derive(Default)]
pub struct Evidence {
    pub holdings: Vec<Holding>,
    pub usage: Vec<Usage>,
    pub process: Option<Process>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Leak,
    Spike,
    HeapTooSmall,
    Undecided,
    NoLeak,
}

/// What the evidence makes of one suspect, the likeliest leak first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Faulty,
    Growing,
    /// It has no bound, and much of a memory that ran out.
    Unbounded,
    /// It rose, but that doesn't convict it.
    Rising,
    /// It rose, towards a bound.
    Filling,
    /// Only a running method holds it.
    Request,
    Unknown,
    Bounded,
    Level,
    Accepted,
}

impl Standing {
    pub fn is_leak(self) -> bool {
        self <= Self::Unbounded
    }

    /// Whether it is meant to be as large as it is.
    fn is_cleared(self) -> bool {
        self == Self::Filling || self >= Self::Bounded
    }
}

/// A fact that the verdict rests on. Suspects are known by their place in [`Evidence::holdings`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Pressure {
        source: Source,
        memory: MemoryKind,
        pressure: Pressure,
    },
    /// The process met its limit, or was about to.
    Limit {
        source: Source,
    },
    Cause(Cause),
    /// Of one suspect, or of a memory as a whole.
    Change {
        source: Source,
        memory: MemoryKind,
        suspect: Option<usize>,
        change: Change,
    },
    /// Its share of the memory that ran out.
    Share {
        suspect: usize,
        share: f64,
    },
    Fault {
        suspect: usize,
    },
    Bound {
        suspect: usize,
    },
    Request {
        suspect: usize,
    },
    Accepted {
        suspect: usize,
    },
    Size {
        suspect: usize,
    },
}

#[derive(Debug)]
pub struct Diagnosis {
    pub outcome: Outcome,
    /// The one that grew or ran out.
    pub memory: Option<MemoryKind>,
    pub exhausted: Option<MemoryKind>,
    /// The suspect that the verdict is about. It comes first in the ranking.
    pub subject: Option<usize>,
    pub ranking: Vec<usize>,
    /// By suspect.
    pub standings: Vec<Standing>,
    /// Of a leak, where it was measured.
    pub growth: Option<Growth>,
    pub explanation: Option<Explanation>,
    /// What fills the process, where nothing leaks.
    pub cause: Option<Cause>,
    pub reasons: Vec<Reason>,
}

/// What the suspects make of the growth of a whole memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Explanation {
    /// Of the growth, from 0 to 1: what the suspects that were not level hold.
    pub share: f64,
    pub suspect: Option<usize>,
    /// Another suspect is large enough too, so neither is convicted.
    pub has_rival: bool,
    /// The growth is that of a bounded or accepted holder, or of one request.
    pub is_harmless: bool,
    pub is_after_the_dump: bool,
}

pub fn diagnose(evidence: &Evidence) -> Diagnosis {
    let pressed = evidence.pressed();
    let exhausted = pressed.filter(|(_, _, pressure)| *pressure > Pressure::Crowded).map(|(_, memory, _)| memory);
    let mut standings: Vec<Standing> =
        evidence.holdings.iter().map(|holding| evidence.standing(holding, exhausted)).collect();
    let grown = evidence.grown(exhausted);
    let explanation = grown.map(|(usage, growth)| evidence.explain(usage, growth, exhausted.is_some(), &mut standings));
    if let Some(memory) = exhausted {
        evidence.convict_unbounded(memory, &mut standings);
    } else if evidence.is_process_pressed() {
        evidence.convict_for_process(&mut standings);
    }
    let mut ranking = evidence.ranking(&standings, exhausted);
    let answers: Vec<usize> = ranking.iter().copied().filter(|&at| evidence.answers(at, exhausted)).collect();
    let leak = answers.first().copied().filter(|&first| standings[first].is_leak());

    let mut cause = None;
    let (outcome, subject) = match (leak, explanation, pressed) {
        (Some(leak), ..) => (Outcome::Leak, Some(leak)),
        (None, Some(Explanation { is_harmless: false, .. }), _) => (Outcome::Leak, None),
        (None, _, Some((_, memory, _))) => evidence.short_of(memory, &answers, &standings),
        (None, ..) if let Some((outcome, subject, found)) = evidence.rule_on_process(&ranking, &standings) => {
            cause = found;
            (outcome, subject)
        }
        (None, ..) if let Some(overfull) = evidence.will_not_fit(&standings) => (Outcome::HeapTooSmall, Some(overfull)),
        (None, ..) => match answers.iter().copied().find(|&at| !standings[at].is_cleared()) {
            Some(open) => (Outcome::Undecided, Some(open)),
            None if evidence.is_unclear() => (Outcome::Undecided, None),
            None => (Outcome::NoLeak, answers.first().copied()),
        },
    };
    let likeliest = subject.or(explanation.and_then(|explanation| explanation.suspect));
    ranking.sort_by_key(|&at| Some(at) != likeliest);

    let holding = subject.map(|at| &evidence.holdings[at]);
    let grown = grown.filter(|(usage, _)| holding.is_none_or(|holding| holding.bytes_of(usage.memory) > 0));
    let leaking = holding.map(|holding| holding.memory).or(grown.map(|(usage, _)| usage.memory));
    let explained =
        grown.filter(|_| explanation.is_some_and(|explanation| subject.is_none() || explanation.suspect == subject));
    let own = holding.and_then(|holding| holding.changes.iter().find(|(_, change)| matches!(change, Change::Grew(_))));
    let growth = explained.map(|(_, growth)| growth).or(own.and_then(|(_, change)| change.growth()));
    let of_process = (cause.is_some() || evidence.is_process_pressed()).then_some(MemoryKind::Native);
    let leaking = leaking.filter(|_| cause.is_none() && matches!(outcome, Outcome::Leak | Outcome::HeapTooSmall));
    let mut reasons = evidence.reasons(pressed, subject, &standings);
    reasons.extend(evidence.process.iter().filter_map(|process| Some(Reason::Limit { source: process.pressure?.0 })));
    reasons.extend(cause.map(Reason::Cause));
    Diagnosis {
        outcome,
        memory: pressed.map(|(_, memory, _)| memory).or(leaking).or(of_process),
        exhausted,
        subject,
        ranking,
        growth: growth.filter(|_| outcome == Outcome::Leak),
        explanation,
        cause,
        reasons,
        standings,
    }
}

impl Evidence {
    fn of(&self, memory: MemoryKind) -> impl Iterator<Item = &Usage> {
        self.usage.iter().filter(move |usage| usage.memory == memory)
    }

    fn bytes(&self, memory: MemoryKind) -> Option<u64> {
        self.of(memory).find_map(|usage| usage.bytes)
    }

    fn limit(&self, memory: MemoryKind) -> Option<u64> {
        self.of(memory).find_map(|usage| usage.limit_bytes)
    }

    /// Whether the heap is known to have more than this share of its limit free.
    fn heap_has_room(&self, share: f64) -> bool {
        let sizes = self.bytes(MemoryKind::Heap).zip(self.limit(MemoryKind::Heap));
        sizes.is_some_and(|(bytes, limit)| (bytes as f64) < (1.0 - share) * limit as f64)
    }

    /// The memory that ran out, or is about to, and who says so. What is stated beats what is guessed.
    fn pressed(&self) -> Option<(Source, MemoryKind, Pressure)> {
        let statements = self.usage.iter().filter_map(|usage| Some((usage.source, usage.memory, usage.pressure?)));
        let (source, memory, pressure) = statements.min_by_key(|&(.., pressure)| Reverse(pressure))?;
        // A JVM dumps for the heap and for Metaspace alike, and either can fail in nearly any method.
        let has_classes = self.holdings.iter().any(|holding| holding.memory == MemoryKind::Metaspace);
        let is_heap_full = self.limit(MemoryKind::Heap).is_some() && !self.heap_has_room(0.1);
        let memory = match memory {
            _ if pressure != Pressure::ProbablyExhausted => memory,
            MemoryKind::Heap if has_classes && self.heap_has_room(0.4) => MemoryKind::Metaspace,
            MemoryKind::Metaspace if is_heap_full => MemoryKind::Heap,
            _ => memory,
        };
        Some((source, memory, pressure))
    }

    fn standing(&self, holding: &Holding, exhausted: Option<MemoryKind>) -> Standing {
        let change = holding.changes.first().copied();
        // A heap that was level at less than the suspect's size says nothing of the suspect.
        let was_level = |usage: &Usage| {
            usage.change == Some(Change::Level)
                && usage.bytes.is_none_or(|level| holding.heap_bytes <= level + level / 8)
        };
        match change {
            _ if holding.is_accepted => Standing::Accepted,
            _ if holding.fault.is_some() => Standing::Faulty,
            Some((_, Change::Grew(_) | Change::Rose(_))) if holding.bound.is_some() => Standing::Filling,
            _ if holding.bound.is_some() => Standing::Bounded,
            Some((_, Change::Level)) => Standing::Level,
            Some((source, Change::Grew(growth))) => {
                // A loop's data, seen twice or seen to fill the heap, is no passing job's.
                let is_endless = holding.tenure == Tenure::Loop && (source == Source::TwoDumps || exhausted.is_some());
                if is_endless || outlasts_requests(holding, growth) { Standing::Growing } else { Standing::Request }
            }
            _ if holding.tenure != Tenure::Lasting && (exhausted.is_some() || change.is_some()) => Standing::Request,
            // Samples with no dump have been weighed against the level already.
            Some((Source::Recording, Change::Rose(_))) if !holding.has_graph() => Standing::Rising,
            _ if holding.memory == MemoryKind::Heap && self.of(MemoryKind::Heap).any(was_level) => Standing::Level,
            Some((_, Change::Rose(_))) => Standing::Rising,
            None if holding.tenure != Tenure::Lasting => Standing::Request,
            None => Standing::Unknown,
        }
    }

    /// The growth of a whole memory. Where one ran out, only that one's counts.
    fn grown(&self, exhausted: Option<MemoryKind>) -> Option<(&Usage, Growth)> {
        let relevant = self.usage.iter().filter(|usage| exhausted.is_none_or(|memory| memory == usage.memory));
        let grown = relevant.filter_map(|usage| match usage.change? {
            Change::Grew(growth) => Some((usage, growth)),
            _ => None,
        });
        // A log puts its own memories in order.
        grown.reduce(|first, (usage, growth)| {
            let is_other =
                usage.memory != first.0.memory && (usage.source, first.0.source) != (Source::Log, Source::Log);
            if is_other && growth.is_at_least(FAR_FASTER, first.1) { (usage, growth) } else { first }
        })
    }

    /// Puts a memory's growth down to a suspect that is large enough, and convicts that unless something clears it.
    fn explain(&self, usage: &Usage, growth: Growth, is_exhausted: bool, standings: &mut [Standing]) -> Explanation {
        let is_estimate = self.of(usage.memory).any(|usage| usage.is_estimate);
        let size = |at: usize| self.holdings[at].bytes_of(usage.memory) as f64;
        let grown = growth.bytes.max(1) as f64;
        let stood_still = |at: usize| matches!(self.holdings[at].changes.first(), Some((_, Change::Level)));
        let moving: Vec<usize> = (0..standings.len()).filter(|&at| size(at) > 0.0 && !stood_still(at)).collect();
        let share = if is_estimate && !moving.is_empty() {
            1.0
        } else {
            (moving.iter().map(|&at| size(at)).sum::<f64>() / grown).min(1.0)
        };

        // Growth that is much of the memory has left a holder of about its own size. A slice of a long rise has not.
        let is_whole = usage.bytes.is_some_and(|bytes| 4 * growth.bytes >= bytes) && !is_estimate && !is_exhausted;
        let misfit = |at: usize| if is_whole { (size(at) / grown).ln().abs() } else { -size(at) };
        let is_seen_to_move = |at: usize| standings[at].is_leak() || !self.holdings[at].changes.is_empty();
        let large: Vec<usize> =
            moving.iter().copied().filter(|&at| is_estimate || size(at) >= EXPLAINS * grown).collect();
        let best = large
            .iter()
            .copied()
            .min_by(|&a, &b| is_seen_to_move(b).cmp(&is_seen_to_move(a)).then(misfit(a).total_cmp(&misfit(b))));
        // A rise from the start of a run includes what was loaded then, so a table may fit it by chance.
        let is_rival = |&at: &usize| Some(at) != best && size(at) >= RIVAL * grown;
        // What is larger than the whole memory was by then is no such table.
        let has_outgrown = |at: usize| usage.settled_bytes.is_some_and(|settled| size(at) > settled as f64);
        let is_in_doubt = |at: usize| !is_seen_to_move(at) && !has_outgrown(at);
        let is_unproved = |at: usize| !self.holdings[at].has_graph() && !is_seen_to_move(at);
        let has_rival =
            best.is_some_and(|at| is_in_doubt(at) && (!is_exhausted || is_unproved(at))) && moving.iter().any(is_rival);
        let is_harmless = |standing: Standing, at: usize| {
            standing.is_cleared() || (standing == Standing::Request && !outlasts_requests(&self.holdings[at], growth))
        };
        let is_harmless = match best {
            Some(best) => is_harmless(standings[best], best),
            None => {
                moving.iter().filter(|&&at| is_harmless(standings[at], at)).map(|&at| size(at)).sum::<f64>()
                    >= EXPLAINS / 2.0 * grown
            }
        };
        if let Some(best) = best.filter(|_| !is_harmless && !has_rival) {
            standings[best] = standings[best].min(Standing::Growing);
        }
        Explanation {
            share,
            suspect: best,
            has_rival,
            is_harmless,
            is_after_the_dump: growth.bytes == Growth::AFTER_THE_DUMP,
        }
    }

    /// A heap that one huge allocation failed in is far from full, so its holders are measured against its limit too.
    fn share(&self, suspect: usize, memory: MemoryKind) -> f64 {
        let holding = &self.holdings[suspect];
        let half_limit = self.limit(memory).filter(|_| memory == MemoryKind::Heap).map_or(0, |limit| limit / 2);
        let whole = self.bytes(memory).unwrap_or(holding.bytes_of(memory)).max(half_limit);
        (holding.bytes_of(memory) as f64 / whole.max(1) as f64).min(1.0)
    }

    fn answers(&self, suspect: usize, exhausted: Option<MemoryKind>) -> bool {
        exhausted.is_none_or(|memory| self.share(suspect, memory) >= ANY)
    }

    fn convict_unbounded(&self, memory: MemoryKind, standings: &mut [Standing]) {
        let largest = (0..standings.len()).map(|at| self.share(at, memory)).fold(0.0, f64::max);
        for (at, standing) in standings.iter_mut().enumerate() {
            let share = self.share(at, memory);
            let is_much = share >= MUCH || (share >= MOST && share == largest);
            if is_much && matches!(standing, Standing::Rising | Standing::Unknown) && self.holdings[at].has_graph() {
                *standing = Standing::Unbounded;
            }
        }
    }

    fn ranking(&self, standings: &[Standing], exhausted: Option<MemoryKind>) -> Vec<usize> {
        let weight = |holding: &Holding| {
            let grown = holding.changes.first().and_then(|(_, change)| change.growth()).map(|growth| growth.bytes);
            let bytes = grown.unwrap_or(holding.bytes_of(holding.memory));
            match exhausted {
                Some(memory) => holding.bytes_of(memory),
                // Classes that pile up hold heap too, and without a graph that looks like a pile of its own.
                None if holding.memory == MemoryKind::Metaspace && !holding.has_graph() => u64::MAX,
                // A thread uses little of the stack that it reserves.
                None if holding.memory == MemoryKind::Threads => bytes / 16,
                None => bytes.max(if grown.is_some() { 0 } else { holding.heap_bytes }),
            }
        };
        let tier = |standing: Standing| match standing {
            _ if standing.is_leak() => Standing::Faulty,
            Standing::Filling => Standing::Rising,
            Standing::Request if exhausted.is_none() => Standing::Unknown,
            _ => standing,
        };
        let mut ranking: Vec<usize> = (0..standings.len()).collect();
        ranking.sort_by_key(|&at| {
            (!self.answers(at, exhausted), tier(standings[at]), Reverse(weight(&self.holdings[at])))
        });
        ranking
    }

    /// A memory ran out or is crowded, and nothing leaks. The largest of its holders tells why.
    fn short_of(&self, memory: MemoryKind, answers: &[usize], standings: &[Standing]) -> (Outcome, Option<usize>) {
        let largest = |test: fn(Standing) -> bool| {
            let chosen = answers.iter().copied().filter(|&at| test(standings[at]) && self.share(at, memory) > 0.0);
            chosen.min_by_key(|&at| Reverse(self.holdings[at].bytes_of(memory)))
        };
        let (request, any) = (largest(|standing| standing == Standing::Request), largest(|_| true));
        let was_level = self.of(memory).any(|usage| usage.change == Some(Change::Level));
        let is_crowded = self.of(memory).any(|usage| usage.pressure == Some(Pressure::Crowded));
        let cleared: f64 =
            answers.iter().filter(|&&at| standings[at].is_cleared()).map(|&at| self.share(at, memory)).sum();
        let has_graph = self.of(memory).any(|usage| usage.source == Source::Dump);
        match request {
            _ if was_level && is_crowded => (Outcome::HeapTooSmall, any),
            Some(request) if Some(request) == any || self.share(request, memory) >= MOST => {
                (Outcome::Spike, Some(request))
            }
            // The allocation that failed was itself huge.
            _ if memory == MemoryKind::Heap && self.heap_has_room(0.5) && (was_level || cleared < MUCH) => {
                (Outcome::Spike, request)
            }
            _ if was_level || any.is_some_and(|any| standings[any].is_cleared() && cleared >= MOST) => {
                (Outcome::HeapTooSmall, any)
            }
            // The dump counts these memories whole, and nothing in them piles up.
            _ if any.is_none() && has_graph && memory != MemoryKind::Heap => (Outcome::HeapTooSmall, None),
            _ => (Outcome::Undecided, any),
        }
    }

    /// A suspect that is filling towards a bound that the heap has no room for.
    fn will_not_fit(&self, standings: &[Standing]) -> Option<usize> {
        let limit = self.limit(MemoryKind::Heap)?;
        let is_too_high = |holding: &Holding| {
            let has_grown = matches!(holding.changes.first(), Some((_, Change::Grew(_))));
            has_grown && holding.bound.as_ref().and_then(|bound| bound.full_bytes) > Some(limit)
        };
        (0..standings.len()).find(|&at| standings[at] == Standing::Filling && is_too_high(&self.holdings[at]))
    }

    /// Whether there is no dump to go by, and nothing shows that the heap is level.
    fn is_unclear(&self) -> bool {
        let has_graph = self.usage.iter().any(|usage| usage.source == Source::Dump);
        !has_graph && !self.of(MemoryKind::Heap).any(|usage| usage.change == Some(Change::Level))
    }

    fn reasons(
        &self,
        pressed: Option<(Source, MemoryKind, Pressure)>,
        subject: Option<usize>,
        standings: &[Standing],
    ) -> Vec<Reason> {
        let mut reasons =
            Vec::from_iter(pressed.map(|(source, memory, pressure)| Reason::Pressure { source, memory, pressure }));
        if let Some(suspect) = subject {
            let holding = &self.holdings[suspect];
            let own = match standings[suspect] {
                Standing::Faulty => Reason::Fault { suspect },
                Standing::Filling | Standing::Bounded => Reason::Bound { suspect },
                Standing::Request => Reason::Request { suspect },
                Standing::Accepted => Reason::Accepted { suspect },
                _ => Reason::Size { suspect },
            };
            reasons.push(own);
            reasons.extend(pressed.map(|(_, memory, _)| Reason::Share { suspect, share: self.share(suspect, memory) }));
            let change =
                |&(source, change)| Reason::Change { source, memory: holding.memory, suspect: subject, change };
            reasons.extend(holding.changes.first().map(change));
        }
        let whole = |usage: &Usage| {
            Some(Reason::Change { source: usage.source, memory: usage.memory, suspect: None, change: usage.change? })
        };
        let is_telling =
            |usage: &&Usage| usage.memory == MemoryKind::Heap || matches!(usage.change, Some(Change::Grew(_)));
        reasons.extend(self.usage.iter().filter(is_telling).filter_map(whole));
        reasons
    }
}

fn outlasts_requests(holding: &Holding, growth: Growth) -> bool {
    holding.tenure == Tenure::Lasting || growth.is_gradual || growth.seconds > Some(LONGEST_REQUEST_S)
}
