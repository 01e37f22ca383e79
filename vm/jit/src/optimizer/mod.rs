//! The optimizing compiler.
//!
//! All that needs Java's semantics is done on a [graph] of our own. Cranelift then picks instructions
//! and registers. Its own optimizer is off: it would find little, and could move an object's address
//! across a collection. See [`crate::optimized`] for the frames of the resulting code.

pub(crate) mod analysis;
mod build;
mod escape;
mod flow;
mod fold;
mod graph;
mod loops;
mod lower;
mod objects;
mod selects;
mod simplify;
mod vectorize;

use std::sync::LazyLock;

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};

use crate::optimized::{GRANULE, Optimized};
use crate::{Engine, MethodCode};
use graph::{ENTRY, Graph, Op};

/// Each round of escape analysis reaches one level further into objects that hold each other.
const ESCAPE_ROUNDS: usize = 4;

static ISA: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    let verifies = if cfg!(debug_assertions) { "true" } else { "false" };
    for (name, value) in [
        ("opt_level", "none"),
        ("enable_pinned_reg", "true"),
        ("preserve_frame_pointers", "true"),
        ("unwind_info", "false"),
        ("enable_verifier", verifies),
    ] {
        flags.set(name, value).ok()?;
    }
    cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()
});

fn optimized_graph<'a>(engine: &'a Engine, method: &'static MethodCode, loop_head: Option<usize>) -> Option<Graph<'a>> {
    let mut graph = Graph::new(objects::Objects::new(engine, method.holder));
    build::Builder::new(&mut graph, method.progress().may_prune()).method(method, loop_head).ok()?;
    simplify::simplify(&mut graph);
    for _ in 0..ESCAPE_ROUNDS {
        if !escape::replace_captive_objects(&mut graph) {
            break;
        }
        simplify::simplify(&mut graph);
    }
    if selects::choose_without_branches(&mut graph) {
        simplify::simplify(&mut graph);
    }
    if loops::optimize(&mut graph) {
        simplify::simplify(&mut graph);
        vectorize::vectorize(&mut graph, method.holder.shape.metadata);
    }
    // Code that calls no Java method can't recurse, and returns soon unless a loop of its own polls.
    let blocks = graph.live_blocks();
    if blocks.iter().flat_map(|&block| &graph[block].body).all(|&id| graph[id].op != Op::Call) {
        graph[ENTRY].body = graph[ENTRY].body.iter().copied().filter(|&id| graph[id].op != Op::Poll).collect();
    }
    Some(graph)
}

pub(crate) fn compile(engine: &Engine, method: &'static MethodCode, loop_head: Option<usize>) -> Option<Optimized> {
    let isa = ISA.as_deref().filter(|_| crate::has_room_for_code())?;
    let lower::Lowered { function, area, mut sites } =
        lower::lower(&optimized_graph(engine, method, loop_head)?, loop_head.is_some());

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
