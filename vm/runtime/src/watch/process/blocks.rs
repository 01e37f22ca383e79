//! The live sampled blocks, by the stack that took them.

use foldhash::HashMap;
use rjvm_hprof::native::{Block, Blocks};
use rjvm_malloc::Kind;

use super::account;
use super::mappings::Mappings;
use crate::model::memory::sites::{Place, native};

pub struct LiveSite {
    /// As in [`native::NativeSite`]. It is good until classes are next unloaded.
    pub stack: Box<[Place]>,
    pub blocks: Blocks,
}

impl LiveSite {
    pub fn bytes(&self) -> u64 {
        self.blocks.samples.iter().map(|block| block.bytes).sum()
    }
}

/// The largest first. What libraries took before the VM was created has no site, and is left out.
pub fn by_site(mappings: &Mappings) -> Vec<LiveSite> {
    let mut by_key = HashMap::<u64, Blocks>::default();
    for sample in rjvm_malloc::samples().iter().filter(|sample| sample.kind != Kind::Own) {
        let size = match sample.kind {
            Kind::AnonymousMapping => mappings.resident_bytes(sample.address..sample.address + sample.size),
            _ => sample.size,
        };
        let blocks = by_key.entry(sample.label.site).or_default();
        blocks.resident_bytes += account::resident_bytes(sample, mappings) as u64;
        blocks.samples.push(Block {
            size: size as u64,
            bytes: sample.scaled(size) as u64,
            born_ms: native::uptime_ms(sample.born),
            address: sample.address as u64,
            handle: sample.label.handle as u64,
        });
    }
    let sites = native::lock();
    let with_stack = |(key, blocks)| Some(LiveSite { stack: sites.all.get(&key)?.stack.clone(), blocks });
    let mut live: Vec<LiveSite> = by_key.into_iter().filter_map(with_stack).collect();
    drop(sites);
    live.sort_by_cached_key(|site| std::cmp::Reverse(site.bytes()));
    live
}
