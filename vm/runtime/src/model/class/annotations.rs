//! Annotations of the class library that mean something to the VM.

use rjvm_classfile::{Attributes, ConstantPool, Member, annotation};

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
    pub fn of(class: &Class, constants: &ConstantPool, member: &Member) -> Marks {
        let read = || annotations(member.attributes, constants);
        let all = class.loader.is_privileged().then(read).flatten().unwrap_or_default();
        Marks(
            TYPES
                .iter()
                .rfold(1, |marks, name| marks << 1 | u8::from(all.iter().any(|found| found.type_name == *name))),
        )
    }

    pub fn has(self, mark: Mark) -> bool {
        self.0 >> mark as u8 & 1 != 0
    }
}

/// The group that `@Contended` gives a field or a class, which is empty if it names none.
pub fn contended_group<'a>(attributes: Attributes<'a>, constants: &'a ConstantPool) -> Option<&'a str> {
    let all = annotations(attributes, constants)?;
    let found = all.iter().find(|found| found.type_name == "Ljdk/internal/vm/annotation/Contended;")?;
    match *found.elements {
        [0, 1, _, _, b's', high, low] => constants.utf8(u16::from_be_bytes([high, low])),
        _ => Some(""),
    }
}

struct Annotation<'a> {
    type_name: &'a str,
    /// Their count, and then each one's name and value.
    elements: &'a [u8],
}

/// Those that are visible at run time.
fn annotations<'a>(attributes: Attributes<'a>, constants: &'a ConstantPool) -> Option<Vec<Annotation<'a>>> {
    let parse = |bytes: &'a [u8]| {
        let (type_index, elements) = bytes.split_first_chunk()?;
        Some(Annotation { type_name: constants.utf8(u16::from_be_bytes(*type_index))?, elements })
    };
    annotation::split(attributes.find(constants, "RuntimeVisibleAnnotations")?)?.into_iter().map(parse).collect()
}
