//! The GC log in the format of JDK 8.

use std::fmt::Write;
use std::time::Duration;

use rjvm_heap::{Collection, SpaceUsage, Usage};

use super::gc_log::{self, Event, Stopwatch};
use crate::base::flags::Origin;
use crate::base::machine;
use crate::base::vm::{VM_NAME, vm};
use crate::model::events::CyclePause;
use crate::model::memory::collector::{Collector, Family};

fn has_details() -> bool {
    vm().options.flags.print_gc_details.is_on()
}

/// Of the moment that was so long `ago`.
fn stamps(ago: Duration) -> String {
    let (flags, mut text) = (&vm().options.flags, String::new());
    if flags.print_gc_date_stamps.is_on() {
        _ = write!(text, "{}: ", crate::base::log::local_time(ago));
    }
    if flags.print_gc_time_stamps.is_on() {
        _ = write!(text, "{:.3}: ", vm().uptime().saturating_sub(ago).as_secs_f64());
    }
    text
}

fn change(before: SpaceUsage, after: SpaceUsage) -> String {
    format!("{}K->{}", before.used >> 10, occupancy(after))
}

fn occupancy(space: SpaceUsage) -> String {
    format!("{}K({}K)", space.used >> 10, space.capacity >> 10)
}

fn seconds(time: Duration) -> String {
    format!("{:.7} secs", time.as_secs_f64())
}

fn times(watch: &Stopwatch) -> String {
    let [user, system, real] = watch.seconds();
    if has_details() {
        format!(" [Times: user={user:.2} sys={system:.2}, real={real:.2} secs] ")
    } else {
        String::new()
    }
}

pub fn header() {
    let flags = vm().options.flags.all().filter(|flag| *flag.origin.lock() != Origin::Default);
    let options: Vec<_> = flags.map(|flag| flag.as_option()).collect();
    vm().log.legacy_header(format_args!(
        "{} ({}) for linux-amd64 JRE ({})\nMemory: {}k page, physical {}k\nCommandLine flags: {} ",
        VM_NAME,
        env!("CARGO_PKG_VERSION"),
        vm().jdk.version,
        machine::page_size() >> 10,
        machine::physical_memory() >> 10,
        options.join(" ")
    ));
}

pub fn collection(event: &Event, collection: Collection, cause: &str, after: &Usage) {
    let (collector, before, elapsed) = (Collector::current(), &event.before, event.watch.elapsed());
    let (stamps, time, is_parallel) = (stamps(elapsed), seconds(elapsed), collector.family == Family::Parallel);
    let [young, old] = [change(before.young(), after.young()), change(before.old, after.old)];
    let (young_name, old_name) = (collector.young.name, collector.old.name);
    let mut ages = String::new();
    if let Some(tenuring) = event.tenuring.as_ref().filter(|_| vm().options.flags.print_tenuring_distribution.is_on()) {
        ages = format!("\n{}\n", tenuring.summary("max"));
        tenuring.table().filter(|_| !is_parallel).for_each(|row| _ = writeln!(ages, "{row}"));
    }
    let failure = |text| if event.has_failed { text } else { "" };
    let generations = match (collection, is_parallel) {
        _ if !has_details() => format!("{ages}{}", failure("--")),
        (Collection::Young, true) => format!("{ages}{}[PSYoungGen: {young}]", failure("--")),
        (Collection::Young, false) => {
            format!("{stamps}[{young_name}{}{ages}: {young}, {time}]", failure(" (promotion failed)"))
        }
        (Collection::Full, true) => format!("[PSYoungGen: {young}] [{old_name}: {old}]"),
        (Collection::Full, false) => {
            let failure = if event.has_failed { format!(" ({})", gc_log::abandonment(cause)) } else { String::new() };
            format!("{stamps}[{old_name}{failure}: {old}, {time}]")
        }
    };
    let (kind, mut total) = (["GC", "Full GC"][collection as usize], change(before.total(), after.total()));
    if collection == Collection::Full && has_details() {
        let now = gc_log::metaspace()[0];
        _ = write!(total, ", [Metaspace: {}]", change(event.metaspace[0], SpaceUsage { capacity: now.max, ..now }));
    }
    vm().log.legacy(format_args!("{stamps}[{kind} ({cause}) {generations} {total}, {time}]{}", times(&event.watch)));
}

pub fn pause(pause: CyclePause, watch: &Stopwatch, heap: &Usage) {
    let (cause, name) = [("Initial Mark", "initial-mark"), ("Final Remark", "remark")][pause as usize];
    let old = if has_details() { format!("[1 CMS-{name}: {}]", occupancy(heap.old)) } else { String::new() };
    let (stamps, total, time) = (stamps(watch.elapsed()), occupancy(heap.total()), seconds(watch.elapsed()));
    vm().log.legacy(format_args!("{stamps}[GC (CMS {cause}) {old} {total}, {time}]{}", times(watch)));
}

/// Its start, or with a `watch` its end.
pub fn concurrent_phase(name: &str, watch: Option<&Stopwatch>) {
    if has_details() {
        let end = |watch: &Stopwatch| format!(": {0:.3}/{0:.3} secs]{1}", watch.elapsed().as_secs_f64(), times(watch));
        let (stamps, rest) = (stamps(Duration::ZERO), watch.map_or("-start]".into(), end));
        vm().log.legacy(format_args!("{stamps}[CMS-concurrent-{}{rest}", name.to_lowercase()));
    }
}
