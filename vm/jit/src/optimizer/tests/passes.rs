//! What each pass makes of a small graph.

use rjvm_classfile::op::*;
use rjvm_heap::metadata::PERMANENT;

use super::world::WORLD;
use super::{check, tidy};
use crate::optimizer::build::Builder;
use crate::optimizer::escape::replace_captive_objects;
use crate::optimizer::graph::Graph;
use crate::optimizer::objects::Objects;
use crate::optimizer::print::Printer;
use crate::optimizer::selects::choose_without_branches;
use crate::optimizer::simplify::{remove_unused, simplify};
use crate::optimizer::vectorize::vectorize;
use crate::optimizer::{loops, remove_entry_poll};

#[test]
fn the_builder_concludes_nothing_from_a_loop_phi_that_lacks_a_back_edge() {
    // int state = 0; while (true) { if (x != 0) { state = 1; continue; } x = state & 1; state = x + 2; }
    let bytes = &[
        ICONST_0, ISTORE_1, ILOAD_0, IFNE, 0, 14, ILOAD_1, ICONST_1, IAND, DUP, ISTORE_0, ICONST_2, IADD, ISTORE_1,
        GOTO, 255, 244, ICONST_1, ISTORE_1, GOTO, 255, 239,
    ];
    let method = WORLD.compiled_method("(I)V", bytes);
    let mut graph = Graph::new(Objects::new(&WORLD.engine, method.holder, true));
    assert!(Builder::new(&mut graph, false).method(method, None).is_ok());
    remove_unused(&mut graph);
    let actual = Printer::new(&graph).to_string();
    let expected = "
        b0
          v0 = int parameter
          v1 = frame v0
          poll @v1
          v2 = checkpoint v0 0
          enter @v2 -> b1
        b1 <- b0 b3 b2
          v3 = int phi v0 v3 v7
          v4 = int phi 0 1 v8
          v5 = frame v3 v4
          poll @v5
          v6 = boolean equal v3 0
          branch v6 -> b2 b3
        b2 <- b1 x0.5
          v7 = int iand v4 1
          v8 = int iadd v7 2
          jump -> b1
        b3 <- b1 x0.5
          jump -> b1";
    assert!(tidy(&actual) == tidy(expected), "the builder gave:\n{actual}");
}

#[test]
fn constants_fold_and_equal_values_are_computed_once() {
    check(
        simplify,
        "b0
           v0 = int parameter
           v1 = int imul v0 8
           v2 = int ishl v0 3
           v3 = int iushr -1 28
           v4 = int isub v1 v3
           v5 = int iadd v4 20
           v6 = int ixor v5 v2
           return v6",
        "b0
           v0 = int parameter
           v1 = int ishl v0 3
           v2 = int iadd v1 5
           v3 = int ixor v2 v1
           return v3",
    );
}

#[test]
fn a_load_is_reused_until_a_store_that_may_reach_its_cell() {
    check(
        simplify,
        "b0
           v0 = ref parameter {!Cell}
           v1 = ref parameter {!Cell}
           store.Cell+12 v0 5
           store.Cell+16 v1 null
           v2 = int load.Cell+12 v0
           store.Cell+12 v1 v2
           v3 = int load.Cell+12 v0
           return v3",
        "b0
           v0 = ref parameter {!Cell}
           v1 = ref parameter {!Cell}
           store.Cell+12 v0 5
           store.Cell+16 v1 null
           store.Cell+12 v1 5
           v2 = int load.Cell+12 v0
           return v2",
    );
}

#[test]
fn a_branch_settles_the_guards_and_branches_that_it_dominates() {
    check(
        simplify,
        "b0
           v0 = ref parameter
           v1 = checkpoint v0
           v2 = boolean equal v0 null
           branch v2 -> b1 b2
         b1 <- b0
           return 0
         b2 <- b0
           v3 = guard_not v2 @v1
           v4 = ref refined v0 v3 {!}
           branch v2 -> b3 b4
         b3 <- b2
           return 1
         b4 <- b2
           v5 = int length v4
           return v5",
        "b0
           v0 = ref parameter
           v1 = boolean equal v0 null
           branch v1 -> b1 b2
         b1 <- b0
           return 0
         b2 <- b0
           v2 = anchor
           v3 = ref refined v0 v2 {!}
           jump -> b4
         b4 <- b2
           v4 = int length v3
           return v4",
    );
}

#[test]
fn facts_whose_guard_was_settled_by_another_copy_stay_in_their_block() {
    check(
        simplify,
        "b0
           v0 = ref parameter {!}
           v1 = checkpoint v0
           v2 = ref refined v0 {Sub}
           v3 = boolean is_a v2 Cell
           v4 = guard v3 @v1
           v5 = ref refined v0 v4 {Cell}
           v6 = int load.Cell+12 v5
           return v6",
        "b0
           v0 = ref parameter {!}
           v1 = ref refined v0 {Cell}
           v2 = int load.Cell+12 v1
           return v2",
    );
}

#[test]
fn a_captive_object_becomes_values_and_a_snapshot() {
    check(
        replace_captive_objects,
        "b0
           v0 = int parameter
           v1 = frame
           v2 = ref new.Cell @v1 {!=Cell}
           lock v2 @v1
           v3 = boolean less v0 0
           branch v3 -> b1 b2
         b1 <- b0
           store.Cell+12 v2 v0
           jump -> b3
         b2 <- b0
           jump -> b3
         b3 <- b1 b2
           v4 = checkpoint v2
           guard v3 @v4
           v5 = int load.Cell+12 v2
           return v5",
        "b0
           v0 = int parameter
           v1 = ref virtual.Cell {!=Cell}
           v2 = boolean less v0 0
           branch v2 -> b1 b2
         b1 <- b0
           jump -> b3
         b2 <- b0
           jump -> b3
         b3 <- b1 b2
           v3 = int phi v0 0
           v4 = snapshot v1 v3
           v5 = checkpoint v1 v4
           guard v2 @v5
           return v3",
    );
}

#[test]
fn an_object_is_made_if_it_is_stored_or_read_as_another_class() {
    for access in ["store.Cell+16 v0 v2", "int load.Other+12.volatile v2"] {
        let graph = format!(
            "b0
               v0 = ref parameter {{!Cell}}
               v1 = frame v0
               v2 = ref new.Cell @v1 {{!=Cell}}
               {access}
               return v0"
        );
        check(replace_captive_objects, &graph, &graph);
    }
}

#[test]
fn only_a_branch_that_is_hard_to_predict_becomes_a_selection() {
    let diamond = |share: f32| {
        format!(
            "b0
               v0 = int parameter
               v1 = boolean less v0 7
               branch v1 -> b1 b2
             b1 <- b0 x{share}
               v2 = int iadd v0 1
               jump -> b3
             b2 <- b0 x0.5
               jump -> b3
             b3 <- b2 b1
               v3 = int phi v0 v2
               return v3"
        )
    };
    let selected = "
        b0
          v0 = int parameter
          v1 = boolean less v0 7
          v2 = int iadd v0 1
          v3 = int select v1 v2 v0
          jump -> b3
        b3 <- b0
          v4 = int phi v3
          return v4";
    check(choose_without_branches, &diamond(0.5), selected);
    check(choose_without_branches, &diamond(0.01), &diamond(0.01));
}

/// A loop with no counter, which reads a field of `Cell` from an object with these facts.
fn loop_that_loads(facts: &str) -> String {
    format!(
        "b0
           v0 = ref parameter {facts}
           v1 = checkpoint v0
           enter @v1 -> b1
         b1 <- b0 b1 x10
           v2 = int load.Cell+12 v0
           store.Other+12 v0 v2
           jump -> b1"
    )
}

#[test]
fn a_load_leaves_a_loop_if_its_class_is_known() {
    let moved = "
        b0
          v0 = ref parameter {!Sub}
          v1 = int load.Cell+12 v0
          enter -> b1
        b1 <- b0 b1 x10
          store.Other+12 v0 v1
          jump -> b1";
    check(loops::optimize, &loop_that_loads("{!Sub}"), moved);
}

#[test]
fn a_load_leaves_a_loop_behind_a_check_of_its_class() {
    let checked = "
        b0
          v0 = ref parameter {!}
          v1 = checkpoint v0
          v2 = boolean is_null_or v0 Cell
          v3 = guard v2 @v1
          v4 = ref refined v0 v3 {Cell}
          v5 = int load.Cell+12 v4
          enter -> b1
        b1 <- b0 b1 x10
          store.Other+12 v0 v5
          jump -> b1";
    check(loops::optimize, &loop_that_loads("{!}"), checked);
}

#[test]
fn a_load_stays_in_a_loop_if_its_object_is_of_another_class() {
    let unmoved = "
        b0
          v0 = ref parameter {!=Other}
          enter -> b1
        b1 <- b0 b1 x10
          v1 = int load.Cell+12 v0
          store.Other+12 v0 v1
          jump -> b1";
    check(loops::optimize, &loop_that_loads("{!=Other}"), unmoved);
}

/// `for (int i = 0; i < limit; i++) array[i] = 7;`
fn filling_loop(limit: &str) -> String {
    format!(
        "b0
           v0 = ref parameter {{!=Ints}}
           v1 = int parameter
           v2 = int length v0
           v3 = checkpoint v0
           enter @v3 -> b1
         b1 <- b0 b2 x100
           v4 = int phi 0 v10
           v5 = frame v0
           poll @v5
           v6 = boolean less v4 {limit}
           branch v6 -> b2 b3
         b2 <- b1 x100
           v11 = checkpoint v0 v4
           v7 = boolean below v4 v2
           v8 = guard v7 @v11
           v9 = ref refined v0 v8
           store.int[] v9 v4 7
           v10 = int iadd v4 1
           jump -> b1
         b3 <- b1
           return"
    )
}

#[test]
fn a_range_is_checked_at_its_ends_and_a_short_loop_has_no_poll() {
    let checked = "
        b0
          v0 = ref parameter {!=Ints}
          v1 = int parameter
          v2 = int length v0
          v3 = checkpoint v0
          v4 = long i2l v1
          v5 = long iadd v4 0xffffffffffffffff
          v6 = boolean less v5 0x0
          v7 = long i2l v1
          v8 = boolean equal v4 v7
          v9 = boolean either.true.true v8 v6
          guard v9 @v3
          v10 = long i2l v2
          v11 = boolean below 0x0 v10
          v12 = boolean either.true.true v11 v6
          guard v12 @v3
          v13 = boolean below v5 v10
          v14 = boolean either.true.true v13 v6
          v15 = guard v14 @v3
          v16 = boolean below v1 3355443
          v17 = boolean less v1 0
          v18 = boolean either.true.true v16 v17
          guard v18 @v3
          enter -> b1
        b1 <- b0 b2 x100
          v19 = int phi 0 v22
          v20 = boolean less v19 v1
          branch v20 -> b2 b3
        b2 <- b1 x100
          v21 = ref refined v0 v15
          store.int[] v21 v19 7
          v22 = int iadd v19 1
          jump -> b1
        b3 <- b1
          return";
    check(loops::optimize, &filling_loop("v1"), checked);
}

#[test]
fn a_long_loop_keeps_its_poll_and_still_runs_in_vectors() {
    let passes = |graph: &mut Graph| {
        loops::optimize(graph);
        simplify(graph);
        vectorize(graph, &PERMANENT);
    };
    let vectorized = "
        b0
          v0 = ref parameter {!=Ints}
          int parameter
          v1 = int length v0
          v2 = checkpoint v0
          v3 = long i2l v1
          v4 = boolean below 0x0 v3
          v5 = boolean either.true.true v4 false
          guard v5 @v2
          v6 = boolean below 0x5f5e0ff v3
          v7 = boolean either.true.true v6 false
          v8 = guard v7 @v2
          v9 = long vector 0 100000000 v0 7
          v10 = long iushr v9 0
          v11 = int l2i v10
          v12 = int iadd 0 v11
          enter -> b1
        b1 <- b0 b2 x100
          v13 = int phi v12 v17
          v14 = frame v0
          poll @v14
          v15 = boolean less v13 100000000
          branch v15 -> b2 b3
        b2 <- b1 x100
          v16 = ref refined v0 v8
          store.int[] v16 v13 7
          v17 = int iadd v13 1
          jump -> b1
        b3 <- b1
          return";
    check(passes, &filling_loop("100000000"), vectorized);
}

#[test]
fn only_code_that_calls_keeps_the_poll_at_its_entry() {
    let calling = "b0\n v0 = frame\n poll @v0\n call 0x8 @v0\n return";
    check(remove_entry_poll, calling, calling);
    check(remove_entry_poll, "b0\n v0 = frame\n poll @v0\n return", "b0\n return");
}
