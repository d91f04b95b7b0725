//! The `dovetail` binary under test.
//!
//! Cargo builds a binary only for the tests of its own package, so this asks Cargo for it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, path};

use anyhow::{Context, Result, anyhow, ensure};
use dovetail_testbed::ON_LOOPBACK;
use serde_json::{Deserializer, Value};

/// The file that `DOVETAIL_BIN` names, or else a build of the current source in this program's
/// profile. The first call may take minutes, so make it before starting anything with a deadline.
pub fn path() -> Result<&'static Path> {
    static PATH: LazyLock<Result<PathBuf>> = LazyLock::new(|| match env::var_os("DOVETAIL_BIN") {
        Some(file) => Ok(path::absolute(file)?),
        None => build(),
    });
    PATH.as_deref().map_err(|error| anyhow!("cannot get the dovetail binary: {error:#}"))
}

/// The binary, kept on loopback and away from instance metadata.
pub fn command() -> Result<Command> {
    let mut command = Command::new(path()?);
    command.envs(ON_LOOPBACK).env("AWS_EC2_METADATA_DISABLED", "true");
    Ok(command)
}

fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    // With `--examples`, Cargo picks the features that `cargo test --workspace` does, and so
    // reuses its build of the AWS SDK.
    cargo.args(["build", "--workspace", "--bin=dovetail", "--examples", "--quiet"]);
    cargo.args(["--profile", if cfg!(debug_assertions) { "dev" } else { "release" }]);
    cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit());
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output()?;
    ensure!(output.status.success(), "cargo build failed");

    let messages = Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let mut built = messages.filter(|message| message["target"]["name"] == "dovetail");
    let executable = built.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    executable.context("cargo named no executable")
}
