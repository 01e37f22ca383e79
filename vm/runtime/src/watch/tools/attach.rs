//! The attach socket. A tool makes a trigger file and sends SIGQUIT; the VM then listens.
//!
//! A request is a protocol version, an operation and three arguments, each ending in a NUL. The
//! reply is a status on a line, and then text.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{commands, create_until_exit, own_user};
use crate::base::flags::{Flag, Origin};
use crate::base::options::Agent;
use crate::base::vm::vm;
use crate::model::exception;
use crate::model::scope::scope;
use crate::model::thread::{Thread, blocking};
use crate::watch::thread_dump;

const MAX_REQUEST: u64 = 8 << 10;
/// A client that stalls must not keep others out.
const PATIENCE: Duration = Duration::from_secs(30);

fn is_trusted(user: u32) -> bool {
    user == 0 || user == own_user()
}

/// Starts the listener if a tool has asked for it, and says whether one had.
pub fn start_if_asked() -> bool {
    let id = std::process::id();
    let is_trigger = |folder: &str| {
        Path::new(folder).join(format!(".attach_pid{id}")).metadata().is_ok_and(|file| is_trusted(file.uid()))
    };
    [".", "/tmp"].into_iter().any(is_trigger) && start()
}

/// Says whether the listener runs now.
pub fn start() -> bool {
    if vm().options.flags.disable_attach.is_on() {
        return false;
    }
    let path = PathBuf::from(format!("/tmp/.java_pid{}", std::process::id()));
    let Some(listener) = create_until_exit(path, listen) else { return false };
    let started = Thread::start_service("Attach Listener", move || {
        while let Ok((client, _)) = blocking(|| listener.accept()) {
            _ = scope(|| serve(&client));
        }
        Ok(())
    });
    started.map_err(|_| exception::take()).is_ok()
}

/// The socket takes its name only once it is private.
fn listen(path: &PathBuf) -> io::Result<UnixListener> {
    let unpublished = path.with_added_extension("tmp");
    _ = std::fs::remove_file(&unpublished);
    let listener = UnixListener::bind(&unpublished)?;
    std::fs::set_permissions(&unpublished, PermissionsExt::from_mode(0o600))?;
    std::fs::rename(unpublished, path).map(|()| listener)
}

fn peer_user(client: &UnixStream) -> Option<u32> {
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as u32);
    // SAFETY: the option's value is a `ucred`.
    let status = unsafe {
        libc::getsockopt(client.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    (status == 0).then_some(peer.uid)
}

/// For `jmap -histo`, which may name a file.
fn histogram(scope: &str, file: &str) -> Result<String, String> {
    let table = commands::run("GC.class_histogram", &[format!("-all={}", scope == "-all")])?;
    if file.is_empty() {
        return Ok(table);
    }
    std::fs::write(file, table).map_err(|error| format!("Failed to write {file}: {error}"))?;
    Ok(format!("Heap inspection file created: {file}\n"))
}

fn serve(mut client: &UnixStream) -> io::Result<()> {
    if !peer_user(client).is_some_and(is_trusted) {
        return Ok(());
    }
    client.set_read_timeout(Some(PATIENCE))?;
    client.set_write_timeout(Some(PATIENCE))?;
    let parts: Vec<_> =
        blocking(|| BufReader::new(client.take(MAX_REQUEST)).split(0).take(5).collect::<io::Result<_>>())?;
    let parts: Vec<_> = parts.iter().map(|part| String::from_utf8_lossy(part)).collect();
    let outcome = match parts.iter().map(|part| &**part).collect::<Vec<_>>()[..] {
        ["1", "jcmd", line, ..] => commands::run_lines(line, false),
        ["1", "threaddump", options, ..] => Ok(thread_dump::all_threads(options.contains('l'))),
        ["1", "properties", ..] => commands::run_lines("VM.system_properties", false),
        ["1", "agentProperties", ..] => commands::agent_properties(),
        ["1", "inspectheap", scope, file, _] => histogram(scope, file),
        ["1", "dumpheap", path, scope, level] => {
            let options =
                [(scope == "-all").then(|| "-all".into()), (!level.is_empty()).then(|| format!("-gz={level}"))];
            commands::run(
                "GC.heap_dump",
                &Vec::from_iter(options.into_iter().flatten().chain([format!("filename={path}")])),
            )
        }
        ["1", "printflag", name, ..] => {
            Ok(vm().options.flags.find(name).map_or(format!("no such flag '{name}'"), Flag::as_option) + "\n")
        }
        ["1", "setflag", name, value, _] => {
            vm().options.flags.manage(name, value, Origin::Attach).map(|()| String::new())
        }
        ["1", "load", library, is_path, options] => {
            let options = Some(options.into()).filter(|_| !options.is_empty());
            commands::load_agent(&Agent { library: library.into(), is_path: is_path == "true", options })
        }
        ["1", operation, ..] => Err(format!("rjava does not support this form of the operation {operation}")),
        _ => return Ok(()),
    };
    let reply = outcome.map_or_else(|why| format!("-1\n{why}\n"), |text| format!("0\n{text}"));
    blocking(|| client.write_all(reply.as_bytes()))
}
