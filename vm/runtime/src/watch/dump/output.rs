//! A dump's file, which several threads fill. Each encodes and compresses a numbered part, and writes
//! it when the parts before have been written.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use flate2::{Compression, GzBuilder};

use crate::base::machine;

/// The memory that a dump must leave free.
pub const RESERVE: usize = 32 << 20;
/// The most data in one gzip member. Readers that seek, such as VisualVM's, learn it from the first's comment.
const BLOCK_SIZE: usize = 1 << 20;
const MOST_CACHED: usize = 4 << 20;
/// About as long as a part takes to write.
const SPINS: usize = 4000;

pub struct Output<'a> {
    file: &'a File,
    gzip_level: u32,
    pub workers: usize,
    /// Whether the file takes up memory that the kernel can't reclaim.
    is_in_memory: bool,
    /// Where memory is short: the bytes written since the file was last dropped from the cache.
    cached: Option<AtomicUsize>,
    turn: AtomicUsize,
    /// These are the standard library's, which share nothing with other locks.
    gate: Mutex<()>,
    turned: Condvar,
    /// The first error's code.
    failure: AtomicI32,
    times: Mutex<Times>,
}

#[derive(Default)]
struct Times {
    appending: Duration,
    /// On all workers, and not in the file.
    divisible: Duration,
}

impl<'a> Output<'a> {
    pub fn new(file: &'a File, gzip_level: u32) -> Output<'a> {
        // SAFETY: zeros are a valid `statfs`, and it is writable.
        let is_in_memory = unsafe {
            let mut system = std::mem::zeroed::<libc::statfs>();
            libc::fstatfs(file.as_raw_fd(), &mut system) == 0 && system.f_type == libc::TMPFS_MAGIC
        };
        // Without compression, a few threads are as fast as the file can be written.
        let workers = machine::processors().min(if gzip_level > 0 { 8 } else { 3 });
        let (turn, gate, turned, failure, times) = Default::default();
        Output { file, gzip_level, workers, is_in_memory, cached: None, turn, gate, turned, failure, times }
    }

    fn times(&self) -> MutexGuard<'_, Times> {
        self.times.lock().expect("no worker panics")
    }

    /// How long the workers have been at work that any number of them could share.
    pub fn divisible_time(&self) -> Duration {
        self.times().divisible
    }

    /// For a container that is nearly full. Pages that wait to be written count against it, and can't be taken back.
    pub fn spare_memory(&mut self) {
        self.workers = self.workers.min(2);
        self.cached = Some(AtomicUsize::new(0));
    }

    /// One thread writes at a time.
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let (mut file, started) = (self.file, Instant::now());
        file.write_all(bytes)?;
        if let Some(cached) = &self.cached
            && cached.fetch_add(bytes.len(), Relaxed) >= MOST_CACHED
        {
            cached.store(0, Relaxed);
            file.sync_data()?;
            // SAFETY: advice changes no contents.
            unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) };
        }
        self.times().appending += started.elapsed();
        Ok(())
    }

    pub fn part(&self, number: usize) -> Part<'_> {
        Part { output: self, number, has_written: false, packed: Vec::new() }
    }

    pub fn fail(&self, error: io::Error) {
        _ = self.failure.compare_exchange(0, error.raw_os_error().unwrap_or(libc::EIO), Relaxed, Relaxed);
        self.wake();
    }

    fn wake(&self) {
        drop(self.gate.lock());
        self.turned.notify_all();
    }

    pub fn check(&self) -> io::Result<()> {
        Some(self.failure.load(Relaxed)).filter(|&code| code != 0).map(io::Error::from_raw_os_error).map_or(Ok(()), Err)
    }

    /// Runs `work` on each worker. The standard library's threads take a lock that a forked child may
    /// have inherited locked.
    pub fn on_all_workers<Work: Fn() + Sync>(&self, work: Work) {
        extern "C" fn run<Work: Fn()>(work: *mut libc::c_void) -> *mut libc::c_void {
            // SAFETY: the closure outlives the thread, which is joined below.
            unsafe { (*work.cast::<Work>())() };
            std::ptr::null_mut()
        }
        let start = |_| {
            let (mut thread, argument) = (0, std::ptr::from_ref(&work).cast_mut().cast());
            // SAFETY: `run` takes this argument, which threads may share.
            (unsafe { libc::pthread_create(&mut thread, std::ptr::null(), run::<Work>, argument) } == 0)
                .then_some(thread)
        };
        let (started, appended) = (Instant::now(), self.times().appending);
        let helpers: Vec<_> = (1..self.workers).filter_map(start).collect();
        work();
        // SAFETY: each was started above.
        helpers.into_iter().for_each(|thread| _ = unsafe { libc::pthread_join(thread, std::ptr::null_mut()) });
        let mut times = self.times();
        let appending = times.appending - appended;
        times.divisible += started.elapsed().saturating_sub(appending);
    }
}

/// Each part from 0 up must be ended, unless the output has failed.
pub struct Part<'a> {
    output: &'a Output<'a>,
    pub number: usize,
    has_written: bool,
    packed: Vec<u8>,
}

impl Part<'_> {
    /// Yielding in place of sleeping lost: on a busy machine it made a dump many times slower.
    fn wait_for_turn(&self) -> io::Result<()> {
        let Output { turn, gate, turned, .. } = self.output;
        let is_waiting = || turn.load(Acquire) != self.number && self.output.check().is_ok();
        (0..SPINS).take_while(|_| is_waiting()).for_each(|_| std::hint::spin_loop());
        drop(turned.wait_while(gate.lock().expect("no worker panics"), |()| is_waiting()));
        self.output.check()
    }

    pub fn end(&mut self) -> io::Result<()> {
        self.wait_for_turn()?;
        self.output.turn.store(self.number + 1, Release);
        self.output.wake();
        Ok(())
    }
}

impl Write for Part<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let Output { gzip_level, is_in_memory, .. } = *self.output;
        self.packed.clear();
        for block in data.chunks(BLOCK_SIZE).filter(|_| gzip_level > 0) {
            let mut member = GzBuilder::new();
            if !std::mem::replace(&mut self.has_written, true) && self.number == 0 {
                member = member.comment(format!("HPROF BLOCKSIZE={BLOCK_SIZE}"));
            }
            let mut encoder = member.write(&mut self.packed, Compression::new(gzip_level));
            encoder.write_all(block)?;
            encoder.finish()?;
        }
        if is_in_memory && machine::spare_memory() < RESERVE / 2 {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        self.wait_for_turn()?;
        self.output.append(if gzip_level > 0 { &self.packed } else { data }).map(|()| data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
