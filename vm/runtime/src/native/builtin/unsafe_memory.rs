//! `Unsafe`'s bulk operations. The program vouches for every address in them.

use crate::native::boundary::{Object, Unused};
use crate::prelude::*;
use crate::tools::native_memory::count_block;

/// Good until the next safepoint, which none of these reaches.
fn address(base: Object, offset: usize) -> *mut u8 {
    base.and_then(|base| base.slot().get()).map_or(0, |base| base.address()).wrapping_add(offset) as *mut u8
}

natives!(
    fn allocate(_: Unused, size: usize) -> Result<usize> {
        // SAFETY: `malloc` has no preconditions.
        Ok(unsafe { count_block(libc::malloc(size), 1) })
    }

    fn reallocate(_: Unused, block: usize, size: usize) -> Result<usize> {
        // SAFETY: see the module.
        unsafe {
            let moved = count_block(libc::realloc(count_block(block as _, -1) as _, size), 1);
            if moved == 0 {
                count_block(block as _, 1);
            }
            Ok(moved)
        }
    }

    fn free(_: Unused, block: usize) -> Result<()> {
        // SAFETY: see the module.
        unsafe { libc::free(count_block(block as _, -1) as _) };
        Ok(())
    }

    fn copy_swapped(
        _: Unused,
        source: Object,
        from: usize,
        target: Object,
        to: usize,
        size: usize,
        element: usize,
    ) -> Result<()> {
        // SAFETY: see the module.
        unsafe {
            address(target, to).copy_from(address(source, from), size);
            std::slice::from_raw_parts_mut(address(target, to), size)
                .chunks_exact_mut(element)
                .for_each(<[u8]>::reverse);
        }
        Ok(())
    }
);
