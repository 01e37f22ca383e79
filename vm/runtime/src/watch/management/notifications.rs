//! Telling listeners of collections, and of pools that have crossed a threshold.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rjvm_heap::{Collection, SpaceUsage};

use super::pools::{self, MANAGERS, POOLS};
use crate::base::vm::vm;
use crate::model::exception::{self, Result};
use crate::model::handle::{Global, Handle};
use crate::model::scope::scope;
use crate::model::thread::{Thread, blocking};
use crate::model::{known, memory, string};
use crate::watch::gc_log::Totals;

/// Pools also fill between collections.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A listener that never returns must not use up memory.
const MAX_BACKLOG: usize = 4096;
/// `jmmThresholdType`: the high and low marks of usage, then those of usage after a collection.
const FIRST_THRESHOLD: i32 = 901;

static IS_STARTED: AtomicBool = AtomicBool::new(false);
static ENDED: Mutex<Vec<(Collection, &str, Totals)>> = Mutex::new(Vec::new());
static CHANGED: Condvar = Condvar::new();

/// A pool's `sun.management.Sensor`, with its threshold, where 0 is none.
pub struct Sensor {
    object: Mutex<Option<Global>>,
    threshold: AtomicUsize,
    is_on: AtomicBool,
}

impl Sensor {
    pub const fn new() -> Sensor {
        Sensor { object: Mutex::new(None), threshold: AtomicUsize::new(0), is_on: AtomicBool::new(false) }
    }

    /// Unless it `repeats`, it triggers only on the way up.
    fn check(&self, pool: &pools::Pool, usage: SpaceUsage, repeats: bool) -> Result<()> {
        let Some(object) = self.object.lock().as_ref().and_then(Global::get) else { return Ok(()) };
        let is_over = (1..=usage.used).contains(&self.threshold.load(Relaxed));
        match (self.is_on.swap(is_over, Relaxed), is_over) {
            (was_over, true) if repeats || !was_over => {
                known::TRIGGER_SENSOR.call(args![object, 1, pool.usage_object(usage)?]).map(drop)
            }
            (true, false) => known::CLEAR_SENSOR.call(args![object, 0]).map(drop),
            _ => Ok(()),
        }
    }
}

pub fn collection_ended(collection: Collection, cause: &'static str, totals: Totals) {
    let mut ended = ENDED.lock();
    if IS_STARTED.load(Relaxed) && ended.len() < MAX_BACKLOG {
        ended.push((collection, cause, totals));
        CHANGED.notify_one();
    }
}

fn start() -> Result<()> {
    if IS_STARTED.swap(true, Relaxed) {
        return Ok(());
    }
    let deliver = |work: &(dyn Fn() -> Result<()> + Sync)| {
        scope(|| {
            // There may be no memory for the message. The next one is tried all the same.
            if work().is_err() {
                exception::take();
            }
        });
    };
    Thread::start_service("Notification Thread", move || {
        loop {
            let ended = blocking(|| {
                let mut ended = ENDED.lock();
                CHANGED.wait_while_for(&mut ended, |ended| ended.is_empty(), CHECK_INTERVAL);
                std::mem::take(&mut *ended)
            });
            for (collection, cause, totals) in ended {
                for pool in &POOLS {
                    let [before, after] = totals.last.map(|(_, heap)| (pool.usage)(&heap));
                    deliver(&|| [before, after].into_iter().try_for_each(|at| pool.sensors[0].check(pool, at, false)));
                    if pool.is_collected_by(collection) {
                        deliver(&|| pool.sensors[1].check(pool, after, true));
                    }
                }
                deliver(&|| announce(collection, cause, &totals));
            }
            for pool in POOLS.iter().filter(|_| ENDED.lock().is_empty()) {
                deliver(&|| pool.sensors[0].check(pool, (pool.usage)(&vm().heap.usage()), false));
            }
        }
    })
}

fn announce(collection: Collection, cause: &str, totals: &Totals) -> Result<()> {
    let manager = MANAGERS.iter().find(|manager| manager.collection == Some(collection));
    let Some(manager) = manager.filter(|manager| manager.has_listeners.load(Relaxed)) else { return Ok(()) };
    let (bean, [start, end]) = (manager.bean()?, totals.last.map(|(uptime, _)| uptime.as_millis() as i64));
    let usages = |index: usize| {
        memory::array_of(known::MEMORY_USAGE.load()?, &POOLS, |pool| {
            pool.usage_object((pool.usage)(&totals.last[index].1))
        })
    };
    let threads = [pools::thread_count(collection)];
    let attributes = memory::array_of(known::OBJECT.get(), &threads, |&count| known::BOX_INT.call(args![count]))?;
    let builder = known::GC_INFO_BUILDER.call(args![bean])?;
    let info = known::NEW_GC_INFO.construct(args![
        builder,
        totals.count as i64,
        start,
        end,
        usages(0)?,
        usages(1)?,
        attributes
    ])?;
    let time = vm().start_time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_millis() as i64 + end;
    let action = ["end of minor GC", "end of major GC"][collection as usize];
    let (name, action, cause) = (string::new((manager.name)())?, string::new(action)?, string::new(cause)?);
    known::ANNOUNCE_COLLECTION.call(args![bean, time, name, action, cause, info]).map(drop)
}

fn sensor(pool: Handle, kind: i32) -> &'static Sensor {
    &pools::pool_of(pool).sensors[usize::from(kind >= FIRST_THRESHOLD + 2)]
}

natives!(
    fn set_sensor(pool: Handle, kind: i32, object: Handle) -> Result<()> {
        *sensor(pool, kind).object.lock() = Some(Global::strong(object));
        start()
    }

    /// The class library always gives the high and the low mark one value.
    fn set_threshold(pool: Handle, kind: i32, threshold: i64) -> Result<i64> {
        Ok(sensor(pool, kind).threshold.swap(threshold as usize, Relaxed) as i64)
    }

    fn set_notifications(manager: Handle, is_on: bool) -> Result<()> {
        pools::manager_of(manager).has_listeners.store(is_on, Relaxed);
        start()
    }
);
