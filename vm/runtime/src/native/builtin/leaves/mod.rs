//! The common case of some hot methods, run with no frame and no safepoint. See [`Leaf`].

mod arguments;
mod arrays;
mod crypto;
mod encodings;
mod limbs;
mod text;

use rjvm_classfile::descriptor::Kind;
use rjvm_heap::object::reference;
use rjvm_heap::{ObjectRef, ShapeKind};
use rjvm_jit::{Leaf, LeafResult, ThreadContext};

use crate::base::machine;
use crate::model::backtrace::Location;
use crate::model::class::{Class, Loader};
use crate::model::guard::NoCollection;
use crate::model::handle::identity_hash;
use crate::model::known;
use crate::model::memory::{self, copy};
use crate::model::thread::{Thread, monitor};
use arguments::{Arguments, class_of, elements_of};
use arrays::{fill, mismatch, position};
use limbs::Product;
use text::recode;

/// The allocation site of a leaf's own method, which is also what its slow path would record.
macro_rules! site {
    ($class:literal, $name:literal) => {{
        static SITE: std::sync::LazyLock<u32> = std::sync::LazyLock::new(|| {
            let mut methods = Loader::boot().loaded($class).expect("a running method's class").methods.into_iter();
            let method = methods.find(|method| method.name == $name).expect("a running method");
            memory::sites::at(Location { method, bci: 0 })
        });
        *SITE
    }};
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

/// The array of a wide string, from part of an array of chars.
fn wide_bytes(arguments: &Arguments) -> Option<u32> {
    let (chars, class) = (arguments.part::<u16>(0, 1, 2)?, Class::primitive(Kind::Byte).existing_array()?);
    let (site, length) = (site!("java/lang/StringUTF16", "newBytesFor"), size_of_val(chars));
    let array = arguments.allocate(site, class, class.dispatch.shape.array_size(length), length)?;
    // SAFETY: it is an array of bytes.
    unsafe { elements_of(array) }.copy_from_slice(chars);
    Some(array.bits())
}

/// Stores a product in the array at `slot`, or in a new one if that is too short.
fn store_product(arguments: &Arguments, product: Product, slot: usize, length: usize) -> Option<u32> {
    let new = || {
        let class = Class::primitive(Kind::Int).existing_array()?;
        let site = site!("java/math/BigInteger", "multiplyToLen");
        arguments.allocate(site, class, class.dispatch.shape.array_size(length), length)
    };
    let array = arguments.object(slot).filter(|array| array.length() >= length).or_else(new)?;
    // SAFETY: it is an array of ints.
    product.store(&mut unsafe { elements_of(array) }[..length]);
    Some(array.bits())
}

/// The modulus is at `slot`. The length, the inverse and the result's array follow it.
fn montgomery(arguments: &Arguments, factors: [usize; 2], slot: usize) -> Option<u32> {
    let (modulus, [first, second]) =
        (arguments.prefix(slot, slot + 1)?, factors.map(|at| arguments.prefix(at, slot + 1)));
    (modulus.len() % 2 == 0 && *modulus.last()? % 2 == 1).then_some(())?;
    let product = Product::of(first?, second?).montgomery_reduced(modulus, arguments.bits(slot + 2));
    store_product(arguments, product, slot + 4, modulus.len())
}

macro_rules! leaves {
    ($class:ident, $name:ident, $descriptor:ident; $($class_name:pat => {
        $($method:pat $(if $($signature:literal)|+)? => |$arguments:pat_param| $body:expr,)*
    })*) => {
        match $class {
            $($class_name => match $name {
                $($method $(if matches!($descriptor, $($signature)|+))? => {
                    extern "C" fn leaf(context: &'static ThreadContext, slots: *const u64, a: u64, b: u64, c: u64, d: u64) -> LeafResult {
                        #[inline(always)]
                        fn run($arguments: &Arguments) -> Option<u64> { Some(u64::from($body)) }
                        // SAFETY: a leaf runs with no frame, so it can reach no safepoint.
                        let guard = unsafe { NoCollection::assumed() };
                        run(&Arguments { guard, context, registers: [a, b, c, d], slots }).into()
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
            "notify" | "notifyAll" => |a| monitor::has_none_to_notify(Thread::current(), a.object(0)?).then_some(0u32)?,
        }
        "java/lang/System" => {
            "identityHashCode" => |a| a.object(0).map_or(0, identity_hash) as u32,
            "arraycopy" => |a| copy::try_array_copy(a.object(0)?, a.int(1), a.object(2)?, a.int(3), a.int(4)).then_some(0u32)?,
            "currentTimeMillis" => |_| machine::wall_time().as_millis() as u64,
            "nanoTime" => |_| machine::nano_time() as u64,
        }
        "java/lang/Class" => {
            "isInstance" => |a| a.object(1).map_or(Some(false), |object| Some(class_of(object).is_subtype_of(a.class(0)?)))?,
            "isAssignableFrom" => |a| a.class(1)?.is_subtype_of(a.class(0)?),
            "isInterface" => |a| a.class(0)?.is_interface(),
            "isArray" => |a| a.class(0)?.is_array(),
            "isPrimitive" => |a| a.class(0)?.is_primitive(),
            "isHidden" => |a| a.class(0)?.is_hidden,
            "getModifiers" => |a| a.class(0)?.modifiers(),
            "getSuperclass" => |a| a.class(0).map(|class| class.superclass.filter(|_| !class.is_interface()).and_then(|superclass| superclass.raw_mirror(a.guard)).map_or(0, ObjectRef::bits))?,
        }
        "jdk/internal/reflect/Reflection" => {
            "getClassAccessFlags" => |a| a.class(0)?.access,
        }
        "java/util/Base64$Encoder" => {
            "encodeBlock" => |a| encodings::encode_base64(a)?,
        }
        "java/util/Base64$Decoder" => {
            "decodeBlock" => |a| encodings::decode_base64(a)?,
        }
        "java/util/zip/Adler32" => {
            "updateBytes" => |a| encodings::adler32(a.bits(0), a.part(1, 2, 3)?),
            "updateByteBuffer" => |a| encodings::of_buffer(a, a.index(4)?, encodings::adler32)?,
        }
        "java/lang/Thread" => {
            "currentCarrierThread" => |a| a.context.thread_object().object(a.guard)?.bits(),
            "scopedValueCache" => |a| a.context.scoped_values().object(a.guard).map_or(0, ObjectRef::bits),
            "setScopedValueCache" => |a| {
                a.context.scoped_values().set(a.object(0));
                0u32
            },
            "ensureMaterializedForStackWalk" => |_| 0u32,
        }
        "java/security/AccessController" => {
            "ensureMaterializedForStackWalk" => |_| 0u32,
        }
        "java/lang/VirtualThread" => {
            "notifyJvmtiMount" | "notifyJvmtiUnmount" | "notifyJvmtiDisableSuspend" | "notifyJvmtiHideFrames" => |_| 0u32,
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
                let class = a.class(1).filter(|class| class.is_ready_for_instances())?;
                a.allocate(site!("jdk/internal/misc/Unsafe", "allocateInstance"), class, class.dispatch.shape.size as usize, 0)?.bits()
            },
            "copyMemory0" => |a| {
                // SAFETY: the program vouches for the addresses.
                unsafe { a.access([1, 4], || a.address(4).copy_from(a.address(1), a.bits(7) as usize)) };
                0u32
            },
            "setMemory0" => |a| {
                // SAFETY: as above.
                unsafe { a.access([1], || a.address(1).write_bytes(a.int(6) as u8, a.bits(4) as usize)) };
                0u32
            },
        }
        "java/lang/ref/Reference" | "java/lang/ref/PhantomReference" => {
            // SAFETY: the receiver is a reference.
            "refersTo0" => |a| unsafe { a.object(0)?.reference(reference::REFERENT) } == a.object(1),
            "clear0" => |a| {
                // SAFETY: as above. Null needs no barrier.
                unsafe { a.object(0)?.slot(reference::REFERENT) }.set(None);
                0u32
            },
        }
        "java/lang/Math" => {
            "sin" => |a| moderate_angle(a.double(0))?.sin().to_bits(),
            "cos" => |a| moderate_angle(a.double(0))?.cos().to_bits(),
            "tan" => |a| moderate_angle(a.double(0))?.tan().to_bits(),
            "exp" => |a| a.double(0).exp().to_bits(),
            "log" => |a| a.double(0).ln().to_bits(),
            // Java and C disagree on 1 to a power that is not finite.
            "pow" => |a| a.double(2).is_finite().then(|| power(a.double(0), a.double(2)))?.to_bits(),
            "floor" => |a| a.double(0).floor().to_bits(),
            "ceil" => |a| a.double(0).ceil().to_bits(),
            "fma" if "(DDD)D" => |a| a.double(0).mul_add(a.double(2), a.double(4)).to_bits(),
        }
        "java/lang/StringLatin1" => {
            "equals" => |a| a.bytes(0)? == a.bytes(1)?,
            "compareTo" if "([B[B)I" => |a| text::compare(a.bytes(0)?, a.bytes(1)?),
            "indexOfChar" => |a| {
                let (start, wanted) = (a.index(2)?, u8::try_from(a.int(1)).ok());
                let rest = a.prefix::<u8>(0, 3)?.get(start..)?;
                position(wanted.and_then(|wanted| memchr::memchr(wanted, rest)), start)
            },
            "indexOf" if "([BI[BII)I" => |a| {
                let (start, wanted) = (a.index(4)?, a.prefix(2, 3).filter(|wanted| !wanted.is_empty())?);
                position(memchr::memmem::find(a.prefix(0, 1)?.get(start..).unwrap_or_default(), wanted), start)
            },
            "compareToUTF16" if "([B[B)I" => |a| text::compare_widths(a.bytes(0)?, a.elements(1)?),
            "hashCode" => |a| arrays::hash(0, a.bytes(0)?),
            "inflate" if "([BI[CII)V" | "([BI[BII)V" => |a| recode::<u8, u16>(a, u16::MAX, |unit| unit)?,
        }
        "java/lang/StringUTF16" => {
            "compareTo" if "([B[B)I" => |a| text::compare::<u16>(a.elements(0)?, a.elements(1)?),
            "indexOfChar" => |a| position(text::find_in_wide(a.prefix(0, 3)?.get(a.index(2)?..)?, &[u16::try_from(a.int(1)).ok()?]), a.index(2)?),
            "indexOf" if "([B[B)I" => |a| text::index_in_all_wide::<u16>(a)?,
            "indexOf" if "([BI[BII)I" => |a| text::index_in_wide::<u16>(a)?,
            "indexOfLatin1" if "([B[B)I" => |a| text::index_in_all_wide::<u8>(a)?,
            "indexOfLatin1" if "([BI[BII)I" => |a| text::index_in_wide::<u8>(a)?,
            "toBytes" if "([CII)[B" => |a| wide_bytes(a)?,
            "getChars" if "([BII[CI)V" => |a| {
                let chars = a.prefix::<u16>(0, 2)?.get(a.index(1)?..)?;
                a.elements(3)?.get_mut(a.index(4)?..)?.get_mut(..chars.len())?.copy_from_slice(chars);
                0u32
            },
            "compress" if "([CI[BII)I" | "([BI[BII)I" => |a| recode::<u16, u8>(a, 0xff, |unit| unit as u8)?,
        }
        "java/util/Arrays" => {
            "fill" if "([ZZ)V" | "([BB)V" | "([CC)V" | "([SS)V" | "([II)V" | "([JJ)V" | "([DD)V" => |a| fill(a, false)?,
            "fill" if "([ZIIZ)V" | "([BIIB)V" | "([CIIC)V" | "([SIIS)V" | "([IIII)V" | "([JIIJ)V" | "([DIID)V" => |a| fill(a, true)?,
        }
        "java/util/DualPivotQuicksort" => {
            "sort" if "(Ljava/util/DualPivotQuicksort$Sorter;[IIII)V" => |a| arrays::sort(a, i32::cmp)?,
            "sort" if "(Ljava/util/DualPivotQuicksort$Sorter;[JIII)V" => |a| arrays::sort(a, i64::cmp)?,
            "sort" if "(Ljava/util/DualPivotQuicksort$Sorter;[FIII)V" => |a| arrays::sort(a, f32::total_cmp)?,
            "sort" if "(Ljava/util/DualPivotQuicksort$Sorter;[DIII)V" => |a| arrays::sort(a, f64::total_cmp)?,
        }
        "java/util/zip/CRC32" => {
            "update" if "(II)I" => |a| encodings::crc32(a.bits(0), &[a.int(1) as u8]),
            "updateBytes0" => |a| encodings::crc32(a.bits(0), a.part(1, 2, 3)?),
            "updateByteBuffer0" => |a| encodings::of_buffer(a, a.index(4)?, encodings::crc32)?,
        }
        "java/util/zip/CRC32C" => {
            "updateBytes" => |a| encodings::crc32c(a.bits(0), a.prefix(1, 3)?.get(a.index(2)?..)?),
            "updateDirectByteBuffer" => |a| encodings::of_buffer(a, a.index(4)?.checked_sub(a.index(3)?)?, encodings::crc32c)?,
        }
        "sun/security/provider/MD5" => {
            "implCompress0" => |a| crypto::digest(a, &known::MD5_STATE, md5::block_api::compress)?,
        }
        "sun/security/provider/SHA" => {
            "implCompress0" => |a| crypto::digest(a, &known::SHA1_STATE, sha1::block_api::compress)?,
        }
        "sun/security/provider/SHA2" => {
            "implCompress0" => |a| crypto::digest(a, &known::SHA256_STATE, sha2::block_api::compress256)?,
        }
        "sun/security/provider/SHA5" => {
            "implCompress0" => |a| crypto::digest(a, &known::SHA512_STATE, sha2::block_api::compress512)?,
        }
        "com/sun/crypto/provider/AESCrypt" => {
            "implEncryptBlock" => |a| crypto::aes_block::<false>(a)?,
            "implDecryptBlock" => |a| crypto::aes_block::<true>(a)?,
        }
        "com/sun/crypto/provider/CounterMode" => {
            "implCrypt" => |a| crypto::aes_counter(a)?,
        }
        "com/sun/crypto/provider/CipherBlockChaining" => {
            "implEncrypt" => |a| crypto::aes_chaining::<false>(a)?,
            "implDecrypt" => |a| crypto::aes_chaining::<true>(a)?,
        }
        "com/sun/crypto/provider/ElectronicCodeBook" => {
            "implECBEncrypt" => |a| crypto::aes_blocks::<false>(a)?,
            "implECBDecrypt" => |a| crypto::aes_blocks::<true>(a)?,
        }
        "com/sun/crypto/provider/ChaCha20Cipher" => {
            "implChaCha20Block" => |a| crypto::chacha20_stream(a)?,
        }
        "com/sun/crypto/provider/GHASH" => {
            "processBlocks" if "([BII[J[J)V" => |a| crypto::ghash(a)?,
        }
        "java/math/BigInteger" => {
            "implMultiplyToLen" => |a| store_product(a, Product::of(a.prefix(0, 1)?, a.prefix(2, 3)?), 4, a.index(1)? + a.index(3)?)?,
            "implSquareToLen" => |a| store_product(a, Product::of(a.prefix(0, 1)?, a.prefix(0, 1)?), 2, a.index(3)?)?,
            "implMontgomeryMultiply" => |a| montgomery(a, [0, 1], 2)?,
            "implMontgomerySquare" => |a| montgomery(a, [0, 0], 1)?,
        }
        "java/lang/StringCoding" => {
            "hasNegatives" => |a| !a.part::<u8>(0, 1, 2)?.is_ascii(),
            "countPositives" => |a| a.part::<u8>(0, 1, 2).map(|bytes| if bytes.is_ascii() { bytes.len() } else { bytes.iter().take_while(|byte| byte.is_ascii()).count() })? as u32,
            "implEncodeAsciiArray" => |a| recode::<u16, u8>(a, 0x7f, |unit| unit as u8)?,
        }
        "sun/nio/cs/ISO_8859_1$Encoder" => {
            "implEncodeISOArray" => |a| recode::<u16, u8>(a, 0xff, |unit| unit as u8)?,
        }
        "jdk/internal/util/ArraysSupport" => {
            "vectorizedMismatch" => |a| mismatch(a),
            "vectorizedHashCode" => |a| arrays::hash_range(a)?,
        }
    }
}

/// Squares and square roots are exact, as on HotSpot. The C library's may be off in the last bit.
fn power(base: f64, exponent: f64) -> f64 {
    match exponent {
        2.0 => base * base,
        0.5 if base > 0.0 => base.sqrt(),
        _ => base.powf(exponent),
    }
}

/// The C library reduces larger angles with too few digits to stay within the one ulp that Java allows.
fn moderate_angle(angle: f64) -> Option<f64> {
    const LIMIT: f64 = 1e8;
    (angle.abs() < LIMIT).then_some(angle)
}
