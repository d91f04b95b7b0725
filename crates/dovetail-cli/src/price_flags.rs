//! The settings that say what nodes cost, shared by the controller and the offline commands.

use std::path::Path;

use dovetail_aws::CommitmentsFile;
use dovetail_planner::pricing::Pricing;
use jiff::Timestamp;
use rust_decimal::Decimal;

use crate::money;

#[derive(Clone, Debug, clap::Args)]
pub struct PriceFlags {
    /// What each node costs an hour beyond what AWS charges, such as for licences
    #[arg(long, env, value_name = "PRICE", default_value = "0", value_parser = money::parse)]
    node_fee: Decimal,

    /// How much of their CPU requests pods use on average, which sets what T types cost in credits
    #[arg(long, env, value_name = "PERCENT", default_value = "100", value_parser = money::percent)]
    cpu_usage_percent: Decimal,

    /// The cluster's share of Reserved Instances and Savings Plans; `dovetail commitments` drafts it
    #[arg(long, env, value_name = "FILE", value_parser = commitments)]
    commitments: Option<CommitmentsFile>,
}

impl PriceFlags {
    pub fn pricing(&self) -> Pricing {
        let mut pricing = Pricing::default();
        pricing.node_fee = self.node_fee;
        pricing.cpu_usage = self.cpu_usage_percent / Decimal::ONE_HUNDRED;
        pricing.commitments = self.commitments.clone().unwrap_or_default().commitments();
        pricing
    }

    /// A warning for each commitment that has ended.
    pub fn ended(&self) -> impl Iterator<Item = String> + use<> {
        let all = self.pricing().commitments.into_iter();
        all.filter(|commitment| !commitment.is_active(Timestamp::now()))
            .map(|commitment| format!("{} has ended, and is not counted", commitment.name))
    }
}

fn commitments(path: &str) -> Result<CommitmentsFile, String> {
    let text = dovetail_manifests::read_text(Path::new(path));
    let text = text.map_err(|error| format!("cannot be read: {error}"))?;
    if text.trim().is_empty() {
        return Err("is empty; check that the command which wrote it did not fail".to_owned());
    }
    CommitmentsFile::parse(&text).map_err(|error| error.to_string())
}
