//! Gathers the objects that a command works on, from files or from a cluster.

pub mod files;
mod live;

use std::path::PathBuf;

use dovetail_controller::Gate;
use dovetail_planner::cluster::Cluster;

use crate::connection::Connection;
use crate::features::Features;
use crate::karpenter::{self, Manifests};
use crate::manifest::{Diagnostics, Object};
use crate::offline::{Settled, Store};

/// `-f`, for the commands that only read files.
#[derive(Debug, clap::Args)]
pub struct Files {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., required = true)]
    #[arg(display_order = 0)]
    pub paths: Vec<PathBuf>,
}

/// `-f`, for the commands that read a cluster without it.
#[derive(Debug, clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false).conflicts_with_all(["kubeconfig", "context"])))]
pub struct FilesOrCluster {
    #[command(flatten)]
    files: Files,

    #[command(flatten, next_help_heading = "Cluster, used without -f")]
    connection: Connection,
}

/// Parsed objects, sorted by kind.
#[derive(Default)]
pub struct Objects {
    pub built_in: Store,
    pub karpenter: Manifests,
}

impl Objects {
    pub fn add(&mut self, object: Object<'_, '_>, diagnostics: &mut Diagnostics) {
        if !self.karpenter.add(object, diagnostics) {
            self.built_in.add(object, diagnostics);
        }
    }
}

impl FilesOrCluster {
    #[cfg(feature = "aws")]
    pub fn cluster(connection: Connection) -> Self {
        Self { files: Files { paths: Vec::new() }, connection }
    }

    pub fn is_live(&self) -> bool {
        self.files.paths.is_empty()
    }

    pub fn read(
        &self,
        features: &Features,
        diagnostics: &mut Diagnostics,
    ) -> anyhow::Result<Objects> {
        let mut objects = Objects::default();
        let mut kinds = objects.built_in.live_kinds(features.has(Gate::CapacityBuffer));
        kinds.extend(karpenter::live_kinds(features));
        let add = &mut |object: Object<'_, '_>, diagnostics: &mut Diagnostics| {
            objects.add(object, diagnostics);
        };
        if self.is_live() {
            self.connection.visit(&kinds, diagnostics, add)?;
        } else {
            files::visit(&self.files.paths, diagnostics, add);
        }
        Ok(objects)
    }
}

/// The planner's view of these objects.
pub fn cluster_of(built_in: &Settled, karpenter: &karpenter::Stored) -> Cluster {
    let mut cluster = Cluster::new();
    karpenter.pools.iter().for_each(|pool| cluster.upsert(pool));
    karpenter.claims.iter().for_each(|claim| cluster.upsert(claim));
    built_in.namespaces.iter().for_each(|namespace| cluster.upsert(namespace));
    built_in.storage_classes.iter().for_each(|class| cluster.upsert(class));
    built_in.volumes.iter().for_each(|volume| cluster.upsert(volume));
    built_in.claims.iter().for_each(|claim| cluster.upsert(claim));
    built_in.csi_nodes.iter().for_each(|node| cluster.upsert(node));
    built_in.budgets.iter().for_each(|budget| cluster.upsert(budget));
    built_in.nodes.iter().for_each(|node| cluster.upsert(node));
    built_in.daemon_sets.iter().for_each(|set| cluster.upsert(set));
    built_in.deployments.iter().for_each(|deployment| cluster.upsert(deployment));
    built_in.stateful_sets.iter().for_each(|set| cluster.upsert(set));
    built_in.pods.iter().for_each(|pod| cluster.upsert(pod));
    for replicas in &built_in.replicas {
        if replicas.are_identical() {
            cluster.add_replicas(&replicas.template, &replicas.names);
        } else {
            replicas.names.iter().for_each(|name| cluster.upsert(&replicas.pod(name)));
        }
    }
    cluster
}
