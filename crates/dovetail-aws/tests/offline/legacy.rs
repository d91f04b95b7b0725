use dovetail_aws::OfflineEc2;
use dovetail_cloud::{Conversion, OfflineProvider, Remark};
use serde_json::{Value, json};

use crate::{CLASS, POOL, patched, yaml};

const PROVISIONER: &str = "
apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata: {name: default, uid: u-1, annotations: {karpenter.sh/provisioner-hash: '1'}}
spec: {providerRef: {name: default}}";

const TEMPLATE: &str = "
apiVersion: karpenter.k8s.aws/v1alpha1
kind: AWSNodeTemplate
metadata: {name: default}
spec: {instanceProfile: nodes, subnetSelector: {cluster: shop}, securityGroupSelector: {cluster: shop}}";

const BETA_POOL: &str = "
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec: {nodeClassRef: {apiVersion: karpenter.k8s.aws/v1beta1, name: default}, requirements: []}";

/// Converts, and insists that the results are valid v1 which a second conversion leaves alone.
#[track_caller]
fn upgraded(objects: &[Value]) -> (Vec<Value>, Vec<String>) {
    let Conversion { objects, warnings, errors } = OfflineEc2.convert(objects);
    assert_eq!(errors, []);
    let objects: Vec<Value> = objects.into_iter().map(|converted| converted.object).collect();
    let validator = dovetail_aws::validator();
    for (object, again) in objects.iter().zip(OfflineEc2.convert(&objects).objects) {
        validator.admit(object).unwrap();
        assert_eq!(*object, again.object);
    }
    (objects, paths(&warnings))
}

fn paths(remarks: &[Remark]) -> Vec<String> {
    remarks.iter().map(|remark| remark.fault.path().to_string()).collect()
}

fn with_spec(base: &str, fields: &str) -> Value {
    patched(base, &format!("spec: {{{fields}}}"))
}

fn spec_of(base: &str, fields: &str) -> Value {
    upgraded(&[with_spec(base, fields)]).0[0]["spec"].clone()
}

#[test]
fn a_bare_provisioner_has_its_old_defaults_written_out() {
    let expected = patched(
        POOL,
        "
spec:
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: Never}
  template:
    spec:
      expireAfter: Never
      requirements:
      - {key: kubernetes.io/os, operator: In, values: [linux]}
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
      - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ['2']}",
    );
    assert_eq!(upgraded(&[yaml(PROVISIONER)]).0, [expected]);
}

#[test]
fn a_provisioner_s_fields_find_their_new_places() {
    let (objects, warnings) = upgraded(&[with_spec(
        PROVISIONER,
        "labels: {team: a}, annotations: {karpenter.sh/do-not-consolidate: 'true'},
         taints: [{key: gpu, value: '', effect: NoSchedule}], weight: 5,
         limits: {resources: {cpu: 100}}, consolidation: {enabled: true}, ttlSecondsUntilExpired: 60,
         requirements: [{key: beta.kubernetes.io/instance-type, operator: In, values: [t3.small]},
                        {key: karpenter.k8s.aws/instance-pods, operator: Gt, values: ['9']}]",
    )]);
    let expected = yaml(
        "
weight: 5
limits: {cpu: 100}
disruption: {consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 0s}
template:
  metadata: {labels: {team: a}, annotations: {karpenter.sh/do-not-disrupt: 'true'}}
  spec:
    expireAfter: 60s
    taints: [{key: gpu, effect: NoSchedule}]
    nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
    requirements:
    - {key: beta.kubernetes.io/instance-type, operator: In, values: [t3.small]}
    - {key: kubernetes.io/os, operator: In, values: [linux]}
    - {key: kubernetes.io/arch, operator: In, values: [amd64]}
    - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}",
    );
    assert_eq!(objects[0]["spec"], expected);
    assert_eq!(
        warnings,
        ["spec.annotations", "spec.requirements", "spec.ttlSecondsUntilExpired", "spec"]
    );
}

#[test]
fn scale_down_keeps_its_meaning() {
    for (base, fields, policy, after) in [
        (PROVISIONER, "ttlSecondsAfterEmpty: 30", "WhenEmpty", "30s"),
        (PROVISIONER, "consolidation: {enabled: false}", "WhenEmpty", "Never"),
        (BETA_POOL, "", "WhenEmptyOrUnderutilized", "0s"),
        (
            BETA_POOL,
            "disruption: {consolidationPolicy: WhenUnderutilized, consolidateAfter: Never}",
            "WhenEmptyOrUnderutilized",
            "Never",
        ),
        (
            BETA_POOL,
            "disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 5m}",
            "WhenEmpty",
            "5m",
        ),
    ] {
        let expected = json!({"consolidationPolicy": policy, "consolidateAfter": after});
        assert_eq!(spec_of(base, fields)["disruption"], expected, "{fields}");
    }
    let spec = spec_of(BETA_POOL, "disruption: {expireAfter: 24h}");
    assert_eq!(spec["template"]["spec"]["expireAfter"], "24h");
}

#[test]
fn selectors_become_one_term_for_each_combination() {
    let spec = spec_of(
        TEMPLATE,
        "subnetSelector: {cluster: null, aws-ids: 'subnet-1, subnet-2'},
         securityGroupSelector: {Name: 'a,b'}, amiSelector: {'aws::name': 'p,q', 'aws::owners': 'self,amazon'}",
    );
    assert_eq!(spec["subnetSelectorTerms"], yaml("[{id: subnet-1}, {id: subnet-2}]"));
    let groups = "[{tags: {cluster: shop, Name: a}}, {tags: {cluster: shop, Name: b}}]";
    assert_eq!(spec["securityGroupSelectorTerms"], yaml(groups));
    let images = "[{name: p, owner: self}, {name: p, owner: amazon}, {name: q, owner: self}, {name: q, owner: amazon}]";
    assert_eq!((&spec["amiSelectorTerms"], &spec["amiFamily"]), (&yaml(images), &json!("AL2")));
}

#[test]
fn families_and_old_class_defaults_are_written_out() {
    let spec = spec_of(TEMPLATE, "");
    assert_eq!(spec["amiSelectorTerms"], yaml("[{alias: al2@latest}]"));
    assert_eq!(spec["metadataOptions"], yaml("{httpPutResponseHopLimit: 2}"));

    let beta = "{apiVersion: karpenter.k8s.aws/v1beta1, spec: {amiFamily: Ubuntu, amiSelectorTerms: [{id: ami-1}]}}";
    let spec = &upgraded(&[patched(CLASS, beta)]).0[0]["spec"];
    assert_eq!(spec["amiFamily"], "AL2");
    assert_eq!(spec["blockDeviceMappings"][0]["deviceName"], "/dev/sda1");

    let (_, warnings) = upgraded(&[with_spec(TEMPLATE, "instanceProfile: null")]);
    assert_eq!(warnings[0], "spec.instanceProfile");
}

#[test]
fn an_inline_provider_becomes_a_class() {
    let (objects, _) = upgraded(&[with_spec(
        PROVISIONER,
        "providerRef: null, kubeletConfiguration: {containerRuntime: dockerd, kubeReserved: {cpu: 1}},
         provider: {kind: AWS, subnetSelector: {a: b}, securityGroupSelector: {a: b}}",
    )]);
    let reference = &objects[0]["spec"]["template"]["spec"]["nodeClassRef"];
    assert_eq!(reference["name"], objects[1]["metadata"]["name"]);
    assert_eq!(objects[1]["spec"]["kubelet"], yaml("{kubeReserved: {cpu: '1'}}"));
}

#[test]
fn pools_that_disagree_about_the_kubelet_get_a_class_each() {
    let pool = |name: &str, pods: u32| {
        let kubelet = format!("{{template: {{spec: {{kubelet: {{maxPods: {pods}}}}}}}}}");
        patched(BETA_POOL, &format!("{{metadata: {{name: {name}}}, spec: {kubelet}}}"))
    };
    let max_pods_by_pool = |input: &[Value]| -> (Vec<Value>, usize) {
        let (objects, _) = upgraded(input);
        let (pools, classes): (Vec<_>, Vec<_>) =
            objects.iter().partition(|o| o["kind"] == "NodePool");
        let settings = pools.iter().map(|pool| {
            let name = &pool["spec"]["template"]["spec"]["nodeClassRef"]["name"];
            let class = classes.iter().find(|class| class["metadata"]["name"] == *name).unwrap();
            class["spec"]["kubelet"]["maxPods"].clone()
        });
        (settings.collect(), classes.len())
    };
    let input = [pool("a", 10), pool("b", 20), pool("c", 10), pool("d", 20), yaml(TEMPLATE)];
    assert_eq!(max_pods_by_pool(&input), (vec![json!(10), json!(20), json!(10), json!(20)], 2));
    // A pool with no settings must not inherit another's.
    let input = [pool("a", 10), yaml(POOL), yaml(CLASS)];
    assert_eq!(max_pods_by_pool(&input), (vec![json!(10), Value::Null], 2));

    let (alone, warnings) = upgraded(&[pool("a", 10)]);
    let parked = &alone[0]["metadata"]["annotations"];
    assert_eq!(
        parked["compatibility.karpenter.sh/v1beta1-kubelet-conversion"],
        r#"{"maxPods":10}"#
    );
    assert!(warnings.contains(&"spec.template.spec.kubelet".to_owned()));
}

#[test]
fn a_machine_becomes_a_claim_that_keeps_its_record() {
    let (objects, _) = upgraded(&[yaml(
        "
apiVersion: karpenter.sh/v1alpha5
kind: Machine
metadata: {name: m, labels: {karpenter.sh/provisioner-name: default}}
spec: {machineTemplateRef: {name: default}}
status:
  providerID: aws:///us-east-1a/i-1
  conditions: [{type: MachineLaunched, status: 'True', lastTransitionTime: '2023-01-01T00:00:00Z'}]",
    )]);
    let claim: dovetail_api::NodeClaim = serde_json::from_value(objects[0].clone()).unwrap();
    assert_eq!(
        (claim.pool_name(), claim.provider_id()),
        (Some("default"), Some("aws:///us-east-1a/i-1"))
    );
    assert!(dovetail_api::Conditioned::is_true(&claim, "Launched"));
}

#[test]
fn what_cannot_be_converted_is_refused_by_field() {
    for (base, fields, path) in [
        (TEMPLATE, "launchTemplate: mine", "spec.launchTemplate"),
        (TEMPLATE, "amiFamily: Ubuntu", "spec.amiFamily"),
        (TEMPLATE, "amiFamily: Custom", "spec.amiFamily"),
        (TEMPLATE, "subnetSelector: {a: '1,2,3,4,5,6', b: '1,2,3,4,5,6'}", "spec.subnetSelector"),
        (PROVISIONER, "providerRef: null", "spec.providerRef.name"),
        (PROVISIONER, "ttlSecondsAfterEmpty: -1", "spec.ttlSecondsAfterEmpty"),
        (
            PROVISIONER,
            "ttlSecondsAfterEmpty: 1, consolidation: {enabled: true}",
            "spec.ttlSecondsAfterEmpty",
        ),
        (PROVISIONER, "limits: {cpu: 10}", "spec.limits.cpu"),
        (PROVISIONER, "taints: none", "spec.taints"),
        (BETA_POOL, "disruption: 5", "spec.disruption"),
    ] {
        let conversion = OfflineEc2.convert(&[with_spec(base, fields)]);
        assert_eq!((paths(&conversion.errors), conversion.objects), (vec![path.into()], vec![]));
    }
    let errors = OfflineEc2.convert(&[with_spec(PROVISIONER, "ttlSecondsAfterEmtpy: 1")]).errors;
    assert_eq!(errors[0].fault.hint(), Some("did you mean `ttlSecondsAfterEmpty`?"));
}

/// JSON pointers to every value inside `value`.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, v)| (key.replace('/', "~1"), v)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(i, v)| (i.to_string(), v)).collect(),
        _ => Vec::new(),
    };
    let below = |(step, child): (String, &Value)| {
        let rest = pointers(child).into_iter().chain([String::new()]);
        rest.map(move |rest| format!("/{step}{rest}"))
    };
    children.into_iter().flat_map(below).collect()
}

#[test]
fn a_value_of_the_wrong_type_gives_an_object_or_an_error_wherever_it_is() {
    let input = json!([
        with_spec(
            PROVISIONER,
            "annotations: {a: b}, taints: [{key: a}], requirements: [{key: a}],
             limits: {resources: {}}, kubeletConfiguration: {kubeReserved: {cpu: 1}}",
        ),
        with_spec(PROVISIONER, "providerRef: null, provider: {amiSelector: {a: b}}"),
        with_spec(BETA_POOL, "disruption: {}, template: {spec: {kubelet: {maxPods: 1}}}"),
        with_spec(TEMPLATE, "amiFamily: AL2, metadataOptions: {}"),
        yaml(POOL),
        yaml(CLASS),
    ]);
    for pointer in pointers(&input) {
        for wrong in [json!(null), json!(-1), json!(""), json!([[]]), json!({"a": {}})] {
            let mut damaged = input.clone();
            *damaged.pointer_mut(&pointer).unwrap() = wrong;
            let damaged = damaged.as_array().unwrap();
            let Conversion { objects, errors, .. } = OfflineEc2.convert(damaged);
            for source in 0..damaged.len() {
                let converted = objects.iter().any(|object| object.source == source);
                assert_ne!(
                    converted,
                    errors.iter().any(|error| error.source == source),
                    "{pointer}"
                );
            }
        }
    }
}
