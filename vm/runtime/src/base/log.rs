//! Unified logging: `-Xlog:SELECTORS:OUTPUT:DECORATORS:OPTIONS`, and the output of the legacy GC log.

use std::fmt::{Arguments, Write as _};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;

use crate::base::machine;
use crate::base::vm::vm;

const LEVELS: [&str; 6] = ["trace", "debug", "info", "warning", "error", "off"];
const TIME: &str = "%Y-%m-%dT%H:%M:%S%.3f%z";

/// Indexes `LEVELS`.
#[derive(Clone, Copy)]
pub enum Level {
    Trace,
    Debug,
    Info,
}

/// With their short names, in the order in which they are printed.
const DECORATORS: [(&str, &str); 12] = [
    ("time", "t"),
    ("utctime", "utc"),
    ("uptime", "u"),
    ("timemillis", "tm"),
    ("uptimemillis", "um"),
    ("timenanos", "tn"),
    ("uptimenanos", "un"),
    ("hostname", "hn"),
    ("pid", "p"),
    ("tid", "ti"),
    ("level", "l"),
    ("tags", "tg"),
];

#[derive(Debug)]
struct Selector {
    tags: Vec<String>,
    /// Whether a line may have other tags too.
    is_wildcard: bool,
    level: usize,
}

/// One `-Xlog` option.
#[derive(Debug)]
pub struct OutputSpec {
    selectors: Vec<Selector>,
    target: String,
    decorators: Vec<&'static str>,
    file_count: u64,
    file_size: u64,
    /// Whether a message of several lines becomes one.
    folds_lines: bool,
    is_legacy: bool,
}

/// A number of bytes with an optional K, M, G or T.
pub fn parse_size(text: &str) -> Option<u64> {
    let unit = text.chars().last().and_then(|last| "kmgt".find(last.to_ascii_lowercase()));
    let digits = &text[..text.len() - usize::from(unit.is_some())];
    let number = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
    number.checked_mul(1 << unit.map_or(0, |unit| 10 * (unit + 1)))
}

impl OutputSpec {
    /// `text` is what follows `-Xlog:`.
    pub fn parse(text: &str) -> Result<OutputSpec, String> {
        let mut is_quoted = false;
        let mut parts = text.split(|character| {
            is_quoted ^= character == '"';
            character == ':' && !is_quoted
        });
        OutputSpec::of_parts(std::array::from_fn(|_| parts.next().unwrap_or_default()))
    }

    /// The selectors, the output, the decorators and the options. One that is empty has its default.
    pub fn of_parts(parts: [&str; 4]) -> Result<OutputSpec, String> {
        let defaults = ["all", "stdout", "uptime,level,tags", ""];
        let [selectors, target, decorators, options] =
            std::array::from_fn(|index| if parts[index].is_empty() { defaults[index] } else { parts[index] });
        // HotSpot's numbers for the standard streams.
        let target = match target {
            "#0" => "stdout",
            "#1" => "stderr",
            named => named,
        };
        let selector = |text: &str| {
            let (tags, level) = text.split_once('=').unwrap_or((text, "info"));
            let level = LEVELS
                .iter()
                .position(|known| known.eq_ignore_ascii_case(level))
                .ok_or(format!("Invalid level '{level}' in log selection."))?;
            let names = tags
                .trim_end_matches('*')
                .split('+')
                .filter(|&tag| tag != "all")
                .map(str::to_ascii_lowercase)
                .collect();
            Ok::<_, String>(Selector { tags: names, is_wildcard: tags.ends_with('*') || tags == "all", level })
        };
        let asked: Vec<_> = decorators.split(',').filter(|&name| name != "none").collect();
        if let Some(name) =
            asked.iter().find(|&&name| !DECORATORS.iter().any(|&(long, short)| name == long || name == short))
        {
            return Err(format!("Invalid decorator '{name}'."));
        }
        let mut spec = OutputSpec {
            selectors: selectors.split(',').map(selector).collect::<Result<_, _>>()?,
            target: target.strip_prefix("file=").unwrap_or(target).trim_matches('"').to_owned(),
            decorators: DECORATORS
                .iter()
                .filter(|(long, short)| asked.contains(long) || asked.contains(short))
                .map(|names| names.0)
                .collect(),
            file_count: 5,
            file_size: 20 << 20,
            folds_lines: false,
            is_legacy: false,
        };
        for option in options.split(',').filter(|option| !option.is_empty()) {
            match option.split_once('=').map(|(name, value)| (name, parse_size(value))) {
                Some(("filecount", Some(count @ ..=1000))) => spec.file_count = count,
                Some(("filesize", Some(size))) => spec.file_size = size,
                _ if matches!(option, "foldmultilines=true" | "foldmultilines=false") => {
                    spec.folds_lines = option.ends_with("true")
                }
                _ => return Err(format!("Invalid option '{option}' for log output ({target}).")),
            }
        }
        Ok(spec)
    }

    /// The legacy GC log, which has no tags. A `file_size` of 0 is no limit.
    pub fn legacy(path: Option<&str>, file_count: u64, file_size: u64) -> OutputSpec {
        let target = path.unwrap_or("stdout").to_owned();
        let (selectors, decorators) = Default::default();
        OutputSpec { selectors, target, decorators, file_count, file_size, folds_lines: false, is_legacy: true }
    }

    fn wants(&self, level: Level, tags: &str) -> bool {
        let matches = |selector: &&Selector| {
            selector.tags.iter().all(|tag| tags.split(',').any(|has| has == tag))
                && (selector.is_wildcard || selector.tags.len() == tags.split(',').count())
        };
        self.selectors.iter().rfind(matches).is_some_and(|selector| selector.level <= level as usize)
    }
}

struct Output {
    spec: OutputSpec,
    /// `None` for a standard stream.
    path: Option<PathBuf>,
    sink: Box<dyn Write + Send>,
    written: u64,
    /// Each decoration is padded to the widest so far.
    widths: [usize; DECORATORS.len()],
}

impl Output {
    /// Moves the file to a free numbered name, or over the oldest, and starts a new one.
    fn rotate(&mut self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let digits = self.spec.file_count.saturating_sub(1).to_string().len();
        let archives = (0..self.spec.file_count).map(|number| path.with_added_extension(format!("{number:0digits$}")));
        let age = |archive: &PathBuf| archive.metadata().and_then(|metadata| metadata.modified()).ok();
        if let Some(archive) =
            archives.min_by_key(age).filter(|_| path.symlink_metadata().is_ok_and(|file| file.is_file()))
        {
            std::fs::rename(path, archive)?;
        }
        // Appending leaves no hole when logrotate's `copytruncate` has emptied the file.
        let file = File::options().write(true).create(true).truncate(true).custom_flags(libc::O_APPEND).open(path)?;
        (self.sink, self.written) = (Box::new(file), 0);
        Ok(())
    }

    fn write(&mut self, level: Level, tags: &str, text: Arguments) -> io::Result<()> {
        let mut line = String::new();
        for (name, width) in self.spec.decorators.iter().zip(&mut self.widths) {
            let decoration = decoration(name, level, tags);
            *width = decoration.len().max(*width);
            _ = write!(line, "[{decoration:width$}]");
        }
        let mut text = text.to_string();
        if self.spec.folds_lines {
            text = text.replace('\\', r"\\").replace('\n', r"\n");
        }
        _ = writeln!(line, "{}{text}", if line.is_empty() { "" } else { " " });
        self.sink.write_all(line.as_bytes())?;
        self.written += line.len() as u64;
        if !self.is_full() {
            return Ok(());
        }
        // Something else may have emptied it.
        let file = self.path.as_ref().and_then(|path| path.metadata().ok()).filter(|file| file.is_file());
        self.written = file.map_or(0, |file| file.len());
        if self.is_full() { self.rotate() } else { Ok(()) }
    }

    fn is_full(&self) -> bool {
        self.spec.file_count > 0 && (1..=self.written).contains(&self.spec.file_size)
    }

    fn open(spec: OutputSpec) -> Result<Output, String> {
        let sink: Box<dyn Write + Send> =
            if spec.target == "stderr" { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        let path = (!matches!(&*spec.target, "stdout" | "stderr")).then(|| {
            let now = jiff::ZonedDateTime::now().strftime("%Y-%m-%d_%H-%M-%S").to_string();
            PathBuf::from(
                super::machine::with_process_id(&spec.target).replace("%t", &now).replace("%hn", &host_name()),
            )
        });
        let mut output = Output { spec, path, sink, written: 0, widths: Default::default() };
        output.rotate().map_err(|error| format!("Error opening log file '{}': {error}", output.spec.target))?;
        Ok(output)
    }
}

fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned()
}

/// The date and time so long `ago`.
pub(crate) fn local_time(ago: Duration) -> String {
    (&jiff::ZonedDateTime::now() - ago).strftime(TIME).to_string()
}

fn decoration(name: &str, level: Level, tags: &str) -> String {
    let uptime = vm().uptime();
    match name {
        "time" => local_time(Duration::ZERO),
        "utctime" => jiff::Timestamp::now().strftime(TIME).to_string(),
        "uptime" => format!("{:.3}s", uptime.as_secs_f64()),
        "timemillis" => format!("{}ms", UNIX_EPOCH.elapsed().unwrap_or_default().as_millis()),
        "uptimemillis" => format!("{}ms", uptime.as_millis()),
        "timenanos" => format!("{}ns", machine::nano_time()),
        "uptimenanos" => format!("{}ns", uptime.as_nanos()),
        "hostname" => host_name(),
        "pid" => std::process::id().to_string(),
        // SAFETY: `gettid` has no preconditions.
        "tid" => unsafe { libc::gettid() }.to_string(),
        "level" => LEVELS[level as usize].to_owned(),
        _ => tags.to_owned(),
    }
}

/// The first output is standard output, which the management interface can switch tags on for.
pub(crate) struct Log(Mutex<Vec<Output>>);

impl Log {
    pub fn open(specs: Vec<OutputSpec>) -> Result<Log, String> {
        let log = Log(Mutex::new(vec![Output::open(OutputSpec::parse("all=off")?)?]));
        specs.into_iter().try_for_each(|spec| log.configure(spec))?;
        Ok(log)
    }

    /// Options that name one output share it.
    pub fn configure(&self, mut spec: OutputSpec) -> Result<(), String> {
        let mut outputs = self.0.lock();
        match outputs.iter_mut().find(|output| output.spec.target == spec.target && !spec.is_legacy) {
            Some(output) => {
                output.spec.selectors.append(&mut spec.selectors);
                output.spec.decorators = spec.decorators;
                output.spec.folds_lines |= spec.folds_lines;
            }
            None => outputs.push(Output::open(spec)?),
        }
        Ok(())
    }

    pub fn disable(&self) {
        let mut outputs = self.0.lock();
        outputs.truncate(1);
        outputs[0].spec.selectors.truncate(1);
    }

    pub fn rotate(&self) -> Result<(), String> {
        let mut outputs = self.0.lock();
        let mut rotating = outputs.iter_mut().filter(|output| output.spec.file_count > 0);
        rotating.try_for_each(|output| output.rotate().map_err(|error| format!("{}: {error}", output.spec.target)))
    }

    pub fn describe(&self) -> String {
        let spell = |selector: &Selector| match (selector.tags.join("+"), selector.is_wildcard) {
            (tags, _) if tags.is_empty() => format!("all={}", LEVELS[selector.level]),
            (tags, is_wildcard) => format!("{tags}{}={}", if is_wildcard { "*" } else { "" }, LEVELS[selector.level]),
        };
        let mut text = "Log output configuration:\n".to_owned();
        for (number, Output { spec, .. }) in self.0.lock().iter().enumerate() {
            let selectors: Vec<_> = spec.selectors.iter().map(spell).collect();
            _ = writeln!(text, " #{number}: {} {} {}", spec.target, selectors.join(","), spec.decorators.join(","));
        }
        text
    }

    pub fn has_outputs(&self) -> bool {
        let outputs = self.0.lock();
        outputs.len() > 1 || outputs[0].spec.selectors.len() > 1
    }

    /// Whether standard output gets these tags.
    pub fn is_on(&self, tags: &str) -> bool {
        self.0.lock()[0].spec.wants(Level::Info, tags)
    }

    pub fn switch(&self, selector: &str, is_on: bool) {
        let spec = OutputSpec::parse(&format!("{selector}={}", if is_on { "info" } else { "off" }));
        self.0.lock()[0].spec.selectors.extend(spec.into_iter().flat_map(|spec| spec.selectors));
    }

    pub fn info(&self, tags: &'static str, text: Arguments) {
        self.write(Level::Info, tags, text);
    }

    pub fn wants(&self, level: Level, tags: &str) -> bool {
        self.0.lock().iter().any(|output| output.spec.wants(level, tags))
    }

    pub fn write(&self, level: Level, tags: &'static str, text: Arguments) {
        self.write_where(|output| output.spec.wants(level, tags), level, tags, text);
    }

    pub fn legacy(&self, text: Arguments) {
        self.write_where(|output| output.spec.is_legacy, Level::Info, "", text);
    }

    /// Only a file has one.
    pub fn legacy_header(&self, text: Arguments) {
        self.write_where(|output| output.spec.is_legacy && output.path.is_some(), Level::Info, "", text);
    }

    /// A log that can't be written must not stop the program.
    fn write_where(&self, is_wanted: impl Fn(&Output) -> bool, level: Level, tags: &str, text: Arguments) {
        for output in self.0.lock().iter_mut().filter(|output| is_wanted(output)) {
            _ = output.write(level, tags, text);
        }
    }
}
