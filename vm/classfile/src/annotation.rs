//! The grammar of the attributes that hold annotations (JVMS 4.7.16 to 4.7.22). They are never checked, so each
//! function gives `None` for one that is malformed.

/// Real annotations nest a few levels deep.
const MAX_DEPTH: usize = 256;

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
    /// Where the constant pool indexes so far stand.
    indexes: Vec<usize>,
}

impl Reader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.at += 1;
        self.bytes.get(self.at - 1).copied()
    }

    fn word(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes([self.byte()?, self.byte()?]))
    }

    fn index(&mut self) -> Option<()> {
        self.indexes.push(self.at);
        self.word().map(drop)
    }

    fn annotation(&mut self, depth: usize) -> Option<()> {
        self.index()?;
        for _ in 0..self.word()? {
            self.index()?;
            self.value(depth)?;
        }
        Some(())
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        match self.byte().filter(|_| depth < MAX_DEPTH)? {
            b'@' => self.annotation(depth + 1),
            b'[' => (0..self.word()?).try_for_each(|_| self.value(depth + 1)),
            b'e' => self.index().and(self.index()),
            _ => self.index(),
        }
    }

    fn annotations(&mut self) -> Option<()> {
        (0..self.word()?).try_for_each(|_| self.annotation(0))
    }

    /// Of a class, a field or a method, but not of code.
    fn type_annotation(&mut self) -> Option<()> {
        let target = match self.byte()? {
            0x13..=0x15 => 0,
            0x00 | 0x01 | 0x16 => 1,
            0x10..=0x12 | 0x17 => 2,
            _ => return None,
        };
        self.at += target;
        let path = 2 * usize::from(self.byte()?);
        self.at += path;
        self.annotation(0)
    }
}

/// The bytes of each annotation in a `RuntimeVisibleAnnotations` attribute: its type, and then its elements.
pub fn split(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut reader = Reader { bytes, at: 0, indexes: Vec::new() };
    let count = reader.word()?;
    let next = |_| {
        let start = reader.at;
        reader.annotation(0).map(|()| &bytes[start..reader.at])
    };
    (0..count).map(next).collect()
}

/// A copy of the attribute called `name`, in which `map` has replaced each constant pool index.
pub fn renumber(name: &str, bytes: &[u8], mut map: impl FnMut(u16) -> u16) -> Option<Vec<u8>> {
    let mut reader = Reader { bytes, at: 0, indexes: Vec::new() };
    match name {
        "AnnotationDefault" => reader.value(0)?,
        "RuntimeVisibleParameterAnnotations" => (0..reader.byte()?).try_for_each(|_| reader.annotations())?,
        "RuntimeVisibleTypeAnnotations" => (0..reader.word()?).try_for_each(|_| reader.type_annotation())?,
        _ => reader.annotations()?,
    }
    let mut copy = bytes.to_vec();
    for at in reader.indexes {
        let index = map(u16::from_be_bytes([bytes[at], bytes[at + 1]]));
        copy[at..at + 2].copy_from_slice(&index.to_be_bytes());
    }
    Some(copy)
}
