//! The constant pool. Look-ups give `None` for an index of the wrong kind.

use crate::descriptor::Kind;

#[derive(Clone, Debug)]
pub enum Constant<'a> {
    /// Index 0, and the index after a long or a double.
    Unusable,
    Utf8(&'a str),
    /// Text whose modified UTF-8 is not also UTF-8: its bytes, and its form as a name.
    ModifiedUtf8(Box<(&'a [u8], String)>),
    Integer(i32),
    Float(u32),
    Long(i64),
    Double(u64),
    Class(u16),
    String(u16),
    Field {
        class: u16,
        name_and_type: u16,
    },
    Method {
        class: u16,
        name_and_type: u16,
    },
    InterfaceMethod {
        class: u16,
        name_and_type: u16,
    },
    NameAndType {
        name: u16,
        descriptor: u16,
    },
    MethodHandle {
        kind: u8,
        member: u16,
    },
    MethodType(u16),
    Dynamic {
        bootstrap: u16,
        name_and_type: u16,
    },
    InvokeDynamic {
        bootstrap: u16,
        name_and_type: u16,
    },
}

impl Constant<'_> {
    /// A number's kind, and its bits as a slot holds them.
    pub fn number(&self) -> Option<(Kind, u64)> {
        match *self {
            Constant::Integer(value) => Some((Kind::Int, (value as u32).into())),
            Constant::Float(bits) => Some((Kind::Float, bits.into())),
            Constant::Long(value) => Some((Kind::Long, value as u64)),
            Constant::Double(bits) => Some((Kind::Double, bits)),
            _ => None,
        }
    }
}

/// A symbolic reference to a field or a method.
#[derive(Clone, Copy, Debug)]
pub struct MemberRef<'a> {
    pub class: u16,
    pub name: &'a str,
    pub descriptor: &'a str,
    pub is_interface: bool,
}

#[derive(Debug)]
pub struct ConstantPool<'a>(pub Vec<Constant<'a>>);

impl<'a> ConstantPool<'a> {
    pub fn get(&self, index: u16) -> &Constant<'a> {
        self.0.get(usize::from(index)).unwrap_or(&Constant::Unusable)
    }

    pub fn utf8(&self, index: u16) -> Option<&str> {
        match self.get(index) {
            Constant::Utf8(text) => Some(text),
            Constant::ModifiedUtf8(text) => Some(&text.1),
            _ => None,
        }
    }

    /// The modified UTF-8 itself, from which string constants are made.
    pub fn utf8_bytes(&self, index: u16) -> Option<&'a [u8]> {
        match self.get(index) {
            Constant::Utf8(text) => Some(text.as_bytes()),
            Constant::ModifiedUtf8(text) => Some(text.0),
            _ => None,
        }
    }

    pub fn class_name(&self, index: u16) -> Option<&str> {
        match *self.get(index) {
            Constant::Class(name) => self.utf8(name),
            _ => None,
        }
    }

    /// The name and descriptor of a `NameAndType`, or of any constant that refers to one.
    pub fn name_and_type(&self, index: u16) -> Option<(&str, &str)> {
        let index = match *self.get(index) {
            Constant::Field { name_and_type, .. }
            | Constant::Method { name_and_type, .. }
            | Constant::InterfaceMethod { name_and_type, .. }
            | Constant::Dynamic { name_and_type, .. }
            | Constant::InvokeDynamic { name_and_type, .. } => name_and_type,
            _ => index,
        };
        match *self.get(index) {
            Constant::NameAndType { name, descriptor } => Some((self.utf8(name)?, self.utf8(descriptor)?)),
            _ => None,
        }
    }

    /// The field descriptor of the value that `ldc` or a bootstrap argument makes of a constant.
    pub fn loadable(&self, index: u16) -> Option<&str> {
        Some(match self.get(index) {
            Constant::Integer(_) => "I",
            Constant::Float(_) => "F",
            Constant::Long(_) => "J",
            Constant::Double(_) => "D",
            Constant::Class(_) => "Ljava/lang/Class;",
            Constant::String(_) => "Ljava/lang/String;",
            Constant::MethodHandle { .. } => "Ljava/lang/invoke/MethodHandle;",
            Constant::MethodType(_) => "Ljava/lang/invoke/MethodType;",
            Constant::Dynamic { .. } => self.name_and_type(index)?.1,
            _ => return None,
        })
    }

    pub fn member(&self, index: u16) -> Option<MemberRef<'_>> {
        let (class, is_interface) = match *self.get(index) {
            Constant::Field { class, .. } | Constant::Method { class, .. } => (class, false),
            Constant::InterfaceMethod { class, .. } => (class, true),
            _ => return None,
        };
        let (name, descriptor) = self.name_and_type(index)?;
        Some(MemberRef { class, name, descriptor, is_interface })
    }
}
