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
mod partial_escape;
mod print;
mod safety;
mod selects;
mod simplify;
#[cfg(test)]
mod tests;
mod unroll;
mod vectorize;
mod verify;

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;

use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};

use crate::assumptions::Dependent;
use crate::optimized::{GRANULE, Optimized};
use crate::{Engine, MethodCode};
use graph::{ENTRY, Graph, Op};
use verify::Verifier;

/// Each round of escape analysis reaches one level further into objects that hold each other.
const ESCAPE_ROUNDS: usize = 5;

static ISA: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", "none"),
        ("enable_pinned_reg", "true"),
        ("preserve_frame_pointers", "true"),
        ("unwind_info", "false"),
        ("enable_verifier", "false"),
    ] {
        flags.set(name, value).ok()?;
    }
    cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()
});

thread_local! {
    static IS_COMPILING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in the optimizing compiler, where a panic costs only the compilation.
pub fn is_compiling() -> bool {
    IS_COMPILING.get()
}

/// Why a method has no optimized code.
#[derive(Debug, PartialEq)]
pub enum CompileFailure {
    /// It has something that this compiler doesn't handle, or there is no room.
    Declined,
    /// The compiler has a fault, which this describes.
    Fault(String),
}

/// A graph on its way through the passes.
struct Pipeline<'a> {
    graph: Graph<'a>,
    verifier: Option<Verifier>,
}

impl Pipeline<'_> {
    fn run<T>(&mut self, name: &str, pass: impl FnOnce(&mut Graph) -> T) -> Result<T, CompileFailure> {
        let result = pass(&mut self.graph);
        self.verify(name)?;
        Ok(result)
    }

    fn verify(&mut self, pass: &str) -> Result<(), CompileFailure> {
        let Some(verifier) = &mut self.verifier else { return Ok(()) };
        verifier.verify(&self.graph).map_err(|broken| CompileFailure::Fault(format!("after {pass}, {broken}")))
    }

    /// Runs a pass that says whether it changed the graph, and then cleans up.
    fn improve(&mut self, name: &str, pass: fn(&mut Graph) -> bool) -> Result<bool, CompileFailure> {
        let has_changed = self.run(name, pass)?;
        if has_changed {
            self.run("simplifying", simplify::simplify)?;
        }
        Ok(has_changed)
    }
}

fn optimized_graph<'a>(
    engine: &'a Engine,
    method: &'static MethodCode,
    loop_head: Option<usize>,
) -> Result<Graph<'a>, CompileFailure> {
    let mut graph = Graph::new(objects::Objects::new(engine, method.holder, method.progress().may_borrow()));
    let built = build::Builder::new(&mut graph, method.progress().may_prune()).method(method, loop_head);
    built.map_err(|build::GaveUp| CompileFailure::Declined)?;
    let mut pipeline = Pipeline { graph, verifier: engine.tiers.verifies_graphs.then(Verifier::default) };
    pipeline.verify("building")?;
    pipeline.run("simplifying", simplify::simplify)?;
    for _ in 0..ESCAPE_ROUNDS {
        if pipeline.improve("escape analysis", escape::replace_captive_objects)? {
            continue;
        }
        if !pipeline.run("partial escape analysis", partial_escape::copy_where_they_escape)? {
            break;
        }
        pipeline.improve("escape analysis", escape::replace_captive_objects)?;
    }
    pipeline.improve("making selections", selects::choose_without_branches)?;
    if pipeline.improve("moving work out of loops", loops::optimize)? {
        pipeline.run("vectorizing", |graph| vectorize::vectorize(graph, method.holder.shape.metadata))?;
        pipeline.improve("unrolling", unroll::unroll)?;
    }
    pipeline.run("removing the entry's poll", remove_entry_poll)?;
    Ok(pipeline.graph)
}

/// Code that calls no Java method can't recurse, and returns soon unless a loop of its own polls.
fn remove_entry_poll(graph: &mut Graph) {
    let blocks = graph.live_blocks();
    if blocks.iter().flat_map(|&block| &graph[block].body).all(|&id| graph[id].op != Op::Call) {
        graph[ENTRY].body = graph[ENTRY].body.iter().copied().filter(|&id| graph[id].op != Op::Poll).collect();
    }
}

/// Nothing is published before this returns, so a compilation that fails leaves the method as it was.
pub(crate) fn compile(
    engine: &Engine,
    method: &'static MethodCode,
    loop_head: Option<usize>,
) -> Result<Optimized, CompileFailure> {
    IS_COMPILING.set(true);
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(|| try_to_compile(engine, method, loop_head)));
    IS_COMPILING.set(false);
    outcome.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(CompileFailure::Fault(message.unwrap_or("a panic").into()))
    })
}

fn try_to_compile(
    engine: &Engine,
    method: &'static MethodCode,
    loop_head: Option<usize>,
) -> Result<Optimized, CompileFailure> {
    let isa = ISA.as_deref().filter(|_| crate::has_room_for_code()).ok_or(CompileFailure::Declined)?;
    let graph = optimized_graph(engine, method, loop_head)?;
    let lowered = lower::lower(&graph, method, loop_head.is_some());
    if engine.tiers.verifies_graphs {
        let is_valid = cranelift_codegen::verify_function(&lowered.function, isa).map_err(|errors| errors.to_string());
        is_valid
            .and_then(|()| lower::verify(&lowered))
            .map_err(|broken| CompileFailure::Fault(format!("after lowering, {broken}")))?;
    }
    let dependent = Dependent::new(method, graph.assumptions, graph.objects.loans());
    emit(isa, lowered, method, loop_head, dependent).ok_or(CompileFailure::Declined)
}

fn emit(
    isa: &dyn TargetIsa,
    lower::Lowered { function, area, mut sites, .. }: lower::Lowered,
    method: &'static MethodCode,
    loop_head: Option<usize>,
    dependent: Box<Dependent>,
) -> Option<Optimized> {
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
    let (returns, sites): (Vec<_>, Vec<_>) = sites.unzip();

    // The last return address must lie within the code too.
    let size = (buffer.data().len() + 1).next_multiple_of(GRANULE);
    let start = method.holder.shape.metadata.allocate_code(size, GRANULE)?;
    // SAFETY: the memory is fresh, and no thread runs it until its address is published.
    unsafe { std::ptr::copy_nonoverlapping(buffer.data().as_ptr(), start as *mut u8, buffer.data().len()) };
    let area = frame_size - layout.stackslots[area].offset as usize;
    let (returns, sites, exits) = (returns.into(), sites.into(), Default::default());
    Some(Optimized { method, loop_head, code: start..start + size, frame_size, area, returns, sites, dependent, exits })
}
