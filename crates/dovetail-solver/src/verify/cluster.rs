//! All nodes together, taking pods as kube-scheduler would.

use std::{collections::HashMap, ptr};

use super::{Filter, node_info::NodeInfo, topology::TopologyState};
use crate::{GroupId, Pod, Problem, Target};

/// The existing nodes of a problem, followed by some new ones.
#[derive(Clone)]
pub(crate) struct Cluster<'a> {
    problem: &'a Problem,
    hosts: Vec<NodeInfo<'a>>,
    /// One for each group of the problem, and then one for each pod that was there from the start.
    locations: Vec<PodLocations<'a>>,
    /// One for each group that has been scheduled.
    states: Vec<Option<CachedState<'a>>>,
}

/// Where the copies of one pod are.
#[derive(Clone)]
struct PodLocations<'a> {
    pod: &'a Pod,
    /// In order of arrival: a host's index, and how many came to it.
    arrivals: Vec<(usize, u32)>,
}

/// A group's topology state, which catches up with new arrivals whenever the group is scheduled.
#[derive(Clone)]
struct CachedState<'a> {
    state: TopologyState<'a>,
    /// The index of each pod's locations that concern it, and how many arrivals are recorded.
    progress: Vec<(usize, usize)>,
}

impl<'a> Cluster<'a> {
    pub fn new(problem: &'a Problem, new_hosts: impl IntoIterator<Item = NodeInfo<'a>>) -> Self {
        let hosts: Vec<_> = problem.nodes.iter().map(NodeInfo::existing).chain(new_hosts).collect();
        let empty = |pod| PodLocations { pod, arrivals: Vec::new() };
        let mut locations: Vec<_> = problem.groups.iter().map(|g| empty(&*g.pod)).collect();
        let mut indexes = HashMap::new();
        for (at, host) in hosts.iter().enumerate() {
            for &(pod, count) in &host.pods {
                let index = *indexes.entry(ptr::from_ref(pod)).or_insert_with(|| {
                    locations.push(empty(pod));
                    locations.len() - 1
                });
                locations[index].arrivals.push((at, count));
            }
        }
        Self { problem, hosts, locations, states: vec![None; problem.groups.len()] }
    }

    /// Binds some pods of a group to a node, one after another.
    pub fn schedule(&mut self, group: GroupId, count: u32, target: Target) -> Result<(), Filter> {
        let at = match target {
            Target::Existing(node) => node.0,
            Target::New(node) => self.problem.nodes.len() + node,
        };
        // Each pod makes affinity easier for the next and every other filter harder, so those
        // between the first and the last need no check.
        if count > 1 {
            self.filter(group, at)?;
            self.bind(group, count - 1, at);
        }
        if count > 0 {
            self.filter(group, at)?;
            self.bind(group, 1, at);
        }
        Ok(())
    }

    fn filter(&mut self, group: GroupId, at: usize) -> Result<(), Filter> {
        let pod = self.problem.pod(group);
        self.hosts[at].admits(pod)?;
        let CachedState { state, progress } = self.states[group.0].get_or_insert_with(|| {
            let state = TopologyState::new(pod, &self.hosts);
            let concerning = (0..self.locations.len())
                .filter(|&index| state.is_concerned_with(self.locations[index].pod));
            CachedState { progress: concerning.map(|index| (index, 0)).collect(), state }
        });
        for (index, recorded) in progress {
            let PodLocations { pod: other, arrivals } = &self.locations[*index];
            for &(at, count) in &arrivals[*recorded..] {
                state.record(other, count, (at, &self.hosts[at]));
            }
            *recorded = arrivals.len();
        }
        state.admits((at, &self.hosts[at]))
    }

    fn bind(&mut self, group: GroupId, count: u32, at: usize) {
        let pod = self.problem.pod(group);
        self.hosts[at].bind(pod, count);
        self.locations[group.0].arrivals.push((at, count));
    }
}
