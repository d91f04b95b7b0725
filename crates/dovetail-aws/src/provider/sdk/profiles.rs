//! IAM instance profiles.

use aws_sdk_iam::types as iam;

use super::{Aws, timestamp};
use crate::provider::rules::failure::{Failure, optional};
use crate::provider::rules::profiles::Profile;
use crate::provider::rules::tags::Tags;

impl Aws {
    pub async fn profile(&self, name: &str) -> Result<Option<Profile>, Failure> {
        let send = || self.iam.get_instance_profile().instance_profile_name(name).send();
        let reply = optional(self.call("GetInstanceProfile", send).await)?;
        let found = reply.map(|reply| reply.instance_profile.map(profile));
        found.map(|found| found.ok_or_else(|| Failure::empty("GetInstanceProfile"))).transpose()
    }

    pub async fn profiles(&self, path: &str) -> Result<Vec<Profile>, Failure> {
        let send =
            |marker| self.iam.list_instance_profiles().path_prefix(path).set_marker(marker).send();
        // These are listed in order to delete them, so the prefix is not taken on trust.
        let read = |it: iam::InstanceProfile| it.path.starts_with(path).then(|| profile(it));
        self.pages("ListInstanceProfiles", send, |it| (Some(it.instance_profiles), it.marker), read)
            .await
    }

    pub async fn create_profile(&self, name: &str, path: &str, tags: &Tags) -> Result<(), Failure> {
        let tags =
            tags.iter().flat_map(|(key, value)| iam::Tag::builder().key(key).value(value).build());
        let request = self.iam.create_instance_profile().instance_profile_name(name).path(path);
        let request = request.set_tags(Some(tags.collect()));
        self.call("CreateInstanceProfile", || request.clone().send()).await.map(drop)
    }

    pub async fn add_role(&self, name: &str, role: &str) -> Result<(), Failure> {
        let request =
            self.iam.add_role_to_instance_profile().instance_profile_name(name).role_name(role);
        self.call("AddRoleToInstanceProfile", || request.clone().send()).await.map(drop)
    }

    /// Deletes a profile, which IAM allows only once it has no role.
    pub async fn delete_profile(&self, profile: &Profile) -> Result<(), Failure> {
        let name = &profile.name;
        if let Some(role) = &profile.role {
            let request = self.iam.remove_role_from_instance_profile();
            let request = request.instance_profile_name(name).role_name(role);
            optional(self.call("RemoveRoleFromInstanceProfile", || request.clone().send()).await)?;
        }
        let send = || self.iam.delete_instance_profile().instance_profile_name(name).send();
        optional(self.call("DeleteInstanceProfile", send).await).map(drop)
    }
}

fn profile(found: iam::InstanceProfile) -> Profile {
    Profile {
        name: found.instance_profile_name,
        role: found.roles.into_iter().next().map(|role| role.role_name),
        created_at: timestamp(found.create_date).unwrap_or_default(),
    }
}
