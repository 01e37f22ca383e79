//! `jdk.internal.perf.Perf`: the class library's own counters, and reading those of any JVM.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::vm::vm;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::thread::blocking;
use crate::model::{known, release};
use crate::native::boundary::{Object, Unused};

/// One that Java code writes through a buffer. It is published with the VM's own.
pub struct Counter {
    pub name: String,
    pub unit: u8,
    /// Of a counter that holds text.
    pub length: Option<usize>,
    pub words: &'static [AtomicU64],
}

pub static COUNTERS: Mutex<Vec<Counter>> = Mutex::new(Vec::new());

fn create(name: String, unit: i32, length: Option<usize>, initial: &[u8]) -> Result<Handle> {
    let size = length.unwrap_or(size_of::<i64>());
    let word = |index: usize| u64::from_ne_bytes(std::array::from_fn(|at| *initial.get(8 * index + at).unwrap_or(&0)));
    let words = Vec::leak((0..size.div_ceil(8)).map(|index| AtomicU64::new(word(index))).collect());
    let address = words.as_ptr() as i64;
    COUNTERS.lock().push(Counter { name, unit: unit as u8, length, words });
    release::new_direct_buffer(address, size as i64)
}

/// Any user's file of this process that may be read.
fn counters_file(id: u32) -> Option<File> {
    let folders = std::fs::read_dir("/tmp").ok()?.flatten();
    let mut folders = folders.filter(|folder| folder.file_name().to_string_lossy().starts_with("hsperfdata_"));
    let is_whole = |file: &File| file.metadata().is_ok_and(|metadata| metadata.len() > 0);
    folders.find_map(|folder| File::open(folder.path().join(id.to_string())).ok().filter(is_whole))
}

/// Process 0 is this one.
fn map_counters(id: i32) -> Result<Handle> {
    /// This VM's own file appears soon after it has started.
    const PAUSE: Duration = Duration::from_millis(10);
    let id = if id == 0 { std::process::id() } else { id as u32 };
    let attempts = if id == std::process::id() && vm().options.flags.publishes_counters() { 100 } else { 1 };
    let attempt = |_| counters_file(id).ok_or_else(|| std::thread::sleep(PAUSE)).ok();
    let Some(file) = blocking(|| (0..attempts).find_map(attempt)) else {
        throw!("IllegalArgumentException", "Process not found")
    };
    let size = file.metadata().map_or(0, |metadata| metadata.len() as usize);
    // SAFETY: no existing mapping is replaced. A private one follows the file until it is written to.
    let start = unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            size,
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE,
            file.as_raw_fd(),
            0,
        )
    };
    if start == libc::MAP_FAILED {
        throw!("OutOfMemoryError", "Could not map PerfMemory");
    }
    release::new_direct_buffer(start as i64, size as i64)
}

natives!(
    fn create_long(_: Unused, name: String, _: i32, unit: i32, initial: i64) -> Result<Handle> {
        create(name, unit, None, &initial.to_ne_bytes())
    }

    fn create_bytes(_: Unused, name: String, _: i32, unit: i32, initial: Handle, length: i32) -> Result<Handle> {
        create(name, unit, Some(length.max(0) as usize), &initial.with_bytes(|bytes| bytes.to_vec()))
    }

    fn attach_as_user(_: Unused, _: Object, id: i32) -> Result<Handle> {
        map_counters(id)
    }

    fn attach(_: Unused, id: i32) -> Result<Handle> {
        map_counters(id)
    }

    fn detach(_: Unused, buffer: Handle) -> Result<()> {
        // SAFETY: the class library passes a buffer from `map_counters` that nothing uses any more.
        unsafe { libc::munmap(buffer.get(&known::BUFFER_ADDRESS) as _, buffer.get(&known::BUFFER_CAPACITY) as usize) };
        Ok(())
    }

    fn elapsed_nanoseconds() -> Result<i64> {
        Ok(vm().uptime().as_nanos() as i64)
    }

    fn nanoseconds_per_second() -> Result<i64> {
        Ok(1_000_000_000)
    }
);
