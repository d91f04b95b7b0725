//! Checks that a [`Provider`] keeps the promises that the controller relies on.
//!
//! The suite launches a few real machines and terminates them again. It sets no time limit, so run
//! it under your own, and with [`Provider::run`] being polled if the provider needs that.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use dovetail_api::{NodeClaim, NodeRequirement, labels};
use dovetail_solver::Operator;
use futures::future::join;
use jiff::Timestamp;

use crate::{Choice, ClassState, Instance, LaunchError, Provider, choices};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A promise that a provider broke.
#[derive(Debug, thiserror::Error)]
#[error("expected that {promise}, but {found}")]
pub struct Violation {
    promise: &'static str,
    found: String,
}

/// Runs every check, with copies of `template`: a claim that the provider can launch.
pub async fn run(provider: &impl Provider, template: NodeClaim) -> Result<(), Violation> {
    let suite = Suite { provider, template, run: Timestamp::now().as_nanosecond() };
    suite.class_is_ready().await?;
    suite.catalog_is_sound().await?;
    suite.machine_lives_and_dies().await?;
    suite.concurrent_launches_make_one_machine().await?;
    suite.launch_obeys_requirements().await?;
    suite.impossible_claim_is_abandoned().await
}

fn ensure(holds: bool, promise: &'static str, found: impl Display) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation { promise, found: found.to_string() }) }
}

fn succeeds<T>(result: Result<T, impl Display>, promise: &'static str) -> Result<T, Violation> {
    result.map_err(|error| Violation { promise, found: format!("it failed: {error}") })
}

fn require(claim: &mut NodeClaim, key: &str, value: &str) {
    claim.spec.requirements.push(NodeRequirement::new(key, Operator::In, [value]));
}

struct Suite<'a, P> {
    provider: &'a P,
    template: NodeClaim,
    /// Keeps the UIDs of separate runs apart.
    run: i128,
}

impl<P: Provider> Suite<'_, P> {
    fn class(&self) -> &str {
        &self.template.spec.node_class_ref.name
    }

    fn claim(&self, name: &str) -> NodeClaim {
        let mut claim = self.template.clone();
        claim.metadata.name = Some(format!("conformance-{name}"));
        claim.metadata.uid = Some(format!("{:x}-{name}", self.run));
        claim
    }

    async fn class_is_ready(&self) -> Result<(), Violation> {
        let kind = self.provider.class_kind();
        let served = kind.matches(&self.template.spec.node_class_ref);
        ensure(served, "the template's class is of the kind served", format!("that is {kind:?}"))?;
        let state = self.provider.class_state(self.class()).await;
        ensure(state == ClassState::Ready, "the class is ready", format!("it is {state:?}"))
    }

    async fn catalog_is_sound(&self) -> Result<(), Violation> {
        let catalog = succeeds(self.provider.catalog(self.class()).await, "there is a catalog")?;
        let mut names = BTreeSet::new();
        for instance_type in catalog.instance_types().iter() {
            let name = instance_type.name();
            ensure(names.insert(name), "types have distinct names", format!("{name} recurs"))?;
            let found = format!("{name} breaks that");
            let fits = instance_type.allocatable().fits_in(instance_type.capacity());
            ensure(fits, "allocatable is within capacity", &found)?;
            for offering in instance_type.offerings() {
                let choice = Choice::new(instance_type, offering);
                let labelled = choice.label(labels::INSTANCE_TYPE) == Some(name)
                    && choice.label(labels::ZONE).is_some()
                    && choice.label(labels::CAPACITY_TYPE).is_some();
                ensure(labelled, "offerings are labelled by type, zone and capacity type", &found)?;
                ensure(!offering.price().is_sign_negative(), "no price is negative", &found)?;
            }
        }
        Ok(())
    }

    async fn machine_lives_and_dies(&self) -> Result<(), Violation> {
        let mut claim = self.claim("life");
        let instance = self.launch(&claim).await?;
        let id = &instance.provider_id;

        let again = succeeds(self.provider.launch(&claim).await, "a launch can be repeated")?;
        let found = format!("it made {id} and {}", again.provider_id);
        ensure(again.provider_id == *id, "a repeated launch finds the first machine", found)?;

        let other = self.launch(&self.claim("other")).await?;
        ensure(other.provider_id != *id, "claims get machines of their own", "two share one")?;

        let found = succeeds(self.provider.get(id).await, "a new machine can be looked up")?;
        let is_alive = found.as_ref().is_some_and(|found| !found.terminating);
        ensure(is_alive, "a new machine is never reported gone", format!("get gave {found:?}"))?;
        while !self.machines_of(&claim).await?.contains(id) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }

        claim.status_mut().provider_id = Some(id.clone());
        claim.status_mut().node_name = claim.metadata.name.clone();
        for _ in 0..2 {
            succeeds(self.provider.registered(&claim).await, "the registration hook can repeat")?;
        }

        self.dispose_of(&instance).await?;
        succeeds(self.provider.terminate(id).await, "terminating what is gone succeeds")?;
        let bystander = succeeds(self.provider.get(&other.provider_id).await, "get works")?;
        let is_spared = bystander.is_some_and(|found| !found.terminating);
        ensure(is_spared, "termination spares other machines", "it did not")?;
        self.dispose_of(&other).await
    }

    async fn concurrent_launches_make_one_machine(&self) -> Result<(), Violation> {
        let claim = self.claim("race");
        let (first, second) = join(self.launch(&claim), self.launch(&claim)).await;
        let (first, second) = (first?, second?);
        let mut made = self.machines_of(&claim).await?;
        made.extend([first.provider_id.clone(), second.provider_id]);
        ensure(made.len() == 1, "racing launches make one machine", format!("they made {made:?}"))?;
        self.dispose_of(&first).await
    }

    /// Asks for what a provider that ignored requirements would be least likely to pick.
    async fn launch_obeys_requirements(&self) -> Result<(), Violation> {
        let mut claim = self.claim("choosy");
        let catalog = succeeds(self.provider.catalog(self.class()).await, "there is a catalog")?;
        let open = succeeds(choices(&claim, catalog.instance_types()), "the template can launch")?;
        // Not the most expensive, since somebody may be paying for this.
        if let Some(unlikely) = open.iter().take(12).next_back() {
            for key in [labels::INSTANCE_TYPE, labels::ZONE, labels::CAPACITY_TYPE] {
                require(&mut claim, key, unlikely.label(key).unwrap_or_default());
            }
        }
        self.dispose_of(&self.launch(&claim).await?).await
    }

    async fn impossible_claim_is_abandoned(&self) -> Result<(), Violation> {
        let mut claim = self.claim("impossible");
        require(&mut claim, labels::INSTANCE_TYPE, "no-such-type");
        let outcome = self.provider.launch(&claim).await;
        let refused = matches!(outcome, Err(LaunchError::InsufficientCapacity(_)));
        ensure(refused, "what is not on offer lacks capacity", format!("launch gave {outcome:?}"))
    }

    /// Launches `claim`, and checks the machine against the catalog.
    async fn launch(&self, claim: &NodeClaim) -> Result<Instance, Violation> {
        let catalog = succeeds(self.provider.catalog(self.class()).await, "there is a catalog")?;
        let open = succeeds(choices(claim, catalog.instance_types()), "the template can launch")?;
        let instance = succeeds(self.provider.launch(claim).await, "the template can launch")?;
        let describes = |choice: &Choice<'_>| {
            choice.labels().iter().all(|(key, value)| instance.labels.get(key) == Some(value))
                && *choice.instance_type.allocatable() == instance.allocatable
        };
        let found = format!("launch gave {instance:?}");
        ensure(
            open.iter().any(describes),
            "a machine is an offering that suits its claim",
            &found,
        )?;
        ensure(instance.claim_uid == claim.metadata.uid, "a machine names its claim", &found)?;
        Ok(instance)
    }

    async fn machines_of(&self, claim: &NodeClaim) -> Result<BTreeSet<String>, Violation> {
        let all = succeeds(self.provider.list().await, "machines can be listed")?;
        let own = all.into_iter().filter(|instance| instance.claim_uid == claim.metadata.uid);
        Ok(own.map(|instance| instance.provider_id).collect())
    }

    async fn dispose_of(&self, instance: &Instance) -> Result<(), Violation> {
        let id = &instance.provider_id;
        succeeds(self.provider.terminate(id).await, "a machine can be terminated")?;
        loop {
            let found = succeeds(self.provider.get(id).await, "get works")?;
            let listed = succeeds(self.provider.list().await, "machines can be listed")?;
            if found.is_none() && listed.iter().all(|other| other.provider_id != *id) {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
