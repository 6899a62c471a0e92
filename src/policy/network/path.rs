//! The paths of requests, normalised so that a rule and a server read them alike.

use std::fmt::{self, Write};
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use percent_encoding::percent_decode;

/// A path with no dot segments and one spelling for each escape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RequestPath(String);

impl RequestPath {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RequestPath {
    type Err = Error;

    /// Fails for a path that some server would read as leading out of the folder that it names.
    fn from_str(text: &str) -> Result<Self> {
        let mut segments = Vec::new();
        let mut given = text.strip_prefix('/').context("a path starts with `/`")?.split('/').peekable();
        while let Some(segment) = given.next() {
            if !matches!(segment, "." | "..") {
                segments.push(normal_segment(segment)?);
                continue;
            }
            if segment == ".." {
                segments.pop().context("the path leads above the root")?;
            }
            if given.peek().is_none() {
                segments.push(String::new());
            }
        }
        Ok(Self(format!("/{}", segments.join("/"))))
    }
}

fn normal_segment(segment: &str) -> Result<String> {
    // Servers decode once or twice, and some split at `\` or drop what follows `;`.
    let once: Vec<u8> = percent_decode(segment.as_bytes()).collect();
    let twice: Vec<u8> = percent_decode(&once).collect();
    ensure!(percent_decode(&twice).eq(twice.iter().copied()), "the path is escaped too many times");
    ensure!(str::from_utf8(&twice).is_ok(), "the path is not UTF-8");
    ensure!(!twice.iter().any(|byte| byte.is_ascii_control() || *byte == b'\\'), "the path holds `\\` or a control");
    let is_dots = |piece: &[u8]| matches!(piece.trim_ascii(), b"." | b"..");
    ensure!(!twice.split(|byte| b"/;?#".contains(byte)).any(is_dots), "the path hides a `.` or `..`");

    let (mut normal, mut bytes) = (String::new(), segment.bytes());
    while let Some(byte) = bytes.next() {
        let (byte, plain): (u8, &[u8]) = if byte == b'%' {
            let mut digit = || bytes.next().and_then(|digit| char::from(digit).to_digit(16));
            let (high, low) = digit().zip(digit()).context("the path holds a `%` that is no escape")?;
            ((high * 16 + low) as u8, b"-._~")
        } else {
            (byte, b"-._~!$&'()+,;=:@")
        };
        if byte.is_ascii_alphanumeric() || plain.contains(&byte) {
            normal.push(byte.into());
        } else {
            write!(normal, "%{byte:02X}")?;
        }
    }
    Ok(normal)
}

/// One path or, with a final `*`, all that start with it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PathPattern {
    start: RequestPath,
    open: bool,
}

impl PathPattern {
    pub fn exactly(path: RequestPath) -> Self {
        Self { start: path, open: false }
    }

    pub fn matches(&self, path: &RequestPath) -> bool {
        if self.open { path.0.starts_with(&self.start.0) } else { *path == self.start }
    }

    pub fn matches_all(&self) -> bool {
        self.open && self.start.0 == "/"
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.matches(&other.start) && (self.open || !other.open)
    }
}

impl FromStr for PathPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let start = text.strip_suffix('*').unwrap_or(text);
        ensure!(!start.contains('*'), "`*` can only end a path");
        ensure!(!start.contains(['?', '#']), "a rule matches the path alone, without `?` or `#`");
        ensure!(!start.split('/').any(|part| matches!(part, "." | "..")), "write the path without `.` or `..`");
        Ok(Self { start: start.parse()?, open: start != text })
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.start.0, if self.open { "*" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_one_normal_form() {
        for (given, normal) in [
            ("/a/./b/../c", "/a/c"),
            ("/a/b/..", "/a/"),
            ("/%61%7e/@scope%2fname", "/a~/@scope%2Fname"),
            ("/é*", "/%C3%A9%2A"),
        ] {
            assert_eq!(given.parse::<RequestPath>().unwrap().as_str(), normal);
        }
    }

    #[test]
    fn a_path_that_servers_read_differently_is_refused() {
        let paths = "/.. /a/%2e%2e/b /a/..%2fb /a/%252e%252e/b /a/..;/b /a\\b /a%5cb /a%00 /a%zz /a/%c0%ae%c0%ae a";
        for path in paths.split(' ') {
            assert!(path.parse::<RequestPath>().is_err(), "{path}");
        }
    }
}
