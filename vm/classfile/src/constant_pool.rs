//! The constant pool. Look-ups give `None` for an index of the wrong kind.

use crate::descriptor::Kind;
use crate::{mutf8, parse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constant<'a> {
    /// Index 0, and the index after a long or a double.
    Unusable,
    /// In modified UTF-8.
    Utf8(&'a [u8]),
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

/// Constants are read from the class file each time: decoded, they would be larger than all of it.
#[derive(Debug)]
pub struct ConstantPool<'a> {
    bytes: &'a [u8],
    /// Where each starts in the bytes.
    starts: Vec<u32>,
    /// By index, the form as a name of each text whose modified UTF-8 is not also UTF-8.
    converted: Vec<(u16, String)>,
    /// How many of the bytes hold names, descriptors and strings.
    pub text_bytes: usize,
    /// See [`ConstantPool::rename_class`].
    renamed: Option<Box<(u16, String)>>,
}

const UNUSABLE: u32 = u32::MAX;

impl<'a> ConstantPool<'a> {
    pub const EMPTY: ConstantPool<'static> =
        ConstantPool { bytes: &[], starts: Vec::new(), converted: Vec::new(), text_bytes: 0, renamed: None };

    /// Of the constants that start at these places. Index 0 is among them.
    pub fn new(bytes: &'a [u8], starts: impl Iterator<Item = Option<usize>>) -> ConstantPool<'a> {
        let starts = starts.take(1 << 16).map(|start| start.map_or(UNUSABLE, |start| start as u32)).collect();
        let mut pool = ConstantPool { bytes, starts, ..ConstantPool::EMPTY };
        let texts = pool.indexes().filter_map(|index| Some((index, pool.utf8_bytes(index)?)));
        let mut text_bytes = 0;
        let texts = texts.inspect(|(_, text)| text_bytes += text.len());
        let odd = texts.filter(|(_, text)| !text.is_ascii() && std::str::from_utf8(text).is_err());
        pool.converted = odd.map(|(index, text)| (index, mutf8::name_from_units(&mutf8::decode(text)))).collect();
        ConstantPool { text_bytes, ..pool }
    }

    /// With index 0.
    pub fn count(&self) -> usize {
        self.starts.len()
    }

    /// The same, without those at the end that are never resolved, such as the names of local variables.
    pub fn count_to_last_resolvable(&self) -> usize {
        let is_inert = |index: &u16| matches!(self.get(*index), Constant::Utf8(_) | Constant::NameAndType { .. });
        (0..self.count())
            .map(|index| index as u16)
            .rfind(|index| !is_inert(index))
            .map_or(0, |last| usize::from(last) + 1)
    }

    pub fn indexes(&self) -> impl Iterator<Item = u16> + use<> {
        (0..=u16::MAX).take(self.count())
    }

    #[inline]
    fn entry(&self, index: u16) -> Option<&'a [u8]> {
        self.bytes.get(*self.starts.get(usize::from(index))? as usize..)
    }

    #[inline]
    pub fn get(&self, index: u16) -> Constant<'a> {
        self.entry(index).and_then(|entry| parse::constant(entry).ok()).map_or(Constant::Unusable, |parsed| parsed.1)
    }

    #[inline]
    pub fn utf8(&self, index: u16) -> Option<&str> {
        match self.converted.binary_search_by_key(&index, |text| text.0) {
            Ok(found) => Some(&self.converted[found].1),
            // SAFETY: `new` converted every text that is not UTF-8.
            Err(_) => self.utf8_bytes(index).map(|text| unsafe { std::str::from_utf8_unchecked(text) }),
        }
    }

    /// The modified UTF-8 itself, from which string constants are made.
    #[inline]
    pub fn utf8_bytes(&self, index: u16) -> Option<&'a [u8]> {
        parse::text(self.entry(index)?).ok().map(|parsed| parsed.1)
    }

    /// Gives a hidden class's own constant its unique name. Descriptors and other constants that spell the old name
    /// then mean another class.
    pub fn rename_class(&mut self, index: u16, name: String) {
        self.renamed = Some(Box::new((index, name)));
    }

    pub fn class_name(&self, index: u16) -> Option<&str> {
        match (self.get(index), self.renamed.as_deref()) {
            (_, Some((renamed, name))) if *renamed == index => Some(name),
            (Constant::Class(name), _) => self.utf8(name),
            _ => None,
        }
    }

    /// The name and descriptor of a `NameAndType`, or of any constant that refers to one.
    pub fn name_and_type(&self, index: u16) -> Option<(&str, &str)> {
        let index = match self.get(index) {
            Constant::Field { name_and_type, .. }
            | Constant::Method { name_and_type, .. }
            | Constant::InterfaceMethod { name_and_type, .. }
            | Constant::Dynamic { name_and_type, .. }
            | Constant::InvokeDynamic { name_and_type, .. } => name_and_type,
            _ => index,
        };
        match self.get(index) {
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
        let (class, is_interface) = match self.get(index) {
            Constant::Field { class, .. } | Constant::Method { class, .. } => (class, false),
            Constant::InterfaceMethod { class, .. } => (class, true),
            _ => return None,
        };
        let (name, descriptor) = self.name_and_type(index)?;
        Some(MemberRef { class, name, descriptor, is_interface })
    }
}
