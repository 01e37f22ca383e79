//! Memory pools and the collectors that manage them.

use std::ffi::c_char;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rjvm_heap::memory::CODE_CACHE;
use rjvm_heap::{Collection, SpaceUsage, Usage};

use super::notifications::Sensor;
use crate::base::vm::vm;
use crate::model::class::{Loader, package_of};
use crate::model::exception::Result;
use crate::model::handle::{Global, Handle};
use crate::model::memory::collector::Collector;
use crate::model::value::Value;
use crate::model::{known, memory, string};
use crate::native::boundary::{Buffer, Object, Unused};
use crate::watch::gc_log::{self, TOTALS, Totals};

/// In place of a pool's limit.
const UNLIMITED: usize = 0;

#[derive(Clone, Copy, PartialEq)]
enum Area {
    Code,
    Metadata,
    Young,
    Old,
}

pub(super) struct Pool {
    name: fn() -> &'static str,
    area: Area,
    pub usage: fn(&Usage) -> SpaceUsage,
    /// For its usage, and for its usage after a collection.
    pub sensors: [Sensor; 2],
    bean: OnceLock<Global>,
    peak: AtomicUsize,
}

pub(super) struct Manager {
    pub name: fn() -> &'static str,
    areas: &'static [Area],
    pub collection: Option<Collection>,
    pub has_listeners: AtomicBool,
    bean: OnceLock<Global>,
}

const fn pool(name: fn() -> &'static str, area: Area, usage: fn(&Usage) -> SpaceUsage) -> Pool {
    let sensors = [Sensor::new(), Sensor::new()];
    Pool { name, area, usage, sensors, bean: OnceLock::new(), peak: AtomicUsize::new(0) }
}

const fn manager(name: fn() -> &'static str, areas: &'static [Area], collection: Option<Collection>) -> Manager {
    Manager { name, areas, collection, has_listeners: AtomicBool::new(false), bean: OnceLock::new() }
}

pub(super) static POOLS: [Pool; 6] = [
    pool(
        || "CodeCache",
        Area::Code,
        |_| {
            let code = CODE_CACHE.usage();
            let max = code.reserved.min(vm().options.flags.reserved_code_cache_size.get()).max(code.committed);
            SpaceUsage { used: code.used, capacity: code.committed, max, start: code.start }
        },
    ),
    pool(
        || "Metaspace",
        Area::Metadata,
        |_| SpaceUsage { max: vm().options.flags.max_metaspace_size.get(), ..gc_log::metaspace()[0] },
    ),
    pool(|| "Compressed Class Space", Area::Metadata, |_| gc_log::metaspace()[1]),
    pool(|| Collector::current().young.pools[0], Area::Young, |heap| heap.eden),
    pool(|| Collector::current().young.pools[1], Area::Young, |heap| heap.from),
    pool(|| Collector::current().old.pools[0], Area::Old, |heap| heap.old),
];
pub(super) static MANAGERS: [Manager; 4] = [
    manager(|| "CodeCacheManager", &[Area::Code], None),
    manager(|| "Metaspace Manager", &[Area::Metadata], None),
    manager(|| Collector::current().young.manager, &[Area::Young], Some(Collection::Young)),
    manager(|| Collector::current().old.manager, &[Area::Young, Area::Old], Some(Collection::Full)),
];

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

pub(super) fn pool_of(object: Handle) -> &'static Pool {
    POOLS.iter().find(|pool| is_bean(&pool.bean, object)).expect("the VM made every pool")
}

pub(super) fn manager_of(object: Handle) -> &'static Manager {
    MANAGERS.iter().find(|manager| is_bean(&manager.bean, object)).expect("the VM made every manager")
}

impl Pool {
    fn is_heap(&self) -> bool {
        matches!(self.area, Area::Young | Area::Old)
    }

    pub fn is_collected_by(&self, collection: Collection) -> bool {
        MANAGERS.iter().any(|manager| manager.collection == Some(collection) && manager.areas.contains(&self.area))
    }

    fn bean(&self) -> Result<Object> {
        // A threshold of -1 says that the pool supports none.
        let [usage, collection] = [self.area != Area::Young, self.is_heap()].map(|has_one| i64::from(has_one) - 1);
        bean(&self.bean, || {
            known::NEW_MEMORY_POOL.call(args![string::new((self.name)())?, self.is_heap(), usage, collection])
        })
    }

    fn initial_size(&self) -> usize {
        if self.is_heap() { (self.usage)(&vm().heap.initial_usage()).capacity } else { 0 }
    }

    pub fn usage_object(&self, usage: SpaceUsage) -> Result<Handle> {
        usage_object(self.initial_size(), usage)
    }
}

impl Manager {
    pub fn bean(&self) -> Result<Object> {
        // An image made by jlink may lack the module jdk.management.
        let has_extensions = Loader::boot().module_of(package_of(known::NEW_COLLECTOR.class_name())).is_some();
        let new_collector = if has_extensions { &known::NEW_COLLECTOR } else { &known::NEW_PLAIN_COLLECTOR };
        bean(&self.bean, || match self.collection {
            Some(_) => new_collector.call(args![string::new((self.name)())?, None]),
            None => known::NEW_MEMORY_MANAGER.call(args![string::new((self.name)())?]),
        })
    }
}

pub(super) fn thread_count(collection: Collection) -> i32 {
    let config = vm().heap.config();
    [config.young_workers, config.full_workers][collection as usize] as i32
}

pub fn totals_of(manager: Handle) -> Option<Totals> {
    TOTALS.lock()[manager_of(manager).collection? as usize]
}

/// Pools only shrink in collections, so it is enough to note their use before each.
pub fn note_peaks(heap: &Usage) {
    POOLS.iter().for_each(|pool| _ = pool.peak.fetch_max((pool.usage)(heap).used, Relaxed));
}

pub fn reset_peak(pool: Handle) {
    pool_of(pool).peak.store(0, Relaxed);
}

fn usage_object(initial: usize, usage: SpaceUsage) -> Result<Handle> {
    let committed = usage.capacity.max(usage.used);
    let max = if usage.max == UNLIMITED { -1 } else { usage.max.max(committed) as i64 };
    known::NEW_MEMORY_USAGE.construct(args![initial as i64, usage.used as i64, committed as i64, max])
}

natives!(
    fn get_pools(manager: Object) -> Result<Handle> {
        let is_managed = |pool: &&Pool| manager.is_none_or(|manager| manager_of(manager).areas.contains(&pool.area));
        memory::array_of(known::MEMORY_POOL_BEAN.load()?, &Vec::from_iter(POOLS.iter().filter(is_managed)), |pool| {
            pool.bean()
        })
    }

    fn get_managers(pool: Object) -> Result<Handle> {
        let manages = |manager: &&Manager| pool.is_none_or(|pool| manager.areas.contains(&pool_of(pool).area));
        let managers = Vec::from_iter(MANAGERS.iter().filter(manages));
        memory::array_of(known::MEMORY_MANAGER_BEAN.load()?, &managers, |manager| manager.bean())
    }

    fn get_pool_usage(pool: Handle) -> Result<Handle> {
        let pool = pool_of(pool);
        pool.usage_object((pool.usage)(&vm().heap.usage()))
    }

    fn get_peak_usage(pool: Handle) -> Result<Handle> {
        let (pool, heap) = (pool_of(pool), vm().heap.usage());
        note_peaks(&heap);
        pool.usage_object(SpaceUsage { used: pool.peak.load(Relaxed), ..(pool.usage)(&heap) })
    }

    fn get_collection_usage(pool: Handle) -> Result<Object> {
        let (pool, totals) = (pool_of(pool), *TOTALS.lock());
        let relevant = [Collection::Young, Collection::Full].into_iter().filter(|&kind| pool.is_collected_by(kind));
        let last = relevant.filter_map(|kind| Some(totals[kind as usize]?.last[1])).max_by_key(|end| end.0);
        let untouched = SpaceUsage { used: 0, capacity: 0, ..(pool.usage)(&vm().heap.usage()) };
        pool.is_heap().then(|| pool.usage_object(last.map_or(untouched, |end| (pool.usage)(&end.1)))).transpose()
    }

    fn get_memory_usage(is_heap: bool) -> Result<Handle> {
        let (heap, pools) = (vm().heap.usage(), POOLS.iter().filter(|pool| pool.is_heap() == is_heap));
        let usages = pools.clone().map(|pool| (pool.usage)(&heap));
        let total = usages.clone().fold(SpaceUsage::default(), SpaceUsage::plus);
        let max = if usages.into_iter().any(|usage| usage.max == UNLIMITED) { UNLIMITED } else { total.max };
        usage_object(if is_heap { vm().heap.config().initial_size } else { 0 }, SpaceUsage { max, ..total })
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
            out.attributes.put(manager_of(manager).collection.map_or(0, thread_count) as u64);
        }
        out.attribute_count = 1;
        for (array, (_, heap)) in out.usages.into_iter().flatten().zip(totals.last) {
            POOLS.iter().enumerate().try_for_each(|(index, pool)| {
                pool.usage_object((pool.usage)(&heap)).map(|usage| array.set_element(index, usage))
            })?;
        }
        Ok(())
    }
);
