//! A dump's stack frames, by id.
//!
//! HotSpot gives every frame of every thread an id of its own, so there may be millions. They are numbered as they are
//! written and are read in that order, which a hash map would turn into random access.

use rjvm_hprof::Frame;

#[derive(Default)]
pub struct Frames(Vec<Frame>);

impl Frames {
    pub(super) fn push(&mut self, frame: Frame) {
        self.0.push(frame);
    }

    /// Must come between the last `push` and the first look-up.
    pub(super) fn sort(&mut self) {
        self.0.sort_unstable_by_key(|frame| frame.id);
    }

    /// In the order of their ids.
    pub fn values(&self) -> impl Iterator<Item = &Frame> {
        self.0.iter()
    }

    pub fn get(&self, id: &u64) -> Option<&Frame> {
        let if_no_gaps = id.wrapping_sub(self.0.first()?.id) as usize;
        let guessed = self.0.get(if_no_gaps).filter(|frame| frame.id == *id);
        guessed.or_else(|| Some(&self.0[self.0.binary_search_by_key(id, |frame| frame.id).ok()?]))
    }
}
