//! A cluster from files or from a server, made ready for the planner.

mod static_nodes;

use std::path::PathBuf;
use std::time::Instant;

use dovetail_api::conditions::READY_FOR_PROVISIONING;
use dovetail_api::{CapacityBuffer, labels};
use dovetail_cloud::Catalog;
use dovetail_controller::Gate;
use dovetail_planner::buffers::{self, Reference};
use dovetail_planner::cluster::{BufferPods, Cluster, PodName};
use dovetail_planner::disruption::{Assessment, Disruptor};
use dovetail_planner::pricing::PoolCatalogs;
use dovetail_planner::provisioning::{Decision, Provisioner};
use jiff::Timestamp;
use kube::ResourceExt;

pub use self::static_nodes::StaticNode;
use crate::catalog::{self, CatalogsByPool};
use crate::features::Features;
use crate::input::{self, FilesOrCluster};
use crate::karpenter::{Stored, Strictness};
use crate::manifest::Diagnostics;
use crate::offline::{Settled, Store};
use crate::progress;
use crate::solver_flags::{MinSavingFlag, SolverFlags};
use crate::terminal;

#[derive(Debug, clap::Args)]
pub struct SituationFlags {
    /// Instance types and prices to use in place of the built-in ones
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,

    #[command(flatten)]
    solver: SolverFlags,

    #[command(flatten)]
    features: Features,

    #[command(flatten)]
    input: FilesOrCluster,
}

pub struct Situation {
    pub catalog: Catalog,
    pub built_in: Settled,
    pub karpenter: Stored,
    pub features: Features,
    /// When all the objects had been parsed.
    pub parsed_at: Instant,
    pub cluster: Cluster,
    pub market: PoolCatalogs,
    provisioner: Provisioner,
}

impl SituationFlags {
    /// A live cluster, with what its provider offers each pool.
    #[cfg(feature = "aws")]
    pub fn read_cluster(
        connection: crate::connection::Connection,
        solver: SolverFlags,
        features: Features,
        catalogs: CatalogsByPool,
    ) -> anyhow::Result<Situation> {
        let input = FilesOrCluster::cluster(connection);
        Self { catalog: None, solver, features, input }.read_with(Some(catalogs))
    }

    /// Reads the input, and prints what is wrong with it.
    pub fn read(&self) -> anyhow::Result<Situation> {
        self.read_with(None)
    }

    fn read_with(&self, catalogs: Option<CatalogsByPool>) -> anyhow::Result<Situation> {
        let features = self.features.clone();
        features.refuse_unsupported()?;
        let catalog = catalog::load(self.catalog.as_deref())?;
        let mut diagnostics = Diagnostics::default();
        let objects = progress::during("Reading", || self.input.read(&features, &mut diagnostics))?;
        objects.karpenter.warn_of_closed_gates(&features, &mut diagnostics);
        let upgraded = objects.karpenter.upgrade(Strictness::Forgiving, &mut diagnostics);
        let karpenter = objects.karpenter.admit(&upgraded, Strictness::Forgiving, &mut diagnostics);

        let parsed_at = Instant::now();
        let buffers = karpenter.buffers.iter().filter(|_| features.has(Gate::CapacityBuffer));
        let reserves = reserves(buffers, &objects.built_in);
        let built_in = objects.built_in.settle(self.input.is_live(), &mut diagnostics);
        if self.input.is_live() {
            diagnostics.demote_errors();
        }
        terminal::report(&diagnostics)?;
        let mut cluster = input::cluster_of(&built_in, &karpenter);
        cluster.set_buffers(reserves);
        let catalogs = catalogs.unwrap_or_else(|| match self.catalog {
            Some(_) => catalog::as_given(&catalog, &karpenter.pools),
            None => catalog::sized_by_class(&catalog, &karpenter, &built_in.nodes),
        });
        let market = market(&karpenter, &catalogs, &features);
        let provisioner = Provisioner::new()
            .with_solver(self.solver.solver())
            .with_label_rules(dovetail_aws::label_rules())
            .with_untried_pods(true)
            .with_time(Timestamp::now())
            .with_learned_allocatable(self.catalog.is_none());
        Ok(Situation {
            catalog,
            built_in,
            karpenter,
            features,
            parsed_at,
            cluster,
            market,
            provisioner,
        })
    }
}

fn reserves<'a>(
    stored: impl Iterator<Item = &'a CapacityBuffer>,
    store: &Store,
) -> Vec<BufferPods> {
    let mut reserves = Vec::new();
    for buffer in stored {
        let namespace = buffer.namespace().unwrap_or_else(|| "default".to_owned());
        let source = Reference::of(buffer).map(|reference| store.source(&namespace, reference));
        let mut buffer = buffer.clone();
        let reserve = buffers::resolve(&mut buffer, source, &reserves, Timestamp::now());
        let why = match (&reserve, buffer.status.as_ref().and_then(|status| status.replicas)) {
            (None, _) => buffer.condition(READY_FOR_PROVISIONING).map(|failed| &*failed.message),
            (_, Some(0)) => Some("its replicas, percentage and limits come to no pods"),
            _ => None,
        };
        if let Some(why) = why {
            let buffer = format!("{namespace}/{}", buffer.name_any());
            terminal::warn(format_args!("CapacityBuffer {buffer} keeps no room: {why}"), None);
        }
        reserves.extend(reserve);
    }
    reserves
}

fn market(karpenter: &Stored, catalogs: &CatalogsByPool, features: &Features) -> PoolCatalogs {
    let market = PoolCatalogs::new(
        karpenter.pools.iter().filter_map(|pool| Some((pool, catalogs.get(&pool.name_any())?))),
        karpenter.overlays.iter().filter(|_| features.has(Gate::NodeOverlay)),
        features.node_fee,
        &dovetail_aws::label_rules(),
    );
    for (overlay, why) in market.rejections() {
        terminal::warn(format_args!("NodeOverlay {overlay} has no effect: {why}"), None);
    }
    market
}

impl Situation {
    /// Adds what is bought without any pod asking: the nodes of static pools, and buffers' room.
    pub fn anticipate(&mut self) -> Vec<StaticNode> {
        if !self.karpenter.buffers.is_empty() {
            self.cluster = self.cluster.with_buffer_pods();
        }
        match self.features.has(Gate::StaticCapacity) {
            true => static_nodes::launch(&mut self.cluster, &self.provisioner, &self.market),
            false => Vec::new(),
        }
    }

    pub fn decide(&self) -> Decision {
        self.decide_on(&self.cluster, true)
    }

    /// Unless it `packs`, the plan is first fit's.
    pub fn decide_on(&self, cluster: &Cluster, packs: bool) -> Decision {
        let provisioner = self.provisioner.clone().with_steering(packs);
        progress::during("Planning", || provisioner.decide(cluster, self.market.instance_types()))
    }

    /// The cluster as if its dynamic pools had no nodes yet, and only the pods of those were pending.
    pub fn afresh(&self) -> Cluster {
        let is_dynamic = |pool: Option<&str>| {
            self.cluster.pools().any(|it| it.metadata.name.as_deref() == pool && !it.is_static())
        };
        let mut cluster = self.cluster.clone();
        let mut emptied = std::collections::HashSet::new();
        for node in &self.built_in.nodes {
            if is_dynamic(node.labels().get(labels::NODE_POOL).map(String::as_str)) {
                cluster.remove(node);
                emptied.insert(node.name_any());
            }
        }
        let claims = self.karpenter.claims.iter().filter(|claim| is_dynamic(claim.pool_name()));
        claims.for_each(|claim| cluster.remove(claim));
        for replicas in &self.built_in.replicas {
            replicas.names.iter().for_each(|name| cluster.remove(&replicas.pod(name)));
        }
        for pod in &self.built_in.pods {
            let Some(record) = self.cluster.pod(&PodName::of(pod)) else { continue };
            match record.node() {
                Some(node) if !emptied.contains(node) => {}
                Some(_) if record.is_workload() => {
                    let mut successor = pod.clone();
                    successor.status = None;
                    successor.spec.get_or_insert_default().node_name = None;
                    cluster.upsert(&successor);
                }
                _ => cluster.remove(pod),
            }
        }
        cluster.with_buffer_pods()
    }

    /// Takes away the budgets that stop all disruption, as is done once a takeover is over.
    #[cfg(feature = "aws")]
    pub fn thaw(&mut self) {
        let is_freeze = |budget: &dovetail_api::Budget| {
            budget.schedule.is_none() && budget.reasons.is_none() && budget.nodes == "0"
        };
        for mut pool in Vec::from_iter(self.cluster.pools().cloned()) {
            pool.spec.iter_mut().for_each(|it| it.disruption.budgets.retain(|it| !is_freeze(it)));
            self.cluster.upsert(&pool);
        }
    }

    pub fn assess(&self, min_saving: &MinSavingFlag) -> Assessment {
        let disruptor = Disruptor::new()
            .with_provisioner(self.provisioner.clone())
            .with_min_saving(min_saving.fraction())
            .with_spot_to_spot(self.features.has(Gate::SpotToSpotConsolidation))
            .with_static_pools(self.features.has(Gate::StaticCapacity))
            .with_unclaimed_nodes(self.karpenter.claims.is_empty());
        let types = self.market.instance_types();
        progress::during("Repacking", || disruptor.assess(&self.cluster, types, Timestamp::now()))
    }
}
