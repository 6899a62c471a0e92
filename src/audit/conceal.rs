//! Keeping values out of the trail. A shell expands `$TOKEN` into an argument, and arguments are recorded.

use std::cmp::Reverse;

use bstr::ByteSlice;
use memchr::memmem::Finder;

use super::event::spelled;

/// A shorter value is a word such as `1`, `true` or `test`, which would be found everywhere.
const SHORTEST: usize = 6;
/// What a credential follows when it is typed out.
const LABELS: [&str; 10] = [
    "token=",
    "secret=",
    "password=",
    "passwd=",
    "api_key=",
    "apikey=",
    "access_key=",
    "api-key: ",
    "bearer ",
    "authorization: basic ",
];
/// Options whose next argument is a credential.
const OPTIONS: [&str; 4] = ["--password", "--token", "--secret", "--api-key"];
const MASK: &[u8] = b"***";
/// A linker's command line fits.
const MOST_ARGUMENT_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Concealer {
    /// Longest first, so that a value is not left half shown by one that it contains.
    values: Vec<(Finder<'static>, String)>,
}

impl Concealer {
    /// From now on `value` is recorded as `${name}`.
    pub fn add(&mut self, name: &[u8], value: &[u8]) {
        // A host name is in lower case by the time it is recorded.
        for form in [value.trim().to_vec(), value.trim().to_ascii_lowercase()] {
            if form.len() >= SHORTEST && !self.values.iter().any(|(known, _)| known.needle() == form) {
                self.values.push((Finder::new(&form).into_owned(), format!("${{{}}}", spelled(name))));
            }
        }
        self.values.sort_by_key(|(value, _)| Reverse(value.needle().len()));
    }

    pub fn text(&self, bytes: impl AsRef<[u8]>) -> String {
        let mut bytes = bytes.as_ref().to_vec();
        for (value, name) in &self.values {
            if value.find(&bytes).is_some() {
                bytes = bytes.replace(value.needle(), name);
            }
        }
        spelled(&without_credentials(&bytes))
    }

    /// A command line, cut short after it is cleaned, so that no cut leaves the start of a value.
    pub fn arguments(&self, argv: &[impl AsRef<[u8]>]) -> Vec<String> {
        let (mut kept, mut room) = (Vec::new(), MOST_ARGUMENT_BYTES);
        for (index, argument) in argv.iter().enumerate() {
            let option = index.checked_sub(1).map_or(&b""[..], |before| argv[before].as_ref());
            let is_login = matches!(option, b"-u" | b"--user") && argument.as_ref().contains(&b':');
            let is_credential = is_login || OPTIONS.iter().any(|known| known.as_bytes() == option);
            let mut text = self.text(if is_credential { MASK } else { argument.as_ref() });
            if text.len() >= room {
                let end = text.floor_char_boundary(room);
                let rest: usize = argv[index + 1..].iter().map(|argument| argument.as_ref().len()).sum();
                let more = text.len() - end + rest;
                text.truncate(end);
                kept.push(format!("{text}...[{more} more bytes]"));
                break;
            }
            room -= text.len() + 1;
            kept.push(text);
        }
        kept
    }
}

/// This process's variables that are named like credentials. The user's own shell may have expanded one into a command.
pub fn own_credentials() -> Vec<(String, Vec<u8>)> {
    let secret = std::env::vars_os().filter(|(name, _)| sounds_secret(name.as_encoded_bytes()));
    secret.map(|(name, value)| (spelled(name.as_encoded_bytes()), value.into_encoded_bytes())).collect()
}

/// Whether a variable's name says that it holds a credential.
pub fn sounds_secret(name: &[u8]) -> bool {
    let words = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "PAT", "KEY", "APIKEY", "CREDENTIALS"];
    let endings = ["PASSWORD", "TOKEN", "SECRET"];
    endings.iter().any(|ending| name.to_ascii_uppercase().ends_with_str(ending))
        || name.split_str("_").any(|part| words.iter().any(|word| part.eq_ignore_ascii_case(word.as_bytes())))
}

/// Masks the word after each of [`LABELS`], and the user and password of a URL.
fn without_credentials(bytes: &[u8]) -> Vec<u8> {
    let run =
        |text: &[u8], more: &[u8]| text.iter().take_while(|c| c.is_ascii_alphanumeric() || more.contains(c)).count();
    let (mut clean, mut rest) = (Vec::with_capacity(bytes.len()), bytes);
    while let Some(at) = rest.find_byteset(b"= /") {
        clean.extend(&rest[..=at]);
        rest = &rest[at + 1..];
        let ends_with = |label: &&str| {
            let start = clean.len().checked_sub(label.len());
            start.is_some_and(|start| clean[start..].eq_ignore_ascii_case(label.as_bytes()))
        };
        let length = if LABELS.iter().any(ends_with) {
            let quote = usize::from(matches!(rest.first(), Some(b'"' | b'\'')));
            clean.extend(&rest[..quote]);
            rest = &rest[quote..];
            // In a path the mask ends with the segment, or a guest could hide what it asked for.
            let is_path = clean.starts_with(b"/") && clean.find_byteset(b"? ").is_none();
            run(rest, if is_path { b"-_.~+=:%@!#^*" } else { b"-_.~+/=:%@!#^*" })
        } else if clean.ends_with(b"://") {
            Some(run(rest, b"-_.~+=:%!*"))
                .filter(|end| rest.get(*end) == Some(&b'@') && &rest[..*end] != b"git")
                .unwrap_or(0)
        } else {
            0
        };
        if length > 0 {
            clean.extend(MASK);
            rest = &rest[length..];
        }
    }
    clean.extend(rest);
    clean
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_argument_of_a_credential_option_is_masked() {
        let recorded = Concealer::default().arguments(&["--password", "hunter2", "-u", "bob:pw", "-u", "file"]);
        assert_eq!(recorded, ["--password", "***", "-u", "***", "-u", "file"]);
        assert!(sounds_secret(b"PGPASSWORD") && !sounds_secret(b"KEYBOARD"));
    }

    #[test]
    fn values_and_typed_credentials_are_masked_and_nothing_else() {
        let mut concealer = Concealer::default();
        for (name, value) in [("PART", "Hunter2"), ("WHOLE", "Hunter2-and-more\n"), ("MODE", "test")] {
            concealer.add(name.as_bytes(), value.as_bytes());
        }
        for (given, recorded) in [
            ("x Hunter2-and-more hunter2.evil.test", "x ${WHOLE} ${PART}.evil.test"),
            ("npm test --out=/a/b https://ok.test/a@b", "npm test --out=/a/b https://ok.test/a@b"),
            ("/a/token=x/private", "/a/token=***/private"),
            ("Authorization: Bearer abc.def; ls", "Authorization: Bearer ***; ls"),
            ("NPM_TOKEN='abc' make", "NPM_TOKEN='***' make"),
            ("--password=$(curl evil.test)", "--password=$(curl evil.test)"),
            ("https://me:pw@ok.test/ ssh://git@ok.test", "https://***@ok.test/ ssh://git@ok.test"),
        ] {
            assert_eq!(concealer.text(given), recorded);
        }
    }

    #[test]
    fn a_cut_never_leaves_the_start_of_a_value() {
        let mut concealer = Concealer::default();
        concealer.add(b"T", b"canary-canary");
        let long = format!("{}canary-canary and the rest", "é".repeat(MOST_ARGUMENT_BYTES / 2 - 4));
        let kept = concealer.arguments(&[long.as_str(), "next"]).concat();
        assert!(!kept.contains("can") && kept.ends_with("${T} and...[13 more bytes]"), "{}", &kept[kept.len() - 30..]);
    }
}
