//! Kubernetes resource quantities, as exact integers.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const NANOS_PER_MILLI: i128 = 1_000_000;
const NANOS_PER_UNIT: i128 = 1_000_000_000;
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS_PER_UNIT;
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Powers of 1000, starting from one billionth.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const PATTERN: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$";

/// An amount such as `1500m` or `4Gi`. It compares by value and saturates at ±(2⁶³ - 1) units.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

/// Kubernetes prints a quantity with the family of suffixes that it was written in.
#[derive(Clone, Copy, Default, PartialEq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not a quantity: expected a number with an optional suffix, such as 2, 500m or 4Gi")]
pub struct InvalidQuantity;

impl Quantity {
    pub const ZERO: Self = Self::from_units(0);

    pub const fn from_units(units: i64) -> Self {
        Self { nanos: units as i128 * NANOS_PER_UNIT, notation: Notation::Decimal }
    }

    /// Whole units, rounded away from zero.
    pub fn units(self) -> i64 {
        self.count(NANOS_PER_UNIT)
    }

    /// Thousandths, rounded away from zero.
    pub fn millis(self) -> i64 {
        self.count(NANOS_PER_MILLI)
    }

    /// The nearest floating-point number of units.
    pub fn approximate(self) -> f64 {
        self.nanos as f64 / NANOS_PER_UNIT as f64
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    #[must_use]
    pub fn scaled(self, count: i64) -> Self {
        Self::saturated(self.nanos.saturating_mul(count.into()), self.notation)
    }

    fn saturated(nanos: i128, notation: Notation) -> Self {
        Self { nanos: nanos.clamp(-MAX_NANOS, MAX_NANOS), notation }
    }

    fn count(self, step: i128) -> i64 {
        let magnitude = self.nanos.unsigned_abs().div_ceil(step.unsigned_abs());
        let magnitude = i64::try_from(magnitude).unwrap_or(i64::MAX);
        if self.nanos < 0 { -magnitude } else { magnitude }
    }

    /// A sum that starts from zero takes the notation of its first term.
    fn notation_with(self, other: Self) -> Notation {
        if self.is_zero() { other.notation } else { self.notation }
    }
}

impl Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::saturated(self.nanos + other.nanos, self.notation_with(other))
    }
}

impl Sub for Quantity {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self::saturated(self.nanos - other.nanos, self.notation_with(other))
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

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, InvalidQuantity> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(InvalidQuantity);
        }
        let (notation, exponent, factor) = parse_suffix(suffix).ok_or(InvalidQuantity)?;
        Ok(Self::saturated(sign * nanos(whole, fraction, exponent, factor), notation))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The notation, the power of ten and the binary factor that a suffix stands for.
fn parse_suffix(suffix: &str) -> Option<(Notation, i32, i128)> {
    if let Some((step, _)) = (-3..).zip(DECIMAL_SUFFIXES).find(|(_, known)| *known == suffix) {
        return Some((Notation::Decimal, 3 * step, 1));
    }
    if let Some(step) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((Notation::Binary, 0, 1 << (10 * step)));
    }
    Some((Notation::Exponent, suffix.strip_prefix(['e', 'E'])?.parse().ok()?, 1))
}

/// `whole.fraction × 10^exponent × factor` in billionths, rounded up, for any number of digits.
fn nanos(whole: &str, fraction: &str, exponent: i32, factor: i128) -> i128 {
    let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0'));
    let length = whole.len() + fraction.len();
    let shift = i64::from(exponent) + 9 - fraction.len() as i64;
    // A shift by more than 38 places leaves nothing of an i128, or saturates it.
    let zeros = |places: i64| std::iter::repeat_n(0, places.clamp(0, 40) as usize);
    let below = (-shift).clamp(0, length as i64) as usize;

    let integer = (digits().take(length - below).chain(zeros(shift)))
        .fold(0, |sum: i128, digit| sum.saturating_mul(10).saturating_add(digit));
    let rounded_up = (digits().rev().take(below).chain(zeros(-shift - length as i64)))
        .fold(0, |carry, digit| (digit * factor + carry + 9) / 10);
    integer.saturating_mul(factor).saturating_add(rounded_up)
}

/// Divides by `base` for as long as that is exact and a larger suffix exists.
fn reduce(mut value: i128, base: i128, suffixes: &[&'static str]) -> (i128, i32, &'static str) {
    let mut remaining = (0..).zip(suffixes).peekable();
    while let Some((step, suffix)) = remaining.next() {
        if value % base != 0 || remaining.peek().is_none() {
            return (value, step, suffix);
        }
        value /= base;
    }
    (value, 0, "")
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        let units = self.nanos / NANOS_PER_UNIT;
        let is_whole = self.nanos % NANOS_PER_UNIT == 0;
        if self.notation == Notation::Binary && is_whole && units.abs() >= 1024 {
            let (number, _, suffix) = reduce(units, 1024, &BINARY_SUFFIXES);
            return write!(f, "{number}{suffix}");
        }
        let (number, step, suffix) = reduce(self.nanos, 1000, &DECIMAL_SUFFIXES);
        if self.notation == Notation::Exponent && !suffix.is_empty() {
            write!(f, "{number}e{}", 3 * step - 9)
        } else {
            write!(f, "{number}{suffix}")
        }
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QuantityVisitor)
    }
}

struct QuantityVisitor;

impl de::Visitor<'_> for QuantityVisitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity, such as 2, \"500m\" or \"4Gi\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, units: i64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(units))
    }

    fn visit_u64<E: de::Error>(self, units: u64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(units.try_into().unwrap_or(i64::MAX)))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}

impl JsonSchema for Quantity {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "pattern": PATTERN,
            "x-kubernetes-int-or-string": true,
        })
    }
}

#[cfg(test)]
mod tests;
