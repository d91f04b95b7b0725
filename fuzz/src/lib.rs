//! What must hold for any input to the readers. Each function panics if it does not, and returns
//! whether the input was accepted.
//!
//! `fuzz/run` drives one of them with libFuzzer. The tests give them the seeds.

use dovetail_api::DurationOrNever;
use dovetail_aws::OfflineEc2;
use dovetail_cloud::Catalog;
use dovetail_manifests::{Diagnostics, Manifests, Settings, Severity};
use dovetail_planner::config::Gate;
use dovetail_resources::Quantity;

/// A duration that is accepted is written back unchanged.
pub fn duration(text: &str) -> bool {
    let Ok(read) = text.parse::<DurationOrNever>() else { return false };
    assert_eq!(read.to_string(), text);
    if let Some(length) = read.duration() {
        assert_eq!(length.get().as_nanos(), length.signed().as_nanos().max(0).unsigned_abs());
    }
    true
}

/// A quantity that is accepted survives being written and read again.
pub fn quantity(text: &str) -> bool {
    let Ok(amount) = text.parse::<Quantity>() else { return false };
    assert_eq!(amount.to_string().parse(), Ok(amount));
    assert_eq!(amount + amount, amount.times(2));
    assert!(amount.millis().abs() >= amount.units().abs());
    true
}

/// Manifests become a snapshot, or else there is an error that names their file.
pub fn manifest(bytes: &[u8]) -> bool {
    // Sizing the built-in catalog would take most of each run.
    let settings = Settings::default().with_catalog(Catalog::new("nowhere", "USD", []));
    let settings = Gate::ALL.iter().copied().fold(settings, Settings::with_gate);
    let mut diagnostics = Diagnostics::default();
    let manifests = Manifests::from_reader(OfflineEc2, "input", bytes, &mut diagnostics);
    let is_accepted = manifests.into_snapshot(settings, &mut diagnostics).is_ok();
    let error = diagnostics.iter().find(|it| it.severity() == Severity::Error);
    assert_eq!(error.map(|error| error.file()), (!is_accepted).then_some(Some("input")));
    is_accepted
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A seed that is refused would lead the fuzzer nowhere.
    fn assert_seeds_are_accepted(target: &str, check: fn(&str) -> bool) {
        let folder = format!("{}/seeds/{target}", env!("CARGO_MANIFEST_DIR"));
        for seed in fs::read_dir(folder).unwrap() {
            let path = seed.unwrap().path();
            assert!(check(&fs::read_to_string(&path).unwrap()), "{}", path.display());
        }
    }

    #[test]
    fn seeds_are_accepted() {
        assert_seeds_are_accepted("duration", duration);
        assert_seeds_are_accepted("quantity", quantity);
        assert_seeds_are_accepted("manifest", |text| manifest(text.as_bytes()));
    }
}
