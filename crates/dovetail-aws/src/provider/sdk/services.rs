//! EKS, SSM, SQS, zonal shift and the two price feeds.

use std::collections::BTreeSet;
use std::time::SystemTime;

use aws_sdk_arczonalshift::types::AppliedStatus;
use aws_sdk_pricing::types as pricing;
use jiff::Timestamp;

use super::{Aws, text, timestamp};
use crate::provider::rules::failure::{Failure, optional};
use crate::provider::rules::prices::{Product, SpotQuote};

/// What EKS knows of a cluster.
#[derive(Debug, Default)]
pub struct EksCluster {
    pub arn: Option<String>,
    pub endpoint: Option<String>,
    pub version: Option<String>,
    pub service_cidr: Option<String>,
}

pub struct Message {
    pub body: String,
    pub receipt: String,
}

impl Aws {
    pub async fn cluster(&self, name: &str) -> Result<EksCluster, Failure> {
        let reply = self.call("DescribeCluster", || self.eks.describe_cluster().name(name).send());
        let cluster = reply.await?.cluster.ok_or_else(|| Failure::empty("DescribeCluster"))?;
        Ok(EksCluster {
            arn: cluster.arn,
            endpoint: cluster.endpoint,
            version: cluster.version,
            service_cidr: cluster
                .kubernetes_network_config
                .and_then(|network| network.service_ipv4_cidr.or(network.service_ipv6_cidr)),
        })
    }

    /// A parameter's value, or `None` if SSM says that there is no such parameter.
    pub async fn parameter(&self, name: &str) -> Result<Option<String>, Failure> {
        let send = || self.ssm.get_parameter().name(name).send();
        let reply = optional(self.call("GetParameter", send).await)?;
        let value = reply.map(|reply| reply.parameter.and_then(|parameter| parameter.value));
        value.map(|value| value.ok_or_else(|| Failure::empty("GetParameter"))).transpose()
    }

    pub async fn queue_url(&self, name: &str) -> Result<String, Failure> {
        let reply = self.call("GetQueueUrl", || self.sqs.get_queue_url().queue_name(name).send());
        reply.await?.queue_url.ok_or_else(|| Failure::empty("GetQueueUrl"))
    }

    pub async fn receive(&self, url: &str) -> Result<Vec<Message>, Failure> {
        let request = self.sqs.receive_message().queue_url(url);
        let request =
            request.max_number_of_messages(10).wait_time_seconds(20).visibility_timeout(20);
        let reply = self.call("ReceiveMessage", || request.clone().send()).await?;
        let messages = reply.messages.into_iter().flatten().filter_map(|message| {
            Some(Message {
                body: message.body.unwrap_or_default(),
                receipt: message.receipt_handle?,
            })
        });
        Ok(messages.collect())
    }

    pub async fn delete_message(&self, url: &str, receipt: &str) -> Result<(), Failure> {
        let send = || self.sqs.delete_message().queue_url(url).receipt_handle(receipt).send();
        self.call("DeleteMessage", send).await.map(drop)
    }

    /// The ids of the zones that the cluster is being shifted away from.
    pub async fn shifted_zones(&self, cluster_arn: &str) -> Result<BTreeSet<String>, Failure> {
        let send =
            || self.zonal_shift.get_managed_resource().resource_identifier(cluster_arn).send();
        let resource = self.call("GetManagedResource", send).await?;
        let now = Timestamp::now().as_second();
        let by_hand =
            resource.zonal_shifts.into_iter().filter(|shift| now < shift.expiry_time.secs());
        let automatic = resource.autoshifts.into_iter().flatten();
        Ok(by_hand
            .map(|shift| (shift.applied_status, shift.away_from))
            .filter(|(status, _)| *status == AppliedStatus::Applied)
            .map(|(_, zone_id)| zone_id)
            .chain(
                automatic
                    .filter(|shift| text(&shift.applied_status) == "APPLIED")
                    .map(|shift| shift.away_from),
            )
            .collect())
    }

    /// The region's Linux products that have a price, or `None` in a partition with no Pricing API.
    pub async fn on_demand_products(&self) -> Result<Option<Vec<Product>>, Failure> {
        let Some(client) = &self.pricing else { return Ok(None) };
        let mut products = Vec::new();
        for (tenancy, family) in
            [("Shared", "Compute Instance"), ("Dedicated", "Compute Instance (bare metal)")]
        {
            let terms = [
                ("regionCode", self.region.as_str()),
                ("operatingSystem", "Linux"),
                ("preInstalledSw", "NA"),
                ("capacitystatus", "Used"),
                ("marketoption", "OnDemand"),
                ("tenancy", tenancy),
                ("productFamily", family),
            ];
            let filters = terms.into_iter().flat_map(|(field, value)| {
                let filter = pricing::Filter::builder().r#type(pricing::FilterType::TermMatch);
                filter.field(field).value(value).build()
            });
            let request = client.get_products().service_code("AmazonEC2");
            let request = request.set_filters(Some(filters.collect()));
            let send = |token| request.clone().set_next_token(token).send();
            let read = |json: String| Product::read(&json, &self.region);
            let found = self.pages("GetProducts", send, |it| (it.price_list, it.next_token), read);
            products.extend(found.await?);
        }
        Ok(Some(products))
    }

    pub async fn spot_quotes(&self) -> Result<Vec<SpotQuote>, Failure> {
        // A history that starts now holds just the prices in force.
        let request = self.ec2.describe_spot_price_history().start_time(SystemTime::now().into());
        let request = request
            .product_descriptions("Linux/UNIX")
            .product_descriptions("Linux/UNIX (Amazon VPC)");
        let send = |token| request.clone().set_next_token(token).send();
        let read = |quote: aws_sdk_ec2::types::SpotPrice| {
            Some(SpotQuote {
                instance_type: text(quote.instance_type?),
                zone: quote.availability_zone?,
                price: quote.spot_price?,
                at: timestamp(quote.timestamp?)?,
            })
        };
        self.pages(
            "DescribeSpotPriceHistory",
            send,
            |it| (it.spot_price_history, it.next_token),
            read,
        )
        .await
    }
}
