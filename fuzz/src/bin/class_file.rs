//! The class-file parser, and the verifier on whatever it accepts.
#![no_main]

use rjvm_classfile::verify::{ClassId, Hierarchy, LoadFailed, verify};

/// A world in which any class can be asked for, and its name's length decides what it is like.
struct Invented {
    /// `Object`, the verified class, and then those that were loaded.
    names: Vec<String>,
}

impl Hierarchy for Invented {
    fn this_class(&mut self) -> ClassId {
        ClassId(1)
    }

    fn load(&mut self, name: &str) -> Result<ClassId, LoadFailed> {
        if name.len() % 16 == 5 {
            return Err(LoadFailed);
        }
        Ok(ClassId(self.names.iter().position(|known| known == name).unwrap_or_else(|| {
            self.names.push(name.into());
            self.names.len() - 1
        })))
    }

    fn name(&mut self, class: ClassId) -> String {
        self.names[class.0].clone()
    }

    fn superclass(&mut self, class: ClassId) -> Option<ClassId> {
        (class.0 > 0).then_some(ClassId(class.0 / 2))
    }

    fn is_interface(&mut self, class: ClassId) -> bool {
        class.0 > 1 && !self.names[class.0].len().is_multiple_of(4)
    }

    fn declared_access(&mut self, _: ClassId, name: &str, _: &str) -> Option<u16> {
        [None, Some(1), Some(4)][name.len() % 3]
    }

    fn in_same_package(&mut self, class: ClassId) -> bool {
        class.0 % 2 == 1
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The boot loader's classes skip the format checks, and are not verified.
    let _ = rjvm_classfile::parse(bytes, "A", true);
    if let Ok(class) =
        rjvm_classfile::parse_dialect(bytes, "A", false, rjvm_classfile::Dialect { newest: 69, has_preview: true })
    {
        let name = class.constants.class_name(class.this_class).expect("the format checks found it");
        let _ = verify(&class, &mut Invented { names: vec!["java/lang/Object".into(), name.into()] });
    }
});
