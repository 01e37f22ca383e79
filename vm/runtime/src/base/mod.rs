//! The ground floor: flags, logging, the machine and the installed JDK. It knows no Java object.

/// An array of the addresses of functions.
macro_rules! addresses {
    ($($function:expr),* $(,)?) => { [$($function as *const () as usize),*] };
}

mod allocator;
pub mod console;
pub mod flags;
pub mod jdk;
pub mod library;
pub mod log;
pub mod machine;
pub mod options;
pub mod properties;
pub mod signals;
pub mod stage;
pub mod vm;
