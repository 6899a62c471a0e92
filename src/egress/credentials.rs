//! Puts real values into the headers of requests, in place of the guest's placeholders.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bstr::ByteSlice;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use super::secrets::{Secret, Token};
use crate::policy::network::{Endpoint, RequestPath, SecretGrant};
use crate::state::random_hex;

/// Headers that servers store, repeat or act on, and that carry no login.
const NOT_FOR_SECRETS: [&str; 10] =
    ["host", "user-agent", "referer", "origin", "range", "accept", "content-", "if-", "idempotency-", "x-request-id"];

struct Credential {
    name: String,
    placeholder: String,
    value: Secret,
    grants: Vec<SecretGrant>,
}

pub struct Credentials {
    granted: Vec<Credential>,
    tokens: Vec<Token>,
}

impl Credential {
    fn is_for(&self, endpoint: &Endpoint) -> bool {
        self.grants.iter().any(|grant| grant.applies_to(endpoint))
    }
}

impl Credentials {
    pub fn new(grants: &[SecretGrant], values: BTreeMap<String, Secret>, tokens: Vec<Token>) -> Result<Self> {
        let credential = |(name, value): (String, Secret)| {
            let grants = grants.iter().filter(|grant| grant.name == name).cloned().collect();
            Ok(Credential { placeholder: format!("sandbox_placeholder_{}", random_hex(16)?), name, value, grants })
        };
        Ok(Self { granted: values.into_iter().map(credential).collect::<Result<_>>()?, tokens })
    }

    /// The guest's variables.
    pub fn placeholders(&self) -> impl Iterator<Item = (String, String)> {
        self.granted.iter().map(|credential| (credential.name.clone(), credential.placeholder.clone()))
    }

    pub fn has_placeholders(&self) -> bool {
        !self.granted.is_empty()
    }

    pub fn has_any_for(&self, endpoint: &Endpoint) -> bool {
        !self.values_for(endpoint).is_empty()
    }

    /// Every real value that `endpoint` may get to know, and so repeat.
    pub fn values_for(&self, endpoint: &Endpoint) -> Vec<Vec<u8>> {
        let granted = self.granted.iter().filter(|credential| credential.is_for(endpoint));
        let mut values: Vec<Vec<u8>> = granted.map(|credential| credential.value.expose().into()).collect();
        for token in self.tokens.iter().filter(|token| token.scope.reaches(endpoint)) {
            values.push(token.value().into());
            // A short password, such as `admin`, would also be found where it is no password.
            let login = basic_login(token.authorization.expose().as_bytes()).unwrap_or_default();
            values.extend(login.splitn_str(2, ":").last().filter(|password| password.len() >= 12).map(Into::into));
        }
        values.retain(|value| !value.is_empty());
        values
    }

    /// The secrets whose placeholder is in a request, each with whether it is for `endpoint`.
    pub fn carried(&self, endpoint: &Endpoint, target: &str, headers: &HeaderMap) -> Vec<(String, bool)> {
        let is_carried = |credential: &&Credential| {
            let is_in = |bytes: &[u8]| bytes.contains_str(&credential.placeholder);
            let mut values = headers.values().map(HeaderValue::as_bytes);
            is_in(target.as_bytes())
                || values.any(|value| is_in(value) || basic_login(value).is_some_and(|login| is_in(&login)))
        };
        self.granted.iter().filter(is_carried).map(|found| (found.name.clone(), found.is_for(endpoint))).collect()
    }

    /// Swaps each placeholder that is for `endpoint`, and gives the names of those secrets.
    pub fn swap(&self, endpoint: &Endpoint, headers: &mut HeaderMap) -> Result<Vec<String>> {
        let mut used = Vec::new();
        for credential in self.granted.iter().filter(|credential| credential.is_for(endpoint)) {
            let swap = |bytes: &[u8]| {
                let placeholder = &credential.placeholder;
                bytes.contains_str(placeholder).then(|| bytes.replacen(placeholder, credential.value.expose(), 2))
            };
            for (_, value) in headers.iter_mut().filter(|(name, _)| may_hold_secret(name)) {
                let in_login = || Some(basic(&swap(&basic_login(value.as_bytes())?)?).into_bytes());
                if let Some(swapped) = swap(value.as_bytes()).or_else(in_login) {
                    *value = sensitive(&swapped)?;
                    used.push(credential.name.clone());
                }
            }
        }
        used.dedup();
        Ok(used)
    }

    /// Logs a request in to a registry with the token of the narrowest scope, and gives its name.
    pub fn log_in(&self, endpoint: &Endpoint, path: &RequestPath, headers: &mut HeaderMap) -> Result<Option<String>> {
        if is_about_account(path) {
            return Ok(None);
        }
        let fits = |token: &&Token| token.scope.reaches(endpoint) && token.scope.admits("GET", Some(path));
        let Some(token) = self.tokens.iter().filter(fits).max_by_key(|token| token.scope.to_string().len()) else {
            return Ok(None);
        };
        headers.insert(AUTHORIZATION, sensitive(token.authorization.expose().as_bytes())?);
        Ok(Some(token.name.clone()))
    }
}

/// Whether an npm registry would answer with the user's tokens or profile, in any spelling that it may accept.
fn is_about_account(path: &RequestPath) -> bool {
    let decoded = percent_decode_str(path.as_str()).decode_utf8_lossy().to_lowercase();
    let names = decoded.split('/').filter_map(|segment| segment.split(';').next());
    let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
    names.array_windows().any(|names| matches!(names, ["-", "npm", "v1", "tokens" | "user"]))
}

fn may_hold_secret(name: &HeaderName) -> bool {
    !NOT_FOR_SECRETS.iter().any(|start| name.as_str().starts_with(start))
}

pub fn sensitive(bytes: &[u8]) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_bytes(bytes).context("a credential cannot be written as a header")?;
    value.set_sensitive(true);
    Ok(value)
}

/// The header value for `user:password`.
pub fn basic(login: &[u8]) -> String {
    format!("Basic {}", STANDARD.encode(login))
}

fn basic_login(value: &[u8]) -> Option<Vec<u8>> {
    let (scheme, encoded) = value.split_once_str(" ")?;
    scheme.eq_ignore_ascii_case(b"basic").then(|| STANDARD.decode(encoded.trim_ascii()).ok())?
}
