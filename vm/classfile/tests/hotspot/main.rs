//! The format checks and the verifiers, against HotSpot.
//!
//! Needs a JDK, and Debian's `libeclipse-jdt-core-java` (a compiler that still emits `jsr`),
//! `libguava-java` and `libh2-java`. `MUTANTS` sets how many mutants each sample set gets.

mod library;

use std::fs;
use std::path::Path;
use std::process::Command;

use library::{Classes, JDK, Library, parse};
use rjvm_classfile::verify::VerifyFailure;
use rjvm_classfile::{ParseError, op};

const ECJ: &str = "/usr/share/java/eclipse-jdt-core.jar";

/// Verifies every class with both verifiers, and gives how many passed each.
fn verify_all(classes: &Classes) -> [usize; 2] {
    let mut library = Library::new(classes);
    let mut passed = [0; 2];
    for (name, bytes) in classes {
        let mut class = parse(bytes, name, false).unwrap();
        for (count, version) in passed.iter_mut().zip([class.major_version, 49]) {
            class.major_version = version;
            match library.verify(&class).0 {
                Ok(()) => *count += 1,
                // A jar's own dependencies are absent.
                Err(VerifyFailure::Load) if !std::ptr::eq(classes, &*JDK) => {}
                // Calls to the static and default methods of interfaces came later.
                Err(failure) if version == 49 && failure.to_string().contains("Illegal type at constant pool") => {}
                Err(failure) => panic!("{name} as version {version}: {failure}"),
            }
        }
    }
    passed
}

#[test]
fn the_jdk_verifies() {
    let [checked, inferred] = verify_all(&JDK);
    assert!(checked == JDK.len() && checked > 20_000 && inferred > 18_000, "{checked} and {inferred} of {}", JDK.len());
}

#[test]
fn libraries_verify() {
    for jar in [ECJ, "/usr/share/java/guava.jar", "/usr/share/java/h2.jar"] {
        let classes = library::archive(Path::new(jar));
        let [checked, inferred] = verify_all(&classes);
        assert!(
            checked > classes.len() * 8 / 10 && inferred > classes.len() * 7 / 10,
            "{jar}: {checked} and {inferred} of {}",
            classes.len()
        );
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&[output.stderr, output.stdout].concat())
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Changes a few bytes: in half the cases anywhere, and otherwise in a method's code or just after it,
/// where its handlers and its stack map are.
fn mutate(original: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let class = parse(original, "sample", true).unwrap();
    let codes: Vec<_> = class.methods.iter().filter_map(|method| method.code.as_ref()).collect();
    let mut bytes = original.to_vec();
    let offset = |part: &[u8]| part.as_ptr() as usize - original.as_ptr() as usize;
    let range = match random.choice(&codes).filter(|_| random.u8(..4) > 0) {
        Some(code) => match code.attributes.find(&class.constants, "StackMapTable").filter(|_| random.u8(..3) == 0) {
            Some(table) => offset(table)..offset(table) + table.len(),
            None => offset(code.bytes) - 8..offset(code.bytes) + code.bytes.len() + 2 + 8 * code.handlers.len(),
        },
        None => 0..bytes.len(),
    };
    for _ in 0..1 + random.u8(..8) / 7 {
        let at = random.usize(range.clone());
        bytes[at] = match random.u8(..6) {
            0 => bytes[at].wrapping_add(1),
            1 => bytes[at].wrapping_sub(1),
            2 => bytes[at] ^ 1 << random.u8(..8),
            3 => original[random.usize(range.clone())],
            4 => random.u8(..9),
            _ => random.u8(..=op::JSR_W),
        };
    }
    bytes
}

/// Compiles the samples with `compiler`, gives them `version` if any, and compares the fate of their mutants.
fn compare_mutants(compiler: &[&str], version: Option<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let (sources, samples) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hotspot/java"), folder.path().join("samples"));
    run(Command::new(compiler[0])
        .args(&compiler[1..])
        .args(["-g", "-nowarn", "-d"])
        .arg(&samples)
        .current_dir(&sources));
    let mut classes = Classes::new();
    for path in library::files(&samples) {
        let mut bytes = fs::read(&path).unwrap();
        bytes[7] = version.unwrap_or(bytes[7]);
        classes.insert(path.file_stem().unwrap().to_string_lossy().into_owned(), bytes);
    }
    let mut originals: Vec<&Vec<u8>> = classes.values().collect();
    originals.sort();

    let count = std::env::var("MUTANTS").map_or(4000, |count| count.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(count);
    let by_size: Vec<&Vec<u8>> = originals.iter().flat_map(|&bytes| vec![bytes; bytes.len() / 300 + 1]).collect();
    let mut mutants: Vec<Vec<u8>> = originals.iter().map(|&bytes| bytes.clone()).collect();
    mutants.extend((0..count).map(|_| mutate(by_size[random.usize(..by_size.len())], &mut random)));
    let framed = mutants.iter().flat_map(|bytes| [&(bytes.len() as i32).to_be_bytes()[..], bytes].concat());
    let batch = folder.path().join("batch");
    fs::write(&batch, framed.chain([0xff; 4]).collect::<Vec<u8>>()).unwrap();
    let answers = run(Command::new("java").args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]).args([
        sources.join("Oracle.java"),
        samples,
        batch,
    ]));
    assert_eq!(answers.lines().count(), mutants.len());

    let mut library = Library::new(&classes);
    let (mut differences, mut rejected, mut other_errors) = (Vec::new(), 0, 0);
    for (index, (bytes, answer)) in mutants.iter().zip(answers.lines()).enumerate() {
        let [stage, expected, loaded, message] = answer.splitn(4, '\t').collect::<Vec<_>>()[..] else {
            panic!("{answer}")
        };
        assert!(index >= originals.len() || expected.is_empty(), "{answer}");
        let class = parse(bytes, "mutant", false);
        // A missing, final or circular superclass is the VM's to find, before it verifies.
        if stage == "define" && !matches!(expected, "ClassFormatError" | "UnsupportedClassVersionError") {
            continue;
        }
        // We fall back on inference whatever is wrong with the table, and HotSpot only for some faults.
        if version == Some(50) && message.starts_with("StackMapTable format error") {
            continue;
        }
        // A missing class ends type checking with no fallback, unless another fault is found first.
        if version == Some(50)
            && expected == "NoClassDefFoundError"
            && let Ok(mut strict) = parse(bytes, "mutant", false)
        {
            strict.major_version = 51;
            if matches!(library.verify(&strict).0, Err(VerifyFailure::Verify(_) | VerifyFailure::ClassFormat(_))) {
                continue;
            }
        }
        // HotSpot merges the states of a subroutine's callers, and so refuses some safe code that we accept.
        if message.ends_with("Illegal return from subroutine") {
            continue;
        }
        let (error, ours) = match class.map(|class| library.verify(&class)) {
            Ok((Ok(()), asked)) => {
                let needless: Vec<_> =
                    asked.iter().filter(|&name| !loaded.split(';').any(|other| other == name)).collect();
                // What is loaded before the fallback depends on the order of the methods, which HotSpot shuffles.
                if needless.is_empty() || !expected.is_empty() || version == Some(50) {
                    ("", String::new())
                } else {
                    ("loads", format!("{needless:?}"))
                }
            }
            Ok((Err(VerifyFailure::Verify(message)), _)) => ("VerifyError", message),
            Ok((Err(VerifyFailure::ClassFormat(message)), _)) | Err(ParseError::ClassFormat(message)) => {
                ("ClassFormatError", message)
            }
            Err(ParseError::UnsupportedClassVersion(message)) => ("UnsupportedClassVersionError", message),
            Ok((Err(VerifyFailure::Load), _)) | Err(ParseError::NoClassDefFound(_)) => {
                ("NoClassDefFoundError", String::new())
            }
        };
        rejected += usize::from(!error.is_empty());
        if error != expected && !expected.is_empty() && !matches!(error, "" | "loads") {
            other_errors += 1;
        } else if error != expected {
            differences.push(format!(
                "{index}: HotSpot [{expected}] {message:.200} | ours [{error}] {:.200}",
                ours.replace('\n', " ")
            ));
        }
    }
    println!("{rejected} of {} rejected, {other_errors} with another error than HotSpot's", mutants.len());
    assert!(differences.is_empty(), "{} differences:\n{}", differences.len(), differences.join("\n"));
    // One changed byte can make two faults, and either may be found first.
    assert!(other_errors <= rejected / 200);
    assert!((mutants.len() / 2..mutants.len() * 19 / 20).contains(&rejected), "{rejected} rejected");
}

#[test]
fn mutants_of_current_classes() {
    compare_mutants(&["javac", "-parameters", "Classic.java", "Modern.java"], None);
}

#[test]
fn mutants_of_version_50_fall_back_on_inference() {
    compare_mutants(&["javac", "--release", "8", "Classic.java"], Some(50));
}

#[test]
fn mutants_of_classes_with_subroutines() {
    let ecj = [
        "java",
        "-cp",
        ECJ,
        "org.eclipse.jdt.internal.compiler.batch.Main",
        "-proc:none",
        "-source",
        "1.3",
        "-target",
        "1.1",
        "Classic.java",
    ];
    compare_mutants(&ecj, Some(49));
}
