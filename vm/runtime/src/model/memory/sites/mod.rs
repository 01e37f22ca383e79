//! Where objects are made. A *site* is a number in an object's header. It stands for one instruction
//! or native method, or for the whole stack that made one *sampled* object.
//!
//! A sample's number is free again soon after its object dies. An instruction's outlives its class, as an
//! *orphan* that owns its names, until a walk of the heap finds no object with it.

pub mod history;
pub mod native;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, MutexGuard};
use rjvm_classfile::access;
use rjvm_heap::object::mark;
use rjvm_heap::{Extent, ObjectRef, Slot};
use rjvm_hprof::Frame;
use rjvm_hprof::origin::Run;

use crate::base::log::Level;
use crate::base::vm::vm;
use crate::model::backtrace::Location;
use crate::model::class::Class;
use crate::model::guard::no_collection;
use crate::model::known;
use crate::model::thread::Thread;
use crate::model::thread::safepoint::World;
use history::History;

/// The site of an object that no Java code made, and of all once the numbers have run out.
pub const UNKNOWN: u32 = 0;
/// A sample has this many frames as they are. Further out it has each method once, so that it stays small under
/// deep recursion and still reaches the code that began it.
const WHOLE_DEPTH: usize = 256;
/// Fewer orphans are not worth a walk of the heap.
const MIN_ORPHANS: usize = 4096;
/// Each new sample releases this many dead ones. So they never pile up, and a young pause doesn't wait for them.
const RELEASED_PER_SAMPLE: usize = 2;

#[derive(Clone)]
pub enum Place {
    Loaded(Location),
    /// Its class has been unloaded, or is made up.
    Named(Arc<Names<Box<str>>>),
}

/// All that a stack trace says of a place. `line` is as in a dump.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Names<Text> {
    pub class: Text,
    pub method: Text,
    pub descriptor: Text,
    pub file: Option<Text>,
    pub line: i32,
    /// Whether the class is the JDK's, or one that stack traces leave out.
    pub is_platform: bool,
}

impl<Text: AsRef<str>> Names<Text> {
    pub fn map<'a, Other>(&'a self, convert: impl Fn(&'a str) -> Other) -> Names<Other> {
        let [class, method, descriptor] =
            [&self.class, &self.method, &self.descriptor].map(|text| convert(text.as_ref()));
        let file = self.file.as_ref().map(|file| convert(file.as_ref()));
        Names { class, method, descriptor, file, line: self.line, is_platform: self.is_platform }
    }
}

/// As a stack trace spells it, and safe to print.
impl std::fmt::Display for Names<&str> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let source = match self.file {
            _ if self.line == Frame::NATIVE_LINE => "Native Method".to_owned(),
            Some(file) if self.line > 0 => format!("{file}:{}", self.line),
            file => file.unwrap_or("Unknown Source").to_owned(),
        };
        out.write_str(
            &format!("{}.{}({source})", self.class.replace('/', "."), self.method).replace(char::is_control, "?"),
        )
    }
}

/// The application's innermost frame, or the innermost if it has none.
pub fn own_line(stack: &[Place]) -> Option<Names<&str>> {
    stack.iter().find(|frame| !frame.is_platform()).or(stack.first()).map(Place::names)
}

/// By method and instruction.
type SharedNames = HashMap<(usize, usize), Arc<Names<Box<str>>>>;

impl Place {
    /// Says whether its class was just found dead.
    fn keep_names_if_unloaded(&mut self, shared: &mut SharedNames) -> bool {
        let Place::Loaded(Location { method, bci }) = *self else { return false };
        if !method.class().is_unloaded() {
            return false;
        }
        let names = shared.entry((method.address(), bci)).or_insert_with(|| Arc::new(self.names().map(Box::from)));
        *self = Place::Named(Arc::clone(names));
        true
    }

    /// Much quicker than all of its names.
    fn is_platform(&self) -> bool {
        match self {
            Place::Named(names) => names.is_platform,
            Place::Loaded(location) => {
                let class = location.method.class();
                class.loader.is_privileged() || class.loader.defines_accessors() || class.is_hidden
            }
        }
    }

    pub fn names(&self) -> Names<&str> {
        let location = match self {
            Place::Loaded(location) => location,
            Place::Named(names) => return names.map(|text| text),
        };
        let (method, class) = (location.method, location.method.class());
        Names {
            class: class.name,
            method: method.name,
            descriptor: method.code.descriptor,
            file: method.source_file(),
            line: match method.has(access::NATIVE) {
                true => Frame::NATIVE_LINE,
                false => location.line().map_or(Frame::UNKNOWN_LINE, i32::from),
            },
            is_platform: self.is_platform(),
        }
    }
}

#[derive(Default)]
pub struct Site {
    /// Innermost first. A free number has none.
    pub stack: Box<[Place]>,
    /// For a sample, the site that its object would have had.
    pub sample_of: Option<u32>,
    /// Whether a class of the stack can be unloaded.
    is_mortal: bool,
}

impl Site {
    fn is_orphan(&self) -> bool {
        self.sample_of.is_none() && matches!(*self.stack, [Place::Named(_)])
    }
}

struct Sample {
    /// A weak root.
    object: AtomicU32,
    site: u32,
    born_ms: u64,
    /// What it stands for.
    bytes: u64,
}

/// A sample that a collection has found dead, and that the history doesn't have yet.
struct DeadSample {
    sample: Sample,
    died_ms: u64,
}

pub struct Sites {
    /// By number.
    pub all: Vec<Site>,
    free: Vec<u32>,
    /// A young collection sees only the first.
    young_samples: Vec<Sample>,
    old_samples: Vec<Sample>,
    dead_samples: Vec<DeadSample>,
    pub history: History,
    orphans: usize,
    orphans_in_use: usize,
}

// SAFETY: `keep_names_of_unloaded` replaces each place in a class that has died, before its memory goes.
unsafe impl Send for Sites {}

static SITES: Mutex<Sites> = Mutex::new(Sites {
    all: Vec::new(),
    free: Vec::new(),
    young_samples: Vec::new(),
    old_samples: Vec::new(),
    dead_samples: Vec::new(),
    history: History::new(),
    orphans: 0,
    orphans_in_use: 0,
});

/// No safepoint may be reached while it is held.
pub fn lock() -> MutexGuard<'static, Sites> {
    SITES.lock()
}

/// As [`lock`], with every dead sample in the history.
pub fn lock_with_history() -> MutexGuard<'static, Sites> {
    let mut sites = lock();
    sites.release_dead(usize::MAX);
    sites
}

pub fn are_tracked() -> bool {
    vm().options.flags.track_allocation_sites.is_on()
}

fn slot(cell: &AtomicU32) -> Slot {
    // SAFETY: the cell is a weak root, and the slot is used only under the lock.
    unsafe { Slot::at(cell.as_ptr() as usize) }
}

impl Sites {
    fn add(&mut self, stack: impl Iterator<Item = Location>, sample_of: Option<u32>) -> u32 {
        if self.all.is_empty() {
            self.all.push(Site::default());
        }
        let Some(number) = self.free.pop().or(Some(self.all.len() as u32).filter(|&next| next <= mark::MAX_SITE))
        else {
            return UNKNOWN;
        };
        let can_die = |class: &Class| class.is_hidden || !class.loader.is_permanent();
        let mut is_mortal = false;
        let stack = stack.inspect(|frame| is_mortal |= can_die(&frame.method.class())).map(Place::Loaded).collect();
        self.all.resize_with(self.all.len().max(number as usize + 1), Site::default);
        self.all[number as usize] = Site { stack, sample_of, is_mortal };
        number
    }

    /// Moves up to `most` dead samples into the history, and frees their numbers.
    fn release_dead(&mut self, most: usize) {
        let kept = self.dead_samples.len().saturating_sub(most);
        for DeadSample { sample, died_ms } in self.dead_samples.drain(kept..) {
            let site = std::mem::take(&mut self.all[sample.site as usize]);
            self.history.add(&site.stack, sample.bytes, sample.born_ms, died_ms);
            self.free.push(sample.site);
        }
    }
}

/// The site of an allocation at this place. Any thread may ask, and reaches no safepoint.
#[inline]
pub fn at(location: Location) -> u32 {
    let number = || if are_tracked() { lock().add([location].into_iter(), None) } else { UNKNOWN };
    location.method.code.allocation_site(location.bci, number)
}

/// The site of what the runtime makes for this thread now.
#[inline]
pub fn current(thread: &Thread) -> u32 {
    thread.frames().next().map_or(UNKNOWN, |top| at(Location::of(top)))
}

/// The mean distance between samples. A full heap holds some hundreds, and a huge one more.
pub fn sampling_bytes() -> usize {
    let heap = vm().heap.config().max_size;
    (heap / 512).clamp(64 << 10, 1 << 20).max(heap >> 14)
}

/// The bytes up to the next sample. They are exponentially distributed, so that every byte has the
/// same chance, whatever the rhythm of the program.
pub fn next_distance() -> usize {
    (-(1.0 - fastrand::f64()).ln() * sampling_bytes() as f64) as usize
}

/// Gives a new object of this thread its whole stack for a site.
pub fn sample(thread: &Thread, object: ObjectRef) {
    let run = Run { uptime_ms: 0, sampling_bytes: sampling_bytes() as u64 };
    sample_with(object, run.weight(object.size() as u64) as u64, thread.frames().map(Location::of));
}

/// Whether all of a new class's objects are sampled. These are small, but each stands for something
/// costly outside the heap, so too few of them exhaust it for chance to pick one.
pub fn is_always_sampled(name: &str, superclass: Option<&Class>) -> bool {
    const RESOURCES: [&str; 4] = [
        "java/lang/Thread",
        "java/lang/ClassLoader",
        "java/io/FileDescriptor",
        "java/nio/DirectByteBuffer$Deallocator",
    ];
    // Virtual threads come in numbers, so the ordinary samples find them.
    let is_plentiful = name == known::VIRTUAL_THREAD.0;
    are_tracked()
        && !is_plentiful
        && (RESOURCES.contains(&name) || superclass.is_some_and(|class| class.dispatch.is_always_sampled))
}

/// As [`sample`], from within the object's constructors.
pub fn sample_in_constructor(thread: &Thread, object: ObjectRef) {
    let class = Class::of(rjvm_jit::Dispatch::of(object));
    let is_own = |frame: &Location| frame.method.is_constructor() && class.is_subtype_of(frame.method.class());
    sample_with(object, object.size() as u64, thread.frames().map(Location::of).skip_while(is_own));
}

fn uptime_ms() -> u64 {
    vm().uptime().as_millis() as u64
}

/// See [`WHOLE_DEPTH`].
fn bounded(frames: impl Iterator<Item = Location>) -> impl Iterator<Item = Location> {
    let mut outer_methods = HashSet::default();
    frames.enumerate().filter_map(move |(depth, frame)| {
        (depth < WHOLE_DEPTH || outer_methods.insert(frame.method.address())).then_some(frame)
    })
}

fn sample_with(object: ObjectRef, bytes: u64, frames: impl Iterator<Item = Location>) {
    let mut sites = lock();
    sites.release_dead(RELEASED_PER_SAMPLE);
    let Some(Site { stack, sample_of: None, .. }) = sites.all.get(object.site() as usize) else { return };
    let [Place::Loaded(top)] = **stack else { return };
    let mut callers = frames.peekable();
    callers.next_if(|frame| frame.method == top.method);
    let stack = bounded([top].into_iter().chain(callers.filter(Location::is_shown)));
    let site = sites.add(stack, Some(object.site()));
    if site != UNKNOWN {
        object.set_site(site);
        sites.young_samples.push(Sample { object: object.bits().into(), site, born_ms: uptime_ms(), bytes });
    }
}

/// Shows the samples to a collector, and notes those that it clears.
pub fn for_each_weak_root(extent: Extent, visit: &mut dyn FnMut(Slot)) {
    let mut sites = lock();
    let Sites { young_samples, old_samples, dead_samples, .. } = &mut *sites;
    let died_ms = uptime_ms();
    let mut has_died = |sample: &mut Sample| {
        visit(slot(&sample.object));
        slot(&sample.object).is_empty()
    };
    if extent == Extent::All {
        dead_samples.extend(old_samples.extract_if(.., &mut has_died).map(|sample| DeadSample { sample, died_ms }));
    }
    dead_samples.extend(young_samples.extract_if(.., has_died).map(|sample| DeadSample { sample, died_ms }));
    old_samples.extend(young_samples.extract_if(.., |sample| !vm().heap.holds_young(slot(&sample.object))));
    // Their classes may be about to be unloaded.
    if extent == Extent::All {
        sites.release_dead(usize::MAX);
    }
}

/// Copies the names of the classes that were just found dead, before their memory goes.
pub fn keep_names_of_unloaded() {
    native::keep_names_of_unloaded();
    let Sites { all, orphans, .. } = &mut *lock();
    let mut shared = SharedNames::default();
    for site in all.iter_mut().filter(|site| site.is_mortal) {
        for place in &mut site.stack {
            if place.keep_names_if_unloaded(&mut shared) {
                *orphans += usize::from(site.sample_of.is_none());
            }
        }
    }
}

/// Whether enough orphans have gathered for [`reclaim`] to pay.
pub fn are_due_for_reclaiming() -> bool {
    let sites = lock();
    sites.orphans >= MIN_ORPHANS + 2 * sites.orphans_in_use
}

/// After an old collection: frees the orphans that no object has.
pub fn reclaim(world: &World) {
    let Sites { all, free, orphans, orphans_in_use, .. } = &mut *lock();
    let mut is_used = vec![false; all.len()];
    no_collection(|guard| {
        for site in world.objects(guard).map(ObjectRef::site) {
            is_used[all[site as usize].sample_of.unwrap_or(site) as usize] = true;
        }
    });
    let before = *orphans;
    for (number, site) in all.iter_mut().enumerate().filter(|(number, site)| site.is_orphan() && !is_used[*number]) {
        *site = Site::default();
        free.push(number as u32);
        *orphans -= 1;
    }
    *orphans_in_use = *orphans;
    let (reclaimed, total) = (before - *orphans, all.len());
    let line = format_args!("Sites of unloaded classes: {reclaimed} reclaimed, {orphans} in use. Table size: {total}");
    vm().log.write(Level::Debug, "sites", line);
}
