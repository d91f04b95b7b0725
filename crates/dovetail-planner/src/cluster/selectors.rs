//! Kubernetes' selectors as requirements. An error says what is wrong, and the caller says where.

use dovetail_solver::{Labels, Operator, Requirement, Requirements};
use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

/// The label under which a node's record carries its name, so that `matchFields` can select it.
pub(super) const NODE_NAME: &str = "metadata.name";

/// The alternatives of a node selector. An empty term matches no node, so it is left out.
pub(super) fn node_terms(selector: &NodeSelector) -> Result<Vec<Requirements>, String> {
    let terms = selector.node_selector_terms.iter().map(node_term);
    terms.filter(|term| !term.as_ref().is_ok_and(Requirements::is_empty)).collect()
}

/// One term of node affinity, on the labels' standard names.
pub(super) fn node_term(term: &NodeSelectorTerm) -> Result<Requirements, String> {
    if let Some(field) = term.match_fields.iter().flatten().find(|field| field.key != NODE_NAME) {
        return Err(format!("matchFields can select only {NODE_NAME}, not {:?}", field.key));
    }
    let expressions = term.match_expressions.iter().chain(&term.match_fields).flatten();
    expressions
        .map(|expression| {
            requirement(&expression.key, &expression.operator, expression.values.as_deref())
                .map(Requirement::with_canonical_key)
        })
        .collect()
}

/// A label selector. An absent one matches nothing, and an empty one everything.
pub(super) fn label_selector(selector: Option<&LabelSelector>) -> Result<Requirements, String> {
    let Some(selector) = selector else {
        return Ok(Requirement::one_of("", Vec::<String>::new()).into());
    };
    let mut requirements = Requirements::from_labels(selector.match_labels.iter().flatten());
    let expressions = selector.match_expressions.iter().flatten();
    let expressions =
        expressions.map(|it| requirement(&it.key, &it.operator, it.values.as_deref()));
    requirements.extend(expressions.collect::<Result<Vec<_>, _>>()?);
    Ok(requirements)
}

/// Narrows a selector to pods that share, or that differ in, the owner's value of some labels.
///
/// The API server does the same when it creates the pod. A key that the selector already names
/// is therefore left alone: the owner's label may have changed since.
pub(super) fn merge_label_keys(
    selector: &mut Requirements,
    labels: &Labels,
    keys: Option<&[String]>,
    relation: fn(&str, &str) -> Requirement,
) {
    let shared = keys.into_iter().flatten().filter_map(|key| labels.get_key_value(key));
    let is_new = |key: &str| selector.get(key).is_none_or(|it| *it == Requirement::exists(key));
    let added = shared.filter(|(key, _)| is_new(key)).map(|(key, value)| relation(key, value));
    selector.extend(Vec::from_iter(added));
}

/// The relation of `matchLabelKeys`.
pub(super) fn same(key: &str, value: &str) -> Requirement {
    Requirement::one_of(key, [value])
}

/// The relation of `mismatchLabelKeys`.
pub(super) fn different(key: &str, value: &str) -> Requirement {
    Requirement::none_of(key, [value])
}

fn requirement(
    key: &str,
    operator: &str,
    values: Option<&[String]>,
) -> Result<Requirement, String> {
    let values = values.unwrap_or_default();
    match operator.parse().map_err(|_| format!("unknown operator {operator:?} on {key}"))? {
        Operator::Gte | Operator::Lte => {
            Err(format!("operator {operator} on {key} is known to NodePools, not to the scheduler"))
        }
        Operator::In | Operator::NotIn if values.is_empty() => {
            Err(format!("{operator} on {key} needs at least one value"))
        }
        operator => Requirement::new(key, operator, values).map_err(|error| error.to_string()),
    }
}
