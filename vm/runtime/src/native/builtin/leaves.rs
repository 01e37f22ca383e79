//! The common case of some hot methods, run with no frame and no safepoint. See [`Leaf`].

use rjvm_heap::object::{ELEMENTS_OFFSET, reference};
use rjvm_heap::{ObjectRef, ShapeKind};
use rjvm_jit::{Dispatch, Leaf, LeafResult, ThreadContext};

use crate::handle::identity_hash;
use crate::memory::copy;
use crate::prelude::*;

struct Arguments {
    context: &'static ThreadContext,
    registers: [u64; 4],
    slots: *const u64,
}

impl Arguments {
    #[inline(always)]
    fn bits(&self, slot: usize) -> u64 {
        // SAFETY: each leaf asks only for its method's slots.
        self.registers.get(slot).copied().unwrap_or_else(|| unsafe { *self.slots.sub(slot) })
    }

    fn int(&self, slot: usize) -> i32 {
        self.bits(slot) as i32
    }

    fn double(&self, slot: usize) -> f64 {
        f64::from_bits(self.bits(slot))
    }

    #[inline(always)]
    fn object(&self, slot: usize) -> Option<ObjectRef> {
        // SAFETY: each leaf asks only for its method's references, and reaches no safepoint.
        unsafe { ObjectRef::from_bits(self.bits(slot) as u32) }
    }

    fn class(&self, slot: usize) -> Option<&'static Class> {
        self.object(slot).map(Class::of_mirror)
    }

    fn bytes(&self, slot: usize) -> Option<&[u8]> {
        // SAFETY: each leaf asks only for its method's byte arrays.
        self.object(slot).map(|array| unsafe {
            std::slice::from_raw_parts((array.address() + ELEMENTS_OFFSET) as *const u8, array.length())
        })
    }

    /// The memory at an object and an offset, as `Unsafe` names it.
    fn memory(&self, slot: usize, size: usize) -> &[u8] {
        let address = self.object(slot).map_or(0, ObjectRef::address) + self.bits(slot + 1) as usize;
        // SAFETY: the class library has checked the range.
        unsafe { std::slice::from_raw_parts(address as *const u8, size) }
    }

    /// A new object, if the thread's buffer has room.
    fn allocate(&self, site: u32, class: &'static Class, size: usize, length: usize) -> Option<ObjectRef> {
        // SAFETY: the memory is fresh from the heap.
        let object = unsafe { ObjectRef::initialize(self.context.tlab.allocate(size)?, &class.dispatch.shape, length) };
        object.set_site(site);
        Some(object)
    }
}

/// The allocation site of a leaf's own method, which is also what its slow path would record.
macro_rules! site {
    ($class:literal, $name:literal) => {{
        static SITE: std::sync::LazyLock<u32> = std::sync::LazyLock::new(|| {
            let mut methods = Loader::boot().loaded($class).expect("a running method's class").methods.iter();
            let method = methods.find(|method| method.name == $name).expect("a running method");
            memory::sites::at(crate::execute::backtrace::Location { method, bci: 0 })
        });
        *SITE
    }};
}

fn class_of(object: ObjectRef) -> &'static Class {
    Class::of(Dispatch::of(object))
}

fn mirror(class: &'static Class) -> u32 {
    class.dispatch.shape.mirror.slot().get().map_or(0, ObjectRef::bits)
}

fn clone(arguments: &Arguments) -> Option<u32> {
    let original = arguments.object(0)?;
    let class = class_of(original);
    let is_plain = !matches!(class.dispatch.shape.kind, ShapeKind::Reference(_)) && !class.dispatch.needs_finalizer;
    (is_plain && class.is_subtype_of(known::CLONEABLE.get())).then_some(())?;
    let clone = arguments.allocate(site!("java/lang/Object", "clone"), class, original.size(), 0)?;
    copy::copy_contents(original, clone);
    Some(clone.bits())
}

/// The index of the first element that differs, or -1: the whole range has been compared.
fn mismatch(arguments: &Arguments) -> u32 {
    let shift = arguments.int(7);
    let size = (arguments.int(6) as usize) << shift;
    if size == 0 {
        return u32::MAX;
    }
    let (first, second) = (arguments.memory(0, size), arguments.memory(3, size));
    let equal =
        32 * first.as_chunks::<32>().0.iter().zip(second.as_chunks::<32>().0).take_while(|(a, b)| a == b).count();
    (equal..size).find(|&at| first[at] != second[at]).map_or(u32::MAX, |at| (at >> shift) as u32)
}

macro_rules! leaves {
    ($class:ident, $name:ident, $descriptor:ident; $($class_name:pat => {
        $($method:pat $(if $signature:literal)? => |$arguments:pat_param| $body:expr,)*
    })*) => {
        match $class {
            $($class_name => match $name {
                $($method $(if $descriptor == $signature)? => {
                    extern "C" fn leaf(context: &'static ThreadContext, slots: *const u64, a: u64, b: u64, c: u64, d: u64) -> LeafResult {
                        #[inline(always)]
                        fn run($arguments: &Arguments) -> Option<u64> { Some(u64::from($body)) }
                        run(&Arguments { context, registers: [a, b, c, d], slots }).into()
                    }
                    Some(leaf as Leaf)
                })*
                _ => None,
            },)*
            _ => None,
        }
    };
}

pub fn find(class: &str, name: &str, descriptor: &str) -> Option<Leaf> {
    leaves! { class, name, descriptor;
        "java/lang/Object" => {
            "hashCode" => |a| identity_hash(a.object(0)?) as u32,
            "clone" => |a| clone(a)?,
        }
        "java/lang/System" => {
            "identityHashCode" => |a| a.object(0).map_or(0, identity_hash) as u32,
            "arraycopy" => |a| copy::try_array_copy(a.object(0)?, a.int(1), a.object(2)?, a.int(3), a.int(4)).then_some(0u32)?,
            "nanoTime" => |_| crate::machine::nano_time() as u64,
        }
        "java/lang/Class" => {
            "isInstance" => |a| a.object(1).map_or(Some(false), |object| Some(class_of(object).is_subtype_of(a.class(0)?)))?,
            "isAssignableFrom" => |a| a.class(1)?.is_subtype_of(a.class(0)?),
            "isInterface" => |a| a.class(0)?.is_interface(),
            "isArray" => |a| a.class(0)?.is_array(),
            "isPrimitive" => |a| a.class(0)?.is_primitive(),
            "getSuperclass" => |a| a.class(0).map(|class| class.superclass.filter(|_| !class.is_interface()).map_or(0, mirror))?,
        }
        "java/lang/reflect/Array" => {
            "getLength" => |a| a.object(0).filter(|&array| class_of(array).is_array())?.length() as u32,
            "newArray" => |a| {
                let (class, length) = (a.class(0)?.existing_array()?, usize::try_from(a.int(1)).ok()?);
                a.allocate(site!("java/lang/reflect/Array", "newArray"), class, class.dispatch.shape.array_size(length), length)?.bits()
            },
        }
        "jdk/internal/misc/Unsafe" => {
            "allocateInstance" => |a| {
                let is_plain = |class: &&Class| class.access & (access::ABSTRACT | access::INTERFACE) == 0 && class.dispatch.shape.kind == ShapeKind::Instance;
                let class = a.class(1).filter(is_plain).filter(|class| class.is_initialized())?;
                a.allocate(site!("jdk/internal/misc/Unsafe", "allocateInstance"), class, class.dispatch.shape.size as usize, 0)?.bits()
            },
        }
        "java/lang/ref/Reference" | "java/lang/ref/PhantomReference" => {
            // SAFETY: the receiver is a reference.
            "refersTo0" => |a| unsafe { a.object(0)?.slot(reference::REFERENT) }.get() == a.object(1),
        }
        "java/lang/Math" => {
            "sin" => |a| a.double(0).sin().to_bits(),
            "cos" => |a| a.double(0).cos().to_bits(),

            "exp" => |a| a.double(0).exp().to_bits(),
            "log" => |a| a.double(0).ln().to_bits(),
            // Java and C disagree on 1 to a power that is not finite.
            "pow" => |a| a.double(2).is_finite().then(|| a.double(0).powf(a.double(2)))?.to_bits(),
            "floor" => |a| a.double(0).floor().to_bits(),
            "ceil" => |a| a.double(0).ceil().to_bits(),
            "fma" if "(DDD)D" => |a| a.double(0).mul_add(a.double(2), a.double(4)).to_bits(),
        }
        "java/lang/StringLatin1" => {
            "equals" => |a| a.bytes(0)? == a.bytes(1)?,
        }
        "java/lang/StringCoding" => {
            "hasNegatives" => |a| !a.bytes(0)?.get(usize::try_from(a.int(1)).ok()?..)?.get(..usize::try_from(a.int(2)).ok()?)?.is_ascii(),
        }
        "jdk/internal/util/ArraysSupport" => {
            "vectorizedMismatch" => |a| mismatch(a),
        }
    }
}
