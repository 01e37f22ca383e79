//! The inner loops of digests and of TLS's ciphers, on the state that the class library keeps.

use std::arch::x86_64::*;

use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher, StreamCipherSeek};
use ghash::GHash;
use ghash::universal_hash::UniversalHash;
use rjvm_heap::ObjectRef;

use super::arguments::{Arguments, array_in, class_of, field, object_in};
use crate::model::handle::Handle;
use crate::model::known::{self, KnownField};

type Block = [u8; 16];

/// Blocks that are in flight at once, which hides the latency of a round.
const INTERLEAVED: usize = 8;

/// Feeds one block to a digest. The arguments are the digest, an array and an offset.
pub fn digest<Word, const WORDS: usize, const BYTES: usize>(
    arguments: &Arguments,
    state: &KnownField<Option<Handle>>,
    compress: fn(&mut [Word; WORDS], &[[u8; BYTES]]),
) -> Option<u32> {
    let block = arguments.bytes(1)?.get(arguments.index(2)?..)?.first_chunk()?;
    // SAFETY: the state is an array of such words, apart from the input.
    compress(unsafe { array_in(arguments.object(0)?, state) }?.first_chunk_mut()?, std::slice::from_ref(block));
    Some(0)
}

/// `GHASH.processBlocks`, whose state and key are two big-endian longs each.
pub fn ghash(arguments: &Arguments) -> Option<u32> {
    let join = |halves: &[u64]| (u128::from(halves[0]) << 64 | u128::from(halves[1])).to_be_bytes();
    let data = arguments.bytes(0)?.get(arguments.index(1)?..)?.get(..16 * arguments.index(2)?)?;
    let ((first, rest), state) = (data.split_first_chunk()?, arguments.elements::<u64>(3)?.get_mut(..2)?);
    let mut hash = GHash::new(&join(arguments.elements(4)?.get(..2)?).into());
    // It starts from zero, and adding the state to the first block comes to the same as starting from that.
    hash.update(&[xor(*first, join(state)).into()]);
    hash.update_padded(rest);
    let sum = u128::from_be_bytes(hash.finalize().into());
    state.copy_from_slice(&[(sum >> 64) as u64, sum as u64]);
    Some(0)
}

fn xor(first: Block, second: Block) -> Block {
    (u128::from_ne_bytes(first) ^ u128::from_ne_bytes(second)).to_ne_bytes()
}

/// An `AESCrypt`'s round keys, on a processor that has the instructions. Cipher libraries take only the key
/// itself, which would have to be expanded again for each block.
struct RoundKeys<'a>(&'a [[u32; 4]]);

impl<'a> RoundKeys<'a> {
    fn of(cipher: ObjectRef<'a>) -> Option<RoundKeys<'a>> {
        let can_run = is_x86_feature_detected!("aes") && is_x86_feature_detected!("ssse3");
        (can_run && known::AES.is(&class_of(cipher))).then_some(())?;
        // SAFETY: that field holds ints, which are only read.
        let keys = unsafe { array_in::<u32>(cipher, &known::AES_ROUND_KEYS) }?.as_chunks().0;
        (keys.len() > 2).then_some(RoundKeys(keys))
    }

    fn apply<const DECRYPTS: bool, const N: usize>(&self, blocks: [Block; N]) -> [Block; N] {
        #[target_feature(enable = "aes,ssse3")]
        fn rounds<const DECRYPTS: bool, const N: usize>(keys: &[[u32; 4]], blocks: [Block; N]) -> [Block; N] {
            let order = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);
            let key = |words: &[u32; 4]| _mm_shuffle_epi8(bytemuck::cast(*words), order);
            // A schedule for decrypting starts with its last key.
            let end = keys.len() - 1;
            let (first, middle, last) = if DECRYPTS { (1, &keys[2..], 0) } else { (0, &keys[1..end], end) };
            let (first, last) = (key(&keys[first]), key(&keys[last]));
            let mut states = blocks.map(bytemuck::cast::<Block, __m128i>);
            for state in &mut states {
                *state = _mm_xor_si128(*state, first);
            }
            for words in middle {
                let key = key(words);
                for state in &mut states {
                    *state = if DECRYPTS { _mm_aesdec_si128(*state, key) } else { _mm_aesenc_si128(*state, key) };
                }
            }
            for state in &mut states {
                *state = if DECRYPTS { _mm_aesdeclast_si128(*state, last) } else { _mm_aesenclast_si128(*state, last) };
            }
            states.map(bytemuck::cast)
        }
        // SAFETY: `of` checked for the instructions.
        unsafe { rounds::<DECRYPTS, N>(self.0, blocks) }
    }
}

/// The arguments are the cipher, and then an array and an offset to read from and to write to.
pub fn aes_block<const DECRYPTS: bool>(arguments: &Arguments) -> Option<u32> {
    let block = *arguments.bytes(1)?.get(arguments.index(2)?..)?.first_chunk()?;
    let [result] = RoundKeys::of(arguments.object(0)?)?.apply::<DECRYPTS, 1>([block]);
    *arguments.elements(3)?.get_mut(arguments.index(4)?..)?.first_chunk_mut()? = result;
    Some(0)
}

/// Copies a mode's input to its output, where it is then worked on. The arguments are the mode, an array with an offset
/// and a length, and an array with an offset.
#[expect(clippy::mut_from_ref, reason = "the bytes are the Java heap's")]
fn text_in_target<'a>(arguments: &'a Arguments) -> Option<&'a mut [u8]> {
    let length = arguments.index(3)?;
    let (from, to) = (arguments.part::<u8>(1, 2, 3)?.as_ptr(), arguments.part::<u8>(4, 5, 3)?.as_mut_ptr());
    // Going byte by byte, Java would read there what it has just written.
    (!(from as usize + 1..from as usize + length).contains(&(to as usize))).then_some(())?;
    // SAFETY: both ranges were checked.
    unsafe {
        to.copy_from(from, length);
        Some(std::slice::from_raw_parts_mut(to, length))
    }
}

/// `ElectronicCodeBook`'s loops.
pub fn aes_blocks<const DECRYPTS: bool>(arguments: &Arguments) -> Option<u32> {
    let length = arguments.index(3).filter(|length| length % 16 == 0)?;
    let keys = RoundKeys::of(object_in(arguments.object(0)?, &known::MODE_CIPHER)?)?;
    let (groups, rest) = text_in_target(arguments)?.as_chunks_mut().0.as_chunks_mut();
    for group in groups {
        *group = keys.apply::<DECRYPTS, INTERLEAVED>(*group);
    }
    for block in rest {
        [*block] = keys.apply::<DECRYPTS, 1>([*block]);
    }
    Some(length as u32)
}

/// Fills an array with key stream, and returns its length. The state has the key, the block's number and the nonce.
pub fn chacha20_stream(arguments: &Arguments) -> Option<u32> {
    let (state, stream) = (*arguments.elements::<u32>(0)?.first_chunk::<16>()?, arguments.elements::<u8>(1)?);
    let mut cipher =
        ChaCha20::new_from_slices(bytemuck::cast_slice(&state[4..12]), bytemuck::cast_slice(&state[13..])).ok()?;
    cipher.try_seek(64 * u64::from(state[12])).ok()?;
    cipher.try_write_keystream(stream).ok()?;
    Some(stream.len() as u32)
}

/// `CipherBlockChaining`'s loops. The mode keeps the last block of cipher text.
pub fn aes_chaining<const DECRYPTS: bool>(arguments: &Arguments) -> Option<u32> {
    let (mode, length) = (arguments.object(0)?, arguments.index(3).filter(|length| length % 16 == 0)?);
    let keys = RoundKeys::of(object_in(mode, &known::MODE_CIPHER)?)?;
    // SAFETY: that field holds an array of bytes, which the mode shares with no one.
    let previous = <&mut Block>::try_from(unsafe { array_in(mode, &known::MODE_PREVIOUS) }?).ok()?;
    for block in text_in_target(arguments)?.as_chunks_mut().0 {
        if DECRYPTS {
            let [plain] = keys.apply::<true, 1>([*block]);
            *block = xor(plain, std::mem::replace(previous, *block));
        } else {
            [*block] = keys.apply::<false, 1>([xor(*block, *previous)]);
            *previous = *block;
        }
    }
    Some(length as u32)
}

/// `CounterMode.implCrypt`. The mode keeps the last block of its key stream, and how much of that is used.
pub fn aes_counter(arguments: &Arguments) -> Option<u32> {
    let mode = arguments.object(0)?;
    // SAFETY: these fields hold a cipher, two distinct arrays of bytes, and an int.
    let (keys, counter, last, used) = unsafe {
        (
            RoundKeys::of(object_in(mode, &known::MODE_CIPHER)?)?,
            <&mut Block>::try_from(array_in(mode, &known::MODE_COUNTER)?).ok()?,
            <&mut Block>::try_from(array_in(mode, &known::MODE_KEY_STREAM)?).ok()?,
            &mut *field(mode, &known::MODE_USED),
        )
    };
    let (length, left_over) = (arguments.index(3)?, last.get(*used as usize..)?);
    let text = text_in_target(arguments)?;
    let mix = |text: &mut [u8], stream: &[u8]| text.iter_mut().zip(stream).for_each(|(byte, key)| *byte ^= key);
    let (start, rest) = text.split_at_mut(left_over.len().min(length));
    mix(start, left_over);
    *used += start.len() as u32;
    let mut next = u128::from_be_bytes(*counter);
    for part in rest.chunks_mut(16 * INTERLEAVED) {
        let counters = std::array::from_fn(|index| next.wrapping_add(index as u128).to_be_bytes());
        let (stream, blocks) = (keys.apply::<false, INTERLEAVED>(counters), part.len().div_ceil(16));
        mix(part, stream.as_flattened());
        (next, *last) = (next.wrapping_add(blocks as u128), stream[blocks - 1]);
        *used = (part.len() - 16 * (blocks - 1)) as u32;
    }
    *counter = next.to_be_bytes();
    Some(length as u32)
}
