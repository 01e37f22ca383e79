//! Virtual threads that left their carriers to wait for a monitor. The class library keeps their
//! states, and has a thread that schedules those that the VM hands it.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::{Condvar, Mutex};

use super::blocking;
use crate::model::guard::no_collection;
use crate::model::handle::{Global, Handle};
use crate::model::known;

/// Some values of `VirtualThread.state`.
#[derive(Clone, Copy)]
pub enum State {
    Blocking = 12,
    Blocked = 13,
    Waiting = 15,
    Wait = 16,
    TimedWaiting = 17,
    TimedWait = 18,
}

static READY: Mutex<Vec<Global>> = Mutex::new(Vec::new());
static ADDED: Condvar = Condvar::new();

pub fn set_state(thread: Handle, state: State) {
    thread.set(&known::VIRTUAL_STATE, state as i32);
}

/// Makes a thread that waits to be notified one that waits for the monitor.
pub fn notify(thread: Handle) {
    thread.set(&known::VIRTUAL_NOTIFIED, true);
    std::sync::atomic::fence(SeqCst);
    let offset = known::VIRTUAL_STATE.offset_in(|| thread.class());
    no_collection(|guard| {
        // SAFETY: the field is an int.
        let state = unsafe { AtomicI32::from_ptr((thread.raw(guard).address() + offset) as _) };
        for waiting in [State::Wait, State::TimedWait] {
            _ = state.compare_exchange(waiting as i32, State::Blocked as i32, SeqCst, SeqCst);
        }
    });
}

/// Has a blocked thread scheduled, so that it tries for its monitor again.
pub fn unblock(thread: Global) {
    READY.lock().push(thread);
    ADDED.notify_one();
}

/// Waits for threads to unblock, and links them into a list.
pub fn take_all() -> Option<Handle> {
    blocking(|| ADDED.wait_while(&mut READY.lock(), |ready| ready.is_empty()));
    let ready = std::mem::take(&mut *READY.lock());
    ready.iter().rev().filter_map(Global::get).fold(None, |list, thread| {
        if thread.get(&known::VIRTUAL_IS_LISTED) {
            return list;
        }
        thread.set(&known::VIRTUAL_IS_LISTED, true);
        thread.set(&known::VIRTUAL_NEXT, list);
        Some(thread)
    })
}
