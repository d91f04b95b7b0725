//! `dovetail record`: what a cluster runs, for `dovetail replay`.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use dovetail_api::GoDuration;
use dovetail_replay::RecordError;

use crate::connection::Connection;
use crate::{signals, terminal};

pub const EXAMPLES: &str = "\
It only lists and watches, and keeps no environment, arguments or images.

Example:
  dovetail record week.jsonl --duration 168h && dovetail replay --trace week.jsonl";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The recording, which is added to if it exists
    file: PathBuf,

    /// Stop after this long [default: when interrupted]
    #[arg(long, value_name = "DURATION")]
    duration: Option<GoDuration>,

    #[command(flatten)]
    connection: Connection,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let client = args.connection.config().await?.try_into()?;
        let signal = pin!(signals::shutdown().context("cannot listen for signals")?);
        let duration = args.duration.as_ref().map_or(Duration::MAX, GoDuration::get);
        let stop = async { drop(tokio::time::timeout(duration, signal).await) };
        let warn = |message| terminal::warn(message, None);
        match dovetail_replay::record(client, &args.file, stop, warn).await {
            Err(error @ RecordError::Read(..)) => Err(error.into()),
            outcome => outcome.with_context(|| args.file.display().to_string()),
        }
    })
}
