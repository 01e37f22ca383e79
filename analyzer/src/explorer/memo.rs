//! Results that several pages need, worked out once.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

type Slot = Mutex<Option<Arc<dyn Any + Send + Sync>>>;

pub struct Memo {
    capacity: usize,
    /// The latest used comes last.
    slots: Mutex<VecDeque<(String, Arc<Slot>)>>,
}

impl Memo {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, slots: Mutex::default() }
    }

    /// While one thread computes a key's value, others wait for it. If that one is cancelled, the next takes over.
    pub fn get<T: Any + Send + Sync>(&self, key: &str, compute: impl FnOnce() -> T) -> Arc<T> {
        let slot = self.slot(key);
        let mut value = slot.lock().unwrap_or_else(PoisonError::into_inner);
        value.get_or_insert_with(|| Arc::new(compute())).clone().downcast().expect("a key has values of one type")
    }

    fn slot(&self, key: &str) -> Arc<Slot> {
        let mut slots = self.slots.lock().unwrap();
        let known = slots.iter().position(|(name, _)| name == key).and_then(|at| slots.remove(at));
        let slot = known.map_or_else(Arc::default, |(_, slot)| slot);
        slots.push_back((key.into(), slot.clone()));
        if slots.len() > self.capacity {
            slots.pop_front();
        }
        slot
    }
}
