//! Replicas with no rules of their own stay apart.

use std::collections::BTreeSet;

use crate::harness::Folder;

/// Millicores and mebibytes.
#[rustfmt::skip]
const SERVICES: [(u32, u32); 20] = [
    (250, 512), (500, 2048), (100, 256), (750, 1024), (250, 512), (750, 2048), (750, 512),
    (250, 512), (750, 256), (100, 512), (100, 1024), (100, 1024), (750, 2048), (750, 2048),
    (750, 512), (500, 256), (100, 512), (750, 512), (500, 2048), (500, 2048),
];

const POOL: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ['2']}
        - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ['4', '8']}
";

fn deployment((index, (cpu, memory)): (usize, (u32, u32))) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: svc{index:02}}}
spec:
  replicas: 3
  selector: {{matchLabels: {{app: svc{index:02}}}}}
  template:
    metadata: {{labels: {{app: svc{index:02}}}}}
    spec:
      containers: [{{name: app, image: pause, resources: {{requests: {{cpu: {cpu}m, memory: {memory}Mi}}}}}}]
"
    )
}

#[test]
fn no_service_is_on_one_node_or_in_one_zone_and_that_costs_next_to_nothing() {
    let services: String = SERVICES.into_iter().enumerate().map(deployment).collect();
    let folder = Folder::new().with("pool.yaml", POOL).with("services.yaml", services);
    let run = folder.run("plan -o json -f pool.yaml services.yaml");
    let plan = run.plan();
    for index in 0..SERVICES.len() {
        let zones = BTreeSet::from_iter(plan.zones(&format!("svc{index:02}-")));
        assert!(zones.len() > 1, "svc{index:02} is all in {zones:?}");
    }
    assert_eq!(BTreeSet::from_iter(plan.zones("svc")).len(), 3);
    let report: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
    assert!(report["hourlyCost"].as_str().unwrap().parse::<f64>().unwrap() <= 1.28, "{report}");
}
