//! How many bytes objects took in the JVM. HPROF doesn't say, so this works it out as HotSpot lays them out.

use rjvm_hprof::{BasicType, IdSize};
use serde::{Deserialize, Serialize};

use super::census::Census;
use super::classes::{Class, ClassId, Classes};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    pub header_bytes: u64,
    pub array_header_bytes: u64,
    pub reference_bytes: u64,
    pub alignment: u64,
}

/// The JDK releases that lay objects out differently, told apart by their classes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Release {
    Jdk5,
    Jdk7,
    Jdk8,
    Jdk9,
    Jdk15,
    Jdk19,
    Jdk24,
}

/// Fields that HotSpot adds to a class and leaves out of dumps, by descriptor, with `P` for a native pointer.
/// The first row for a class that the release has reached applies.
const INJECTED: [(&str, Release, &str); 20] = [
    ("java.lang.InternalError", Release::Jdk15, "Z"),
    ("java.lang.StackFrameInfo", Release::Jdk9, "S"),
    ("java.lang.Class", Release::Jdk24, "PPIILL"),
    ("java.lang.Class", Release::Jdk19, "PPIILLLL"),
    ("java.lang.Class", Release::Jdk8, "PPIILLL"),
    ("java.lang.Class", Release::Jdk7, "LLLII"),
    ("java.lang.Class", Release::Jdk5, "LLL"),
    ("java.lang.ClassLoader", Release::Jdk8, "P"),
    ("java.lang.Module", Release::Jdk9, "P"),
    ("java.lang.Thread", Release::Jdk19, "PIZS"),
    ("java.lang.VirtualThread", Release::Jdk24, "P"),
    ("java.lang.invoke.MemberName", Release::Jdk9, "P"),
    ("java.lang.invoke.MemberName", Release::Jdk8, "PPL"),
    ("java.lang.invoke.ResolvedMethodName", Release::Jdk24, "P"),
    ("java.lang.invoke.ResolvedMethodName", Release::Jdk9, "PL"),
    ("java.lang.invoke.MethodHandleNatives$CallSiteContext", Release::Jdk15, "PJ"),
    ("java.lang.invoke.MethodHandleNatives$CallSiteContext", Release::Jdk9, "P"),
    ("java.lang.invoke.CallSite", Release::Jdk24, "PJ"),
    (STACK_CHUNK, Release::Jdk24, "LBPIB"),
    (STACK_CHUNK, Release::Jdk19, "LBPI"),
];

/// The frames of a parked virtual thread. They lie in the object, after its fields.
pub const STACK_CHUNK: &str = "jdk.internal.vm.StackChunk";

/// `@Contended` classes, and classes with a group of such fields. The padding is the same for both.
const CONTENDED: [(&str, Release, &[&str]); 9] = [
    ("java.util.concurrent.Exchanger$Slot", Release::Jdk24, &[]),
    ("java.util.concurrent.ConcurrentHashMap$CounterCell", Release::Jdk8, &["value"]),
    ("java.util.concurrent.atomic.Striped64$Cell", Release::Jdk8, &["value"]),
    ("java.util.concurrent.Exchanger$Node", Release::Jdk8, &[]),
    ("java.util.concurrent.ForkJoinPool", Release::Jdk8, &["ctl", "parallelism"]),
    (
        "java.util.concurrent.ForkJoinPool$WorkQueue",
        Release::Jdk24,
        &["top", "phase", "stackPred", "source", "nsteals", "parking"],
    ),
    ("java.util.concurrent.ForkJoinPool$WorkQueue", Release::Jdk8, &["top", "source", "nsteals"]),
    ("java.util.concurrent.SubmissionPublisher$BufferedSubscription", Release::Jdk9, &["demand", "waiting"]),
    (
        "java.lang.Thread",
        Release::Jdk8,
        &["threadLocalRandomSeed", "threadLocalRandomProbe", "threadLocalRandomSecondarySeed"],
    ),
];
const CONTENDED_PADDING: u64 = 128;

/// The fields of a class and its superclasses, placed.
#[derive(Clone, Default)]
struct Placement {
    end: u64,
    /// Gaps that alignment left, as start and end.
    holes: Vec<(u64, u64)>,
    contended: bool,
}

impl Placement {
    fn add(&mut self, size: u64) {
        let fits = |&(start, end): &(u64, u64)| !self.contended && start.next_multiple_of(size) + size <= end;
        let hole = (0..self.holes.len())
            .filter(|&at| fits(&self.holes[at]))
            .min_by_key(|&at| self.holes[at].1 - self.holes[at].0);
        let (start, end) = hole.map_or((self.end, self.end), |at| self.holes.swap_remove(at));
        let at = start.next_multiple_of(size);
        self.holes.extend([(start, at), (at + size, end)].into_iter().filter(|(start, end)| start < end));
        self.end = self.end.max(at + size);
    }

    fn pad(&mut self) {
        self.holes.clear();
        self.end += CONTENDED_PADDING;
    }
}

impl Layout {
    pub(super) fn infer(classes: &Classes, census: &Census) -> Self {
        let constant = |name: &str| {
            let mut holders =
                classes.iter().filter(|(_, class)| class.platform && class.name.ends_with(".misc.Unsafe"));
            holders.find_map(|(_, class)| class.static_field(name).map(|field| field.value).filter(|&value| value > 0))
        };
        let scale = constant("ARRAY_OBJECT_INDEX_SCALE").filter(|scale| [4, 8].contains(scale));
        let narrow = classes.ids() == IdSize::Four || census.narrow_arrays > 0 || census.wide_arrays == 0;
        let reference_bytes = scale.unwrap_or(if narrow { 4 } else { 8 });
        let android = classes.named("dalvik.system.VMRuntime").is_some();
        let usual_base = match (classes.ids(), reference_bytes) {
            (IdSize::Four, _) if !android => 12,
            (_, 4) => 16,
            _ => 24,
        };
        let base = constant("ARRAY_BYTE_BASE_OFFSET").filter(|base| (12..=24).contains(base)).unwrap_or(usual_base);
        // Only a real JVM's ids are addresses, and those are many enough to show a larger alignment.
        let alignment = if scale.is_some() { 1 << census.differing_bits.trailing_zeros().clamp(3, 8) } else { 8 };
        let header_bytes = if android { 8 } else { (base - 4).min(16) };
        Self { header_bytes, array_header_bytes: base, reference_bytes, alignment }
    }

    #[inline(always)]
    pub fn value_size(&self, kind: BasicType) -> u64 {
        if kind == BasicType::Object { self.reference_bytes } else { kind.size(IdSize::Eight) as u64 }
    }

    #[inline(always)]
    pub fn align(&self, bytes: u64) -> u64 {
        (bytes + self.alignment - 1) & !(self.alignment - 1)
    }

    #[inline(always)]
    pub fn array_size(&self, element: BasicType, length: u32) -> u64 {
        self.align(self.array_header_bytes + self.value_size(element) * u64::from(length))
    }

    /// The bytes that a stack of so many words adds to a [`STACK_CHUNK`], with a bit for each place of a reference.
    pub fn stack_size(&self, words: u32) -> u64 {
        let bytes = 8 * u64::from(words);
        bytes + 8 * (bytes / self.reference_bytes).div_ceil(64)
    }

    /// For each class, the size of an instance and that of the class object.
    pub(super) fn class_sizes(&self, classes: &Classes) -> Vec<(u64, u64)> {
        // A writer that gives `Object` a size gives every class its true one.
        let stated =
            classes.named("java.lang.Object").is_some_and(|object| classes[object].instance_size >= self.header_bytes);
        let release = release(classes);
        let mut placements: Vec<Option<Placement>> = vec![None; classes.count()];
        let mut instance_size = |id: ClassId| {
            if stated && classes[id].instance_size > 0 {
                return self.align(classes[id].instance_size);
            }
            let unplaced: Vec<_> = classes.lineage(id).take_while(|id| placements[id.0 as usize].is_none()).collect();
            for id in unplaced.into_iter().rev() {
                let inherited = classes[id].superclass.and_then(|parent| placements[parent.0 as usize].clone());
                let inherited = inherited.unwrap_or(Placement { end: self.header_bytes, ..Placement::default() });
                placements[id.0 as usize] = Some(self.place(&classes[id], inherited, release, classes.ids()));
            }
            let placement = placements[id.0 as usize].as_ref().expect("just placed");
            let own_padding = contended_fields(&classes[id], release).is_some()
                || (placement.contended && classes[id].fields.is_empty());
            self.align(placement.end + if own_padding { CONTENDED_PADDING } else { 0 })
        };
        let mirror = instance_size(classes.class_class);
        classes.iter().map(|(id, class)| (instance_size(id), self.mirror_size(mirror, class))).collect()
    }

    fn place(&self, class: &Class, mut placement: Placement, release: Release, ids: IdSize) -> Placement {
        if release < Release::Jdk15 {
            placement.holes.clear();
            placement.end = placement.end.next_multiple_of(self.reference_bytes);
        }
        if placement.contended && !class.fields.is_empty() {
            placement.pad();
        }
        let injected = INJECTED.iter().find(|(name, since, _)| *name == class.name && release >= *since);
        let pointer = if ids == IdSize::Four { BasicType::Int } else { BasicType::Long };
        let injected =
            injected.map_or("", |row| row.2).bytes().map(|code| BasicType::from_descriptor(code).unwrap_or(pointer));
        let group = contended_fields(class, release);
        let in_group = |name: &str| group.is_some_and(|group| group.is_empty() || group.contains(&name));
        let own =
            |wanted: bool| class.fields.iter().filter(move |f| in_group(&f.name) == wanted).map(|field| field.kind);
        // The JVM knew the offsets in these, so their references came first.
        let fixed = release < Release::Jdk15 && ["java.lang.Class", "java.lang.ClassLoader"].contains(&&*class.name);
        let add_all = |placement: &mut Placement, mut kinds: Vec<BasicType>| {
            kinds.sort_by_key(|&kind| ((kind == BasicType::Object) != fixed, std::cmp::Reverse(self.value_size(kind))));
            for kind in kinds {
                placement.add(self.value_size(kind));
                placement.holes.retain(|_| !fixed);
            }
        };
        add_all(&mut placement, own(false).chain(injected).collect());
        if group.is_some() {
            placement.pad();
            placement.contended = true;
            add_all(&mut placement, own(true).collect());
        }
        placement
    }

    /// A class object holds the static fields after its own: references first, then the rest by size.
    fn mirror_size(&self, own_fields: u64, class: &Class) -> u64 {
        let statics = class.statics.iter().filter(|field| !field.name.starts_with('<'));
        let mut kinds: Vec<BasicType> = statics.map(|field| field.kind).collect();
        kinds.sort_by_key(|&kind| (kind != BasicType::Object, std::cmp::Reverse(self.value_size(kind))));
        let sizes = kinds.into_iter().map(|kind| self.value_size(kind));
        self.align(sizes.fold(own_fields, |end, size| end.next_multiple_of(size) + size))
    }
}

fn contended_fields(class: &Class, release: Release) -> Option<&'static [&'static str]> {
    let row = CONTENDED.iter().find(|(name, since, _)| *name == class.name && release >= *since)?;
    let given_up = match row.0 {
        "java.lang.Thread" => release >= Release::Jdk19,
        "java.util.concurrent.Exchanger$Node" => release >= Release::Jdk24,
        _ => false,
    };
    (!given_up).then_some(row.2)
}

fn release(classes: &Classes) -> Release {
    let has = |class: &str, field: &str| classes.named(class).is_some_and(|id| classes.field(id, field).is_some());
    let marks = [
        (Release::Jdk24, "java.lang.Class", "signers"),
        (Release::Jdk19, "java.lang.Thread", "holder"),
        (Release::Jdk15, "java.lang.Class", "classData"),
        (Release::Jdk9, "java.lang.Class", "module"),
        (Release::Jdk8, "java.lang.Thread", "threadLocalRandomSeed"),
        (Release::Jdk7, "java.lang.Class", "classValueMap"),
    ];
    marks.into_iter().find(|(_, class, field)| has(class, field)).map_or(Release::Jdk5, |mark| mark.0)
}
