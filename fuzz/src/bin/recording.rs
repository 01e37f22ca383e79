//! The reader of flight recordings, through to the report.
#![no_main]

use rjvm_analyze::intake::{Intake, Kind};
use rjvm_analyze::report::{Extent, Report};
use rjvm_analyze::{gclog, observation, recording};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    rjvm_fuzz::with_file(bytes, |file| {
        let Ok(Intake { mut items, mut skipped }) = Intake::of(&[file], None) else { return };
        items.retain(|item| item.kind == Kind::Recording);
        for recording in recording::read(&items, &gclog::Options::default(), &mut skipped) {
            let (runs, observations) =
                (Vec::from_iter(recording.run.clone()), [observation::of_recording(&recording, &[], false)]);
            let extent = Extent { top: 10, show_values: false, appendix: true };
            rjvm_fuzz::render(&Report::of(&[], runs, &observations, &[], None, extent));
        }
    });
});
