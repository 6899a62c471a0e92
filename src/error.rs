//! Errors that say what to do next.

use std::fmt;

/// A message with the action that deals with it, printed on a line of its own.
#[derive(Debug)]
pub struct Hinted {
    message: String,
    hint: String,
}

impl fmt::Display for Hinted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Hinted {}

/// Use it as an error (`bail!(hinted(..))`) or as context (`.context(hinted(..))`).
pub fn hinted(message: impl Into<String>, hint: impl Into<String>) -> Hinted {
    Hinted { message: message.into(), hint: hint.into() }
}

/// An error flattened for a person, or for another process to show.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Failure {
    pub message: String,
    pub hint: Option<String>,
}

impl From<&anyhow::Error> for Failure {
    fn from(error: &anyhow::Error) -> Self {
        let hint = error.downcast_ref::<Hinted>().map(|found| found.hint.clone());
        Self { message: format!("{error:#}"), hint }
    }
}

impl From<Failure> for anyhow::Error {
    fn from(failure: Failure) -> Self {
        match failure.hint {
            Some(hint) => hinted(failure.message, hint).into(),
            None => anyhow::Error::msg(failure.message),
        }
    }
}
