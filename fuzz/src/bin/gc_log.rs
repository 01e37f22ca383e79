//! The GC log readers, through to the report.
#![no_main]

use rjvm_analyze::gclog;
use rjvm_analyze::report::{Extent, Report};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    rjvm_fuzz::with_file(bytes, |file| {
        gclog::is_log(file);
        if let Ok(runs) = gclog::analyze(&[file], &gclog::Options::default()) {
            rjvm_fuzz::render(&Report::new(
                &[],
                runs,
                &[],
                None,
                Extent { top: 10, show_values: false, appendix: true },
            ));
        }
    });
});
