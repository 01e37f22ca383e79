//! The installed JDK, whose class library and native libraries the VM runs.

mod image;

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::library::Library;
use image::Image;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JavaRelease {
    Java17 = 17,
    Java21 = 21,
    Java25 = 25,
}

impl JavaRelease {
    pub const ALL: [JavaRelease; 3] = [JavaRelease::Java17, JavaRelease::Java21, JavaRelease::Java25];
}

pub struct Jdk {
    pub home: PathBuf,
    /// As in `17.0.15`.
    pub version: String,
    /// With the build, as in `17.0.15+6-LTS`.
    pub runtime_version: String,
    pub(crate) release: JavaRelease,
    pub(crate) image: Image,
    pub(crate) libjava: Library,
}

impl Jdk {
    /// The JDK whose `bin/java` this is, else the one in `JAVA_HOME`, else that of the `java` on `PATH`.
    pub(crate) fn open() -> Result<Jdk, String> {
        let own = std::env::current_exe().ok().filter(|exe| exe.ends_with("bin/java")).and_then(|exe| home_of(&exe));
        let (home, source) = match std::env::var_os("JAVA_HOME").filter(|home| !home.is_empty()) {
            _ if own.as_ref().is_some_and(|own| own.join("release").is_file()) => (own, "its own place"),
            Some(home) => (Some(PathBuf::from(home)), "JAVA_HOME"),
            None => (home_on_path(), "the java on PATH"),
        };
        let opened = match home {
            Some(home) => Jdk::open_at(&home).map_err(|why| format!("{source} leads to {}, {why}", home.display())),
            None => Err("JAVA_HOME is not set, and there is no java on PATH".to_owned()),
        };
        opened.map_err(|why| {
            format!(
                "rjava needs JDK 17, 21 or 25, but {why}.\n\
                 Install one (on Debian 12: apt install openjdk-17-jdk-headless) and set JAVA_HOME to its folder."
            )
        })
    }

    fn open_at(home: &Path) -> Result<Jdk, String> {
        let home = home.canonicalize().map_err(|error| format!("which cannot be opened: {error}"))?;
        let release = std::fs::read_to_string(home.join("release")).map_err(|_| "which has no release file")?;
        let entry = |key: &str| release.lines().find_map(|line| Some(line.strip_prefix(key)?.trim_matches('"')));
        let version = entry("JAVA_VERSION=").unwrap_or_default();
        let runtime_version = entry("JAVA_RUNTIME_VERSION=").unwrap_or(version).to_owned();
        let is_meant = |&release: &JavaRelease| version.split(['.', '-']).next() == Some(&(release as u32).to_string());
        let release = JavaRelease::ALL.into_iter().find(is_meant).ok_or(format!("which is Java {version}"))?;
        let (path, load) = (|name: &str| path_in(&home, name), |name: &str| load_from(&home, name));
        let image = Image::open(load("libjimage.so")?, &path("modules")).ok_or("whose lib/modules cannot be read")?;
        Ok(Jdk { libjava: load("libjava.so")?, image, release, version: version.to_owned(), runtime_version, home })
    }

    pub(crate) fn library(&self, name: &str) -> Result<Library, String> {
        load_from(&self.home, name)
    }
}

fn path_in(home: &Path, name: &str) -> CString {
    CString::new(home.join("lib").join(name).as_os_str().as_bytes()).unwrap_or_default()
}

fn load_from(home: &Path, name: &str) -> Result<Library, String> {
    Library::open(&path_in(home, name)).map_err(|error| format!("whose {name} cannot be loaded: {error}"))
}

fn home_on_path() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let java = std::env::split_paths(&path).map(|folder| folder.join("java")).find(|java| java.is_file())?;
    home_of(&java)
}

fn home_of(java: &Path) -> Option<PathBuf> {
    Some(java.canonicalize().ok()?.parent()?.parent()?.to_owned())
}
