//! Methods.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use rjvm_classfile::descriptor::{self, Kind};
use rjvm_classfile::{ClassFile, Member, access};
use rjvm_jit::{Body, Dispatch, Inlining, Link, MethodCode, MethodSource};

use super::annotations::{Mark, Marks};
use crate::base::vm::vm;
use crate::model::class::{Class, Referrer};
use crate::model::known;
use crate::model::live::Live;

/// The access flags that a class file may give a method.
const METHOD_FLAGS: u16 = 0x1dff;

/// A method, or a later version of one that an agent has changed. Only frames and traces name those.
#[repr(C)]
pub struct Method {
    pub code: MethodCode,
    pub name: &'static str,
    /// `None` for a method that the VM made.
    pub member: Option<&'static Member<'static>>,
    /// The class file that has the member.
    pub file: Option<&'static ClassFile<'static>>,
    /// The C function of a native method, once it is found.
    pub native: AtomicUsize,
    /// For a native method that has been called: the slot and the kind of each argument.
    native_arguments: OnceLock<&'static Vec<(u8, Kind)>>,
    /// The class and message of the error that calling this method throws.
    pub failure: Option<Box<(&'static str, String)>>,
    marks: AtomicU8,
}

impl PartialEq for Method {
    fn eq(&self, other: &Method) -> bool {
        std::ptr::eq(self, other)
    }
}

/// As error messages spell it: `void p.C.m(int, java.lang.String)`.
impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Method::spell(&format!("{}.{}", self.class(), self.name), self.code.descriptor))
    }
}

impl Method {
    fn new(mut code: MethodCode, name: &'static str, body: Body) -> Method {
        vm().engine.prepare(&mut code, body);
        let (native, native_arguments, marks) = Default::default();
        Method { code, name, member: None, file: None, native, native_arguments, failure: None, marks }
    }

    /// A method of a class file, whose constants have these links.
    pub(super) fn declared(
        holder: &'static Dispatch,
        file: &'static ClassFile<'static>,
        member: &'static Member<'static>,
        links: &'static [Link],
        vtable_index: Option<usize>,
        body: Body,
    ) -> Method {
        let (name, descriptor) = file.signature_of(member);
        let source = member.code.as_ref().map(|code| MethodSource { code, constants: &file.constants, links });
        let access = if name == "<clinit>" { access::STATIC } else { member.access & METHOD_FLAGS };
        let code = MethodCode::new(holder, access, descriptor, source, vtable_index);
        Method { member: Some(member), file: Some(file), ..Method::new(code, name, body) }
    }

    /// A method that is in no class file.
    pub fn synthesize(holder: &Class, name: &'static str, descriptor: &'static str, access: u16, body: Body) -> Method {
        let access = access | access::NATIVE | access::SYNTHETIC | access::FINAL;
        Method::new(MethodCode::new(holder.dispatch, access, descriptor, None, None), name, body)
    }

    /// A method that ignores its arguments and throws.
    pub fn failing(holder: Live<Class>, error: &'static str, message: String) -> Live<Method> {
        let method = Method::synthesize(&holder, "<error>", "()V", access::STATIC, Body::Ordinary);
        holder.keep(Method { failure: Some(Box::new((error, message))), ..method })
    }

    #[inline]
    pub fn of(code: &'static MethodCode) -> Live<Method> {
        // SAFETY: every `MethodCode` of the VM is the first field of a `Method`.
        unsafe { Live::new(&*(std::ptr::from_ref(code) as usize as *const Method)) }
    }

    pub fn spell(name: &str, method_descriptor: &str) -> String {
        let parameters: Vec<_> = descriptor::parameters(method_descriptor).map(descriptor::source_name).collect();
        format!("{} {name}({})", descriptor::source_name(descriptor::result(method_descriptor)), parameters.join(", "))
    }

    #[inline]
    pub fn class(&self) -> Live<Class> {
        Class::of(self.code.holder)
    }

    /// As [`MethodCode::arguments`], without reading the descriptor again.
    pub fn native_arguments(&self) -> impl Iterator<Item = (usize, Kind)> {
        let list = || self.code.arguments().map(|(slot, kind)| (slot as u8, kind)).collect();
        let arguments = self.native_arguments.get_or_init(|| self.class().metadata().keep(list()));
        arguments.iter().map(|&(slot, kind)| (slot.into(), kind))
    }

    pub fn has(&self, flags: u16) -> bool {
        self.code.access & flags != 0
    }

    pub fn is_static(&self) -> bool {
        self.code.is_static()
    }

    pub fn is_constructor(&self) -> bool {
        self.name == "<init>"
    }

    /// Whether a call can only ever run this very method.
    pub fn is_statically_bound(&self) -> bool {
        let is_final = self.has(access::FINAL) || self.class().access & access::FINAL != 0;
        is_final || self.has(access::PRIVATE | access::STATIC) || self.is_constructor()
    }

    /// Its place among its class's methods.
    pub fn index(&self) -> usize {
        self.class().methods.iter().position(|method| method == self).unwrap_or_default()
    }

    pub fn line_number(&self, bci: usize) -> Option<u16> {
        self.code.source.and_then(|source| source.code.line_number(source.constants, bci))
    }

    /// For resolving the constants of its instructions.
    pub fn referrer(&self) -> Referrer {
        Referrer { class: self.class(), file: self.file, links: self.code.source.map_or(&[], |source| source.links) }
    }

    pub fn source_file(&self) -> Option<&'static str> {
        self.file.and_then(|file| file.constants.utf8(file.source_file))
    }

    fn has_mark(&self, mark: Mark) -> bool {
        if let (0, Some(member)) = (self.marks.load(Relaxed), self.member) {
            self.marks.store(Marks::of(&self.class(), self.referrer().constants(), member).0, Relaxed);
        }
        Marks(self.marks.load(Relaxed)).has(mark)
    }

    pub fn inlining(&self) -> Inlining {
        match (self.has_mark(Mark::DontInline), self.has_mark(Mark::ForceInline)) {
            (true, _) => Inlining::Never,
            (_, true) => Inlining::Always,
            _ => Inlining::ByProfile,
        }
    }

    /// Whether stack traces leave it out.
    #[inline]
    pub fn is_hidden(&self) -> bool {
        self.member.is_none() || self.class().is_hidden || self.has_mark(Mark::Hidden)
    }

    /// Whether it touches the memory of a session of the foreign function API.
    pub fn is_scoped_access(&self) -> bool {
        self.has_mark(Mark::Scoped)
    }

    pub fn is_caller_sensitive(&self) -> bool {
        self.has_mark(Mark::CallerSensitive)
    }

    /// Whether it only passes on a call made by reflection or through a method handle.
    pub fn is_call_plumbing(&self) -> bool {
        let class = self.class();
        (self.name == "invoke" && known::REFLECT_METHOD.is(&class))
            || self.has_mark(Mark::LambdaForm)
            || class.extends(known::METHOD_ACCESSOR)
    }
}

impl Live<Method> {
    /// The version that calls of the method run.
    pub fn current(self) -> Live<Method> {
        Method::of(self.engine_code().current())
    }

    /// For the engine, whose references to metadata have no bound. It keeps them only in frames, and in the code
    /// and tables of classes that keep this one alive.
    #[inline]
    pub fn engine_code(self) -> &'static MethodCode {
        // SAFETY: see above.
        unsafe { &*(self.address() as *const MethodCode) }
    }
}
