//! `-Xlog:sites`: after each old collection, the lines of the program whose live objects grow fastest.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use rjvm_hprof::origin::Run;

use crate::base::log::Level;
use crate::base::vm::vm;
use crate::model::guard::{NoCollection, no_collection};
use crate::model::memory::sites;
use crate::model::thread::safepoint::World;

const SHOWN: usize = 5;

/// The live bytes and objects of each line.
type Census = HashMap<String, [f64; 2]>;

/// A few of the run's later half, with their uptimes.
static EARLIER: Mutex<VecDeque<(Duration, Census)>> = Mutex::new(VecDeque::new());

pub fn are_logged() -> bool {
    sites::are_tracked() && vm().log.wants(Level::Info, "sites")
}

/// Each site's totals are exact. They are shared among its samples, by weight.
fn census(world: &World, is_full: bool, guard: &NoCollection) -> Census {
    let (sites, heap) = (sites::lock(), &vm().heap);
    let run = Run { uptime_ms: 0, sampling_bytes: sites::sampling_bytes() as u64 };
    let (mut totals, mut weights) = (vec![[0usize; 2]; sites.all.len()], vec![0.0; sites.all.len()]);
    for object in world.objects(guard).take_while(|&object| is_full || !heap.is_young(object)) {
        let (site, size) = (object.site() as usize, object.size());
        let sample_of = sites.all[site].sample_of.map(|site| site as usize);
        let [bytes, objects] = &mut totals[sample_of.unwrap_or(site)];
        (*bytes, *objects) = (*bytes + size, *objects + 1);
        if let Some(instruction) = sample_of {
            weights[site] = run.weight(size as u64);
            weights[instruction] += weights[site];
        }
    }
    let mut census = Census::default();
    for (number, site) in sites.all.iter().enumerate() {
        let (of, share) = match site.sample_of {
            Some(instruction) if weights[number] > 0.0 => {
                (instruction as usize, weights[number] / weights[instruction as usize])
            }
            None if weights[number] == 0.0 && totals[number][1] > 0 => (number, 1.0),
            _ => continue,
        };
        if let Some(line) = sites::own_line(&site.stack) {
            let sums: &mut [f64; 2] = census.entry(line.to_string()).or_default();
            sums.iter_mut().zip(totals[of]).for_each(|(sum, total)| *sum += share * total as f64);
        }
    }
    census
}

/// After a concurrent cycle the young generation still holds garbage, and is left out.
pub fn log(world: &World, id: usize, is_full: bool) {
    let (now, census, mut earlier) =
        (vm().uptime(), no_collection(|guard| census(world, is_full, guard)), EARLIER.lock());
    while earlier.get(1).is_some_and(|(time, _)| *time <= now / 2) {
        earlier.pop_front();
    }
    let before = |line: &str| earlier.front().and_then(|(_, census)| census.get(line)).map_or(0.0, |sums| sums[0]);
    let mut growing: Vec<_> =
        census.iter().map(|(line, sums)| ((sums[0] - before(line)) as usize >> 10, line, sums)).collect();
    growing.sort_by_key(|&(growth, line, _)| (std::cmp::Reverse(growth), line));
    let period = (now - earlier.front().map_or(Duration::ZERO, |(time, _)| *time)).as_secs_f64();
    for ((growth, line, [bytes, objects]), rank) in growing.into_iter().filter(|site| site.0 > 0).zip(1..=SHOWN) {
        let live = format_args!("{}K live in {objects:.0} objects", *bytes as usize >> 10);
        vm().log
            .info("sites", format_args!("GC({id}) Growing site {rank}: +{growth}K in {period:.3}s, {live}, at {line}"));
    }
    if earlier.back().is_none_or(|(time, _)| now > *time + *time / 10) {
        earlier.push_back((now, census));
    }
}
