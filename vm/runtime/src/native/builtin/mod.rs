//! The native methods that the VM supplies itself, where the JDK's libraries have none.

mod foreign;
mod invoke;
mod leaves;
mod object;
pub mod perf;
pub mod unsafe_memory;

use rjvm_jit::{Body, Intrinsic};

use crate::model::class::Class;
use crate::model::exception::Result;
use crate::model::handle::Handle;

/// How a method of the boot loader runs.
pub fn body(class: &str, name: &str, descriptor: &str) -> Body {
    if matches!(
        (class, name),
        ("java/security/AccessController", "executePrivileged") | ("java/lang/ref/Reference", "reachabilityFence")
    ) {
        return Body::Framed;
    }
    let intrinsic = Intrinsic::find(class, name, descriptor).map(Body::Intrinsic);
    intrinsic.or_else(|| leaves::find(class, name, descriptor).map(Body::Leaf)).unwrap_or(Body::Ordinary)
}

macro_rules! table {
    ($class:ident, $name:ident; $($class_name:pat => { $($method:pat => $function:expr,)* })*) => {
        match ($class, $name) {
            $($(($class_name, $method) => Some($function as *const () as usize),)*)*
            _ => None,
        }
    };
}

/// The C function of a native method of the boot loader.
pub fn function(class: &str, name: &str) -> Option<usize> {
    use {invoke::*, object::*, unsafe_memory::*};
    match class {
        "jdk/internal/foreign/abi/fallback/LibFallback" => return foreign::function(name),
        "java/lang/StackStreamFactory$AbstractStackWalker" => return super::jvm::stacks::walker_function(name),
        _ => {}
    }
    table! { class, name;
        "java/lang/Object" => {
            "clone" => clone,
            "wait" | "wait0" => wait,
            "notify" => notify,
            "notifyAll" => notify_all,
        }
        "jdk/internal/misc/Unsafe" => {
            "registerNatives" => nothing_to_register,
            "allocateInstance" => allocate_instance,
            "defineClass0" => define_class,
            "throwException" => throw_exception,
            "park" => park,
            "unpark" => unpark,
            "allocateMemory0" => allocate,
            "reallocateMemory0" => reallocate,
            "freeMemory0" => free,
            "copySwapMemory0" => copy_swapped,
            "objectFieldOffset0" | "staticFieldOffset0" => field_offset,
            "objectFieldOffset1" => named_field_offset,
            "staticFieldBase0" => static_field_base,
            "shouldBeInitialized0" => should_be_initialized,
            "ensureClassInitialized0" => ensure_initialized,
            "arrayBaseOffset0" => array_base_offset,
            "arrayIndexScale0" => array_index_scale,
            "getLoadAverage0" => load_average,
        }
        "jdk/internal/misc/ScopedMemoryAccess" => {
            "closeScope0" => foreign::close_scope,
            "registerNatives" => nothing_to_register,
        }
        "jdk/internal/vm/Continuation" => {
            "enterSpecial" => enter_continuation,
            "doYield" => yield_continuation,
            "isPinned0" => why_pinned,
            "pin" => pin,
            "unpin" => unpin,
        }
        "jdk/internal/vm/vector/VectorSupport" => {
            "registerNatives" => nothing_to_register,
            "getMaxLaneCount" => no_lanes,
            "getCPUFeatures" => no_vector_features,
        }
        "jdk/internal/perf/Perf" => {
            "registerNatives" => nothing_to_register,
            "createLong" => perf::create_long,
            "createByteArray" => perf::create_bytes,
            "attach" => perf::attach_as_user,
            "attach0" => perf::attach,
            "detach" => perf::detach,
            "highResCounter" => perf::elapsed_nanoseconds,
            "highResFrequency" => perf::nanoseconds_per_second,
        }
        "java/lang/invoke/MethodHandleNatives" => {
            "registerNatives" => nothing_to_register,
            "init" => init_member,
            "expand" => expand_member,
            "resolve" => resolve_member,
            "objectFieldOffset" | "staticFieldOffset" => member_offset,
            "staticFieldBase" => member_base,
            "getMemberVMInfo" => member_info,
            "setCallSiteTargetNormal" | "setCallSiteTargetVolatile" => set_call_site_target,
            "clearCallSiteContext" | "getNamedCon" => nothing_to_register,
        }
        "java/lang/invoke/MethodHandle" | "java/lang/invoke/VarHandle" => {
            _ => invoked_reflectively,
        }
    }
}

/// The feature whose natives a class declares, where rjava lacks it.
pub fn unsupported_feature(class: &Class) -> Option<&'static str> {
    let features = [
        ("jdk/jfr/", "JFR"),
        ("jdk/internal/foreign/", "the foreign function API on this JDK"),
        ("jdk/internal/invoke/", "the foreign function API on this JDK"),
    ];
    features
        .into_iter()
        .find(|(prefix, _)| class.loader.is_boot() && class.name.starts_with(prefix))
        .map(|(_, feature)| feature)
}

natives!(
    /// For natives that are bound by name here, and for hooks of HotSpot's that have no counterpart.
    fn nothing_to_register() -> Result<i32> {
        Ok(0)
    }

    /// The vector API then runs its own Java code, as on a HotSpot with no optimizing compiler.
    fn no_lanes() -> Result<i32> {
        Ok(-1)
    }

    fn no_vector_features() -> Result<Handle> {
        crate::model::string::new("")
    }
);
