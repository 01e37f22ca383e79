//! Answers the verifier's questions about other classes.

use rjvm_classfile::ClassFile;
use rjvm_classfile::verify::{self, ClassId, Hierarchy, LoadFailed, VerifyFailure};

use super::access_control;
use crate::model::class::Class;
use crate::model::exception::{Result, Thrown};
use crate::model::live::Live;

/// The classes seen so far, by [`ClassId`]. The first is the one being verified.
struct Seen(Vec<Live<Class>>);

impl Seen {
    fn id(&mut self, class: Live<Class>) -> ClassId {
        ClassId(self.0.iter().position(|&seen| seen == class).unwrap_or_else(|| {
            self.0.push(class);
            self.0.len() - 1
        }))
    }
}

impl Hierarchy for Seen {
    fn this_class(&mut self) -> ClassId {
        ClassId(0)
    }

    fn load(&mut self, name: &str) -> Result<ClassId, LoadFailed> {
        self.0[0].loader.load(name).map(|class| self.id(class)).map_err(|_| LoadFailed)
    }

    fn name(&mut self, class: ClassId) -> String {
        self.0[class.0].name.to_owned()
    }

    fn superclass(&mut self, class: ClassId) -> Option<ClassId> {
        self.0[class.0].superclass.map(|superclass| self.id(superclass))
    }

    fn is_interface(&mut self, class: ClassId) -> bool {
        self.0[class.0].is_interface()
    }

    fn declared_access(&mut self, class: ClassId, name: &str, descriptor: &str) -> Option<u16> {
        let class = self.0[class.0];
        let field = || class.fields().into_iter().find(|field| field.name == name && field.descriptor == descriptor);
        class.method(name, descriptor).map(|method| method.code.access).or_else(|| field().map(|field| field.access))
    }

    fn in_same_package(&mut self, class: ClassId) -> bool {
        access_control::share_package(&self.0[0], &self.0[class.0])
    }
}

/// `file` is the class's own, or is to replace that.
pub fn verify(class: Live<Class>, file: &ClassFile) -> Result<()> {
    match verify::verify(file, &mut Seen(vec![class])) {
        Ok(()) => Ok(()),
        Err(VerifyFailure::Verify(message)) => throw!("VerifyError", "{message}"),
        Err(VerifyFailure::ClassFormat(message)) => throw!("ClassFormatError", "{message}"),
        Err(VerifyFailure::Load) => Err(Thrown),
    }
}
