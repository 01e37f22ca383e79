//! Making a JDK folder whose `bin/java` is rjava, for scripts and tools that start `$JAVA_HOME/bin/java`.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::{fs, io};

use crate::base::jdk::Jdk;

/// The folder must not exist. It appears whole, with links to all else of the JDK. An error is for the user.
pub fn make_java_home(folder: &Path) -> Result<(), String> {
    let jdk = Jdk::open()?;
    build(&jdk.home, folder).map_err(|error| format!("Cannot make {}: {error}", folder.display()))
}

fn build(jdk: &Path, folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    if folder.symlink_metadata().is_ok() {
        return Err(io::Error::from_raw_os_error(libc::EEXIST));
    }
    let parent = folder.parent().unwrap_or(&folder);
    fs::create_dir_all(parent)?;
    let part = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o777)).tempdir_in(parent)?;
    link_all_but("bin", jdk, part.path())?;
    fs::create_dir(part.path().join("bin"))?;
    link_all_but("java", &jdk.join("bin"), &part.path().join("bin"))?;
    // A link would lead back to where rjava is installed, and it finds its JDK by its own place.
    fs::copy(std::env::current_exe()?, part.path().join("bin/java"))?;
    fs::rename(part.path(), folder)
}

fn link_all_but(except: &str, from: &Path, into: &Path) -> io::Result<()> {
    for entry in from.read_dir()? {
        let name = entry?.file_name();
        if name != except {
            symlink(from.join(&name), into.join(&name))?;
        }
    }
    Ok(())
}
