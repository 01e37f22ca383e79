//! How this floor reaches those above it without naming them. Start-up connects them once.

use std::sync::OnceLock;

use rjvm_heap::Observer;
use rjvm_jit::Body;

use crate::model::class::{Class, Loader};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::thread::safepoint::World;

/// What the floors above supply.
pub struct UpperFloors {
    /// How a method of the boot loader runs, by its class, name and descriptor.
    pub method_body: fn(&str, &str, &str) -> Body,
    /// The address of JNI's table of functions.
    pub jni_functions: usize,
    /// Drops the queued compilations that would keep a class from being unloaded.
    pub withdraw_compilations: fn(),
    /// Lets agents change a class file.
    pub transform: fn(&ClassFileEvent, Vec<u8>) -> Transformed,
    pub watcher: &'static dyn Watcher,
}

/// A class is about to be defined or redefined.
pub struct ClassFileEvent<'a> {
    pub loader: Live<Loader>,
    pub name: Option<&'a str>,
    pub protection_domain: Option<Handle>,
    pub redefined: Option<Live<Class>>,
    pub is_retransformation: bool,
}

/// A class file that agents have had.
pub struct Transformed {
    pub result: Vec<u8>,
    /// What retransforming starts from, if that is not the result.
    pub base: Option<Vec<u8>>,
}

/// The events that dumps, logs, MXBeans and tools hear of.
pub trait Watcher: Sync {
    /// The threads have stopped for one collection, or for several in a row.
    fn collecting(&self, cause: &'static str) -> Box<dyn Recording>;
    fn cycle_started(&self) -> Box<dyn Recording>;
    /// The heap may be walked in this event and the next two.
    fn before_full_collection(&self, world: &World);
    fn after_full_collection(&self, world: &World);
    /// An `OutOfMemoryError` with this message is about to be thrown.
    fn out_of_memory(&self, world: &World, message: &str);
    /// The process is about to end. Other threads still run.
    fn exiting(&self);
}

#[derive(Clone, Copy)]
pub enum CyclePause {
    InitialMark,
    Remark,
}

/// Hears of the collections of one pause, or of one concurrent cycle, beyond what the heap tells it.
pub trait Recording: Observer {
    /// Runs `work`, which is a pause of a cycle.
    fn pause(&mut self, pause: CyclePause, work: &mut dyn FnMut(&mut dyn Recording));
    /// Runs `work`, which is a phase of a cycle, while the program runs.
    fn concurrently(&self, name: &str, work: &dyn Fn());
    fn cycle_ended(&self);
    /// Whether [`Recording::old_generation_collected`] is worth a pause of its own.
    fn walks_old_generation(&self) -> bool;
    /// After a full collection or a cycle. The heap may be walked.
    fn old_generation_collected(&self, world: &World, is_full: bool);
}

static UPPER_FLOORS: OnceLock<UpperFloors> = OnceLock::new();

pub fn connect(floors: UpperFloors) {
    assert!(UPPER_FLOORS.set(floors).is_ok(), "a process has one VM");
}

pub fn upper_floors() -> &'static UpperFloors {
    UPPER_FLOORS.get().expect("start-up has connected the floors")
}

pub fn watcher() -> &'static dyn Watcher {
    upper_floors().watcher
}
