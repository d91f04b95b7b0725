//! Where nodes and pods are, as the moves so far would leave them.

use std::ptr;
use std::rc::Rc;
use std::sync::Arc;

use dovetail_solver::{HOSTNAME, Labels, Requirements, Taint};
use rustc_hash::FxHashMap;

use super::Leaver;
use crate::cluster::{Cluster, LabelIndex, Machine, PodRecord, drain_taint};

pub(in crate::disruption) struct Layout<'a> {
    pub cluster: &'a Cluster,
    /// The cluster's machines, and then the replacements of the moves so far.
    pub(super) hosts: Vec<Host>,
    /// The positions of the former by name, each with whether it is on its way out.
    machines: FxHashMap<&'a str, (usize, bool)>,
    first_replacement: usize,
    /// By the address of a pod: the host of its replacement pod, if it has one.
    moved: FxHashMap<*const PodRecord, Option<usize>>,
    index: LabelIndex<'a>,
    /// By the address of a selector in an interned profile: pods, each with its first host.
    selected: FxHashMap<*const Requirements, Vec<(&'a PodRecord, usize)>>,
    topologies: FxHashMap<&'a str, Rc<Topology>>,
}

pub(super) struct Host {
    pub labels: Arc<Labels>,
    pub taints: Vec<Taint>,
    /// Whether it has not gone.
    pub is_present: bool,
}

/// The domains of one topology key, numbered.
#[derive(Clone, Default)]
pub(in crate::disruption) struct Topology {
    /// By host.
    pub domains: Vec<Option<usize>>,
    /// By domain.
    pub hosts: Vec<Vec<usize>>,
    by_value: FxHashMap<String, usize>,
}

impl<'a> Layout<'a> {
    /// Before any move.
    pub(in crate::disruption) fn new(
        cluster: &'a Cluster,
        machines: impl Iterator<Item = Machine<'a>>,
    ) -> Self {
        let (mut hosts, mut by_name) = (Vec::new(), FxHashMap::default());
        for machine in machines {
            by_name.insert(machine.name(), (hosts.len(), machine.is_leaving()));
            let (labels, taints) = (machine.labels(), machine.taints());
            hosts.push(Host { labels, taints, is_present: true });
        }
        let first_replacement = hosts.len();
        let (index, (moved, selected, topologies)) = (LabelIndex::new(cluster), Default::default());
        Self {
            cluster,
            hosts,
            machines: by_name,
            first_replacement,
            moved,
            index,
            selected,
            topologies,
        }
    }

    /// Launches a replacement.
    pub(in crate::disruption) fn launch(&mut self, labels: Labels, taints: Vec<Taint>) {
        let host = Host { labels: Arc::new(labels), taints, is_present: true };
        self.topologies.iter_mut().for_each(|(key, it)| Rc::make_mut(it).add(key, &host));
        self.hosts.push(host);
    }

    /// Begins a move, by tainting its nodes.
    pub(in crate::disruption) fn begin(&mut self, retired: &[usize]) {
        retired.iter().for_each(|&host| self.hosts[host].taints.push(drain_taint()));
    }

    pub(in crate::disruption) fn finish(&mut self, retired: &[usize], leavers: &[Leaver<'a>]) {
        retired.iter().for_each(|&host| self.hosts[host].is_present = false);
        self.moved.extend(leavers.iter().map(|leaver| (ptr::from_ref(leaver.pod), leaver.to)));
    }

    pub(in crate::disruption) fn topology(&mut self, key: &'a str) -> Rc<Topology> {
        Rc::clone(self.topologies.entry(key).or_insert_with(|| {
            let mut topology = Topology::default();
            self.hosts.iter().for_each(|host| topology.add(key, host));
            Rc::new(topology)
        }))
    }

    /// The pods that pass a test, each with its host. A selector must always come with the same
    /// test, which passes no pod that it does not match.
    pub(super) fn pods(
        &mut self,
        selector: &'a Requirements,
        passes: impl Fn(&PodRecord) -> bool,
    ) -> Vec<(&'a PodRecord, usize)> {
        let Self { machines, index, moved, hosts, .. } = self;
        let selected = self.selected.entry(ptr::from_ref(selector)).or_insert_with(|| {
            // As for the solver, the pods that another drain is taking have gone.
            let located = |pod: &'a PodRecord| {
                let &(host, is_leaving) = machines.get(pod.node()?)?;
                (!(is_leaving && pod.is_workload())).then_some((pod, host))
            };
            index
                .suspects(selector)
                .into_iter()
                .filter(|it| passes(it))
                .filter_map(located)
                .collect()
        });
        let now = selected.iter().filter_map(|&(pod, first)| {
            let host = moved.get(&ptr::from_ref(pod)).map_or(Some(first), |moved| *moved)?;
            hosts[host].is_present.then_some((pod, host))
        });
        now.collect()
    }

    /// The replacements so far, each once for every DaemonSet pod that it runs and that passes a
    /// test of its namespace and labels.
    pub(super) fn new_daemons(&self, passes: impl Fn(&str, &Labels) -> bool) -> Vec<usize> {
        let daemons = self.cluster.daemons.counted();
        let daemons = daemons.filter(|it| passes(it.profile.base.namespace(), &it.labels));
        let hosts = daemons.flat_map(|daemon| {
            (self.first_replacement..self.hosts.len()).filter(|&at| {
                let host = &self.hosts[at];
                host.is_present && daemon.profile.base.accepts_node(&host.labels, &host.taints)
            })
        });
        hosts.collect()
    }
}

impl Topology {
    /// Takes in the next host.
    fn add(&mut self, key: &str, host: &Host) {
        let next = self.hosts.len();
        let domain = match key {
            HOSTNAME => Some(next),
            _ => host.labels.get(key).map(|it| *self.by_value.entry(it.clone()).or_insert(next)),
        };
        if let Some(domain) = domain {
            self.hosts.resize_with(next.max(domain + 1), Vec::new);
            self.hosts[domain].push(self.domains.len());
        }
        self.domains.push(domain);
    }
}
