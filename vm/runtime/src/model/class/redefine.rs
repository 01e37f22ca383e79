//! Giving loaded classes new class files, as an agent asks.
//!
//! A method that would do just what it did keeps its code. Each other gets a new version, which takes its calls from
//! then on. Frames of earlier versions run to their end, so stack traces and allocation sites name the lines that
//! really ran. Every version's metadata lasts as long as the class.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex};
use rjvm_classfile::compare::{self, Incompatibility, Versions};
use rjvm_classfile::{ClassFile, Member, ParseError, access};
use rjvm_jit::{Body, Intrinsic, Link, MethodCode};

use super::verification;
use crate::base::vm::vm;
use crate::model::class::{Class, Method};
use crate::model::events::{self, ClassFileEvent, Transformed};
use crate::model::exception::{self, Thrown};
use crate::model::live::Live;
use crate::model::memory::metaspace::{self, Demand};
use crate::model::thread::safepoint::pause_threads;
use crate::model::thread::{Thread, blocking};
use crate::model::{known, release};

/// Why no class was changed.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    Unmodifiable,
    Format,
    Version,
    Name,
    Verification,
    OutOfMemory,
    Incompatible(Incompatibility),
}

/// Takes the pending exception.
fn refusal(_: Thrown) -> Refusal {
    let is_out_of_memory = exception::pending_is("java/lang/OutOfMemoryError");
    if let Some(error) = exception::take() {
        let message = exception::message_of(error).unwrap_or_default();
        vm().log.info("redefine,class,load,exceptions", format_args!("{}: {message}", error.class()));
    }
    if is_out_of_memory { Refusal::OutOfMemory } else { Refusal::Verification }
}

/// A class file that has passed every check.
struct Accepted {
    class: Live<Class>,
    bytes: Transformed,
    /// Of those, as metadata.
    counted_bytes: usize,
    is_retransformation: bool,
}

impl Class {
    pub fn is_modifiable(&self) -> bool {
        self.file.is_some() && !self.is_hidden && !known::CONTINUATION.is(self)
    }
}

/// The address of each class that is being redefined, with that of the thread that does it.
static CLAIMED: LazyLock<Mutex<HashMap<usize, usize>>> = LazyLock::new(Mutex::default);
static RELEASED: Condvar = Condvar::new();

/// Keeps other threads from redefining these classes. Otherwise one whose transformers are slow would undo a later change.
struct Claim(HashSet<usize>);

impl Claim {
    /// A transformer may itself redefine a class, even one that its thread has claimed.
    fn wait(classes: &HashSet<usize>) -> Claim {
        let own = Thread::current().address();
        blocking(|| {
            let mut claimed = CLAIMED.lock();
            while classes.iter().any(|class| claimed.get(class).is_some_and(|&thread| thread != own)) {
                RELEASED.wait(&mut claimed);
            }
            Claim(classes.iter().copied().filter(|&class| claimed.insert(class, own).is_none()).collect())
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED.lock().retain(|class, _| !self.0.contains(class));
        RELEASED.notify_all();
    }
}

/// Changes all the classes or none. One that comes with no class file is retransformed.
pub fn redefine(requests: Vec<(Live<Class>, Option<Vec<u8>>)>) -> Result<(), Refusal> {
    if !requests.iter().all(|(class, _)| class.is_modifiable()) {
        return Err(Refusal::Unmodifiable);
    }
    let classes: HashSet<_> = requests.iter().map(|(class, _)| class.address()).collect();
    let _claim = Claim::wait(&classes);
    let accepted: Vec<_> = requests.into_iter().map(|(class, bytes)| accept(class, bytes)).collect::<Result<_, _>>()?;
    pause_threads("RedefineClasses", |world| {
        for accepted in accepted {
            install(accepted);
        }
        forget_reflected_members(&classes);
        world.threads.iter().for_each(|thread| thread.context.request_review());
    });
    Ok(())
}

fn parse<'a>(bytes: &'a [u8], class: &Class, is_trusted: bool) -> Result<ClassFile<'a>, Refusal> {
    rjvm_classfile::parse_dialect(bytes, class.name, is_trusted, release::dialect()).map_err(|error| match error {
        ParseError::ClassFormat(_) => Refusal::Format,
        ParseError::UnsupportedClassVersion(_) => Refusal::Version,
        ParseError::NoClassDefFound(_) => Refusal::Name,
    })
}

fn accept(class: Live<Class>, given: Option<Vec<u8>>) -> Result<Accepted, Refusal> {
    let is_retransformation = given.is_none();
    let event = ClassFileEvent {
        loader: class.loader,
        name: Some(class.name),
        protection_domain: class.protection_domain(),
        redefined: Some(class),
        is_retransformation,
    };
    let given = given.unwrap_or_else(|| class.retransformation_base().unwrap_or_default().to_vec());
    let bytes = (events::upper_floors().transform)(&event, given);
    class.link().map_err(refusal)?;
    let latest = class.latest().file.expect("a modifiable class has a file");
    let mut counted_bytes = metaspace::counted_bytes(latest);
    if bytes.result != latest.bytes {
        let flags = &vm().options.flags;
        // Not even the JDK's classes are trusted once an agent has had them.
        let verifies = flags.verify_remote.is_on() && !class.loader.defines_accessors();
        let file = parse(&bytes.result, &class, !verifies)?;
        if file.name() != class.name {
            return Err(Refusal::Name);
        }
        compare::check_replacement(latest, &file, flags.allow_redefinition_to_add_delete_methods.is_on())
            .map_err(Refusal::Incompatible)?;
        if verifies {
            verification::verify(class, &file).map_err(refusal)?;
        }
        counted_bytes = metaspace::counted_bytes(&file);
        let other = counted_bytes + file.constants.count_to_last_resolvable() * size_of::<Link>();
        metaspace::make_room(Demand { tables: 0, other, is_for_boot_loader: false }).map_err(refusal)?;
    }
    Ok(Accepted { class, bytes, counted_bytes, is_retransformation })
}

/// In the pause.
fn install(Accepted { class, bytes, counted_bytes, is_retransformation }: Accepted) {
    let (metadata, old) = (class.metadata(), class.history().file);
    let mut file = old;
    if bytes.result != old.bytes {
        // A class often goes back to its first file, when a transformer is removed.
        let first = class.file.filter(|first| first.bytes == bytes.result);
        let parse_anew =
            || metadata.keep(parse(metadata.adopt(bytes.result, counted_bytes), &class, true).expect("it was checked"));
        file = first.unwrap_or_else(parse_anew);
        let links = if first.is_some() {
            class.links
        } else {
            Link::table(file.constants.count_to_last_resolvable(), metadata)
        };
        vm().engine.replace_bodies(&new_versions(class, file, links));
        let mut history = class.history();
        (history.file, history.links) = (file, links);
    }
    if !is_retransformation {
        class.history().base = bytes.base.map_or(file.bytes, |base| metadata.adopt(base, 0));
    }
    vm().log.info("redefine,class,load", format_args!("redefined name={class}"));
}

/// Each method that `file` changes, with its new version.
fn new_versions(
    class: Live<Class>,
    file: &'static ClassFile<'static>,
    links: &'static [Link],
) -> Vec<(&'static MethodCode, &'static MethodCode)> {
    let added = class.history().added.clone();
    let mut remaining: HashMap<_, _> =
        class.methods.into_iter().chain(added).map(|method| ((method.name, method.code.descriptor), method)).collect();
    let mut changes = Vec::new();
    for member in &file.methods {
        let declare = |body| class.keep(Method::declared(class.dispatch, file, member, links, None, body));
        match remaining.remove(&file.signature_of(member)) {
            Some(method) if is_equivalent(&method.current(), file, member) => {}
            Some(method) => {
                changes.push((method.engine_code(), declare(body_of_version(&method, member)).engine_code()))
            }
            None => class.history().added.push(declare(Body::Ordinary)),
        }
    }
    for deleted in remaining.into_values().filter(|method| method.current().failure.is_none()) {
        let failing = Method::failing(class, "NoSuchMethodError", format!("'{deleted}'"));
        changes.push((deleted.engine_code(), failing.engine_code()));
    }
    changes
}

fn is_equivalent(current: &Method, file: &ClassFile, member: &Member) -> bool {
    let current = current.file.zip(current.member);
    current.is_some_and(|(old, old_member)| Versions { old, new: file }.are_equivalent(old_member, member))
}

/// A new version runs as it is written, but for what the VM adds to the method's bytecode. A native method that
/// was wrapped, and is native again, runs as it did at first.
fn body_of_version(method: &Method, member: &Member) -> Body {
    let class = method.class();
    match (events::upper_floors().method_body)(class.name, method.name, method.code.descriptor) {
        body @ (Body::Framed | Body::Intrinsic(Intrinsic::ObjectInit)) if class.loader.is_boot() => body,
        body if class.loader.is_boot() && method.has(access::NATIVE) && member.access & access::NATIVE != 0 => body,
        _ => Body::Ordinary,
    }
}

/// The class library drops what it has cached of a class when this count changes.
fn forget_reflected_members(redefined: &HashSet<usize>) {
    let is_redefined = |class: &Class| redefined.contains(&(std::ptr::from_ref(class) as usize));
    let inherits = |class: &Live<Class>| {
        class.superclasses().any(is_redefined) || class.all_interfaces.iter().any(|interface| is_redefined(interface))
    };
    for mirror in Class::all().filter(inherits).map(Live::mirror) {
        mirror.set(&known::CLASS_REDEFINITIONS, mirror.get(&known::CLASS_REDEFINITIONS) + 1);
    }
}
