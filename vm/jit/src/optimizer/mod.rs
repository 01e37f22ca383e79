//! The optimizing compiler.
//!
//! It interprets bytecode abstractly, in reverse postorder, and builds Cranelift's SSA form as it
//! goes. What needs Java's semantics is done on the way: inlining by profile, pruning what never
//! ran, and dropping the null checks, casts and dispatch that the facts known of a value make
//! needless. Cranelift folds, hoists, and allocates registers. See [`crate::optimized`] for frames.

pub(crate) mod analysis;
mod arithmetic;
mod calls;
mod control;
mod intrinsics;
mod objects;
mod state;

use std::sync::LazyLock;

use cranelift_codegen::ir::{self, AbiParam, Signature, types};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use crate::optimized::{GRANULE, Optimized};
use crate::{Engine, MethodCode};
use state::Builder;

/// The method has something that this compiler doesn't handle, and stays in baseline code.
struct GaveUp;

type Built<T = ()> = Result<T, GaveUp>;

static ISA: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    let verifies = if cfg!(debug_assertions) { "true" } else { "false" };
    for (name, value) in [
        ("opt_level", "speed"),
        ("enable_pinned_reg", "true"),
        ("preserve_frame_pointers", "true"),
        ("unwind_info", "false"),
        ("enable_verifier", verifies),
    ] {
        flags.set(name, value).ok()?;
    }
    cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()
});

/// Winch's convention preserves no register, as the Java convention requires.
fn signature(parameters: usize) -> Signature {
    let word = AbiParam::new(types::I64);
    Signature { params: vec![word; parameters], returns: vec![word], call_conv: CallConv::Winch }
}

pub(crate) fn compile(engine: &Engine, method: &'static MethodCode, loop_head: Option<usize>) -> Option<Optimized> {
    let isa = ISA.as_deref().filter(|_| crate::has_room_for_code())?;
    let mut function = ir::Function::with_name_signature(Default::default(), signature(6));
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = Builder::new(FunctionBuilder::new(&mut function, &mut scratch), engine, method);
    builder.method(method, loop_head).ok()?;
    let (area, mut sites) = builder.finish(isa);

    let mut context = cranelift_codegen::Context::for_function(function);
    let buffer = &context.compile(isa, &mut Default::default()).ok()?.buffer;
    // Only an operation that this processor lacks would call a library.
    buffer.relocs().is_empty().then_some(())?;
    let layout = buffer.frame_layout()?;
    let frame_size = layout.frame_to_fp_offset as usize;
    // A call's source location is the index of its site.
    let locations = buffer.get_srclocs_sorted();
    let sites = buffer.call_sites().filter_map(|call| {
        let location = locations.get(locations.partition_point(|location| location.end < call.ret_addr))?;
        let index = Some(location.loc).filter(|index| location.start < call.ret_addr && !index.is_default())?;
        Some((call.ret_addr, sites[index.bits() as usize].take()?))
    });
    let sites = sites.collect();

    // The last return address must lie within the code too.
    let size = (buffer.data().len() + 1).next_multiple_of(GRANULE);
    let start = method.holder.shape.metadata.allocate_code(size, GRANULE)?;
    // SAFETY: the memory is fresh, and no thread runs it until its address is published.
    unsafe { std::ptr::copy_nonoverlapping(buffer.data().as_ptr(), start as *mut u8, buffer.data().len()) };
    let area = frame_size - layout.stackslots[area].offset as usize;
    Some(Optimized { method, loop_head, code: start..start + size, frame_size, area, sites })
}
