//! Runs each program as a user would.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use dovetail_testbed::{Process, Scratch, wait};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const DEMO: &str = env!("CARGO_BIN_EXE_demo");

fn kubeconfig_in(output: &str) -> Option<PathBuf> {
    Some(output.split_once("KUBECONFIG=")?.1.split_once('\n')?.0.into())
}

#[test]
fn pack_prints_a_plan_and_why_a_pod_is_left_out() -> Outcome {
    let text = output_of(env!("CARGO_BIN_EXE_pack"))?;
    assert_eq!(text.matches("left out: ").count(), 1, "{text}");
    assert!(text.contains("left out: warehouse") && text.contains("memory"), "{text}");
    Ok(())
}

fn output_of(program: &str) -> Outcome<String> {
    let output = Command::new(program).output()?;
    assert!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn node_groups_grow_no_further_than_their_limits() -> Outcome {
    let text = output_of(env!("CARGO_BIN_EXE_node-groups"))?;
    for line in ["large    0 -> 2 of 2", "licensed 1 -> 3 of 3", "1 waiting: "] {
        assert!(text.contains(line), "{text}");
    }
    Ok(())
}

#[test]
fn repacking_leaves_one_large_node_and_one_small() -> Outcome {
    let text = output_of(env!("CARGO_BIN_EXE_repack"))?;
    assert!(text.ends_with("total saving: 2.05/h\n"), "{text}");
    Ok(())
}

#[test]
fn the_example_provider_conforms() -> Outcome {
    assert!(output_of(env!("CARGO_BIN_EXE_provider"))?.contains("passes"));
    Ok(())
}

#[test]
fn the_demo_scales_up_and_down_and_cleans_up() -> Outcome {
    let output = Command::new(DEMO).output()?;
    let (tables, progress) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    assert!(output.status.success(), "{progress}");

    let hourly_costs = (tables.lines())
        .filter_map(|line| line.split_once(" nodes: ")?.1.split(' ').next())
        .map(str::parse)
        .collect::<Result<Vec<f64>, _>>()?;
    let [open, sale, closed] = hourly_costs[..] else { panic!("{tables}") };
    assert!(closed == 0.0 && closed < open && open < sale, "{tables}");
    assert!(!kubeconfig_in(&progress).ok_or("no kubeconfig was named")?.exists());
    Ok(())
}

#[tokio::test]
async fn the_demo_cleans_up_on_ctrl_c() -> Outcome {
    let scratch = Scratch::new()?;
    let mut command = Command::new(DEMO);
    // The wait below has a deadline, so its test bed must not queue behind others.
    command.env("DOVETAIL_TESTBED_LIMIT", "100");
    let mut demo = Process::spawn(&command, scratch.path().join("log"))?;
    let kubeconfig = wait::some("a kubeconfig", async || kubeconfig_in(&demo.output())).await?;
    let config: serde_json::Value = serde_json::from_slice(&std::fs::read(&kubeconfig)?)?;
    let url = config["clusters"][0]["cluster"]["server"].as_str().ok_or("no server")?;
    wait::until("progress", async || demo.output().contains("pending")).await?;

    Command::new("sh").args(["-c", &format!("kill -s INT {}", demo.id())]).status()?;

    wait::until("the demo to end", async || demo.check_running().is_err()).await?;
    assert!(demo.output().ends_with("its files are removed.\n"), "{}", demo.output());
    assert!(!demo.output().contains("Closing"), "it ran to its end");
    assert!(TcpStream::connect(url.trim_start_matches("https://")).is_err());
    assert!(!kubeconfig.parent().is_some_and(Path::exists));
    Ok(())
}
