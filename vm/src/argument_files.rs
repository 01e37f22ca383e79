//! Splitting `@files` and environment variables into arguments.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use encoding_rs_io::DecodeReaderBytesBuilder;

pub fn read(path: &OsStr) -> Result<Vec<OsString>, String> {
    Ok(split_file(&contents(path)?))
}

/// Of `-XX:VMOptionsFile`, which has neither comments nor escapes.
pub fn read_vm_options(path: &OsStr) -> Result<Vec<OsString>, String> {
    split_words(&contents(path)?).ok_or(format!("Error: Unmatched quote in {}", path.display()))
}

fn contents(path: &OsStr) -> Result<Vec<u8>, String> {
    let mut text = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| {
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file).read_to_end(&mut text)
        })
        .map_err(|error| format!("Error: could not open `{}': {error}", path.display()))?;
    Ok(text)
}

/// White space separates, quotes group, `#` starts a comment, and within quotes a backslash escapes
/// a character or continues the line.
fn split_file(text: &[u8]) -> Vec<OsString> {
    let (mut arguments, mut current, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.iter().copied().peekable();
    let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\n' | b'\r', _) | (b' ' | b'\t' | b'\x0c', None) => {
                arguments.extend(current.take());
                quote = None;
            }
            (b'#', None) => {
                current = None;
                bytes.find(is_line_end);
            }
            (b'"' | b'\'', None) => (quote, _) = (Some(byte), current.get_or_insert_default()),
            (_, Some(open)) if byte == open => quote = None,
            (b'\\', Some(_)) => match bytes.next() {
                Some(b'\n' | b'\r') => while bytes.next_if(u8::is_ascii_whitespace).is_some() {},
                escaped => {
                    let meaning = |letter| {
                        b"nrtf".iter().position(|&known| known == letter).map_or(letter, |at| b"\n\r\t\x0c"[at])
                    };
                    current.get_or_insert_default().extend(escaped.map(meaning));
                }
            },
            _ => current.get_or_insert_default().push(byte),
        }
    }
    arguments.into_iter().chain(current).map(OsString::from_vec).collect()
}

pub fn split_variable(name: &str, value: &OsStr) -> Result<Vec<OsString>, String> {
    split_words(value.as_bytes()).ok_or(format!("Error: Unmatched quote in environment variable {name}"))
}

/// White space separates, and quotes group. `None` if a quote is left open.
pub fn split_words(text: &[u8]) -> Option<Vec<OsString>> {
    let (mut arguments, mut current, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    for &byte in text {
        match (byte, quote) {
            (_, None) if byte.is_ascii_whitespace() => arguments.extend(current.take()),
            (b'"' | b'\'', None) => (quote, _) = (Some(byte), current.get_or_insert_default()),
            (_, Some(open)) if byte == open => quote = None,
            _ => current.get_or_insert_default().push(byte),
        }
    }
    quote.is_none().then(|| arguments.into_iter().chain(current).map(OsString::from_vec).collect())
}
