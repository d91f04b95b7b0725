//! Runs [`dovetail_fuzz::quantity`] under libFuzzer.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    dovetail_fuzz::quantity(text);
});
