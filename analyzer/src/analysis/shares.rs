//! Live bytes by whole allocating stack and by class. They add up to the lines of [`super::sites`].

use std::collections::BTreeMap;

use super::sites::{Mass, masses, own_line};
use crate::dump::classes::ClassId;
use crate::graph::model::{Amount, Reachability};
use crate::heap::Heap;

/// The live objects of one class that one stack allocated.
pub struct Share {
    /// Indexes the stacks of [`Heap::stacks`].
    pub stack: u32,
    /// The place in the stack of the line that they are put down to.
    pub line: usize,
    pub class: ClassId,
    pub objects: f64,
    pub bytes: f64,
    /// The line has them by an estimate from samples.
    pub estimated: bool,
}

pub fn shares(heap: &Heap) -> Vec<Share> {
    let (stacks, application) = (heap.stacks(), heap.application());
    // What has an exact total: an allocating frame, and for the user's own frame each class there.
    let mut exact = BTreeMap::<(u32, Option<ClassId>), BTreeMap<(u32, ClassId), Mass>>::new();
    let key = |class, reachability, trace| (ClassId(class as u32), reachability, trace);
    for ((class, reachability, trace), mass) in masses(heap, &heap.columns.class, key) {
        let stack = stacks.get(trace).stack;
        let Some(&first) = stacks.stacks[stack as usize].first() else { continue };
        if reachability != Reachability::Unreachable {
            let is_own = application.owns_line(&stacks.frames[first as usize]);
            *exact.entry((first, is_own.then_some(class))).or_default().entry((stack, class)).or_default() += mass;
        }
    }
    let mut shares = Vec::new();
    for parts in exact.into_values() {
        let total: Amount = parts.values().map(|mass| mass.amount).sum();
        let sampled: Amount = parts.values().map(|mass| mass.weight).sum();
        let weights = if sampled.bytes == 0 { total } else { sampled };
        let start = shares.len();
        for ((stack, class), mass) in parts {
            let weight = if sampled.bytes == 0 { mass.amount } else { mass.weight };
            if weight.bytes > 0 {
                let frames = stacks.stacks[stack as usize].iter().map(|&frame| &stacks.frames[frame as usize]);
                shares.push(Share {
                    stack,
                    line: own_line(frames, application),
                    class,
                    objects: total.objects as f64 * weight.objects as f64 / weights.objects as f64,
                    bytes: total.bytes as f64 * weight.bytes as f64 / weights.bytes as f64,
                    estimated: false,
                });
            }
        }
        let is_divided = weights != total && shares[start..].iter().any(|share| share.line > 0);
        for share in &mut shares[start..] {
            share.estimated = is_divided;
        }
    }
    shares
}
