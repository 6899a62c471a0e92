//! Sizes and durations, read and written as docker users type them.

use std::time::Duration;

use anyhow::{Result, bail};

use crate::error::hinted;

const SIZE_UNITS: [&str; 5] = ["", "k", "m", "g", "t"];
/// Far above any machine, and low enough that sums of limits cannot overflow.
const LARGEST_SIZE: f64 = (1u64 << 50) as f64;
const LONGEST_SECONDS: f64 = 366.0 * 86_400.0;

/// Splits `1.5g` into its number, its unit, and whatever follows.
fn quantity(text: &str) -> Option<(f64, String, &str)> {
    let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let rest = rest.trim_start();
    let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
    Some((number.parse().ok()?, unit.to_ascii_lowercase(), rest.trim_start()))
}

/// Bytes. As in docker, `g`, `gb` and `gib` are all powers of 1024.
pub fn parse_size(text: &str) -> Result<u64> {
    let bytes = quantity(text.trim()).filter(|(_, _, rest)| rest.is_empty()).and_then(|(number, unit, _)| {
        let prefix = unit.strip_suffix('b').unwrap_or(&unit);
        let prefix = prefix.strip_suffix('i').filter(|letter| !letter.is_empty()).unwrap_or(prefix);
        let power = SIZE_UNITS.iter().position(|known| *known == prefix)?;
        Some(number * (1u64 << (10 * power)) as f64)
    });
    match bytes {
        Some(bytes) if bytes <= LARGEST_SIZE => Ok(bytes as u64),
        Some(_) => bail!(hinted(format!("`{text}` is too large"), "the most is 1024t")),
        None => bail!(hinted(format!("`{text}` is not a size"), "write a number and a unit, such as 512m or 1.5g")),
    }
}

/// A size as a flag takes it, to one decimal.
pub fn show_size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() as usize / 10).min(SIZE_UNITS.len() - 1);
    let number = format!("{:.1}", bytes as f64 / (1u64 << (10 * power)) as f64);
    format!("{}{}", number.trim_end_matches(".0"), if power == 0 { "b" } else { SIZE_UNITS[power] })
}

/// `90`, `90s`, `1.5m` or `1h30m`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let seconds = || {
        let (mut rest, mut total) = (text.trim(), None);
        while !rest.is_empty() {
            let (number, unit, after) = quantity(rest)?;
            let scale = match unit.as_str() {
                "" if total.is_none() && after.is_empty() => 1.0,
                "ms" => 0.001,
                "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
                "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
                "h" | "hour" | "hours" => 3_600.0,
                "d" | "day" | "days" => 86_400.0,
                _ => return None,
            };
            (rest, total) = (after, Some(total.unwrap_or(0.0) + number * scale));
        }
        total
    };
    match seconds() {
        Some(seconds) if seconds <= LONGEST_SECONDS => Ok(Duration::from_secs_f64(seconds)),
        Some(_) => bail!(hinted(format!("`{text}` is too long"), "the most is 366d")),
        None => bail!(hinted(format!("`{text}` is not a duration"), "write it as 30s, 10m or 1h30m")),
    }
}

/// A duration as a flag takes it: to the millisecond below a second, a tenth below a minute, a second above.
pub fn show_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    match seconds {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{}s", format!("{:.1}", duration.as_secs_f64()).trim_end_matches(".0")),
        _ => [(seconds / 3_600, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")]
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, unit)| format!("{number}{unit}"))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_docker_reads_them() {
        for text in ["1536m", "1.5g", "1.5G", "1.5gb", "1.5 GiB", "1.5Gi", " 1572864k ", "1610612736", "1610612736b"] {
            assert_eq!(parse_size(text).unwrap(), 3 << 29, "{text}");
        }
        for text in ["", "g", "-1g", "1,5g", "1e9", "1g1m", "1.2.3g", "1ib", "inf", "99999999999999999999t", "２g"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
        assert_eq!([0, 512, 3 << 29, 64 << 20].map(show_size), ["0b", "512b", "1.5g", "64m"]);
    }

    #[test]
    fn durations_are_read_as_docker_and_timeout_read_them() {
        for text in ["90", "90s", "1.5m", "1m30s", "1m 30s", "90000ms", "90 Seconds"] {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_secs(90), "{text}");
        }
        for text in ["", "s", "-5", "1m30", "1:30", "5x", "1 2", "nan", "9999999999999999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
        let shown = [250, 1_500, 2_000, 5_400_000].map(Duration::from_millis).map(show_duration);
        assert_eq!(shown, ["250ms", "1.5s", "2s", "1h30m"]);
    }
}
