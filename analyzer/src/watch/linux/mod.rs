//! A watch from its start to its end.

mod attach;
mod counters;
mod flight;
mod heap_walks;
mod jvm;
mod process;
mod recorder;
mod scratch;

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};

use super::signals::{self, Watching};
use super::{Account, Ending, Glance, HeapGlance, Obstacle, Plan, Printed, Watched};
use crate::progress::Progress;
use crate::units::{bytes, seconds};
use attach::Attached;
use flight::Flight;
use jvm::Jvm;

/// A watch has at most so many glances, and they are at least this far apart.
const MOST_GLANCES: u32 = 3000;
const TICK: Duration = Duration::from_millis(100);
/// The kernel walks all of a process's pages for its maps, so they are read seldom, and for at most this share of the time.
const MOST_MAPS: u32 = 24;
const TIME_TO_MAPS: u32 = 200;
/// The recording outlasts the watch by this much, and by far more if there is a dump to wait for.
const GRACE: Duration = Duration::from_secs(30);
const GRACE_FOR_DUMP: Duration = Duration::from_secs(600);
/// Of garbage. A full set of samples takes a new one only after some allocation buffers.
const ROUNDS_BEFORE_DUMP: usize = 10;

/// A program that allocates less than this in a whole watch has no load.
const IDLE_BYTES: u64 = 1 << 20;

fn now_s() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// Fails only where nothing can be known, or a dump was asked for and has no room.
pub fn observe(plan: &Plan) -> Result<Watched> {
    let _watching = Watching::begin();
    let jvm = Jvm::open(plan.pid)?;
    let progress = Progress::for_watch();
    progress.phase(0, "attaching");
    let account = Account { pid: plan.pid, with_dump: plan.with_dump, ..Account::default() };
    let mut watch = Watch {
        plan,
        jvm: &jvm,
        progress,
        is_recorder_put_off: false,
        seen: Watched { account, ..Watched::default() },
    };
    let attached = Attached::to(&jvm).map_err(|obstacle| watch.note(obstacle)).ok();
    let attached = attached.as_ref();
    watch.learn_limits(attached);
    if let Some(attached) = attached.filter(|_| plan.with_dump) {
        watch.place_for_dump(attached).context("nothing was done")?;
    }

    // Whoever asks for a dump has accepted more than the recorder's start.
    watch.is_recorder_put_off = attached.is_some() && !plan.with_dump && !watch.is_rjava() && recorder::is_costly(&jvm);
    let mut flight =
        attached.filter(|_| !watch.is_recorder_put_off).and_then(|attached| watch.record(attached, plan.length));
    if let Some(attached) = attached.filter(|_| plan.with_dump && !watch.is_rjava() && !signals::should_end()) {
        watch.count(attached);
    }
    watch.follow(attached, &mut flight);
    if let Some(attached) = attached.filter(|_| plan.with_dump && watch.goes_on())
        && let Err(error) = watch.dump(attached)
    {
        watch.note(Obstacle::NoDump(format!("{error:#}")));
    }
    if let Some(flight) = flight.as_mut().filter(|_| !signals::has_given_up()) {
        watch.stop_recording(flight);
    }
    Ok(watch.seen)
}

struct Watch<'a> {
    plan: &'a Plan,
    jvm: &'a Jvm,
    progress: Progress,
    is_recorder_put_off: bool,
    seen: Watched,
}

impl Watch<'_> {
    fn note(&mut self, obstacle: Obstacle) {
        if self.has_ended() {
            // That is the cause of whatever else failed.
            self.seen.account.ending = Ending::Exit;
        } else {
            self.seen.account.obstacles.push(obstacle);
        }
    }

    fn has_ended(&self) -> bool {
        self.jvm.process.status().is_none()
    }

    fn goes_on(&self) -> bool {
        !self.has_ended() && !signals::has_given_up()
    }

    fn is_rjava(&self) -> bool {
        let named = |counters: counters::Counters| Some(counters.text("java.property.java.vm.name")?.contains("rjava"));
        self.jvm.counters().and_then(named) == Some(true)
    }

    fn learn_limits(&mut self, attached: Option<&Attached>) {
        let counters = self.jvm.counters();
        if counters.is_none() && !self.jvm.is_others() {
            self.note(Obstacle::NoCounters);
        }
        let flag = |name| attached?.flag(name).filter(|&bytes| (1..1 << 50).contains(&bytes));
        let (seen, counters) = (&mut self.seen, counters.unwrap_or_default());
        seen.max_heap_bytes = flag("MaxHeapSize").or(counters.max_heap());
        seen.max_metaspace_bytes = flag("MaxMetaspaceSize");
        seen.container_limit_bytes = rjvm_limits::memory_limit_of(self.plan.pid).map(|limit| limit as u64);
        seen.jvm_start_s = self.jvm.process.age_s().map(|age| now_s() - age);
        seen.launched =
            counters.text("sun.rt.javaCommand").and_then(|command| command.split(' ').next()).map(Into::into);
        seen.heap_range = attached.and_then(|attached| heap_range(&attached.jcmd("GC.heap_info").ok()?));
    }

    fn record<'a>(&mut self, attached: &'a Attached<'a>, length: Duration) -> Option<Flight<'a>> {
        let refusal = if self.is_rjava() {
            Some(Obstacle::Rjava)
        } else {
            recorder::lack_of_room(self.jvm, &self.seen, self.glance()?)
        };
        let start = || {
            self.progress.phase(0, "starting a flight recording");
            let limit = length + if self.plan.with_dump { GRACE_FOR_DUMP } else { GRACE };
            Flight::start(attached, limit).map_err(|error| Obstacle::NoRecorder(error.to_string()))
        };
        refusal.map_or_else(start, Err).map_err(|obstacle| self.note(obstacle)).ok()
    }

    fn stop_recording(&mut self, flight: &mut Flight) {
        self.progress.phase(100, "ending the flight recording");
        match flight.stop() {
            Ok(file) => self.seen.recording.push(file),
            Err(error) => {
                // A JVM that is exiting refuses commands some time before it is gone.
                attach::wait_until(Duration::from_secs(2), || self.has_ended());
                self.seen.recording = flight.chunks();
                self.note(Obstacle::RecordingLost(error.to_string()));
            }
        }
    }

    fn count(&mut self, attached: &Attached) {
        self.progress.phase(0, "counting objects");
        // Without it the samples still say what grows.
        if let Ok((text, stop)) = heap_walks::count(attached) {
            self.seen.count = Some(Printed { time_s: now_s(), text });
            self.seen.account.count_stop = Some(stop);
        }
    }

    fn place_for_dump<'a>(&self, attached: &Attached<'a>) -> Result<scratch::Scratch<'a>> {
        let glance = self.glance().context("the JVM has ended")?;
        let at_most = glance.private_bytes.min(self.seen.max_heap_bytes.unwrap_or(u64::MAX));
        let heap_bytes = glance.heap.map_or(at_most, |heap| heap.used_bytes);
        heap_walks::place_for_dump(attached, heap_bytes, self.plan.work_dir.as_deref())
    }

    fn dump(&mut self, attached: &Attached) -> Result<()> {
        let scratch = self.place_for_dump(attached)?;
        self.progress.announce(100, "dumping the heap".into());
        let (file, stop) = heap_walks::dump(attached, &scratch)?;
        (self.seen.dump, self.seen.account.dump_stop) = (Some(file), Some(stop));
        Ok(())
    }

    /// None once the process has ended.
    fn glance(&self) -> Option<Glance> {
        let status = self.jvm.process.status()?;
        // In the middle of a collection, some counters have moved on and others have not.
        let heap = self.jvm.counters().filter(|counters| !counters.is_collecting()).map(|counters| HeapGlance {
            used_bytes: counters.heap_used(),
            survived_bytes: counters.heap_survived(),
            metaspace_bytes: counters.number("sun.gc.metaspace.used").unwrap_or(0),
            classes: counters.classes(),
            collections: (0..3).map(|collector| counters.collections(collector)).sum(),
            full_collections: counters.collections(1),
        });
        let cpu_s = self.jvm.process.cpu_s()?;
        Some(Glance { time_s: now_s(), cpu_s, private_bytes: status.private_bytes()?, threads: status.threads(), heap })
    }

    fn follow<'a>(&mut self, attached: Option<&'a Attached<'a>>, flight: &mut Option<Flight<'a>>) {
        let (started, length) = (Instant::now(), self.plan.length);
        let (mut glance_due, mut maps_due, mut tracker) = (Duration::ZERO, Duration::ZERO, attached);
        self.progress.announce(0, format!("watching process {} for {}", self.plan.pid, seconds(length.as_secs_f64())));
        self.seen.account.ending = loop {
            let elapsed = started.elapsed();
            let is_last = elapsed >= length || signals::should_end();
            if let Some(flight) = flight {
                flight.hold_chunks();
            } else if let Some(attached) =
                attached.filter(|_| self.is_recorder_put_off && !is_last && elapsed < length * 2 / 3)
                && recorder::is_called_for(&self.seen.glances)
            {
                self.is_recorder_put_off = false;
                *flight = self.record(attached, length - elapsed);
                if flight.is_some() {
                    // What the recorder has taken would look like growth.
                    self.seen.glances.clear();
                    self.seen.maps.clear();
                    self.seen.tracked.clear();
                    continue;
                }
            }
            if elapsed >= glance_due || is_last {
                let Some(glance) = self.glance() else { break Ending::Exit };
                self.seen.glances.push(glance);
                glance_due = elapsed + length / MOST_GLANCES;
                self.show(&glance, elapsed);
            }
            if (elapsed >= maps_due || is_last) && !signals::has_given_up() {
                tracker = self.read_maps(tracker);
                // A long watch may be ended early.
                let interval = (elapsed / 4).max(Duration::from_secs(1)).min(length / MOST_MAPS);
                maps_due = elapsed + interval.max((started.elapsed() - elapsed) * TIME_TO_MAPS).min(length / 4);
                // That garbage must not pass for load.
                if let Some(flight) = flight.as_ref().filter(|_| self.seen.glances.len() > 1 && !self.was_idle()) {
                    flight.make_garbage(if is_last && self.plan.with_dump { ROUNDS_BEFORE_DUMP } else { 1 });
                }
            }
            if is_last {
                break if elapsed >= length { Ending::Time } else { Ending::Interrupt };
            }
            std::thread::sleep(TICK);
        };
        self.seen.account.seconds = started.elapsed().as_secs_f64();
        if self.is_recorder_put_off {
            self.note(Obstacle::RecorderSpared);
        }
        if self.was_idle() {
            self.note(Obstacle::Idle);
        }
    }

    fn was_idle(&self) -> bool {
        let mut glances = self.seen.glances.iter().filter_map(|glance| Some((glance.private_bytes, glance.heap?)));
        let Some(((size, heap), (last_size, last_heap))) = glances.next().zip(glances.next_back()) else {
            return false;
        };
        // ZGC updates its counters only when it collects.
        let is_zgc = self
            .jvm
            .counters()
            .is_some_and(|counters| counters.text("sun.gc.collector.2.name").is_some_and(|name| name.starts_with('Z')));
        !is_zgc
            && last_heap.collections == heap.collections
            && last_heap.used_bytes < heap.used_bytes + IDLE_BYTES
            && last_size < size + 4 * IDLE_BYTES
    }

    /// Returns the JVM again if it tracks its native memory.
    fn read_maps<'a>(&mut self, tracker: Option<&'a Attached<'a>>) -> Option<&'a Attached<'a>> {
        let maps = self.jvm.process.read("smaps").ok().filter(|_| !self.has_ended());
        self.seen.maps.extend(maps.map(|text| Printed { time_s: now_s(), text }));
        let text = tracker?.jcmd("VM.native_memory summary").ok().filter(|text| text.contains("Total: reserved"))?;
        self.seen.tracked.push(Printed { time_s: now_s(), text });
        tracker
    }

    fn show(&self, glance: &Glance, elapsed: Duration) {
        let heap = glance.heap.map_or(String::new(), |heap| format!("heap {}, ", bytes(heap.used_bytes)));
        let percent = 100.0 * elapsed.as_secs_f64() / self.plan.length.as_secs_f64();
        self.progress
            .phase(percent as u64, format!("{heap}process {}; Ctrl-C reports now", bytes(glance.private_bytes)));
    }
}

/// From the lowest address to the highest in the reply to `GC.heap_info`, before it comes to Metaspace.
fn heap_range(reply: &str) -> Option<Range<u64>> {
    let heap = reply.split("Metaspace").next()?;
    let number = |rest: &str| u64::from_str_radix(rest.split(|c: char| !c.is_ascii_hexdigit()).next()?, 16).ok();
    let addresses: Vec<u64> = heap.split("0x").skip(1).filter_map(number).collect();
    Some(*addresses.iter().min()?..*addresses.iter().max()?)
}
