//! The input's objects of Karpenter's kinds, in today's API version or an older one.

use std::cell::{LazyCell, OnceCell};
use std::collections::{BTreeMap, HashMap};
use std::iter;

use dovetail_api::{CapacityBuffer, FieldPath, NodeClaim, NodeOverlay, NodePool};
use dovetail_cloud::{Converted, OfflineProvider};
use dovetail_planner::config::Gate;
use k8s_openapi::Metadata;
use kube::core::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::builtin::{KindName, defined_twice, mistaken_type};
use crate::diagnostic::{Diagnostics, Origin, Problem, Severity};
use crate::parse::{
    KnownFields, Node, Object, Scalars, fields_outside, keys_of, schema_of, to_json, unknown_field,
};
use crate::{Caveat, Settings};

/// The objects as written. Pools and classes are converted together, since settings move between them.
pub struct KarpenterObjects<P> {
    provider: P,
    /// The schema of each of today's kinds, by kind.
    schemas: OnceCell<Json>,
    objects: Vec<RawObject>,
    positions: HashMap<[String; 3], usize>,
}

struct RawObject {
    api_version: String,
    kind: String,
    node: Node<'static>,
    origin: Origin,
}

/// The provider's node classes, by name.
pub type Classes<P> = BTreeMap<String, <P as OfflineProvider>::Class>;

/// The provider-neutral objects, as the API server would store them.
#[derive(Default)]
pub struct Admitted {
    pub pools: Vec<NodePool>,
    pub claims: Vec<NodeClaim>,
    pub overlays: Vec<NodeOverlay>,
    pub buffers: Vec<CapacityBuffer>,
}

/// How to take a number where text is meant, and the reverse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// As the API server would: not at all.
    Strict,
    Lenient,
}

impl<P: OfflineProvider> KarpenterObjects<P> {
    const KINDS: [KindName; 5] = [
        KindName::of::<NodePool>(),
        KindName::of::<NodeClaim>(),
        KindName::of::<P::Class>(),
        KindName::of::<NodeOverlay>(),
        KindName::of::<CapacityBuffer>(),
    ];

    pub fn new(provider: P) -> Self {
        Self { provider, schemas: OnceCell::new(), objects: Vec::new(), positions: HashMap::new() }
    }

    pub fn provider(&self) -> &P {
        &self.provider
    }

    /// The kinds to read from a live cluster.
    pub fn live_kinds(&self, settings: &Settings) -> Vec<KindName> {
        let is_on = |kind: &KindName| gate_of(kind.kind).is_none_or(|gate| settings.has(gate));
        Self::KINDS.into_iter().filter(is_on).collect()
    }

    /// Takes the object if it is one of Karpenter's, and says whether it was.
    pub fn add(&mut self, object: Object<'_, '_>, diagnostics: &mut Diagnostics) -> bool {
        let outcome = if Self::KINDS.iter().any(|kind| kind.is_of(&object))
            || self.provider.is_legacy(object.api_version, object.kind)
        {
            object.check_size().and_then(|()| self.keep(object))
        } else if let Some(problem) = mistaken_type(&object, &Self::KINDS) {
            Err(problem)
        } else if [dovetail_api::GROUP, self.provider.class_kind().group].contains(&object.group())
        {
            let problem = Problem::new(format!("{} has no such kind", object.api_version));
            Err(problem
                .in_field(FieldPath::of(&["kind"]))
                .hint("check its spelling and its version"))
        } else {
            return false;
        };
        if let Err(problem) = outcome {
            diagnostics.error(&object.origin(), object.node.locate(problem));
        }
        true
    }

    pub fn len(&self) -> usize {
        self.objects.len()
    }

    fn keep(&mut self, object: Object<'_, '_>) -> Result<(), Problem> {
        if let Some(name) = object.node.at(&["metadata", "name"]).and_then(Node::text) {
            let namespace = object.node.at(&["metadata", "namespace"]).and_then(Node::text);
            let namespace = namespace.filter(|_| object.kind == "CapacityBuffer");
            let key = [object.kind, namespace.unwrap_or("default"), name].map(str::to_owned);
            let position = *self.positions.entry(key).or_insert(self.objects.len());
            if let Some(first) = self.objects.get(position) {
                let is_repeat = first.node.is_equivalent_to(object.node);
                return if is_repeat { Ok(()) } else { Err(defined_twice(&first.origin)) };
            }
        }
        self.objects.push(RawObject {
            api_version: object.api_version.to_owned(),
            kind: object.kind.to_owned(),
            node: object.node.to_static(),
            origin: object.origin(),
        });
        Ok(())
    }

    /// Warns of each object that today's API server would not serve.
    pub fn warn_of_old_versions(&self, diagnostics: &mut Diagnostics) {
        for old in self.objects.iter().filter(|w| self.provider.is_legacy(&w.api_version, &w.kind))
        {
            let problem = Problem::new(format!("{} is no longer served", old.api_version));
            diagnostics.warn(&old.origin, problem.hint("`dovetail convert` rewrites it as v1"));
        }
    }

    /// Warns of each object that has no effect, because its gate is off.
    pub fn warn_of_disabled_gates(&self, settings: &Settings, diagnostics: &mut Diagnostics) {
        for written in &self.objects {
            let is_static =
                written.kind == "NodePool" && written.node.at(&["spec", "replicas"]).is_some();
            let gate = gate_of(&written.kind).or(is_static.then_some(Gate::StaticCapacity));
            if let Some(name) = gate.filter(|gate| !settings.has(*gate)).map(Gate::name) {
                let caveat =
                    Caveat::not_counted(format!("has no effect while the {name} gate is off"));
                let hint = format!("add --feature-gates {name}=true");
                diagnostics.note_at(&written.origin, caveat.with_hint(hint));
            }
        }
    }

    /// Converts the older versions, and says where their meaning changes.
    fn convert(
        &self,
        positions: &[usize],
        strictness: Strictness,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Converted> {
        let (mut sources, mut objects) = (Vec::new(), Vec::new());
        for (source, written) in positions.iter().map(|&at| (at, &self.objects[at])) {
            let scalars = match strictness {
                Strictness::Strict => Scalars::AsQuoted,
                Strictness::Lenient => Scalars::AsTyped(self.schema(&written.kind)),
            };
            match to_json(&written.node, scalars) {
                Ok(mut json) => {
                    // An item of a list may have had its type from the list.
                    json["apiVersion"] = written.api_version.as_str().into();
                    json["kind"] = written.kind.as_str().into();
                    sources.push(source);
                    objects.push(json);
                }
                Err(problem) => written.report(Severity::Error, problem, diagnostics),
            }
        }
        let conversion = self.provider.convert(&objects);
        for (severity, remarks) in
            [(Severity::Warning, conversion.warnings), (Severity::Error, conversion.errors)]
        {
            for remark in remarks {
                let written = &self.objects[sources[remark.source]];
                written.report(severity, (&remark.fault).into(), diagnostics);
            }
        }
        let converted = conversion.objects.into_iter();
        converted.map(|c| Converted { source: sources[c.source], ..c }).collect()
    }

    /// Converts the objects and applies the CRDs' defaults and rules. It gives each to `converted`,
    /// and keeps none as written.
    pub fn admit(
        &mut self,
        strictness: Strictness,
        diagnostics: &mut Diagnostics,
        mut converted: impl FnMut(Converted),
    ) -> (Admitted, Classes<P>) {
        let (mut admitted, mut classes) = (Admitted::default(), Classes::<P>::new());
        // A dump has thousands of claims, which are large as JSON and depend on no other object.
        let (claims, others): (Vec<_>, Vec<_>) =
            (0..self.objects.len()).partition(|&at| self.objects[at].kind == "NodeClaim");
        let validator = LazyCell::new(|| self.provider.validator());
        for together in iter::once(&*others).chain(claims.chunks(1)) {
            for object in self.convert(together, strictness, diagnostics) {
                let json = &object.object;
                // A cluster has taken a dump's objects already, perhaps under other CRDs.
                let is_trusted =
                    strictness == Strictness::Lenient && json["metadata"].get("uid").is_some();
                let mut problems =
                    unknown_fields(json, self.schema(json["kind"].as_str().unwrap_or_default()));
                if is_trusted {
                    problems.extend(admitted.add::<P>(&mut classes, json).err());
                } else if problems.is_empty() {
                    match validator.admit(json) {
                        Ok(json) => problems.extend(admitted.add::<P>(&mut classes, &json).err()),
                        Err(refusals) => problems.extend(refusals.iter().map(Problem::from)),
                    }
                }
                let severity = if is_trusted { Severity::Warning } else { Severity::Error };
                for problem in problems {
                    self.objects[object.source].report(severity, problem, diagnostics);
                }
                converted(object);
            }
        }
        (self.objects, self.positions) = Default::default();
        (admitted, classes)
    }

    fn schema(&self, kind: &str) -> &Json {
        &self.schemas.get_or_init(|| schemas(&self.provider))[kind]
    }
}

impl RawObject {
    fn report(&self, severity: Severity, problem: Problem, diagnostics: &mut Diagnostics) {
        diagnostics.add(severity, &self.origin, self.node.locate(problem));
    }
}

impl Admitted {
    fn add<P: OfflineProvider>(
        &mut self,
        classes: &mut Classes<P>,
        json: &Json,
    ) -> Result<(), Problem> {
        match json["kind"].as_str() {
            Some("NodePool") => self.pools.push(typed(json)?),
            Some("NodeClaim") => self.claims.push(typed(json)?),
            Some("NodeOverlay") => self.overlays.push(typed(json)?),
            Some("CapacityBuffer") => self.buffers.push(typed(json)?),
            _ => {
                let class: P::Class = typed(json)?;
                classes.insert(class.metadata().name.clone().unwrap_or_default(), class);
            }
        }
        Ok(())
    }
}

/// A kind that has a gate shares its name.
fn gate_of(kind: &str) -> Option<Gate> {
    Gate::ALL.iter().copied().find(|gate| gate.name() == kind)
}

fn typed<T: DeserializeOwned>(json: &Json) -> Result<T, Problem> {
    serde_path_to_error::deserialize(json).map_err(|error| Problem::new(error.to_string()))
}

/// Reported apart from other problems, which are likely to follow from a misplaced field.
fn unknown_fields(json: &Json, schema: &Json) -> Vec<Problem> {
    let known = LazyCell::new(|| KnownFields::new(schema));
    let unknown = fields_outside(schema, json).into_iter();
    let written = unknown.filter(|field| !matches!(keys_of(field)[..], ["status", _, ..]));
    written.map(|field| unknown_field(field.clone(), known.suggest(&field))).collect()
}

fn schemas(provider: &impl OfflineProvider) -> Json {
    let metadata = schema_of::<ObjectMeta>();
    let schemas = provider.crds().into_iter().filter_map(|crd| {
        let schema = crd.spec.versions.into_iter().next()?.schema?.open_api_v3_schema?;
        let mut schema = serde_json::to_value(schema).ok()?;
        // A CRD leaves the metadata undescribed.
        schema["properties"]["metadata"] = metadata.clone();
        Some((crd.spec.names.kind, schema))
    });
    schemas.collect()
}
