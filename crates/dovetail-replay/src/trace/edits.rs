//! A trace as the Deployments and Jobs that its users would apply.
//!
//! Workload 7 is the Deployment `w7`, or Jobs such as `w7j123`, since a trace's own names need not
//! be valid in Kubernetes.

use dovetail_sim::kubelet::{
    RUN_SECONDS_ANNOTATION, START_SECONDS_ANNOTATION, STOP_SECONDS_ANNOTATION,
};
use serde_json::{Value, json};

use super::{Kind, Trace, Workload};

/// How long each pod takes to be Ready, and to stop.
const START_SECONDS: u32 = 10;
const STOP_SECONDS: u32 = 5;

enum Edit {
    Scale(isize),
    /// The pod's number, and how many seconds it needs.
    Job(usize, Option<u32>),
}

/// The number of the workload that a Deployment or a Job stands for.
pub(crate) fn workload_of(name: &str) -> Option<usize> {
    name.split(['w', 'j']).nth(1)?.parse().ok()
}

impl Trace {
    /// The objects to apply, each with its second, in order. Their pods are for simulated kubelets.
    pub fn edits(&self) -> impl Iterator<Item = (u32, Value)> {
        let is = |kind, workload: usize| self.workloads[workload].kind == kind;
        let scales = self.changes().into_iter().filter(|((_, index), _)| is(Kind::Service, *index));
        let scales = scales.map(|((second, index), change)| (second, index, Edit::Scale(change)));
        let jobs = self.pods.iter().enumerate().filter(|(_, pod)| is(Kind::Job, pod.workload));
        let jobs = jobs.map(|(number, pod)| {
            (pod.start, pod.workload, Edit::Job(number, pod.end.map(|end| end - pod.start)))
        });
        let mut edits: Vec<_> = scales.chain(jobs).collect();
        edits.sort_by_key(|(second, ..)| *second);
        let mut replicas = vec![0_usize; self.workloads.len()];
        edits.into_iter().map(move |(second, index, edit)| match edit {
            Edit::Scale(change) => {
                replicas[index] = replicas[index].saturating_add_signed(change);
                (second, self.workloads[index].deployment(&format!("w{index}"), replicas[index]))
            }
            Edit::Job(number, seconds) => {
                (second, self.workloads[index].job(&format!("w{index}j{number}"), seconds))
            }
        })
    }
}

impl Workload {
    fn deployment(&self, name: &str, replicas: usize) -> Value {
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"namespace": self.namespace, "name": name},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": self.template["metadata"]["labels"]},
                "strategy": {"type": if self.may_surge { "RollingUpdate" } else { "Recreate" }},
                "template": self.annotated(json!({})),
            },
        })
    }

    fn job(&self, name: &str, seconds: Option<u32>) -> Value {
        let runs = json!({RUN_SECONDS_ANNOTATION: seconds.unwrap_or(u32::MAX).to_string()});
        json!({
            "apiVersion": "batch/v1", "kind": "Job",
            "metadata": {"namespace": self.namespace, "name": name},
            "spec": {"ttlSecondsAfterFinished": 0, "template": self.annotated(runs)},
        })
    }

    fn annotated(&self, mut annotations: Value) -> Value {
        annotations[START_SECONDS_ANNOTATION] = START_SECONDS.to_string().into();
        annotations[STOP_SECONDS_ANNOTATION] = STOP_SECONDS.to_string().into();
        let mut template = self.template.clone();
        json_patch::merge(&mut template, &json!({"metadata": {"annotations": annotations}}));
        template
    }
}
