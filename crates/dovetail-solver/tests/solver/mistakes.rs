//! Problems that are probably not what was meant.

use dovetail_solver::{repack::*, *};

use crate::fixtures::{ZONE, app, given, given_types, instance_type, node, pod};

#[test]
fn a_check_names_each_mistake() {
    let offered = |offerings: &[Offering]| {
        given_types([instance_type("odd", 2, 0).with_offerings(offerings.to_vec())])
    };
    let one = || Offering::new(1.into());
    let mut overdrawn = Commitments::new();
    overdrawn.add("plan", (-1).into());
    let cases = [
        (
            offered(&[Offering::new((-1).into())]),
            "odd has a price of -1, which is not from 0 to 10¹⁵",
        ),
        (
            offered(&[one().with_coverage(Coverage::new(2.into()))]),
            "the coverage of odd is not from 0 to its price",
        ),
        (
            offered(&[one().with_stock("r", 1), one().with_stock("r", 2)]),
            "offerings disagree on the size of stock r",
        ),
        (
            given().with(|it| it.set_commitments(overdrawn)),
            "commitment plan has a negative quantity",
        ),
        (
            offered(&[one().with_guess(Some((-1).into()))]),
            "an offering of odd would cost more than its price",
        ),
        (given().daemon(pod("-1")), "a daemon requests a negative amount of cpu"),
        (given().pods(1, pod("-1")), "group 0 requests a negative amount of cpu"),
        (
            given().pods(1, pod("1").with_spread(Spread::new(ZONE, 0, app("web")))),
            "group 0 has a spread with a maxSkew of 0",
        ),
        (given().node(node("n", "a", "1")).node(node("n", "b", "1")), "two nodes are named n"),
    ];
    for (given, expected) in cases {
        assert_eq!(given.solve().problem.check().unwrap_err().to_string(), expected);
    }
    assert_eq!(given().pods(1, pod("1")).solve().problem.check(), Ok(()));
}

#[test]
fn a_candidate_from_another_problem_is_refused() {
    let other = given().node(node("n", "a", "1")).solve().problem;
    let ((node, _), (pool, _)) = (other.nodes().next().unwrap(), other.pools().next().unwrap());
    let added = Fleet::new(Problem::new()).try_add_candidate(Candidate::new(node, pool, 1.into()));
    assert_eq!(added.unwrap_err().to_string(), "the problem has no node 0");
}
