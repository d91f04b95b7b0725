//! Faults that one node and its pods show.

use super::*;

#[test]
fn overcommit() {
    assert_eq!(on_large(web(), 8), None);
    assert_eq!(on_large(web(), 9), Some(Filter::Resource("cpu".into())));
    let gpu = Pod::new(Resources::new().with("gpu", Quantity::from_units(1)));
    assert_eq!(on_large(gpu, 1), Some(Filter::Resource("gpu".into())));
    assert_eq!(on_large(Pod::new(Resources::new()), u32::MAX), None);
}

#[test]
fn a_daemon_takes_room_only_where_it_runs() {
    for (zone, refusal) in [("a", Some(Filter::Resource("cpu".into()))), ("b", None)] {
        let mut case = Case::single(pool(), &[(SMALL, A)], web(), 2);
        case.problem.add_daemon(Pod::new(cpu(1)).with_node_selector(in_zone(zone)));
        assert_eq!(case.refusal(), refusal);
    }
}

#[test]
fn daemons_must_fit_even_if_no_pod_competes_with_them() {
    let mut case = Case::single(pool(), &[(SMALL, A)], Pod::new(Resources::new()), 1);
    case.problem.add_daemon(Pod::new(cpu(3)));
    assert_eq!(case.flaw(), Some(Flaw::Unfit("small".into(), Filter::Resource("cpu".into()))));
}

#[test]
fn selectors_and_terms() {
    assert_eq!(on_large(web().with_node_selector(in_zone("b")), 1), Some(Filter::NodeAffinity));
    let pod = web().with_node_term(in_zone("b"));
    assert_eq!(on_large(pod.clone(), 1), Some(Filter::NodeAffinity));
    assert_eq!(on_large(pod.with_node_term(in_zone("a")), 1), None);
    assert_eq!(on_large(web().with_node_preference(1, in_zone("b")), 1), None);
}

#[test]
fn taints() {
    let tainted = || [node_in("a").with_taints([taint()])];
    assert_eq!(on_first_of(tainted(), web(), 1), Some(Filter::Taint(taint())));
    let tolerant = web().with_tolerations([Toleration::exists("dedicated")]);
    assert_eq!(on_first_of(tainted(), tolerant, 1), None);
}

#[test]
fn nodes_that_are_off_limits() {
    assert_eq!(on_first_of([node_in("a").with_closed(true)], web(), 1), Some(Filter::Closed));
    assert_eq!(on_large(web().with_existing_only(true), 1), Some(Filter::ExistingOnly));
}

#[test]
fn host_ports() {
    let tcp = HostPort::new("TCP", 80);
    let at = |last: u8| tcp.clone().with_address([10, 0, 0, last].into());
    let beside = |held: HostPort, wanted: HostPort| {
        let node = node_in("a").with_residents(web().with_host_port(held), 1);
        on_first_of([node], web().with_host_port(wanted), 1)
    };
    assert_eq!(on_large(web().with_host_port(at(1)), 2), Some(Filter::HostPort(at(1))));
    assert_eq!(beside(tcp.clone(), at(1)), Some(Filter::HostPort(at(1))));
    assert_eq!(beside(at(2), at(1)), None);
    assert_eq!(beside(HostPort::new("UDP", 80), tcp.clone()), None);
}

#[test]
fn volumes() {
    let stored_in = |zone| web().with_volume_topology([in_zone(zone).into()]);
    assert_eq!(on_large(stored_in("a"), 1), None);
    assert_eq!(on_large(stored_in("b"), 1), Some(Filter::VolumeTopology));

    let own = web().with_volume(Volume::own("disk"));
    let shared = web().with_volume(Volume::shared("disk", "data"));
    assert_eq!(on_large(own.clone(), 2), None);
    assert_eq!(on_large(own, 3), Some(Filter::AttachLimit("disk".into())));
    assert_eq!(on_large(shared.clone(), 3), None);
    let overfull = node_in("a").with_attach_limit("disk", 0).with_residents(shared.clone(), 1);
    assert_eq!(on_first_of([overfull], shared, 1), None);
}
