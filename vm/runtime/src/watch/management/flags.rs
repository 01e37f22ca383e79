//! `HotSpotDiagnosticMXBean`'s view of the flags.

use rjvm_classfile::descriptor::Kind;

use crate::base::flags::{Flag, FlagValue, Origin, Role};
use crate::base::vm::vm;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::string;
use crate::native::boundary::{self, Buffer, Entered, Object};

/// `jmmVMGlobal`.
#[repr(C)]
pub struct Description {
    name: Object,
    value: u64,
    kind: i32,
    origin: i32,
    /// Bit 0: writable. Bit 1: shown to users.
    properties: u32,
    reserved: [usize; 2],
}

fn describe(flag: &Flag) -> Result<Description> {
    let (kind, value) = match flag.value {
        FlagValue::Switch(_) => (1, flag.get() as u64),
        FlagValue::Text(_) => (2, boundary::to_bits(Some(string::new(&flag.text())?))),
        FlagValue::Number(..) => (3, flag.get() as u64),
        FlagValue::Percentage(_) => (4, flag.get() as u64),
    };
    let (origin, properties) = (*flag.origin.lock() as i32, if flag.role == Role::Manageable { 0b11 } else { 0 });
    Ok(Description { name: Some(string::new(flag.name)?), value, kind, origin, properties, reserved: [0; 2] })
}

/// The handles in the descriptions must outlive the call, so it has no scope of its own.
pub unsafe extern "C" fn get_flags(_: usize, names: Object, out: Buffer<Description>, count: i32) -> i32 {
    let (_entered, flags) = (Entered::new(), &vm().options.flags);
    let chosen: Vec<_> = match names {
        Some(names) => names.objects().filter_map(|name| flags.find(&string::to_rust(name))).collect(),
        None => flags.all().collect(),
    };
    // SAFETY: the caller gives the buffer's length.
    let places = unsafe { out.slice(count as usize) };
    places
        .iter_mut()
        .zip(chosen)
        .map_while(|(place, flag)| describe(flag).map(|description| *place = description).ok())
        .count() as i32
}

natives!(
    fn get_flag_names() -> Result<Handle> {
        string::array(&vm().options.flags.all().map(|flag| flag.name).collect::<Vec<_>>())
    }

    fn set_flag(name: String, value: u64) -> Result<()> {
        let flags = &vm().options.flags;
        let text = match flags.find(&name).map(|flag| &flag.value) {
            // SAFETY: the `jvalue` of a text flag is a string.
            Some(FlagValue::Text(_)) => {
                string::to_rust(unsafe { boundary::from_bits(Kind::Reference, value) }.non_null()?)
            }
            Some(FlagValue::Switch(_)) => (value & 1).to_string(),
            _ => (value as i64).to_string(),
        };
        if let Err(why) = flags.manage(&name, &text, Origin::Management) {
            throw!("IllegalArgumentException", "{why}");
        }
        Ok(())
    }
);
