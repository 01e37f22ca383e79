//! Links the executable so that the JDK's native libraries take it for the `libjvm.so` they need.

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/libjvm.map");
    for argument in ["-Wl,-soname,libjvm.so", "-Wl,--export-dynamic", &format!("-Wl,--version-script={script}")] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    println!("cargo::rerun-if-changed=libjvm.map");
}
