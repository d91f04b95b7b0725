//! One exact amount, read and written in Kubernetes' notation.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const NANOS_PER_MILLI: i128 = 1_000_000;
const NANOS_PER_UNIT: i128 = 1_000_000_000;
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS_PER_UNIT;

/// Suffixes with their power of ten.
const DECIMAL_SUFFIXES: [(&str, i32); 10] = [
    ("n", -9),
    ("u", -6),
    ("m", -3),
    ("", 0),
    ("k", 3),
    ("M", 6),
    ("G", 9),
    ("T", 12),
    ("P", 15),
    ("E", 18),
];
/// Suffixes with their power of two.
const BINARY_SUFFIXES: [(&str, u32); 6] =
    [("Ki", 10), ("Mi", 20), ("Gi", 30), ("Ti", 40), ("Pi", 50), ("Ei", 60)];

/// An amount of a resource, such as `250m` or `1.5Gi`.
///
/// As in Kubernetes, anything finer than a billionth is rounded away from zero and the magnitude
/// is capped at 2<sup>63</sup> − 1. Arithmetic is exact up to that cap and saturates there.
/// Equal amounts are equal however they were written.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity {
    nanos: i128,
}

/// Text that is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QuantityError {
    /// The text does not begin with a number.
    #[error("{0:?} is not a quantity: expected a number such as 2, 250m or 1.5Gi")]
    Number(String),
    /// The number is followed by something that is neither a suffix nor an exponent.
    #[error(
        "{0:?} is not a quantity: the suffix must be one of n, u, m, k, M, G, T, P, E, \
         Ki, Mi, Gi, Ti, Pi, Ei, or an exponent such as e3"
    )]
    Suffix(String),
}

impl Quantity {
    /// Nothing.
    pub const ZERO: Self = Self { nanos: 0 };
    /// The largest quantity, at which parsing and arithmetic saturate.
    pub const MAX: Self = Self { nanos: MAX_NANOS };

    /// A whole number of cores, bytes or devices.
    pub const fn from_units(units: i64) -> Self {
        Self::from_nanos(units as i128 * NANOS_PER_UNIT)
    }

    /// A number of thousandths.
    pub const fn from_millis(millis: i64) -> Self {
        Self::from_nanos(millis as i128 * NANOS_PER_MILLI)
    }

    const fn from_nanos(nanos: i128) -> Self {
        if nanos > MAX_NANOS {
            Self::MAX
        } else if nanos < -MAX_NANOS {
            Self { nanos: -MAX_NANOS }
        } else {
            Self { nanos }
        }
    }

    /// Thousandths, rounded away from zero: how the scheduler counts CPU.
    pub const fn millis(self) -> i128 {
        self.whole(NANOS_PER_MILLI)
    }

    /// Whole units, rounded away from zero: how the scheduler counts everything but CPU.
    pub const fn units(self) -> i128 {
        self.whole(NANOS_PER_UNIT)
    }

    const fn whole(self, step: i128) -> i128 {
        self.nanos / step + (self.nanos % step).signum()
    }

    /// Whether this is exactly zero.
    pub const fn is_zero(self) -> bool {
        self.nanos == 0
    }

    /// Whether this is below zero.
    pub const fn is_negative(self) -> bool {
        self.nanos < 0
    }

    /// This amount `count` times over.
    #[must_use]
    pub const fn times(self, count: u64) -> Self {
        Self::from_nanos(self.nanos.saturating_mul(count as i128))
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(QuantityError::Number(text.to_owned()));
        }
        let (power_of_ten, power_of_two) =
            scale_of(suffix).ok_or_else(|| QuantityError::Suffix(text.to_owned()))?;

        let digits = whole.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0');
        let shift = (i64::from(power_of_ten) + 9).saturating_sub_unsigned(fraction.len() as u64);
        let magnitude = match shift {
            // With nothing to round, there is no need to keep every digit.
            0.. => shifted(digits.rev(), shift).saturating_mul(1 << power_of_two),
            _ => shift_rounding_up(&multiply(digits, 1 << power_of_two), shift.unsigned_abs()),
        };
        Ok(Self::from_nanos(if text.starts_with('-') { -magnitude } else { magnitude }))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The powers of ten and of two that a suffix stands for.
fn scale_of(suffix: &str) -> Option<(i32, u32)> {
    if let Some(&(_, power)) = DECIMAL_SUFFIXES.iter().find(|(name, _)| *name == suffix) {
        return Some((power, 0));
    }
    if let Some(&(_, power)) = BINARY_SUFFIXES.iter().find(|(name, _)| *name == suffix) {
        return Some((0, power));
    }
    Some((suffix.strip_prefix(['e', 'E'])?.parse().ok()?, 0))
}

/// Long multiplication of decimal digits, least significant first, so that a number of any
/// length is rounded once and exactly.
fn multiply(digits: impl Iterator<Item = u8>, factor: u128) -> Vec<u8> {
    let mut product = Vec::new();
    let mut carry = 0;
    for digit in digits {
        carry += u128::from(digit) * factor;
        product.push((carry % 10) as u8);
        carry /= 10;
    }
    while carry > 0 {
        product.push((carry % 10) as u8);
        carry /= 10;
    }
    product
}

/// The value of some digits, most significant first, times ten to the `shift`. It saturates.
fn shifted(digits: impl Iterator<Item = u8>, shift: i64) -> i128 {
    let append = |value: i128, digit: u8| value.saturating_mul(10).saturating_add(digit.into());
    digits.fold(0, append).saturating_mul(10_i128.saturating_pow(shift.clamp(0, 40) as u32))
}

/// The value of some digits, least significant first, without that many of the lowest places.
fn shift_rounding_up(digits: &[u8], places: u64) -> i128 {
    let places = usize::try_from(places).unwrap_or(usize::MAX);
    let (dropped, kept) = digits.split_at(places.min(digits.len()));
    let has_rest = dropped.iter().any(|&digit| digit > 0);
    shifted(kept.iter().rev().copied(), 0).saturating_add(has_rest.into())
}

/// Writes the exact form with the smallest whole number, which Kubernetes reads back unchanged.
/// Amounts below a million keep their digits, so 2000 cores do not become `2k`.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let large = self.nanos.abs() >= 1_000_000 * NANOS_PER_UNIT;
        let decimal = DECIMAL_SUFFIXES
            .iter()
            .filter(|(_, power)| large || *power <= 0)
            .map(|&(suffix, power)| (suffix, 10_i128.pow((power + 9).unsigned_abs())));
        let binary = BINARY_SUFFIXES
            .iter()
            .filter(|_| large)
            .map(|&(suffix, power)| (suffix, NANOS_PER_UNIT << power));
        let (suffix, step) = decimal
            .chain(binary)
            .filter(|(_, step)| self.nanos % step == 0)
            .max_by_key(|&(_, step)| step)
            .unwrap_or(("n", 1));
        f.pad(&format!("{}{suffix}", self.nanos / step))
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_nanos(self.nanos + other.nanos)
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::from_nanos(self.nanos - other.nanos)
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(quantities: I) -> Self {
        quantities.fold(Self::ZERO, Add::add)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StringOrNumber)
    }
}

struct StringOrNumber;

impl de::Visitor<'_> for StringOrNumber {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 2, \"250m\" or \"1.5Gi\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        // The API server also ignores space around a quantity.
        text.trim().parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(1).times(number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        // The shortest decimal that names the float is what was typed: 0.1, not 0.100…055.
        self.visit_str(&number.to_string())
    }
}
