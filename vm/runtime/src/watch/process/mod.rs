//! The memory of the process as a whole: by part, over time, and against its limit.

pub mod account;
pub mod blocks;
mod limit;
pub mod mappings;

use std::time::Duration;

use parking_lot::Mutex;
use rjvm_heap::memory::CODE_CACHE;
use rjvm_hprof::native::{ByPart, Part, Process, Reading};

use crate::base::machine;
use crate::base::vm::vm;
use crate::model::thread::lifecycle;
use limit::{Guard, Room};
use mappings::Mappings;

const FIRST_INTERVAL: Duration = Duration::from_millis(250);
/// At this many, every other is dropped and the interval doubles.
const MOST_READINGS: usize = 64;
/// Readings take no more than one part in so many of a processor.
const REST_PER_WORK: u32 = 400;

static READINGS: Mutex<Vec<Reading>> = Mutex::new(Vec::new());

/// Starts the thread that keeps the history and watches the limit. It is no Java thread.
pub fn start() -> std::io::Result<()> {
    lifecycle::spawn_os_thread(None, |stack_limit| {
        lifecycle::set_os_name("memory watch");
        let (mut guard, mut interval, mut due) = (Guard::default(), FIRST_INTERVAL, FIRST_INTERVAL);
        loop {
            if vm().uptime() >= due {
                let work = record(&mut interval);
                due = vm().uptime() + interval.max(work * REST_PER_WORK);
            }
            let wait = guard.check(stack_limit);
            std::thread::sleep(wait.min(due.saturating_sub(vm().uptime())));
        }
    })
}

/// Returns the processor time that it took.
fn record(interval: &mut Duration) -> Duration {
    if !rjvm_malloc::is_on() {
        return limit::LONGEST_WAIT;
    }
    let worked = || machine::clock(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or_default();
    let before = worked();
    let reading = account::take(&Mappings::read());
    let mut readings = READINGS.lock();
    readings.push(reading);
    if readings.len() == MOST_READINGS {
        *readings = readings.iter().copied().skip(1).step_by(2).collect();
        *interval = (2 * *interval).max(vm().uptime() / (MOST_READINGS as u32 / 2));
    }
    worked() - before
}

fn part_limits() -> ByPart {
    let (flags, mut limits) = (&vm().options.flags, ByPart::default());
    limits[Part::Heap] = vm().heap.config().max_size as u64;
    limits[Part::Code] = CODE_CACHE.usage().reserved as u64;
    limits[Part::Direct] = flags.max_direct_memory_size.get() as u64;
    // Scripts give the largest number for no limit.
    limits[Part::Metaspace] = Some(flags.max_metaspace_size.get() as u64).filter(|&limit| limit < 1 << 47).unwrap_or(0);
    limits
}

/// The history, which ends with a reading of these mappings.
pub fn describe(mappings: &Mappings) -> Process {
    let now = account::take(mappings);
    let mut readings = READINGS.lock().clone();
    readings.retain(|earlier| earlier.uptime_ms < now.uptime_ms);
    readings.push(now);
    account::correct_for_unseen(&mut readings);
    Process { readings, part_limits: part_limits(), limit: Room::now().map(|room| room.limit), is_near_limit: false }
}
