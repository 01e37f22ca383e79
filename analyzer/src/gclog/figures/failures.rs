//! The failures that matter, each with its line of advice.

use crate::gclog::event::{Event, Kind, Signs, Trouble};
use crate::gclog::report::Failure;

macro_rules! failures {
    ($($variant:ident $kind:literal $title:literal $advice:literal)*) => {
        #[derive(Clone, Copy)]
        enum Which { $($variant),* }
        const KINDS: &[(&str, &str, &str)] = &[$(($kind, $title, $advice)),*];
    };
}

failures! {
    OutOfMemory "out_of_memory" "OutOfMemoryError"
        "Run with -XX:+HeapDumpOnOutOfMemoryError and analyze the dump to see what filled the heap."
    BackToBack "back_to_back_full_gcs" "Back-to-back full collections"
        "The heap is so full that the program barely runs: fix the leak if there is one, or raise -Xmx."
    Promotion "promotion_failure" "Promotion failure"
        "The old generation had no room for the survivors: raise -Xmx, or give the young generation less of it."
    ConcurrentMode "concurrent_mode_failure" "Concurrent mode failure"
        "The old generation filled before CMS finished: lower -XX:CMSInitiatingOccupancyFraction, or raise -Xmx."
    Evacuation "evacuation_failure" "Evacuation failure"
        "G1 had no free region to copy into: raise -Xmx or -XX:G1ReservePercent, or lower -XX:InitiatingHeapOccupancyPercent."
    Stall "allocation_stall" "Allocation stall"
        "Threads waited because they allocate faster than the collector frees: raise -Xmx or -XX:ConcGCThreads."
    Degenerated "degenerated_gc" "Degenerated collection"
        "Shenandoah ran out of memory in mid-cycle and stopped the program: raise -Xmx or -XX:ConcGCThreads."
    Explicit "system_gc" "System.gc()"
        "Find the caller (often RMI or direct buffers), or set -XX:+ExplicitGCInvokesConcurrent or -XX:+DisableExplicitGC."
    Premature "premature_promotion" "Premature promotion"
        "Short-lived objects reach the old generation and die there: enlarge the young generation (-Xmn) or its survivor spaces."
}

#[derive(Clone, Copy, Default)]
struct Tally {
    count: u64,
    seconds: f64,
    first: Option<f64>,
}

#[derive(Default)]
pub struct Failures {
    tallies: [Tally; KINDS.len()],
    young_collections: u64,
    /// When the last unrequested full collection ended, if nothing has been freed since.
    last_full_end: Option<Option<f64>>,
    /// CMS has begun a cycle and not yet remarked.
    marking: bool,
    /// The last event was a young collection for `System.gc()`.
    scavenged_on_request: bool,
}

impl Failures {
    /// `span` is when the event began and ended.
    pub fn add(&mut self, event: &Event, span: Option<(f64, f64)>, promoted: Option<u64>) {
        let mut note = |which: Which, happened: bool| {
            if happened {
                let tally = &mut self.tallies[which as usize];
                tally.count += 1;
                tally.seconds += event.seconds;
                tally.first = tally.first.or(span.map(|(start, _)| start));
            }
        };
        let forced_full = event.kind == Kind::Full && !event.is_requested();
        // Unified CMS logs name the failure only at debug level.
        let overtook_cms = forced_full && self.marking && event.id.is_some() && !event.signs.contains(Signs::G1);
        note(Which::Promotion, event.trouble.contains(Trouble::PROMOTION_FAILURE));
        note(Which::ConcurrentMode, event.trouble.contains(Trouble::CONCURRENT_MODE_FAILURE) || overtook_cms);
        note(Which::Evacuation, event.trouble.contains(Trouble::EVACUATION_FAILURE));
        note(Which::Stall, event.kind == Kind::Stall);
        note(Which::Degenerated, event.kind == Kind::Degenerated);
        match event.kind {
            Kind::Young => {
                self.young_collections += 1;
                note(
                    Which::Premature,
                    promoted.zip(event.young).is_some_and(|(promoted, young)| promoted > young.before / 5),
                );
                if event.heap.is_some_and(|heap| heap.after < heap.before - heap.before / 50) {
                    self.last_full_end = None;
                }
            }
            Kind::Full if forced_full => {
                // The program ran for less time than the collection took.
                let ran = |end: Option<f64>| span.zip(end).map_or(0.0, |((start, _), end)| start - end);
                note(Which::BackToBack, self.last_full_end.is_some_and(|end| ran(end) <= event.seconds));
                self.last_full_end = Some(span.map(|(_, end)| end));
            }
            _ => {}
        }
        let is_explicit = event.cause.as_str() == "System.gc()";
        note(Which::Explicit, is_explicit);
        // Until Java 22, Parallel answers one call with a young collection and then a full one.
        if is_explicit && event.kind == Kind::Full && self.scavenged_on_request {
            self.tallies[Which::Explicit as usize].count -= 1;
        }
        self.scavenged_on_request = is_explicit && event.kind == Kind::Young;
        self.marking = event.kind == Kind::InitialMark || (self.marking && event.kind == Kind::Young);
    }

    /// `promoted_died` says that most of what was promoted is no longer alive.
    pub fn report(&self, out_of_memory_errors: u64, promoted_died: bool) -> Vec<Failure> {
        let mut tallies = self.tallies;
        tallies[Which::OutOfMemory as usize].count = out_of_memory_errors;
        // Every program promotes much while it starts, and a leak's promotions are not premature.
        let premature = &mut tallies[Which::Premature as usize];
        if !promoted_died || premature.count < (self.young_collections / 10).max(5) {
            premature.count = 0;
        }
        let seen = KINDS.iter().zip(tallies).filter(|(_, tally)| tally.count > 0);
        seen.map(|(&(kind, title, advice), tally)| Failure {
            kind,
            title,
            count: tally.count,
            total_s: tally.seconds,
            first_s: tally.first,
            advice,
        })
        .collect()
    }
}
