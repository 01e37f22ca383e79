//! A stand-in for the VM: classes from folders, jars and the JDK's modules, and a `Hierarchy` over them.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rjvm_classfile::verify::{ClassId, Hierarchy, LoadFailed, VerifyFailure, verify};
use rjvm_classfile::{ClassFile, Dialect, ParseError, access, parse_dialect};

/// Class files by class name.
pub type Classes = HashMap<String, Vec<u8>>;

pub static JDK: LazyLock<Classes> = LazyLock::new(|| {
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .find_map(|folder| folder.join("javac").canonicalize().ok());
    let (javac, folder) = (on_path.expect("javac is on PATH"), tempfile::tempdir().unwrap());
    // Not every JDK has `jmods`.
    let mut extract = Command::new(javac.with_file_name("jimage"));
    extract.args(["extract", "--include", "glob:**.class"]).arg(javac.with_file_name("../lib/modules"));
    assert!(extract.current_dir(&folder).status().unwrap().success());
    let read = |entry: walkdir::DirEntry| {
        let in_module: PathBuf = entry.path().strip_prefix(&folder).ok()?.iter().skip(1).collect();
        Some((class_name(in_module.to_str()?)?.to_owned(), fs::read(entry.path()).unwrap()))
    };
    walkdir::WalkDir::new(&folder).into_iter().flatten().filter_map(read).collect()
});

/// As the JDK's own VM would.
pub fn parse<'a>(bytes: &'a [u8], name: &str, trusted: bool) -> Result<ClassFile<'a>, ParseError> {
    let dialect = Dialect { newest: JDK["java/lang/Object"][7].into(), has_preview: false };
    parse_dialect(bytes, name, trusted, dialect)
}

fn class_name(path: &str) -> Option<&str> {
    path.strip_suffix(".class").filter(|name| !name.ends_with("module-info") && !name.starts_with("META-INF"))
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

pub fn archive(path: &Path) -> Classes {
    let file = File::open(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let mut zip = zip::ZipArchive::new(BufReader::new(file)).unwrap();
    let mut classes = Classes::new();
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index).unwrap();
        let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if let Some(name) = class_name(&path) {
            entry.read_to_end(classes.entry(name.to_owned()).or_default()).unwrap();
        }
    }
    classes
}

/// The classes that verification may load. Each is parsed once.
pub struct Library<'a> {
    own: &'a Classes,
    parsed: Vec<ClassFile<'a>>,
    ids: HashMap<String, ClassId>,
}

struct View<'l, 'a> {
    library: &'l mut Library<'a>,
    class: &'l ClassFile<'l>,
    asked: BTreeSet<String>,
}

const THIS: ClassId = ClassId(usize::MAX);

impl<'a> Library<'a> {
    pub fn new(own: &'a Classes) -> Self {
        Library { own, parsed: Vec::new(), ids: HashMap::new() }
    }

    fn find(&mut self, name: &str) -> Option<ClassId> {
        if !self.ids.contains_key(name) {
            let class = parse(self.own.get(name).or(JDK.get(name))?, name, true).ok()?;
            self.ids.insert(name.to_owned(), ClassId(self.parsed.len()));
            self.parsed.push(class);
        }
        self.ids.get(name).copied()
    }

    /// The outcome, and the classes that the verifier had loaded.
    pub fn verify(&mut self, class: &ClassFile) -> (Result<(), VerifyFailure>, BTreeSet<String>) {
        let mut view = View { library: self, class, asked: BTreeSet::new() };
        (verify(class, &mut view), view.asked)
    }
}

impl View<'_, '_> {
    fn file(&self, id: ClassId) -> &ClassFile<'_> {
        self.library.parsed.get(id.0).unwrap_or(self.class)
    }
}

impl Hierarchy for View<'_, '_> {
    fn this_class(&mut self) -> ClassId {
        THIS
    }

    fn load(&mut self, name: &str) -> Result<ClassId, LoadFailed> {
        self.asked.insert(name.to_owned());
        let id = self.library.find(name).ok_or(LoadFailed)?;
        let mut ancestor = id;
        while self.file(ancestor).super_class != 0 {
            ancestor = self.superclass(ancestor).ok_or(LoadFailed)?;
        }
        Ok(id)
    }

    fn name(&mut self, class: ClassId) -> String {
        self.file(class).name().to_owned()
    }

    fn superclass(&mut self, class: ClassId) -> Option<ClassId> {
        let file = self.file(class);
        let name = file.constants.class_name(file.super_class)?.to_owned();
        if name == self.class.name() { Some(THIS) } else { self.library.find(&name) }
    }

    fn is_interface(&mut self, class: ClassId) -> bool {
        self.file(class).access & access::INTERFACE != 0
    }

    fn declared_access(&mut self, class: ClassId, name: &str, descriptor: &str) -> Option<u16> {
        let file = self.file(class);
        let mut members = file.fields.iter().chain(&file.methods);
        let text = |index| file.constants.utf8(index).unwrap_or_default();
        members
            .find(|member| text(member.name) == name && text(member.descriptor) == descriptor)
            .map(|member| member.access)
    }

    fn in_same_package(&mut self, class: ClassId) -> bool {
        let package = |file: &ClassFile| file.name().rsplit_once('/').map(|(package, _)| package.to_owned());
        package(self.file(class)) == package(self.class)
    }
}
