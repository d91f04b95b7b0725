//! The crate's behaviour, through its public interface.

#![cfg(test)]

mod allocatable;
mod quantity;
mod requests;

use dovetail_resources::{Quantity, Resources};

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

/// Reads `cpu=1, memory=2Gi`.
fn list(text: &str) -> Resources {
    Resources::parse(text.split(", ").map(|entry| entry.split_once('=').unwrap())).unwrap()
}

#[test]
fn every_name_is_found_in_a_list_of_any_length() {
    let (mut resources, name) = (Resources::new(), |number: i64| format!("a/{}", number * 7 % 41));
    for length in 0..41 {
        assert!(!resources.contains(&name(length)));
        resources.set(name(length), Quantity::from_units(length));
        assert!((0..=length).all(|at| resources.get(&name(at)) == Quantity::from_units(at)));
    }
}
