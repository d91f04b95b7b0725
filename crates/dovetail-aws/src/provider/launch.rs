//! Launching a claim. `rules::attempt` explains why that happens at most once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use dovetail_api::NodeClaim;
use dovetail_cloud::{CloudError, Instance, LaunchError};
use dovetail_solver::InstanceType;
use jiff::{SignedDuration, Timestamp};

use super::rules::attempt::{Attempt, Outcome};
use super::rules::failure::Failure;
use super::rules::fleet::{Fleet, Reply};
use super::rules::machine::Machine;
use super::rules::pace::Pace;
use super::rules::shortlist::Market;
use super::{Shared, locked, metrics};

/// Far longer than a claim may take to launch. Forgetting one is as safe as a restart.
const MEMORY: Duration = Duration::from_secs(3600);

/// How long EC2 is trusted to remember a client token.
const YOUTH: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
struct Progress {
    attempt: Attempt,
    machine: Option<Machine>,
}

/// The types to choose from, if they are not the class's own.
type Overlaid<'a> = Option<&'a [InstanceType]>;

type SharedProgress = Arc<tokio::sync::Mutex<Progress>>;

#[derive(Default)]
pub struct Launches {
    /// By claim UID, with the time each began.
    progress: Mutex<HashMap<String, (Instant, SharedProgress)>>,
    /// Foresees how long each new request will wait to be sent.
    pace: Mutex<Pace>,
}

impl Launches {
    fn of(&self, uid: &str) -> SharedProgress {
        let mut all = locked(&self.progress);
        all.retain(|_, (began, _)| began.elapsed() < MEMORY);
        Arc::clone(&all.entry(uid.into()).or_insert_with(|| (Instant::now(), Arc::default())).1)
    }
}

impl Shared {
    pub(super) async fn launch(
        &self,
        claim: &NodeClaim,
        overlaid: Overlaid<'_>,
    ) -> Result<Instance, LaunchError> {
        let uid = claim.metadata.uid.as_deref().filter(|uid| !uid.is_empty());
        let uid = uid.ok_or_else(|| CloudError::new("LaunchFailed", "the claim has no UID"))?;
        let progress = self.launches.of(uid);
        let mut progress = progress.lock().await;

        let machine = match progress.machine.take() {
            Some(machine) => machine,
            None => match self.earlier_launch(claim, uid).await? {
                Some(machine) => machine,
                None => self.buy(claim, overlaid, uid, &mut progress.attempt).await?,
            },
        };
        progress.attempt.in_doubt = None;
        let machine = progress.machine.insert(machine);
        if machine.is_terminated() || machine.is_terminating() {
            return Err(LaunchError::InsufficientCapacity(format!(
                "{} has already ended",
                machine.id
            )));
        }
        let class = self.class(&claim.spec.node_class_ref.name)?;
        Ok(locked(&self.region).describe(
            machine,
            claim,
            &class,
            &self.cluster(),
            Instant::now(),
        )?)
    }

    /// EC2 fails every search while one zone is disrupted, which is when launches matter most. The
    /// client token alone keeps a young claim from a second instance, so its launch goes ahead.
    async fn earlier_launch(
        &self,
        claim: &NodeClaim,
        uid: &str,
    ) -> Result<Option<Machine>, CloudError> {
        let created = claim.metadata.creation_timestamp.as_ref();
        let is_young = created.is_some_and(|at| Timestamp::now().duration_since(at.0) < YOUTH);
        match self.machine_of_claim(uid).await {
            Err(failure) if failure.is_outage() && is_young => Ok(None),
            found => Ok(found?),
        }
    }

    async fn buy(
        &self,
        claim: &NodeClaim,
        overlaid: Overlaid<'_>,
        uid: &str,
        attempt: &mut Attempt,
    ) -> Result<Machine, LaunchError> {
        let lacks_template = |failure: &Failure| failure.reason() == "LaunchTemplateNotFound";
        let outcome = match self.request(claim, overlaid, uid, attempt).await? {
            Outcome::Refused(failure) if lacks_template(&failure) => {
                self.templates.doubt_all();
                self.request(claim, overlaid, uid, attempt).await?
            }
            outcome => outcome,
        };
        match outcome {
            Outcome::Launched(machine) => {
                self.instances.launched(&machine);
                Ok(*machine)
            }
            Outcome::Refused(failure) if failure.lack().is_some() => {
                Err(LaunchError::InsufficientCapacity(failure.to_string()))
            }
            Outcome::Refused(failure) => {
                if failure.is_denial() {
                    self.classes.note_denial(&claim.spec.node_class_ref.name, &failure);
                }
                Err(CloudError::from(failure).into())
            }
            Outcome::Unknown(error) => Err(error),
        }
    }

    /// Sends the request that is in doubt, or else a new one.
    async fn request(
        &self,
        claim: &NodeClaim,
        overlaid: Overlaid<'_>,
        uid: &str,
        attempt: &mut Attempt,
    ) -> Result<Outcome, LaunchError> {
        let fleet = match attempt.in_doubt.clone() {
            Some(fleet) => fleet,
            None => {
                let fleet = self.plan_in_turn(claim, overlaid).await?;
                if let Err(failure) = self.ensure_templates(&fleet).await {
                    locked(&self.region).settle(&fleet, &Reply::default(), Instant::now());
                    return Ok(Outcome::Refused(failure));
                }
                Arc::clone(attempt.in_doubt.insert(Arc::new(fleet)))
            }
        };
        let result = self.aws.create_fleet(&fleet, &attempt.token(uid)).await;
        let (outcome, reply) = attempt.conclude(&fleet, result, (Instant::now(), Timestamp::now()));
        if let Some(reply) = reply {
            self.count_errors(&fleet, &reply);
            locked(&self.region).settle(&fleet, &reply, Instant::now());
        }
        Ok(outcome)
    }

    fn count_errors(&self, fleet: &Fleet, reply: &Reply) {
        for (failure, place) in &reply.errors {
            let zone = place.zone.as_deref().unwrap_or_default();
            let zone_id = self.classes.zone_id(zone).unwrap_or_default();
            let capacity_type = fleet.market.capacity_type();
            metrics::LAUNCH_FAILURES.inc([zone, &zone_id, capacity_type, failure.reason()]);
        }
    }

    /// A request is large, so one that has to queue is dropped, and planned again in its turn.
    async fn plan_in_turn(
        &self,
        claim: &NodeClaim,
        overlaid: Overlaid<'_>,
    ) -> Result<Fleet, LaunchError> {
        // A claim that cannot launch fails at once, and takes no turn.
        let fleet = self.plan(claim, overlaid)?;
        let wait = locked(&self.launches.pace).book("CreateFleet", Instant::now());
        // A reserved slot must stay held, and overlaid types would be stale after the wait.
        let can_wait =
            matches!(fleet.market, Market::OnDemand | Market::Spot) && overlaid.is_none();
        if wait.is_zero() || !can_wait {
            return Ok(fleet);
        }
        locked(&self.region).settle(&fleet, &Reply::default(), Instant::now());
        drop(fleet);
        tokio::time::sleep(wait).await;
        self.plan(claim, overlaid)
    }

    fn plan(&self, claim: &NodeClaim, overlaid: Overlaid<'_>) -> Result<Fleet, LaunchError> {
        let name = &claim.spec.node_class_ref.name;
        self.class_state(name).admit_launch(name)?;
        let class = self.class(name)?;
        locked(&self.region).plan(claim, overlaid, &class, &self.cluster(), Instant::now())
    }
}
