//! Reads the parts of an object whose whole schema is not known here.

use dovetail_api::FieldPath;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::builtin::{harmful_field, pod_error};
use crate::diagnostic::Problem;
use crate::parse::{Bulk, KnownFields, Node, Value, decode, schema_of};

/// A place in an object, which may be empty. A problem on the way to it shows once it is read.
#[derive(Clone)]
pub struct Fields<'a> {
    node: Result<Option<&'a Node<'a>>, Box<Problem>>,
    path: FieldPath,
}

impl<'a> Fields<'a> {
    pub fn of(node: &'a Node<'a>) -> Self {
        Self { node: Ok(Some(node)), path: FieldPath::default() }
    }

    pub fn get(&self, key: &str) -> Self {
        Self { node: self.child(key).map_err(Box::new), path: self.path.field(key) }
    }

    fn child(&self, key: &str) -> Result<Option<&'a Node<'a>>, Problem> {
        let Some(map) = self.node()? else { return Ok(None) };
        if !matches!(map.value, Value::Map(_)) {
            return Err(self.problem(format!("expected a map, found {}", map.describe())));
        }
        if let Some(child) = map.get(key) {
            return Ok(Some(child).filter(|child| !child.is_null()));
        }
        match self.keys().find(|written| is_typo(written, key)) {
            Some(typo) => Err(self.misspelt(typo, key)),
            None => Ok(None),
        }
    }

    fn node(&self) -> Result<Option<&'a Node<'a>>, Problem> {
        self.node.clone().map_err(|problem| *problem)
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.node().ok().flatten().into_iter().flat_map(Node::fields).map(|field| &*field.key)
    }

    pub fn items(&self) -> Result<Vec<Self>, Problem> {
        let Some(list) = self.node()? else { return Ok(Vec::new()) };
        let Value::List(items) = &list.value else {
            return Err(self.problem(format!("expected a list, found {}", list.describe())));
        };
        let item = |(index, node)| Self { node: Ok(Some(node)), path: self.path.index(index) };
        Ok(items.iter().enumerate().map(item).collect())
    }

    /// Whether there is something here, be it a problem.
    pub fn is_set(&self) -> bool {
        !matches!(self.node, Ok(None))
    }

    /// This place or, if it is empty, the other.
    pub fn or(self, other: Self) -> Self {
        if self.is_set() { self } else { other }
    }

    pub fn require(&self) -> Result<(), Problem> {
        self.node()?.map(drop).ok_or_else(|| self.problem("is required"))
    }

    /// A scalar that is only compared, and so needs no check.
    pub fn text(&self) -> Option<&'a str> {
        self.node().ok()??.text()
    }

    /// The value, which may have no unknown field that could change the plan.
    pub fn read<T: DeserializeOwned + JsonSchema>(&self) -> Result<Option<T>, Problem> {
        let Some((value, unknown)) = self.decode::<T>()? else { return Ok(None) };
        let known = std::cell::LazyCell::new(|| KnownFields::new(&schema_of::<T>()));
        match unknown.iter().find_map(|field| harmful_field(&self.path, field, &known)) {
            Some(problem) => Err(self.within(problem)),
            None => Ok(Some(value)),
        }
    }

    /// As [`read`](Self::read), for a type to which the operator adds fields of its own.
    pub fn read_extended<T: DeserializeOwned>(&self) -> Result<Option<T>, Problem> {
        Ok(self.decode()?.map(|(value, _)| value))
    }

    fn decode<T: DeserializeOwned>(&self) -> Result<Option<(T, Vec<FieldPath>)>, Problem> {
        self.node()?
            .map(|node| decode(node, Bulk::NONE))
            .transpose()
            .map_err(|problem| self.within(problem))
    }

    pub fn required<T: DeserializeOwned + JsonSchema>(&self) -> Result<T, Problem> {
        self.read()?.ok_or_else(|| self.problem("is required"))
    }

    pub fn count(&self) -> Result<Option<i32>, Problem> {
        match self.read()? {
            Some(..0_i32) => Err(self.problem("must not be negative")),
            count => Ok(count),
        }
    }

    pub fn is_true(&self) -> Result<bool, Problem> {
        Ok(self.read()? == Some(true))
    }

    /// A template that describes its pods in full.
    pub fn template(&self) -> Result<PodTemplateSpec, Problem> {
        let template: PodTemplateSpec = self.required()?;
        pod_error(&template).map_or(Ok(template), |problem| Err(self.within(problem)))
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).in_field(self.path.clone())
    }

    pub fn misspelt(&self, written: &str, meant: &str) -> Problem {
        let problem = Problem::new("unknown field").in_field(self.path.field(written));
        problem.hint(format!("did you mean `{meant}`?"))
    }

    /// Gives a problem of this value its place in the object.
    fn within(&self, problem: Problem) -> Problem {
        let field = self.path.segments().iter().chain(problem.field.segments()).cloned().collect();
        Problem { field, ..problem }
    }
}

/// The other keys of the map are not known, so only the nearest of misses is taken for a typo.
fn is_typo(written: &str, key: &str) -> bool {
    key.len() > 5
        && written.len().abs_diff(key.len()) <= 1
        && strsim::osa_distance(&written.to_lowercase(), &key.to_lowercase()) <= 1
}
