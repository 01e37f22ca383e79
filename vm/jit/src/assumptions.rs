//! What compiled code takes for granted with no check, and making it *stale* when that changes.
//!
//! Stale code is never entered again. The frames that are in it [leave](crate::stale_frames) when control comes
//! back to them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{LazyLock, Mutex, MutexGuard};

use foldhash::HashSet;
use rjvm_heap::ClassRoot;
use rjvm_heap::memory::low_address;

use crate::{Engine, MethodCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Assumption {
    /// This version of a method, which was inlined or stood in for, has not been replaced.
    Body(&'static MethodCode),
    /// No class overrides this method. Only calls whose receiver is a parameter of the code assume that. Such an object
    /// is older than any class that is defined while the code runs, so the code's frames need not leave.
    NotOverridden(&'static MethodCode),
}

impl Assumption {
    fn holds(self) -> bool {
        match self {
            Assumption::Body(version) => !version.is_replaced(),
            Assumption::NotOverridden(method) => !method.is_overridden.load(SeqCst),
        }
    }
}

/// The assumptions of one piece of code of either compiler. It is boxed, since [`DEPENDENTS`] has its address.
pub(crate) struct Dependent {
    method: &'static MethodCode,
    assumptions: Box<[Assumption]>,
    /// The [weak constants](crate::loans), which it assumes to be alive.
    pub loans: Box<[&'static ClassRoot]>,
    is_stale: AtomicBool,
}

/// The address of each [`Dependent`] that has assumptions and is not stale. Code is published under this lock, so that
/// no change falls between its last check and its first call. Changes are rare, and so go through the whole set.
static DEPENDENTS: LazyLock<Mutex<HashSet<usize>>> = LazyLock::new(Mutex::default);

fn dependents() -> MutexGuard<'static, HashSet<usize>> {
    DEPENDENTS.lock().expect("a panic ends the process")
}

impl Dependent {
    pub fn new(
        method: &'static MethodCode,
        mut assumptions: Vec<Assumption>,
        loans: &[&'static ClassRoot],
    ) -> Box<Dependent> {
        #[expect(clippy::mutable_key_type, reason = "a method is hashed by its address")]
        let mut seen = HashSet::default();
        assumptions.retain(|&assumption| seen.insert(assumption));
        Box::new(Dependent { method, assumptions: assumptions.into(), loans: loans.into(), is_stale: false.into() })
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale.load(Acquire)
    }

    fn has_broken_loan(&self) -> bool {
        self.loans.iter().any(|root| root.slot().is_empty())
    }

    /// Once a loan is broken, the methods that the assumptions name may be gone.
    pub fn holds(&self) -> bool {
        !self.has_broken_loan() && self.assumptions.iter().all(|assumption| assumption.holds())
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// Runs `install`, unless an assumption was broken while the code was compiled.
    pub fn publish(&self, install: impl FnOnce()) {
        let mut dependents = dependents();
        // A class that overrides a method meanwhile either is seen here, or sees this mark and waits for the lock.
        for assumption in self.assumptions.iter().take_while(|_| !self.has_broken_loan()) {
            if let Assumption::NotOverridden(method) = assumption {
                method.is_assumed_final.store(true, SeqCst);
            }
        }
        if !self.holds() {
            return self.is_stale.store(true, Release);
        }
        if !self.assumptions.is_empty() || !self.loans.is_empty() {
            dependents.insert(self.address());
        }
        install();
    }
}

impl Drop for Dependent {
    fn drop(&mut self) {
        dependents().remove(&self.address());
    }
}

impl Engine {
    /// Makes each second method the current version of the first, which keeps its identity: tables, links and method
    /// handles go on naming that one. Frames of earlier versions run to their end.
    ///
    /// Every other Java thread must be stopped. Each thread must then be told to
    /// [review its frames](crate::ThreadContext::request_review).
    pub fn replace_bodies(&self, changes: &[(&'static MethodCode, &'static MethodCode)]) {
        let mut dependents = dependents();
        for &(method, version) in changes {
            method.current().is_replaced.store(true, Release);
            method.current.store(low_address(version), Release);
            method.entry.store(self.stubs.forward, Release);
        }
        self.invalidate(&mut dependents, |dependent| !dependent.holds());
    }

    /// A class that is being defined overrides this method. No instance of it may be made until this returns.
    pub fn note_override(&self, method: &'static MethodCode) {
        method.is_overridden.store(true, SeqCst);
        if !method.is_assumed_final.load(SeqCst) {
            return;
        }
        for &address in dependents().iter() {
            // SAFETY: a dependent takes itself out of the set when it is dropped.
            let dependent = unsafe { &*(address as *const Dependent) };
            if dependent.assumptions.contains(&Assumption::NotOverridden(method)) {
                self.drop_stale_code(dependent.method);
            }
        }
        method.is_assumed_final.store(false, SeqCst);
    }

    /// Says whether there were any.
    pub(crate) fn invalidate_broken_loans(&self) -> bool {
        self.invalidate(&mut dependents(), |dependent| {
            let is_broken = dependent.has_broken_loan();
            if is_broken {
                dependent.method.progress().note_change();
            }
            is_broken
        })
    }

    /// Says whether any code became stale.
    fn invalidate(&self, dependents: &mut HashSet<usize>, is_broken: impl Fn(&Dependent) -> bool) -> bool {
        let before = dependents.len();
        dependents.retain(|&address| {
            // SAFETY: a dependent takes itself out of the set when it is dropped.
            let dependent = unsafe { &*(address as *const Dependent) };
            let is_broken = is_broken(dependent);
            if is_broken {
                self.make_stale(dependent);
            }
            !is_broken
        });
        dependents.len() < before
    }

    fn make_stale(&self, dependent: &Dependent) {
        dependent.is_stale.store(true, Release);
        self.has_stale_code.store(true, Relaxed);
        self.drop_stale_code(dependent.method);
    }

    /// For testing: treats the code of the running thread's frames as if its assumptions were broken.
    pub fn pretend_frames_are_stale(&self, context: &crate::ThreadContext) {
        let _publishing = dependents();
        for anchor in self.anchors(context) {
            if let Some(dependent) = self.dependent_at(anchor) {
                self.make_stale(dependent);
            }
        }
        context.request_review();
    }

    /// Whether any code has ever become stale.
    pub fn has_stale_code(&self) -> bool {
        self.has_stale_code.load(Relaxed)
    }
}
