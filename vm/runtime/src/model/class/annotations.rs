//! Annotations of the class library that mean something to the VM.

use rjvm_classfile::{ConstantPool, Member};

use crate::model::class::Class;

#[derive(Clone, Copy)]
pub enum Mark {
    Hidden,
    CallerSensitive,
    LambdaForm,
    ForceInline,
    DontInline,
    Stable,
    Scoped,
}

/// In the order of [`Mark`].
const TYPES: [&str; 7] = [
    "Ljdk/internal/vm/annotation/Hidden;",
    "Ljdk/internal/reflect/CallerSensitive;",
    "Ljava/lang/invoke/LambdaForm$Compiled;",
    "Ljdk/internal/vm/annotation/ForceInline;",
    "Ljdk/internal/vm/annotation/DontInline;",
    "Ljdk/internal/vm/annotation/Stable;",
    "Ljdk/internal/misc/ScopedMemoryAccess$Scoped;",
];

/// A bit for each mark. It is never zero, so that zero can stand for marks that weren't read yet.
#[derive(Clone, Copy)]
pub struct Marks(pub u8);

impl Marks {
    pub fn of(class: &Class, member: &Member) -> Marks {
        let find = || member.attributes.find(class.constants(), "RuntimeVisibleAnnotations");
        let bytes = class.loader.is_privileged().then(find).flatten();
        let types = bytes.and_then(|bytes| annotation_types(bytes, class.constants())).unwrap_or_default();
        Marks(TYPES.iter().rfold(1, |marks, name| marks << 1 | u8::from(types.contains(name))))
    }

    pub fn has(self, mark: Mark) -> bool {
        self.0 >> mark as u8 & 1 != 0
    }
}

fn annotation_types<'a>(mut bytes: &[u8], constants: &'a ConstantPool) -> Option<Vec<&'a str>> {
    fn word(bytes: &mut &[u8]) -> Option<u16> {
        rjvm_classfile::words(bytes.split_off(..2)?).next()
    }
    fn annotation(bytes: &mut &[u8]) -> Option<u16> {
        let type_index = word(bytes)?;
        (0..word(bytes)?).try_for_each(|_| word(bytes).and_then(|_| skip_value(bytes)))?;
        Some(type_index)
    }
    fn skip_value(bytes: &mut &[u8]) -> Option<()> {
        match *bytes.split_off_first()? {
            b'@' => annotation(bytes).map(drop),
            b'[' => (0..word(bytes)?).try_for_each(|_| skip_value(bytes)),
            b'e' => bytes.split_off(..4).map(drop),
            _ => word(bytes).map(drop),
        }
    }
    (0..word(&mut bytes)?).map(|_| constants.utf8(annotation(&mut bytes)?)).collect()
}
