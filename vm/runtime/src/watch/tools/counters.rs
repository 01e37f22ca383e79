//! The counters that `jps` and `jstat` map from `/tmp/hsperfdata_USER/PID`.
//!
//! The file is a 32-byte prologue and then entries, each a 20-byte header, a name and a value. Its
//! layout only grows while the VM runs, so a thread simply writes it anew at intervals.

use std::ffi::CStr;
use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rjvm_heap::SpaceUsage;

use super::{create_until_exit, own_user};
use crate::base::vm::{VM_NAME, vm};
use crate::base::{machine, properties};
use crate::execute::compilation;
use crate::model::class::statistics::{self, LOADED, UNLOADED};
use crate::model::thread::safepoint;
use crate::native::builtin::perf;
use crate::watch::gc_log;

const INTERVAL: Duration = Duration::from_millis(100);
/// For the counters that the class library adds later.
const ROOM_TO_GROW: usize = 16 << 10;
const PROLOGUE: usize = 32;
const HEADER: usize = 20;

#[derive(Clone, Copy)]
enum Unit {
    None = 1,
    Bytes,
    Ticks,
    Events,
    Text,
    Hertz,
}

#[derive(Default)]
struct Entries {
    bytes: Vec<u8>,
    count: u32,
    capacity: usize,
}

impl Entries {
    /// One that doesn't fit the file is left out.
    fn add(&mut self, name: &str, unit: u8, value: &[u8]) {
        const VARIABLE: u8 = 3;
        let (kind, length) = if unit == Unit::Text as u8 { (b'B', value.len()) } else { (b'J', 0) };
        let (start, data) = (self.bytes.len(), (HEADER + name.len() + 1).next_multiple_of(8));
        let size = (data + value.len()).next_multiple_of(8);
        if PROLOGUE + start + size > self.capacity {
            return;
        }
        self.bytes.extend([size, HEADER, length].into_iter().flat_map(|word| (word as u32).to_le_bytes()));
        self.bytes.extend([kind, 1, unit, VARIABLE].into_iter().chain((data as u32).to_le_bytes()).chain(name.bytes()));
        self.bytes.resize(start + data, 0);
        self.bytes.extend(value);
        self.bytes.resize(start + size, 0);
        self.count += 1;
    }

    fn number(&mut self, name: &str, unit: Unit, value: usize) {
        self.add(name, unit as u8, &(value as u64).to_le_bytes());
    }

    fn text(&mut self, name: &str, value: &str) {
        self.add(name, Unit::Text as u8, format!("{value}\0").as_bytes());
    }

    /// Padding keeps the layout the same.
    fn varying_text(&mut self, name: &str, value: &str) {
        const LENGTH: usize = 160;
        let bytes: Vec<_> = value.bytes().take(LENGTH - 1).chain(std::iter::repeat(0)).take(LENGTH).collect();
        self.add(name, Unit::Text as u8, &bytes);
    }

    fn classes(&mut self) {
        for (state, shared, tally) in [("loaded", "sharedLoaded", &LOADED), ("unloaded", "sharedUnloaded", &UNLOADED)] {
            self.number(&format!("java.cls.{state}Classes"), Unit::Events, tally.classes.load(Relaxed) as usize);
            self.number(&format!("sun.cls.{state}Bytes"), Unit::Bytes, tally.bytes.load(Relaxed) as usize);
            // No class comes from an archive.
            self.number(&format!("java.cls.{shared}Classes"), Unit::Events, 0);
            self.number(&format!("sun.cls.{shared}Bytes"), Unit::Bytes, 0);
        }
        self.number("sun.cls.time", Unit::Ticks, statistics::NANOSECONDS.load(Relaxed) as usize);
    }

    fn compilers(&mut self) {
        let statistics = compilation::STATISTICS.lock();
        let (last, size) = &statistics.last;
        for (name, count) in [
            ("totalCompiles", statistics.compiled),
            ("totalBailouts", statistics.failed),
            ("totalInvalidates", 0),
            ("lastSize", *size),
            ("lastType", statistics.compiled.min(1)),
            ("lastFailedType", statistics.failed.min(1)),
        ] {
            self.number(&format!("sun.ci.{name}"), Unit::Events, count);
        }
        self.varying_text("sun.ci.lastMethod", last);
        self.text("sun.ci.lastFailedMethod", "");
        self.number("java.ci.totalTime", Unit::Ticks, compilation::NANOSECONDS.load(Relaxed) as usize);
    }

    /// These come last, since their number grows.
    fn of_class_library(&mut self) {
        for counter in perf::COUNTERS.lock().iter() {
            let bytes: Vec<_> = counter.words.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()).collect();
            self.add(&counter.name, counter.unit, &bytes[..counter.length.unwrap_or(bytes.len())]);
        }
    }

    fn space(&mut self, name: &str, usage: SpaceUsage) {
        for (part, bytes) in [("used", usage.used), ("capacity", usage.capacity), ("maxCapacity", usage.max)] {
            self.number(&format!("sun.gc.{name}.{part}"), Unit::Bytes, bytes);
        }
    }
}

fn contents(capacity: usize) -> Vec<u8> {
    let (options, heap, mut entries) = (&vm().options, vm().heap.usage(), Entries { capacity, ..Entries::default() });
    entries.text("sun.rt.javaCommand", &properties::given("sun.java.command").unwrap_or_default());
    entries.text("java.rt.vmArgs", &options.input_arguments.join(" "));
    entries.text("java.rt.vmFlags", "");
    entries.text("java.property.java.vm.name", VM_NAME);
    entries.text("java.property.java.vm.version", &vm().jdk.version);
    entries.text("sun.rt.jvmCapabilities", &format!("{:0<64}", u8::from(!options.flags.disable_attach.is_on())));
    entries.number("sun.rt.safepointTime", Unit::Ticks, safepoint::NANOSECONDS.load(Relaxed) as usize);
    entries.number("sun.os.hrt.frequency", Unit::Hertz, 1_000_000_000);
    entries.number("sun.os.hrt.ticks", Unit::Ticks, vm().uptime().as_nanos() as usize);
    entries.classes();
    entries.compilers();

    let survivors = if heap.from.start < heap.to.start { [heap.from, heap.to] } else { [heap.to, heap.from] };
    let [metaspace, class_space] = gc_log::metaspace();
    for (name, usage) in [
        ("generation.0", heap.young().plus(heap.to)),
        ("generation.0.space.0", heap.eden),
        ("generation.0.space.1", survivors[0]),
        ("generation.0.space.2", survivors[1]),
        ("generation.1", heap.old),
        ("generation.1.space.0", heap.old),
        ("metaspace", metaspace),
        ("compressedclassspace", class_space),
    ] {
        entries.space(name, usage);
    }
    let first = vm().heap.initial_usage();
    let least = [first.young().plus(first.to).capacity, first.old.capacity, 0, 0];
    for (name, bytes) in ["generation.0", "generation.1", "metaspace", "compressedclassspace"].iter().zip(least) {
        entries.number(&format!("sun.gc.{name}.minCapacity"), Unit::Bytes, bytes);
    }
    let max_threshold = vm().heap.config().max_tenuring_threshold;
    let [threshold, desired] = gc_log::TENURING.lock().unwrap_or([max_threshold, 0]);
    entries.number("sun.gc.policy.tenuringThreshold", Unit::None, threshold);
    entries.number("sun.gc.policy.maxTenuringThreshold", Unit::None, max_threshold);
    entries.number("sun.gc.policy.desiredSurvivorSize", Unit::Bytes, desired);
    let totals = *gc_log::TOTALS.lock();
    let last = totals.iter().flatten().max_by_key(|totals| totals.last[1].0);
    // A collection that is under way is not shown.
    entries.varying_text("sun.gc.lastCause", last.map_or("No GC", |totals| totals.cause));
    entries.text("sun.gc.cause", "No GC");
    for (index, totals) in totals.into_iter().map(Option::unwrap_or_default).enumerate() {
        entries.number(&format!("sun.gc.collector.{index}.invocations"), Unit::Events, totals.count as usize);
        entries.number(&format!("sun.gc.collector.{index}.time"), Unit::Ticks, totals.time.as_nanos() as usize);
    }
    entries.of_class_library();
    // The magic number; little-endian, version 2.0, readable; the size, no overflow, no time stamp; the entries.
    let words = [(PROLOGUE + entries.bytes.len()) as u32, 0, 0, 0, PROLOGUE as u32, entries.count];
    [0xca, 0xfe, 0xc0, 0xc0, 1, 2, 0, 1]
        .into_iter()
        .chain(words.into_iter().flat_map(u32::to_le_bytes))
        .chain(entries.bytes)
        .collect()
}

/// The user's folder, unless someone else could have put it there or could write to it.
fn folder() -> Option<PathBuf> {
    let (mut buffer, mut found) = ([0; 4096], std::ptr::null_mut());
    // SAFETY: the entry's strings lie in the buffer, and are read only if the user was found.
    let user = unsafe {
        let mut entry = std::mem::zeroed();
        libc::getpwuid_r(own_user(), &mut entry, buffer.as_mut_ptr(), buffer.len(), &mut found);
        CStr::from_ptr(found.as_ref()?.pw_name).to_string_lossy().into_owned()
    };
    let folder = PathBuf::from(format!("/tmp/hsperfdata_{user}"));
    _ = fs::DirBuilder::new().mode(0o755).create(&folder);
    folder
        .symlink_metadata()
        .is_ok_and(|found| found.is_dir() && found.uid() == own_user() && found.mode() & 0o022 == 0)
        .then_some(folder)
}

/// Removes the files of processes that were killed. A live JVM of another container holds a lock.
fn remove_stale(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let is_gone = entry
            .file_name()
            .to_str()
            .is_some_and(|id| id.parse::<u32>().is_ok() && !Path::new("/proc").join(id).exists());
        if is_gone && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
            _ = fs::remove_file(entry.path());
        }
    }
}

fn keep_current() -> Option<()> {
    let folder = folder()?;
    remove_stale(&folder);
    let create = |path: &PathBuf| File::options().write(true).create_new(true).mode(0o600).open(path);
    let file = create_until_exit(folder.join(std::process::id().to_string()), create)?;
    file.try_lock().ok()?;
    let first = contents(usize::MAX);
    // Readers map whole pages, and take a file that has a size for one that is ready.
    let capacity = (first.len() + ROOM_TO_GROW).next_multiple_of(machine::page_size());
    file.write_all_at(&[&first[..], &vec![0; capacity - first.len()]].concat(), 0).ok()?;
    while file.write_all_at(&contents(capacity), 0).is_ok() {
        std::thread::sleep(INTERVAL);
    }
    None
}

/// At exit, if a flag asks for that.
pub fn save() {
    let (flags, id) = (&vm().options.flags, std::process::id());
    let path = match flags.perf_data_save_file.text() {
        path if !path.is_empty() => machine::with_process_id(&path),
        _ if flags.perf_data_save_to_file.is_on() => format!("hsperfdata_{id}"),
        _ => return,
    };
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
    if let Err(error) = file.and_then(|file| file.write_all_at(&contents(usize::MAX), 0)) {
        eprintln!("rjava: cannot save the counters in {path}: {error}");
    }
}

/// The program runs just as well without the counters, so a failure is not reported.
pub fn publish() {
    if vm().options.flags.publishes_counters() {
        _ = std::thread::Builder::new().name("counters".into()).spawn(keep_current);
    }
}
