//! The choice of collector, and the names that HotSpot gives its parts.

use crate::base::flags::{Flag, Flags, Origin};
use crate::base::machine;
use crate::base::vm::vm;

pub struct Generation {
    pub is_parallel: bool,
    /// In a collection's lines, and in a description of the heap.
    pub name: &'static str,
    pub title: &'static str,
    /// Of the MXBeans: the collector, and its pools from the youngest.
    pub manager: &'static str,
    pub pools: &'static [&'static str],
}

const fn generation(
    is_parallel: bool,
    [name, title, manager]: [&'static str; 3],
    pools: &'static [&'static str],
) -> Generation {
    Generation { is_parallel, name, title, manager, pools }
}

static DEF_NEW: Generation =
    generation(false, ["DefNew", "def new generation", "Copy"], &["Eden Space", "Survivor Space"]);
static PAR_NEW: Generation =
    generation(true, ["ParNew", "par new generation", "ParNew"], &["Par Eden Space", "Par Survivor Space"]);
static PS_YOUNG: Generation =
    generation(true, ["PSYoungGen", "PSYoungGen", "PS Scavenge"], &["PS Eden Space", "PS Survivor Space"]);
static TENURED: Generation = generation(false, ["Tenured", "tenured generation", "MarkSweepCompact"], &["Tenured Gen"]);
static PS_OLD: Generation = generation(false, ["PSOldGen", "PSOldGen", "PS MarkSweep"], &["PS Old Gen"]);
static PAR_OLD: Generation = generation(true, ["ParOldGen", "ParOldGen", "PS MarkSweep"], &["PS Old Gen"]);
static CMS: Generation =
    generation(true, ["CMS", "concurrent mark-sweep generation", "ConcurrentMarkSweep"], &["CMS Old Gen"]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Serial,
    Parallel,
    Concurrent,
}

#[derive(Clone, Copy)]
pub struct Collector {
    pub family: Family,
    pub young: &'static Generation,
    pub old: &'static Generation,
}

impl Collector {
    pub fn current() -> Collector {
        Collector::of(&vm().options.flags)
    }

    /// `flags` have been through [`choose`].
    pub fn of(flags: &Flags) -> Collector {
        let young = if flags.use_par_new_gc.is_on() { &PAR_NEW } else { &DEF_NEW };
        let (family, young, old) = match (flags.use_parallel_gc.is_on(), flags.use_conc_mark_sweep_gc.is_on()) {
            (true, _) => {
                (Family::Parallel, &PS_YOUNG, if flags.use_parallel_old_gc.is_on() { &PAR_OLD } else { &PS_OLD })
            }
            (_, true) => (Family::Concurrent, young, &CMS),
            _ => (Family::Serial, young, &TENURED),
        };
        Collector { family, young, old }
    }

    pub fn name(self) -> &'static str {
        match self.family {
            Family::Serial if self.young.is_parallel => "ParNew",
            Family::Serial => "Serial",
            Family::Parallel => "Parallel",
            Family::Concurrent => "Concurrent Mark Sweep",
        }
    }
}

/// Completes the flags that select a collector and its threads. An error is for the user.
pub fn choose(flags: &Flags) -> Result<(), String> {
    let (serial, parallel, parallel_old) = (&flags.use_serial_gc, &flags.use_parallel_gc, &flags.use_parallel_old_gc);
    let (par_new, concurrent) = (&flags.use_par_new_gc, &flags.use_conc_mark_sweep_gc);
    let families = [&[serial][..], &[parallel, parallel_old], &[concurrent, par_new]];
    let chosen: Vec<_> = families.iter().filter_map(|family| family.iter().find(|flag| flag.is_on())).collect();
    if let [first, second, ..] = chosen[..] {
        return Err(format!("Multiple garbage collectors selected: -XX:+{} and -XX:+{}", first.name, second.name));
    }
    let is_open = |flag: &Flag| *flag.origin.lock() == Origin::Default;
    let processors = machine::processors_under(flags);
    if chosen.is_empty() {
        let is_parallel = is_open(parallel) && (processors > 1 || !is_open(serial));
        if is_parallel { parallel } else { serial }.set(1, Origin::Ergonomic);
    }
    if parallel_old.is_on() && !parallel.is_on() {
        parallel.set(1, Origin::Ergonomic);
    }
    for (flag, implied) in [(parallel, parallel_old), (concurrent, par_new)] {
        if flag.is_on() && is_open(implied) {
            implied.set(1, Origin::Ergonomic);
        }
    }
    if !serial.is_on() && !flags.parallel_gc_threads.is_on() {
        let threads = processors.min(8) + processors.saturating_sub(8) * 5 / 8;
        flags.parallel_gc_threads.set(threads as u64, Origin::Ergonomic);
    }
    Ok(())
}
