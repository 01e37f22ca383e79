//! The limits on another process, as far as its control groups are in sight of this one.

use crate::groups::Groups;
use crate::{free_memory, physical_memory};

/// That of its container, if it has one.
pub fn memory_limit_of(pid: u32) -> Option<usize> {
    Groups::of(pid).memory_limit().filter(|&limit| limit < physical_memory())
}

/// What it could still take before the machine or its container runs out.
pub fn spare_memory_of(pid: u32) -> usize {
    Groups::of(pid).spare_memory().unwrap_or(usize::MAX).min(free_memory())
}
