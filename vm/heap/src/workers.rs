//! The threads of a collection, and how they share the tracing of a graph.
//!
//! Each worker has a private stack, and gives half of it away when another has none. Work-stealing
//! deques lost: they cost a fence for each object. Here a worker also knows when all the others are
//! idle, as they are along a linked list, and then needs no atomic instructions at all.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::heap::{Extent, Stacks};
use crate::object::{ELEMENTS_OFFSET, Object, Slot};

/// Tasks between looks at the other workers.
const STEP: usize = 128;
/// Less work than this is over before a thread has woken.
const STEPS_BEFORE_HELP: usize = 16;
/// Fewer stacks are scanned before a thread has woken.
pub(crate) const STACKS_WORTH_A_THREAD: usize = 32;
/// The elements of an array that make one task. A `u16` of them covers the longest array.
const CHUNK: usize = 1 << 15;

#[derive(Clone, Copy)]
pub(crate) enum Task {
    Object(Object),
    /// A chunk of a long array of references.
    Elements(Object, u16),
    /// So many bytes of dirty cards, from an address that need not be an object's.
    Cards(Object, u16),
}

impl Task {
    /// Adds a task for each chunk of an array of references, unless it is short.
    #[inline(always)]
    pub fn split(array: Object, stack: &mut Vec<Task>) -> bool {
        let is_long = array.length() > CHUNK;
        if is_long {
            stack.extend((0..array.length().div_ceil(CHUNK)).rev().map(|chunk| Task::Elements(array, chunk as u16)));
        }
        is_long
    }

    pub fn elements(array: Object, chunk: u16) -> Range<usize> {
        let address = |chunk: usize| array.address() + ELEMENTS_OFFSET + 4 * array.length().min(chunk * CHUNK);
        address(chunk.into())..address(usize::from(chunk) + 1)
    }
}

/// One thread's part in tracing.
pub(crate) trait Worker: Send + Sized {
    fn stack(&mut self) -> &mut Vec<Task>;
    /// Does up to `budget` tasks, and fewer if they are long. If `is_alone`, no other worker runs meanwhile.
    fn work(&mut self, budget: usize, is_alone: bool);
    fn helper(&self) -> Self;
    fn absorb(&mut self, helper: Self);
}

/// The calling thread, and `count - 1` others that start when they are first needed.
pub(crate) struct Workers {
    count: usize,
    pool: OnceLock<Option<ThreadPool>>,
    /// How long they have been at work that any number of them could share.
    divisible: Mutex<Duration>,
}

impl Workers {
    pub fn new(count: usize) -> Workers {
        Workers { count, pool: OnceLock::new(), divisible: Mutex::default() }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn divisible_time(&self) -> Duration {
        *self.divisible.lock()
    }

    fn timed(&self, work: impl FnOnce()) {
        let started = Instant::now();
        work();
        *self.divisible.lock() += started.elapsed();
    }

    /// A process that can start no more threads collects with one.
    fn pool(&self) -> Option<&ThreadPool> {
        let builder = || ThreadPoolBuilder::new().num_threads(self.count - 1).thread_name(|n| format!("GC Thread#{n}"));
        self.pool.get_or_init(|| (self.count > 1).then(|| builder().build().ok())?).as_ref()
    }

    /// Runs `work` on up to `wanted` threads at once.
    pub fn run(&self, wanted: usize, work: impl Fn() + Sync) {
        self.timed(|| {
            let Some(pool) = (wanted > 1).then(|| self.pool()).flatten() else { return work() };
            pool.in_place_scope(|scope| {
                (1..wanted.min(self.count)).for_each(|_| scope.spawn(|_| work()));
                work();
            });
        });
    }

    /// Runs `job` for each number below `count`. It takes `worth_a_thread` of them to pay for waking one.
    pub fn for_each(&self, count: usize, worth_a_thread: usize, job: impl Fn(usize) + Sync) {
        let next = AtomicUsize::new(0);
        self.run(count / worth_a_thread, || claims(&next, count).for_each(&job));
    }

    /// Has `keep` look at the roots of every stack. What they lead to is left in the worker's tasks.
    pub fn scan_stacks<W: Worker>(&self, worker: &mut W, stacks: &dyn Stacks, extent: Extent, keep: fn(&mut W, Slot)) {
        let scan = |worker: &mut W, index| stacks.roots(index, extent, &mut |slot| keep(worker, slot));
        let (count, wanted) = (stacks.count(), self.count.min(stacks.count() / STACKS_WORTH_A_THREAD));
        if wanted <= 1 {
            return self.timed(|| (0..count).for_each(|index| scan(worker, index)));
        }
        let next = AtomicUsize::new(0);
        let (unstarted, finished) =
            (Mutex::new(Vec::from_iter((0..wanted).map(|_| worker.helper()))), Mutex::new(Vec::new()));
        self.run(wanted, || {
            let mut helper = unstarted.lock().pop().expect("there is one for each thread");
            helper.work(0, false);
            claims(&next, count).for_each(|index| scan(&mut helper, index));
            finished.lock().push(helper);
        });
        for mut helper in finished.into_inner() {
            worker.stack().append(helper.stack());
            worker.absorb(helper);
        }
    }

    /// Does the worker's tasks, and all that they lead to.
    pub fn drain<W: Worker>(&self, worker: &mut W) {
        self.timed(|| self.drain_untimed(worker));
    }

    fn drain_untimed<W: Worker>(&self, worker: &mut W) {
        worker.work(STEP * STEPS_BEFORE_HELP, true);
        if worker.stack().is_empty() {
            return;
        }
        let Some(pool) = self.pool() else {
            while !worker.stack().is_empty() {
                worker.work(STEP * STEPS_BEFORE_HELP, true);
            }
            return;
        };
        let others = self.count - 1;
        let exchange = &Exchange { others, hungry: others.into(), offered: Mutex::default(), changed: Condvar::new() };
        let finished = &Mutex::new(Vec::new());
        pool.in_place_scope(|scope| {
            for mut helper in (0..others).map(|_| worker.helper()) {
                scope.spawn(move |_| {
                    if exchange.receive(helper.stack()) {
                        exchange.take_part(&mut helper);
                        finished.lock().push(helper);
                    }
                });
            }
            exchange.take_part(worker);
        });
        finished.lock().drain(..).for_each(|helper| worker.absorb(helper));
        // What the caller does next, it does alone.
        worker.work(0, true);
    }
}

/// The numbers below `count` that this thread is the first to ask for.
pub(crate) fn claims(next: &AtomicUsize, count: usize) -> impl Iterator<Item = usize> {
    std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(move |&index| index < count)
}

struct Exchange {
    others: usize,
    /// The idle workers less the batches on offer. It changes only under the lock.
    hungry: AtomicUsize,
    offered: Mutex<Vec<Vec<Task>>>,
    changed: Condvar,
}

impl Exchange {
    fn take_part(&self, worker: &mut impl Worker) {
        loop {
            while !worker.stack().is_empty() {
                if self.hungry.load(Acquire) > 0 && worker.stack().len() >= 4 {
                    self.offer(worker.stack());
                }
                worker.work(STEP, self.hungry.load(Acquire) == self.others);
            }
            let offered = self.offered.lock();
            if self.hungry.fetch_add(1, Release) == self.others {
                self.changed.notify_all();
            }
            drop(offered);
            if !self.receive(worker.stack()) {
                return;
            }
        }
    }

    /// Gives away the older half, which leads to the most work.
    fn offer(&self, stack: &mut Vec<Task>) {
        let mut offered = self.offered.lock();
        if self.hungry.load(Acquire) > 0 {
            self.hungry.fetch_sub(1, Release);
            offered.push(stack.drain(..stack.len() / 2).collect());
            self.changed.notify_one();
        }
    }

    /// Waits for a batch. There is none once every worker is idle.
    fn receive(&self, stack: &mut Vec<Task>) -> bool {
        let mut offered = self.offered.lock();
        self.changed.wait_while(&mut offered, |offered| offered.is_empty() && self.hungry.load(Acquire) <= self.others);
        offered.pop().map(|batch| stack.extend(batch)).is_some()
    }
}
