//! How far start-up has come, and giving it up.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::console;

pub enum Stage {
    CanThrow = 1,
    HasModules,
}

static STAGE: AtomicU8 = AtomicU8::new(0);

pub fn reach(stage: Stage) {
    STAGE.store(stage as u8, Relaxed);
}

/// Whether enough is loaded to make an exception.
pub fn can_throw() -> bool {
    STAGE.load(Relaxed) >= Stage::CanThrow as u8
}

pub fn has_modules() -> bool {
    STAGE.load(Relaxed) >= Stage::HasModules as u8
}

pub fn fail(why: &str) -> ! {
    _ = writeln!(console::output(), "Error occurred during initialization of VM\n{why}");
    std::process::exit(1)
}
