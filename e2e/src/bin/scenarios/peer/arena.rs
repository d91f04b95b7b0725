//! A control plane and an AWS stand-in, on which either controller can run.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use dovetail_api::{Conditioned, NodePool};
use dovetail_cloud::Catalog;
use dovetail_e2e::binary;
use dovetail_testbed::aws::{CLUSTER, NODE_ROLE, StandIn, StandInBuilder};
use dovetail_testbed::{Identity, Port, Process, Testbed, rule};
use serde_json::{Value, json};

use super::Peer;

const JOIN_DELAY: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(30)..=Duration::from_secs(60);

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Contender {
    Karpenter,
    Dovetail,
    /// Dovetail with STEERING=false
    Unsteered,
}

pub struct Arena {
    pub aws: StandIn,
    pub bed: Testbed,
    pub identity: Identity,
}

/// A controller. Dropping it kills it.
pub struct Running {
    pub process: Process,
    _ports: [Port; 2],
}

pub async fn install_crds(bed: &Testbed, folder: &Path) -> Result<()> {
    for entry in std::fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        bed.apply_yaml(&std::fs::read_to_string(entry?.path())?).await?;
    }
    Ok(())
}

impl Arena {
    /// The cluster has Karpenter's own CRDs. Roles are tested elsewhere, so this one allows all.
    pub async fn start(peer: &Peer, stand_in: StandInBuilder) -> Result<Self> {
        let bed = Testbed::start().await?;
        install_crds(&bed, &peer.crds).await?;
        let identity = bed.service_account("controller", &[rule("*", &["*"], &["*"])]).await?;
        Ok(Self { aws: stand_in.start(&bed).await?, bed, identity })
    }

    /// With a catalog's on-demand prices, and nodes that take as long to join as real ones.
    pub async fn selling(peer: &Peer, catalog: &Path) -> Result<Self> {
        let catalog = Catalog::from_json(&std::fs::read_to_string(catalog)?)?;
        let prices = catalog.instance_types().iter().filter_map(|kind| {
            let on_demand =
                kind.offerings().iter().find(|offering| !offering.is_interruptible())?;
            Some((kind.name().to_owned(), on_demand.price().to_string()))
        });
        let stand_in = StandIn::builder().with_price_list(prices).with_join_delay(JOIN_DELAY);
        Self::start(peer, stand_in).await
    }

    /// Starts a controller, and waits for it to have the pools ready.
    pub async fn enter(&self, peer: &Peer, contender: Contender) -> Result<Running> {
        let mut command = match contender {
            Contender::Karpenter => self.karpenter(peer),
            _ => self.dovetail("controller")?,
        };
        command.env("STEERING", matches!(contender, Contender::Dovetail).to_string());
        // A starved process can lose its Lease, which would end the race.
        command.env("DISABLE_LEADER_ELECTION", "true");
        let controller = self.spawn(command)?;
        let are_ready = |all: &[NodePool]| all.iter().all(Conditioned::is_ready);
        controller.explain(self.bed.wait_for("the pools", are_ready).await)?;
        Ok(controller)
    }

    /// A program with the settings that both controllers share.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.envs(self.aws.env()).env("KUBECONFIG", self.identity.kubeconfig());
        command.envs([
            ("CLUSTER_NAME", CLUSTER),
            ("LEADER_ELECTION_NAMESPACE", "kube-system"),
            ("BIND_ADDRESS", "127.0.0.1"),
        ]);
        command
    }

    pub fn karpenter(&self, peer: &Peer) -> Command {
        self.command(&peer.karpenter)
    }

    pub fn dovetail(&self, subcommand: &str) -> Result<Command> {
        let mut command = self.command(binary::path()?);
        command.arg(subcommand);
        Ok(command)
    }

    pub fn spawn(&self, mut command: Command) -> Result<Running> {
        let ports = [Port::reserve()?, Port::reserve()?];
        let [metrics, probes] = ports.each_ref().map(|port| port.number().to_string());
        command.env("METRICS_PORT", &metrics).env("HEALTH_PROBE_PORT", probes);
        let log = self.bed.folder().join(format!("controller-{metrics}.log"));
        Ok(Running { process: Process::spawn(&command, log)?, _ports: ports })
    }
}

impl Running {
    /// Adds the end of the controller's log to an error.
    pub fn explain<T>(&self, result: Result<T, impl Into<anyhow::Error>>) -> Result<T> {
        result.map_err(|error| {
            let log = self.process.output();
            let lines: Vec<_> = log.lines().collect();
            error.into().context(lines[lines.len().saturating_sub(30)..].join("\n"))
        })
    }
}

/// Points a class at the stand-in's network and role, and a pool at spot capacity if asked.
pub fn adapt(mut object: Value, spot: bool) -> Value {
    if object["kind"] == "EC2NodeClass" {
        let network = json!([{"tags": {"karpenter.sh/discovery": CLUSTER}}]);
        object["spec"]["subnetSelectorTerms"] = network.clone();
        object["spec"]["securityGroupSelectorTerms"] = network;
        object["spec"]["role"] = NODE_ROLE.into();
    }
    let requirements = object.pointer_mut("/spec/template/spec/requirements");
    for requirement in requirements.and_then(Value::as_array_mut).into_iter().flatten() {
        if spot && requirement["key"] == dovetail_api::labels::CAPACITY_TYPE {
            requirement["values"] = json!(["spot"]);
        }
    }
    object
}
