//! Proves the Java calling convention with Cranelift: baseline code calls Cranelift code, which calls
//! baseline code again, while a mock runtime collects, throws and deoptimizes.
//!
//! ```java
//! static int outer(int[] cell, int mode, int a, int b, int c)  { return middle(cell, mode, a, b, c) + cell[0]; }
//! static int middle(int[] cell, int mode, int a, int b, int c) { return inner(cell, mode) + cell[0] + c; }
//! static int inner(int[] cell, int mode) { if (mode == THROW) throw cell; return new int[100].length; }
//! ```

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedMachExceptionHandler, isa};
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op::*;
use rjvm_classfile::{Code, ConstantPool, access};
use rjvm_heap::metadata::PERMANENT;
use rjvm_heap::{Collection, Config, Heap, Host, NoCollection, ObjectRef, Observer, Shape, ShapeKind, Slot};
use rjvm_jit::frame::{Anchor, Resume};
use rjvm_jit::*;

const PLAIN: u64 = 0;
const THROW: u64 = 1;
const DEOPTIMIZE: u64 = 2;
/// In `middle`, the instruction after the call.
const AFTER_CALL: usize = 5;

/// `middle`, optimized. `ss0` is its deoptimization state: the five locals, and the call's result.
/// `ss1` makes the frame as large as the interpreter's.
const MIDDLE: &str = "
function %middle(i64, i64, i64, i64, i64, i64) -> i64 winch {
    ss0 = explicit_slot 48
    ss1 = explicit_slot 128
    sig0 = (i64, i64, i64, i64, i64, i64) -> i64 winch
    sig1 = () winch
block0(v0: i64, v1: i64, v2: i64, v3: i64, v4: i64, v5: i64):
    v6 = load.i64 v1-32
    v7 = stack_addr.i64 ss0
    store v2, v7
    v8 = iconst.i64 $INNER
    v9 = load.i64 v8
    try_call_indirect v9(v8, v1, v2, v3, v3, v3), sig0, block1(ret0), [default: block3], stack_map=[i32 @ ss0+0]
block1(v10: i64):
    v11 = iconst.i64 2
    v12 = icmp eq v3, v11
    brif v12, block4, block2
block2:
    v13 = stack_addr.i64 ss0
    v14 = uload32.i64 v13
    v15 = iconst.i64 $SHIFT
    v16 = ishl v14, v15
    v17 = uload32.i64 v16+16
    v18 = iadd v10, v17
    v19 = iadd v18, v6
    return v19
block3:
    v20 = iconst.i64 5000
    return v20
block4:
    v21 = stack_addr.i64 ss0
    store v3, v21+8
    store v4, v21+16
    store v5, v21+24
    store v6, v21+32
    store v10, v21+40
    v22 = iconst.i64 $DEOPTIMIZE
    call_indirect sig1, v22(), stack_map=[i32 @ ss0+0]
    trap user1
}";

/// What Cranelift says of a call: the frame's size, where `ss0` is, and the handler.
struct CallSite {
    frame_size: usize,
    state: usize,
    handler: Option<usize>,
}

struct Mock {
    heap: Heap,
    engine: Engine,
    middle: &'static MethodCode,
    /// By return address.
    optimized: HashMap<usize, CallSite>,
}

static MOCK: OnceLock<Mock> = OnceLock::new();
static MOVES: AtomicUsize = AtomicUsize::new(0);
static DEOPTIMIZED: AtomicBool = AtomicBool::new(false);

impl CallSite {
    fn state(&self, anchor: Anchor) -> usize {
        anchor.fp - self.frame_size + self.state
    }
}

struct Stack(&'static ThreadContext);

impl Host for Stack {
    fn strong_roots(&mut self, _: rjvm_heap::Extent, visit: &mut dyn FnMut(Slot)) {
        let mock = MOCK.get().unwrap();
        let mut visit = |slot: Slot| {
            let before = slot.object(no_collection());
            visit(slot);
            MOVES.fetch_add(usize::from(slot.object(no_collection()) != before), Relaxed);
        };
        for anchor in mock.engine.anchors(self.0) {
            match mock.optimized.get(&anchor.pc) {
                Some(site) => visit(unsafe { Slot::at(site.state(anchor)) }),
                None => mock.engine.frame(anchor).for_each_reference(|_, slot| visit(slot)),
            }
        }
    }

    fn weak_roots(&mut self, _: rjvm_heap::Extent, _: &mut dyn FnMut(Slot)) {}

    fn soft_clock(&self) -> i64 {
        0
    }
}

impl Observer for Stack {}

impl Mock {
    fn new_ints(&self, class: &'static Dispatch, length: usize) -> ObjectRef<'static> {
        let address = self.heap.allocate(&Default::default(), class.shape.array_size(length)).unwrap();
        unsafe { ObjectRef::initialize(address, &class.shape, length, no_collection()) }
    }
}

impl Runtime for Mock {
    extern "C" fn slow_path(context: &'static ThreadContext, path: SlowPath, first: u64, second: u64) -> u64 {
        let mock = MOCK.get().unwrap();
        match path {
            SlowPath::Poll => context.acknowledge_poll(),
            SlowPath::NewArray => {
                unsafe { mock.heap.collect(Collection::Young, &mut Stack(context), &mut Stack(context)) };
                // The new array lands where `cell` was, so a stale reference reads a zero.
                return mock.new_ints(unsafe { &*(first as *const Dispatch) }, second as usize).bits().into();
            }
            SlowPath::Throw => context.exception().set(unsafe { ObjectRef::from_bits(first as u32, no_collection()) }),
            SlowPath::Unwind => {
                let catching =
                    mock.engine.anchors(context).find_map(|anchor| Some((anchor, mock.optimized.get(&anchor.pc)?)));
                let (anchor, site) = catching.unwrap();
                context.exception().set(None);
                context.resume_at(Resume {
                    pc: site.handler.unwrap(),
                    fp: anchor.fp,
                    sp: anchor.fp - site.frame_size,
                    ..Resume::default()
                });
            }
            SlowPath::Hot => {
                let (anchor, site) = (context.anchor(), &mock.optimized[&context.anchor().pc]);
                let state = unsafe { *(site.state(anchor) as *const [u64; 6]) };
                let frame = unsafe { mock.engine.replace_frame(anchor, mock.middle) };
                assert!(frame.stack_pointer() >= anchor.fp - site.frame_size);
                state.into_iter().enumerate().for_each(|(index, bits)| frame.set_slot(index, bits));
                context.resume_at(mock.engine.resume_interpreted(frame, AFTER_CALL, 1));
                DEOPTIMIZED.store(true, Relaxed);
                return 1;
            }
            other => panic!("unexpected {other:?}"),
        }
        0
    }

    fn is_subtype(_: &'static Dispatch, _: &'static Dispatch) -> bool {
        unreachable!()
    }

    fn select(_: &'static Dispatch, _: &'static MethodCode) -> &'static MethodCode {
        unreachable!()
    }
}

/// A baseline-compiled static method, whose constant 1 is `callee`.
fn method(
    engine: &Engine,
    holder: &'static Dispatch,
    descriptor: &'static str,
    bytes: &'static [u8],
    callee: Option<&'static MethodCode>,
) -> &'static MethodCode {
    // A method, its name and type, and its descriptor.
    let text = callee.map_or("", |callee| callee.descriptor).as_bytes();
    let pool = [&[10, 0, 0, 0, 2, 12, 0, 3, 0, 3, 1, 0, text.len() as u8], text].concat();
    let constants = ConstantPool::new(pool.leak(), [None, Some(0), Some(5), Some(10)].into_iter());
    let links = Link::table(constants.count(), &PERMANENT);
    callee.into_iter().for_each(|callee| links[1].set_call(INVOKESTATIC, callee.descriptor, CallKind::Direct, callee));
    links[1].publish(INVOKESTATIC);
    let code = Code { max_stack: 5, max_locals: 5, bytes, handlers: Vec::new(), attributes: Default::default() };
    let source = MethodSource { code: Box::leak(code.into()), constants: Box::leak(constants.into()), links };
    let mut method = MethodCode::new(holder, access::STATIC, descriptor, Some(source), None);
    engine.prepare(&mut method, Body::Ordinary);
    let method = PERMANENT.keep(method);
    engine.compile(method).unwrap();
    method
}

fn optimize(engine: &Engine, middle: &MethodCode, inner: &MethodCode) -> HashMap<usize, CallSite> {
    let mut flags = settings::builder();
    ["enable_pinned_reg", "preserve_frame_pointers"].into_iter().for_each(|flag| flags.enable(flag).unwrap());
    flags.set("opt_level", "speed").unwrap();
    let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu").unwrap().finish(settings::Flags::new(flags)).unwrap();
    let text = MIDDLE
        .replace("$SHIFT", &rjvm_heap::object::shift().to_string())
        .replace("$INNER", &(std::ptr::from_ref(inner) as usize).to_string())
        .replace("$DEOPTIMIZE", &engine.slow_path_stub(SlowPath::Hot).to_string());
    let mut context = Context::for_function(cranelift_reader::parse_functions(&text).unwrap().remove(0));
    let buffer = &context.compile(&*isa, &mut Default::default()).unwrap().buffer;

    let start = PERMANENT.allocate_code(buffer.data().len(), 16).unwrap();
    unsafe { std::ptr::copy_nonoverlapping(buffer.data().as_ptr(), start as *mut u8, buffer.data().len()) };
    engine.install(middle, start);
    let sites = buffer.call_sites().map(|call| {
        let (_, frame_size, map) = buffer.user_stack_maps().iter().find(|map| map.0 == call.ret_addr).unwrap();
        let handler = call.exception_handlers.iter().find_map(|handler| match handler {
            FinalizedMachExceptionHandler::Default(offset) => Some(start + *offset as usize),
            _ => None,
        });
        let site =
            CallSite { frame_size: *frame_size as usize, state: map.entries().next().unwrap().1 as usize, handler };
        (start + call.ret_addr as usize, site)
    });
    sites.collect()
}

#[test]
fn baseline_and_cranelift_code_call_collect_throw_and_deoptimize() {
    let config = Config { initial_size: 4 << 20, max_size: 4 << 20, verify: true, ..Config::default() };
    let (heap, engine) = (
        Heap::new(config).unwrap(),
        Engine::new::<Mock>(Tiers { baseline: Some(u16::MAX.into()), ..Tiers::default() }),
    );
    let ints = Dispatch::new(Shape::new(ShapeKind::PrimitiveArray, 4, &[]), Supertype::Array, None, &[], 0, |_| {});
    engine.set_array_class(Kind::Int, ints);

    let inner = &[
        ILOAD_1,
        ICONST_1,
        IF_ICMPNE,
        0,
        5,
        ALOAD_0,
        ATHROW,
        BIPUSH,
        100,
        NEWARRAY,
        Kind::Int as u8,
        ARRAYLENGTH,
        IRETURN,
    ];
    let middle = &[ALOAD_0, ILOAD_1, INVOKESTATIC, 0, 1, ALOAD_0, ICONST_0, IALOAD, IADD, ILOAD, 4, IADD, IRETURN];
    let outer =
        &[ALOAD_0, ILOAD_1, ILOAD_2, ILOAD_3, ILOAD, 4, INVOKESTATIC, 0, 1, ALOAD_0, ICONST_0, IALOAD, IADD, IRETURN];
    let inner = method(&engine, ints, "([II)I", inner, None);
    let middle = method(&engine, ints, "([IIIII)I", middle, Some(inner));
    let outer = method(&engine, ints, "([IIIII)I", outer, Some(middle));
    let optimized = optimize(&engine, middle, inner);
    let mock = MOCK.get_or_init(|| Mock { heap, engine, middle, optimized });

    let context: &ThreadContext = Box::leak(Box::default());
    for (mode, expected, moves) in
        [(PLAIN, 100 + 7 + 30 + 7, 3), (THROW, 5000 + 7, 0), (DEOPTIMIZE, 100 + 7 + 30 + 7, 3)]
    {
        let cell = mock.new_ints(ints, 1);
        unsafe { *((cell.address() + 16) as *mut i32) = 7 };
        let reversed = [0, 0, 0, 0, 30, 20, 10, mode, cell.bits().into()];
        assert_eq!(unsafe { mock.engine.call(context, outer, &reversed) }, expected, "mode {mode}");
        assert_eq!(MOVES.swap(0, Relaxed), moves, "each of the three frames has its reference updated");
        assert_eq!(DEOPTIMIZED.load(Relaxed), mode == DEOPTIMIZE);
    }
}

/// The mock uses no reference after it has collected.
fn no_collection() -> &'static NoCollection {
    unsafe { NoCollection::assumed() }
}
