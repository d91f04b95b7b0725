//! Serves generated lists on loopback, for clusters larger than a test bed can hold.

use std::sync::Arc;

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::objects;

/// Someone else leads, so the controller only reads.
const LEASE: &str = r#"{"spec": {"holderIdentity": "other", "leaseDurationSeconds": 86400}}"#;

struct Lists {
    nodes: usize,
    pods: usize,
    node: String,
    claim: String,
}

/// Returns the server's URL.
pub async fn serve(nodes: usize, pods: usize) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let (node, claim) = objects::machine_templates()?;
    let lists = Arc::new(Lists { nodes, pods, node, claim });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream, lists.clone()));
        }
    });
    Ok(url)
}

async fn answer(mut stream: TcpStream, lists: Arc<Lists>) -> Result<()> {
    let mut lines = BufReader::new(&mut stream).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let target = request.split(' ').nth(1).unwrap_or_default();
    stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n").await?;
    if target.contains("watch=true") {
        std::future::pending::<()>().await;
    }
    let body = if target.contains("/leases/") { LEASE.into() } else { lists.page(target) };
    Ok(stream.write_all(body.as_bytes()).await?)
}

impl Lists {
    fn page(&self, target: &str) -> String {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let number = |key| query.split('&').find_map(|pair| pair.strip_prefix(key)?.parse().ok());
        let resource = path.rsplit('/').next().unwrap_or_default();
        let count = match resource {
            "pods" => self.pods,
            "nodes" | "nodeclaims" => self.nodes,
            _ => 0,
        };
        let start: usize = number("continue=").unwrap_or(0);
        let end = count.min(start + number("limit=").unwrap_or(count));
        let items = (start..end).map(|serial| match resource {
            "pods" => {
                let pod = objects::pod(serial, &format!("node-{}", serial % self.nodes));
                let uid = format!(r#""metadata":{{"uid":"{serial:036}","#);
                pod.replacen(r#""metadata":{"#, &uid, 1)
            }
            "nodes" => self.node.replace("$N", &serial.to_string()),
            _ => self.claim.replace("$N", &serial.to_string()),
        });
        let items = items.collect::<Vec<_>>().join(",");
        let next = if end < count { end.to_string() } else { String::new() };
        format!(r#"{{"metadata":{{"resourceVersion":"1","continue":"{next}"}},"items":[{items}]}}"#)
    }
}
