//! Sets of label values, kept canonical so that equal sets compare equal.

/// An inclusive range of integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "[i64; 2]", into = "[i64; 2]"))]
pub(crate) struct Bounds {
    pub min: i64,
    pub max: i64,
}

impl Bounds {
    fn contains(self, value: &str) -> bool {
        value.parse().is_ok_and(|number: i64| (self.min..=self.max).contains(&number))
    }
}

impl TryFrom<[i64; 2]> for Bounds {
    type Error = &'static str;

    fn try_from([min, max]: [i64; 2]) -> Result<Self, Self::Error> {
        if min <= max {
            Ok(Self { min, max })
        } else {
            Err("a range must not end before it starts")
        }
    }
}

impl From<Bounds> for [i64; 2] {
    fn from(Bounds { min, max }: Bounds) -> Self {
        [min, max]
    }
}

/// The values that a label may have when it is present.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum ValueSet {
    Only(Values),
    /// Never empty, since every integer has endless spellings: `4`, `04`, `004`.
    Except(Values, Option<Bounds>),
}

/// Sorted and distinct. Most lists have one value, for which a tree would take ten times the room.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "Vec<String>"))]
pub(crate) struct Values(Vec<String>);

impl Values {
    const EMPTY: Self = Self(Vec::new());

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &String> {
        self.0.iter()
    }

    fn contains(&self, value: &str) -> bool {
        self.0.binary_search_by(|listed| listed.as_str().cmp(value)).is_ok()
    }
}

impl From<Vec<String>> for Values {
    fn from(mut values: Vec<String>) -> Self {
        values.sort_unstable();
        values.dedup();
        values.shrink_to_fit();
        Self(values)
    }
}

impl FromIterator<String> for Values {
    fn from_iter<I: IntoIterator<Item = String>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl ValueSet {
    pub const NONE: Self = Self::Only(Values::EMPTY);
    pub const ALL: Self = Self::Except(Values::EMPTY, None);

    pub fn between(min: i64, max: i64) -> Self {
        Self::except(Values::EMPTY, Some(Bounds { min, max }))
    }

    fn except(mut excluded: Values, bounds: Option<Bounds>) -> Self {
        if let Some(bounds) = bounds {
            if bounds.min > bounds.max {
                return Self::NONE;
            }
            excluded.0.retain(|value| bounds.contains(value));
        }
        Self::Except(excluded, bounds)
    }

    pub fn contains(&self, value: &str) -> bool {
        match self {
            Self::Only(values) => values.contains(value),
            Self::Except(excluded, bounds) => {
                !excluded.contains(value) && bounds.is_none_or(|bounds| bounds.contains(value))
            }
        }
    }

    pub fn intersection(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Only(values), filter) | (filter, Self::Only(values)) => {
                Self::Only(values.iter().filter(|value| filter.contains(value)).cloned().collect())
            }
            (Self::Except(ours, our_bounds), Self::Except(theirs, their_bounds)) => {
                let bounds = match (*our_bounds, *their_bounds) {
                    (Some(a), Some(b)) => {
                        Some(Bounds { min: a.min.max(b.min), max: a.max.min(b.max) })
                    }
                    (a, b) => a.or(b),
                };
                Self::except(ours.iter().chain(theirs.iter()).cloned().collect(), bounds)
            }
        }
    }

    pub fn example(&self) -> Option<String> {
        match self {
            Self::Only(values) => values.iter().next().cloned(),
            Self::Except(excluded, bounds) => {
                let Bounds { min, max } = bounds.unwrap_or(Bounds { min: 0, max: i64::MAX });
                // A label value cannot start with a minus sign, so stay near zero.
                let start = 0.clamp(min, max);
                let plain = (start..=max).chain((min..start).rev()).map(|n| n.to_string());
                let padded =
                    (2..=excluded.iter().len() + 21).map(|width| format!("{start:0width$}"));
                plain.chain(padded).find(|value| !excluded.contains(value))
            }
        }
    }
}
