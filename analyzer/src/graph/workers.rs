//! Two ways of sharing out work that rayon's iterators don't have.

use std::sync::Mutex;

use rayon::prelude::*;

/// Each worker takes the next of `items` whenever it is free, and has one state for all that it takes. Returns the states.
pub fn in_turn<T, S: Default + Send>(items: impl Iterator<Item = T> + Send, work: impl Fn(&mut S, T) + Sync) -> Vec<S> {
    let items = Mutex::new(items);
    let next = || items.lock().unwrap().next();
    let worker = |_| {
        let mut state = None;
        while let Some(item) = next() {
            work(state.get_or_insert_default(), item);
        }
        state
    };
    (0..rayon::current_num_threads()).into_par_iter().with_max_len(1).filter_map(worker).collect()
}

/// Like `rayon::join`, but `serial` stays on this thread, where [`crate::timing`] counts it.
pub fn beside<A, B: Send>(serial: impl FnOnce() -> A, parallel: impl FnOnce() -> B + Send) -> (A, B) {
    let mut second = None;
    let first = rayon::in_place_scope(|scope| {
        scope.spawn(|_| second = Some(parallel()));
        serial()
    });
    (first, second.expect("the scope has waited for it"))
}
