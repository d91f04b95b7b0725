//! Do Dovetail's hashes equal those that a running Karpenter writes?

use anyhow::{Result, ensure};
use dovetail_api::NodePool;
use dovetail_api::annotations::NODE_POOL_HASH;
use dovetail_aws::Ec2NodeClass;
use dovetail_aws::annotations::CLASS_HASH;
use dovetail_testbed::aws::StandIn;
use kube::ResourceExt;

use super::arena::Arena;
use super::{Peer, generate};

const CA_BUNDLE: &str = "Q0EgYnVuZGxl";

pub async fn run(peer: &Peer, options: &generate::Options) -> Result<()> {
    let arena = Arena::start(peer, StandIn::builder().with_instance_types(&["m5.large"])).await?;
    arena.bed.apply_all(&generate::objects(options)).await?;
    let mut command = arena.karpenter(peer);
    command.env("CLUSTER_CA_BUNDLE", CA_BUNDLE);
    let karpenter = arena.spawn(command)?;

    let pools = arena.bed.wait_for("pools' hashes", |all: &[NodePool]| {
        all.iter().all(|pool| pool.annotations().contains_key(NODE_POOL_HASH))
    });
    let pools = karpenter.explain(pools.await)?;
    let classes = arena.bed.wait_for("classes' hashes", |all: &[Ec2NodeClass]| {
        all.iter().all(|class| class.annotations().contains_key(CLASS_HASH))
    });
    let classes = karpenter.explain(classes.await)?;

    let mut distinct = std::collections::BTreeSet::new();
    for pool in &pools {
        let theirs = &pool.annotations()[NODE_POOL_HASH];
        ensure!(pool.hash().as_ref() == Some(theirs), "not {theirs}: {:?}", pool.spec);
        distinct.insert(theirs);
    }
    for class in &classes {
        let theirs = &class.annotations()[CLASS_HASH];
        ensure!(class.hash(CA_BUNDLE).as_ref() == Some(theirs), "not {theirs}: {:?}", class.spec);
        distinct.insert(theirs);
    }
    let (pools, classes, distinct) = (pools.len(), classes.len(), distinct.len());
    println!("{pools} pools and {classes} classes hash alike, to {distinct} different values");
    Ok(())
}
