//! SQLite, set up to use our files and our allocator.
//!
//! SQLite opens databases by name, but a name may be too long for it, be deleted, or lead to another dump's database
//! by the time of the second connection. So it is given names that stand for descriptors, which its `open` duplicates.

use std::alloc::Layout;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, PoisonError};

use rusqlite::{Connection, OpenFlags, ffi};

/// Followed by a descriptor's number. No such file can exist.
const DESCRIPTOR: &str = "/proc/rjvm-descriptor-";

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    /// Others may be reading.
    Update,
    /// Nobody else has the file yet, and if anything fails it is thrown away.
    Create,
}

pub fn connect(file: &File, access: Access) -> rusqlite::Result<Connection> {
    static SET_UP: Once = Once::new();
    SET_UP.call_once(set_up);
    // A journal would be found by its name, too.
    let (flags, vfs, pragmas) = match access {
        Access::Read => (OpenFlags::SQLITE_OPEN_READ_ONLY, c"unix", ""),
        Access::Update => (OpenFlags::SQLITE_OPEN_READ_WRITE, c"unix", "PRAGMA journal_mode = MEMORY;"),
        Access::Create => (OpenFlags::SQLITE_OPEN_READ_WRITE, c"unix-none", "PRAGMA journal_mode = OFF;"),
    };
    let name = format!("{DESCRIPTOR}{}", file.as_raw_fd());
    let connection = Connection::open_with_flags_and_vfs(name, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX, vfs)?;
    connection.execute_batch(&format!("{pragmas} PRAGMA synchronous = OFF; PRAGMA cache_size = 16;"))?;
    Ok(connection)
}

/// Has all connections sort in `folder`, or this one in memory if there is none.
pub fn sort_in(connection: &Connection, folder: Option<&Path>) -> anyhow::Result<()> {
    /// SQLite's paths end at 512 bytes.
    const LONGEST: usize = 400;
    static CURRENT: Mutex<Option<(PathBuf, File)>> = Mutex::new(None);
    let Some(folder) = folder else { return Ok(connection.pragma_update(None, "temp_store", "MEMORY")?) };
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    if current.as_ref().is_none_or(|(path, _)| path != folder) {
        let open = File::open(folder)?;
        let short = folder.to_str().filter(|name| name.len() <= LONGEST).map(String::from);
        let name = short.unwrap_or_else(|| format!("/proc/self/fd/{}/.", open.as_raw_fd()));
        connection.pragma_update(None, "temp_store_directory", name)?;
        *current = Some((folder.into(), open));
    }
    Ok(())
}

fn set_up() {
    type Open = unsafe extern "C" fn(*const c_char, c_int, c_int) -> c_int;
    let memory = ffi::sqlite3_mem_methods {
        xMalloc: Some(allocate),
        xFree: Some(free),
        xRealloc: Some(reallocate),
        xSize: Some(size_of_block),
        xRoundup: Some(round_up),
        xInit: Some(initialize),
        xShutdown: None,
        pAppData: std::ptr::null_mut(),
    };
    // SAFETY: SQLite copies the methods, or refuses them if a program that embeds us has used it already. Each
    // function has the type that SQLite calls it by.
    unsafe {
        ffi::sqlite3_config(ffi::SQLITE_CONFIG_MALLOC, &raw const memory);
        let vfs = ffi::sqlite3_vfs_find(c"unix".as_ptr());
        let replace = (*vfs).xSetSystemCall.expect("the bundled SQLite has it");
        replace(vfs, c"open".as_ptr(), Some(std::mem::transmute::<Open, unsafe extern "C" fn()>(open)));
    }
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: SQLite passes a C string. `connect` keeps the descriptor open during the call.
    unsafe {
        let number = CStr::from_ptr(path).to_str().ok().and_then(|path| path.strip_prefix(DESCRIPTOR)?.parse().ok());
        match number {
            Some(descriptor) => libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3),
            None => libc::open(path, flags, mode),
        }
    }
}

/// Each block has its size in front of it, in as many bytes as SQLite aligns to.
const HEADER: usize = 8;

fn layout(size: c_int) -> Layout {
    Layout::from_size_align(size as usize + HEADER, HEADER).expect("SQLite's sizes are below 2 GB")
}

/// # Safety
/// `start` is null, or was allocated with `layout(size)`.
unsafe fn with_header(start: *mut u8, size: c_int) -> *mut c_void {
    if start.is_null() {
        return start.cast();
    }
    // SAFETY: the header is within the block, and aligned.
    unsafe {
        start.cast::<c_int>().write(size);
        start.add(HEADER).cast()
    }
}

extern "C" fn allocate(size: c_int) -> *mut c_void {
    // SAFETY: the layout is not empty.
    unsafe { with_header(std::alloc::alloc(layout(size)), size) }
}

unsafe extern "C" fn reallocate(block: *mut c_void, size: c_int) -> *mut c_void {
    // SAFETY: SQLite passes only live blocks of ours.
    unsafe {
        let (start, old) = (block.byte_sub(HEADER).cast(), layout(size_of_block(block)));
        with_header(std::alloc::realloc(start, old, layout(size).size()), size)
    }
}

unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: SQLite passes only live blocks of ours.
    unsafe { std::alloc::dealloc(block.byte_sub(HEADER).cast(), layout(size_of_block(block))) }
}

unsafe extern "C" fn size_of_block(block: *mut c_void) -> c_int {
    // SAFETY: SQLite passes only live blocks of ours.
    unsafe { block.byte_sub(HEADER).cast::<c_int>().read() }
}

extern "C" fn round_up(size: c_int) -> c_int {
    (size + 7) & !7
}

extern "C" fn initialize(_: *mut c_void) -> c_int {
    ffi::SQLITE_OK
}
