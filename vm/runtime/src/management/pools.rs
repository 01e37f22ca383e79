//! Memory pools and the collectors that manage them.

use std::ffi::c_char;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

use rjvm_heap::memory::CODE_CACHE;
use rjvm_heap::{Collection, SpaceUsage, Usage};

use crate::memory::log::{self, TOTALS, Totals};
use crate::native::boundary::{Buffer, Object, Unused};
use crate::prelude::*;

struct Pool {
    name: &'static str,
    /// The least collection that collects it. A pool outside the heap has none.
    collected_by: Option<Collection>,
    usage: fn(&Usage) -> SpaceUsage,
    bean: OnceLock<Global>,
    peak: AtomicUsize,
}

const fn pool(name: &'static str, collected_by: Option<Collection>, usage: fn(&Usage) -> SpaceUsage) -> Pool {
    Pool { name, collected_by, usage, bean: OnceLock::new(), peak: AtomicUsize::new(0) }
}

static POOLS: [Pool; 5] = [
    pool("Eden Space", Some(Collection::Young), |heap| heap.eden),
    pool("Survivor Space", Some(Collection::Young), |heap| heap.from),
    pool("Tenured Gen", Some(Collection::Full), |heap| heap.old),
    pool("Metaspace", None, |_| log::metaspace()[0]),
    pool("CodeCache", None, |_| SpaceUsage {
        used: CODE_CACHE.used(),
        capacity: CODE_CACHE.used(),
        max: CODE_CACHE.capacity(),
        start: 0,
    }),
];
static COLLECTORS: [(&str, Collection, OnceLock<Global>); 2] =
    [("Copy", Collection::Young, OnceLock::new()), ("MarkSweepCompact", Collection::Full, OnceLock::new())];

/// `jmmGCStat`.
#[repr(C)]
pub struct LastCollection {
    index: u64,
    times: [u64; 2],
    usages: [Object; 2],
    attribute_capacity: i32,
    attributes: Buffer<u64>,
    attribute_count: i32,
}

/// `jmmExtAttributeInfo`.
#[repr(C)]
pub struct AttributeInfo(*const c_char, u8, *const c_char);

fn bean(cell: &OnceLock<Global>, create: impl FnOnce() -> Result<Value>) -> Result<Object> {
    if cell.get().is_none() {
        _ = cell.set(Global::strong(create()?.non_null()?));
    }
    Ok(cell.get().and_then(Global::get))
}

fn is_bean(cell: &OnceLock<Global>, object: Handle) -> bool {
    cell.get().and_then(Global::get).is_some_and(|bean| bean.is(object))
}

fn pool_of(object: Handle) -> &'static Pool {
    POOLS.iter().find(|pool| is_bean(&pool.bean, object)).expect("the VM made every pool")
}

fn collection_of(manager: Handle) -> Option<Collection> {
    COLLECTORS.iter().find(|collector| is_bean(&collector.2, manager)).map(|collector| collector.1)
}

fn collects(collection: Collection, pool: &Pool) -> bool {
    pool.collected_by.is_some_and(|least| least == collection || collection == Collection::Full)
}

pub fn totals_of(manager: Handle) -> Option<Totals> {
    TOTALS.lock()[collection_of(manager)? as usize]
}

/// Pools only shrink in collections, so it is enough to note their use before each.
pub fn note_peaks(heap: &Usage) {
    POOLS.iter().for_each(|pool| _ = pool.peak.fetch_max((pool.usage)(heap).used, Relaxed));
}

pub fn reset_peak(pool: Handle) {
    pool_of(pool).peak.store(0, Relaxed);
}

fn usage_object(usage: SpaceUsage) -> Result<Handle> {
    known::NEW_MEMORY_USAGE.construct(args![
        -1i64,
        usage.used as i64,
        usage.capacity.max(usage.used) as i64,
        usage.max as i64
    ])
}

natives!(
    fn get_pools(manager: Object) -> Result<Handle> {
        let collection = manager.and_then(collection_of);
        let pools: Vec<_> =
            POOLS.iter().filter(|pool| collection.is_none_or(|collection| collects(collection, pool))).collect();
        memory::array_of(known::MEMORY_POOL_BEAN.load()?, &pools, |pool| {
            // Thresholds of -1 say that the pool supports none.
            bean(&pool.bean, || {
                known::NEW_MEMORY_POOL.call(args![string::new(pool.name)?, pool.collected_by.is_some(), -1i64, -1i64])
            })
        })
    }

    fn get_managers(pool: Object) -> Result<Handle> {
        let collectors: Vec<_> = COLLECTORS
            .iter()
            .filter(|collector| pool.is_none_or(|pool| collects(collector.1, pool_of(pool))))
            .collect();
        memory::array_of(known::MEMORY_MANAGER_BEAN.load()?, &collectors, |(name, _, cell)| {
            bean(cell, || known::NEW_COLLECTOR.call(args![string::new(name)?, None]))
        })
    }

    fn get_pool_usage(pool: Handle) -> Result<Handle> {
        usage_object((pool_of(pool).usage)(&vm().heap.usage()))
    }

    fn get_peak_usage(pool: Handle) -> Result<Handle> {
        let (pool, heap) = (pool_of(pool), vm().heap.usage());
        note_peaks(&heap);
        usage_object(SpaceUsage { used: pool.peak.load(Relaxed), ..(pool.usage)(&heap) })
    }

    fn get_collection_usage(pool: Handle) -> Result<Object> {
        let (pool, totals) = (pool_of(pool), *TOTALS.lock());
        let relevant = COLLECTORS
            .iter()
            .filter(|collector| collects(collector.1, pool))
            .filter_map(|collector| totals[collector.1 as usize]);
        let usage = relevant.map(|totals| totals.last[1]).max_by_key(|end| end.0).map(|end| (pool.usage)(&end.1));
        let untouched = SpaceUsage { used: 0, capacity: 0, ..(pool.usage)(&vm().heap.usage()) };
        pool.collected_by.map(|_| usage_object(usage.unwrap_or(untouched))).transpose()
    }

    fn get_memory_usage(is_heap: bool) -> Result<Handle> {
        let heap = vm().heap.usage();
        let pools = POOLS.iter().filter(|pool| pool.collected_by.is_some() == is_heap);
        usage_object(pools.map(|pool| (pool.usage)(&heap)).fold(SpaceUsage::default(), SpaceUsage::plus))
    }

    fn get_gc_attributes(_: Unused, out: Buffer<AttributeInfo>) -> Result<i32> {
        out.put(AttributeInfo(c"GcThreadCount".as_ptr(), b'I', c"Number of GC threads".as_ptr()));
        Ok(1)
    }

    fn get_last_collection(manager: Handle, out: Buffer<LastCollection>) -> Result<()> {
        // SAFETY: the caller passes one record.
        let (out, totals) = (unsafe { &mut out.slice(1)[0] }, totals_of(manager).unwrap_or_default());
        (out.index, out.times) = (totals.count, totals.last.map(|(uptime, _)| uptime.as_millis() as u64));
        if out.attribute_capacity > 0 {
            out.attributes.put(1);
        }
        out.attribute_count = 1;
        for (array, (_, heap)) in out.usages.into_iter().flatten().zip(totals.last) {
            POOLS.iter().enumerate().try_for_each(|(index, pool)| {
                usage_object((pool.usage)(&heap)).map(|usage| array.set_element(index, usage))
            })?;
        }
        Ok(())
    }
);
