//! What the VM does differently for each release of the class library. Names that differ are in [`known`].

use JavaRelease::*;
use rjvm_classfile::{Dialect, descriptor};

use crate::base::jdk::JavaRelease;
use crate::base::vm::vm;
use crate::model::class::{Class, Method, selection};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::value::Value;
use crate::model::{known, member_name, string};

pub fn since(release: JavaRelease) -> bool {
    vm().jdk.release >= release
}

/// One value for each release.
pub fn pick<T: Copy>(values: [T; 3]) -> T {
    values[JavaRelease::ALL.iter().filter(|&&release| since(release)).count() - 1]
}

pub fn dialect() -> Dialect {
    Dialect { newest: 44 + vm().jdk.release as u16, has_preview: vm().options.enable_preview }
}

pub fn jni_version() -> i32 {
    pick([10, 21, 24]) << 16
}

/// The version of `jmm.h`, whose table has one more function since 21.
pub fn management_version() -> i32 {
    pick([0x2003_0000, 0x2004_0000, 0x2004_0000])
}

pub fn source_launcher() -> String {
    format!("jdk.compiler/com.sun.tools.javac.launcher.{}", pick(["Main", "Main", "SourceLauncher"]))
}

/// The id of the first thread after the main one.
pub fn second_thread_id() -> i64 {
    pick([2, 2, 4])
}

/// Whether a virtual thread leaves its carrier while it holds a monitor or waits for one.
pub fn unmounts_with_monitors() -> bool {
    since(Java25)
}

pub fn dumps_threads_to_files() -> bool {
    since(Java21)
}

/// The nanoseconds in the unit of `JVM_Sleep`.
pub fn sleep_unit() -> u32 {
    pick([1_000_000, 1, 1])
}

/// The fields that the VM adds to a class of the boot loader. They come first in its layout.
pub fn hidden_fields(class: &str) -> &'static [(&'static str, &'static str)] {
    const OBJECT: &str = "Ljava/lang/Object;";
    const OF_CLASS: &[(&str, &str)] = &[
        ("<shape>", "I"),
        ("<size>", "I"),
        ("<static references>", "I"),
        ("<protection domain>", OBJECT),
        ("<signers>", OBJECT),
    ];
    match class {
        "java/lang/Class" => &OF_CLASS[..pick([5, 5, 3])],
        "java/lang/ClassLoader" => &[("<record>", "J"), ("<modules>", OBJECT)],
        "java/lang/Module" => &[("<record>", "J")],
        "java/lang/invoke/CallSite" => &[("<changes>", "I")],
        "java/lang/invoke/MemberName" => &[("<target>", "I"), ("<offset>", "I")],
        "java/lang/invoke/ResolvedMethodName" if since(Java25) => &[("<target>", "I")],
        "jdk/internal/vm/StackChunk" => {
            &[("<pending>", "J"), ("<frames>", OBJECT), ("<locals>", OBJECT), ("<monitor>", OBJECT)]
        }
        _ => &[],
    }
}

/// Sets the fields that only newer releases' `Class` has.
pub fn complete_mirror(class: Live<Class>, mirror: Handle) {
    if since(Java25) {
        mirror.set(&known::CLASS_MODIFIERS, class.modifiers());
        mirror.set(&known::CLASS_IS_PRIMITIVE, class.is_primitive());
        // Java code reads an array's from its own mirror.
        class
            .component
            .into_iter()
            .for_each(|_| mirror.set(&known::CLASS_PROTECTION_DOMAIN, class.protection_domain()));
    }
}

/// The object with a platform thread's status, priority, daemon flag and stack size, once there is one.
pub fn thread_fields(thread: Handle) -> Option<Handle> {
    if since(Java21) { thread.get(&known::THREAD_HOLDER) } else { Some(thread) }
}

pub fn new_main_group(system: Handle) -> Result<Handle> {
    let name = string::new("main")?;
    known::NEW_GROUP.construct(pick([
        &args![None, system, name][..],
        args![system, name, 10, false],
        args![system, name, 10, false],
    ]))
}

/// Since 21 reflection runs on method handles, once their natives' class has been initialized.
pub fn prepare_reflection() -> Result<()> {
    if since(Java21) { known::HANDLE_NATIVES.initialized().map(drop) } else { Ok(()) }
}

/// For a thread that `Thread.start` didn't start.
pub fn add_to_group(group: Option<Handle>, thread: Handle) -> Result<()> {
    if since(Java21) { Ok(()) } else { known::ADD_THREAD.call(args![group, thread]).map(drop) }
}

/// Whether it was stopped before it started.
pub fn is_stillborn(thread: Handle) -> bool {
    !since(Java21) && thread.get(&known::THREAD_STILLBORN)
}

pub fn new_direct_buffer(address: i64, capacity: i64) -> Result<Handle> {
    known::NEW_DIRECT_BUFFER
        .construct(args![address, if since(Java21) { Value::from(capacity) } else { (capacity as i32).into() }])
}

/// The address of a C function in the libraries of a method's loader, or 0.
pub fn find_native(method: Live<Method>, symbol: &str) -> Result<usize> {
    let (class, symbol) = (method.class(), string::new(symbol)?);
    let found = match since(Java25) {
        true => known::FIND_NATIVE.call(args![class.loader.object(), class, symbol, string::new(method.name)?]),
        false => known::FIND_NATIVE.call(args![class.loader.object(), symbol]),
    };
    Ok(found?.bits() as usize)
}

/// What comes first among the arguments of the methods that link a call site or a dynamic constant.
pub fn bootstrap_referrer(class: Live<Class>, index: u16) -> Vec<Value> {
    args![class, i32::from(index)][..pick([2, 1, 1])].to_vec()
}

/// The message of a `NoSuchFieldError`.
pub fn missing_field(class: &Class, name: &str, field_type: &str) -> String {
    let in_full =
        || format!("Class {class} does not have member field '{} {name}'", descriptor::source_name(field_type));
    if since(Java21) { in_full() } else { name.to_owned() }
}

/// The message for a subclass that a sealed class doesn't list, where it has one of its own.
pub fn unlisted_subclass(class: &Class, sealed: &Class) -> Option<String> {
    since(Java25).then(|| {
        format!("Failed listed permitted subclass check: class {class} is not a permitted subclass of {sealed}")
    })
}

/// Says whether the module was found.
pub fn describe_module(name: Handle) -> Result<bool> {
    Ok(known::DESCRIBE_MODULE.call(args![name])?.bits() != 0 || since(Java21))
}

/// Runs the `main` that the launcher has checked. Since 21 it may be an instance method, or have no parameter.
pub fn call_main(class: Live<Class>, arguments: Handle) -> Result<Value> {
    let helper = known::LAUNCHER_HELPER.load()?;
    // SAFETY: the fields are static.
    let read = |name: &str| {
        helper.fields().iter().find(|field| field.name == name).map(|field| unsafe { field.get(None) }.bits())
    };
    let has_arguments = read("noArgMain").or(read("mainType").map(|flags| flags & 2)).unwrap_or(0) == 0;
    let descriptor = if has_arguments { "([Ljava/lang/String;)V" } else { "()V" };
    let Some(main) = selection::find_method(class, "main", descriptor) else { throw!("NoSuchMethodError", "main") };
    let receiver = (!main.is_static()).then(|| class.construct("()V", args![])).transpose()?;
    main.call_virtual(&receiver.into_iter().chain([arguments]).map(Value::from).collect::<Vec<_>>())
}

/// Tells an element of a `StackWalker`'s buffer its method. `is_brief` asks for just the class.
pub fn set_walked_frame(frames: Handle, index: usize, method: Live<Method>, is_brief: bool) -> Result<Option<Handle>> {
    const HIDDEN: i32 = 0x40_0000;
    const KEPT: i32 = !0xff_ffff;
    if is_brief && !since(Java25) {
        frames.set_element(index, method.class());
        return Ok(None);
    }
    let info = frames.element(index).non_null()?;
    if !since(Java25) {
        let member = Value::from(info.get(&known::FRAME_MEMBER)).non_null()?;
        member_name::set_method(member, method, rjvm_jit::CallKind::Direct, method.class());
        return Ok(Some(info));
    }
    let marks = i32::from(method.is_hidden()) * HIDDEN
        + i32::from(method.is_caller_sensitive()) * member_name::CALLER_SENSITIVE;
    info.set(&known::FRAME_FLAGS, info.get(&known::FRAME_FLAGS) & KEPT | marks | i32::from(method.code.access));
    let mut member = method.class().mirror();
    if !is_brief {
        let class = std::mem::replace(&mut member, known::RESOLVED_METHOD.load()?.instantiate()?);
        member.set(&known::RESOLVED_CLASS, class);
        member.set(&known::RESOLVED_TARGET, rjvm_heap::memory::low_address(&*method) as i32);
    }
    info.set(&known::FRAME_MEMBER, member);
    Ok((!is_brief).then_some(info))
}

pub fn walked_method(info: Handle) -> Option<Live<Method>> {
    let member = info.get(&known::FRAME_MEMBER)?;
    let address = member.get(if since(Java25) { &known::RESOLVED_TARGET } else { &known::MEMBER_TARGET });
    // SAFETY: the hidden field holds zero or a method's address.
    unsafe { rjvm_jit::MethodCode::at(address as u32) }.map(Method::of)
}
