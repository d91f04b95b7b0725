//! A control plane and an AWS stand-in, on which either controller can run.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use dovetail_e2e::binary;
use dovetail_testbed::aws::{CLUSTER, StandIn, StandInBuilder};
use dovetail_testbed::{Identity, Port, Process, Testbed, rule};

use super::Peer;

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
