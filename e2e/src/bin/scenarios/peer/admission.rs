//! Do Dovetail's CRDs accept, refuse and default objects as Karpenter's do?

use anyhow::{Result, ensure};
use dovetail_api::NodePool;
use dovetail_aws::Ec2NodeClass;
use dovetail_testbed::Testbed;
use fastrand::Rng;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, PostParams};
use serde_json::{Value, json};

use super::arena::install_crds;
use super::{Peer, generate};

pub async fn run(peer: &Peer, options: &generate::Options) -> Result<()> {
    let mut objects = generate::objects(options);
    let mut rng = Rng::with_seed(options.seed);
    for mut object in objects.clone() {
        spoil(&mut object["spec"], &mut rng);
        objects.push(object);
    }

    let bed = Testbed::start().await?;
    install_crds(&bed, &peer.crds).await?;
    let theirs = verdicts(&bed, &objects).await?;
    drop(bed);
    let bed = Testbed::start().await?;
    bed.apply_all(&dovetail_aws::crds()).await?;
    let ours = verdicts(&bed, &objects).await?;

    for ((object, theirs), ours) in objects.iter().zip(&theirs).zip(&ours) {
        ensure!(theirs == ours, "{object}\nKarpenter stores {theirs:?}\nDovetail stores {ours:?}");
    }
    let accepted = ours.iter().flatten().count();
    println!(
        "both accept and default {accepted} objects alike, and refuse {}",
        ours.len() - accepted
    );
    Ok(())
}

/// Removes one field, or gives it a value that is likely to be wrong.
fn spoil(value: &mut Value, rng: &mut Rng) {
    let inner: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    let count = inner.len();
    match inner.into_iter().nth(rng.usize(..count.max(1))) {
        Some(child) if rng.u8(..10) > 0 => spoil(child, rng),
        _ => {
            let wrong = json!([null, "", "karpenter.sh/x", "-1", "1.5h", -1, 0, 1_000_000, [], {}]);
            *value = wrong[rng.usize(..10)].clone();
        }
    }
}

/// The spec that the API server would store for each object, or `None` if it refuses.
async fn verdicts(bed: &Testbed, objects: &[Value]) -> Result<Vec<Option<Value>>> {
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let mut verdicts = Vec::new();
    for object in objects {
        let resource = match object["kind"] == "NodePool" {
            true => ApiResource::erase::<NodePool>(&()),
            false => ApiResource::erase::<Ec2NodeClass>(&()),
        };
        let api = Api::<DynamicObject>::all_with(bed.client(), &resource);
        verdicts.push(match api.create(&dry_run, &serde_json::from_value(object.clone())?).await {
            Ok(stored) => Some(stored.data["spec"].clone()),
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => None,
            Err(error) => return Err(error.into()),
        });
    }
    Ok(verdicts)
}
