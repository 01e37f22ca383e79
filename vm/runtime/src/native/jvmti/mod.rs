//! The part of the JVM Tool Interface that the JDK's `libinstrument` uses, and so all that Java agents need.
//! Every other function answers "not available".

pub mod agents;
mod classes;
mod environment;
pub mod hooks;

use std::sync::{LazyLock, Once};

pub use environment::{Environment, native_prefixes};

/// A `jvmtiError`.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
struct Status(i32);

impl Status {
    const NONE: Status = Status(0);
    const INVALID_CLASS: Status = Status(21);
    const NOT_AVAILABLE: Status = Status(98);
    const MUST_POSSESS_CAPABILITY: Status = Status(99);
    const NULL_POINTER: Status = Status(100);
    const ILLEGAL_ARGUMENT: Status = Status(103);
    const OUT_OF_MEMORY: Status = Status(110);
    const WRONG_PHASE: Status = Status(112);
    const UNATTACHED_THREAD: Status = Status(115);
}

/// Those of JDK 25.
const FUNCTIONS: usize = 156;

extern "C" fn not_available() -> Status {
    static NOTICE: Once = Once::new();
    NOTICE.call_once(|| {
        eprintln!("rjava: a native agent uses more of JVMTI than Java agents need, which is not supported")
    });
    Status::NOT_AVAILABLE
}

/// The address of `jvmtiInterface_1_`.
fn function_table() -> usize {
    static TABLE: LazyLock<Vec<usize>> = LazyLock::new(|| {
        use {classes::*, environment::*};
        let mut table = addresses![not_available].repeat(FUNCTIONS);
        // By the specification's numbers, which start at 1.
        let functions = [
            (2, addresses![set_event_notification_mode]),
            (40, addresses![get_named_module]),
            (45, addresses![is_modifiable_class]),
            (46, addresses![allocate]),
            (47, addresses![deallocate]),
            (74, addresses![set_native_method_prefixes]),
            (78, addresses![get_loaded_classes]),
            (79, addresses![get_class_loader_classes]),
            (87, addresses![redefine_classes]),
            (88, addresses![get_version_number]),
            (89, addresses![get_capabilities]),
            (102, addresses![get_thread_storage]),
            (103, addresses![set_thread_storage]),
            (122, addresses![set_event_callbacks]),
            (127, addresses![dispose_environment]),
            (133, addresses![get_phase]),
            (140, addresses![get_potential_capabilities]),
            (142, addresses![add_capabilities]),
            (147, addresses![get_local_storage]),
            (148, addresses![set_local_storage]),
            (149, addresses![add_to_bootstrap_search]),
            (151, addresses![add_to_system_search]),
            (152, addresses![retransform_classes]),
            (154, addresses![get_object_size]),
        ];
        for (number, [function]) in functions {
            table[number - 1] = function;
        }
        table
    });
    TABLE.as_ptr() as usize
}
