//! What a class remembers of resolving its constants (JVMS 5.4.3), and the constants that loading and
//! initializing need: classes, numbers and strings.

use foldhash::HashMap;
use parking_lot::Mutex;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::{Constant, ConstantPool};
use rjvm_heap::ClassRoot;
use rjvm_jit::Link;

use crate::model::class::{Class, Method, Referrer, access_control};
use crate::model::exception::{self, Result, Thrown};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::value::Value;
use crate::model::{known, string};

/// The outcomes that must be the same for every thread and every later attempt, by link.
#[derive(Default)]
pub struct Resolutions(Mutex<Outcomes>);

type Outcomes = HashMap<usize, Result<Resolved, &'static ClassRoot>>;

/// An object, and for a call site the method that takes it as an appendix.
#[derive(Clone, Copy)]
pub struct Resolved {
    pub object: &'static ClassRoot,
    pub invoker: Option<Live<Method>>,
}

impl Class {
    fn remember_failure(&self, outcomes: &mut Outcomes, key: usize) {
        if exception::pending_is("java/lang/LinkageError") {
            outcomes.entry(key).or_insert_with(|| Err(self.add_root(exception::pending())));
        }
    }

    /// Threads that resolve one class constant at once all get the first outcome.
    fn settle_class(&self, link: &Link, found: Result<Live<Class>>) -> Result<Live<Class>> {
        let mut outcomes = self.resolutions.0.lock();
        let key = std::ptr::from_ref(link) as usize;
        match (link.class(), found) {
            (Some(first), Ok(_)) => return Ok(Class::of(first)),
            (Some(first), Err(_)) if exception::pending_is("java/lang/LinkageError") => {
                exception::take();
                return Ok(Class::of(first));
            }
            (None, Ok(class)) if !outcomes.contains_key(&key) => link.set_class(class.dispatch),
            (None, Ok(_)) => {
                drop(outcomes);
                self.check_earlier_failure(link)?;
            }
            (_, Err(_)) => self.remember_failure(&mut outcomes, key),
        }
        found
    }

    fn check_earlier_failure(&self, link: &Link) -> Result<()> {
        let earlier = self.resolutions.0.lock().get(&(std::ptr::from_ref(link) as usize)).copied();
        earlier.transpose().map(drop).map_err(fail_again)
    }
}

impl Live<Class> {
    /// The first outcome of `resolve` for this link. A failure that isn't a `LinkageError` isn't kept.
    pub fn resolve_once(
        self,
        link: &Link,
        resolve: impl FnOnce() -> Result<(Option<Handle>, Option<Live<Method>>)>,
    ) -> Result<Resolved> {
        let key = std::ptr::from_ref(link) as usize;
        let earlier = self.resolutions.0.lock().get(&key).copied();
        let outcome = match earlier {
            Some(outcome) => outcome,
            None => match resolve() {
                Ok((object, invoker)) => *self
                    .resolutions
                    .0
                    .lock()
                    .entry(key)
                    .or_insert_with(|| Ok(Resolved { object: self.add_root(object), invoker })),
                Err(thrown) => {
                    let mut outcomes = self.resolutions.0.lock();
                    self.remember_failure(&mut outcomes, key);
                    // Another thread may have succeeded first.
                    let first = outcomes.get(&key).and_then(|first| first.ok());
                    return first.inspect(|_| _ = exception::take()).ok_or(thrown);
                }
            },
        };
        outcome.map_err(fail_again)
    }
}

/// Throws a new error like the first.
fn fail_again(first: &'static ClassRoot) -> Thrown {
    let first = Handle::from_slot(first.slot()).expect("a failure has an error");
    let cause = first.get(&known::THROWABLE_CAUSE).filter(|cause| !cause.is(first));
    exception::with_cause(exception::raise_new(first.class(), exception::message_of(first).as_deref()), cause)
}

pub fn class(referrer: impl Into<Referrer>, index: u16) -> Result<Live<Class>> {
    let referrer = referrer.into();
    let (class, link) = (referrer.class, &referrer.links[usize::from(index)]);
    if let Some(known) = link.class() {
        return Ok(Class::of(known));
    }
    class.check_earlier_failure(link)?;
    let name = referrer.constants().class_name(index).unwrap_or_default();
    // No loader finds a hidden class, so it is known only by its own constant.
    let found = if name == class.name {
        Ok(class)
    } else {
        class.loader.load(name).and_then(|found| access_control::check_class(class, &found).map(|()| found))
    };
    found.iter().for_each(|found| class.keep_alive(Class::of(found.element().dispatch)));
    class.settle_class(link, found)
}

pub fn number(constant: Constant) -> Option<(Kind, Value)> {
    constant.number().map(|(kind, bits)| (kind, Value::Bits(bits)))
}

/// A number or a string.
pub fn literal(constants: &ConstantPool, index: u16) -> Result<Value> {
    match constants.get(index) {
        Constant::String(text) => {
            Ok(string::intern(string::from_modified_utf8(constants.utf8_bytes(text).unwrap_or_default())?).into())
        }
        other => Ok(number(other).map_or(Value::Bits(0), |(_, value)| value)),
    }
}
