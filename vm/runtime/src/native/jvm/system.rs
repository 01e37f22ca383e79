//! Time, properties, signals, exit, and the C helpers that the JDK's libraries expect.

use std::ffi::{CStr, c_char, c_int, c_void};

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use rjvm_jit::{VaList, variadic};

use crate::base::vm::vm;
use crate::base::{machine, properties, signals};
use crate::model::class::loader;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::{exit, known, memory, string};
use crate::native::boundary::{Entered, Unused};
use crate::native::platform_string;

exports!(
    fn JVM_CurrentTimeMillis() -> Result<i64> {
        Ok(machine::wall_time().as_millis() as i64)
    }

    fn JVM_NanoTime() -> Result<i64> {
        Ok(machine::nano_time())
    }

    /// Nanoseconds since `seconds`, or -1 if that is too far away.
    fn JVM_GetNanoTimeAdjustment(_: Unused, seconds: i64) -> Result<i64> {
        let now = machine::wall_time();
        let difference =
            (now.as_secs() as i64).checked_sub(seconds).filter(|difference| difference.unsigned_abs() < 1 << 32);
        Ok(difference.map_or(-1, |difference| difference * 1_000_000_000 + i64::from(now.subsec_nanos())))
    }

    /// Keys and values in turn. `libjava` knows the platform's encoding by now, and decodes them.
    fn JVM_GetProperties() -> Result<Handle> {
        let all = properties::all(&loader::appended_boot_path());
        let texts: Vec<_> = all.into_iter().flat_map(|(key, value)| [key.into(), value]).collect();
        memory::array_of(known::STRING.get(), &texts, |text| platform_string::decode(text))
    }

    fn JVM_GetVmArguments() -> Result<Handle> {
        string::array(&vm().options.input_arguments)
    }

    fn JVM_GetTemporaryDirectory() -> Result<Handle> {
        string::new("/tmp")
    }

    fn JVM_InitAgentProperties(target: Handle) -> Result<Handle> {
        let (command, options) = (properties::given("sun.java.command"), vm().options.input_arguments.join(" "));
        for (key, value) in [
            ("sun.java.command", command.unwrap_or_default()),
            ("sun.jvm.flags", String::new()),
            ("sun.jvm.args", options),
        ] {
            known::SET_PROPERTY.call(args![target, string::new(key)?, string::new(&value)?])?;
        }
        Ok(target)
    }
);

#[unsafe(no_mangle)]
extern "C" fn JVM_ActiveProcessorCount() -> i32 {
    machine::processors() as i32
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsContainerized() -> bool {
    machine::available_memory(&vm().options.flags) < machine::physical_memory() || machine::has_processor_limit()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsPreviewEnabled() -> bool {
    vm().options.enable_preview
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsUseContainerSupport() -> bool {
    vm().options.flags.use_container_support.is_on()
}

#[unsafe(no_mangle)]
extern "C" fn JVM_IsFinalizationEnabled() -> bool {
    !vm().options.disables_finalization
}

answers!(1: JVM_SupportsCX8);
// HotSpot's own linker of foreign functions. Without it, the class library takes its fallback.
answers!(0: JVM_IsForeignLinkerSupported);
// A chance to act while Java code can still run, of which this VM needs none.
answers!(0: JVM_BeforeHalt);

#[unsafe(no_mangle)]
extern "C" fn JVM_Halt(status: i32) {
    let _entered = Entered::new();
    exit::halt(status)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_FindSignal(name: *const c_char) -> i32 {
    // SAFETY: the name is a C string.
    signals::find(&unsafe { CStr::from_ptr(name) }.to_string_lossy()).unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RegisterSignal(signal: i32, handler: usize) -> usize {
    signals::register(signal, handler).unwrap_or(usize::MAX)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RaiseSignal(signal: i32) -> bool {
    signals::raise(signal)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_NativePath(path: usize) -> usize {
    path
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorCreate() -> Box<RawMutex> {
    Box::new(RawMutex::INIT)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorDestroy(_: Box<RawMutex>) {}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorEnter(monitor: &RawMutex) -> i32 {
    monitor.lock();
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_RawMonitorExit(monitor: &RawMutex) {
    // SAFETY: the caller has entered it.
    unsafe { monitor.unlock() }
}

unsafe extern "C" {
    fn vsnprintf(buffer: *mut c_char, size: usize, format: *const c_char, list: *mut VaList) -> c_int;
    fn vfprintf(file: *mut c_void, format: *const c_char, list: *mut VaList) -> c_int;
}

/// Unlike C's, it gives -1 when the text is cut.
#[unsafe(no_mangle)]
unsafe extern "C" fn jio_vsnprintf(
    buffer: *mut c_char,
    size: isize,
    format: *const c_char,
    list: *mut VaList,
) -> c_int {
    // SAFETY: the caller keeps `vsnprintf`'s contract.
    let length = (size > 0).then(|| unsafe { vsnprintf(buffer, size as usize, format, list) });
    length.filter(|&length| (length as isize) < size).unwrap_or(-1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jio_vfprintf(file: *mut c_void, format: *const c_char, list: *mut VaList) -> c_int {
    // SAFETY: the caller keeps `vfprintf`'s contract.
    unsafe { vfprintf(file, format, list) }
}

variadic!(#[unsafe(no_mangle)] fn jio_snprintf(3, ...) => jio_vsnprintf);
variadic!(#[unsafe(no_mangle)] fn jio_fprintf(2, ...) => jio_vfprintf);
