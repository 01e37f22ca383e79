//! A progress bar on standard error, shown only on a terminal and only for a large dump or a watch.

use std::borrow::Cow;
use std::io::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub struct Progress(ProgressBar);

impl Progress {
    pub fn for_dump(bytes: u64) -> Self {
        if bytes < 16 << 20 {
            return Self(ProgressBar::hidden());
        }
        Self::shown()
    }

    pub fn for_watch() -> Self {
        Self::shown()
    }

    fn shown() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} [{bar:30}] {elapsed} {msg}").expect("the template is valid");
        let bar = ProgressBar::new(100).with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self(bar)
    }

    /// For a long wait, which is also told where there is no terminal.
    pub fn announce(&self, percent: u64, what: String) {
        if self.0.is_hidden() {
            let _ = writeln!(std::io::stderr(), "rjvm-analyze: {what}");
        }
        self.phase(percent, what);
    }

    /// `percent` of the work is usually done when this phase starts.
    pub fn phase(&self, percent: u64, name: impl Into<Cow<'static, str>>) {
        self.0.set_position(percent);
        self.0.set_message(name);
    }
}
