//! The collector's rules, and the mistakes that they keep from compiling. Each example is a test. A mistake follows
//! the nearest code that is right, and differs from it only in the mistake.
//!
//! # A handle can't outlive its scope
//!
//! A scope reads the handles around it, and returns plain data:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! fn first(array: Handle) {
//!     scope(|| array.element(0).object().map(Handle::length));
//! }
//! ```
//!
//! It can't return a handle:
//!
//! ```compile_fail,E0277
//! # use rjvm_runtime::rules::*;
//! fn first(array: Handle) {
//!     scope(|| array.element(0).object());
//! }
//! ```
//!
//! It can store a root of its own outside:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! fn all(array: Handle) {
//!     let mut found = Vec::new();
//!     scope(|| found.extend(array.objects().map(Global::strong)));
//! }
//! ```
//!
//! It can't store a handle there:
//!
//! ```compile_fail,E0277
//! # use rjvm_runtime::rules::*;
//! fn all(array: Handle) {
//!     let mut found = Vec::new();
//!     scope(|| found.extend(array.objects()));
//! }
//! ```
//!
//! Such a root can be in a static:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! static KEPT: std::sync::Mutex<Option<Global>> = std::sync::Mutex::new(None);
//! ```
//!
//! A handle can't:
//!
//! ```compile_fail,E0277
//! # use rjvm_runtime::rules::*;
//! static KEPT: std::sync::Mutex<Option<Handle>> = std::sync::Mutex::new(None);
//! ```
//!
//! # A raw reference exists only under a guard
//!
//! What is read through one can leave the guard:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! fn size(object: Handle) {
//!     no_collection(|guard| object.raw(guard).size());
//! }
//! ```
//!
//! The reference can't:
//!
//! ```compile_fail
//! # use rjvm_runtime::rules::*;
//! fn size(object: Handle) {
//!     no_collection(|guard| object.raw(guard));
//! }
//! ```
//!
//! A slot is read under a guard:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! fn read(slot: Slot) {
//!     no_collection(|guard| slot.object(guard).is_some());
//! }
//! ```
//!
//! No raw reference can be had without one:
//!
//! ```compile_fail,E0624
//! # use rjvm_runtime::rules::*;
//! fn read(slot: Slot) {
//!     no_collection(|guard| slot.get().is_some());
//! }
//! ```
//!
//! # A class has a life cycle
//!
//! A permanent class can be kept for good:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! static KEPT: std::sync::OnceLock<&'static Class> = std::sync::OnceLock::new();
//! fn keep(class: Live<Class>) {
//!     KEPT.get_or_init(|| class.permanent().unwrap());
//! }
//! ```
//!
//! One that is only live can't:
//!
//! ```compile_fail,E0597
//! # use rjvm_runtime::rules::*;
//! static KEPT: std::sync::OnceLock<&'static Class> = std::sync::OnceLock::new();
//! fn keep(class: Live<Class>) {
//!     KEPT.get_or_init(|| &*class);
//! }
//! ```
//!
//! Its mirror keeps a class alive for another thread:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! fn run_later(method: Live<Method>) {
//!     let kept = Global::strong(method.class().mirror());
//!     std::thread::spawn(move || drop(kept));
//! }
//! ```
//!
//! Its methods are no more lasting than it is:
//!
//! ```compile_fail,E0277
//! # use rjvm_runtime::rules::*;
//! fn run_later(method: Live<Method>) {
//!     let kept = method;
//!     std::thread::spawn(move || drop(kept));
//! }
//! ```
//!
//! A copy of its name can leave a scope:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! fn class_of_first(array: Handle) {
//!     scope(|| array.element(0).object().unwrap().class().to_string());
//! }
//! ```
//!
//! The class can't leave the scope whose handle keeps it alive:
//!
//! ```compile_fail,E0277
//! # use rjvm_runtime::rules::*;
//! fn class_of_first(array: Handle) {
//!     scope(|| array.element(0).object().unwrap().class());
//! }
//! ```
//!
//! A class is finished before it is published:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! fn publish(loader: Live<Loader>, class: Nascent) {
//!     _ = loader.record(class.finish(Lifespan::WhileReachable, None));
//! }
//! ```
//!
//! One that is still being defined can't be:
//!
//! ```compile_fail,E0308
//! # use rjvm_runtime::rules::*;
//! fn publish(loader: Live<Loader>, class: Nascent) {
//!     _ = loader.record(class);
//! }
//! ```
//!
//! A live class has an array class, a mirror and instances:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! fn array_of(class: Live<Class>) {
//!     _ = class.array();
//! }
//! ```
//!
//! One that is still being defined has none:
//!
//! ```compile_fail,E0599
//! # use rjvm_runtime::rules::*;
//! fn array_of(class: Nascent) {
//!     _ = class.array();
//! }
//! ```
//!
//! # The write barrier is written once
//!
//! Stores go through the barrier:
//!
//! ```
//! # use rjvm_runtime::rules::*;
//! fn stored(address: usize) {
//!     rjvm_heap::barrier::stored_at(address);
//! }
//! ```
//!
//! The cards are out of reach:
//!
//! ```compile_fail,E0603
//! # use rjvm_runtime::rules::*;
//! fn stored(address: usize) {
//!     rjvm_heap::cards::is_dirty(address);
//! }
//! ```

pub use rjvm_heap::{Lifespan, Slot};

pub use crate::model::class::{Class, Loader, Method, Nascent};
pub use crate::model::guard::no_collection;
pub use crate::model::handle::{Global, Handle};
pub use crate::model::live::Live;
pub use crate::model::scope::scope;
