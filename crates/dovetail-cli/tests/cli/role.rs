//! The chart's ClusterRole, against the rights that the code declares.

use dovetail_aws::provider::Ec2Provider;
use dovetail_controller::Gate;
use dovetail_testbed::{granted_rights, render_chart, rights};
use serde_json::json;

#[tokio::test]
async fn the_role_grants_just_what_the_controller_and_the_provider_ask_for() {
    let all_on = json!({"capacityBuffer": true, "nodeOverlay": true, "nodeRepair": true, "staticCapacity": true});
    for (values, gates) in [(json!({"nodeOverlay": false}), &[][..]), (all_on, Gate::ALL)] {
        let values = json!({"settings": {"featureGates": values}});
        let objects = render_chart("dovetail", &values).await.unwrap();
        let asked = [dovetail_controller::permissions(gates), Ec2Provider::permissions()].concat();
        assert_eq!(granted_rights(&objects, "dovetail").unwrap(), rights(&asked));
    }
}
