//! The verifier refuses a graph that breaks a rule, and a compilation that fails is dropped.

use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::op::*;

use super::text::parse;
use super::world::WORLD;
use crate::optimizer::graph::{ENTRY, Op};
use crate::optimizer::verify::Verifier;
use crate::{CompileFailure, ThreadContext};

/// Every case below changes one thing in this graph.
const SOUND: &str = "
    b0
      v0 = ref parameter
      v1 = int parameter
      v2 = checkpoint v0 v1
      v3 = boolean equal v0 null
      v4 = guard_not v3 @v2
      v5 = ref refined v0 v4 {!}
      v6 = int length v5
      v7 = boolean below v1 v6
      v8 = guard v7 @v2
      v9 = ref refined v5 v8
      v10 = boolean equal v1 0
      branch v10 -> b1 b2
    b1 <- b0
      v11 = int load.int[] v9 v1
      jump -> b3
    b2 <- b0
      v12 = guard_not v10 @v2
      v13 = int idiv 7 v1 v12
      jump -> b3
    b3 <- b1 b2
      v14 = int phi v11 v13
      return v14";

#[test]
fn each_broken_rule_is_named() {
    assert_eq!(Verifier::default().verify(&parse(SOUND)), Ok(()));
    for (right, wrong, rule) in [
        ("int phi", "int unfinishedphi", "a phi is unfinished"),
        ("phi v11 v13", "phi v11", "a phi doesn't have a value for each way in"),
        ("phi v11 v13", "phi v13 v11", "a value doesn't dominate its use"),
        ("return v14", "return v11", "a value doesn't dominate its use"),
        ("b3 <- b1 b2", "b3 <- b1 b1", "an edge has only one end"),
        ("branch v10", "jump", "the successors don't suit the end"),
        ("idiv 7", "idiv 0x7", "the kinds don't suit the operation"),
        ("length v5", "length v0", "not tied to the guard"),
        ("load.int[] v9 v1", "load.int[] v5 v1", "not tied to the guard"),
        ("load.int[] v9 v1", "load.int[] v9 v6", "not tied to the guard"),
        ("idiv 7 v1 v12", "idiv 7 v1", "not tied to the guard"),
        ("guard_not v3", "guard v3", "a guard doesn't prove the facts"),
        ("{!}", "{!Cell}", "a guard doesn't prove the facts"),
        ("v2 = checkpoint", "v2 = frame", "no checkpoint"),
        ("guard v7 @v2", "guard v7", "a frame is missing"),
        ("v10 = boolean", "store.int[] v9 v1 0\n v10 = boolean", "a guard would repeat an effect"),
        ("v0 = ref parameter", "v0 = ref virtual.Cell", "an object is used that is never made"),
    ] {
        let refusal = Verifier::default().verify(&parse(&SOUND.replace(right, wrong)));
        assert!(refusal.as_ref().is_err_and(|message| message.contains(rule)), "with {wrong}: {refusal:?}");
    }
}

#[test]
fn a_load_may_not_move_to_where_its_class_is_unknown() {
    let (mut graph, mut verifier) = (parse(SOUND), Verifier::default());
    verifier.verify(&graph).unwrap();
    let block = graph[ENTRY].successors[0];
    let load = graph[block].body.remove(0);
    assert!(matches!(graph[load].op, Op::Load(_)));
    let end = graph[ENTRY].body.len() - 1;
    graph[ENTRY].body.insert(end, load);
    graph[load].block = ENTRY;
    assert!(verifier.verify(&graph).unwrap_err().contains("class is not known"));
}

#[test]
fn a_method_runs_on_after_its_compilation_fails() {
    // No verifier would pass this, but baseline code adds the bits as they are.
    let method = WORLD.compiled_method("(F)I", &[FLOAD_0, ICONST_2, IADD, IRETURN]);
    let context: &ThreadContext = Box::leak(Box::default());
    // SAFETY: the method takes one slot, and reaches no slow path.
    let call = || unsafe { WORLD.engine.call(context, method, &[0, 0, 0, 0, 40]) };
    assert_eq!(call(), 42);
    let entry = method.entry.load(Relaxed);
    let failure = WORLD.engine.optimize(method, None);
    assert!(matches!(&failure, Err(CompileFailure::Fault(cause)) if cause.contains("kinds")), "{failure:?}");
    assert_eq!((method.entry.load(Relaxed), call()), (entry, 42));
}

#[test]
fn a_panic_costs_only_the_compilation() {
    // The builder finds no long among the operands.
    let method = WORLD.compiled_method("()J", &[LCONST_1, SWAP, LRETURN]);
    let context: &ThreadContext = Box::leak(Box::default());
    // SAFETY: the method takes no slot, and reaches no slow path.
    unsafe { WORLD.engine.call(context, method, &[0; 4]) };
    let failure = WORLD.engine.optimize(method, None);
    assert_eq!(failure, Err(CompileFailure::Fault("verified code has its operands".into())));
    assert!(!crate::is_compiling());
}
