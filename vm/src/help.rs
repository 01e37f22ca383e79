//! The text of `-help` and `-X`.

use rjvm_runtime::flags::{FlagValue, Flags, Role};

pub const USAGE: &str = "\
Usage: rjava [options] <mainclass> [args...]
   or  rjava [options] -jar <jarfile> [args...]
   or  rjava [options] -m <module>[/<mainclass>] [args...]
   or  rjava [options] <sourcefile> [args...]

rjava takes the command line of java, and runs on the JDK in JAVA_HOME, else that of the java on PATH.

    -cp, -classpath, --class-path <path>    folders, jars and folder/* to search, separated by :
    -p, --module-path <path>                folders of modules
    --add-modules, --add-opens, --add-exports, --add-reads, --patch-module, --limit-modules,
    --upgrade-module-path, --list-modules, --describe-module, --enable-preview, --source, --dry-run
    -D<name>=<value>                        set a system property
    -ea, -da [:<package>...|:<class>]       turn assertions on or off; -esa and -dsa for the JDK's
    -javaagent:<jar>[=<options>]            load a Java agent
    -verbose:gc, -verbose:class             log collections or class loading
    -version, --version, -showversion       print the version
    @<file>                                 read more options from a file
    --make-java-home <folder>               make a JAVA_HOME whose bin/java is rjava
    -X, --help-extra                        list the memory, logging and -XX options

To find a leak:
    rjava -XX:+HeapDumpOnOutOfMemoryError -Xlog:gc*:file=gc.log -cp classes Main
    rjvm-analyze java_pid*.hprof gc.log
";

pub fn extra() -> String {
    let mut text = "    -Xms<size>, -Xmx<size>, -Xmn<size>, -Xss<size>
    -Xlog[:<tags>[:<output>[:<decorators>[:filecount=<n>,filesize=<size>]]]]
    -Xint, -Xcomp, -Xrs, -Xbootclasspath/a:<path>, -XshowSettings[:<part>]
    -XX:VMOptionsFile=<file>, -XX:Flags=<file>

"
    .to_owned();
    for flag in Flags::default().all().filter(|flag| flag.role != Role::Fixed) {
        let form = match flag.value {
            FlagValue::Switch(_) => format!("{}{}", if flag.is_on() { '-' } else { '+' }, flag.name),
            FlagValue::Number(..) if flag.is_on() => format!("{}={}", flag.name, flag.get()),
            FlagValue::Number(..) => format!("{}=<n>", flag.name),
            FlagValue::Percentage(_) => format!("{}={}", flag.name, f64::from_bits(flag.get() as u64)),
            FlagValue::Text(_) => format!("{}=<text>", flag.name),
        };
        text += &format!("    -XX:{form}\n        {}\n", flag.help);
    }
    text
}
