//! The `dovetail controller` binary as a child process.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use dovetail_testbed::{Identity, Process, Testbed, wait};
use serde_json::Value;

use crate::binary;

/// Dropping it kills it, and shows its log if the test has failed.
pub struct Replica(pub Process);

/// The command that runs the controller as `identity`, with simulated machines.
pub fn command(identity: &Identity, kubelets: &Identity) -> Result<Command> {
    let mut command = binary::command()?;
    command.args(["controller", "--provider", "sim"]);
    command.env("KUBECONFIG", identity.kubeconfig()).env("SIM_KUBECONFIG", kubelets.kubeconfig());
    Ok(command)
}

impl Replica {
    /// Runs `command`, with its log in the test bed's folder.
    pub fn spawn(bed: &Testbed, command: &Command) -> Result<Self> {
        let log = bed.folder().join(format!("controller-{}.log", fastrand::u64(..)));
        Ok(Self(Process::spawn(command, log)?))
    }

    /// The log's records that have this message.
    pub fn records(&self, message: &str) -> Vec<Value> {
        let output = self.0.output();
        let records = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        records.filter(|record| record["message"] == message).collect()
    }

    /// Waits for a record that has this message, and returns the latest.
    pub async fn await_record(&self, message: &str) -> Result<Value> {
        Ok(wait::some(message, async || self.records(message).pop()).await?)
    }

    /// The whole reply to a GET request. `port` is `metrics` or `probes`.
    pub async fn get(&self, port: &str, path: &str) -> Result<String> {
        self.send(port, format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n")).await
    }

    /// The whole reply to a raw request.
    pub async fn send(&self, port: &str, request: String) -> Result<String> {
        let record = self.await_record("listening").await?;
        let mut stream = TcpStream::connect(record[port].as_str().context("no such port")?)?;
        let exchange = move || {
            stream.write_all(request.as_bytes())?;
            let mut reply = String::new();
            stream.read_to_string(&mut reply)?;
            Ok(reply)
        };
        tokio::task::spawn_blocking(exchange).await?
    }

    /// Sends a signal, such as `TERM`.
    pub fn signal(&self, name: &str) -> Result<()> {
        let kill = format!("kill -s {name} {}", self.0.id());
        ensure!(Command::new("sh").args(["-c", &kill]).status()?.success(), "{kill} failed");
        Ok(())
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0.output());
        }
    }
}
