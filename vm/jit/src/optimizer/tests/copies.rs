//! The passes that copy code: partial escape analysis and unrolling.

use super::check;
use crate::optimizer::escape::replace_captive_objects;
use crate::optimizer::graph::Graph;
use crate::optimizer::partial_escape::copy_where_they_escape;
use crate::optimizer::unroll::unroll;

/// An object that a rare way passes to a call.
fn rare_escape(before_branch: &str, after_merge: &str) -> String {
    format!(
        "b0
           v0 = int parameter
           v1 = frame v0
           v2 = ref new.Cell @v1 {{!=Cell}}
           store.Cell+12 v2 v0
           {before_branch}
           v3 = boolean less v0 0
           branch v3 -> b1 b2
         b1 <- b0 x0.1
           v4 = frame v2
           call 0x8 v2 @v4
           jump -> b3
         b2 <- b0 x0.9
           jump -> b3
         b3 <- b1 b2
           {after_merge}
           return v0"
    )
}

#[test]
fn an_object_is_made_only_on_the_way_where_it_escapes() {
    let passes = |graph: &mut Graph| copy_where_they_escape(graph) && replace_captive_objects(graph);
    check(
        passes,
        &rare_escape("", ""),
        "b0
           v0 = int parameter
           v1 = frame v0
           v2 = boolean less v0 0
           branch v2 -> b1 b2
         b1 <- b0 x0.1
           v3 = ref new.Cell @v1 {!=Cell}
           store.Cell+12 v3 v0
           v4 = frame v3
           call 0x8 v3 @v4
           jump -> b3
         b2 <- b0 x0.9
           jump -> b3
         b3 <- b1 b2
           return v0",
    );
}

#[test]
fn an_object_is_not_made_after_an_effect_or_on_just_one_way_to_a_use() {
    for graph in [rare_escape("call 0x8 @v1", ""), rare_escape("", "store.Cell+12 v2 1")] {
        check(copy_where_they_escape, &graph, &graph);
    }
}

/// The two values change places in each round.
fn swapping_loop(rounds: u32) -> String {
    format!(
        "b0
           v0 = int parameter
           enter -> b1
         b1 <- b0 b2 x{rounds}
           v1 = int phi 0 v5
           v2 = int phi 1 v3
           v3 = int phi 2 v2
           v4 = boolean less v1 v0
           branch v4 -> b2 b3
         b2 <- b1 x{rounds}
           v5 = int iadd v1 3
           jump -> b1
         b3 <- b1
           return v2"
    )
}

#[test]
fn a_main_loop_does_rounds_in_pairs_and_leaves_the_last_to_the_loop() {
    check(
        unroll,
        &swapping_loop(10),
        "b0
           v0 = int parameter
           v1 = long i2l v0
           v2 = long isub v1 0x3
           enter -> b1
         b1 <- b0 b5 x5
           v3 = int phi 0 v9
           v4 = int phi 1 v4
           v5 = int phi 2 v5
           v6 = long i2l v3
           v7 = boolean less v6 v2
           branch v7 -> b2 b6
         b2 <- b1 x5
           jump -> b3
         b3 <- b2 x5
           v8 = int iadd v3 3
           jump -> b4
         b4 <- b3 x5
           jump -> b5
         b5 <- b4 x5
           v9 = int iadd v8 3
           jump -> b1
         b6 <- b1
           enter -> b7
         b7 <- b6 b8 x2
           v10 = int phi v3 v14
           v11 = int phi v4 v12
           v12 = int phi v5 v11
           v13 = boolean less v10 v0
           branch v13 -> b8 b9
         b8 <- b7 x2
           v14 = int iadd v10 3
           jump -> b7
         b9 <- b7
           return v11",
    );
}

#[test]
fn a_loop_with_few_rounds_is_not_unrolled() {
    check(unroll, &swapping_loop(7), &swapping_loop(7));
}
