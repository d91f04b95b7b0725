//! Leader election on a Lease, with Karpenter's timings, so that the two can compete for it.
//!
//! No machine's clock is compared with another's. A standby waits until it has itself seen the
//! Lease unchanged for the Lease's duration, and by then the leader's fence has long been closed.

mod fence;

use std::time::Duration;

use dovetail_kube::ApiError;
use dovetail_metrics::{Gauge, Registry};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub(crate) use self::fence::Fence;
use crate::error::report;
use crate::settings::Election;
use crate::{Clock, Settings};

const LEASE_SECONDS: i32 = 15;
/// How long the right to write lasts, from the start of the last renewal that succeeded.
const TENURE: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// Short enough that a request that hangs leaves time for another.
const ATTEMPT_TIME: Duration = Duration::from_secs(5);

static IS_LEADER: Gauge<1> =
    Gauge::new("leader_election_master_status", "1 on the leader, 0 on a standby.", ["name"]);

pub(crate) struct Elector {
    leases: Api<Lease>,
    election: Election,
    fence: Fence,
    clock: Clock,
    registry: Registry,
    /// The Lease as it was last seen, and since when it has been so.
    seen: Option<(LeaseSpec, Instant)>,
    /// The Lease as this process last wrote it, which spares a renewal one read.
    written: Option<Lease>,
    tenure_ends: Option<Instant>,
}

impl Elector {
    /// `client` is neither fenced nor throttled, so that other work cannot starve a renewal.
    pub fn new(client: Client, election: Election, fence: Fence, settings: &Settings) -> Self {
        let (clock, registry) = (settings.clock, settings.registry.clone());
        registry.set(&IS_LEADER, [&election.lease], 0.0);
        let leases = Api::namespaced(client, &election.namespace);
        Self {
            leases,
            election,
            fence,
            clock,
            registry,
            seen: None,
            written: None,
            tenure_ends: None,
        }
    }

    /// Returns once this process leads.
    pub async fn acquire(&mut self) {
        loop {
            match self.attempt().await {
                Ok(true) => break,
                outcome => report("competing for the Lease", outcome.map(drop)),
            }
            sleep(RETRY_INTERVAL).await;
        }
        self.registry.set(&IS_LEADER, [&self.election.lease], 1.0);
        tracing::info!(identity = self.election.identity, "acquired the Lease");
    }

    /// Renews the Lease, and returns once it is lost.
    pub async fn keep(&mut self) {
        while let Some(end) = self.tenure_ends.filter(|end| Instant::now() < *end) {
            let renewal = async {
                sleep(RETRY_INTERVAL).await;
                self.attempt().await
            };
            match timeout_at(end, renewal).await {
                Ok(Ok(false)) | Err(_) => break,
                Ok(outcome) => report("renewing the Lease", outcome.map(drop)),
            }
        }
        self.step_down();
    }

    /// Lets a standby take over, as soon as no write of this leader can still arrive.
    pub async fn release(&mut self) {
        self.step_down();
        self.fence.settle().await;
        let (name, identity) = (&self.election.lease, Some(&self.election.identity));
        let release = async {
            let mut lease = self.leases.get(name).await?;
            if let Some(spec) = &mut lease.spec
                && spec.holder_identity.as_ref() == identity
            {
                spec.holder_identity = Some(String::new());
                spec.lease_duration_seconds = Some(1);
                self.leases.replace(name, &PostParams::default(), &lease).await?;
            }
            Ok(())
        };
        let outcome = timeout(ATTEMPT_TIME, release).await;
        report("releasing the Lease", outcome.unwrap_or(Err(ApiError::Timeout)));
    }

    fn step_down(&mut self) {
        self.fence.close();
        self.tenure_ends = None;
        self.registry.set(&IS_LEADER, [&self.election.lease], 0.0);
    }

    /// Takes or renews the Lease, unless it is someone else's.
    async fn attempt(&mut self) -> Result<bool, ApiError> {
        let end = Instant::now() + TENURE;
        let holds = timeout(ATTEMPT_TIME, self.swap()).await.map_err(|_| ApiError::Timeout)??;
        if holds {
            self.tenure_ends = Some(end);
            self.fence.open_until(end);
        }
        Ok(holds)
    }

    async fn swap(&mut self) -> kube::Result<bool> {
        if let Some(written) = self.written.take() {
            match self.write(Some(written)).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                outcome => return outcome.map(|()| true),
            }
        }
        let stored = self.leases.get_opt(&self.election.lease).await?;
        // A Lease that has been deleted binds until it would have expired.
        if let Some(spec) = stored.as_ref().map(|lease| lease.spec.clone().unwrap_or_default())
            && self.seen.as_ref().is_none_or(|(seen, _)| *seen != spec)
        {
            self.seen = Some((spec, Instant::now()));
        }
        if self.must_yield() {
            return Ok(false);
        }
        self.write(stored).await.map(|()| true)
    }

    async fn write(&mut self, stored: Option<Lease>) -> kube::Result<()> {
        let (name, params) = (&self.election.lease, PostParams::default());
        let written = match stored {
            // The resource version in its metadata makes this a compare-and-swap.
            Some(mut lease) => {
                lease.spec = Some(self.renewed(lease.spec.unwrap_or_default()));
                self.leases.replace(name, &params, &lease).await?
            }
            None => {
                let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
                let spec = Some(self.renewed(LeaseSpec::default()));
                self.leases.create(&params, &Lease { metadata, spec }).await?
            }
        };
        self.seen = written.spec.clone().map(|spec| (spec, Instant::now()));
        self.written = Some(written);
        Ok(())
    }

    fn must_yield(&self) -> bool {
        let Some((spec, since)) = &self.seen else { return false };
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        let seconds = spec.lease_duration_seconds.unwrap_or(LEASE_SECONDS).unsigned_abs();
        let is_live = !holder.is_empty() && since.elapsed() < Duration::from_secs(seconds.into());
        holder != self.election.identity && (is_live || self.tenure_ends.is_some())
    }

    fn renewed(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(self.clock.now()));
        if spec.holder_identity.as_ref() != Some(&self.election.identity) {
            spec.holder_identity = Some(self.election.identity.clone());
            spec.acquire_time = now.clone();
            let transitions = spec.lease_transitions.map_or(0, |count| count.saturating_add(1));
            spec.lease_transitions = Some(transitions);
        }
        LeaseSpec { renew_time: now, lease_duration_seconds: Some(LEASE_SECONDS), ..spec }
    }
}
