//! What one label must be.

use std::fmt;

use crate::{
    Operator, canonical_key,
    value_set::{Bounds, ValueSet, Values},
};

/// Why a requirement could not be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequirementError {
    /// The operator's name is not known.
    #[error("unknown operator {0:?}; use In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte or Lte")]
    UnknownOperator(String),
    /// A comparison was given anything but one integer.
    #[error("{operator} on {key} needs exactly one integer, not {values:?}")]
    NeedsOneInteger {
        /// The label.
        key: String,
        /// The comparison.
        operator: Operator,
        /// What it was given.
        values: Vec<String>,
    },
}

/// The values that one label may have, and whether it may be absent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Requirement {
    key: String,
    values: ValueSet,
    may_be_absent: bool,
    min_values: Option<usize>,
}

impl Requirement {
    /// A requirement as written in a manifest. `Exists` and `DoesNotExist` ignore `values`.
    pub fn new(
        key: impl Into<String>,
        operator: Operator,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, RequirementError> {
        let key = key.into();
        let range: fn(i64) -> Option<(i64, i64)> = match operator {
            Operator::In => return Ok(Self::one_of(key, values)),
            Operator::NotIn => return Ok(Self::none_of(key, values)),
            Operator::Exists => return Ok(Self::exists(key)),
            Operator::DoesNotExist => return Ok(Self::absent(key)),
            Operator::Gt => |n| Some((n.checked_add(1)?, i64::MAX)),
            Operator::Lt => |n| Some((i64::MIN, n.checked_sub(1)?)),
            Operator::Gte => |n| Some((n, i64::MAX)),
            Operator::Lte => |n| Some((i64::MIN, n)),
        };
        let values: Vec<String> = values.into_iter().map(Into::into).collect();
        let Some(number) =
            values.first().filter(|_| values.len() == 1).and_then(|v| v.parse().ok())
        else {
            return Err(RequirementError::NeedsOneInteger { key, operator, values });
        };
        let values = range(number).map_or(ValueSet::NONE, |(min, max)| ValueSet::between(min, max));
        Ok(Self::of(key, values, false))
    }

    /// The label has one of these values.
    pub fn one_of(
        key: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::of(key.into(), ValueSet::Only(values.into_iter().map(Into::into).collect()), false)
    }

    /// The label is absent, or has none of these values.
    pub fn none_of(
        key: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let excluded = values.into_iter().map(Into::into).collect();
        Self::of(key.into(), ValueSet::Except(excluded, None), true)
    }

    /// The label is present.
    pub fn exists(key: impl Into<String>) -> Self {
        Self::of(key.into(), ValueSet::ALL, false)
    }

    /// The label is absent.
    pub fn absent(key: impl Into<String>) -> Self {
        Self::of(key.into(), ValueSet::NONE, true)
    }

    fn of(key: String, values: ValueSet, may_be_absent: bool) -> Self {
        Self { key, values, may_be_absent, min_values: None }
    }

    /// Asks that a launch keep at least this many distinct values of the label open.
    #[must_use]
    pub fn with_min_values(mut self, min_values: usize) -> Self {
        self.min_values = Some(min_values);
        self
    }

    /// The same requirement on the node label's standard name; see [`canonical_key`].
    #[must_use]
    pub fn with_canonical_key(mut self) -> Self {
        self.key = canonical_key(&self.key).to_owned();
        self
    }

    /// The label's name.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// How many distinct values a launch must keep open.
    pub fn min_values(&self) -> Option<usize> {
        self.min_values
    }

    /// Whether the label may have this value, where `None` stands for an absent label.
    pub fn allows(&self, value: Option<&str>) -> bool {
        value.map_or(self.may_be_absent, |value| self.values.contains(value))
    }

    /// Whether anything at all meets the requirement.
    pub fn is_satisfiable(&self) -> bool {
        self.may_be_absent || self.values != ValueSet::NONE
    }

    /// Every allowed value in order, or `None` if there is no end to them.
    pub fn listed_values(&self) -> Option<impl ExactSizeIterator<Item = &str>> {
        match &self.values {
            ValueSet::Only(values) => Some(values.iter().map(String::as_str)),
            ValueSet::Except(..) => None,
        }
    }

    /// One allowed value, the same every time, or `None` if the label cannot be present.
    pub fn example(&self) -> Option<String> {
        self.values.example()
    }

    /// What meets both requirements, under this one's key. The larger `minValues` stays.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        Self {
            key: self.key.clone(),
            values: self.values.intersection(&other.values),
            may_be_absent: self.may_be_absent && other.may_be_absent,
            min_values: self.min_values.max(other.min_values),
        }
    }

    /// Operators and values that together say the same, for writing into a manifest.
    ///
    /// Bounds come out inclusive. A requirement that nothing meets comes out as `In` with no values.
    pub fn expressions(&self) -> Vec<(Operator, Vec<String>)> {
        let list = |values: &Values| values.iter().cloned().collect();
        let (excluded, bounds) = match &self.values {
            ValueSet::Only(_) if self.may_be_absent => {
                return vec![(Operator::DoesNotExist, vec![])];
            }
            ValueSet::Only(values) => return vec![(Operator::In, list(values))],
            ValueSet::Except(excluded, bounds) => (excluded, bounds),
        };
        let mut expressions = Vec::new();
        match *bounds {
            Some(Bounds { min, max }) => {
                if min > i64::MIN || max == i64::MAX {
                    expressions.push((Operator::Gte, vec![min.to_string()]));
                }
                if max < i64::MAX {
                    expressions.push((Operator::Lte, vec![max.to_string()]));
                }
            }
            None if self.may_be_absent => {}
            None => expressions.push((Operator::Exists, vec![])),
        }
        if excluded.iter().len() > 0 {
            expressions.push((Operator::NotIn, list(excluded)));
        }
        expressions
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// Lists of instance types run to hundreds, which would bury the rest of a message.
        const VALUES_SHOWN: usize = 8;

        f.write_str(&self.key)?;
        for (index, (operator, values)) in self.expressions().into_iter().enumerate() {
            write!(f, "{} {operator}", if index == 0 { "" } else { " and" })?;
            let shown = values[..values.len().min(VALUES_SHOWN)].join(", ");
            match (operator, values.len().saturating_sub(VALUES_SHOWN)) {
                (Operator::Exists | Operator::DoesNotExist, _) => {}
                (Operator::In | Operator::NotIn, 0) => write!(f, " [{shown}]")?,
                (Operator::In | Operator::NotIn, more) => write!(f, " [{shown} and {more} more]")?,
                _ => write!(f, " {shown}")?,
            }
        }
        Ok(())
    }
}
