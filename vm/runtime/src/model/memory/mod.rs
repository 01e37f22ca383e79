//! The VM's use of the heap: allocation, collection, roots and allocation sites.

pub mod collect;
pub mod collector;
pub mod concurrent;
pub mod copy;
pub mod metaspace;
pub mod out_of_memory;
pub mod roots;
pub mod sites;
pub mod sizing;

use rjvm_classfile::descriptor::Kind;
use rjvm_heap::{ObjectRef, Shape, object};

use crate::base::vm::vm;
use crate::model::class::Class;
use crate::model::exception::Result;
use crate::model::guard::{NoCollection, no_collection};
use crate::model::handle::Handle;
use crate::model::known;
use crate::model::live::Live;
use crate::model::scope::scope;
use crate::model::thread::Thread;
use crate::model::value::Value;

/// As on HotSpot.
const MAX_ARRAY_LENGTH: usize = i32::MAX as usize - 2;

fn current_site() -> u32 {
    if sites::are_tracked() { sites::current(Thread::current()) } else { sites::UNKNOWN }
}

fn allocate(site: u32, shape: &'static Shape, size: usize, length: usize) -> Result<Handle> {
    let thread = Thread::current();
    let tlab = &thread.context.tlab;
    thread.assert_unguarded();
    let initialize = |address, guard: &NoCollection| {
        // SAFETY: the memory is fresh from the heap.
        let object = unsafe { ObjectRef::initialize(address, shape, length, guard) };
        object.set_site(site);
        Handle::new(object)
    };
    if let Some(address) = tlab.allocate(size) {
        return Ok(no_collection(|guard| initialize(address, guard)));
    }
    let to_sample = tlab.take_trip();
    let address = collect::allocate_slowly(size)?;
    no_collection(|guard| {
        let object = initialize(address, guard);
        if sites::are_tracked() {
            vm().heap.note_born(object.raw(guard));
            let left = to_sample.unwrap_or_else(sites::next_distance).checked_sub(size);
            tlab.set_trip(left.unwrap_or_else(|| {
                sites::sample(thread, object.raw(guard));
                sites::next_distance()
            }));
        }
        Ok(object)
    })
}

/// What `Object.<init>` does for the classes that need it.
pub fn register(object: Handle) -> Result<()> {
    let dispatch = object.class().dispatch;
    if dispatch.is_always_sampled {
        no_collection(|guard| sites::sample_in_constructor(Thread::current(), object.raw(guard)));
    }
    if dispatch.has_finalizer { known::REGISTER_FINALIZER.call(args![object]).map(drop) } else { Ok(()) }
}

/// Neither initializes the class nor runs a constructor.
pub fn new_instance(class: Live<Class>) -> Result<Handle> {
    let shape = &class.dispatch.shape;
    allocate(current_site(), shape, shape.size as usize, 0)
}

pub fn new_mirror(size: usize) -> Result<Handle> {
    let size = object::align(size);
    allocate(current_site(), &known::CLASS.get().dispatch.shape, size, size)
}

pub fn array_length(requested: i32) -> Result<usize> {
    let Ok(length) = usize::try_from(requested) else { throw!("NegativeArraySizeException", "{requested}") };
    Ok(length)
}

pub fn new_array(array_class: Live<Class>, length: usize) -> Result<Handle> {
    new_array_at(current_site(), array_class, length)
}

fn new_array_at(site: u32, array_class: Live<Class>, length: usize) -> Result<Handle> {
    if length > MAX_ARRAY_LENGTH {
        return Err(out_of_memory::limit_reached("Requested array size exceeds VM limit"));
    }
    let shape = &array_class.dispatch.shape;
    allocate(site, shape, shape.array_size(length), length)
}

pub fn new_array_of(component: Live<Class>, length: usize) -> Result<Handle> {
    new_array(component.array()?, length)
}

pub fn new_bytes(bytes: &[u8]) -> Result<Handle> {
    let array = new_array_of(Class::primitive(Kind::Byte), bytes.len())?;
    array.with_bytes(|elements| elements.copy_from_slice(bytes));
    Ok(array)
}

/// An array with an element made from each item.
pub fn array_of<T: Sync, V: Into<Value>>(
    component: Live<Class>,
    items: &[T],
    mut make: impl FnMut(&T) -> Result<V> + Send,
) -> Result<Handle> {
    let array = new_array_of(component, items.len())?;
    for (index, item) in items.iter().enumerate() {
        scope(|| make(item).map(|element| array.set_element(index, element)))?;
    }
    Ok(array)
}

pub fn class_array(classes: &[Live<Class>]) -> Result<Handle> {
    array_of(known::CLASS.get(), classes, |&class| Ok(class))
}

pub fn new_multi_array(array_class: Live<Class>, lengths: &[i32]) -> Result<Handle> {
    lengths.iter().try_for_each(|&length| array_length(length).map(drop))?;
    new_arrays_at(current_site(), array_class, lengths)
}

fn new_arrays_at(site: u32, array_class: Live<Class>, lengths: &[i32]) -> Result<Handle> {
    let array = new_array_at(site, array_class, lengths[0] as usize)?;
    if let Some(component) = array_class.component.filter(|_| lengths.len() > 1) {
        for index in 0..array.length() {
            scope(|| new_arrays_at(site, component, &lengths[1..]).map(|inner| array.set_element(index, inner)))?;
        }
    }
    Ok(array)
}
