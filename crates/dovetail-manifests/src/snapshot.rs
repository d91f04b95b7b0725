//! A cluster at one moment, ready for the planner.

mod buffers;
mod catalogs;
mod dump;
mod gaps;
mod platform;
mod static_nodes;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Instant;

use dovetail_api::{Budget, Disruption, LabelRules, NodeClaim, NodePool, labels};
use dovetail_cloud::{Catalog, ClassKind, OfflineProvider};
use dovetail_planner::cluster::{BufferPods, Cluster, PodName, Prototype};
use dovetail_planner::config::Gate;
use dovetail_planner::disruption::{Assessment, Disruptor};
use dovetail_planner::pricing::PoolCatalogs;
use dovetail_planner::provisioning::{Decision, Provisioner};
use dovetail_solver::Decimal;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;

pub(crate) use self::buffers::resolve_buffers;
pub(crate) use self::catalogs::base_catalog;
pub use self::platform::Platform;
pub use self::static_nodes::StaticNode;
use crate::builtin::{self, PackedPod, Replicas};
use crate::karpenter::{self, Classes};
use crate::settings::Catalogs;
use crate::{Caveats, Diagnostics, Settings, pipeline};

/// A cluster's objects, the planner's model of them, and what each pool can buy.
///
/// It decides as the controller would, with the [`Settings`] that it was made with.
pub struct Snapshot {
    builtin: builtin::Admitted,
    karpenter: karpenter::Admitted,
    catalog: Catalog,
    settings: Settings,
    parsed_at: Instant,
    foreign_pools: BTreeSet<String>,
    cluster: Cluster,
    class_kind: ClassKind,
    label_rules: LabelRules,
    /// By pool, as the cloud lists them.
    listed: BTreeMap<String, Catalog>,
    pool_catalogs: PoolCatalogs,
    provisioner: Provisioner,
    caveats: Caveats,
    is_live: bool,
}

/// What a snapshot is built from.
pub(crate) struct Parts {
    pub builtin: builtin::Admitted,
    pub karpenter: karpenter::Admitted,
    pub buffers: Vec<BufferPods>,
    pub catalog: Catalog,
    pub settings: Settings,
    pub parsed_at: Instant,
    pub is_live: bool,
}

impl Snapshot {
    pub(crate) fn new<P: OfflineProvider>(
        provider: &P,
        classes: &Classes<P>,
        parts: Parts,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let listed = catalogs::listed(provider, classes, &parts, diagnostics);
        let pool_catalogs = catalogs::overlaid(provider, &listed, &parts, diagnostics);
        let Parts { builtin, karpenter, buffers, catalog, settings, parsed_at, is_live } = parts;
        let mut cluster = cluster_of(&builtin, &karpenter);
        cluster.set_buffers(buffers);
        for node in dump::assumed_csi_nodes(&builtin, &listed, &settings.volume_driver) {
            cluster.upsert(&node);
        }
        let class_kind = provider.class_kind();
        let foreign = karpenter.pools.iter().filter(|pool| {
            pool.spec
                .as_ref()
                .is_some_and(|it| !class_kind.matches(&it.template.spec.node_class_ref))
        });
        let foreign_pools = foreign.map(ResourceExt::name_any).collect();
        let provisioner = Provisioner::new()
            .with_solver(settings.solver.clone())
            .with_label_rules(provider.label_rules())
            .with_pricing(settings.pricing.clone())
            .with_untried_pods(true)
            .with_time(Timestamp::now())
            .with_learned_allocatable(!matches!(settings.catalogs, Catalogs::Shared(_)));
        Self {
            builtin,
            karpenter,
            catalog,
            settings,
            parsed_at,
            foreign_pools,
            cluster,
            class_kind,
            label_rules: provider.label_rules(),
            listed,
            pool_catalogs,
            provisioner,
            caveats: diagnostics.take_caveats(),
            is_live,
        }
    }

    /// The planner's model.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The catalog that was given for every pool, or else the provider's for its default class.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// What it leaves out of the input, and what it has filled in.
    pub fn caveats(&self) -> &Caveats {
        &self.caveats
    }

    /// What each pool can buy, at the prices that plans are made with.
    pub fn pool_catalogs(&self) -> &PoolCatalogs {
        &self.pool_catalogs
    }

    /// What it was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The NodePools of the input.
    pub fn pools(&self) -> &[NodePool] {
        &self.karpenter.pools
    }

    /// The names of the pools whose kind of class is another provider's.
    pub fn foreign_pools(&self) -> &BTreeSet<String> {
        &self.foreign_pools
    }

    /// The NodeClaims of the input.
    pub fn claims(&self) -> &[NodeClaim] {
        &self.karpenter.claims
    }

    /// The nodes of the input.
    pub fn nodes(&self) -> &[Node] {
        &self.builtin.nodes
    }

    /// The pods of the input, without those that were made for its workloads. They are kept
    /// packed, less bulky fields that no plan reads, and each is made as it is asked for.
    pub fn pods(&self) -> impl ExactSizeIterator<Item = Pod> {
        self.builtin.pods.iter().map(|pod| pod.unpack())
    }

    /// One of those.
    pub fn pod(&self, name: &PodName) -> Option<Pod> {
        let is_named = |pod: &&PackedPod| {
            *pod.name == *name.name() && pod.metadata.namespace.as_deref() == Some(name.namespace())
        };
        self.builtin.pods.iter().map(Box::as_ref).find(is_named).map(PackedPod::unpack)
    }

    /// When parsing had ended and the admission of pods began, for timing a plan.
    pub fn parsed_at(&self) -> Instant {
        self.parsed_at
    }

    /// Adds what is bought without any pod asking: the room that CapacityBuffers keep, and the
    /// nodes that static pools lack, which it returns.
    pub fn add_standing_capacity(&mut self, diagnostics: &mut Diagnostics) -> Vec<StaticNode> {
        if !self.karpenter.buffers.is_empty() {
            self.cluster = self.cluster.with_buffer_pods();
        }
        if !self.settings.has(Gate::StaticCapacity) {
            return Vec::new();
        }
        static_nodes::launch(&mut self.cluster, &self.provisioner, &self.pool_catalogs, diagnostics)
    }

    /// The snapshot without the budgets that stop all disruption, as it is after a takeover.
    #[must_use]
    pub fn without_zero_budgets(mut self) -> Self {
        let is_zero = |budget: &Budget| {
            budget.schedule.is_none() && budget.reasons.is_none() && budget.nodes == "0"
        };
        for pool in &mut self.karpenter.pools {
            pool.spec.iter_mut().for_each(|it| it.disruption.budgets.retain(|it| !is_zero(it)));
            self.cluster.upsert(&*pool);
        }
        self
    }

    /// The snapshot as if no pool's budgets, policy or `consolidateAfter` held its nodes back.
    #[must_use]
    pub fn with_open_policy(mut self) -> Self {
        for pool in &mut self.karpenter.pools {
            let Some(spec) = &mut pool.spec else { continue };
            spec.disruption = Disruption::default();
            spec.disruption.budgets.iter_mut().for_each(|budget| budget.nodes = "100%".into());
            self.cluster.upsert(&*pool);
        }
        self
    }

    /// The cluster with every autoscaled workload at its maximum, unless none can grow.
    pub fn at_maximum(&self) -> Option<Cluster> {
        let mut growing =
            self.builtin.replicas.iter().filter(|it| !it.peak_names.is_empty()).peekable();
        growing.peek()?;
        let mut cluster = self.cluster.clone();
        growing.for_each(|replicas| add_replicas(&mut cluster, replicas, &replicas.peak_names));
        Some(cluster)
    }

    /// The cluster as if its dynamic pools had no nodes yet, and only their pods were pending.
    pub fn from_scratch(&self) -> Cluster {
        let is_dynamic = |pool: Option<&str>| {
            self.cluster.pools().any(|it| it.metadata.name.as_deref() == pool && !it.is_static())
        };
        let mut cluster = self.cluster.clone();
        let mut emptied = HashSet::new();
        for node in &self.builtin.nodes {
            if is_dynamic(node.labels().get(labels::NODE_POOL).map(String::as_str)) {
                cluster.remove(node);
                emptied.insert(node.name_any());
            }
        }
        let claims = self.karpenter.claims.iter().filter(|claim| is_dynamic(claim.pool_name()));
        claims.for_each(|claim| cluster.remove(claim));
        for replicas in &self.builtin.replicas {
            replicas.names.iter().for_each(|name| cluster.remove(&replicas.pod(name)));
        }
        for mut pod in self.pods() {
            let Some(record) = self.cluster.pod(&PodName::of(&pod)) else { continue };
            match record.node() {
                Some(node) if !emptied.contains(node) => {}
                Some(_) if record.is_workload() => {
                    pod.status = None;
                    pod.spec.get_or_insert_default().node_name = None;
                    cluster.upsert(&pod);
                }
                _ => cluster.remove(&pod),
            }
        }
        cluster.with_buffer_pods()
    }

    /// The cheapest nodes for the pods that have none.
    pub fn plan(&self) -> Decision {
        self.plan_for(&self.cluster)
    }

    /// As [`plan`](Self::plan), for a variant of the cluster such as
    /// [`from_scratch`](Self::from_scratch).
    pub fn plan_for(&self, cluster: &Cluster) -> Decision {
        self.decide(cluster, true)
    }

    /// The nodes that first fit would launch, which is the baseline for a plan.
    pub fn first_fit_for(&self, cluster: &Cluster) -> Decision {
        self.decide(cluster, false)
    }

    /// The moves that the controller would make, and why the other nodes stay. `min_saving` is the
    /// fraction of its nodes' price that a move must save.
    pub fn assess(&self, min_saving: Decimal) -> Assessment {
        let disruptor = Disruptor::new()
            .with_provisioner(self.provisioner.clone())
            .with_min_saving(min_saving)
            .with_spot_to_spot(self.settings.has(Gate::SpotToSpotConsolidation))
            .with_static_pools(self.settings.has(Gate::StaticCapacity))
            .with_foreign_pools(self.foreign_pools.iter().cloned())
            .with_unclaimed_nodes(self.karpenter.claims.is_empty());
        // The controller can launch no replacement in a foreign pool.
        let mut types = self.pool_catalogs.instance_types().clone();
        types.retain(|pool, _| !self.foreign_pools.contains(pool));
        // A pool that is missing or unreadable launches nothing, but its nodes still cost money.
        for pool in self.lost_pools() {
            types.insert(pool.to_owned(), self.catalog.instance_types().clone());
        }
        disruptor.assess(&self.cluster, &types, Timestamp::now())
    }

    fn decide(&self, cluster: &Cluster, steers: bool) -> Decision {
        let provisioner = self.provisioner.clone().with_steering(steers);
        provisioner.decide(cluster, self.pool_catalogs.instance_types())
    }
}

fn cluster_of(builtin: &builtin::Admitted, karpenter: &karpenter::Admitted) -> Cluster {
    let mut cluster = Cluster::new();
    karpenter.pools.iter().for_each(|pool| cluster.upsert(pool));
    karpenter.claims.iter().for_each(|claim| cluster.upsert(claim));
    builtin.namespaces.iter().for_each(|namespace| cluster.upsert(namespace));
    builtin.storage_classes.iter().for_each(|class| cluster.upsert(class));
    builtin.volumes.iter().for_each(|volume| cluster.upsert(volume));
    builtin.claims.iter().for_each(|claim| cluster.upsert(claim));
    builtin.csi_nodes.iter().for_each(|node| cluster.upsert(node));
    builtin.budgets.iter().for_each(|budget| cluster.upsert(&**budget));
    builtin.nodes.iter().for_each(|node| cluster.upsert(node));
    builtin.daemon_sets.iter().for_each(|set| cluster.upsert(set));
    builtin.deployments.iter().for_each(|deployment| cluster.upsert(deployment));
    builtin.stateful_sets.iter().for_each(|set| cluster.upsert(set));
    builtin.replica_sets.iter().for_each(|set| cluster.upsert(set));
    add_pods(&mut cluster, &builtin.pods);
    builtin.replicas.iter().for_each(|it| add_replicas(&mut cluster, it, &it.names));
    cluster
}

fn add_pods(cluster: &mut Cluster, pods: &[Box<PackedPod>]) {
    /// Enough to make taking turns cheap, and few enough that they stay in a processor's cache.
    const RUNS_AT_ONCE: usize = 32;

    let runs = Vec::from_iter(pods.chunk_by(|a, b| a.has_body_of(b)));
    let read = |runs: &[&[Box<PackedPod>]]| {
        Vec::from_iter(runs.iter().map(|run| Prototype::new(run[0].unpack())))
    };
    let mut due = runs.iter();
    pipeline::for_each(runs.chunks(RUNS_AT_ONCE), read, |prototypes| {
        for (prototype, run) in prototypes.iter_mut().zip(&mut due) {
            for (at, pod) in run.iter().enumerate() {
                if !pod.has_metadata_of(&run[at.saturating_sub(1)]) {
                    prototype.set_metadata(&pod.metadata);
                }
                cluster.upsert_replica(prototype, pod.replica());
            }
        }
    });
}

fn add_replicas(cluster: &mut Cluster, replicas: &Replicas, names: &[String]) {
    if replicas.are_identical() && !names.is_empty() {
        cluster.add_replicas(&replicas.template, names);
    } else {
        names.iter().for_each(|name| cluster.upsert(&replicas.pod(name)));
    }
}
