use dovetail_api::{NodeClaim, labels};
use dovetail_cloud::{Choice, LaunchError, PREFERRED_ZONE, choices};
use serde_json::json;

use crate::{catalog, claim};

fn chosen(claim: &NodeClaim) -> Result<String, LaunchError> {
    let catalog = catalog();
    let name =
        |c: &Choice| format!("{}/{}", c.instance_type.name(), c.label(labels::ZONE).unwrap());
    Ok(choices(claim, catalog.instance_types())?.iter().map(name).collect::<Vec<_>>().join(" "))
}

#[test]
fn what_fits_comes_cheapest_first_and_metal_last_of_all() {
    assert_eq!(chosen(&claim("1", json!([]))).unwrap(), "small/a small/b big/a big/b");
    assert_eq!(chosen(&claim("3", json!([]))).unwrap(), "big/a big/b");
    assert_eq!(chosen(&claim("9", json!([]))).unwrap(), "cheap.metal/a cheap.metal/b");
    assert!(chosen(&claim("65", json!([]))).unwrap_err().abandons_claim());
}

#[test]
fn the_preferred_zone_comes_first_at_each_price() {
    let mut claim = claim("1", json!([]));
    claim.metadata.annotations = Some([(PREFERRED_ZONE.into(), "b".into())].into());
    assert_eq!(chosen(&claim).unwrap(), "small/b small/a big/b big/a");
}

#[test]
fn min_values_keeps_metal_in() {
    let broad = json!([{"key": labels::INSTANCE_TYPE, "operator": "Exists", "minValues": 2}]);
    assert!(chosen(&claim("3", broad)).unwrap().starts_with("cheap.metal/a"));
}

#[test]
fn the_clouds_labels_bind_and_custom_ones_do_not() {
    let exists = |key: &str| claim("3", json!([{"key": key, "operator": "Exists"}]));
    assert_eq!(chosen(&exists("zone-id")).unwrap(), "big/b");
    assert_eq!(chosen(&exists("team")).unwrap(), "big/a big/b");
    assert!(chosen(&exists("example.com/gpu-count")).is_err());
}

#[test]
fn a_machine_never_contradicts_its_claims_labels() {
    let mut claim = claim("3", json!([]));
    claim.metadata.labels = Some([(labels::ZONE.into(), "b".into())].into());
    assert_eq!(chosen(&claim).unwrap(), "big/b");
}
