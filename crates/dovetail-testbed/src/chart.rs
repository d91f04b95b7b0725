//! Dovetail's Helm chart, rendered by Helm itself.

use std::path::Path;
use std::process::Command;

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use crate::{Error, Identity, Process, Scratch, Testbed, install};

/// The chart's folder.
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/dovetail");

/// Variables that keep `dovetail controller` on loopback, and off other tests' ports.
pub const ON_LOOPBACK: [(&str, &str); 4] = [
    ("BIND_ADDRESS", "127.0.0.1"),
    ("METRICS_PORT", "0"),
    ("HEALTH_PROBE_PORT", "0"),
    ("NO_PROXY", "127.0.0.1"),
];

const NAMESPACE: &str = "kube-system";

/// The objects that installing the chart in `kube-system` creates. The values that it requires are
/// filled in.
pub async fn render_chart(release: &str, values: &Value) -> Result<Vec<Value>, Error> {
    let required = json!({
        "settings": {"clusterName": crate::aws::CLUSTER},
        "controller": {"image": {"repository": "example.com/dovetail"}},
    });
    let scratch = Scratch::new()?;
    let required = scratch.write("required.json", required.to_string())?;
    let given = scratch.write("given.json", values.to_string())?;
    let [required, given] = [required, given].map(|file| format!("--values={}", file.display()));
    let arguments =
        ["template", release, CHART, &required, &given, "--kube-version=1.34.0", "--no-hooks"];
    let yaml = helm(&arguments, &scratch.write("no-cluster.kubeconfig", "")?).await?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml)
        .map_err(|error| Error::invalid("rendered chart", error))?;
    Ok(objects.into_iter().filter(Value::is_object).collect())
}

/// Runs Helm apart from the user's own clusters, repositories and plugins.
async fn helm(arguments: &[&str], kubeconfig: &Path) -> Result<String, Error> {
    let home = Scratch::new()?;
    let mut helm = Command::new(install::helm().await?.join("helm"));
    helm.args(arguments).args(["--namespace", NAMESPACE]);
    helm.env("KUBECONFIG", kubeconfig).env("NO_PROXY", "127.0.0.1");
    for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        helm.env(variable, home.path());
    }
    let log = home.path().join("log");
    Process::spawn(&helm, &log)?.finish().await?;
    std::fs::read_to_string(log).map_err(Error::io("read Helm's output"))
}

impl Testbed {
    /// Runs Helm as the administrator in `kube-system`, and returns what it prints.
    pub async fn helm(&self, arguments: &[&str]) -> Result<String, Error> {
        helm(arguments, self.admin().kubeconfig()).await
    }

    /// Installs the chart with its default values, and returns the controller's identity.
    pub async fn install_chart(&self) -> Result<Identity, Error> {
        self.install_chart_as("dovetail", &json!({})).await
    }

    /// Applies all of a release but its Deployment, whose pods nothing here could run. Returns the
    /// identity that they would have, once its roles are in force.
    pub async fn install_chart_as(&self, release: &str, values: &Value) -> Result<Identity, Error> {
        let (deployments, others): (Vec<_>, Vec<_>) = (render_chart(release, values).await?)
            .into_iter()
            .partition(|object| object["kind"] == "Deployment");
        self.apply_all(&others).await?;
        let pod = deployments.first().map(|deployment| &deployment["spec"]["template"]["spec"]);
        let account = pod.and_then(|pod| pod["serviceAccountName"].as_str());
        let account = account.ok_or_else(|| Error::invalid("chart", "it names no account"))?;
        let identity = self.identity_of(NAMESPACE, account).await?;

        self.await_right(&identity, json!({"resource": "pods", "verb": "list"})).await?;
        for role in others.iter().filter(|object| object["kind"] == "Role") {
            let namespace = &role["metadata"]["namespace"];
            let lease = json!({
                "group": "coordination.k8s.io", "resource": "leases", "verb": "create",
                "namespace": namespace,
            });
            self.await_right(&identity, lease).await?;
        }
        Ok(identity)
    }

    /// What `rules` allow and `identity` has not done so far, each as in [`rights`].
    pub fn unused_rights(
        &self,
        identity: &Identity,
        rules: &[PolicyRule],
    ) -> Result<Vec<String>, Error> {
        let mut unused = rights(rules);
        for request in self.requests()?.iter().filter(|request| request.user == identity.user()) {
            let used = right(&request.verb, &request.group, &request.resource);
            unused.retain(|right| *right != used);
        }
        Ok(unused)
    }
}

/// The [`rights`] of the ClusterRole of this name among `objects`.
pub fn granted_rights(objects: &[Value], role: &str) -> Result<Vec<String>, Error> {
    let is_role = |one: &&Value| one["kind"] == "ClusterRole" && one["metadata"]["name"] == role;
    let found = objects.iter().find(is_role).ok_or_else(|| Error::invalid(role, "no such role"))?;
    let rules: Vec<PolicyRule> = serde_json::from_value(found["rules"].clone())
        .map_err(|error| Error::invalid(role, error))?;
    Ok(rights(&rules))
}

/// Each verb that `rules` allow on each resource, such as `list apps/daemonsets`, in order.
pub fn rights(rules: &[PolicyRule]) -> Vec<String> {
    let mut rights = Vec::new();
    for rule in rules {
        for group in rule.api_groups.iter().flatten() {
            for resource in rule.resources.iter().flatten() {
                rights.extend(rule.verbs.iter().map(|verb| right(verb, group, resource)));
            }
        }
    }
    rights.sort();
    rights.dedup();
    rights
}

fn right(verb: &str, group: &str, resource: &str) -> String {
    format!("{verb} {group}/{resource}")
}
