//! The inflated monitors. They are filed by the bits of their objects' references, so a collection files anew those
//! that it has moved.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use hashlink::LinkedHashMap;
use parking_lot::RwLock;
use rjvm_heap::object::mark;
use rjvm_heap::{Extent, ObjectRef, Slot};

use super::{Monitor, change_state};
use crate::base::vm::vm;
use crate::model::guard::no_collection;
use crate::model::thread::safepoint::World;

/// How many monitors of old objects a young collection looks at, besides the new ones.
const OLD_PER_PAUSE: usize = 256;

#[derive(Default)]
pub struct Table {
    young: HashMap<u32, Arc<Monitor>>,
    /// In the order in which they are looked at, to see whether they are idle.
    old: LinkedHashMap<u32, Arc<Monitor>, foldhash::fast::FixedState>,
    /// How many at the front have not been looked at yet.
    new_in_old: usize,
}

pub(super) static MONITORS: LazyLock<RwLock<Table>> = LazyLock::new(RwLock::default);

impl Table {
    pub fn get(&self, object: ObjectRef) -> Option<&Arc<Monitor>> {
        if vm().heap.is_young(object) { self.young.get(&object.bits()) } else { self.old.get(&object.bits()) }
    }

    pub fn get_or_add(&mut self, object: ObjectRef, make: impl FnOnce() -> Arc<Monitor>) -> &Arc<Monitor> {
        if self.get(object).is_none() {
            self.file(make());
        }
        self.get(object).expect("it has been added")
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Monitor>> {
        self.young.values().chain(self.old.values())
    }

    fn file(&mut self, monitor: Arc<Monitor>) {
        let bits = monitor.object.get();
        if vm().heap.holds_young(monitor.slot()) {
            self.young.insert(bits, monitor);
        } else {
            self.old.insert(bits, monitor);
            self.old.to_front(&bits);
            self.new_in_old += 1;
        }
    }

    /// Deflates those of the next so many that are idle.
    fn review_old(&mut self, count: usize) {
        for _ in 0..count.min(self.old.len()) {
            let (&bits, monitor) = self.old.front().expect("there are that many");
            if try_to_deflate(monitor) {
                self.old.pop_front();
            } else {
                self.old.to_back(&bits);
            }
        }
        self.new_in_old = 0;
    }
}

/// It succeeds if no thread owns the monitor or is using it.
fn try_to_deflate(monitor: &Arc<Monitor>) -> bool {
    let is_idle = Arc::strong_count(monitor) == 1 && monitor.is_idle();
    is_idle && no_collection(|guard| change_state(monitor.raw(guard), mark::INFLATED, mark::UNLOCKED))
}

fn forget_last_used(world: &World) {
    for thread in &world.threads {
        thread.last_monitor.set(None);
    }
}

/// Before any collection. The monitors of old objects take turns.
pub fn deflate_idle(world: &World) {
    forget_last_used(world);
    let mut table = MONITORS.write();
    table.young.retain(|_, monitor| !try_to_deflate(monitor));
    let count = table.new_in_old + OLD_PER_PAUSE;
    table.review_old(count);
}

/// Before the old generation is collected, since a monitor keeps its object alive.
pub fn deflate_old(world: &World) {
    forget_last_used(world);
    MONITORS.write().review_old(usize::MAX);
}

pub fn for_each_root(extent: Extent, visit: impl FnMut(Slot)) {
    let table = MONITORS.read();
    let old = table.old.values().take_while(|_| extent == Extent::All);
    table.young.values().chain(old).map(|monitor| monitor.slot()).for_each(visit);
}

/// After a collection that may have moved the objects of this extent.
pub fn rehash(_: &World, extent: Extent) {
    let mut table = MONITORS.write();
    let mut moved: Vec<_> = std::mem::take(&mut table.young).into_values().collect();
    if extent == Extent::All {
        moved.extend(std::mem::take(&mut table.old).into_iter().map(|(_, monitor)| monitor));
    }
    for monitor in moved {
        table.file(monitor);
    }
    // All of them have just been looked at.
    table.new_in_old = 0;
}
