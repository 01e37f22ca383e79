//! A suspect in words, and as the JSON has it.

use serde::Serialize;

use super::{native, process};
use crate::analysis::ClassAmount;
use crate::analysis::sites::{Birth, Site};
use crate::diagnosis::Standing;
use crate::evidence::{Bound, Change, Fault, MemoryKind, Part, Source, Unit};
use crate::graph::model::Frame;
use crate::heap::paths::Path;
use crate::leaks::libraries::Library;
use crate::leaks::{Activity, Age, Common, Form, Kind, Loaders, Measured, Pattern, Shape, Sign, Suspect};
use crate::units::{bytes, count, number, percent, rate, seconds};

#[derive(Serialize)]
pub struct Worded {
    pub kind: Kind,
    pub standing: Standing,
    pub summary: String,
    pub advice: String,
    pub holder: Option<String>,
    held_in: Option<String>,
    also_held_by: Vec<String>,
    pub address: Option<String>,
    count: u64,
    pub memory: MemoryKind,
    pub retained_bytes: u64,
    native_bytes: Option<u64>,
    native: Option<Measured>,
    growth_bytes: Option<i64>,
    bound: Option<Bound>,
    fault: Option<Fault>,
    library: Option<String>,
    in_common: Vec<Common>,
    pub paths: Vec<Path>,
    pub contents: Vec<ClassAmount>,
    pub stack: Vec<Frame>,
    pub allocated_at: Vec<Site>,
    pub added_at: Vec<Site>,
    pub births: Vec<Birth>,
    age: Option<Age>,
    pub values: Vec<String>,
    #[serde(skip)]
    pub title: &'static str,
    #[serde(skip)]
    pub size: String,
}

impl Worded {
    /// What its advice is called.
    pub fn advice_label(&self) -> &'static str {
        if matches!(self.standing, Standing::Rising | Standing::Unknown) { "If it grows" } else { "Fix" }
    }
}

/// A suspect with what the diagnosis made of it.
#[derive(Clone, Copy)]
pub struct Judged<'a> {
    pub suspect: &'a Suspect,
    pub standing: Standing,
    /// The strongly reachable bytes of the heap.
    pub live: u64,
    pub exhausted: Option<MemoryKind>,
    /// The verdict is that memory is too small.
    pub is_short: bool,
}

impl Judged<'_> {
    pub fn worded(&self) -> Worded {
        let (suspect, holding) = (self.suspect.clone(), &self.suspect.holding);
        Worded {
            kind: self.kind(),
            standing: self.standing,
            summary: self.summary(),
            advice: self.advice(),
            title: self.title(),
            size: self.size(),
            holder: suspect.holder,
            held_in: suspect.held_in,
            also_held_by: [suspect.alike, suspect.also_held_by].concat(),
            address: Some(suspect.address).filter(|address| !address.is_empty()),
            count: suspect.count,
            memory: holding.memory,
            retained_bytes: holding.heap_bytes,
            native_bytes: (holding.native_bytes > 0).then_some(holding.native_bytes),
            native: self.measured().cloned(),
            growth_bytes: suspect.growth_bytes,
            bound: holding.bound.clone(),
            fault: holding.fault,
            library: suspect.library,
            in_common: suspect.common,
            paths: suspect.paths,
            contents: suspect.contents,
            stack: suspect.stack,
            allocated_at: suspect.allocated_at,
            added_at: suspect.added_at,
            births: suspect.births,
            age: suspect.age,
            values: suspect.values,
        }
    }

    pub fn measured(&self) -> Option<&Measured> {
        if let Some(Sign::Native(measured)) = &self.suspect.sign { Some(measured) } else { None }
    }

    fn kind(&self) -> Kind {
        if self.standing == Standing::Request && self.suspect.kind.is_plain() { Kind::Spike } else { self.suspect.kind }
    }

    pub fn title(&self) -> &'static str {
        if let Some(Sign::Part(part)) = self.suspect.sign {
            return process::title(part);
        }
        if let Some(measured) = self.measured().filter(|_| self.standing != Standing::Accepted) {
            return native::title(measured, self.suspect.holding.memory, self.standing.is_leak());
        }
        match (self.standing, self.kind()) {
            (standing, Kind::Instances) if !standing.is_leak() => "many like objects",
            (Standing::Accepted, _) => "an accepted holder",
            (Standing::Bounded | Standing::Filling, _) => "data within its bound",
            (Standing::Level, kind) if kind.is_plain() => "data that is not growing",
            (Standing::Faulty, Kind::Collection) => "an LRU map that no longer evicts",
            (Standing::Growing, Kind::Collection) => "a collection that only grows",
            (Standing::Unbounded, Kind::Collection) => "a collection with no bound",
            (standing, Kind::ClassLoader) if !standing.is_leak() => "many class loaders",
            (standing, Kind::DirectBuffers) if !standing.is_leak() => "many direct buffers",
            (standing, Kind::Threads) if !standing.is_leak() => "many like threads",
            (standing, Kind::Listeners) if !standing.is_leak() => "many listeners",
            (standing, Kind::UnclosedResources) if !standing.is_leak() => "many open resources",
            (standing, Kind::GeneratedClasses) if !standing.is_leak() => "many generated classes",
            (_, kind) => kind.title(),
        }
    }

    /// Where to look: ` in Shop.orders`, or nothing.
    pub fn place(&self) -> String {
        let suspect = self.suspect;
        match (&suspect.holder, &suspect.local, &suspect.sign) {
            (_, _, Some(Sign::Loaders(Loaders { thread: Some(thread), .. }))) if !suspect.stack.is_empty() => {
                format!(" in the running thread \"{thread}\"")
            }
            (Some(holder), ..) if suspect.alike.is_empty() => format!(" in {holder}"),
            (Some(holder), ..) => format!(" in {holder} and {} like it", count(suspect.alike.len() as u64, "field")),
            (_, Some(local), _) => format!(" in a local of {}", local.caller.as_ref().unwrap_or(&local.frame)),
            (_, _, Some(Sign::Instances { class })) => format!(" in instances of {class}"),
            (_, _, Some(Sign::Part(_) | Sign::Native(_))) => " outside the heap".into(),
            _ => String::new(),
        }
    }

    /// In the memory that matters.
    pub fn size(&self) -> String {
        let (suspect, holding) = (self.suspect, &self.suspect.holding);
        let is_heaps = self.exhausted == Some(MemoryKind::Heap) && holding.heap_bytes >= self.live / 10;
        match (holding.memory, &suspect.sign) {
            (_, Some(Sign::Part(_))) => bytes(holding.native_bytes),
            (MemoryKind::Heap, _) if self.live == 0 => bytes(holding.heap_bytes),
            (MemoryKind::Metaspace, Some(Sign::Loaders(loaders))) => format!(
                "{} with {}, and {} of the heap",
                count(loaders.loaders, "loader"),
                count(loaders.classes, "class"),
                bytes(holding.heap_bytes)
            ),
            (MemoryKind::Metaspace, Some(Sign::GeneratedClasses { pattern, classes, .. })) => {
                format!("{} named like {pattern}", count(*classes, "class"))
            }
            (MemoryKind::Threads, Some(Sign::Threads { pattern, .. })) => {
                format!("{} named like \"{pattern}\"", count(suspect.count, "thread"))
            }
            (MemoryKind::Direct, _) if !is_heaps => format!("{} of direct memory", bytes(holding.native_bytes)),
            (MemoryKind::Native, Some(Sign::StillOpen { objects, .. })) => format!("{} still open", number(*objects)),
            (MemoryKind::Native, _) => format!("about {} of native memory", bytes(holding.native_bytes)),
            _ => format!("{}, {}", bytes(holding.heap_bytes), self.share_of_heap()),
        }
    }

    fn share_of_heap(&self) -> String {
        let size = self.suspect.holding.heap_bytes;
        match self.suspect.kind {
            // What waits for finalization is no part of the live heap.
            Kind::FinalizerBacklog => format!("{} of the heap in use", percent(size, self.live + size)),
            _ => format!("{} of the live heap", percent(size, self.live)),
        }
    }

    fn summary(&self) -> String {
        let suspect = self.suspect;
        let lead = suspect.shape.as_ref().map(|shape| {
            let size = format!("{}, {}", bytes(suspect.holding.heap_bytes), self.share_of_heap());
            format!("{} holds {}. That retains {size}.", self.subject(), self.what_piles_up(shape))
        });
        let inside = suspect.held_in.as_ref().map(|field| format!("They are in {field}."));
        let alike = Some(&suspect.alike).filter(|alike| !alike.is_empty());
        let alike = alike.map(|alike| format!("That counts in the like piles of {}.", listed(alike)));
        let others = Some(&suspect.also_held_by).filter(|others| !others.is_empty());
        let others = others.map(|others| format!("They are also held by {}, which must let go too.", listed(others)));
        let births =
            suspect.age.filter(|_| suspect.holding.changes.is_empty() || self.standing == Standing::Level).map(births);
        let sentences = [lead, inside, alike, others, self.sign()].into_iter().flatten();
        let sentences = sentences.chain(suspect.common.iter().map(in_common));
        sentences.chain([self.condition(), self.change(), births].into_iter().flatten()).collect::<Vec<_>>().join(" ")
    }

    fn subject(&self) -> String {
        let suspect = self.suspect;
        match (&suspect.holder, &suspect.local) {
            (Some(holder), _) => holder.clone(),
            (_, Some(local)) => {
                let caller = local.caller.as_ref().map_or(String::new(), |own| format!(", called from {own},"));
                format!("In thread \"{}\", a local of {}{caller}", local.thread, local.frame)
            }
            _ if suspect.paths.first().is_some_and(|path| path.root.name() == "assumed") => {
                "Something that the dump has lost".into()
            }
            _ => "A GC root".into(),
        }
    }

    fn what_piles_up(&self, shape: &Shape) -> String {
        let Shape { form, class, objects, content } = shape;
        let instances = format!("{} of {class}", count(*objects, "instance"));
        let leading = content.as_ref().map_or(String::new(), |held| format!(", which lead to {held}"));
        match form {
            Form::Container => {
                let containers = if *objects == 1 { format!("a {class}") } else { instances };
                let mostly = content.as_ref().map_or(String::new(), |held| format!(", mostly {held}"));
                format!("{containers} with {}{mostly}", count(self.suspect.count, "entry"))
            }
            Form::Chain => format!("a chain of {instances}{leading}"),
            Form::Scattered | Form::Single if *objects == 1 => format!("one {class}"),
            Form::Scattered | Form::Single => format!("{instances}{leading}"),
        }
    }

    /// What shows its kind.
    pub fn sign(&self) -> Option<String> {
        let (suspect, native) = (self.suspect, bytes(self.suspect.holding.native_bytes));
        let of_limit =
            |limit: &Option<u64>| limit.map_or(String::new(), |limit| format!(", of a limit of {}", bytes(limit)));
        let doing = |activity: &Activity| {
            format!(
                "{}{}",
                activity.state,
                activity.frame.as_ref().map_or(String::new(), |frame| format!(" in {frame}"))
            )
        };
        Some(match suspect.sign.as_ref()? {
            Sign::Instances { class } => {
                let others = if suspect.contents.len() > 1 { ", and the classes that go with them," } else { "" };
                format!("{} of {class}{others} take {}.", count(suspect.count, "instance"), self.size())
            }
            Sign::Part(part) => format!("The process has {native} in {}.", process::title(*part)),
            Sign::Native(measured) => native::account(measured, suspect.holding.memory, suspect.holding.native_bytes),
            Sign::Mapped { buffers } => {
                format!("Their {} map {native} of files.", count(*buffers, "buffer"))
            }
            Sign::Segments { segments } => {
                format!("Their {} take {native} of native memory.", count(*segments, "memory segment"))
            }
            Sign::VirtualThreads { threads } => format!(
                "{} have not ended, and each holds its local variables. Find what they wait for, and bound how many start.",
                count(*threads, "virtual thread")
            ),
            Sign::CancelledTasks { percent } => format!("{percent}% of a sample of the tasks are cancelled."),
            Sign::Workers { doing: None, .. } => "The executor has no running worker.".into(),
            Sign::Workers { workers, doing: Some(activity) } => {
                format!(
                    "The executor has {}, {} of them {}.",
                    count(*workers, "worker"),
                    activity.threads,
                    doing(activity)
                )
            }
            Sign::ThreadLocal { threads, is_stale: true } => format!(
                "They are values of stale entries in {}: each ThreadLocal was dropped without remove().",
                count(*threads, "thread")
            ),
            Sign::ThreadLocal { threads, .. } => {
                format!("They are thread-local values, summed over {}.", count(*threads, "thread"))
            }
            Sign::ValueReachesKey { through } => {
                format!(
                    "Each value reaches its own key through {}.",
                    through.as_deref().unwrap_or("a chain of references")
                )
            }
            Sign::Captures { listener, owner } => {
                format!("Each {listener} keeps alive a {owner} that nothing else holds.")
            }
            Sign::StillOpen { class, objects } => {
                let implied = match crate::leaks::is_compressor(class) {
                    true => {
                        format!(" They hold about {native} of native memory, which is an estimate from their number.")
                    }
                    false => String::new(),
                };
                format!("Among them are {} of {class}, still open.{implied}", count(*objects, "instance"))
            }
            Sign::NeverEnded { class, objects } => format!(
                "{} of {class} were dropped without end(), and keep about {native} until a collection finds them. That is an \
                 estimate from their number.",
                count(*objects, "instance")
            ),
            Sign::EqualKeys { class, examined, distinct } => {
                format!("Of {examined} keys examined, all {class}, only {distinct} differ in their contents.")
            }
            Sign::Linked { field } => format!("They are linked through {field}."),
            Sign::Undrained { class, percent } => {
                format!(
                    "{percent}% of a sample of {class} have lost their referent, and wait in a queue that nothing drains."
                )
            }
            Sign::Finalizers { queued, class, thread } => format!(
                "{} wait in the finalizer queue, mostly {class}, and finalization keeps {} alive.{}",
                count(*queued, "object"),
                bytes(suspect.holding.heap_bytes),
                thread.as_ref().map_or(String::new(), |thread| format!(" The finalizer thread is {}.", doing(thread)))
            ),
            Sign::Threads { pattern, doing: activity, abandoned_pools } => {
                let abandoned = match abandoned_pools {
                    0 => String::new(),
                    pools => {
                        format!(" Nothing refers to {} of theirs, so none can be shut down.", count(*pools, "pool"))
                    }
                };
                format!(
                    "{} named like \"{pattern}\" are all {}.{abandoned}",
                    count(activity.threads, "thread"),
                    doing(activity)
                )
            }
            Sign::DirectBuffers { buffers, limit_bytes } => {
                format!(
                    "Their {} take {native} of native memory{}.",
                    count(*buffers, "direct buffer"),
                    of_limit(limit_bytes)
                )
            }
            Sign::LostBuffers { lost_bytes, pool_bytes, limit_bytes } => format!(
                "Netty's pool has {}{}, and {} of that is lent to buffers that were dropped without release().",
                bytes(*pool_bytes),
                of_limit(limit_bytes),
                bytes(*lost_bytes)
            ),
            Sign::Loaders(loaders) => pinned(loaders, !suspect.stack.is_empty()),
            Sign::GeneratedClasses { pattern, classes, loader } => {
                format!("A {loader} has defined {} named like {pattern}.", count(*classes, "class"))
            }
        })
    }

    /// Its bound, or what else sets it apart from a leak.
    pub fn condition(&self) -> Option<String> {
        let holding = &self.suspect.holding;
        match (self.standing, &holding.bound) {
            (Standing::Accepted, _) => Some("It was accepted with --accept.".into()),
            (Standing::Request, _) => Some("Only a running method holds it, so it may be one large request.".into()),
            _ if holding.fault == Some(Fault::EvictionBroken) => Some(
                "It is an LRU map that has stopped evicting, as happens when threads use one without a lock.".into(),
            ),
            (Standing::Filling, Some(bound @ Bound { full_bytes: Some(full), .. }))
                if *full > 2 * holding.heap_bytes =>
            {
                Some(format!("It is bounded by {}, where it would take about {}.", bound_in_words(bound), bytes(*full)))
            }
            (_, Some(bound)) => Some(format!("It is bounded by {}.", bound_in_words(bound))),
            _ => None,
        }
    }

    /// What its best source says of its growth.
    pub fn change(&self) -> Option<String> {
        // Where something else convicts it, a rise that decides nothing would only confuse.
        let is_telling =
            |(_, change): &&(Source, Change)| !(self.standing.is_leak() && matches!(change, Change::Rose(_)));
        self.suspect
            .holding
            .changes
            .first()
            .filter(is_telling)
            .map(|&(source, change)| self.change_in_words(source, change))
    }

    pub fn change_in_words(&self, source: Source, change: Change) -> String {
        // A part is measured in bytes, whatever its memory is counted in.
        let is_part = matches!(self.suspect.sign, Some(Sign::Part(_)));
        change_in_words("It", if is_part { MemoryKind::Native } else { self.suspect.holding.memory }, source, change)
    }

    fn advice(&self) -> String {
        let (suspect, holding) = (self.suspect, &self.suspect.holding);
        let library = suspect.library.as_deref().and_then(Library::named);
        let by_library = library.map(|library| library.fix);
        let is_general = suspect.kind.is_plain()
            || holding.memory != MemoryKind::Heap
            || holding.fault == Some(Fault::UnreleasedBuffers);
        let by_library = by_library.filter(|fix| !fix.is_empty() && (is_general || holding.fault.is_none()));
        let has_slices = suspect.common.iter().any(|common| matches!(common, Common::Slices { .. }));
        let fix = match (self.standing, &holding.bound) {
            (Standing::Accepted, _) => "None is needed.",
            _ if let Some(Sign::Part(part)) = suspect.sign => process::advice(part),
            _ if suspect.kind == Kind::ClassLoader && !holding.has_graph() => process::advice(Part::Metaspace),
            (Standing::Level, _) if self.measured().is_some() => {
                "It is not growing, so it is no leak. Leave room for it in the container, or have the library take less."
            }
            _ if let Some(measured) = self.measured() => native::advice(measured, holding.memory),
            _ if matches!(suspect.sign, Some(Sign::Mapped { .. } | Sign::Segments { .. })) => native::DROP_THEM,
            (Standing::Bounded | Standing::Filling, Some(bound)) if self.is_short => {
                let more = library.map_or("", |library| library.fix_when_full);
                let lower =
                    format!("The bound is too high for entries of this size: lower {}, or raise -Xmx.", bound.setting);
                return format!("{lower} {more}").trim_end().into();
            }
            (Standing::Bounded | Standing::Filling, _) => {
                "None, unless it takes too much of the heap. Then lower its bound."
            }
            (Standing::Level, _) if suspect.kind.is_plain() => {
                "This is a cache or a table, not a leak. If it takes too much of the heap, load less of it or raise -Xmx."
            }
            _ if holding.fault == Some(Fault::EvictionBroken) => {
                "Even get() changes a map in access order. Wrap it in Collections.synchronizedMap, or use a concurrent cache."
            }
            _ if has_slices => {
                "A slice keeps its whole buffer alive. Copy the bytes that you keep into a buffer of their own size."
            }
            _ if !suspect.stack.is_empty() && suspect.kind == Kind::ClassLoader => {
                "A thread that an application starts keeps its loader alive. Stop the thread, or shut down its executor, \
                 when the application stops, as in ServletContextListener.contextDestroyed."
            }
            _ => by_library.filter(|_| self.kind() != Kind::Spike).unwrap_or(self.kind().advice()),
        };
        fix.into()
    }
}

pub fn listed(names: &[String]) -> String {
    const MOST: usize = 4;
    match names {
        [] => String::new(),
        [only] => only.clone(),
        [first @ .., last] if names.len() <= MOST => format!("{} and {last}", first.join(", ")),
        _ => format!("{} and {} more", names[..MOST - 1].join(", "), names.len() + 1 - MOST),
    }
}

pub fn bound_in_words(bound: &Bound) -> String {
    let limit = bound.limit.map_or(String::new(), |limit| match bound.unit {
        Unit::Entries => format!(", at {}", count(limit, "entry")),
        Unit::Weight => format!(", at a weight of {}", number(limit)),
        Unit::Megabytes => format!(", at {}", bytes(limit << 20)),
    });
    format!("{}{limit}", bound.setting)
}

pub fn source_in_words(source: Source) -> &'static str {
    match source {
        Source::Dump | Source::History => "the dump",
        Source::TwoDumps => "the two dumps",
        Source::Log => "the GC log",
        Source::Recording => "the recording",
        Source::Watch => "the watch",
        Source::Histograms => "the class histograms",
        Source::Nmt => "native memory tracking",
        Source::Smaps => "the memory maps",
        Source::ThreadDumps => "the thread dumps",
        Source::CrashLog => "the hs_err file",
    }
}

pub fn change_in_words(subject: &str, memory: MemoryKind, source: Source, change: Change) -> String {
    let when = match (source, change.growth().and_then(|growth| growth.seconds)) {
        (Source::TwoDumps, _) => "since the earlier dump".into(),
        (Source::History, Some(length)) => format!("in the last {} of the run", seconds(length)),
        (Source::History, None) => "in the later half of the run".into(),
        (Source::Dump | Source::Log, _) => format!("in {}", source_in_words(Source::Log)),
        (_, Some(length)) => format!("in {} of {}", seconds(length), source_in_words(source)),
        (_, None) => format!("in {}", source_in_words(source)),
    };
    let is_in_bytes = matches!(memory, MemoryKind::Heap | MemoryKind::Direct | MemoryKind::Native);
    let amount = |grown: u64| match memory {
        MemoryKind::Threads => format!(" by {}", count(grown >> 20, "thread")),
        _ if is_in_bytes && source != Source::Log => format!(" by {}", bytes(grown)),
        _ => String::new(),
    };
    match change {
        Change::Level => format!("{subject} has not grown {when}."),
        Change::Grew(growth) => {
            let pace = growth.bytes_per_s.filter(|_| source == Source::Log || is_in_bytes);
            let pace = pace.map_or(String::new(), |pace| format!(", at {}", rate(pace)));
            format!("{subject} grew{} {when}{pace}.", amount(growth.bytes))
        }
        Change::Rose(growth) => {
            format!(
                "{subject} rose{} {when}, which is too little, too brief or too early to go by.",
                amount(growth.bytes)
            )
        }
    }
}

fn pinned(loaders: &Loaders, by_thread: bool) -> String {
    let Loaders { class, repeated, .. } = loaders;
    let subject = match &loaders.thread {
        Some(thread) if by_thread && loaders.loaders == 1 => format!("The running thread \"{thread}\" pins"),
        Some(thread) if by_thread => format!("Running threads such as \"{thread}\" pin"),
        _ => "They pin".into(),
    };
    let what = match repeated {
        _ if loaders.stopped > 0 => "whose web applications were stopped".into(),
        Some(repeated) => format!("which each define {repeated}"),
        None => "each with classes of its own name".into(),
    };
    format!(
        "{subject} {} ({class}), {what}: {} in all.",
        count(loaders.loaders, "class loader"),
        count(loaders.classes, "class")
    )
}

pub fn in_common(common: &Common) -> String {
    match common {
        Common::Keys { class, examined, differing, constant } => format!(
            "In {examined} keys examined, all {class}, what differs from key to key is {}, and never {}.",
            listed(differing),
            listed(constant)
        ),
        Common::SessionsUsedOnce { examined, used_once, timeout_s } => format!(
            "{} of the sessions were used only once, and {}.",
            percent(*used_once, *examined),
            timeout_s.map_or("they never expire".into(), |timeout| format!("each lasts {}", seconds(timeout)))
        ),
        Common::Slices { slice_bytes, buffer_bytes, .. } => {
            format!(
                "They are slices of {} that each keep a buffer of {} alive.",
                bytes(*slice_bytes),
                bytes(*buffer_bytes)
            )
        }
    }
}

/// Births alone show no growth, since a full cache replaces its entries.
fn births(age: Age) -> String {
    let (from, to) = (seconds(age.from_s), seconds(age.to_s));
    match age.pattern {
        Pattern::Growing => format!("Its objects were made from {from} to {to} into the run."),
        Pattern::Burst => format!("Its objects were all made lately, from {from} to {to} into the run."),
        Pattern::FilledOnce => format!("It was filled from {from} to {to} into the run."),
    }
}
