//! Checksums and Base64.

use base64_simd::{AsOut, Base64, STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::arguments::Arguments;
use crate::base::vm::vm;

pub fn crc32(crc: u64, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc as u32);
    hasher.update(bytes);
    hasher.finalize()
}

pub fn adler32(sum: u64, bytes: &[u8]) -> u32 {
    let mut hasher = simd_adler32::Adler32::from_checksum(sum as u32);
    hasher.write(bytes);
    hasher.finish()
}

pub fn crc32c(crc: u64, bytes: &[u8]) -> u32 {
    !crc32c::crc32c_append(!crc as u32, bytes)
}

/// A checksum of part of a direct buffer. The arguments start with the sum so far, an address and an offset.
pub fn of_buffer(arguments: &Arguments, length: usize, checksum: fn(u64, &[u8]) -> u32) -> Option<u32> {
    let (start, mut sum) = (arguments.bits(1) as usize + arguments.index(3)?, 0);
    if start == 0 {
        return None;
    }
    // SAFETY: the buffer has checked the range, and a checksum has nothing to drop.
    unsafe {
        let bytes = std::slice::from_raw_parts(start as *const u8, length);
        vm().engine.access_mapped(arguments.context, || sum = checksum(arguments.bits(0), bytes));
    }
    Some(sum)
}

/// The arguments that the encoder's and the decoder's methods share.
struct Block<'a> {
    source: &'a [u8],
    /// From the first byte to be written, up to the array's end.
    target: &'a mut [u8],
    alphabet: Base64,
}

impl Block<'_> {
    fn of<'a>(arguments: &'a Arguments) -> Option<Block<'a>> {
        if arguments.object(1) == arguments.object(4) {
            return None;
        }
        Some(Block {
            source: arguments.bytes(1)?.get(arguments.index(2)?..arguments.index(3)?)?,
            target: arguments.elements(4)?.get_mut(arguments.index(5)?..)?,
            alphabet: if arguments.int(6) != 0 { URL_SAFE_NO_PAD } else { STANDARD_NO_PAD },
        })
    }
}

/// The caller passes whole groups of three bytes.
pub fn encode_base64(arguments: &Arguments) -> Option<u32> {
    let Block { source, target, alphabet } = Block::of(arguments).filter(|block| block.source.len() % 3 == 0)?;
    _ = alphabet.encode(source, target.get_mut(..source.len() / 3 * 4)?.as_out());
    Some(0)
}

/// Returns the number of bytes written. The caller goes on from there with any padding, and reports what is not Base64.
pub fn decode_base64(arguments: &Arguments) -> Option<u32> {
    let Block { source, target, alphabet } = Block::of(arguments)?;
    let is_mime = arguments.int(7) != 0;
    // MIME skips any other character, and a decoding that fails on one would leave stray bytes in the target.
    let groups = if is_mime {
        count_digits(source) / 4
    } else {
        (source.len() / 4).saturating_sub(usize::from(source.ends_with(b"=")))
    };
    let decoded = alphabet.decode(&source[..4 * groups], target.get_mut(..3 * groups)?.as_out()).ok()?;
    Some(decoded.len() as u32)
}

/// How many bytes at the start of `text` are of the standard alphabet.
fn count_digits(text: &[u8]) -> usize {
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'+') | (byte == b'/');
    // With no early exit, a chunk is tested in one vector.
    let is_whole = |chunk: &&[u8; 16]| chunk.iter().fold(true, |all, &byte| all & is_digit(byte));
    let in_chunks = 16 * text.as_chunks().0.iter().take_while(is_whole).count();
    in_chunks + text[in_chunks..].iter().take_while(|&&byte| is_digit(byte)).count()
}
