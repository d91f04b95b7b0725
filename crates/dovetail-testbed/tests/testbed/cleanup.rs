use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use dovetail_testbed::{Error, Port, Process, Scratch, wait};

use crate::Outcome;

const PROGRAM: &str = env!("CARGO_BIN_EXE_control-plane");

#[tokio::test]
async fn nothing_survives_an_owner_that_runs_no_destructor() -> Outcome {
    let scratch = Scratch::new()?;
    let mut command = Command::new(PROGRAM);
    // The wait below has a deadline, so its test bed must not queue behind others.
    command.env("DOVETAIL_TESTBED_LIMIT", "100");
    let owner = Process::spawn(&command, scratch.path().join("log"))?;
    let kubeconfig = wait::some("the kubeconfig's path", async || {
        owner.output().lines().find(|line| line.ends_with(".kubeconfig")).map(str::to_owned)
    })
    .await?;
    let config: serde_json::Value = serde_json::from_slice(&fs::read(&kubeconfig)?)?;
    let url = config["clusters"][0]["cluster"]["server"].as_str().ok_or("no server")?;
    let address = url.trim_start_matches("https://");
    assert!(TcpStream::connect(address).is_ok());

    drop(owner);

    wait::until("the API server to stop", async || TcpStream::connect(address).is_err()).await?;
    let folder = Path::new(&kubeconfig).parent().ok_or("no folder")?;
    Ok(wait::until("the folder to go", async || !folder.exists()).await?)
}

#[tokio::test]
async fn a_folder_without_the_servers_is_refused_by_name() -> Outcome {
    let scratch = Scratch::new()?;
    let mut command = Command::new(PROGRAM);
    command.env("DOVETAIL_K8S_BIN", scratch.path());
    let outcome = Process::spawn(&command, scratch.path().join("log"))?.finish().await;
    let Err(Error::Exited { output, .. }) = outcome else { panic!("{outcome:?}") };
    assert!(output.contains("DOVETAIL_K8S_BIN") && output.contains("does not hold etcd"));
    Ok(())
}

#[test]
fn reserved_ports_are_distinct() -> Outcome {
    let ports = (0..100).map(|_| Port::reserve()).collect::<Result<Vec<_>, _>>()?;
    let numbers: std::collections::HashSet<_> = ports.iter().map(Port::number).collect();
    assert_eq!(numbers.len(), ports.len());
    Ok(())
}
