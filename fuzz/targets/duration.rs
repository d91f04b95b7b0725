//! Runs [`dovetail_fuzz::duration`] under libFuzzer.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    dovetail_fuzz::duration(text);
});
