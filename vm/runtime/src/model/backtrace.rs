//! Stack traces.
//!
//! A `Throwable`'s backtrace is an `Object[]`: a `long[]` with a method and a bci for each frame, and
//! then the mirrors that keep those of the methods' classes alive that could be unloaded.

use rjvm_classfile::access;
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::memory::low_address;
use rjvm_jit::{Frame, MethodCode};

use crate::base::vm::vm;
use crate::model::class::{Class, Method};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::scope::scope;
use crate::model::thread::Thread;
use crate::model::{known, memory, string};

/// A place in a method.
#[derive(Clone, Copy)]
pub struct Location {
    pub method: Live<Method>,
    pub bci: usize,
}

/// Room for this many frames spares most traces the growing of a vector.
const USUAL_DEPTH: usize = 62;

/// Marks the first frame of a trace from whose top hidden frames were left out.
const BELOW_HIDDEN: u64 = 1 << 16;

impl Location {
    pub fn of((method, frame): (Live<Method>, Frame)) -> Location {
        Location { method, bci: frame.bci().unwrap_or(0) }
    }

    /// The word is good for as long as the method's class is alive.
    pub fn encode(self) -> u64 {
        u64::from(low_address(&*self.method)) << 32 | self.bci as u64
    }

    pub fn decode(word: u64) -> Option<Location> {
        // SAFETY: callers pass what `encode` gave, or zero.
        let method = unsafe { MethodCode::at((word >> 32) as u32) }?;
        Some(Location { method: Method::of(method), bci: (word as u16).into() })
    }

    #[inline]
    pub fn is_shown(&self) -> bool {
        !self.method.is_hidden() || vm().options.flags.show_hidden_frames.is_on()
    }

    pub fn line(self) -> Option<u16> {
        self.method.line_number(self.bci)
    }

    /// Fills in a `StackTraceElement`.
    pub fn describe(self, element: Handle) -> Result<()> {
        scope(|| self.set_fields_of(element))
    }

    fn set_fields_of(self, element: Handle) -> Result<()> {
        let class = self.method.class();
        let interned = |text: Option<&str>| text.map(string::interned).transpose();
        element.set(&known::ELEMENT_CLASS, class.mirror());
        element.set(&known::ELEMENT_CLASS_NAME, string::name_of(class)?);
        element.set(&known::ELEMENT_METHOD_NAME, string::interned(self.method.name)?);
        element.set(&known::ELEMENT_FILE_NAME, interned(self.method.source_file())?);
        element.set(
            &known::ELEMENT_LINE,
            if self.method.has(access::NATIVE) { -2 } else { self.line().map_or(-1, i32::from) },
        );
        element
            .set(&known::ELEMENT_LOADER_NAME, class.loader.object().and_then(|loader| loader.get(&known::LOADER_NAME)));
        element.set(&known::ELEMENT_MODULE_NAME, interned(class.module.as_ref().map(|module| &*module.name))?);
        element.set(
            &known::ELEMENT_MODULE_VERSION,
            interned(class.module.as_ref().and_then(|module| module.definition.get()?.version.as_deref()))?,
        );
        Ok(())
    }
}

/// The frames of a thread that a stack trace shows, with their classes kept alive by handles.
pub fn of_thread(thread: &Thread) -> Vec<Location> {
    shown(thread.own_frames().map(Location::of))
}

pub fn shown(locations: impl Iterator<Item = Location>) -> Vec<Location> {
    let locations: Vec<_> = locations.filter(Location::is_shown).collect();
    mirrors_to_keep(&locations);
    locations
}

/// A `StackTraceElement[]`.
pub fn to_elements(locations: &[Location]) -> Result<Handle> {
    let class = known::STACK_TRACE_ELEMENT.initialized()?;
    memory::array_of(class, locations, |location| {
        let element = memory::new_instance(class)?;
        location.describe(element).map(|()| element)
    })
}

pub fn mirrors_to_keep(locations: &[Location]) -> Vec<Handle> {
    let mut classes: Vec<_> =
        locations.iter().map(|location| location.method.class()).filter(|class| !class.is_permanent()).collect();
    classes.dedup();
    classes.into_iter().map(Live::mirror).collect()
}

/// The current thread's frames below those that are making `throwable`, and whether any were hidden
/// at the top.
fn capture(throwable: Live<Class>, limit: usize) -> (Vec<Location>, bool) {
    let is_own = |method: &Method, name: &str| method.name == name && throwable.is_subtype_of(method.class());
    let mut frames = Thread::current().mounted_frames().map(Location::of);
    let mut next = frames.next();
    for name in ["fillInStackTrace", "<init>"] {
        while next.is_some_and(|frame| is_own(&frame.method, name)) {
            next = frames.next();
        }
    }
    let is_top_hidden = next.is_some_and(|top| !top.is_shown());
    let mut locations = Vec::with_capacity(USUAL_DEPTH);
    while let Some(frame) = next.filter(|_| locations.len() < limit) {
        if frame.is_shown() {
            locations.push(frame);
        }
        next = frames.next();
    }
    (locations, is_top_hidden)
}

/// Gives a throwable room for a trace.
pub fn reserve(throwable: Handle, frames: usize, mirrors: usize) -> Result<()> {
    let backtrace = memory::new_array_of(known::OBJECT.get(), 1 + mirrors)?;
    backtrace.set_element(0, memory::new_array_of(Class::primitive(Kind::Long), frames)?);
    throwable.set(&known::THROWABLE_BACKTRACE, backtrace);
    Ok(())
}

fn store(throwable: Handle, locations: &[Location], is_top_hidden: bool, mirrors: &[Handle]) -> Option<()> {
    let backtrace = throwable.get(&known::THROWABLE_BACKTRACE)?;
    backtrace.element(0).object()?.with_bytes(|bytes| {
        for (index, (word, location)) in bytes.as_chunks_mut().0.iter_mut().zip(locations).enumerate() {
            let mark = if index == 0 && is_top_hidden { BELOW_HIDDEN } else { 0 };
            *word = (location.encode() | mark).to_ne_bytes();
        }
    });
    mirrors.iter().zip(1..).for_each(|(&mirror, index)| backtrace.set_element(index, mirror));
    throwable.set(&known::THROWABLE_DEPTH, locations.len() as i32);
    Some(())
}

pub fn fill(throwable: Handle) -> Result<()> {
    if !vm().options.flags.stack_trace_in_throwable.is_on() {
        return Ok(());
    }
    let limit = vm().options.flags.max_java_stack_trace_depth.get();
    let (locations, is_top_hidden) = capture(throwable.class(), if limit == 0 { usize::MAX } else { limit });
    let mirrors = mirrors_to_keep(&locations);
    reserve(throwable, locations.len(), mirrors.len())?;
    store(throwable, &locations, is_top_hidden, &mirrors);
    Ok(())
}

/// Fills in a trace without allocating, in room for `frames` frames and as many mirrors.
pub fn fill_reserved(throwable: Handle, frames: usize) {
    let (locations, is_top_hidden) = capture(throwable.class(), frames);
    store(throwable, &locations, is_top_hidden, &mirrors_to_keep(&locations));
}

fn words(backtrace: Option<Handle>) -> Vec<u64> {
    let frames = backtrace.and_then(|backtrace| backtrace.element(0).object());
    let read = |bytes: &mut [u8]| bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
    frames.map_or(Vec::new(), |frames| frames.with_bytes(read))
}

/// Of a throwable's backtrace.
pub fn locations_in(backtrace: Option<Handle>) -> Vec<Location> {
    words(backtrace).into_iter().map_while(Location::decode).collect()
}

pub fn locations(throwable: Handle) -> Vec<Location> {
    locations_in(throwable.get(&known::THROWABLE_BACKTRACE))
}

/// Where the throwable was made, unless that frame is hidden.
pub fn origin(throwable: Handle) -> Option<Location> {
    words(throwable.get(&known::THROWABLE_BACKTRACE))
        .first()
        .copied()
        .filter(|word| word & BELOW_HIDDEN == 0)
        .and_then(Location::decode)
}

/// As a line of a printed stack trace.
pub fn frame_line(location: Location) -> String {
    let (method, class) = (location.method, location.method.class());
    let module = class.module.map(|module| module.versioned_name() + "/");
    let place = match (method.source_file(), location.line()) {
        _ if method.has(access::NATIVE) => "Native Method".into(),
        (Some(file), Some(line)) => format!("{file}:{line}"),
        (file, _) => file.unwrap_or("Unknown Source").into(),
    };
    format!("\tat {class}.{}({}{place})\n", method.name, module.unwrap_or_default())
}

pub fn stack_of(thread: &Thread) -> String {
    thread.frames().map(Location::of).map(frame_line).collect()
}
