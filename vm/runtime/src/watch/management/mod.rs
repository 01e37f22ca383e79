//! The table through which `libmanagement` serves the MXBeans (`jmm.h`).

mod commands;
mod flags;
mod notifications;
mod pools;
mod threads;

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

use rjvm_classfile::descriptor::Kind;
use rjvm_heap::Collection;

use crate::base::jdk::JavaRelease;
use crate::base::machine;
use crate::base::vm::vm;
use crate::model::class::Class;
use crate::model::class::statistics::LOADED;
use crate::model::exception::Result;
use crate::model::release;
use crate::model::thread::{Thread, lifecycle};
use crate::native::boundary::{Buffer, Object};
use crate::watch::{dump, gc_log};

pub use notifications::collection_ended;
pub use pools::note_peaks;

/// Zero for a version that the VM doesn't speak.
fn function_table(version: i32) -> usize {
    static TABLE: LazyLock<Vec<usize>> = LazyLock::new(|| {
        use {commands::*, flags::*, notifications::*, pools::*, threads::*};
        // JDK 21 has this function early in the table, and JDK 17 in a place that was spare.
        let total_is_early = release::since(JavaRelease::Java21);
        [
            &[0; 2][..],
            &addresses![get_version, get_optional_support, get_thread_info, get_pools, get_managers, get_pool_usage],
            &addresses![get_peak_usage],
            &addresses![get_total_allocated_bytes].repeat(total_is_early.into()),
            &addresses![get_allocated_bytes, get_each_allocated_bytes, get_memory_usage, get_long_attribute],
            &addresses![get_bool_attribute, set_bool_attribute, unsupported, find_monitor_deadlocks, get_cpu_time],
            &addresses![get_flag_names, get_flags, unsupported, reset_statistic, set_sensor, set_threshold],
            &addresses![get_collection_usage, get_gc_attributes, get_last_collection, get_cpu_time_of_kind],
            &addresses![get_cpu_times, dump_heap, find_deadlocks, set_flag, get_total_allocated_bytes, dump_threads],
            &addresses![set_notifications, get_commands, get_command_info, get_parameter_info, execute_command],
            &addresses![set_command_notifications],
        ]
        .concat()
    });
    if version == release::management_version() { TABLE.as_ptr() as usize } else { 0 }
}

natives!(
    fn unsupported() -> Result<usize> {
        let caller = Thread::current().frames().next().map(|(method, _)| format!("{}.{}", method.class(), method.name));
        throw!("UnsupportedOperationException", "rjava does not support {}", caller.unwrap_or_default())
    }

    fn get_version() -> Result<i32> {
        Ok(release::management_version())
    }

    /// Low memory, compilation time, contention, threads' CPU times, the monitors and synchronizers they hold,
    /// the bytes they allocate, and diagnostic commands.
    fn get_optional_support(bits: Buffer<u32>) -> Result<i32> {
        bits.put(0b1_1111_1111);
        Ok(0)
    }

    /// -1 for an attribute that the VM doesn't keep.
    fn get_long_attribute(manager: Object, attribute: i32) -> Result<i64> {
        let live_classes = || Class::all().filter(|class| class.file.is_some()).count() as u64;
        let totals = || manager.and_then(pools::totals_of).unwrap_or_default();
        Ok(match attribute {
            1 => LOADED.classes.load(Relaxed),
            2 => LOADED.classes.load(Relaxed).saturating_sub(live_classes()),
            3 => lifecycle::STARTED.load(Relaxed),
            4 => Thread::all().len() as u64,
            5 => lifecycle::PEAK.load(Relaxed) as u64,
            6 => Thread::all().iter().filter(|thread| thread.is_daemon.load(Relaxed)).count() as u64,
            7 => vm().start_time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
            8 => crate::execute::compilation::NANOSECONDS.load(Relaxed) / 1_000_000,
            9 => totals().time.as_millis() as u64,
            10 => totals().count,
            11 => vm().uptime().as_millis() as u64,
            104 => vm().options.flags.all().count() as u64,
            201 => std::process::id().into(),
            202 => machine::physical_memory() as u64,
            401 => 1,
            _ => u64::MAX,
        } as i64)
    }

    fn get_bool_attribute(attribute: i32) -> Result<bool> {
        Ok(match attribute {
            21 => vm().log.is_on("gc"),
            22 => vm().log.is_on("class,load"),
            23 => threads::MEASURES_CONTENTION.load(Relaxed),
            24 => threads::MEASURES_CPU_TIME.load(Relaxed),
            25 => threads::MEASURES_ALLOCATION.load(Relaxed),
            _ => false,
        })
    }

    fn set_bool_attribute(attribute: i32, is_on: bool) -> Result<bool> {
        match attribute {
            21 => vm().log.switch("gc", is_on),
            22 => vm().log.switch("class+load", is_on),
            23 => threads::MEASURES_CONTENTION.store(is_on, Relaxed),
            24 => threads::MEASURES_CPU_TIME.store(is_on, Relaxed),
            25 => threads::MEASURES_ALLOCATION.store(is_on, Relaxed),
            _ => throw!("UnsupportedOperationException", "rjava does not support management attribute {attribute}"),
        }
        Ok(is_on)
    }

    fn reset_statistic(subject: u64, statistic: i32) -> Result<bool> {
        match statistic {
            801 => lifecycle::PEAK.store(Thread::all().len(), Relaxed),
            803 => Thread::all()
                .iter()
                .flat_map(|thread| [&thread.blocked, &thread.waited])
                .for_each(|tally| tally.reset_time()),
            // SAFETY: for this statistic the `jvalue` is a pool.
            805 => {
                pools::reset_peak(unsafe { crate::native::boundary::from_bits(Kind::Reference, subject) }.non_null()?)
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn dump_heap(path: String, live_only: bool) -> Result<i32> {
        if let Err(error) = dump::on_request(path.as_ref(), dump::Request { live_only, ..Default::default() }) {
            throw!("java/io/IOException", "{}", dump::reason(&error));
        }
        Ok(0)
    }
);

#[unsafe(no_mangle)]
extern "C" fn JVM_GetManagement(version: i32) -> usize {
    function_table(version)
}

/// Milliseconds since the last full collection.
#[unsafe(no_mangle)]
extern "C" fn JVM_MaxObjectInspectionAge() -> u64 {
    let last = gc_log::TOTALS.lock()[Collection::Full as usize].map(|totals| totals.last[1].0);
    (vm().uptime() - last.unwrap_or_default()).as_millis() as u64
}
