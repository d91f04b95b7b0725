use std::collections::BTreeSet;
use std::time::Duration;

use dovetail_api::NodeRequirement;
use dovetail_solver::Operator;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::super::offers::PlacementGroup;
use super::super::prices::SpotQuote;
use super::super::reservations;
use super::super::shortlist::Market;
use super::*;
use crate::node_class::{CapacityReservation, ReservationState};
use crate::{annotations, labels, resources};

fn reservation(id: &str, kind: &str) -> CapacityReservation {
    serde_json::from_value(json!({
        "id": id, "availabilityZone": "a", "instanceType": "m5.large", "ownerID": "1",
        "instanceMatchCriteria": "targeted", "reservationType": kind, "endTime": "1970-01-01T01:00:00Z",
    }))
    .unwrap()
}

#[test]
fn a_request_holds_the_sixty_cheapest_types_unless_min_values_needs_more() {
    let mut fixture = Fixture::new();
    let mut distinct = |claim: &NodeClaim, part: fn(&str) -> &str| {
        let fleet = fixture.plan(claim);
        fleet
            .candidates()
            .map(|(_, it)| part(&it.purchase.instance_type))
            .collect::<BTreeSet<_>>()
            .len()
    };
    let family: fn(&str) -> &str = |name| name.split('.').next().unwrap();
    let mut claim = claim(&[], &["on-demand"]);
    assert_eq!(distinct(&claim, |name| name), 60);
    assert!(distinct(&claim, family) < 50);

    let mut breadth = NodeRequirement::new(labels::INSTANCE_FAMILY, Operator::Exists, [""; 0]);
    breadth.min_values = Some(50);
    claim.spec.requirements.push(breadth);
    assert_eq!(distinct(&claim, family), 50);
}

#[test]
fn spot_is_preferred_unless_it_costs_more_than_on_demand() {
    let mut fixture = Fixture::new();
    let either = claim(&["m5.large"], &["spot", "on-demand"]);
    for (price, market) in [("0.03", Market::Spot), ("0.5", Market::OnDemand)] {
        let at = Timestamp::UNIX_EPOCH;
        let quote = SpotQuote {
            instance_type: "m5.large".into(),
            zone: "a".into(),
            price: price.into(),
            at,
        };
        fixture.region.prices_mut().update_spot(vec![quote]);
        assert_eq!(fixture.plan(&either).market, market);
    }
}

#[test]
fn on_demand_tries_the_preferred_zone_first_and_another_before_a_dearer_type() {
    let mut fixture = Fixture::new();
    let mut in_zone_b = |capacity_type| {
        let mut claim = claim(&["m5.large", "m5.xlarge"], &[capacity_type]);
        let annotations = claim.metadata.annotations.get_or_insert_default();
        annotations.insert(dovetail_cloud::PREFERRED_ZONE.into(), "b".into());
        fixture.plan(&claim)
    };
    let fleet = in_zone_b("on-demand");
    let ranked: BTreeSet<_> = (fleet.candidates())
        .map(|(_, it)| (it.rank, &*it.purchase.instance_type, &*it.purchase.zone))
        .collect();
    let expected =
        [(0, "m5.large", "b"), (1, "m5.large", "a"), (2, "m5.xlarge", "b"), (3, "m5.xlarge", "a")];
    assert_eq!((fleet.is_ranked, ranked), (true, expected.into()));
    assert!(!in_zone_b("spot").is_ranked);
}

#[test]
fn launches_spread_over_a_zones_subnets_by_their_free_addresses() {
    let mut fixture = Fixture::new();
    fixture.region.ledger.observe("a1", 100);
    fixture.region.ledger.observe("a2", 90);
    let claim = claim(&["m5.large"], &["on-demand"]);
    let fleet = fixture.plan(&claim);
    assert_eq!(fixture.places(&claim), ["m5.large/a2", "m5.large/b1"]);

    fixture.region.settle(&fleet, &success(&fleet), fixture.now);
    assert_eq!(["a1", "a2", "b1"].map(|id| fixture.region.ledger.free(id)), [71, 90, 0]);
}

#[test]
fn what_ran_out_is_avoided_for_three_minutes() {
    let claim = claim(&["m5.large"], &["spot", "on-demand"]);
    for (code, market, places) in [
        ("InsufficientInstanceCapacity", Market::Spot, &["m5.large/b1"][..]),
        ("InsufficientFreeAddressesInSubnet", Market::Spot, &["m5.large/a2", "m5.large/b1"]),
        (
            "AuthFailure.ServiceLinkedRoleCreationNotPermitted",
            Market::OnDemand,
            &["m5.large/a1", "m5.large/b1"],
        ),
    ] {
        let mut fixture = Fixture::new();
        let fleet = fixture.plan(&claim);
        fixture.region.settle(&fleet, &refusal(&fleet, code), fixture.now);
        assert_eq!(fixture.places(&claim), places, "{code}");
        let second = fixture.plan(&claim);
        assert_eq!(second.market, market, "{code}");
        fixture.region.settle(&second, &Reply::default(), fixture.now);
        fixture.now += Duration::from_secs(180);
        assert_eq!(fixture.plan(&claim), fleet, "{code}");
    }
}

#[test]
fn a_shifted_zone_and_a_type_with_no_image_are_not_offered() {
    let mut fixture = Fixture::new();
    fixture.region.shifted_zones.insert("id-a".into());
    assert_eq!(fixture.places(&claim(&["m5.large", "m6g.large"], &["on-demand"])), ["m5.large/b1"]);
}

#[test]
fn the_fullest_reservation_is_used_until_none_has_a_slot() {
    let mut fixture = Fixture::new();
    let all = [("cr-1", "default", 1), ("cr-2", "default", 2), ("cr-3", "capacity-block", 1)];
    for (id, kind, free) in all {
        fixture.class.status_mut().capacity_reservations.push(reservation(id, kind));
        fixture.region.ledger.observe(id, free);
    }
    let claim = claim(&["m5.large"], &["reserved", "on-demand"]);
    let used = [(); 5].map(|()| {
        let fleet = fixture.plan(&claim);
        (fleet.market, fleet.configs[0].0.variation.reservation_id.clone().unwrap_or_default())
    });
    let expected = [
        (Market::Reservation, "cr-2"),
        (Market::Reservation, "cr-1"),
        (Market::Reservation, "cr-2"),
        (Market::CapacityBlock, "cr-3"),
        (Market::OnDemand, ""),
    ];
    assert_eq!(used, expected.map(|(market, id)| (market, id.to_owned())));
}

#[test]
fn only_a_block_expires_and_forty_minutes_early() {
    let state = |kind, minute: i64| {
        reservations::state(
            &reservation("cr-1", kind),
            Timestamp::from_second(60 * minute).unwrap(),
        )
    };
    assert_eq!(state("capacity-block", 19), ReservationState::Active);
    assert_eq!(state("capacity-block", 20), ReservationState::Expiring);
    assert_eq!(state("default", 59), ReservationState::Active);
}

#[test]
fn claims_are_spread_over_partitions_one_each() {
    let mut fixture = Fixture::new();
    let group = PlacementGroup { id: "pg-1".into(), strategy: "partition".into(), partitions: 3 };
    fixture.region.placement_groups.insert("default".into(), group);
    let mut claim = claim(&["m5.large"], &["on-demand"]);
    let partitions = (0..12).map(|number| {
        claim.metadata.uid = Some(number.to_string());
        let [(template, _)] = &fixture.plan(&claim).configs[..] else { panic!("one template") };
        template.variation.partition.unwrap()
    });
    assert_eq!(partitions.collect::<BTreeSet<_>>(), [1, 2, 3].into());
}

#[test]
fn templates_differ_by_pod_count_and_are_shared_between_claims() {
    let mut fixture = Fixture::new();
    let mut claim = claim(&["m5.large", "c5.large", "m5.xlarge"], &["on-demand"]);
    let names =
        |fleet: &Fleet| fleet.configs.iter().map(|(it, _)| it.name()).collect::<BTreeSet<_>>();
    let first = fixture.plan(&claim);
    claim.metadata.uid = Some("another".into());
    assert_eq!(names(&first).len(), 2);
    assert_eq!(names(&first), names(&fixture.plan(&claim)));

    let (template, _) = &first.configs[0];
    assert!(
        template.user_data.contains("\"maxPods\": 29")
            && template.user_data.contains("10.100.0.10")
    );
    let tags: Vec<_> = template.tags.iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!(
        tags.join(" "),
        "eks:eks-cluster-name=prod karpenter.k8s.aws/ec2nodeclass=default \
         karpenter.sh/nodepool=pool kubernetes.io/cluster/prod=owned team=web"
    );
}

#[test]
fn efas_are_attached_and_reported_only_on_request() {
    let mut fixture = Fixture::new();
    let mut claim = claim(&["p4d.24xlarge"], &["on-demand"]);
    for (devices, reported) in [(vec![0], 0), (vec![0, 1, 1, 1], 4)] {
        let fleet = fixture.plan(&claim);
        assert_eq!(
            fleet.configs[0].0.interfaces.iter().map(|it| it.device).collect::<Vec<_>>(),
            devices
        );
        let machine = fleet.machine(&success(&fleet), Timestamp::UNIX_EPOCH).unwrap();
        let Fixture { region, class, cluster, now } = &mut fixture;
        let instance = region.describe(&machine, &claim, class, cluster, *now).unwrap();
        assert_eq!(instance.capacity.get(resources::EFA).units(), reported);
        claim.spec.set_requests([(resources::EFA.into(), Quantity("1".into()))].into());
    }
}

#[test]
fn a_machine_keeps_the_hash_of_the_class_it_was_launched_with() {
    let mut fixture = Fixture::new();
    let claim = claim(&["m5.large"], &["on-demand"]);
    let (fleet, hash) = (fixture.plan(&claim), fixture.class.hash(""));
    let machine = fleet.machine(&success(&fleet), Timestamp::UNIX_EPOCH).unwrap();
    let Fixture { region, class, cluster, now } = &mut fixture;
    class.spec.as_mut().unwrap().user_data = Some("changed".into());
    let instance = region.describe(&machine, &claim, class, cluster, *now).unwrap();
    assert_eq!(instance.annotations.get(annotations::CLASS_HASH), hash.as_ref());
    assert_eq!(
        (&*instance.provider_id, &*instance.labels[labels::ZONE_ID]),
        ("aws:///a/i-1", "id-a")
    );
}

#[test]
fn a_reserved_offering_says_how_many_slots_are_left() {
    let mut fixture = Fixture::new();
    fixture.class.status_mut().capacity_reservations.push(reservation("cr-1", "default"));
    fixture.region.ledger.observe("cr-1", 2);
    for left in [Some(2), Some(1), None] {
        let catalog = fixture.region.catalog(&fixture.class, fixture.now).unwrap();
        let mut offerings = catalog.instance_types().iter().flat_map(|it| it.offerings());
        assert_eq!(offerings.find_map(|it| it.stock()), left.map(|left| ("cr-1", left)));
        fixture.plan(&claim(&["m5.large"], &[]));
    }
}

#[test]
fn a_request_never_has_more_templates_than_ec2_allows() {
    let mut fixture = Fixture::new();
    let catalog = fixture.region.catalog(&fixture.class, fixture.now).unwrap();
    let ordinary = catalog.instance_types().iter().filter(|it| !it.is_last_resort());
    for instance_type in ordinary.take(60) {
        let mut reserved = reservation(&format!("cr-{}", instance_type.name()), "default");
        reserved.instance_type = instance_type.name().into();
        fixture.region.ledger.observe(&reserved.id, 1);
        fixture.class.status_mut().capacity_reservations.push(reserved);
    }
    assert_eq!(fixture.plan(&claim(&[], &["reserved"])).configs.len(), 50);
}

#[test]
fn tenancy_is_dedicated_only_when_the_default_is_not_allowed() {
    let mut fixture = Fixture::new();
    for (allowed, expected) in
        [(&["dedicated"][..], "dedicated"), (&["dedicated", "default"], "default")]
    {
        let mut claim = claim(&["m5.large"], &["on-demand"]);
        let tenancy =
            NodeRequirement::new(labels::INSTANCE_TENANCY, Operator::In, allowed.to_vec());
        claim.spec.requirements.push(tenancy);
        let [(template, _)] = &fixture.plan(&claim).configs[..] else { panic!("one template") };
        assert_eq!(template.variation.tenancy, expected);
    }
}
