//! The class model. Names are constant pool indexes, and 0 stands for "none".

use crate::ConstantPool;

#[derive(Debug)]
pub struct ClassFile<'a> {
    /// All of it.
    pub bytes: &'a [u8],
    pub minor_version: u16,
    pub major_version: u16,
    pub constants: ConstantPool<'a>,
    pub access: u16,
    pub this_class: u16,
    pub super_class: u16,
    pub interfaces: Vec<u16>,
    pub fields: Vec<Member<'a>>,
    pub methods: Vec<Member<'a>>,
    pub attributes: Attributes<'a>,
    pub source_file: u16,
    pub bootstrap_methods: Vec<BootstrapMethod>,
    pub inner_classes: Vec<InnerClass>,
    /// The class, and the method's `NameAndType`.
    pub enclosing_method: Option<(u16, u16)>,
    pub nest_host: u16,
    pub nest_members: Vec<u16>,
    pub permitted_subclasses: Option<Vec<u16>>,
    pub record_components: Option<Vec<Member<'a>>>,
}

/// A field, a method or a record component.
#[derive(Debug)]
pub struct Member<'a> {
    pub access: u16,
    pub name: u16,
    pub descriptor: u16,
    pub code: Option<Code<'a>>,
    pub attributes: Attributes<'a>,
}

#[derive(Debug)]
pub struct Code<'a> {
    pub max_stack: u16,
    pub max_locals: u16,
    pub bytes: &'a [u8],
    pub handlers: Vec<Handler>,
    pub attributes: Attributes<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Handler {
    pub start: u16,
    pub end: u16,
    pub handler: u16,
    pub catch_type: u16,
}

#[derive(Debug)]
pub struct BootstrapMethod {
    pub method: u16,
    pub arguments: Vec<u16>,
}

#[derive(Clone, Copy, Debug)]
pub struct InnerClass {
    pub inner: u16,
    pub outer: u16,
    pub simple_name: u16,
    pub access: u16,
}

/// An attribute table, left as bytes: most attributes are never asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a>(pub(crate) &'a [u8]);

impl<'a> Attributes<'a> {
    /// Each attribute's name index and contents.
    pub fn iter(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let (tail, attribute) = crate::parse::attribute(rest).ok()?;
            rest = tail;
            Some(attribute)
        })
    }

    pub fn all(self, constants: &ConstantPool, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(move |attribute| constants.utf8(attribute.0) == Some(name)).map(|attribute| attribute.1)
    }

    pub fn find(self, constants: &ConstantPool, name: &str) -> Option<&'a [u8]> {
        self.all(constants, name).next()
    }

    /// The constant pool index that makes up an attribute such as `Signature`.
    pub fn index(self, constants: &ConstantPool, name: &str) -> Option<u16> {
        words(self.find(constants, name)?).next()
    }
}

/// Bytes as big-endian 16-bit words.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u16> {
    bytes.as_chunks::<2>().0.iter().map(|&word| u16::from_be_bytes(word))
}

impl ClassFile<'_> {
    pub fn name(&self) -> &str {
        self.constants.class_name(self.this_class).unwrap_or_default()
    }

    /// The class's own row of its `InnerClasses` attribute.
    pub fn inner_class_entry(&self) -> Option<InnerClass> {
        self.inner_classes.iter().find(|entry| self.constants.class_name(entry.inner) == Some(self.name())).copied()
    }
}

impl Code<'_> {
    /// Those that cover an instruction, in the order in which they are tried.
    pub fn handlers_at(&self, bci: usize) -> impl Iterator<Item = &Handler> {
        self.handlers.iter().filter(move |handler| (handler.start..handler.end).contains(&(bci as u16)))
    }

    /// The rows of every table attribute called `name`, each of `N` words.
    pub(crate) fn rows<const N: usize>(&self, constants: &ConstantPool, name: &str) -> impl Iterator<Item = [u16; N]> {
        self.attributes
            .all(constants, name)
            .flat_map(|table| table.get(2..).unwrap_or_default().chunks_exact(2 * N))
            .map(|row| std::array::from_fn(|column| u16::from_be_bytes([row[2 * column], row[2 * column + 1]])))
    }

    pub fn line_number(&self, constants: &ConstantPool, bci: usize) -> Option<u16> {
        let before = self.rows::<2>(constants, "LineNumberTable").filter(|row| usize::from(row[0]) <= bci);
        // Of several rows for one start, the first counts on an exact match and the last otherwise.
        let best = before.reduce(|best, row| if row[0] >= best[0] && usize::from(best[0]) != bci { row } else { best });
        best.map(|row| row[1])
    }

    pub fn local_name<'c>(&self, constants: &'c ConstantPool, slot: usize, bci: usize) -> Option<&'c str> {
        let row = self.rows::<5>(constants, "LocalVariableTable").find(|&[start, length, _, _, index]| {
            usize::from(index) == slot && (usize::from(start)..=usize::from(start) + usize::from(length)).contains(&bci)
        })?;
        constants.utf8(row[2])
    }
}
