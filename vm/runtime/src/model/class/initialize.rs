//! Linking (JVMS 5.4) and initializing (5.5) a class.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::{Condvar, Mutex};
use rjvm_classfile::access;
use rjvm_heap::ClassRoot;

use super::{constraints, verification};
use crate::model::class::{Class, resolution};
use crate::model::exception::{self, Result, Thrown};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::scope::scope;
use crate::model::thread::{Thread, blocking};
use crate::model::{known, string};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Waiting,
    /// By the thread at this address.
    Running(usize),
    Done,
    Failed,
}

#[derive(Default)]
pub struct Initialization {
    is_linked: AtomicBool,
    is_done: AtomicBool,
    state: Mutex<State>,
    finished: Condvar,
    failure: OnceLock<Box<Failure>>,
}

/// What is kept of the exception that ended an initializer. It holds none of that exception's objects but its
/// trace. Noting it takes no Java heap and runs no Java code, since either may be what ran out.
struct Failure {
    message: String,
    backtrace: &'static ClassRoot,
    depth: i32,
    /// The cause of each later `NoClassDefFoundError`, made for the first.
    summary: OnceLock<&'static ClassRoot>,
}

impl Class {
    #[inline]
    pub fn is_initialized(&self) -> bool {
        self.initialization.is_done.load(Acquire) || self.file.is_none()
    }

    /// An `ExceptionInInitializerError` with the message and the trace of what ended the initializer.
    fn summary_of_failure(&self) -> Result<Option<Handle>> {
        let Some(failure) = self.initialization.failure.get() else { return Ok(None) };
        if failure.summary.get().is_none() {
            let message = string::new(&failure.message)?;
            let summary = known::INITIALIZER_ERROR.load()?.construct("(Ljava/lang/String;)V", args![message])?;
            summary.set(&known::THROWABLE_BACKTRACE, Handle::from_slot(failure.backtrace.slot()));
            summary.set(&known::THROWABLE_DEPTH, failure.depth);
            failure.summary.get_or_init(|| self.add_root(Some(summary)));
        }
        Ok(failure.summary.get().and_then(|root| Handle::from_slot(root.slot())))
    }
}

impl Live<Class> {
    pub fn link(self) -> Result<()> {
        if self.initialization.is_linked.load(Acquire) {
            return Ok(());
        }
        scope(|| self.link_slowly())
    }

    fn link_slowly(self) -> Result<()> {
        self.superclass.iter().chain(&self.interfaces).try_for_each(|supertype| supertype.link())?;
        if let Some(file) = self.file.filter(|_| self.loader.needs_verification()) {
            verification::verify(self, file)?;
        }
        if !self.loader.is_boot() {
            constraints::check_overrides(self)?;
        }
        self.initialization.is_linked.store(true, Release);
        Ok(())
    }

    /// Returns at once to the thread that is already initializing the class.
    #[inline]
    pub fn initialize(self) -> Result<()> {
        if self.is_initialized() { Ok(()) } else { scope(|| self.initialize_slowly()) }
    }

    fn initialize_slowly(self) -> Result<()> {
        let (this, mine) = (&self.initialization, State::Running(Thread::current().address()));
        if *this.state.lock() == mine {
            return Ok(());
        }
        self.link()?;
        Thread::current().awaited_class.set(Some(self));
        let found = blocking(|| {
            let mut state = this.state.lock();
            this.finished.wait_while(&mut state, |state| matches!(state, State::Running(_)) && *state != mine);
            let found = *state;
            if found == State::Waiting {
                *state = mine;
            }
            found
        });
        Thread::current().awaited_class.set(None);
        match found {
            State::Waiting => {}
            State::Running(_) | State::Done => return Ok(()),
            State::Failed => {
                // With no room for the cause, the error does without. The next one tries again.
                let cause = self.summary_of_failure().unwrap_or_else(|_| exception::take().and(None));
                let message = format!("Could not initialize class {self}");
                return Err(exception::with_cause(exception::raise("NoClassDefFoundError", Some(&message)), cause));
            }
        }
        self.dispatch.begin_initialization(&Thread::current().context);
        let outcome = self.run_initializers().map_err(|_| self.explain_failure());
        self.dispatch.end_initialization(outcome.is_ok());
        *this.state.lock() = if outcome.is_ok() { State::Done } else { State::Failed };
        this.is_done.store(outcome.is_ok(), Release);
        this.finished.notify_all();
        outcome
    }

    fn run_initializers(self) -> Result<()> {
        for field in self.fields().iter().filter(|field| field.is_static()) {
            if let Some(index) =
                field.member.and_then(|member| member.attributes.index(self.constants(), "ConstantValue"))
            {
                let value = resolution::literal(self.constants(), index)?;
                // SAFETY: the format checks have matched the constant's type with the field's.
                unsafe { field.set(None, value) };
            }
        }
        if !self.is_interface() {
            self.superclass.into_iter().try_for_each(Live::initialize)?;
            let has_default = |interface: &Class| {
                interface.methods.iter().any(|method| !method.has(access::ABSTRACT | access::STATIC))
            };
            self.all_interfaces
                .iter()
                .filter(|interface| !interface.is_initialized() && has_default(interface))
                .try_for_each(|interface| interface.initialize())?;
        }
        self.method("<clinit>", "()V").into_iter().try_for_each(|initializer| initializer.call(args![]).map(drop))
    }

    /// Notes the pending exception, and wraps it unless it is an `Error`.
    fn explain_failure(self) -> Thrown {
        let Some(cause) = exception::pending() else { return Thrown };
        let detail = exception::message_of(cause).map_or(String::new(), |message| format!(": {message}"));
        self.initialization.failure.get_or_init(|| {
            Box::new(Failure {
                message: format!("Exception {}{detail} [in thread \"{}\"]", cause.class(), Thread::current().name()),
                backtrace: self.add_root(cause.get(&known::THROWABLE_BACKTRACE)),
                depth: cause.get(&known::THROWABLE_DEPTH),
                summary: OnceLock::new(),
            })
        });
        if cause.class().extends("java/lang/Error") { Thrown } else { exception::wrap("ExceptionInInitializerError") }
    }
}
