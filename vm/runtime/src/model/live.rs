//! References to what is freed when a class is unloaded: a class, a method, a field, a loader or a module.
//!
//! | A class that is | is held as |
//! |---|---|
//! | being defined | a [`Nascent`](super::class::Nascent), by one thread |
//! | live | a `Live<Class>`, within a [scope](super::scope) |
//! | permanent | a `Live<Class>` too, or a `&'static Class` from [`Live::permanent`] |
//! | dead | nothing: the tables that outlast a scope forget it in the pause that finds it dead |
//!
//! Each such table says how it does that, where it declares itself `Send` or `Sync`.

use std::fmt;
use std::ops::Deref;
use std::ptr::NonNull;

/// A reference to something that the current scope keeps alive: through a handle, a frame, or another class. Like a
/// handle, it can't leave the scope, go to another thread or be put in a static.
pub struct Live<T: ?Sized>(NonNull<T>);

// SAFETY: a borrowed one can't outlive the frame that owns it. It is deliberately not `Send`.
unsafe impl<T: ?Sized + Sync> Sync for Live<T> {}

impl<T: ?Sized> Live<T> {
    /// # Safety
    /// The value is not freed before the current scope ends, or before whatever stores the result is.
    #[inline(always)]
    pub unsafe fn new(value: &T) -> Live<T> {
        Live(NonNull::from(value))
    }

    /// A part of the value, or something that it keeps alive.
    #[inline(always)]
    pub fn part<Part: ?Sized>(self, select: impl FnOnce(&T) -> &Part) -> Live<Part> {
        Live(NonNull::from(select(&self)))
    }

    /// Identifies the value while it lives.
    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.addr().get()
    }
}

impl<T: ?Sized> From<&'static T> for Live<T> {
    #[inline(always)]
    fn from(permanent: &'static T) -> Live<T> {
        Live(NonNull::from(permanent))
    }
}

impl<T: ?Sized> Deref for Live<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: see `new`.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> Clone for Live<T> {
    fn clone(&self) -> Live<T> {
        *self
    }
}

impl<T: ?Sized> Copy for Live<T> {}

/// By identity.
impl<T> PartialEq for Live<T> {
    #[inline(always)]
    fn eq(&self, other: &Live<T>) -> bool {
        self.0 == other.0
    }
}

impl<T: fmt::Display> fmt::Display for Live<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T> IntoIterator for Live<[T]> {
    type Item = Live<T>;
    type IntoIter = Elements<T>;

    #[inline]
    fn into_iter(self) -> Elements<T> {
        Elements(self)
    }
}

/// The elements of a slice, each as live as the whole.
pub struct Elements<T>(Live<[T]>);

impl<T> Iterator for Elements<T> {
    type Item = Live<T>;

    #[inline]
    fn next(&mut self) -> Option<Live<T>> {
        let (first, rest) = self.0.split_first()?;
        let (first, rest) = (Live(NonNull::from(first)), Live(NonNull::from(rest)));
        self.0 = rest;
        Some(first)
    }
}
