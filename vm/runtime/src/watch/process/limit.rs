//! A dump before the kill. The kernel ends a container that passes its limit with no error, so
//! `-XX:+HeapDumpOnOutOfMemoryError` also acts when the process comes near it.

use std::time::Duration;

use rjvm_hprof::native::Limit;

use crate::base::machine;
use crate::base::vm::vm;
use crate::model::thread::Thread;
use crate::watch::dump;

const MIB: usize = 1 << 20;
/// In bytes a second: about as fast as a few threads can touch new pages. The closer the limit, the more often it is looked at.
const FASTEST_GROWTH: f64 = 4e9;
const SHORTEST_WAIT: Duration = Duration::from_millis(4);
pub const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// A limit, and how much of it is left. Cached files, which the kernel can take back, count as left.
#[derive(Clone, Copy)]
pub struct Room {
    pub limit: Limit,
    spare: usize,
}

impl Room {
    /// Under the container's limit or `-XX:MaxRAM`, whichever leaves less.
    pub fn now() -> Option<Room> {
        let flags = &vm().options.flags;
        let room = |(bytes, spare): (usize, usize), is_container| Room {
            limit: Limit { bytes: bytes as u64, is_container },
            spare,
        };
        let container = flags.use_container_support.is_on().then(rjvm_limits::container_memory).flatten();
        let max_ram = Some(flags.max_ram.get()).filter(|&limit| limit > 0);
        let used = || machine::private_memory() + rjvm_limits::shared_memory();
        let max_ram = max_ram.map(|limit| (limit, limit.saturating_sub(used())));
        let rooms = [container.map(|sizes| room(sizes, true)), max_ram.map(|sizes| room(sizes, false))];
        rooms.into_iter().flatten().min_by_key(|room| room.spare)
    }

    /// What a dump needs for its tables and buffers, with some for the time until the threads have stopped.
    fn margin(self) -> usize {
        let limit = self.limit.bytes as usize;
        (limit / 16).clamp((limit / 8).min(32 * MIB), 256 * MIB)
    }

    fn is_short(&self) -> bool {
        self.spare < self.margin()
    }
}

#[derive(Default)]
pub struct Guard {
    has_dumped: bool,
}

impl Guard {
    /// Dumps if it is time, and says how soon to look again. The calling thread is not attached.
    pub fn check(&mut self, stack_limit: usize) -> Duration {
        let is_wanted = !self.has_dumped && vm().options.flags.heap_dump_on_out_of_memory_error.is_on();
        let Some(room) = is_wanted.then(Room::now).flatten() else { return LONGEST_WAIT };
        if room.is_short() {
            let thread = Thread::attach(stack_limit, true);
            self.has_dumped = dump::before_the_kill(reason);
            thread.detach();
        }
        let until_short = room.spare.saturating_sub(room.margin()) as f64 / FASTEST_GROWTH;
        Duration::from_secs_f64(until_short).clamp(SHORTEST_WAIT, LONGEST_WAIT)
    }
}

/// Looks again, since a snapshot may have ended meanwhile, and a container's figures are not read in one step.
fn reason() -> Option<String> {
    let room = Room::now().filter(Room::is_short)?;
    let limit = room.limit.bytes as usize;
    let (used, name) =
        (limit - room.spare, if room.limit.is_container { "its container's limit" } else { "-XX:MaxRAM" });
    Some(format!(
        "rjava: the process is near {name}: {} MB of {} MB are in use, without cached files. \
         Writing a heap dump now, before the kernel may kill it.",
        used / MIB,
        limit / MIB
    ))
}
