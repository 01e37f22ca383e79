//! The tags of records and of the items inside heap segments.

pub const STRING: u8 = 0x01;
pub const LOAD_CLASS: u8 = 0x02;
pub const FRAME: u8 = 0x04;
pub const TRACE: u8 = 0x05;
pub const START_THREAD: u8 = 0x0a;
pub const HEAP_DUMP: u8 = 0x0c;
/// The last of the old agent's records, whose tags start at [`STRING`].
pub const CONTROL_SETTINGS: u8 = 0x0e;
pub const HEAP_SEGMENT: u8 = 0x1c;
pub const HEAP_END: u8 = 0x2c;

pub const CLASS: u8 = 0x20;
pub const INSTANCE: u8 = 0x21;
pub const OBJECT_ARRAY: u8 = 0x22;
pub const PRIMITIVE_ARRAY: u8 = 0x23;
pub const ANDROID_ARRAY_WITHOUT_DATA: u8 = 0xc3;
pub const ANDROID_HEAP_NAME: u8 = 0xfe;
