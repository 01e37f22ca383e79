//! Who holds which monitor, for those who describe threads.

use std::cell::OnceCell;

use foldhash::HashMap;
use rjvm_heap::object::mark;

use super::{MONITORS, Monitor, Owner, lock_state};
use crate::model::guard::no_collection;
use crate::model::handle::Handle;
use crate::model::thread::Thread;
use crate::model::thread::safepoint::World;

/// Only a pause can tell who holds the monitor.
pub struct NeedsPause;

impl Monitor {
    /// The thread that holds it now, while all threads run. Its record lasts until the next safepoint at least.
    pub fn holder(&self) -> Result<Option<&Thread>, NeedsPause> {
        let address = match self.owner() {
            Owner::Nobody => return Ok(None),
            Owner::Thread(address) => address,
            Owner::Anonymous => self.queues.lock().unmasked.ok_or(NeedsPause)?,
            Owner::Virtual(_) => return Err(NeedsPause),
        };
        // SAFETY: a thread gives up its monitors before it ends, and its record goes at a later safepoint.
        Ok(Some(unsafe { &*(address as *const Thread) }))
    }
}

/// Answers any number of questions in one pause, after one look at each thread and at most one at each monitor.
pub struct Holders<'a> {
    threads: HashMap<Owner, &'a Thread>,
    /// The objects of the inflated monitors that each owner has.
    inflated: OnceCell<HashMap<Owner, Vec<Handle>>>,
}

impl<'a> Holders<'a> {
    pub fn of(world: &'a World) -> Holders<'a> {
        let (mut threads, monitors) = (HashMap::default(), MONITORS.read());
        for thread in &world.threads {
            threads.insert(Owner::Thread(thread.address()), &**thread);
            threads.insert(thread.as_owner(), &**thread);
            // What is on a lock stack and has a monitor too is held anonymously.
            no_collection(|guard| {
                let locked = thread.context.locks.slots().filter_map(|slot| slot.object(guard));
                for object in locked.filter(|&object| lock_state(object) == mark::INFLATED) {
                    monitors.get(object).expect("it is inflated").queues.lock().unmasked = Some(thread.address());
                }
            });
        }
        Holders { threads, inflated: OnceCell::new() }
    }

    /// `None` also where a virtual thread has left its carrier with the monitor.
    pub fn holder(&self, monitor: &Monitor) -> Option<&'a Thread> {
        let owner = match monitor.owner() {
            Owner::Anonymous => Owner::Thread(monitor.queues.lock().unmasked?),
            named => named,
        };
        self.threads.get(&owner).copied()
    }

    /// The objects whose monitors a thread holds.
    pub fn held_by(&self, thread: &Thread) -> Vec<Handle> {
        let inflated = self.inflated.get_or_init(|| {
            let mut by_owner = HashMap::<_, Vec<_>>::default();
            for monitor in MONITORS.read().all() {
                by_owner.entry(monitor.owner()).or_default().push(monitor.object());
            }
            by_owner
        });
        let mut held: Vec<_> = thread.context.locks.slots().filter_map(Handle::from_slot).collect();
        held.dedup_by(|first, second| first.is(*second));
        held.extend(inflated.get(&thread.as_owner()).into_iter().flatten());
        held
    }
}
