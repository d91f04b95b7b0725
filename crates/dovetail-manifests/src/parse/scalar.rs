//! What an unquoted scalar means. kubectl reads YAML 1.1, so `yes` is true and `0644` is octal.

use std::borrow::Cow;

pub fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => {
            Some(true)
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => {
            Some(false)
        }
        _ => None,
    }
}

/// A whole number in any notation, `3.0` and `1e3` included.
pub fn integer(text: &str) -> Option<i64> {
    /// Above this, a float no longer holds every whole number.
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

    let digits = digits(text)?;
    let (sign, unsigned) = match digits.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, digits.strip_prefix('+').unwrap_or(&digits)),
    };
    let (radix, unsigned) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, unsigned.strip_prefix(prefix)?)))
        .unwrap_or((10, unsigned));
    match u64::from_str_radix(unsigned, radix) {
        Ok(magnitude) => i64::try_from(sign * i128::from(magnitude)).ok(),
        Err(_) => float(text).filter(|n| n.fract() == 0.0 && n.abs() < EXACT).map(|n| n as i64),
    }
}

pub fn float(text: &str) -> Option<f64> {
    digits(text)?.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The text without its digit separators, if it starts as a number does.
fn digits(text: &str) -> Option<Cow<'_, str>> {
    text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first))
        .then(|| if text.contains('_') { text.replace('_', "").into() } else { text.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_read_as_kubectl_reads_them() {
        let cases = [("0", 0), ("-7", -7), ("+7", 7), ("0644", 420), ("09", 9), ("0x1F", 31)];
        for (text, value) in cases.into_iter().chain([("1_000", 1000), ("3.0", 3), ("1e3", 1000)]) {
            assert_eq!(integer(text), Some(value), "{text}");
        }
        for text in ["", "-", "1.5", "_1", "1Gi", "-inf", "9223372036854775808", "1e400"] {
            assert_eq!(integer(text), None, "{text}");
        }
    }
}
