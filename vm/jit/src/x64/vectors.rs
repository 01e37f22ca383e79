//! Simple loops over arrays, 32 bytes at a time. Cranelift's vectors have only 16, so each loop is a
//! C function of its own, which optimized code calls before it goes through the remaining elements.
//!
//! The function takes the address of its arguments, laid out as slots are: the counter's first value,
//! its limit, and then those that the steps name. It returns the number of rounds that it has done in its
//! low half, and the sum in its high half.

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;
use rjvm_heap::metadata::Metadata;

use super::assembler::*;
use super::offsets::ELEMENTS;

pub const BYTES: usize = 32;
const UNROLLED: usize = 4;
/// Each step has the vector register of its index, and the last register holds the sum.
const SUM: u8 = 15;
const STREAMS: [Register; 6] = [RCX, RDX, R8, R9, 10, 11];

/// Consecutive elements of an array: its argument, and that of the first index's distance from the counter.
#[derive(Clone, Copy, PartialEq)]
pub struct Stream {
    pub kind: Kind,
    pub array: usize,
    pub offset: usize,
}

/// Steps refer to earlier ones by their indexes.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// An argument, in every lane.
    Invariant(usize),
    /// Narrower integers are extended to ints.
    Load(Stream),
    Store(Stream, u8),
    /// Named by the opcode for ints. Integers may be cut short to fit their lanes, and distances are in range.
    Binary(u8, Kind, u8, u8),
    Min(u8, u8),
    Max(u8, u8),
    SquareRoot(u8),
    IntToFloat(u8),
    AddToSum(u8),
}

impl Step {
    fn stream(self) -> Option<Stream> {
        if let Step::Load(stream) | Step::Store(stream, _) = self { Some(stream) } else { None }
    }
}

struct Loop<'a> {
    a: Assembler,
    /// The bytes in a lane.
    width: usize,
    steps: &'a [Step],
    streams: Vec<Stream>,
}

fn argument(index: usize) -> i32 {
    -8 * index as i32
}

/// `None` if the processor has no instruction for a step, or too few registers.
pub fn compile(width: usize, steps: &[Step], owner: &Metadata) -> Option<usize> {
    let mut streams = Vec::new();
    for stream in steps.iter().filter_map(|step| step.stream()) {
        streams.extend(Some(stream).filter(|stream| !streams.contains(stream)));
    }
    (is_x86_feature_detected!("avx2") && steps.len() <= SUM.into() && streams.len() <= STREAMS.len()).then_some(())?;
    let mut this = Loop { a: Assembler::new(), width, steps, streams };
    this.function()?;
    this.a.try_install(owner)
}

impl Loop<'_> {
    fn register(&self, stream: Stream) -> Register {
        STREAMS[self.streams.iter().position(|&known| known == stream).expect("every stream is listed")]
    }

    /// `rsi` counts the rounds that are left, and `rax` those that are done.
    fn function(&mut self) -> Option<()> {
        let done = self.a.label();
        x64!(self.a; xor eax, eax; vpxor Rx(SUM), Rx(SUM), Rx(SUM));
        for (stream, register) in self.streams.iter().zip(STREAMS) {
            self.a.load_slot(register, Address(RDI, argument(stream.array)));
            self.a.decode(register, register);
            x64!(self.a
                ; mov esi, [rdi]; add esi, [rdi + argument(stream.offset)]
                ; shl rsi, stream.kind.size().ilog2() as i8; lea Rq(register), [Rq(register) + rsi + ELEMENTS]
            );
        }
        self.leave_if_dependent(done);
        for (step, to) in self.steps.iter().zip(0u8..) {
            match (*step, self.width) {
                (Step::Invariant(index), 1) => x64!(self.a; vpbroadcastb Ry(to), BYTE [rdi + argument(index)]),
                (Step::Invariant(index), 2) => x64!(self.a; vpbroadcastw Ry(to), WORD [rdi + argument(index)]),
                (Step::Invariant(index), 4) => x64!(self.a; vpbroadcastd Ry(to), DWORD [rdi + argument(index)]),
                (Step::Invariant(index), _) => x64!(self.a; vpbroadcastq Ry(to), QWORD [rdi + argument(index)]),
                _ => {}
            }
        }
        x64!(self.a; movsxd rsi, DWORD [rdi + argument(1)]; movsxd rdi, DWORD [rdi]; sub rsi, rdi);
        self.rounds(UNROLLED)?;
        self.rounds(1)?;
        x64!(self.a
            ; =>done
            ; vextracti128 xmm0, Ry(SUM), 1; vpaddd xmm0, xmm0, Rx(SUM)
            ; vphaddd xmm0, xmm0, xmm0; vphaddd xmm0, xmm0, xmm0
            ; vmovd ecx, xmm0; shl rcx, 32; or rax, rcx
            ; vzeroupper; ret
        );
        Some(())
    }

    /// A step now runs for several rounds before the next one does. That is wrong if the later step
    /// is ahead in the same array by less than a vector, and either of them stores.
    fn leave_if_dependent(&mut self, done: dynasmrt::DynamicLabel) {
        let steps = self.steps;
        let pairs =
            steps.iter().enumerate().flat_map(|(at, &later)| steps[..at].iter().map(move |&step| [step, later]));
        for pair in pairs.filter(|pair| pair.iter().any(|step| matches!(step, Step::Store(..)))) {
            let [Some(earlier), Some(later)] = pair.map(Step::stream) else { continue };
            if earlier != later && earlier.kind == later.kind {
                let [earlier, later] = [earlier, later].map(|stream| self.register(stream));
                x64!(self.a; lea rsi, [Rq(later) - 1]; sub rsi, Rq(earlier); cmp rsi, BYTES as i32 - 1; jb =>done);
            }
        }
    }

    /// A loop of so many vectors a round, for as long as that many are left.
    fn rounds(&mut self, vectors: usize) -> Option<()> {
        let (lanes, [head, end]) = (BYTES / self.width, [(); 2].map(|()| self.a.label()));
        let count = (lanes * vectors) as i32;
        x64!(self.a; sub rsi, count; jl =>end; .align 32; =>head);
        for first in (0..vectors).map(|vector| lanes * vector) {
            self.steps.iter().zip(0..).try_for_each(|(&step, to)| self.step(step, to, first))?;
        }
        for (stream, register) in self.streams.iter().zip(STREAMS) {
            x64!(self.a; add Rq(register), count * stream.kind.size() as i32);
        }
        x64!(self.a; add eax, count; sub rsi, count; jge =>head; =>end; add rsi, count);
        Some(())
    }

    /// For the vector that starts `first` elements into the round.
    fn step(&mut self, step: Step, to: u8, first: usize) -> Option<()> {
        let place = |stream: Stream| Address(self.register(stream), (first * stream.kind.size()) as i32);
        match (step, step.stream().map(place), self.width) {
            (Step::Invariant(_), ..) => {}
            (Step::Load(stream), Some(Address(base, offset)), width) => match (stream.kind, width) {
                (kind, _) if kind.size() == width => x64!(self.a; vmovdqu Ry(to), [Rq(base) + offset]),
                (Kind::Byte, 4) => x64!(self.a; vmovq Rx(to), QWORD [Rq(base) + offset]; vpmovsxbd Ry(to), Rx(to)),
                (Kind::Short, 4) => x64!(self.a; vpmovsxwd Ry(to), OWORD [Rq(base) + offset]),
                (Kind::Char, 4) => x64!(self.a; vpmovzxwd Ry(to), OWORD [Rq(base) + offset]),
                _ => return None,
            },
            (Step::Store(stream, value), Some(Address(base, offset)), width) if stream.kind.size() == width => {
                x64!(self.a; vmovdqu [Rq(base) + offset], Ry(value))
            }
            (Step::Binary(operation, kind, left, right), ..) => return self.binary(operation, kind, [to, left, right]),
            (Step::Min(left, right), _, 4) => x64!(self.a; vpminsd Ry(to), Ry(left), Ry(right)),
            (Step::Max(left, right), _, 4) => x64!(self.a; vpmaxsd Ry(to), Ry(left), Ry(right)),
            (Step::SquareRoot(value), _, 8) => x64!(self.a; vsqrtpd Ry(to), Ry(value)),
            (Step::IntToFloat(value), _, 4) => x64!(self.a; vcvtdq2ps Ry(to), Ry(value)),
            (Step::AddToSum(value), _, 4) => x64!(self.a; vpaddd Ry(SUM), Ry(SUM), Ry(value)),
            _ => return None,
        }
        Some(())
    }

    fn binary(&mut self, operation: u8, kind: Kind, [to, left, right]: [u8; 3]) -> Option<()> {
        macro_rules! instructions {
            ($($operation:ident, $is_float:literal, $width:pat => $name:ident,)*) => {
                match (operation, matches!(kind, Kind::Float | Kind::Double), self.width) {
                    $((op::$operation, $is_float, $width) => x64!(self.a; $name Ry(to), Ry(left), Ry(right)),)*
                    _ => return None,
                }
            };
        }
        instructions! {
            IADD, false, 1 => vpaddb,
            IADD, false, 2 => vpaddw,
            IADD, false, 4 => vpaddd,
            IADD, false, 8 => vpaddq,
            ISUB, false, 1 => vpsubb,
            ISUB, false, 2 => vpsubw,
            ISUB, false, 4 => vpsubd,
            ISUB, false, 8 => vpsubq,
            IMUL, false, 2 => vpmullw,
            IMUL, false, 4 => vpmulld,
            ISHL, false, 4 => vpsllvd,
            ISHL, false, 8 => vpsllvq,
            ISHR, false, 4 => vpsravd,
            IUSHR, false, 4 => vpsrlvd,
            IUSHR, false, 8 => vpsrlvq,
            IAND, false, _ => vpand,
            IOR, false, _ => vpor,
            IXOR, false, _ => vpxor,
            IADD, true, 4 => vaddps,
            IADD, true, 8 => vaddpd,
            ISUB, true, 4 => vsubps,
            ISUB, true, 8 => vsubpd,
            IMUL, true, 4 => vmulps,
            IMUL, true, 8 => vmulpd,
            IDIV, true, 4 => vdivps,
            IDIV, true, 8 => vdivpd,
        }
        Some(())
    }
}
