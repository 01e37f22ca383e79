//! Long work that someone watches, and may cancel.
//!
//! A long loop calls [`advance`], which does nothing unless its thread runs under a [`Task`]. So analyses need no
//! further argument. A cancelled task unwinds as a failed read does, to [`crate::catch`].

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::anyhow;

use crate::failure::OrAbandon;

/// A loop over single objects reports once in so many.
const STRIDE: usize = 4096;

thread_local! {
    static CURRENT: RefCell<Option<Arc<Task>>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub struct Task {
    cancelled: AtomicBool,
    progress: Mutex<Option<Progress>>,
}

#[derive(Clone, Copy)]
pub struct Progress {
    pub activity: &'static str,
    pub done: usize,
    /// 0 where it is unknown.
    pub total: usize,
}

impl Task {
    /// Makes this the task of the calling thread, until that ends.
    pub fn enter(self: &Arc<Self>) {
        CURRENT.set(Some(self.clone()));
    }

    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub fn progress(&self) -> Option<Progress> {
        *self.progress.lock().unwrap()
    }
}

/// Says how far the work is, and ends it if it was cancelled.
pub fn advance(activity: &'static str, done: usize, total: usize) {
    let Some(task) = Task::current() else { return };
    *task.progress.lock().unwrap() = Some(Progress { activity, done, total });
    if task.is_cancelled() {
        Err::<(), _>(anyhow!("it was cancelled")).or_abandon(activity);
    }
}

/// [`advance`], cheap enough for each object.
#[inline]
pub fn step(activity: &'static str, done: usize, total: usize) {
    if done.is_multiple_of(STRIDE) {
        advance(activity, done, total);
    }
}
