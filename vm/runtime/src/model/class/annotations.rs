//! Annotations of the class library that mean something to the VM.

use rjvm_classfile::{Attributes, ConstantPool, Member};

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
        let read = || annotations(member.attributes, class.constants());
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
    let mut bytes = attributes.find(constants, "RuntimeVisibleAnnotations")?;
    let count = word(&mut bytes)?;
    let next = |_| {
        let start = bytes;
        let type_name = constants.utf8(annotation(&mut bytes)?)?;
        Some(Annotation { type_name, elements: &start[2..start.len() - bytes.len()] })
    };
    (0..count).map(next).collect()
}
