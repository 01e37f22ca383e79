//! Lets the collectors' inner loops use instructions that the oldest x86-64 processors lack.

/// Compiles `work` twice, and runs the copy that counts, finds and shifts bits in single instructions if the processor
/// has them. Mark `work` `#[inline(always)]`: only inlined code gets them.
#[inline(always)]
pub(crate) fn with_bit_instructions<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("popcnt") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "popcnt,bmi1,bmi2")]
        fn fast<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has the instructions.
        return unsafe { fast(work) };
    }
    work()
}
