//! Runs [`dovetail_fuzz::manifest`] under libFuzzer.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    dovetail_fuzz::manifest(bytes);
});
