//! Sleeping, parking and interruption.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Status;
use crate::model::exception::{self, Result};
use crate::model::known;
use crate::model::scope::scope;
use crate::model::thread::Thread;

/// A signal that stays set until a wait takes it.
#[derive(Default)]
pub struct Event {
    is_set: Mutex<bool>,
    changed: Condvar,
}

impl Event {
    pub fn set(&self) {
        *self.is_set.lock() = true;
        self.changed.notify_one();
    }

    fn take(&self) -> bool {
        std::mem::take(&mut self.is_set.lock())
    }

    pub fn wait(&self, deadline: Option<Instant>) {
        let mut is_set = self.is_set.lock();
        match deadline {
            Some(deadline) => _ = self.changed.wait_while_until(&mut is_set, |is_set| !*is_set, deadline),
            None => self.changed.wait_while(&mut is_set, |is_set| !*is_set),
        }
        *is_set = false;
    }
}

/// How often and how long a thread has blocked, or waited.
#[derive(Default)]
pub struct Tally(Mutex<(u64, Duration, Option<Instant>)>);

impl Tally {
    pub fn count<T>(&self, pause: impl FnOnce() -> T) -> T {
        let mut tally = self.0.lock();
        *tally = (tally.0 + 1, tally.1, Some(Instant::now()));
        drop(tally);
        let result = pause();
        let mut tally = self.0.lock();
        *tally = (tally.0, tally.1 + tally.2.map_or(Duration::ZERO, |start| start.elapsed()), None);
        result
    }

    pub fn read(&self) -> (u64, Duration) {
        let (count, time, current) = *self.0.lock();
        (count, time + current.map_or(Duration::ZERO, |start| start.elapsed()))
    }

    pub fn reset_time(&self) {
        self.0.lock().1 = Duration::ZERO;
    }
}

/// `None`, which waits for ever, where the time is too far off to hold.
pub fn deadline_after(duration: Duration) -> Option<Instant> {
    Instant::now().checked_add(duration)
}

impl Thread {
    pub fn is_interrupted(&self) -> bool {
        scope(|| self.object().is_some_and(|object| object.get(&known::THREAD_INTERRUPTED)))
    }

    /// Throws `InterruptedException`, and clears the flag, if that is set.
    pub fn check_interrupt(&self, message: Option<&str>) -> Result<()> {
        if self.asynchronous_exception.lock().is_some() {
            self.poll()?;
        }
        if !self.is_interrupted() {
            return Ok(());
        }
        self.object().into_iter().for_each(|object| object.set(&known::THREAD_INTERRUPTED, false));
        Err(exception::raise("InterruptedException", message))
    }

    /// Makes the thread look again at why it is sleeping, waiting or parked.
    pub fn wake(&self) {
        self.wakeup.set();
        self.permit.set();
    }

    /// Blocks until `is_done`, an interrupt or the deadline. Whoever makes it done sets `wakeup`.
    pub(super) fn wait_until(&self, deadline: Option<Instant>, is_done: impl Fn() -> bool) {
        let is_disturbed = || self.is_interrupted() || self.asynchronous_exception.lock().is_some();
        self.waited.count(|| {
            while !is_done() && !is_disturbed() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
                super::blocking(|| self.wakeup.wait(deadline));
            }
        });
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        self.set_status(Status::Sleeping);
        self.wait_until(deadline_after(duration), || false);
        self.set_status(Status::Runnable);
        self.check_interrupt(Some("sleep interrupted"))
    }

    pub fn park(&self, timeout: Option<Duration>) {
        if !self.permit.take() && !self.is_interrupted() && timeout != Some(Duration::ZERO) {
            let status = if timeout.is_some() { Status::TimedParked } else { Status::Parked };
            self.waited.count(|| self.blocking_as(status, || self.permit.wait(timeout.and_then(deadline_after))));
        }
    }

    pub fn unpark(&self) {
        self.permit.set();
    }
}
