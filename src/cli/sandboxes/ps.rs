//! `sandbox ps`.

use std::path::PathBuf;

use anyhow::Result;

use crate::cli::{Context, Exit, print, print_json};
use crate::run::{Description, Tenure, live};
use crate::text::GuestText;

/// List the sandboxes that are running, and the spares
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Row {
    name: Option<String>,
    kind: &'static str,
    started: jiff::Timestamp,
    checkout: Option<PathBuf>,
    commands: Vec<String>,
}

impl From<Description> for Row {
    fn from(Description { tenure, started, checkout, commands, .. }: Description) -> Self {
        let (kind, name) = match tenure {
            None => ("spare", None),
            Some(Tenure::OneCommand) => ("run", None),
            Some(Tenure::Named { name, .. }) => ("named", Some(name)),
        };
        Self { name, kind, started, checkout, commands }
    }
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let rows: Vec<Row> = live::list(&context.dirs).into_iter().map(Row::from).collect();
        if self.json {
            return print_json(&rows).map(|()| Exit::OK);
        }
        let mut table = vec![["NAME", "AGE", "CHECKOUT", "COMMANDS"].map(String::from)];
        table.extend(rows.into_iter().map(|row| {
            let age = jiff::SignedDuration::from_secs(row.started.duration_until(jiff::Timestamp::now()).as_secs());
            let checkout = GuestText::new(row.checkout.unwrap_or_default().as_os_str().as_encoded_bytes()).to_string();
            [row.name.unwrap_or(format!("({})", row.kind)), format!("{age:#}"), checkout, row.commands.join("; ")]
        }));
        let [name, age, checkout] =
            [0, 1, 2].map(|column| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        let line = |[a, b, c, d]: &[String; 4]| {
            format!("{a:name$}  {b:age$}  {c:checkout$}  {d}").trim_end().to_owned() + "\n"
        };
        print(table.iter().map(line).collect::<String>()).map(|()| Exit::OK)
    }
}
