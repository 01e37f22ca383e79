//! Class files that no compiler writes: each gets its error, and quickly.

use rjvm_classfile::verify::{ClassId, Hierarchy, LoadFailed, VerifyFailure, verify};
use rjvm_classfile::{Dialect, ParseError, op, parse, parse_dialect};

/// The class `A`, with a method `static void m(A)`.
fn class(version: u8, max_locals: u16, code: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, version, 0, 8];
    for text in ["A", "java/lang/Object", "m", "(LA;)V", "Code"] {
        bytes.extend([&[1, 0, text.len() as u8], text.as_bytes()].concat());
    }
    bytes.extend([7, 0, 1, 7, 0, 2]);
    bytes.extend([0x20, 6, 7, 0, 0, 1, 8, 3, 4, 1, 5].into_iter().flat_map(u16::to_be_bytes));
    let length = code.len() as u32;
    bytes.extend(
        [&(length + 12).to_be_bytes()[..], &[0, 2], &max_locals.to_be_bytes(), &length.to_be_bytes(), code, &[0; 6]]
            .concat(),
    );
    bytes
}

/// Knows `A` (1) and `Object` (0), and can load nothing.
struct Bare;

impl Hierarchy for Bare {
    fn this_class(&mut self) -> ClassId {
        ClassId(1)
    }
    fn load(&mut self, _: &str) -> Result<ClassId, LoadFailed> {
        Err(LoadFailed)
    }
    fn name(&mut self, class: ClassId) -> String {
        ["java/lang/Object", "A"][class.0].to_owned()
    }
    fn superclass(&mut self, class: ClassId) -> Option<ClassId> {
        class.0.checked_sub(1).map(ClassId)
    }
    fn is_interface(&mut self, _: ClassId) -> bool {
        false
    }
    fn declared_access(&mut self, _: ClassId, _: &str, _: &str) -> Option<u16> {
        None
    }
    fn in_same_package(&mut self, class: ClassId) -> bool {
        class.0 == 1
    }
}

fn outcome(bytes: &[u8]) -> Result<(), VerifyFailure> {
    verify(&parse(bytes, "A", false).unwrap(), &mut Bare)
}

#[test]
fn failures_say_what_and_where() {
    assert!(outcome(&class(61, 1, &[op::RETURN])).is_ok());
    assert!(matches!(outcome(&class(61, 1, &[op::ALOAD_0, op::ATHROW])), Err(VerifyFailure::Load)));
    let message = outcome(&class(61, 1, &[op::ALOAD_0, op::INEG, op::RETURN])).unwrap_err().to_string();
    assert_eq!(
        message,
        "Bad type on operand stack\nException Details:\n  Location:\n    A.m(LA;)V @1: ineg\n  Reason:\n    \
         Type 'A' is not assignable to integer\n"
    );
}

#[test]
fn every_truncation_is_a_format_error() {
    let bytes = class(61, 1, &[op::RETURN]);
    for (length, trusted) in (0..bytes.len()).flat_map(|length| [(length, false), (length, true)]) {
        assert!(
            matches!(parse(&bytes[..length], "A", trusted), Err(ParseError::ClassFormat(text)) if text == "Truncated class file")
        );
    }
}

#[test]
fn preview_classes_need_the_flag() {
    let mut bytes = class(61, 1, &[op::RETURN]);
    bytes[4..6].fill(0xff);
    assert!(
        matches!(parse(&bytes, "A", false), Err(ParseError::UnsupportedClassVersion(text)) if text.contains("--enable-preview"))
    );
    assert!(parse_dialect(&bytes, "A", false, Dialect { has_preview: true, ..Dialect::JAVA_17 }).is_ok());
}

#[test]
fn exponentially_many_states_are_refused() {
    // Each round may or may not leave a return address in a local of its own.
    let round = |slot: u8| [op::ICONST_0, op::IFEQ, 0, 8, op::JSR, 0, 3, op::ASTORE, slot];
    let code = |rounds: u8| class(49, 100, &(1..=rounds).flat_map(round).chain([op::RETURN]).collect::<Vec<_>>());
    assert!(outcome(&code(4)).is_ok());
    assert!(outcome(&code(60)).unwrap_err().to_string().contains("too complex"));
}
