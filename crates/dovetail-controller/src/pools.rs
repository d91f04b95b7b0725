//! Keeping each NodePool's hash and status up to date.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use dovetail_api::conditions::VALIDATION_SUCCEEDED;
use dovetail_api::{Conditioned, NodePool};
use dovetail_cloud::Provider;
use dovetail_planner::nodepool;
use dovetail_resources::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS};
use kube::ResourceExt;
use kube::core::error_boundary::InvalidObject;

use crate::Gate;
use crate::clock;
use crate::context::Context;
use crate::draft::Draft;
use crate::error::{Failure, report};

const INTERVAL: Duration = Duration::from_secs(5);
const NODES: &str = "nodes";

pub(crate) async fn run<P: Provider>(context: Arc<Context<P>>) {
    // An unreadable pool's status cannot be read back, so each generation is condemned just once.
    let mut condemned = HashSet::new();
    loop {
        let pools: Vec<_> = context.state().pools.values().cloned().collect();
        for pool in pools {
            let outcome = match pool {
                Ok(pool) => reconcile(&context, &pool).await,
                Err(invalid) => {
                    let key = (invalid.metadata.uid.clone(), invalid.metadata.generation);
                    if condemned.contains(&key) {
                        continue;
                    }
                    condemn(&context, invalid).await.map(|()| condemned.extend([key]))
                }
            };
            report("updating a NodePool", outcome);
        }
        let _ = tokio::time::timeout(INTERVAL, context.wakers.pools.notified()).await;
    }
}

async fn reconcile<P: Provider>(context: &Context<P>, stored: &NodePool) -> Result<(), Failure> {
    let (class, generation) = match stored.spec.as_ref().map(|it| &it.template.spec.node_class_ref)
    {
        Some(class) if !context.serves(class) => return Ok(()),
        Some(class) => (
            Some(context.provider.class_state(&class.name).await),
            context.provider.class_generation(&class.name),
        ),
        None => (None, None),
    };
    let (name, now) = (stored.name_any(), clock::now());
    let mut pool = Draft::of(stored);
    nodepool::stamp_hash(&mut pool);
    if pool.metadata != stored.metadata {
        let claims = context.state().claims.all();
        for claim in claims.iter().filter(|claim| claim.pool_name() == Some(&name)) {
            let mut claim = Draft::of(&**claim);
            nodepool::migrate_hash(&mut claim, stored);
            claim.save(&context.api).await?;
        }
    }

    let (rules, allows_static) =
        (context.provider.label_rules(), context.settings.has(Gate::StaticCapacity));
    nodepool::assess_pool(&mut pool, &rules, class.as_ref(), allows_static, now);
    context.state().launches.entry(name.clone()).or_default().report(&mut pool, generation, now);
    let mut usage = context.state().cluster.pool_usage(&name);
    for always_shown in [CPU, MEMORY, PODS, EPHEMERAL_STORAGE, NODES] {
        usage.set(always_shown, usage.get(always_shown));
    }
    let status = pool.status_mut();
    status.nodes = i64::try_from(usage.get(NODES).units()).unwrap_or(i64::MAX);
    status.resources = (&usage).into();
    pool.save(&context.api).await?;

    context.events.transitions(stored, &*pool);
    if pool.is_ready() && !stored.is_ready() {
        context.wakers.replan.notify_one();
    }
    Ok(())
}

async fn condemn<P: Provider>(context: &Context<P>, invalid: InvalidObject) -> Result<(), Failure> {
    let mut stub = NodePool::default();
    stub.metadata = invalid.metadata;
    let mut pool = Draft::of(&stub);
    let message = format!("cannot be read: {}", invalid.error);
    pool.set_false(VALIDATION_SUCCEEDED, "NodePoolValidationFailed", &message, clock::now());
    match pool.write(&context.api).await {
        // The write has succeeded, and its reply is the same unreadable pool.
        Err(Failure::Api(kube::Error::SerdeError(_))) => Ok(()),
        outcome => outcome,
    }
}
