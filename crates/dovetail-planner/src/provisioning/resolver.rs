//! Completes a pod's profile from the rest of the cluster, and finds the pods that come out alike.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use dovetail_api::labels::HOSTNAME;
use dovetail_resources::Resources;
use dovetail_solver::{AffinityTerm, Labels, Pod, Requirement, Requirements, Volume};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Refusal;
use super::preferences::Standing;
use crate::cluster::{Cluster, Daemon, Mounts, Occupancy, PodRecord, Profile, Term, Workload};

/// A pod as the solver sees it. Pods of one class are interchangeable in this decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PodClass(usize);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Resolved {
    /// With only the labels that some selector could look at.
    pub pod: Arc<Pod>,
    /// Where its volumes can be reached: lists of alternatives, each of which a node must meet.
    pub reach: Vec<Vec<Requirements>>,
    /// Each volume's driver, with the volume's name if other pods may have it too.
    pub attachments: Vec<(String, Option<String>)>,
    /// The selectors by which it looks at other pods, and whether each keeps to its namespace.
    pub selectors: Vec<(Requirements, bool)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Role {
    Wanted {
        existing_only: bool,
        /// Its requests, if it replaces a smaller pod.
        grown: Option<Resources>,
        /// What it must keep of its preferences, if it moves only to save money.
        standing: Option<Standing>,
    },
    Resident {
        terminating: bool,
    },
}

pub(super) struct Resolver<'a> {
    pub cluster: &'a Cluster,
    /// Labels under other keys are dropped, or the index label of a StatefulSet or a Job would
    /// make each of its pods a class of its own.
    selected_keys: BTreeSet<&'a str>,
    classes: IndexSet<Arc<Resolved>, FxBuildHasher>,
    /// By the addresses of the interned profile and labels, for pods without volumes.
    known: FxHashMap<(*const Profile, *const Labels, Role, Option<Workload>), PodClass>,
    /// What the pods to place have, and therefore what matters about residents.
    wants: Wants,
}

#[derive(Default)]
struct Wants {
    topology: bool,
    host_ports: bool,
    drivers: BTreeSet<String>,
    /// The workloads whose replicas are to be kept apart.
    owners: FxHashSet<Workload>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        let daemons = cluster.daemons.counted().map(|daemon| &daemon.profile);
        let selectors = cluster.pods.profiles().chain(daemons).flat_map(Profile::selectors);
        Self {
            cluster,
            selected_keys: selectors.flat_map(Requirements::iter).map(Requirement::key).collect(),
            classes: IndexSet::default(),
            known: FxHashMap::default(),
            wants: Wants::default(),
        }
    }

    pub(super) fn get(&self, class: PodClass) -> &Arc<Resolved> {
        &self.classes[class.0]
    }

    /// The drivers whose attach limits matter to the pods to place.
    pub(super) fn drivers(&self) -> impl Iterator<Item = &str> {
        self.wants.drivers.iter().map(String::as_str)
    }

    /// A pod to place or, if it is `moving` off its node, its replacement pod.
    pub(super) fn wanted(
        &mut self,
        record: &PodRecord,
        moving: bool,
        existing_only: bool,
        standing: Option<Standing>,
    ) -> Result<PodClass, Refusal> {
        if let Some(error) = &record.profile.error {
            return Err(error.into());
        }
        let mut mounts = Mounts::of(record, self.cluster, moving);
        if let Some((claim, problem)) = mounts.problem.take() {
            return Err(Refusal::Volume { claim, problem });
        }
        self.wants.drivers.extend(mounts.attachments.iter().map(|(driver, _)| driver.clone()));
        self.wants.host_ports |= record.profile.has_host_ports;
        // A lone replica needs no owner, and so stays of one class with others like it. A Job's
        // pods serve nobody, and spread out they would only hold on to more nodes.
        let has_replicas = |it: &&Workload| self.cluster.pods.of_workload(it).nth(1).is_some();
        let owner = record.workload.as_ref().filter(|it| it.kind() != "Job").filter(has_replicas);
        self.wants.owners.extend(owner.cloned());
        let grown = self.cluster.grown_requests(record);
        let class = self.class(record, mounts, Role::Wanted { existing_only, grown, standing });
        self.wants.topology |= self.get(class).pod.has_topology_rules();
        Ok(class)
    }

    /// A pod on a node, if it could matter to those already [wanted](Self::wanted) by more than
    /// the room it takes.
    pub(super) fn resident(&mut self, record: &PodRecord) -> Option<PodClass> {
        let volumes_matter = !self.wants.drivers.is_empty() && !record.volumes.is_empty();
        if !(volumes_matter || self.matters(&record.profile) || self.owner(record).is_some()) {
            return None;
        }
        let mut mounts = Mounts::default();
        if volumes_matter {
            mounts = Mounts { reach: Vec::new(), ..Mounts::of(record, self.cluster, false) };
        }
        Some(self.class(record, mounts, Role::Resident { terminating: record.is_terminating() }))
    }

    /// Whether any of a node's pods could be such a [resident](Self::resident).
    pub(super) fn any_matters(&self, pods: &Occupancy) -> bool {
        let Wants { topology, host_ports, drivers, owners } = &self.wants;
        pods.repels_newcomers
            || *topology
            || *host_ports
            || !(drivers.is_empty() && owners.is_empty())
    }

    /// Whether a resident's labels, ports or anti-affinity could stand in a wanted pod's way.
    pub(super) fn matters(&self, profile: &Profile) -> bool {
        self.wants.topology
            || profile.repels_newcomers()
            || (self.wants.host_ports && profile.has_host_ports)
    }

    pub(super) fn daemon(&self, daemon: &Daemon) -> Arc<Pod> {
        let role = Role::Resident { terminating: false };
        self.resolve(&daemon.profile, &daemon.labels, None, Mounts::default(), role).pod
    }

    fn owner<'r>(&self, record: &'r PodRecord) -> Option<&'r Workload> {
        record.workload.as_ref().filter(|workload| self.wants.owners.contains(workload))
    }

    fn class(&mut self, record: &PodRecord, mounts: Mounts, role: Role) -> PodClass {
        let owner = self.owner(record);
        let key = mounts.is_empty().then(|| {
            (
                Arc::as_ptr(&record.profile),
                Arc::as_ptr(&record.labels),
                role.clone(),
                owner.cloned(),
            )
        });
        if let Some(class) = key.as_ref().and_then(|key| self.known.get(key)) {
            return *class;
        }
        let resolved = self.resolve(&record.profile, &record.labels, owner, mounts, role);
        let class = PodClass(self.classes.insert_full(Arc::new(resolved)).0);
        self.known.extend(key.map(|key| (key, class)));
        class
    }

    fn resolve(
        &self,
        profile: &Profile,
        labels: &Labels,
        owner: Option<&Workload>,
        mounts: Mounts,
        role: Role,
    ) -> Resolved {
        let mut profile = Cow::Borrowed(profile);
        if let Role::Wanted { standing: Some(standing), .. } = &role {
            standing.preserve(profile.to_mut(), labels);
        }
        let selected = labels.iter().filter(|(key, _)| self.selected_keys.contains(key.as_str()));
        let mut labels = Vec::from_iter(selected.map(|(key, value)| (key.clone(), value.clone())));
        let mut selectors: Vec<_> =
            profile.spread_selectors.iter().map(|s| (s.clone(), true)).collect();
        let is_terminating = role == Role::Resident { terminating: true };
        let mut pod = profile.base.clone().with_terminating(is_terminating);
        if let Role::Wanted { existing_only, grown, .. } = role {
            pod = grown.into_iter().fold(pod.with_existing_only(existing_only), Pod::with_requests);
        }
        if let Some(labels) = self.cluster.namespaces.get(pod.namespace()) {
            pod = pod.with_namespace_labels(Arc::clone(labels));
        }
        if let Some(owner) = owner {
            pod = pod.with_owner(format!("{}/{}", owner.kind(), owner.name()));
        }
        for (weight, term) in &profile.node_preferences {
            pod = pod.with_node_preference(*weight, term.clone());
        }
        pod =
            profile.preferred_spreads.iter().map(|it| it.rule.clone()).fold(pod, Pod::with_spread);
        for term in &profile.terms {
            let add = if term.repels { Pod::with_anti_affinity } else { Pod::with_affinity };
            pod = add(pod, affinity_term(term));
            selectors.push((term.selector.clone(), term.is_in_own_namespace()));
        }
        // The pods that share a disk follow the first onto its node. No real label's key has a
        // space in it.
        for claim in mounts.shared_disks.into_iter().filter(|_| !is_terminating) {
            let key = format!("claim {claim}");
            let sharers = Requirements::from(Requirement::exists(&key));
            // One pod must meet all of another's terms, so this one would spoil the pod's own.
            if !profile.has_affinity() {
                pod = pod.with_affinity(AffinityTerm::new(HOSTNAME, sharers.clone()));
                selectors.push((sharers, true));
            }
            labels.push((key, String::new()));
        }
        for (driver, name) in &mounts.attachments {
            pod = pod.with_volume(match name {
                Some(name) => Volume::shared(driver, name),
                None => Volume::own(driver),
            });
        }
        pod = mounts.reach.iter().cloned().fold(pod, Pod::with_volume_topology);
        let Mounts { reach, attachments, .. } = mounts;
        Resolved { pod: Arc::new(pod.with_labels(labels)), reach, attachments, selectors }
    }
}

fn affinity_term(term: &Term) -> AffinityTerm {
    let mut resolved = AffinityTerm::new(&term.key, term.selector.clone());
    if let Some(weight) = term.weight {
        resolved = resolved.preferred(weight);
    }
    match &term.namespace_selector {
        None if term.namespaces.is_empty() => resolved,
        None => resolved.in_namespaces(&term.namespaces),
        Some(selector) if selector.is_empty() => resolved.in_all_namespaces(),
        Some(selector) => resolved.in_selected_namespaces(selector.clone(), &term.namespaces),
    }
}
